apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Turns the base's objects into templates, and takes out everything that a variable fills in.
resources:
  - ../../base
  - class.yaml
patches:
  - target: {kind: Cluster|MachineDeployment|MachineHealthCheck}
    patch: |
      {$patch: delete, kind: Any, metadata: {name: any}}
  # The API wants a name server and a template here. The class's patches replace both.
  - target: {kind: ProxmoxCluster}
    patch: |
      - {op: replace, path: /kind, value: ProxmoxClusterTemplate}
      - {op: replace, path: /metadata/name, value: proxmox-kubeadm}
      - op: replace
        path: /spec
        value:
          template:
            spec:
              controlPlaneEndpointClaim: {}
              dnsServers: [192.0.2.53]
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - op: replace
        path: /spec/template/spec
        value:
          sourceNode: pve
          templateID: 9000
          network:
            networkDevices:
              - {name: net0, bridge: vmbr0}
  - target: {kind: KubeadmControlPlane}
    patch: |
      - {op: replace, path: /kind, value: KubeadmControlPlaneTemplate}
      - {op: add, path: /spec/template, value: {spec: {}}}
      - {op: move, from: /spec/kubeadmConfigSpec, path: /spec/template/spec/kubeadmConfigSpec}
      - {op: remove, path: /spec/replicas}
      - {op: remove, path: /spec/version}
      - {op: remove, path: /spec/machineTemplate}
      - {op: remove, path: /spec/template/spec/kubeadmConfigSpec/users}
      - {op: remove, path: /spec/template/spec/kubeadmConfigSpec/initConfiguration/localAPIEndpoint}
      - {op: remove, path: /spec/template/spec/kubeadmConfigSpec/joinConfiguration/controlPlane}
      - {op: remove, path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands}
      - {op: remove, path: /spec/template/spec/kubeadmConfigSpec/postKubeadmCommands}
  - target: {kind: KubeadmConfigTemplate}
    patch: |
      - {op: remove, path: /spec/template/spec/users}
  - target: {name: .*-control-plane}
    patch: |
      - {op: replace, path: /metadata/name, value: proxmox-kubeadm-control-plane}
  - target: {name: .*-worker}
    patch: |
      - {op: replace, path: /metadata/name, value: proxmox-kubeadm-worker}
