{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- range list (list "ballast-apiserver" "https" .apiFrom) (list "ballast-controller" "metrics" .metricsFrom) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ first . }}, namespace: {{ quote $.Release.Namespace }}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ first . }}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: {{ index . 1 }}}]
    {{- with last . }}
    from: {{ toJson . }}
    {{- end }}
  {{- if eq (first .) "ballast-apiserver" }}
  - ports: [{port: 9754}, {port: 9755}]
    from: [{podSelector: {matchLabels: {app.kubernetes.io/name: ballast-apiserver}}}]
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
