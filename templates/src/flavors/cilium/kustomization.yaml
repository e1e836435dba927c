apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../calico
patches:
  - target: {kind: ClusterResourceSet}
    patch: |
      - {op: replace, path: /spec/resources/0/name, value: cilium}
