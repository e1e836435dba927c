apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - {op: remove, path: /spec/template/spec/sourceNode}
      - {op: remove, path: /spec/template/spec/templateID}
      - op: add
        path: /spec/template/spec/templateSelector
        value:
          matchTags: '[${TEMPLATE_TAGS}]'
          matchKubernetesVersion: ${TEMPLATE_BY_VERSION:=null}
