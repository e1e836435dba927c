# Generated from templates/src/flavors/multi-site by `cargo xtask generate`. Do not edit.
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-worker
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
          - name: provider-id
            value: proxmox://{{ ds.meta_data.instance_id }}
          name: '{{ ds.meta_data.local_hostname }}'
      users:
      - name: root
        sshAuthorizedKeys: [${VM_SSH_KEYS}]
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
    kind: KubeadmControlPlane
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
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-worker
      clusterName: ${CLUSTER_NAME}
      failureDomain: site-a
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: ${CLUSTER_NAME}-worker
      version: ${KUBERNETES_VERSION}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-workers-b
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-workers-b
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
        cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-workers-b
        node-role.kubernetes.io/node: ""
    spec:
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-worker
      clusterName: ${CLUSTER_NAME}
      failureDomain: site-b
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: ${CLUSTER_NAME}-worker
      version: ${KUBERNETES_VERSION}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-workers-c
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-workers-c
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
        cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-workers-c
        node-role.kubernetes.io/node: ""
    spec:
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-worker
      clusterName: ${CLUSTER_NAME}
      failureDomain: site-c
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
    matchLabels:
      cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  kubeadmConfigSpec:
    initConfiguration:
      localAPIEndpoint:
        bindPort: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
      nodeRegistration:
        kubeletExtraArgs:
        - name: provider-id
          value: proxmox://{{ ds.meta_data.instance_id }}
        name: '{{ ds.meta_data.local_hostname }}'
    joinConfiguration:
      controlPlane:
        localAPIEndpoint:
          bindPort: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
      nodeRegistration:
        kubeletExtraArgs:
        - name: provider-id
          value: proxmox://{{ ds.meta_data.instance_id }}
        name: '{{ ds.meta_data.local_hostname }}'
    users:
    - name: root
      sshAuthorizedKeys: [${VM_SSH_KEYS}]
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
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
  abandonAfter: ${ABANDON_AFTER:=10m}
  controlPlaneEndpoint:
    host: ${CONTROL_PLANE_ENDPOINT_IP}
    port: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
  dnsServers: ${DNS_SERVERS}
  failureDomains:
  - name: site-a
    nodes: ${ALLOWED_NODES}
    region: ${SITE_A_REGION:=site-a}
  - credentialsRef:
      name: ${SITE_B_SECRET:=site-b}
    name: site-b
    nodes: ${SITE_B_NODES}
    overrides:
      networkDevices:
      - bridge: ${SITE_B_BRIDGE:=${BRIDGE}}
        name: net0
      templateID: ${SITE_B_TEMPLATE_VMID:=${TEMPLATE_VMID}}
    region: ${SITE_B_REGION:=site-b}
    zone: site-b
  - credentialsRef:
      name: ${SITE_C_SECRET:=site-c}
    name: site-c
    nodes: ${SITE_C_NODES}
    overrides:
      networkDevices:
      - bridge: ${SITE_C_BRIDGE:=${BRIDGE}}
        name: net0
      templateID: ${SITE_C_TEMPLATE_VMID:=${TEMPLATE_VMID}}
    region: ${SITE_C_REGION:=site-c}
    zone: site-c
  ipv4Config:
    addresses: ${NODE_IP_RANGES}
    gateway: ${GATEWAY}
    prefix: ${IP_PREFIX}
  zoneConfig:
  - ipv4Config:
      addresses: ${SITE_B_IP_RANGES}
      gateway: ${SITE_B_GATEWAY}
      prefix: ${SITE_B_IP_PREFIX:=${IP_PREFIX}}
    zone: site-b
  - ipv4Config:
      addresses: ${SITE_C_IP_RANGES}
      gateway: ${SITE_C_GATEWAY}
      prefix: ${SITE_C_IP_PREFIX:=${IP_PREFIX}}
    zone: site-c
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
