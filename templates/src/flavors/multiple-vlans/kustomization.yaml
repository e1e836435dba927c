apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - pool.yaml
patches:
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - op: add
        path: /spec/template/spec/network/networkDevices/-
        value:
          name: net1
          bridge: ${SECONDARY_BRIDGE}
          dnsServers: ${SECONDARY_DNS_SERVERS:=${DNS_SERVERS}}
          ipPoolRef:
            - apiGroup: ipam.cluster.x-k8s.io
              kind: InClusterIPPool
              name: ${CLUSTER_NAME}-secondary
