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
          pattern: ^[0-9a-fA-F.:]+$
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
    - name: allowedNodes
      required: false
      schema:
        openAPIV3Schema:
          description: Proxmox hosts that machines may run on. By default the template's host.
          type: array
          items: {type: string}
    - name: dnsServers
      required: true
      schema:
        openAPIV3Schema:
          description: IP addresses of the machines' name servers.
          type: array
          minItems: 1
          items: {type: string}
    - name: ipv4Config
      required: true
      schema:
        openAPIV3Schema:
          description: Addresses for machines.
          type: object
          required: [addresses, prefix, gateway]
          properties:
            addresses:
              type: array
              minItems: 1
              items: {type: string}
            prefix: {type: integer, minimum: 1, maximum: 32}
            gateway: {type: string}
    - name: sshAuthorizedKeys
      required: false
      schema:
        openAPIV3Schema:
          description: Public keys that may log in as root.
          type: array
          items: {type: string}
    - name: template
      required: true
      schema:
        openAPIV3Schema:
          description: The Proxmox template to clone.
          type: object
          required: [sourceNode, id]
          properties:
            sourceNode: {type: string}
            id: {type: integer, minimum: 100}
            fullClone: {type: boolean, default: true}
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

  patches:
    - name: network
      definitions:
        - selector: &cluster
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
            kind: ProxmoxClusterTemplate
            matchResources: {infrastructureCluster: true}
          jsonPatches:
            - {op: add, path: /spec/template/spec/dnsServers, valueFrom: {variable: dnsServers}}
            - {op: add, path: /spec/template/spec/ipv4Config, valueFrom: {variable: ipv4Config}}
    - name: controlPlaneAddress
      enabledIf: '{{ if .controlPlaneAddress }}true{{ end }}'
      definitions:
        - selector: *cluster
          jsonPatches:
            - {op: remove, path: /spec/template/spec/controlPlaneEndpointClaim}
            - op: add
              path: /spec/template/spec/controlPlaneEndpoint
              valueFrom:
                template: |
                  host: {{ quote .controlPlaneAddress }}
                  port: 6443
    - name: credentialsSecret
      enabledIf: '{{ if .credentialsSecret }}true{{ end }}'
      definitions:
        - selector: *cluster
          jsonPatches:
            - op: add
              path: /spec/template/spec/credentialsRef
              valueFrom:
                template: |
                  name: {{ quote .credentialsSecret }}
    - name: allowedNodes
      enabledIf: '{{ if .allowedNodes }}true{{ end }}'
      definitions:
        - selector: *cluster
          jsonPatches:
            - {op: add, path: /spec/template/spec/allowedNodes, valueFrom: {variable: allowedNodes}}
    - name: machines
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
            kind: ProxmoxMachineTemplate
            matchResources:
              controlPlane: true
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - {op: add, path: /spec/template/spec/sourceNode, valueFrom: {variable: template.sourceNode}}
            - {op: add, path: /spec/template/spec/templateID, valueFrom: {variable: template.id}}
            - {op: add, path: /spec/template/spec/full, valueFrom: {variable: template.fullClone}}
            - {op: add, path: /spec/template/spec/numSockets, valueFrom: {variable: size.numSockets}}
            - {op: add, path: /spec/template/spec/numCores, valueFrom: {variable: size.numCores}}
            - {op: add, path: /spec/template/spec/memoryMiB, valueFrom: {variable: size.memoryMiB}}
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
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/users
              valueFrom: *users
