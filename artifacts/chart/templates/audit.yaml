apiVersion: v1
kind: ConfigMap
metadata: {name: ballast-audit, namespace: {{ quote .Release.Namespace }}}
data:
  policy.yaml: |
    apiVersion: audit.k8s.io/v1
    kind: Policy
    omitStages: [RequestReceived]
    omitManagedFields: true
    rules:
    # The controller logs its own acts.
    - {level: None, users: ["system:serviceaccount:{{ .Release.Namespace }}:ballast-controller"]}
    - {level: None, verbs: [get, list, watch], resources: [{group: ballast.db, resources: [databases, databases/status, databases/scale, backupstores, backups, operations, engines]}]}
    # No answer is logged, since one has a password, and no spec, since a setting may.
    - {level: Metadata, resources: [{group: ballast.db, resources: [databases, backupstores]}]}
    - {level: Request, resources: [{group: ballast.db}]}
