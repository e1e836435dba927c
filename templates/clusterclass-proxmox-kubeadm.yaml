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
      - op: replace
        path: /spec/template/spec
        valueFrom:
          template: |
            {{ if .controlPlaneAddress }}
            controlPlaneEndpoint:
              host: {{ quote .controlPlaneAddress }}
              port: {{ toJson (default 6443 .controlPlanePort) }}
            {{ else }}
            controlPlaneEndpointClaim: { {{ with .controlPlanePort }}port: {{ toJson . }}{{ end }} }
            {{ end }}
            {{ with .credentialsSecret }}credentialsRef: {name: {{ quote . }} }{{ end }}
            {{ with .identity }}identityRef: {name: {{ quote . }} }{{ end }}
            {{ with .allowedNodes }}allowedNodes: {{ toJson . }}{{ end }}
            {{ with .failureDomains }}failureDomains: {{ toJson . }}{{ end }}
            {{ with .zoneConfig }}zoneConfig: {{ toJson . }}{{ end }}
            {{ with .ipv4Config }}ipv4Config: {{ toJson . }}{{ end }}
            {{ with .ipv6Config }}ipv6Config: {{ toJson . }}{{ end }}
            {{ with .seedStorage }}seedStorage: {{ quote . }}{{ end }}
            dnsServers: {{ toJson .dnsServers }}
            {{ if or .pool .tags .vmIDRange (hasKey . "highAvailability") (hasKey . "firewall") }}
            machineDefaults:
              {{ with .pool }}pool: {{ quote . }}{{ end }}
              {{ with .tags }}tags: {{ toJson . }}{{ end }}
              {{ with .vmIDRange }}vmIDRange: {{ toJson . }}{{ end }}
              {{ if hasKey . "highAvailability" }}highAvailability: {{ toJson .highAvailability }}{{ end }}
              {{ if hasKey . "firewall" }}firewall: {{ toJson .firewall }}{{ end }}
            {{ end }}
      selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxClusterTemplate
        matchResources:
          infrastructureCluster: true
    name: cluster
  - definitions:
    - jsonPatches:
      - op: replace
        path: /spec/template/spec
        valueFrom:
          template: |
            {{ if .image }}imageRef: {name: {{ quote .image }} }
            {{ else if .template.id }}templateID: {{ toJson .template.id }}
            {{ else if .template.name }}templateName: {{ quote .template.name }}
            {{ else if .template.selector }}templateSelector: {{ toJson .template.selector }}
            {{ else if hasKey . "imageSelector" }}imageSelector: {{ toJson .imageSelector }}
            {{ end }}
            {{ with .template.sourceNode }}sourceNode: {{ quote . }}{{ end }}
            full: {{ toJson .template.fullClone }}
            {{ with .storage }}storage: {{ quote . }}{{ end }}
            {{ with .cpuType }}cpuType: {{ quote . }}{{ end }}
            numSockets: {{ toJson .size.numSockets }}
            numCores: {{ toJson .size.numCores }}
            memoryMiB: {{ toJson .size.memoryMiB }}
            disks:
              bootVolume: {{ toJson .bootVolume }}
              {{ with .dataDisks }}additionalVolumes: {{ toJson . }}{{ end }}
            network:
              networkDevices:
                - name: net0
                  bridge: {{ quote .bridge }}
                  {{ if and (hasKey . "vlan") (ne (toJson .vlan) "-1") }}vlan: {{ toJson .vlan }}{{ end }}
            {{ with .machineSpec }}{{ range $field, $value := . }}
            {{ quote $field }}: {{ toJson $value }}
            {{ end }}{{ end }}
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
        path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands/0
        valueFrom:
          template: sed -i s/6443/{{ toJson .controlPlanePort }}/ /etc/kube-vip/install.sh
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/initConfiguration/localAPIEndpoint
        valueFrom:
          template: |
            bindPort: {{ toJson .controlPlanePort }}
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/joinConfiguration/controlPlane
        valueFrom:
          template: |
            localAPIEndpoint:
              bindPort: {{ toJson .controlPlanePort }}
      selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources:
          controlPlane: true
    enabledIf: '{{ if ne (toJson (default 6443 .controlPlanePort)) "6443" }}true{{
      end }}'
    name: controlPlanePort
  - definitions:
    - jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/initConfiguration/nodeRegistration/kubeletExtraArgs/-
        value:
          name: node-ip
          value: '{{ ds.meta_data.ipv4_address }},{{ ds.meta_data.ipv6_address }}'
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/joinConfiguration/nodeRegistration/kubeletExtraArgs/-
        value:
          name: node-ip
          value: '{{ ds.meta_data.ipv4_address }},{{ ds.meta_data.ipv6_address }}'
      selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources:
          controlPlane: true
    - jsonPatches:
      - op: add
        path: /spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs/-
        value:
          name: node-ip
          value: '{{ ds.meta_data.ipv4_address }},{{ ds.meta_data.ipv6_address }}'
      selector:
        apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
        kind: KubeadmConfigTemplate
        matchResources:
          machineDeploymentClass:
            names:
            - worker
    enabledIf: '{{ if and .ipv4Config .ipv6Config }}true{{ end }}'
    name: dualStack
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
        pattern: ^[0-9a-fA-F.:]*$
        type: string
  - name: controlPlanePort
    required: false
    schema:
      openAPIV3Schema:
        description: Port of the API server. By default 6443.
        maximum: 65535
        minimum: 1
        type: integer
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
  - name: identity
    required: false
    schema:
      openAPIV3Schema:
        description: ProxmoxIdentity that gives the credentials, in place of credentialsSecret.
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
  - name: failureDomains
    required: false
    schema:
      openAPIV3Schema:
        description: Groups of hosts, or sites, as a ProxmoxCluster has them.
        items:
          type: object
          x-kubernetes-preserve-unknown-fields: true
        type: array
  - name: zoneConfig
    required: false
    schema:
      openAPIV3Schema:
        description: Further networks for the failure domains, as a ProxmoxCluster
          has them.
        items:
          type: object
          x-kubernetes-preserve-unknown-fields: true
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
    required: false
    schema:
      openAPIV3Schema:
        description: IPv4 addresses for machines.
        properties:
          addresses:
            items:
              type: string
            minItems: 1
            type: array
          gateway:
            type: string
          metric:
            minimum: 0
            type: integer
          prefix:
            maximum: 32
            minimum: 1
            type: integer
        required:
        - addresses
        - prefix
        - gateway
        type: object
  - name: ipv6Config
    required: false
    schema:
      openAPIV3Schema:
        description: IPv6 addresses for machines.
        properties:
          addresses:
            items:
              type: string
            minItems: 1
            type: array
          gateway:
            type: string
          metric:
            minimum: 0
            type: integer
          prefix:
            maximum: 128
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
    required: false
    schema:
      openAPIV3Schema:
        default: {}
        description: The Proxmox template to clone, by id, name or selector. With
          an image, only fullClone counts.
        properties:
          fullClone:
            default: true
            type: boolean
          id:
            minimum: 100
            type: integer
          name:
            type: string
          selector:
            properties:
              matchKubernetesVersion:
                type: boolean
              matchPolicy:
                enum:
                - exact
                - uniqueSubset
                - bestSubset
                type: string
              matchTags:
                items:
                  type: string
                minItems: 1
                type: array
            required:
            - matchTags
            type: object
          sourceNode:
            type: string
        type: object
  - name: image
    required: false
    schema:
      openAPIV3Schema:
        description: The ProxmoxImage to clone, in place of a template.
        type: string
  - name: imageSelector
    required: false
    schema:
      openAPIV3Schema:
        description: Takes the ProxmoxImage of the cluster's Kubernetes version, in
          place of a template.
        properties:
          matchLabels:
            additionalProperties:
              type: string
            type: object
        type: object
  - name: storage
    required: false
    schema:
      openAPIV3Schema:
        description: Storage for the disks of a full clone. By default the template's.
        type: string
  - name: bridge
    required: true
    schema:
      openAPIV3Schema:
        description: Bridge or SDN vnet of the machines' network device.
        type: string
  - name: vlan
    required: false
    schema:
      openAPIV3Schema:
        description: VLAN tag of that device, or 0 for none. With -1, the template's
          stays if the bridge is the same.
        maximum: 4094
        minimum: -1
        type: integer
  - name: cpuType
    required: false
    schema:
      openAPIV3Schema:
        description: CPU model, such as x86-64-v2-AES. By default the template's.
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
  - name: dataDisks
    required: false
    schema:
      openAPIV3Schema:
        description: Further disks, as a ProxmoxMachine has them in disks.additionalVolumes.
        items:
          type: object
          x-kubernetes-preserve-unknown-fields: true
        type: array
  - name: seedStorage
    required: false
    schema:
      openAPIV3Schema:
        description: Storage for the ISOs with the bootstrap data. By default one
          is chosen.
        type: string
  - name: pool
    required: false
    schema:
      openAPIV3Schema:
        description: Proxmox resource pool of all VMs.
        type: string
  - name: tags
    required: false
    schema:
      openAPIV3Schema:
        description: Proxmox tags of all VMs.
        items:
          type: string
        type: array
  - name: vmIDRange
    required: false
    schema:
      openAPIV3Schema:
        description: The VMIDs for new machines.
        properties:
          end:
            minimum: 100
            type: integer
          start:
            minimum: 100
            type: integer
        required:
        - start
        - end
        type: object
  - name: highAvailability
    required: false
    schema:
      openAPIV3Schema:
        description: Registers all VMs with Proxmox HA, as the field of a ProxmoxMachine
          does.
        type: object
        x-kubernetes-preserve-unknown-fields: true
  - name: firewall
    required: false
    schema:
      openAPIV3Schema:
        description: Proxmox's firewall for all VMs, as the field of a ProxmoxMachine
          has it.
        type: object
        x-kubernetes-preserve-unknown-fields: true
  - name: machineSpec
    required: false
    schema:
      openAPIV3Schema:
        description: Any fields of a ProxmoxMachine. Each takes the place of what
          other variables give.
        type: object
        x-kubernetes-preserve-unknown-fields: true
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
