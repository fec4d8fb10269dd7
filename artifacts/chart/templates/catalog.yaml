{{- with .Values.catalog -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: ballast-catalog, namespace: {{ quote $.Release.Namespace }}}
data:
  catalog.yaml: |
    {{- toYaml (dict "format" 1 "engines" .) | nindent 4 }}
{{- end }}
