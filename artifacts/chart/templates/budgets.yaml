{{- range $program := list "apiserver" "controller" }}
{{- if gt (int (get $.Values $program).replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ballast-{{ $program }}, namespace: {{ quote $.Release.Namespace }}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ballast-{{ $program }}}
{{- end }}
{{- end }}
