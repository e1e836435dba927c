# For the Prometheus Operator. Not among the components, which must install without it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: capve-system
resources:
  - monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: capve-dashboard
    files: [capve.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      # Grafana's sidecar loads the ConfigMaps with this label.
      labels: {grafana_dashboard: "1"}
