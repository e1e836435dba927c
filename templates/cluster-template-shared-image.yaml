# Generated from templates/src/flavors/shared-image by `cargo xtask generate`. Do not edit.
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
    files:
    - content: |
        #!/bin/sh
        # Usage: install.sh ADDRESS [INTERFACE]
        # Writes kube-vip's static pod. Runs before kubeadm, and again after it.
        set -e
        address=$1
        interface=$2
        case $address in
          *:*) prefix=128 ;;
          *) prefix=32 ;;
        esac

        # The kubelet looks up its own name, and could otherwise report the shared address.
        own=$(ip route get "$address" | grep -o 'src [^ ]*' | cut -d' ' -f2)
        if [ -n "$own" ] && [ "$own" != "$address" ] && ! grep -q "^$own " /etc/hosts; then
          echo "$own $(uname -n)" >> /etc/hosts || true
        fi

        # admin.conf gets its rights late in `kubeadm init`, which needs the address earlier.
        kubeconfig=/etc/kubernetes/admin.conf
        if [ ! -e $kubeconfig ] &&
          grep -qs '^kind: InitConfiguration' /run/kubeadm/kubeadm.yaml /etc/kubeadm.yml; then
          kubeconfig=/etc/kubernetes/super-admin.conf
        fi

        # kube-vip reaches this machine's own API server under the name "kubernetes".
        echo '127.0.0.1 localhost kubernetes' > /etc/kube-vip/hosts

        cat > /etc/kube-vip/pod.yaml <<EOF
        apiVersion: v1
        kind: Pod
        metadata:
          name: kube-vip
          namespace: kube-system
        spec:
          hostNetwork: true
          priorityClassName: system-node-critical
          containers:
            - name: kube-vip
              image: ghcr.io/kube-vip/kube-vip:v1.0.0
              args: [manager]
              env:
                - name: address
                  value: "$address"
                - name: vip_subnet
                  value: "$prefix"
                - name: vip_interface
                  value: "$interface"
                - name: port
                  value: "6443"
                - name: cp_enable
                  value: "true"
                - name: cp_namespace
                  value: kube-system
                - name: vip_arp
                  value: "true"
                - name: vip_leaderelection
                  value: "true"
                - name: vip_leaseduration
                  value: "15"
                - name: vip_renewdeadline
                  value: "10"
                - name: vip_retryperiod
                  value: "2"
              securityContext:
                capabilities:
                  add: [NET_ADMIN, NET_RAW]
                  drop: [ALL]
              volumeMounts:
                - name: kubeconfig
                  mountPath: /etc/kubernetes/admin.conf
                  readOnly: true
                - name: hosts
                  mountPath: /etc/hosts
                  readOnly: true
          volumes:
            - name: kubeconfig
              hostPath:
                path: $kubeconfig
                type: File
            - name: hosts
              hostPath:
                path: /etc/kube-vip/hosts
                type: File
        EOF
        mkdir -p /etc/kubernetes/manifests
        mv /etc/kube-vip/pod.yaml /etc/kubernetes/manifests/kube-vip.yaml
      owner: root:root
      path: /etc/kube-vip/install.sh
      permissions: "0700"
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
    postKubeadmCommands:
    - sh /etc/kube-vip/install.sh {{ ds.meta_data.control_plane_endpoint_host }} ${VIP_NETWORK_INTERFACE:=""}
    preKubeadmCommands:
    - sed -i s/6443/${CONTROL_PLANE_ENDPOINT_PORT:=6443}/ /etc/kube-vip/install.sh
    - sh /etc/kube-vip/install.sh {{ ds.meta_data.control_plane_endpoint_host }} ${VIP_NETWORK_INTERFACE:=""}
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
  allowedNodes: ${ALLOWED_NODES:=[]}
  controlPlaneEndpointClaim:
    port: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
  dnsServers: ${DNS_SERVERS:=[${GATEWAY}]}
  ipv4Config:
    addresses: ${NODE_IP_RANGES}
    gateway: ${GATEWAY}
    prefix: ${IP_PREFIX}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxImage
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    image: ${IMAGE_NAME:=node}
  name: ${IMAGE_NAME:=node}-${KUBERNETES_VERSION}
spec:
  checksum: ${IMAGE_CHECKSUM}
  kubernetesVersion: ${KUBERNETES_VERSION}
  pool: ${VM_POOL:=null}
  storage: ${STORAGE}
  url: ${IMAGE_URL}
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
      full: ${FULL_CLONE:=false}
      imageSelector:
        matchLabels:
          image: ${IMAGE_NAME:=node}
      memoryMiB: ${MEMORY_MIB:=16384}
      network:
        networkDevices:
        - bridge: ${BRIDGE}
          name: net0
          vlan: ${VLAN:=null}
      numCores: ${NUM_CORES:=4}
      numSockets: ${NUM_SOCKETS:=2}
      pool: ${VM_POOL:=null}
      storage: ${VM_STORAGE:=null}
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
      full: ${FULL_CLONE:=false}
      imageSelector:
        matchLabels:
          image: ${IMAGE_NAME:=node}
      memoryMiB: ${MEMORY_MIB:=16384}
      network:
        networkDevices:
        - bridge: ${BRIDGE}
          name: net0
          vlan: ${VLAN:=null}
      numCores: ${NUM_CORES:=4}
      numSockets: ${NUM_SOCKETS:=2}
      pool: ${VM_POOL:=null}
      storage: ${VM_STORAGE:=null}
