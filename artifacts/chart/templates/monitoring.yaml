{{- $namespace := quote .Release.Namespace }}
{{- with .Values.monitoring }}
{{- if .podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: ballast-controller, namespace: {{ $namespace }}, labels: {{ include "ballast.labels" .podMonitor.labels }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ballast-controller}
  podMetricsEndpoints:
  # Its metrics of a database have that database's namespace.
  - {port: metrics, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: ballast-databases, namespace: {{ $namespace }}, labels: {{ include "ballast.labels" .podMonitor.labels }}}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {ballast.db/component: member}
  podMetricsEndpoints:
  - {port: metrics}
{{- end }}
{{- if .rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: ballast, namespace: {{ $namespace }}, labels: {{ include "ballast.labels" .rules.labels }}}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ballast-dashboard, namespace: {{ $namespace }}, labels: {{ include "ballast.labels" .dashboard.labels }}}
data:
  {{- ($.Files.Glob "monitoring/dashboard.json").AsConfig | replace "dashboard.json:" "ballast.json:" | nindent 2 }}
{{- end }}
{{- end }}
