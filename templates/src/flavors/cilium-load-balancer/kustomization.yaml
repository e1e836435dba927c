apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cilium
  - machines
  - pools.yaml
  - metallb.yaml
components:
  - ../../components/dual-stack
patches:
  - target: {kind: ClusterResourceSet}
    patch: |
      - op: add
        path: /spec/resources/-
        value: {kind: ConfigMap, name: metallb}
      - op: add
        path: /spec/resources/-
        value:
          kind: Secret
          name: ${CLUSTER_NAME}-metallb-bgp
