apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - talos.yaml
patches:
  - target: {kind: KubeadmControlPlane|KubeadmConfigTemplate}
    patch: |
      {$patch: delete, kind: Any, metadata: {name: any}}
  - target: {kind: Cluster}
    patch: |
      - {op: replace, path: /spec/controlPlaneRef/kind, value: TalosControlPlane}
  - target: {kind: MachineDeployment}
    patch: |
      - {op: replace, path: /spec/template/spec/bootstrap/configRef/kind, value: TalosConfigTemplate}
  # Talos's control-plane provider replaces no machine, and its machines would count as unhealthy for good.
  - target: {kind: MachineHealthCheck}
    patch: |
      - op: add
        path: /spec/selector/matchExpressions
        value:
          - {key: cluster.x-k8s.io/control-plane, operator: DoesNotExist}
