# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha2
  name: proxmoxmachinetemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: ProxmoxMachineTemplate
    listKind: ProxmoxMachineTemplateList
    plural: proxmoxmachinetemplates
    shortNames:
    - pmt
    singular: proxmoxmachinetemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.capacity.cpu
      name: CPU
      type: string
    - jsonPath: .status.capacity.memory
      name: Memory
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          The pattern from which a control plane or a MachineDeployment makes
          ProxmoxMachines.
        properties:
          spec:
            description: What the user asks of a machine template.
            properties:
              template:
                description: The ProxmoxMachine to make.
                properties:
                  metadata:
                    description: Labels and annotations for each machine.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to set.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to set.
                        type: object
                    type: object
                  spec:
                    description: The spec of each machine, without `providerID` and `virtualMachineID`.
                    properties:
                      allowedNodes:
                        description: Proxmox hosts that the VM may run on. Replaces the cluster's list.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                      antiAffinity:
                        description: >-
                          How strictly machines of one control plane or worker pool are kept on different
                          hosts. `Preferred`, the default, shares a host when it must. `Required` waits
                          instead.
                        enum:
                        - Preferred
                        - Required
                        type: string
                      balloonMiB:
                        description: >-
                          The least memory, in MiB, that ballooning leaves to the guest. 0 removes the
                          balloon device.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 0.0
                        type: integer
                      bootOrder:
                        description: >-
                          Devices to boot from, first to last, such as `scsi0`. By default the template's
                          order is kept if it reaches a disk.
                        items:
                          pattern: ^(ide|sata|scsi|virtio|net|hostpci|usb)[0-9]{1,2}$
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      checks:
                        description: Disables questions to the guest. Provisioning never waits for their answers.
                        properties:
                          skipCloudInitStatus:
                            description: Never ask cloud-init why a Node is late.
                            type: boolean
                          skipQemuGuestAgent:
                            description: Never ask the QEMU guest agent why a Node is late.
                            type: boolean
                        type: object
                      cpuType:
                        description: CPU model that the guest sees, such as `host` or `x86-64-v3`.
                        minLength: 1
                        nullable: true
                        type: string
                      description:
                        description: Text for the VM's notes. The machine's UUID is added after it.
                        type: string
                      disks:
                        description: Size of the boot disk, and further disks.
                        properties:
                          additionalVolumes:
                            description: New, empty disks. They are destroyed with the VM.
                            items:
                              description: A data disk.
                              properties:
                                backup:
                                  description: Whether Proxmox's backups include the disk. By default they do.
                                  type: boolean
                                discard:
                                  description: Whether space that the guest frees goes back to the storage.
                                  type: boolean
                                disk:
                                  description: "A slot that the template leaves free: `scsi0` to `scsi30`, `virtio0` to `virtio15`, `sata0` to `sata5`, or `ide0` to `ide3`."
                                  maxLength: 16
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "disk is not a slot: use scsi0 to scsi30, virtio0 to virtio15, sata0 to sata5, or ide0 to ide3"
                                    rule: self.matches('^(scsi([12]?[0-9]|30)|virtio([0-9]|1[0-5])|sata[0-5]|ide[0-3])$')
                                format:
                                  description: Format of the disk. By default the storage's own.
                                  enum:
                                  - raw
                                  - qcow2
                                  - vmdk
                                  type: string
                                iothread:
                                  description: >-
                                    Whether the disk has an I/O thread of its own. Only for `scsi` and `virtio`
                                    slots.
                                  type: boolean
                                sizeGb:
                                  description: Size in GiB.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 1.0
                                  type: integer
                                ssd:
                                  description: Whether the guest sees the disk as an SSD. Not for `virtio` slots.
                                  type: boolean
                                storage:
                                  description: Storage for the disk. By default that of the boot disk.
                                  minLength: 1
                                  nullable: true
                                  type: string
                              required:
                              - disk
                              - sizeGb
                              type: object
                              x-kubernetes-validations:
                              - message: "iothread needs a scsi or virtio disk: remove it, or change disk"
                                rule: "!has(self.iothread) || !self.iothread || self.disk.startsWith('scsi') || self.disk.startsWith('virtio')"
                              - message: "ssd is not possible on a virtio disk: remove it, or use a scsi disk"
                                rule: "!has(self.ssd) || !self.ssd || !self.disk.startsWith('virtio')"
                            maxItems: 57
                            type: array
                            x-kubernetes-list-map-keys:
                            - disk
                            x-kubernetes-list-type: map
                          bootVolume:
                            description: Size and options of a disk that comes with the template.
                            properties:
                              backup:
                                description: Whether Proxmox's backups include the disk.
                                type: boolean
                              discard:
                                description: Whether space that the guest frees goes back to the storage.
                                type: boolean
                              disk:
                                description: The disk's slot in the template, such as `scsi0`.
                                minLength: 1
                                type: string
                              iothread:
                                description: >-
                                  Whether the disk has an I/O thread of its own. Only for `scsi` and `virtio`
                                  slots.
                                type: boolean
                              sizeGb:
                                description: Size in GiB. A disk is never shrunk.
                                format: int32
                                maximum: 2147483647.0
                                minimum: 5.0
                                type: integer
                              ssd:
                                description: Whether the guest sees the disk as an SSD. Not for `virtio` slots.
                                type: boolean
                            required:
                            - disk
                            - sizeGb
                            type: object
                        type: object
                      extraConfig:
                        additionalProperties:
                          type: string
                        description: >-
                          Further keys of the VM's config, with their values as Proxmox writes them.
                          Allowed are `acpi`, `agent`, `allow-ksm`, `cpulimit`, `hotplug`, `keyboard`,
                          `localtime`, `ostype`, `rng0`, `serial0` to `serial3`, `tablet`, `vga` and `watchdog`.
                        maxProperties: 32
                        type: object
                      firewall:
                        description: "Enables Proxmox's firewall for the VM, on each network device that does not have `firewall: false`. The VM does not start before it is in force. Removing this disables it."
                        properties:
                          ipFilter:
                            description: >-
                              Lets the guest send only from its own static addresses, and a control-plane
                              machine from the control plane's address too. Write `{}` for just those.
                            properties:
                              allowedRanges:
                                description: >-
                                  Further addresses and CIDR blocks, such as those of load balancers, of Pods
                                  that are routed natively, and of DHCP.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                                x-kubernetes-list-type: set
                            type: object
                          policyIn:
                            description: What happens to incoming traffic that no rule matches. By default `Drop`.
                            enum:
                            - Accept
                            - Drop
                            - Reject
                            type: string
                          policyOut:
                            description: What happens to outgoing traffic that no rule matches. By default `Accept`.
                            enum:
                            - Accept
                            - Drop
                            - Reject
                            type: string
                          securityGroups:
                            description: Security groups of the datacenter, in the order in which their rules apply.
                            items:
                              type: string
                            maxItems: 16
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      format:
                        description: >-
                          Format for the disks of a full clone. A storage that has only one format
                          ignores it. Disks that are migrated by way of another storage, or on thick LVM, are raw.
                        enum:
                        - raw
                        - qcow2
                        - vmdk
                        type: string
                      full:
                        default: true
                        description: >-
                          True copies the template's disks. False makes a linked clone, which is quicker
                          but stays on the template's storage.
                        type: boolean
                      highAvailability:
                        description: >-
                          Registers the running VM with Proxmox HA, confined to its allowed hosts. Write
                          `{}` for Proxmox's defaults.
                        properties:
                          enforceAntiAffinity:
                            description: >-
                              Has HA itself keep the machines of one control plane or pool on different
                              hosts, while each has a spare host to recover on. It needs Proxmox VE 9.
                            type: boolean
                          maxRelocate:
                            description: How often HA then tries another host.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                          maxRestart:
                            description: How often HA tries to start the VM again on the same host.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                        type: object
                      imageRef:
                        description: A ProxmoxImage in this namespace, whose templates are cloned.
                        properties:
                          name:
                            default: ""
                            description: Name of the object.
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      imageSelector:
                        description: >-
                          Takes the ProxmoxImage in this namespace whose `kubernetesVersion` is the
                          Machine's. Write `{}` to choose among all.
                        properties:
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: Labels that the image must have too.
                            maxProperties: 16
                            type: object
                        type: object
                      memoryMiB:
                        description: Memory in MiB. 0 keeps the template's.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 0.0
                        multipleOf: 8.0
                        type: integer
                      metadataSettings:
                        description: Settings for the guest's meta-data.
                        properties:
                          providerIDInjection:
                            description: Accepted for CAPMOX's manifests. The meta-data always has `provider-id`.
                            type: boolean
                        type: object
                      network:
                        description: Network devices and routing.
                        properties:
                          networkDevices:
                            description: The VM's network devices.
                            items:
                              description: One network device.
                              properties:
                                bridge:
                                  description: Bridge or SDN vnet to connect to. By default that of the template's device.
                                  minLength: 1
                                  type: string
                                defaultIPv4:
                                  description: >-
                                    Whether the device gets an IPv4 address from the cluster's ranges. If no device
                                    says true, the first one gets it, unless it says false or uses `dhcp4`.
                                  type: boolean
                                defaultIPv6:
                                  description: >-
                                    Whether the device gets an IPv6 address from the cluster's ranges. If no device
                                    says true, the first one gets it, unless it says false or uses `dhcp6`.
                                  type: boolean
                                dhcp4:
                                  description: Whether the guest asks DHCP for an IPv4 address. The guest agent reports it.
                                  type: boolean
                                dhcp6:
                                  description: Whether the guest asks DHCP for an IPv6 address. The guest agent reports it.
                                  type: boolean
                                dnsServers:
                                  description: IP addresses of name servers for this device. By default the cluster's.
                                  items:
                                    type: string
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: set
                                firewall:
                                  description: Whether Proxmox's firewall filters the device's traffic.
                                  type: boolean
                                ipPoolRef:
                                  description: Pools of any IPAM provider. The device gets one more address from each.
                                  items:
                                    description: An address pool.
                                    properties:
                                      apiGroup:
                                        description: API group of the pool, such as `ipam.cluster.x-k8s.io`.
                                        type: string
                                      kind:
                                        description: Kind of the pool, such as `InClusterIPPool`.
                                        type: string
                                      name:
                                        description: Name of the pool.
                                        type: string
                                    required:
                                    - kind
                                    - name
                                    type: object
                                    x-kubernetes-map-type: atomic
                                  type: array
                                  x-kubernetes-list-type: atomic
                                linkMtu:
                                  description: >-
                                    MTU of the link in the guest, from 576 to 65520. 1 leaves it as the device has
                                    it.
                                  format: int32
                                  maximum: 65535.0
                                  minimum: 0.0
                                  type: integer
                                  x-kubernetes-validations:
                                  - message: "linkMtu is out of range: use 576 to 65520, or 1 for the device's"
                                    rule: self == 1 || (self >= 576 && self <= 65520)
                                model:
                                  default: virtio
                                  description: The network card that the guest sees.
                                  enum:
                                  - e1000
                                  - virtio
                                  - rtl8139
                                  - vmxnet3
                                  type: string
                                mtu:
                                  description: MTU of the device in Proxmox, from 576 to 65520. 1 takes the bridge's.
                                  format: int32
                                  maximum: 65535.0
                                  minimum: 0.0
                                  type: integer
                                  x-kubernetes-validations:
                                  - message: "mtu is out of range: use 576 to 65520, or 1 for the bridge's"
                                    rule: self == 1 || (self >= 576 && self <= 65520)
                                name:
                                  default: net0
                                  description: The device's slot in Proxmox, `net0` to `net31`.
                                  minLength: 4
                                  pattern: ^net[0-9]+$
                                  type: string
                                queues:
                                  description: Number of packet queues of a `virtio` device. Proxmox allows up to 64.
                                  format: int32
                                  maximum: 65535.0
                                  minimum: 1.0
                                  type: integer
                                routes:
                                  description: Static routes through this device.
                                  items:
                                    description: A static route.
                                    properties:
                                      is6:
                                        description: True for IPv6. Needed only when neither `to` nor `via` shows the family.
                                        type: boolean
                                      metric:
                                        description: Metric of the route. The lowest wins.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: 0.0
                                        type: integer
                                      table:
                                        description: Routing table for the route. By default the main one, or the VRF's.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: -2147483648.0
                                        type: integer
                                      to:
                                        description: "Destination: a CIDR block, an address, or `default` (also written `all`)."
                                        type: string
                                      via:
                                        description: IP address of the next hop. Without it, the destination is on the link.
                                        type: string
                                    type: object
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: atomic
                                routingPolicy:
                                  description: Rules that choose a routing table.
                                  items:
                                    description: A rule that sends some packets to another routing table.
                                    properties:
                                      from:
                                        description: "Source to match: a CIDR block, an address, or `all` (also written `default`)."
                                        type: string
                                      is6:
                                        description: True for IPv6. Needed only when neither `from` nor `to` shows the family.
                                        type: boolean
                                      priority:
                                        description: Position among the rules. The lowest is tried first.
                                        format: int64
                                        maximum: 4294967295.0
                                        minimum: 0.0
                                        type: integer
                                        x-kubernetes-validations:
                                        - message: "priority 0, 32765 and 32766 are reserved: choose another"
                                          rule: (self > 0 && self < 32765) || self > 32766
                                      table:
                                        description: Routing table for the packets that match. In a VRF, by default the VRF's.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: -2147483648.0
                                        type: integer
                                      to:
                                        description: "Destination to match: a CIDR block, an address, or `all` (also written `default`)."
                                        type: string
                                    type: object
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: atomic
                                vlan:
                                  description: >-
                                    VLAN tag, or 0 for none. By default that of the template's device, if the
                                    bridge is the same.
                                  format: int32
                                  maximum: 4094.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          vrfs:
                            description: Virtual routing domains in the guest, each with a routing table of its own.
                            items:
                              description: A virtual routing domain in the guest.
                              properties:
                                interfaces:
                                  description: Names of the network devices in the VRF, such as `net1`.
                                  items:
                                    minLength: 4
                                    pattern: ^net[0-9]+$
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                name:
                                  description: Name of the VRF's interface in the guest, up to 15 characters.
                                  minLength: 3
                                  type: string
                                routes:
                                  description: Static routes in the VRF.
                                  items:
                                    description: A static route.
                                    properties:
                                      is6:
                                        description: True for IPv6. Needed only when neither `to` nor `via` shows the family.
                                        type: boolean
                                      metric:
                                        description: Metric of the route. The lowest wins.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: 0.0
                                        type: integer
                                      table:
                                        description: Routing table for the route. By default the main one, or the VRF's.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: -2147483648.0
                                        type: integer
                                      to:
                                        description: "Destination: a CIDR block, an address, or `default` (also written `all`)."
                                        type: string
                                      via:
                                        description: IP address of the next hop. Without it, the destination is on the link.
                                        type: string
                                    type: object
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: atomic
                                routingPolicy:
                                  description: Rules that send packets to the VRF's table.
                                  items:
                                    description: A rule that sends some packets to another routing table.
                                    properties:
                                      from:
                                        description: "Source to match: a CIDR block, an address, or `all` (also written `default`)."
                                        type: string
                                      is6:
                                        description: True for IPv6. Needed only when neither `from` nor `to` shows the family.
                                        type: boolean
                                      priority:
                                        description: Position among the rules. The lowest is tried first.
                                        format: int64
                                        maximum: 4294967295.0
                                        minimum: 0.0
                                        type: integer
                                        x-kubernetes-validations:
                                        - message: "priority 0, 32765 and 32766 are reserved: choose another"
                                          rule: (self > 0 && self < 32765) || self > 32766
                                      table:
                                        description: Routing table for the packets that match. In a VRF, by default the VRF's.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: -2147483648.0
                                        type: integer
                                      to:
                                        description: "Destination to match: a CIDR block, an address, or `all` (also written `default`)."
                                        type: string
                                    type: object
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: atomic
                                table:
                                  description: The VRF's routing table.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 1.0
                                  type: integer
                                  x-kubernetes-validations:
                                  - message: "table 254 and 255 belong to the kernel: choose another"
                                    rule: self != 254 && self != 255
                              required:
                              - name
                              - table
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          zone:
                            description: >-
                              The entry of the cluster's `zoneConfig` that addresses and name servers come
                              from.
                            pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                            type: string
                        type: object
                      numCores:
                        description: Number of cores in each socket.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      numSockets:
                        description: Number of CPU sockets.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      numa:
                        description: Whether the guest sees a NUMA topology.
                        type: boolean
                      pciDevices:
                        description: Host PCI devices to pass through. The VM is placed on a host that has them all.
                        items:
                          description: A host PCI device that is passed through to the guest.
                          properties:
                            mapping:
                              description: Name of a PCI resource mapping in Proxmox.
                              minLength: 1
                              type: string
                            mdev:
                              description: Type of mediated device to create, such as a slice of a GPU.
                              minLength: 1
                              type: string
                            pcie:
                              description: >-
                                Whether the guest sees a PCI Express device. The template's machine type must
                                be `q35`.
                              type: boolean
                            primaryGpu:
                              description: Whether the device is the guest's main display.
                              type: boolean
                            romBar:
                              description: Whether the guest sees the device's ROM. By default it does.
                              type: boolean
                          required:
                          - mapping
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      pool:
                        description: Proxmox resource pool that the VM joins.
                        nullable: true
                        type: string
                      providerID:
                        description: "`proxmox://` and the VM's SMBIOS UUID. The controller sets it."
                        maxLength: 46
                        minLength: 46
                        pattern: >-
                          ^proxmox://[a-fA-F0-9]{8}-[a-fA-F0-9]{4}-[a-fA-F0-9]{4}-[a-fA-F0-9]{4}-[a-fA-F0-9]{12}$
                        type: string
                      restartPolicy:
                        description: >-
                          What to do when the VM is found stopped. `Never`, the default, only reports it.
                          `Always` starts it again.
                        enum:
                        - Never
                        - Always
                        type: string
                      seedPolicy:
                        description: >-
                          What happens to the ISO with the bootstrap data once the Node has joined.
                          `Eject` removes it, `Scrub` swaps in one without secrets, and `Keep` leaves it. By
                          default cloud-config guests get `Eject` and others `Scrub`.
                        enum:
                        - Eject
                        - Scrub
                        - Keep
                        type: string
                      shutdownTimeoutSeconds:
                        description: >-
                          How long the guest gets to shut down when the machine is deleted, before the VM
                          is stopped hard. By default it is stopped at once.
                        format: int32
                        maximum: 3600.0
                        minimum: 0.0
                        type: integer
                      snapName:
                        description: Snapshot of the template to clone from.
                        type: string
                      sourceNode:
                        description: "The host that is expected to hold the template. Only a hint: every host is searched."
                        minLength: 1
                        nullable: true
                        type: string
                      startOnHostBoot:
                        description: Whether Proxmox starts the VM when its host boots.
                        type: boolean
                      storage:
                        description: Storage for the disks of a full clone. By default the template's.
                        nullable: true
                        type: string
                      tags:
                        description: Proxmox tags to add to the VM.
                        items:
                          pattern: ^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$
                          type: string
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: set
                      templateID:
                        description: VMID of the template to clone.
                        format: int32
                        maximum: 2147483647.0
                        minimum: -2147483648.0
                        type: integer
                      templateName:
                        description: Name of the template to clone. Each host may have its own copy under that name.
                        minLength: 1
                        type: string
                      templateSelector:
                        description: Finds the template by its tags. Each host may have its own copy.
                        properties:
                          matchKubernetesVersion:
                            description: Adds the Machine's Kubernetes version, such as `v1.34.3`, to `matchTags`.
                            nullable: true
                            type: boolean
                          matchPolicy:
                            default: exact
                            description: "`exact` wants these tags and no others. `uniqueSubset` wants the one template that has them all. `bestSubset` takes, of those that have them all, the one with the fewest others."
                            enum:
                            - exact
                            - uniqueSubset
                            - bestSubset
                            type: string
                          matchTags:
                            description: Tags that the template must have. Case does not matter.
                            items:
                              pattern: ^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$
                              type: string
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: set
                        required:
                        - matchTags
                        type: object
                      virtualMachineID:
                        description: >-
                          VMID of the VM. The controller chooses one if this is left out, 0 or -1. One
                          that the machine is created with is never replaced, but you may change it until the
                          VM exists.
                        format: int64
                        type: integer
                      vmIDRange:
                        description: The VMIDs that the controller may choose from.
                        properties:
                          end:
                            description: The highest VMID.
                            format: int64
                            maximum: 999999999.0
                            minimum: 100.0
                            type: integer
                          start:
                            description: The lowest VMID.
                            format: int64
                            maximum: 999999999.0
                            minimum: 100.0
                            type: integer
                        required:
                        - end
                        - start
                        type: object
                        x-kubernetes-validations:
                        - message: "vmIDRange.end is below start: swap them"
                          rule: self.end >= self.start
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        set exactly one of templateID, templateName, templateSelector, imageRef and
                        imageSelector
                      rule: "[has(self.templateID), has(self.templateName), has(self.templateSelector), has(self.imageRef), has(self.imageSelector)].exists_one(given, given)"
                    - message: "format needs a full clone: set full to true, or remove format"
                      rule: self.full || !has(self.format)
                    - message: "storage needs a full clone: set full to true, or remove storage"
                      rule: self.full || !has(self.storage)
                required:
                - spec
                type: object
                x-kubernetes-validations:
                - message: "spec.providerID belongs to one machine: remove it from the template"
                  rule: "!has(self.spec.providerID)"
                - message: "spec.virtualMachineID belongs to one machine: remove it from the template, or use vmIDRange"
                  rule: "!has(self.spec.virtualMachineID) || self.spec.virtualMachineID <= 0"
            required:
            - template
            type: object
          status:
            description: >-
              What a Node made from the template will be like. The autoscaler needs it to
              scale from zero.
            properties:
              capacity:
                additionalProperties:
                  type: string
                description: The Node's resources, such as `cpu` and `memory`, as quantities.
                type: object
              conditions:
                description: "`TemplateFound`, which appears only while the Proxmox template is missing or cannot be read."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeInfo:
                description: The Node's platform.
                properties:
                  architecture:
                    description: CPU architecture as Kubernetes names it, such as `amd64` or `arm64`.
                    type: string
                  operatingSystem:
                    description: Operating system as Kubernetes names it, such as `linux`.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: ProxmoxMachineTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.capacity.cpu
      name: CPU
      type: string
    - jsonPath: .status.capacity.memory
      name: Memory
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The pattern from which a control plane or a MachineDeployment makes
          ProxmoxMachines.
        properties:
          spec:
            description: What the user asks of a machine template.
            properties:
              template:
                description: The ProxmoxMachine to make.
                properties:
                  metadata:
                    description: Labels and annotations for each machine.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to set.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to set.
                        type: object
                    type: object
                  spec:
                    description: The spec of each machine, without `providerID` and `virtualMachineID`.
                    properties:
                      allowedNodes:
                        description: Proxmox hosts that the VM may run on. Replaces the cluster's list.
                        items:
                          type: string
                        type: array
                      antiAffinity:
                        description: >-
                          How strictly machines of one control plane or worker pool are kept on different
                          hosts. `Preferred`, the default, shares a host when it must. `Required` waits
                          instead.
                        enum:
                        - Preferred
                        - Required
                        type: string
                      balloonMiB:
                        description: >-
                          The least memory, in MiB, that ballooning leaves to the guest. 0 removes the
                          balloon device.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 0.0
                        type: integer
                      bootOrder:
                        description: >-
                          Devices to boot from, first to last, such as `scsi0`. By default the template's
                          order is kept if it reaches a disk.
                        items:
                          pattern: ^(ide|sata|scsi|virtio|net|hostpci|usb)[0-9]{1,2}$
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      checks:
                        description: Disables questions to the guest. Provisioning never waits for their answers.
                        properties:
                          skipCloudInitStatus:
                            description: Never ask cloud-init why a Node is late.
                            type: boolean
                          skipQemuGuestAgent:
                            description: Never ask the QEMU guest agent why a Node is late.
                            type: boolean
                        type: object
                      cpuType:
                        description: CPU model that the guest sees, such as `host` or `x86-64-v3`.
                        minLength: 1
                        nullable: true
                        type: string
                      description:
                        description: Text for the VM's notes. The machine's UUID is added after it.
                        type: string
                      disks:
                        description: Size of the boot disk, and further disks.
                        properties:
                          additionalVolumes:
                            description: New, empty disks. They are destroyed with the VM.
                            items:
                              description: A data disk.
                              properties:
                                backup:
                                  description: Whether Proxmox's backups include the disk. By default they do.
                                  type: boolean
                                discard:
                                  description: Whether space that the guest frees goes back to the storage.
                                  type: boolean
                                disk:
                                  description: "A slot that the template leaves free: `scsi0` to `scsi30`, `virtio0` to `virtio15`, `sata0` to `sata5`, or `ide0` to `ide3`."
                                  maxLength: 16
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "disk is not a slot: use scsi0 to scsi30, virtio0 to virtio15, sata0 to sata5, or ide0 to ide3"
                                    rule: self.matches('^(scsi([12]?[0-9]|30)|virtio([0-9]|1[0-5])|sata[0-5]|ide[0-3])$')
                                format:
                                  description: Format of the disk. By default the storage's own.
                                  enum:
                                  - raw
                                  - qcow2
                                  - vmdk
                                  type: string
                                iothread:
                                  description: >-
                                    Whether the disk has an I/O thread of its own. Only for `scsi` and `virtio`
                                    slots.
                                  type: boolean
                                sizeGb:
                                  description: Size in GiB.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 1.0
                                  type: integer
                                ssd:
                                  description: Whether the guest sees the disk as an SSD. Not for `virtio` slots.
                                  type: boolean
                                storage:
                                  description: Storage for the disk. By default that of the boot disk.
                                  minLength: 1
                                  nullable: true
                                  type: string
                              required:
                              - disk
                              - sizeGb
                              type: object
                              x-kubernetes-validations:
                              - message: "iothread needs a scsi or virtio disk: remove it, or change disk"
                                rule: "!has(self.iothread) || !self.iothread || self.disk.startsWith('scsi') || self.disk.startsWith('virtio')"
                              - message: "ssd is not possible on a virtio disk: remove it, or use a scsi disk"
                                rule: "!has(self.ssd) || !self.ssd || !self.disk.startsWith('virtio')"
                            maxItems: 57
                            type: array
                            x-kubernetes-list-map-keys:
                            - disk
                            x-kubernetes-list-type: map
                          bootVolume:
                            description: Size and options of a disk that comes with the template.
                            properties:
                              backup:
                                description: Whether Proxmox's backups include the disk.
                                type: boolean
                              discard:
                                description: Whether space that the guest frees goes back to the storage.
                                type: boolean
                              disk:
                                description: The disk's slot in the template, such as `scsi0`.
                                minLength: 1
                                type: string
                              iothread:
                                description: >-
                                  Whether the disk has an I/O thread of its own. Only for `scsi` and `virtio`
                                  slots.
                                type: boolean
                              sizeGb:
                                description: Size in GiB. A disk is never shrunk.
                                format: int32
                                maximum: 2147483647.0
                                minimum: 5.0
                                type: integer
                              ssd:
                                description: Whether the guest sees the disk as an SSD. Not for `virtio` slots.
                                type: boolean
                            required:
                            - disk
                            - sizeGb
                            type: object
                        type: object
                      extraConfig:
                        additionalProperties:
                          type: string
                        description: >-
                          Further keys of the VM's config, with their values as Proxmox writes them.
                          Allowed are `acpi`, `agent`, `allow-ksm`, `cpulimit`, `hotplug`, `keyboard`,
                          `localtime`, `ostype`, `rng0`, `serial0` to `serial3`, `tablet`, `vga` and `watchdog`.
                        maxProperties: 32
                        type: object
                      firewall:
                        description: "Enables Proxmox's firewall for the VM, on each network device that does not have `firewall: false`. The VM does not start before it is in force. Removing this disables it."
                        properties:
                          ipFilter:
                            description: >-
                              Lets the guest send only from its own static addresses, and a control-plane
                              machine from the control plane's address too. Write `{}` for just those.
                            properties:
                              allowedRanges:
                                description: >-
                                  Further addresses and CIDR blocks, such as those of load balancers, of Pods
                                  that are routed natively, and of DHCP.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                                x-kubernetes-list-type: set
                            type: object
                          policyIn:
                            description: What happens to incoming traffic that no rule matches. By default `Drop`.
                            enum:
                            - Accept
                            - Drop
                            - Reject
                            type: string
                          policyOut:
                            description: What happens to outgoing traffic that no rule matches. By default `Accept`.
                            enum:
                            - Accept
                            - Drop
                            - Reject
                            type: string
                          securityGroups:
                            description: Security groups of the datacenter, in the order in which their rules apply.
                            items:
                              type: string
                            maxItems: 16
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      format:
                        description: >-
                          Format for the disks of a full clone. A storage that has only one format
                          ignores it. Disks that are migrated by way of another storage, or on thick LVM, are raw.
                        enum:
                        - raw
                        - qcow2
                        - vmdk
                        type: string
                      full:
                        default: true
                        description: >-
                          True copies the template's disks. False makes a linked clone, which is quicker
                          but stays on the template's storage.
                        type: boolean
                      highAvailability:
                        description: >-
                          Registers the running VM with Proxmox HA, confined to its allowed hosts. Write
                          `{}` for Proxmox's defaults.
                        properties:
                          enforceAntiAffinity:
                            description: >-
                              Has HA itself keep the machines of one control plane or pool on different
                              hosts, while each has a spare host to recover on. It needs Proxmox VE 9.
                            type: boolean
                          maxRelocate:
                            description: How often HA then tries another host.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                          maxRestart:
                            description: How often HA tries to start the VM again on the same host.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                        type: object
                      imageRef:
                        description: A ProxmoxImage in this namespace, whose templates are cloned.
                        properties:
                          name:
                            default: ""
                            description: Name of the object.
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      imageSelector:
                        description: >-
                          Takes the ProxmoxImage in this namespace whose `kubernetesVersion` is the
                          Machine's. Write `{}` to choose among all.
                        properties:
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: Labels that the image must have too.
                            maxProperties: 16
                            type: object
                        type: object
                      memoryMiB:
                        description: Memory in MiB. 0 keeps the template's.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 0.0
                        multipleOf: 8.0
                        type: integer
                      metadataSettings:
                        description: Settings for the guest's meta-data.
                        properties:
                          providerIDInjection:
                            description: Accepted for CAPMOX's manifests. The meta-data always has `provider-id`.
                            type: boolean
                        type: object
                      network:
                        description: Network devices and routing.
                        properties:
                          additionalDevices:
                            description: Further network devices.
                            items:
                              description: One network device.
                              properties:
                                bridge:
                                  description: Bridge or SDN vnet to connect to. By default that of the template's device.
                                  minLength: 1
                                  type: string
                                defaultIPv4:
                                  description: >-
                                    Whether the device gets an IPv4 address from the cluster's ranges. If no device
                                    says true, the first one gets it, unless it says false or uses `dhcp4`.
                                  type: boolean
                                defaultIPv6:
                                  description: >-
                                    Whether the device gets an IPv6 address from the cluster's ranges. If no device
                                    says true, the first one gets it, unless it says false or uses `dhcp6`.
                                  type: boolean
                                dhcp4:
                                  description: Whether the guest asks DHCP for an IPv4 address. The guest agent reports it.
                                  type: boolean
                                dhcp6:
                                  description: Whether the guest asks DHCP for an IPv6 address. The guest agent reports it.
                                  type: boolean
                                dnsServers:
                                  description: IP addresses of name servers for this device. By default the cluster's.
                                  items:
                                    type: string
                                  minItems: 1
                                  type: array
                                firewall:
                                  description: Whether Proxmox's firewall filters the device's traffic.
                                  type: boolean
                                ipv4PoolRef:
                                  description: The pool for the device's IPv4 address, in place of the cluster's ranges.
                                  properties:
                                    apiGroup:
                                      description: API group of the pool, such as `ipam.cluster.x-k8s.io`.
                                      type: string
                                    kind:
                                      description: Kind of the pool, such as `InClusterIPPool`.
                                      type: string
                                    name:
                                      description: Name of the pool.
                                      type: string
                                  required:
                                  - kind
                                  - name
                                  type: object
                                  x-kubernetes-map-type: atomic
                                ipv6PoolRef:
                                  description: The pool for the device's IPv6 address, in place of the cluster's ranges.
                                  properties:
                                    apiGroup:
                                      description: API group of the pool, such as `ipam.cluster.x-k8s.io`.
                                      type: string
                                    kind:
                                      description: Kind of the pool, such as `InClusterIPPool`.
                                      type: string
                                    name:
                                      description: Name of the pool.
                                      type: string
                                  required:
                                  - kind
                                  - name
                                  type: object
                                  x-kubernetes-map-type: atomic
                                linkMtu:
                                  description: >-
                                    MTU of the link in the guest, from 576 to 65520. 1 leaves it as the device has
                                    it.
                                  format: int32
                                  maximum: 65535.0
                                  minimum: 0.0
                                  type: integer
                                  x-kubernetes-validations:
                                  - message: "linkMtu is out of range: use 576 to 65520, or 1 for the device's"
                                    rule: self == 1 || (self >= 576 && self <= 65520)
                                model:
                                  default: virtio
                                  description: The network card that the guest sees.
                                  enum:
                                  - e1000
                                  - virtio
                                  - rtl8139
                                  - vmxnet3
                                  type: string
                                mtu:
                                  description: MTU of the device in Proxmox, from 576 to 65520. 1 takes the bridge's.
                                  format: int32
                                  maximum: 65535.0
                                  minimum: 0.0
                                  type: integer
                                  x-kubernetes-validations:
                                  - message: "mtu is out of range: use 576 to 65520, or 1 for the bridge's"
                                    rule: self == 1 || (self >= 576 && self <= 65520)
                                name:
                                  description: The device's slot in Proxmox, `net1` to `net31`.
                                  pattern: ^net[1-9][0-9]*$
                                  type: string
                                queues:
                                  description: Number of packet queues of a `virtio` device. Proxmox allows up to 64.
                                  format: int32
                                  maximum: 65535.0
                                  minimum: 1.0
                                  type: integer
                                routes:
                                  description: Static routes through this device.
                                  items:
                                    description: A static route.
                                    properties:
                                      is6:
                                        description: True for IPv6. Needed only when neither `to` nor `via` shows the family.
                                        type: boolean
                                      metric:
                                        description: Metric of the route. The lowest wins.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: 0.0
                                        type: integer
                                      table:
                                        description: Routing table for the route. By default the main one, or the VRF's.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: -2147483648.0
                                        type: integer
                                      to:
                                        description: "Destination: a CIDR block, an address, or `default` (also written `all`)."
                                        type: string
                                      via:
                                        description: IP address of the next hop. Without it, the destination is on the link.
                                        type: string
                                    type: object
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: atomic
                                routingPolicy:
                                  description: Rules that choose a routing table.
                                  items:
                                    description: A rule that sends some packets to another routing table.
                                    properties:
                                      from:
                                        description: "Source to match: a CIDR block, an address, or `all` (also written `default`)."
                                        type: string
                                      is6:
                                        description: True for IPv6. Needed only when neither `from` nor `to` shows the family.
                                        type: boolean
                                      priority:
                                        description: Position among the rules. The lowest is tried first.
                                        format: int64
                                        maximum: 4294967295.0
                                        minimum: 0.0
                                        type: integer
                                        x-kubernetes-validations:
                                        - message: "priority 0, 32765 and 32766 are reserved: choose another"
                                          rule: (self > 0 && self < 32765) || self > 32766
                                      table:
                                        description: Routing table for the packets that match. In a VRF, by default the VRF's.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: -2147483648.0
                                        type: integer
                                      to:
                                        description: "Destination to match: a CIDR block, an address, or `all` (also written `default`)."
                                        type: string
                                    type: object
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: atomic
                                vlan:
                                  description: >-
                                    VLAN tag, or 0 for none. By default that of the template's device, if the
                                    bridge is the same.
                                  format: int32
                                  maximum: 4094.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                              required:
                              - name
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          default:
                            description: The first network device, `net0`.
                            properties:
                              bridge:
                                description: Bridge or SDN vnet to connect to. By default that of the template's device.
                                minLength: 1
                                type: string
                              defaultIPv4:
                                description: >-
                                  Whether the device gets an IPv4 address from the cluster's ranges. If no device
                                  says true, the first one gets it, unless it says false or uses `dhcp4`.
                                type: boolean
                              defaultIPv6:
                                description: >-
                                  Whether the device gets an IPv6 address from the cluster's ranges. If no device
                                  says true, the first one gets it, unless it says false or uses `dhcp6`.
                                type: boolean
                              dhcp4:
                                description: Whether the guest asks DHCP for an IPv4 address. The guest agent reports it.
                                type: boolean
                              dhcp6:
                                description: Whether the guest asks DHCP for an IPv6 address. The guest agent reports it.
                                type: boolean
                              dnsServers:
                                description: IP addresses of name servers for this device. By default the cluster's.
                                items:
                                  type: string
                                minItems: 1
                                type: array
                              firewall:
                                description: Whether Proxmox's firewall filters the device's traffic.
                                type: boolean
                              ipv4PoolRef:
                                description: The pool for the device's IPv4 address, in place of the cluster's ranges.
                                properties:
                                  apiGroup:
                                    description: API group of the pool, such as `ipam.cluster.x-k8s.io`.
                                    type: string
                                  kind:
                                    description: Kind of the pool, such as `InClusterIPPool`.
                                    type: string
                                  name:
                                    description: Name of the pool.
                                    type: string
                                required:
                                - kind
                                - name
                                type: object
                                x-kubernetes-map-type: atomic
                              ipv6PoolRef:
                                description: The pool for the device's IPv6 address, in place of the cluster's ranges.
                                properties:
                                  apiGroup:
                                    description: API group of the pool, such as `ipam.cluster.x-k8s.io`.
                                    type: string
                                  kind:
                                    description: Kind of the pool, such as `InClusterIPPool`.
                                    type: string
                                  name:
                                    description: Name of the pool.
                                    type: string
                                required:
                                - kind
                                - name
                                type: object
                                x-kubernetes-map-type: atomic
                              linkMtu:
                                description: >-
                                  MTU of the link in the guest, from 576 to 65520. 1 leaves it as the device has
                                  it.
                                format: int32
                                maximum: 65535.0
                                minimum: 0.0
                                type: integer
                                x-kubernetes-validations:
                                - message: "linkMtu is out of range: use 576 to 65520, or 1 for the device's"
                                  rule: self == 1 || (self >= 576 && self <= 65520)
                              model:
                                default: virtio
                                description: The network card that the guest sees.
                                enum:
                                - e1000
                                - virtio
                                - rtl8139
                                - vmxnet3
                                type: string
                              mtu:
                                description: MTU of the device in Proxmox, from 576 to 65520. 1 takes the bridge's.
                                format: int32
                                maximum: 65535.0
                                minimum: 0.0
                                type: integer
                                x-kubernetes-validations:
                                - message: "mtu is out of range: use 576 to 65520, or 1 for the bridge's"
                                  rule: self == 1 || (self >= 576 && self <= 65520)
                              queues:
                                description: Number of packet queues of a `virtio` device. Proxmox allows up to 64.
                                format: int32
                                maximum: 65535.0
                                minimum: 1.0
                                type: integer
                              routes:
                                description: Static routes through this device.
                                items:
                                  description: A static route.
                                  properties:
                                    is6:
                                      description: True for IPv6. Needed only when neither `to` nor `via` shows the family.
                                      type: boolean
                                    metric:
                                      description: Metric of the route. The lowest wins.
                                      format: int32
                                      maximum: 2147483647.0
                                      minimum: 0.0
                                      type: integer
                                    table:
                                      description: Routing table for the route. By default the main one, or the VRF's.
                                      format: int32
                                      maximum: 2147483647.0
                                      minimum: -2147483648.0
                                      type: integer
                                    to:
                                      description: "Destination: a CIDR block, an address, or `default` (also written `all`)."
                                      type: string
                                    via:
                                      description: IP address of the next hop. Without it, the destination is on the link.
                                      type: string
                                  type: object
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              routingPolicy:
                                description: Rules that choose a routing table.
                                items:
                                  description: A rule that sends some packets to another routing table.
                                  properties:
                                    from:
                                      description: "Source to match: a CIDR block, an address, or `all` (also written `default`)."
                                      type: string
                                    is6:
                                      description: True for IPv6. Needed only when neither `from` nor `to` shows the family.
                                      type: boolean
                                    priority:
                                      description: Position among the rules. The lowest is tried first.
                                      format: int64
                                      maximum: 4294967295.0
                                      minimum: 0.0
                                      type: integer
                                      x-kubernetes-validations:
                                      - message: "priority 0, 32765 and 32766 are reserved: choose another"
                                        rule: (self > 0 && self < 32765) || self > 32766
                                    table:
                                      description: Routing table for the packets that match. In a VRF, by default the VRF's.
                                      format: int32
                                      maximum: 2147483647.0
                                      minimum: -2147483648.0
                                      type: integer
                                    to:
                                      description: "Destination to match: a CIDR block, an address, or `all` (also written `default`)."
                                      type: string
                                  type: object
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              vlan:
                                description: >-
                                  VLAN tag, or 0 for none. By default that of the template's device, if the
                                  bridge is the same.
                                format: int32
                                maximum: 4094.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                            type: object
                          vrfs:
                            description: Virtual routing domains in the guest, each with a routing table of its own.
                            items:
                              description: A virtual routing domain in the guest.
                              properties:
                                interfaces:
                                  description: Names of the network devices in the VRF, such as `net1`.
                                  items:
                                    minLength: 4
                                    pattern: ^net[0-9]+$
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                name:
                                  description: Name of the VRF's interface in the guest, up to 15 characters.
                                  minLength: 3
                                  type: string
                                routes:
                                  description: Static routes in the VRF.
                                  items:
                                    description: A static route.
                                    properties:
                                      is6:
                                        description: True for IPv6. Needed only when neither `to` nor `via` shows the family.
                                        type: boolean
                                      metric:
                                        description: Metric of the route. The lowest wins.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: 0.0
                                        type: integer
                                      table:
                                        description: Routing table for the route. By default the main one, or the VRF's.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: -2147483648.0
                                        type: integer
                                      to:
                                        description: "Destination: a CIDR block, an address, or `default` (also written `all`)."
                                        type: string
                                      via:
                                        description: IP address of the next hop. Without it, the destination is on the link.
                                        type: string
                                    type: object
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: atomic
                                routingPolicy:
                                  description: Rules that send packets to the VRF's table.
                                  items:
                                    description: A rule that sends some packets to another routing table.
                                    properties:
                                      from:
                                        description: "Source to match: a CIDR block, an address, or `all` (also written `default`)."
                                        type: string
                                      is6:
                                        description: True for IPv6. Needed only when neither `from` nor `to` shows the family.
                                        type: boolean
                                      priority:
                                        description: Position among the rules. The lowest is tried first.
                                        format: int64
                                        maximum: 4294967295.0
                                        minimum: 0.0
                                        type: integer
                                        x-kubernetes-validations:
                                        - message: "priority 0, 32765 and 32766 are reserved: choose another"
                                          rule: (self > 0 && self < 32765) || self > 32766
                                      table:
                                        description: Routing table for the packets that match. In a VRF, by default the VRF's.
                                        format: int32
                                        maximum: 2147483647.0
                                        minimum: -2147483648.0
                                        type: integer
                                      to:
                                        description: "Destination to match: a CIDR block, an address, or `all` (also written `default`)."
                                        type: string
                                    type: object
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: atomic
                                table:
                                  description: The VRF's routing table.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 1.0
                                  type: integer
                                  x-kubernetes-validations:
                                  - message: "table 254 and 255 belong to the kernel: choose another"
                                    rule: self != 254 && self != 255
                              required:
                              - name
                              - table
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          zone:
                            description: >-
                              The entry of the cluster's `zoneConfig` that addresses and name servers come
                              from.
                            pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                            type: string
                        type: object
                      numCores:
                        description: Number of cores in each socket.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      numSockets:
                        description: Number of CPU sockets.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      numa:
                        description: Whether the guest sees a NUMA topology.
                        type: boolean
                      pciDevices:
                        description: Host PCI devices to pass through. The VM is placed on a host that has them all.
                        items:
                          description: A host PCI device that is passed through to the guest.
                          properties:
                            mapping:
                              description: Name of a PCI resource mapping in Proxmox.
                              minLength: 1
                              type: string
                            mdev:
                              description: Type of mediated device to create, such as a slice of a GPU.
                              minLength: 1
                              type: string
                            pcie:
                              description: >-
                                Whether the guest sees a PCI Express device. The template's machine type must
                                be `q35`.
                              type: boolean
                            primaryGpu:
                              description: Whether the device is the guest's main display.
                              type: boolean
                            romBar:
                              description: Whether the guest sees the device's ROM. By default it does.
                              type: boolean
                          required:
                          - mapping
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      pool:
                        description: Proxmox resource pool that the VM joins.
                        nullable: true
                        type: string
                      providerID:
                        description: "`proxmox://` and the VM's SMBIOS UUID. The controller sets it."
                        type: string
                      restartPolicy:
                        description: >-
                          What to do when the VM is found stopped. `Never`, the default, only reports it.
                          `Always` starts it again.
                        enum:
                        - Never
                        - Always
                        type: string
                      seedPolicy:
                        description: >-
                          What happens to the ISO with the bootstrap data once the Node has joined.
                          `Eject` removes it, `Scrub` swaps in one without secrets, and `Keep` leaves it. By
                          default cloud-config guests get `Eject` and others `Scrub`.
                        enum:
                        - Eject
                        - Scrub
                        - Keep
                        type: string
                      shutdownTimeoutSeconds:
                        description: >-
                          How long the guest gets to shut down when the machine is deleted, before the VM
                          is stopped hard. By default it is stopped at once.
                        format: int32
                        maximum: 3600.0
                        minimum: 0.0
                        type: integer
                      snapName:
                        description: Snapshot of the template to clone from.
                        type: string
                      sourceNode:
                        description: "The host that is expected to hold the template. Only a hint: every host is searched."
                        minLength: 1
                        nullable: true
                        type: string
                      startOnHostBoot:
                        description: Whether Proxmox starts the VM when its host boots.
                        type: boolean
                      storage:
                        description: Storage for the disks of a full clone. By default the template's.
                        nullable: true
                        type: string
                      tags:
                        description: Proxmox tags to add to the VM.
                        items:
                          pattern: ^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$
                          type: string
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: set
                      target:
                        description: The host to run on. Takes the place of `allowedNodes`.
                        type: string
                      templateID:
                        description: VMID of the template to clone.
                        format: int32
                        maximum: 2147483647.0
                        minimum: -2147483648.0
                        type: integer
                      templateName:
                        description: Name of the template to clone. Each host may have its own copy under that name.
                        minLength: 1
                        type: string
                      templateSelector:
                        description: Finds the template by its tags. Each host may have its own copy.
                        properties:
                          matchKubernetesVersion:
                            description: Adds the Machine's Kubernetes version, such as `v1.34.3`, to `matchTags`.
                            nullable: true
                            type: boolean
                          matchPolicy:
                            default: exact
                            description: "`exact` wants these tags and no others. `uniqueSubset` wants the one template that has them all. `bestSubset` takes, of those that have them all, the one with the fewest others."
                            enum:
                            - exact
                            - uniqueSubset
                            - bestSubset
                            type: string
                          matchTags:
                            description: Tags that the template must have. Case does not matter.
                            items:
                              pattern: ^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$
                              type: string
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: set
                        required:
                        - matchTags
                        type: object
                      virtualMachineID:
                        description: >-
                          VMID of the VM. The controller chooses one if this is left out, 0 or -1. One
                          that the machine is created with is never replaced, but you may change it until the
                          VM exists.
                        format: int64
                        type: integer
                      vmIDRange:
                        description: The VMIDs that the controller may choose from.
                        properties:
                          end:
                            description: The highest VMID.
                            format: int64
                            maximum: 999999999.0
                            minimum: 100.0
                            type: integer
                          start:
                            description: The lowest VMID.
                            format: int64
                            maximum: 999999999.0
                            minimum: 100.0
                            type: integer
                        required:
                        - end
                        - start
                        type: object
                        x-kubernetes-validations:
                        - message: "vmIDRange.end is below start: swap them"
                          rule: self.end >= self.start
                    type: object
                    x-kubernetes-validations:
                    - message: "format needs a full clone: set full to true, or remove format"
                      rule: self.full || !has(self.format)
                    - message: "storage needs a full clone: set full to true, or remove storage"
                      rule: self.full || !has(self.storage)
                required:
                - spec
                type: object
                x-kubernetes-validations:
                - message: "spec.providerID belongs to one machine: remove it from the template"
                  rule: "!has(self.spec.providerID) || self.spec.providerID == ''"
                - message: "spec.virtualMachineID belongs to one machine: remove it from the template, or use vmIDRange"
                  rule: "!has(self.spec.virtualMachineID) || self.spec.virtualMachineID <= 0"
            required:
            - template
            type: object
          status:
            description: >-
              What a Node made from the template will be like. The autoscaler needs it to
              scale from zero.
            properties:
              capacity:
                additionalProperties:
                  type: string
                description: The Node's resources, such as `cpu` and `memory`, as quantities.
                type: object
              conditions:
                description: "`TemplateFound`, which appears only while the Proxmox template is missing or cannot be read."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeInfo:
                description: The Node's platform.
                properties:
                  architecture:
                    description: CPU architecture as Kubernetes names it, such as `amd64` or `arm64`.
                    type: string
                  operatingSystem:
                    description: Operating system as Kubernetes names it, such as `linux`.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: ProxmoxMachineTemplate
        type: object
    served: true
    storage: false
    subresources:
      status: {}
