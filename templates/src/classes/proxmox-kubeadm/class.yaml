apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: proxmox-kubeadm
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
      kind: ProxmoxClusterTemplate
      name: proxmox-kubeadm
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: proxmox-kubeadm-control-plane
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
        kind: ProxmoxMachineTemplate
        name: proxmox-kubeadm-control-plane
    healthCheck:
      checks: &checks
        nodeStartupTimeoutSeconds: 1800
        unhealthyNodeConditions:
          - {type: Ready, status: Unknown, timeoutSeconds: 300}
          - {type: Ready, status: "False", timeoutSeconds: 1800}
  workers:
    machineDeployments:
      - class: worker
        metadata:
          labels:
            node-role.kubernetes.io/node: ""
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: proxmox-kubeadm-worker
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
            kind: ProxmoxMachineTemplate
            name: proxmox-kubeadm-worker
        healthCheck:
          checks: *checks
          remediation:
            # A count, because a percentage of a pool of one allows nothing.
            triggerIf:
              unhealthyLessThanOrEqualTo: 3

  variables:
    - name: controlPlaneAddress
      required: false
      schema:
        openAPIV3Schema:
          description: IP address of the API server. By default one is taken from ipv4Config.
          type: string
          pattern: ^[0-9a-fA-F.:]*$
    - name: controlPlanePort
      required: false
      schema:
        openAPIV3Schema:
          description: Port of the API server. By default 6443.
          type: integer
          minimum: 1
          maximum: 65535
    - name: vipInterface
      required: false
      schema:
        openAPIV3Schema:
          description: Guest interface for that address. By default the one with the default route.
          type: string
          pattern: ^[A-Za-z0-9_.-]*$
          default: ""
    - name: credentialsSecret
      required: false
      schema:
        openAPIV3Schema:
          description: Secret with the Proxmox URL and token. By default the manager's are used.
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
          description: Proxmox hosts that machines may run on. By default the template's host.
          type: array
          items: {type: string}
    - name: failureDomains
      required: false
      schema:
        openAPIV3Schema:
          description: Groups of hosts, or sites, as a ProxmoxCluster has them.
          type: array
          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: zoneConfig
      required: false
      schema:
        openAPIV3Schema:
          description: Further networks for the failure domains, as a ProxmoxCluster has them.
          type: array
          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: dnsServers
      required: true
      schema:
        openAPIV3Schema:
          description: IP addresses of the machines' name servers.
          type: array
          minItems: 1
          items: {type: string}
    - name: ipv4Config
      required: false
      schema:
        openAPIV3Schema:
          description: IPv4 addresses for machines.
          type: object
          required: [addresses, prefix, gateway]
          properties:
            addresses:
              type: array
              minItems: 1
              items: {type: string}
            prefix: {type: integer, minimum: 1, maximum: 32}
            gateway: {type: string}
            metric: {type: integer, minimum: 0}
    - name: ipv6Config
      required: false
      schema:
        openAPIV3Schema:
          description: IPv6 addresses for machines.
          type: object
          required: [addresses, prefix, gateway]
          properties:
            addresses:
              type: array
              minItems: 1
              items: {type: string}
            prefix: {type: integer, minimum: 1, maximum: 128}
            gateway: {type: string}
            metric: {type: integer, minimum: 0}
    - name: sshAuthorizedKeys
      required: false
      schema:
        openAPIV3Schema:
          description: Public keys that may log in as root.
          type: array
          items: {type: string}
    - name: template
      required: false
      schema:
        openAPIV3Schema:
          description: The Proxmox template to clone, by id, name or selector. With an image, only fullClone counts.
          type: object
          default: {}
          properties:
            id: {type: integer, minimum: 100}
            name: {type: string}
            selector:
              type: object
              required: [matchTags]
              properties:
                matchTags: {type: array, minItems: 1, items: {type: string}}
                matchPolicy: {type: string, enum: [exact, uniqueSubset, bestSubset]}
                matchKubernetesVersion: {type: boolean}
            sourceNode: {type: string}
            fullClone: {type: boolean, default: true}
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
          description: Takes the ProxmoxImage of the cluster's Kubernetes version, in place of a template.
          type: object
          properties:
            matchLabels: {type: object, additionalProperties: {type: string}}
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
          description: VLAN tag of that device, or 0 for none. With -1, the template's stays if the bridge is the same.
          type: integer
          minimum: -1
          maximum: 4094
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
          description: CPUs and memory of each machine.
          type: object
          default: {}
          properties:
            numSockets: {type: integer, minimum: 1, default: 2}
            numCores: {type: integer, minimum: 1, default: 4}
            memoryMiB: {type: integer, minimum: 8, default: 16384}
    - name: bootVolume
      required: false
      schema:
        openAPIV3Schema:
          description: The disk to grow, and its size.
          type: object
          default: {}
          properties:
            disk: {type: string, default: scsi0}
            sizeGb: {type: integer, minimum: 5, default: 100}
    - name: dataDisks
      required: false
      schema:
        openAPIV3Schema:
          description: Further disks, as a ProxmoxMachine has them in disks.additionalVolumes.
          type: array
          items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: seedStorage
      required: false
      schema:
        openAPIV3Schema:
          description: Storage for the ISOs with the bootstrap data. By default one is chosen.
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
          type: array
          items: {type: string}
    - name: vmIDRange
      required: false
      schema:
        openAPIV3Schema:
          description: The VMIDs for new machines.
          type: object
          required: [start, end]
          properties:
            start: {type: integer, minimum: 100}
            end: {type: integer, minimum: 100}
    - name: highAvailability
      required: false
      schema:
        openAPIV3Schema:
          description: Registers all VMs with Proxmox HA, as the field of a ProxmoxMachine does.
          type: object
          x-kubernetes-preserve-unknown-fields: true
    - name: firewall
      required: false
      schema:
        openAPIV3Schema:
          description: Proxmox's firewall for all VMs, as the field of a ProxmoxMachine has it.
          type: object
          x-kubernetes-preserve-unknown-fields: true
    - name: machineSpec
      required: false
      schema:
        openAPIV3Schema:
          description: Any fields of a ProxmoxMachine. Each takes the place of what other variables give.
          type: object
          x-kubernetes-preserve-unknown-fields: true

  patches:
    # What reaches running VMs goes into machineDefaults, so that changing it replaces no machine.
    - name: cluster
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
            kind: ProxmoxClusterTemplate
            matchResources: {infrastructureCluster: true}
          jsonPatches:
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
    - name: machines
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
            kind: ProxmoxMachineTemplate
            matchResources:
              controlPlane: true
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            # Of a key that stands twice, the last counts.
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
    # The address comes from the seed, since a claimed one is not known here.
    - name: kubeVip
      definitions:
        - selector: &controlPlane
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands
              valueFrom: &installKubeVip
                template: |
                  - sh /etc/kube-vip/install.sh {{ "{{ ds.meta_data.control_plane_endpoint_host }}" }} {{ default "" .vipInterface }}
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/postKubeadmCommands
              valueFrom: *installKubeVip
    - name: controlPlanePort
      enabledIf: '{{ if ne (toJson (default 6443 .controlPlanePort)) "6443" }}true{{ end }}'
      definitions:
        - selector: *controlPlane
          jsonPatches:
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
    # A kubelet that is not told its addresses reports only one of them.
    - name: dualStack
      enabledIf: '{{ if and .ipv4Config .ipv6Config }}true{{ end }}'
      definitions:
        - selector: *controlPlane
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/initConfiguration/nodeRegistration/kubeletExtraArgs/-
              value: &nodeIp
                name: node-ip
                value: '{{ ds.meta_data.ipv4_address }},{{ ds.meta_data.ipv6_address }}'
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/joinConfiguration/nodeRegistration/kubeletExtraArgs/-
              value: *nodeIp
        - selector: &workers
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs/-
              value: *nodeIp
    - name: sshAuthorizedKeys
      enabledIf: '{{ if .sshAuthorizedKeys }}true{{ end }}'
      definitions:
        - selector: *controlPlane
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/users
              valueFrom: &users
                template: |
                  - name: root
                    sshAuthorizedKeys: {{ toJson .sshAuthorizedKeys }}
        - selector: *workers
          jsonPatches:
            - op: add
              path: /spec/template/spec/users
              valueFrom: *users
