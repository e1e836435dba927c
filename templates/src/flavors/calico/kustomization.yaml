apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - add-ons.yaml
patches:
  - target: {kind: Cluster}
    patch: |
      - op: add
        path: /metadata/labels
        value:
          cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
