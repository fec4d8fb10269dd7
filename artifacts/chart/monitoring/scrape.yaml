# For a Prometheus without the operator. It must be allowed to list and watch pods in every namespace.
scrape_configs:
- job_name: ballast-controller
  # Its metrics of a database have that database's namespace.
  honor_labels: true
  kubernetes_sd_configs:
  - {role: pod, selectors: [{role: pod, label: app.kubernetes.io/name=ballast-controller}]}
  relabel_configs: &pods
  - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
  - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
  - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
- job_name: ballast-databases
  kubernetes_sd_configs:
  - {role: pod, selectors: [{role: pod, label: ballast.db/component=member}]}
  relabel_configs: *pods
