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
  # A kubelet that is not told its addresses reports only one of them.
  - target: {kind: KubeadmControlPlane}
    patch: |
      - op: add
        path: /spec/kubeadmConfigSpec/initConfiguration/nodeRegistration/kubeletExtraArgs/-
        value:
          name: node-ip
          value: '{{ ds.meta_data.ipv4_address }},{{ ds.meta_data.ipv6_address }}'
      - op: add
        path: /spec/kubeadmConfigSpec/joinConfiguration/nodeRegistration/kubeletExtraArgs/-
        value:
          name: node-ip
          value: '{{ ds.meta_data.ipv4_address }},{{ ds.meta_data.ipv6_address }}'
  - target: {kind: KubeadmConfigTemplate}
    patch: |
      - op: add
        path: /spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs/-
        value:
          name: node-ip
          value: '{{ ds.meta_data.ipv4_address }},{{ ds.meta_data.ipv6_address }}'
