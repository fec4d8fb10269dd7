{{/* The image of a program, given as (list $ "agent"). */}}
{{- define "ballast.image" -}}
{{- $top := first . -}}
{{ trimSuffix "/" $top.Values.image.registry }}/ballast-{{ last . }}:{{ $top.Values.image.tag | default $top.Chart.AppVersion }}
{{- end }}

{{/* A map as JSON, with text for the numbers and booleans that --set makes. */}}
{{- define "ballast.labels" -}}
{{- $text := dict }}
{{- range $key, $value := . }}{{ $_ := set $text $key (toString $value) }}{{ end }}
{{- toJson $text }}
{{- end }}

{{/* What all pods have, given as (list $ values tolerations). */}}
{{- define "ballast.pod" -}}
{{- $values := index . 1 -}}
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- {name: {{ quote . }}}
{{- end }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{ include "ballast.labels" . }}
{{- end }}
{{- with concat (last .) ($values.tolerations | default list) }}
tolerations: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What all containers have, given their values. */}}
{{- define "ballast.container" -}}
resources: {{ toJson .resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Keeps the replicas of the named program apart. */}}
{{- define "ballast.apart" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
  - weight: 100
    podAffinityTerm:
      topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels: {app.kubernetes.io/name: {{ . }}}
      matchLabelKeys: [pod-template-hash]
{{- end }}
