# Generated from templates/src/classes/proxmox-kubeadm by `cargo xtask generate`. Do not edit.
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: proxmox-kubeadm-worker
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
          - name: provider-id
            value: proxmox://{{ ds.meta_data.instance_id }}
          name: '{{ ds.meta_data.local_hostname }}'
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: proxmox-kubeadm
spec:
  controlPlane:
    healthCheck:
      checks:
        nodeStartupTimeoutSeconds: 1800
        unhealthyNodeConditions:
        - status: Unknown
          timeoutSeconds: 300
          type: Ready
        - status: "False"
          timeoutSeconds: 1800
          type: Ready
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxMachineTemplate
        name: proxmox-kubeadm-control-plane
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: proxmox-kubeadm-control-plane
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
      kind: ProxmoxClusterTemplate
      name: proxmox-kubeadm
  patches:
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/dnsServers
        valueFrom:
          variable: dnsServers
      - op: add
        path: /spec/template/spec/ipv4Config
        valueFrom:
          variable: ipv4Config
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxClusterTemplate
        matchResources:
          infrastructureCluster: true
    name: network
  - definitions:
    - jsonPatches:
      - op: remove
        path: /spec/template/spec/controlPlaneEndpointClaim
      - op: add
        path: /spec/template/spec/controlPlaneEndpoint
        valueFrom:
          template: |
            host: {{ quote .controlPlaneAddress }}
            port: 6443
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxClusterTemplate
        matchResources:
          infrastructureCluster: true
    enabledIf: '{{ if .controlPlaneAddress }}true{{ end }}'
    name: controlPlaneAddress
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/credentialsRef
        valueFrom:
          template: |
            name: {{ quote .credentialsSecret }}
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxClusterTemplate
        matchResources:
          infrastructureCluster: true
    enabledIf: '{{ if .credentialsSecret }}true{{ end }}'
    name: credentialsSecret
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/allowedNodes
        valueFrom:
          variable: allowedNodes
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxClusterTemplate
        matchResources:
          infrastructureCluster: true
    enabledIf: '{{ if .allowedNodes }}true{{ end }}'
    name: allowedNodes
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/sourceNode
        valueFrom:
          variable: template.sourceNode
      - op: add
        path: /spec/template/spec/templateID
        valueFrom:
          variable: template.id
      - op: add
        path: /spec/template/spec/full
        valueFrom:
          variable: template.fullClone
      - op: add
        path: /spec/template/spec/numSockets
        valueFrom:
          variable: size.numSockets
      - op: add
        path: /spec/template/spec/numCores
        valueFrom:
          variable: size.numCores
      - op: add
        path: /spec/template/spec/memoryMiB
        valueFrom:
          variable: size.memoryMiB
      - op: add
        path: /spec/template/spec/disks
        valueFrom:
          template: |
            bootVolume: {{ toJson .bootVolume }}
      - op: add
        path: /spec/template/spec/network
        valueFrom:
          template: |
            networkDevices:
              - name: net0
                bridge: {{ quote .bridge }}
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxMachineTemplate
        matchResources:
          controlPlane: true
          machineDeploymentClass:
            names:
            - worker
    name: machines
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands
        valueFrom:
          template: |
            - sh /etc/kube-vip/install.sh {{ "{{ ds.meta_data.control_plane_endpoint_host }}" }} {{ default "" .vipInterface }}
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/postKubeadmCommands
        valueFrom:
          template: |
            - sh /etc/kube-vip/install.sh {{ "{{ ds.meta_data.control_plane_endpoint_host }}" }} {{ default "" .vipInterface }}
      selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources:
          controlPlane: true
    name: kubeVip
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/users
        valueFrom:
          template: |
            - name: root
              sshAuthorizedKeys: {{ toJson .sshAuthorizedKeys }}
      selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources:
          controlPlane: true
    - jsonPatches:
      - op: add
        path: /spec/template/spec/users
        valueFrom:
          template: |
            - name: root
              sshAuthorizedKeys: {{ toJson .sshAuthorizedKeys }}
      selector:
        apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
        kind: KubeadmConfigTemplate
        matchResources:
          machineDeploymentClass:
            names:
            - worker
    enabledIf: '{{ if .sshAuthorizedKeys }}true{{ end }}'
    name: sshAuthorizedKeys
  variables:
  - name: controlPlaneAddress
    required: false
    schema:
      openAPIV3Schema:
        description: IP address of the API server. By default one is taken from ipv4Config.
        pattern: ^[0-9a-fA-F.:]+$
        type: string
  - name: vipInterface
    required: false
    schema:
      openAPIV3Schema:
        default: ""
        description: Guest interface for that address. By default the one with the
          default route.
        pattern: ^[A-Za-z0-9_.-]*$
        type: string
  - name: credentialsSecret
    required: false
    schema:
      openAPIV3Schema:
        description: Secret with the Proxmox URL and token. By default the manager's
          are used.
        type: string
  - name: allowedNodes
    required: false
    schema:
      openAPIV3Schema:
        description: Proxmox hosts that machines may run on. By default the template's
          host.
        items:
          type: string
        type: array
  - name: dnsServers
    required: true
    schema:
      openAPIV3Schema:
        description: IP addresses of the machines' name servers.
        items:
          type: string
        minItems: 1
        type: array
  - name: ipv4Config
    required: true
    schema:
      openAPIV3Schema:
        description: Addresses for machines.
        properties:
          addresses:
            items:
              type: string
            minItems: 1
            type: array
          gateway:
            type: string
          prefix:
            maximum: 32
            minimum: 1
            type: integer
        required:
        - addresses
        - prefix
        - gateway
        type: object
  - name: sshAuthorizedKeys
    required: false
    schema:
      openAPIV3Schema:
        description: Public keys that may log in as root.
        items:
          type: string
        type: array
  - name: template
    required: true
    schema:
      openAPIV3Schema:
        description: The Proxmox template to clone.
        properties:
          fullClone:
            default: true
            type: boolean
          id:
            minimum: 100
            type: integer
          sourceNode:
            type: string
        required:
        - sourceNode
        - id
        type: object
  - name: bridge
    required: true
    schema:
      openAPIV3Schema:
        description: Bridge or SDN vnet of the machines' network device.
        type: string
  - name: size
    required: false
    schema:
      openAPIV3Schema:
        default: {}
        description: CPUs and memory of each machine.
        properties:
          memoryMiB:
            default: 16384
            minimum: 8
            type: integer
          numCores:
            default: 4
            minimum: 1
            type: integer
          numSockets:
            default: 2
            minimum: 1
            type: integer
        type: object
  - name: bootVolume
    required: false
    schema:
      openAPIV3Schema:
        default: {}
        description: The disk to grow, and its size.
        properties:
          disk:
            default: scsi0
            type: string
          sizeGb:
            default: 100
            minimum: 5
            type: integer
        type: object
  workers:
    machineDeployments:
    - bootstrap:
        templateRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
          kind: KubeadmConfigTemplate
          name: proxmox-kubeadm-worker
      class: worker
      healthCheck:
        checks:
          nodeStartupTimeoutSeconds: 1800
          unhealthyNodeConditions:
          - status: Unknown
            timeoutSeconds: 300
            type: Ready
          - status: "False"
            timeoutSeconds: 1800
            type: Ready
        remediation:
          triggerIf:
            unhealthyLessThanOrEqualTo: 3
      infrastructure:
        templateRef:
          apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
          kind: ProxmoxMachineTemplate
          name: proxmox-kubeadm-worker
      metadata:
        labels:
          node-role.kubernetes.io/node: ""
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: proxmox-kubeadm-control-plane
spec:
  template:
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
          nodeRegistration:
            kubeletExtraArgs:
            - name: provider-id
              value: proxmox://{{ ds.meta_data.instance_id }}
            name: '{{ ds.meta_data.local_hostname }}'
        joinConfiguration:
          nodeRegistration:
            kubeletExtraArgs:
            - name: provider-id
              value: proxmox://{{ ds.meta_data.instance_id }}
            name: '{{ ds.meta_data.local_hostname }}'
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxClusterTemplate
metadata:
  name: proxmox-kubeadm
spec:
  template:
    spec:
      controlPlaneEndpointClaim: {}
      dnsServers:
      - 192.0.2.53
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: proxmox-kubeadm-control-plane
spec:
  template:
    spec:
      network:
        networkDevices:
        - bridge: vmbr0
          name: net0
      sourceNode: pve
      templateID: 9000
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: proxmox-kubeadm-worker
spec:
  template:
    spec:
      network:
        networkDevices:
        - bridge: vmbr0
          name: net0
      sourceNode: pve
      templateID: 9000
