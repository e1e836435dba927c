# Generated from templates/src/flavors/talos by `cargo xtask generate`. Do not edit.
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha3
kind: TalosConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-worker
spec:
  template:
    spec:
      generateType: worker
      talosVersion: "${TALOS_VERSION}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks:
      - ${POD_CIDR:=10.244.0.0/16}
    services:
      cidrBlocks:
      - ${SERVICE_CIDR:=10.96.0.0/12}
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: TalosControlPlane
    name: ${CLUSTER_NAME}-control-plane
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: ProxmoxCluster
    name: ${CLUSTER_NAME}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-workers
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
        cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-workers
        node-role.kubernetes.io/node: ""
    spec:
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: TalosConfigTemplate
          name: ${CLUSTER_NAME}-worker
      clusterName: ${CLUSTER_NAME}
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: ${CLUSTER_NAME}-worker
      version: ${KUBERNETES_VERSION}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}
spec:
  checks:
    nodeStartupTimeoutSeconds: 1800
    unhealthyNodeConditions:
    - status: Unknown
      timeoutSeconds: 300
      type: Ready
    - status: "False"
      timeoutSeconds: 1800
      type: Ready
  clusterName: ${CLUSTER_NAME}
  remediation:
    triggerIf:
      unhealthyLessThanOrEqualTo: 50%
  selector:
    matchExpressions:
    - key: cluster.x-k8s.io/control-plane
      operator: DoesNotExist
    matchLabels:
      cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
---
apiVersion: controlplane.cluster.x-k8s.io/v1alpha3
kind: TalosControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  controlPlaneConfig:
    controlplane:
      generateType: controlplane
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
      talosVersion: "${TALOS_VERSION}"
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
    kind: ProxmoxMachineTemplate
    name: ${CLUSTER_NAME}-control-plane
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  allowedNodes: ${ALLOWED_NODES:=[]}
  controlPlaneEndpoint:
    host: ${CONTROL_PLANE_ENDPOINT_IP}
    port: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
  dnsServers: ${DNS_SERVERS}
  ipv4Config:
    addresses: ${NODE_IP_RANGES}
    gateway: ${GATEWAY}
    prefix: ${IP_PREFIX}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      cpuType: ${CPU_TYPE:=null}
      disks:
        bootVolume:
          disk: ${BOOT_VOLUME_DEVICE:=scsi0}
          sizeGb: ${BOOT_VOLUME_SIZE:=100}
      full: ${FULL_CLONE:=true}
      memoryMiB: ${MEMORY_MIB:=16384}
      network:
        networkDevices:
        - bridge: ${BRIDGE}
          name: net0
          vlan: ${VLAN:=null}
      numCores: ${NUM_CORES:=4}
      numSockets: ${NUM_SOCKETS:=2}
      pool: ${VM_POOL:=null}
      sourceNode: ${PROXMOX_SOURCENODE:=null}
      storage: ${VM_STORAGE:=null}
      templateID: ${TEMPLATE_VMID}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-worker
spec:
  template:
    spec:
      cpuType: ${CPU_TYPE:=null}
      disks:
        bootVolume:
          disk: ${BOOT_VOLUME_DEVICE:=scsi0}
          sizeGb: ${BOOT_VOLUME_SIZE:=100}
      full: ${FULL_CLONE:=true}
      memoryMiB: ${MEMORY_MIB:=16384}
      network:
        networkDevices:
        - bridge: ${BRIDGE}
          name: net0
          vlan: ${VLAN:=null}
      numCores: ${NUM_CORES:=4}
      numSockets: ${NUM_SOCKETS:=2}
      pool: ${VM_POOL:=null}
      sourceNode: ${PROXMOX_SOURCENODE:=null}
      storage: ${VM_STORAGE:=null}
      templateID: ${TEMPLATE_VMID}
