apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - workers.yaml
patches:
  - target: {kind: ProxmoxCluster}
    patch: |
      - op: remove
        path: /spec/allowedNodes
      - op: add
        path: /spec/abandonAfter
        value: ${ABANDON_AFTER:=10m}
      - op: add
        path: /spec/failureDomains
        value:
          - name: site-a
            region: ${SITE_A_REGION:=site-a}
            nodes: ${ALLOWED_NODES}
          - name: site-b
            region: ${SITE_B_REGION:=site-b}
            nodes: ${SITE_B_NODES}
            zone: site-b
            credentialsRef:
              name: ${SITE_B_SECRET:=site-b}
            overrides:
              templateID: ${SITE_B_TEMPLATE_VMID:=${TEMPLATE_VMID}}
              networkDevices:
                - name: net0
                  bridge: ${SITE_B_BRIDGE:=${BRIDGE}}
          - name: site-c
            region: ${SITE_C_REGION:=site-c}
            nodes: ${SITE_C_NODES}
            zone: site-c
            credentialsRef:
              name: ${SITE_C_SECRET:=site-c}
            overrides:
              templateID: ${SITE_C_TEMPLATE_VMID:=${TEMPLATE_VMID}}
              networkDevices:
                - name: net0
                  bridge: ${SITE_C_BRIDGE:=${BRIDGE}}
      - op: add
        path: /spec/zoneConfig
        value:
          - zone: site-b
            ipv4Config:
              addresses: ${SITE_B_IP_RANGES}
              prefix: ${SITE_B_IP_PREFIX:=${IP_PREFIX}}
              gateway: ${SITE_B_GATEWAY}
          - zone: site-c
            ipv4Config:
              addresses: ${SITE_C_IP_RANGES}
              prefix: ${SITE_C_IP_PREFIX:=${IP_PREFIX}}
              gateway: ${SITE_C_GATEWAY}
  # kube-vip's ARP does not cross subnets, so a load balancer holds the control plane's address.
  - target: {kind: KubeadmControlPlane}
    patch: |
      - {op: remove, path: /spec/kubeadmConfigSpec/files}
      - {op: remove, path: /spec/kubeadmConfigSpec/preKubeadmCommands}
      - {op: remove, path: /spec/kubeadmConfigSpec/postKubeadmCommands}
  - target: {kind: MachineDeployment, name: .*-workers}
    patch: |
      - {op: add, path: /spec/template/spec/failureDomain, value: site-a}
