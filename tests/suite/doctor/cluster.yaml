apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: demo-control-plane}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxCluster, name: demo}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxCluster
metadata:
  name: demo
spec:
  allowedNodes: [pve1, pve2, pve3]
  controlPlaneEndpoint:
    host: 192.0.2.4
    port: 6443
  dnsServers: [192.0.2.53]
  ipv4Config:
    addresses: [192.0.2.10-192.0.2.20]
    gateway: 192.0.2.1
    prefix: 24
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: demo-control-plane
spec:
  replicas: 3
  version: v1.34.3
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachineTemplate, name: demo-control-plane}
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration:
        name: ${COREOS_CUSTOM_HOSTNAME}
    files:
    - path: /etc/greet.sh
      content: |
        echo "${HOSTNAME:-nobody}"
        ---
    preKubeadmCommands:
    - ${SHELL} /etc/greet.sh
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: demo-control-plane
spec:
  template:
    spec:
      templateID: 9000
      full: true
      numCores: 2
      memoryMiB: 4096
      disks:
        bootVolume: {disk: scsi0, sizeGb: 20}
      network:
        networkDevices:
        - name: net0
          bridge: vmbr0
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: demo-workers
spec:
  clusterName: demo
  replicas: 2
  template:
    spec:
      clusterName: demo
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachineTemplate, name: demo-worker}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: ProxmoxMachineTemplate
metadata:
  name: demo-worker
spec:
  template:
    spec:
      sourceNode: pve1
      templateID: 9000
      full: true
      memoryMiB: 4096
      network:
        default:
          bridge: vmbr0
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: add-on
data:
  run: echo ${PATH}
