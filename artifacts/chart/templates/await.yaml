{{- if .Values.awaitAPI -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: ballast-await-api
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      serviceAccountName: ballast-controller
      restartPolicy: OnFailure
      {{- include "ballast.pod" (list . .Values.controller list) | nindent 6 }}
      containers:
      - name: await
        image: {{ include "ballast.image" (list . "controller") }}
        args: [await-api]
        {{- include "ballast.container" .Values.controller | nindent 8 }}
{{- end }}
