# Generated from templates/src/flavors/topology by `cargo xtask generate`. Do not edit.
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
  topology:
    classRef:
      name: proxmox-kubeadm
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    variables:
    - name: controlPlaneAddress
      value: ${CONTROL_PLANE_ENDPOINT_IP:=""}
    - name: controlPlanePort
      value: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
    - name: vipInterface
      value: ${VIP_NETWORK_INTERFACE:=""}
    - name: allowedNodes
      value: ${ALLOWED_NODES:=[]}
    - name: dnsServers
      value: ${DNS_SERVERS}
    - name: ipv4Config
      value:
        addresses: ${NODE_IP_RANGES}
        gateway: ${GATEWAY}
        prefix: ${IP_PREFIX}
    - name: sshAuthorizedKeys
      value: [${VM_SSH_KEYS}]
    - name: template
      value:
        fullClone: ${FULL_CLONE:=true}
        id: ${TEMPLATE_VMID}
        sourceNode: ${PROXMOX_SOURCENODE:=""}
    - name: bridge
      value: ${BRIDGE}
    - name: vlan
      value: ${VLAN:=-1}
    - name: storage
      value: ${VM_STORAGE:=""}
    - name: pool
      value: ${VM_POOL:=""}
    - name: cpuType
      value: ${CPU_TYPE:=""}
    - name: size
      value:
        memoryMiB: ${MEMORY_MIB:=16384}
        numCores: ${NUM_CORES:=4}
        numSockets: ${NUM_SOCKETS:=2}
    - name: bootVolume
      value:
        disk: ${BOOT_VOLUME_DEVICE:=scsi0}
        sizeGb: ${BOOT_VOLUME_SIZE:=100}
    version: ${KUBERNETES_VERSION}
    workers:
      machineDeployments:
      - class: worker
        name: workers
        replicas: ${WORKER_MACHINE_COUNT}
