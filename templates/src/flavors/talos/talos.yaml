apiVersion: controlplane.cluster.x-k8s.io/v1alpha3
kind: TalosControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
    kind: ProxmoxMachineTemplate
    name: ${CLUSTER_NAME}-control-plane
  controlPlaneConfig:
    controlplane:
      generateType: controlplane
      talosVersion: '"${TALOS_VERSION}"'
      # Talos holds the control plane's address itself.
      strategicPatches:
        - |
          machine:
            network:
              interfaces:
                - deviceSelector:
                    physical: true
                  vip:
                    ip: ${CONTROL_PLANE_ENDPOINT_IP}
          cluster:
            controlPlane:
              localAPIServerPort: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha3
kind: TalosConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-worker
spec:
  template:
    spec:
      generateType: worker
      talosVersion: '"${TALOS_VERSION}"'
