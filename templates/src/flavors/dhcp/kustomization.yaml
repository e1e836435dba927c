apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: {kind: ProxmoxCluster}
    patch: |
      - {op: remove, path: /spec/ipv4Config}
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - {op: add, path: /spec/template/spec/network/networkDevices/0/dhcp4, value: true}
