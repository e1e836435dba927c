apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - credentials.yaml
patches:
  - target: {kind: ProxmoxCluster}
    patch: |
      - op: add
        path: /spec/credentialsRef
        value:
          name: ${CLUSTER_NAME}-proxmox-credentials
