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
        - alert: CapveMachineIsStuck
          expr: capve_machine_unready_seconds > 1800
          labels: {severity: warning}
          annotations:
            summary: >-
              A machine of {{ $labels.cluster_namespace }}/{{ $labels.cluster_name }} has not been ready
              for over 30 minutes. See `kubectl get proxmoxmachines`.
        - alert: CapveMachineIsLost
          expr: sum by (cluster_namespace, cluster_name) (capve_machines{reason="VmLost"}) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              A VM of {{ $labels.cluster_namespace }}/{{ $labels.cluster_name }} is gone, and its Machine
              has not been replaced.
        - alert: CapveHasOrphans
          expr: capve_orphaned_vms > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.cluster_namespace }}/{{ $labels.proxmox_cluster }} has VMs that no object holds.
              See `capve vms --orphans`.
        # A failed step is tried again now and then, and has another reason meanwhile.
        - alert: CapveImageFails
          expr: >-
            max by (cluster_namespace, image)
            (max_over_time(capve_images{reason!~"Ready|Downloading|Importing|Deleting|Unreported|WaitingFor.*"}[15m]))
            unless on (cluster_namespace, image) capve_images{reason="Ready"}
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The ProxmoxImage {{ $labels.cluster_namespace }}/{{ $labels.image }} keeps failing. See its status.
