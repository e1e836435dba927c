apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: capve
spec:
  groups:
    - name: capve
      rules:
        - alert: CapveHasNoLeader
          expr: absent(capve_leader == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No capve manager is leading, so no machine is made or deleted.
        - alert: CapveProxmoxRequestsFail
          expr: >-
            sum(rate(capve_proxmox_request_errors_total[10m]))
            / sum(rate(capve_proxmox_request_seconds_count[10m])) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Most requests to Proxmox fail. See the conditions of the ProxmoxClusters.
        - alert: CapveReconcilesFail
          expr: sum by (controller) (rate(capve_reconciles_total{result="error"}[5m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.controller }} controller keeps failing. See the manager's log.
        - alert: CapveQueueDoesNotDrain
          expr: min_over_time(capve_queue_depth[15m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Objects keep waiting for the {{ $labels.controller }} controller.
        - alert: CapveAddressesRunOut
          expr: capve_free_addresses < 2
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.cluster_namespace }}/{{ $labels.proxmox_cluster }} has {{ $value }}
              free {{ $labels.family }} addresses in zone {{ $labels.zone }}. A rollout needs spare ones.
