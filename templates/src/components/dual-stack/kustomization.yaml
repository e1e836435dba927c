apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Cluster}
    patch: |
      - op: add
        path: /spec/clusterNetwork/pods/cidrBlocks/-
        value: ${POD_IPV6_CIDR:=fd00:10:244::/56}
      - op: add
        path: /spec/clusterNetwork/services/cidrBlocks/-
        value: ${SERVICE_IPV6_CIDR:=fd00:10:96::/112}
  - target: {kind: ProxmoxCluster}
    patch: |
      - op: add
        path: /spec/ipv6Config
        value:
          addresses: ${NODE_IPV6_RANGES}
          prefix: ${IPV6_PREFIX:=64}
          gateway: '"${IPV6_GATEWAY}"'
