# The components for an installer other than clusterctl. The release gives each variable its default.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
patches:
  # A sync would overwrite the credentials with nothing.
  - target: {kind: Secret}
    patch: |
      {$patch: delete, kind: Any, metadata: {name: any}}
  # `clusterctl move` finds kinds by the label. Removing a CRD would delete its objects, and their VMs.
  - target: {kind: CustomResourceDefinition}
    patch: |
      kind: CustomResourceDefinition
      metadata:
        name: any
        labels:
          clusterctl.cluster.x-k8s.io: ""
        annotations:
          argocd.argoproj.io/sync-options: Delete=false,Prune=false
          helm.sh/resource-policy: keep
          kustomize.toolkit.fluxcd.io/prune: disabled
