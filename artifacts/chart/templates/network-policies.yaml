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
{{- end }}
{{- end }}
{{- end }}
