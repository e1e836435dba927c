# Run by .ci/alerts. Each alert has a series that must fire it, and one that must not.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a stuck machine
    interval: 1m
    input_series:
      - series: capve_machine_unready_seconds{cluster_namespace="a", cluster_name="stuck"}
        values: 0+60x40
      - series: capve_machine_unready_seconds{cluster_namespace="a", cluster_name="growing"}
        values: 0+60x9 0+60x9 0+60x9 0+60x10
    alert_rule_test:
      - {eval_time: 29m, alertname: CapveMachineIsStuck}
      - eval_time: 35m
        alertname: CapveMachineIsStuck
        exp_alerts:
          - exp_labels: {severity: warning, cluster_namespace: a, cluster_name: stuck}
            exp_annotations:
              summary: A machine of a/stuck has not been ready for over 30 minutes. See `kubectl get proxmoxmachines`.
  - name: a lost machine
    interval: 1m
    input_series:
      - series: capve_machines{cluster_namespace="a", cluster_name="lost", host="pve1", reason="VmLost"}
        values: 1x10
      - series: capve_machines{cluster_namespace="a", cluster_name="replaced", host="pve1", reason="VmLost"}
        values: 1x3 stale
      - series: capve_machines{cluster_namespace="a", cluster_name="well", host="pve1", reason="Ready"}
        values: 3x10
    alert_rule_test:
      - eval_time: 6m
        alertname: CapveMachineIsLost
        exp_alerts:
          - exp_labels: {severity: critical, cluster_namespace: a, cluster_name: lost}
            exp_annotations:
              summary: A VM of a/lost is gone, and its Machine has not been replaced.
  - name: an orphan
    interval: 1m
    input_series:
      - series: capve_orphaned_vms{cluster_namespace="a", proxmox_cluster="left"}
        values: 1x40
      - series: capve_orphaned_vms{cluster_namespace="a", proxmox_cluster="restored"}
        values: 2x10 0x30
    alert_rule_test:
      - eval_time: 35m
        alertname: CapveHasOrphans
        exp_alerts:
          - exp_labels: {severity: warning, cluster_namespace: a, proxmox_cluster: left}
            exp_annotations:
              summary: a/left has VMs that no object holds. See `capve vms --orphans`.
  - name: an image that fails, also while it is tried again
    interval: 1m
    input_series:
      - series: capve_images{cluster_namespace="a", image="broken", reason="DownloadFailed"}
        values: 1x9 stale _x3 1x30
      - series: capve_images{cluster_namespace="a", image="broken", reason="Downloading"}
        values: _x10 1x3 stale
      - series: capve_images{cluster_namespace="a", image="mended", reason="ImportFailed"}
        values: 1x24 stale
      - series: capve_images{cluster_namespace="a", image="mended", reason="Ready"}
        values: _x25 1x20
      - series: capve_images{cluster_namespace="a", image="large", reason="Downloading"}
        values: 1x45
    alert_rule_test:
      - eval_time: 35m
        alertname: CapveImageFails
        exp_alerts:
          - exp_labels: {severity: warning, cluster_namespace: a, image: broken}
            exp_annotations:
              summary: The ProxmoxImage a/broken keeps failing. See its status.
