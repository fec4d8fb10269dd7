image:
  # Where the four images ballast-apiserver, -controller, -agent and -store lie.
  registry: ghcr.io/ballast-db
  # Defaults to the chart's appVersion.
  tag: ""
  # Names of Secrets in Ballast's own namespace. Namespaces with databases need their own: see docs/operating.md.
  pullSecrets: []

# Replaces the versions of each engine that it names, as in
# postgres: [{version: "17.10", image: mirror.example.com/postgres:17.10}]
catalog: {}

# The cluster's DNS domain, for the longest names in certificates.
clusterDomain: cluster.local

# Whether helm install and helm upgrade end only once the API answers.
awaitAPI: true

apiserver:
  # With the embedded etcd, an odd number. A change then starts an empty etcd, which is filled from the records.
  replicas: 3
  # Managed clusters let their control plane reach this port, since kubelets use it.
  port: 10250
  # For a control plane that cannot reach pods' addresses. It needs another port than the kubelet's.
  hostNetwork: false
  # The embedded etcd's volume. It cannot be changed once installed.
  storage:
    size: 4Gi
    className: ""
  # An outside etcd instead, which cannot be turned on or off once installed.
  etcd:
    # https:// URLs.
    servers: []
    # A Secret with ca.crt, tls.crt and tls.key.
    secretName: ""
  resources:
    requests: {cpu: 100m, memory: 192Mi}
  nodeSelector: {}
  tolerations: []
  extraArgs: []

controller:
  replicas: 2
  # How many backups are verified at once, in the whole cluster.
  verifyAtOnce: 3
  # How many databases restart at once when their maintenance windows open.
  rollAtOnce: 1
  # How long a replica's node or volume may be out before it is made anew.
  replaceAfter: 15m
  resources:
    requests: {cpu: 100m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []

# Limits who may connect to Ballast's own pods. Each list holds NetworkPolicy peers; an empty one admits anybody to that port.
networkPolicy:
  enabled: false
  # The addresses of the cluster's control plane.
  apiFrom: []
  # Prometheus.
  metricsFrom: []

# The first two need the Prometheus operator. labels are what it, or Grafana's sidecar, selects by.
monitoring:
  podMonitor:
    enabled: false
    labels: {}
  rules:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

tracing:
  # A collector that takes OTLP over gRPC, such as http://collector.monitoring:4317.
  endpoint: ""
