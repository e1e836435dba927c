apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../image
patches:
  - target: {kind: ProxmoxImage}
    patch: |
      - {op: remove, path: /spec/clusterName}
      - {op: replace, path: /metadata/name, value: "${IMAGE_NAME:=node}-${KUBERNETES_VERSION}"}
      - {op: add, path: /metadata/labels, value: {image: "${IMAGE_NAME:=node}"}}
      # Other clusters may use it when this one is pruned.
      - op: add
        path: /metadata/annotations
        value:
          argocd.argoproj.io/sync-options: Delete=false,Prune=false
          kustomize.toolkit.fluxcd.io/prune: disabled
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - {op: remove, path: /spec/template/spec/imageRef}
      - op: add
        path: /spec/template/spec/imageSelector
        value:
          matchLabels: {image: "${IMAGE_NAME:=node}"}
