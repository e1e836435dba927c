apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: {kind: KubeadmConfigTemplate}
    patch: |
      - op: add
        path: /spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs/-
        value:
          name: node-labels
          value: "topology.kubernetes.io/region={{ ds.meta_data.region }},\
            topology.kubernetes.io/zone={{ ds.meta_data.zone }},\
            topology.proxmox.sinextra.dev/node={{ ds.meta_data.proxmox_node }},\
            node.kubernetes.io/instance-type={{ ds.meta_data.instance_type }}"
replacements:
  - source:
      kind: KubeadmConfigTemplate
      fieldPath: spec.template.spec.joinConfiguration.nodeRegistration
    targets:
      - select: {kind: KubeadmControlPlane}
        fieldPaths:
          - spec.kubeadmConfigSpec.initConfiguration.nodeRegistration
          - spec.kubeadmConfigSpec.joinConfiguration.nodeRegistration
