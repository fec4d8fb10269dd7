{{- $namespace := quote .Release.Namespace }}
{{- $values := .Values.apiserver }}
{{- if and (eq (mod $values.replicas 2) 0) (not $values.etcd.servers) }}
{{- fail "apiserver.replicas: the embedded etcd needs a majority, so an even number survives no more than one less; use 1, 3 or 5" }}
{{- else if ne (empty $values.etcd.servers) (empty $values.etcd.secretName) }}
{{- fail "apiserver.etcd: an outside etcd needs both servers and secretName" }}
{{- else if and $values.hostNetwork (eq (int $values.port) 10250) }}
{{- fail "apiserver.port: on the host's network 10250 is the kubelet's; choose another, such as 10260" }}
{{- end -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: ballast-critical}
value: 1000000000
description: While Ballast's API server is down, discovery fails and no namespace finishes deleting.
---
apiVersion: v1
kind: Service
metadata: {name: ballast-apiserver, namespace: {{ $namespace }}}
spec:
  selector: {app.kubernetes.io/name: ballast-apiserver}
  ports:
  - {name: https, port: 443, targetPort: https}
---
# It names the members of the embedded etcd, none of which is ready before most have found each other.
apiVersion: v1
kind: Service
metadata: {name: ballast-etcd, namespace: {{ $namespace }}}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: ballast-apiserver}
  ports:
  - {name: peer, port: 9754}
  - {name: client, port: 9755}
---
# The server fills in spec.caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.ballast.db}
spec:
  group: ballast.db
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {name: ballast-apiserver, namespace: {{ $namespace }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ballast-apiserver, namespace: {{ $namespace }}}
spec:
  replicas: {{ $values.replicas }}
  serviceName: ballast-etcd
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: ballast-apiserver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ballast-apiserver}
    spec:
      serviceAccountName: ballast-apiserver
      priorityClassName: ballast-critical
      {{- include "ballast.pod" (list . $values (list (dict "key" "ballast.db/system" "operator" "Exists"))) | nindent 6 }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              - {key: ballast.db/system, operator: Exists}
        {{- include "ballast.apart" "ballast-apiserver" | nindent 8 }}
      containers:
      - name: apiserver
        image: {{ include "ballast.image" (list . "apiserver") }}
        args:
        - --namespace={{ .Release.Namespace }}
        - --pod=$(POD)
        - --secure-port={{ $values.port }}
        - --audit-policy-file=/audit/policy.yaml
        - --audit-log-path=-
        {{- with $values.etcd.servers }}
        - {{ printf "--etcd-servers=%s" (join "," .) | quote }}
        - --etcd-cafile=/etcd/ca.crt
        - --etcd-certfile=/etcd/tls.crt
        - --etcd-keyfile=/etcd/tls.key
        {{- end }}
        {{- with .Values.tracing.endpoint }}
        - {{ printf "--tracing-endpoint=%s" . | quote }}
        {{- end }}
        {{- range $values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        ports:
        - {name: https, containerPort: {{ $values.port }}}
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 5
        # Nothing answers until etcd has been checked, and perhaps rebuilt.
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: "/livez?exclude=etcd"}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 600
        livenessProbe:
          # Restarting would not bring an outside etcd back.
          httpGet: {scheme: HTTPS, port: https, path: "/livez?exclude=etcd"}
          timeoutSeconds: 5
          failureThreshold: 12
        {{- include "ballast.container" $values | nindent 8 }}
        volumeMounts:
        - {name: run, mountPath: /run/ballast}
        - {name: audit, mountPath: /audit}
        {{- if $values.etcd.servers }}
        - {name: etcd, mountPath: /etcd}
        {{- else }}
        - {name: data, mountPath: /var/lib/ballast}
        {{- end }}
      volumes:
      - {name: run, emptyDir: {medium: Memory}}
      - {name: audit, configMap: {name: ballast-audit}}
  {{- if $values.etcd.servers }}
      - {name: etcd, secret: {secretName: {{ quote $values.etcd.secretName }}}}
  {{- else }}
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with $values.storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ $values.storage.size }}}
  {{- end }}
