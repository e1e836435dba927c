# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha2
  name: proxmoxclustertemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: ProxmoxClusterTemplate
    listKind: ProxmoxClusterTemplateList
    plural: proxmoxclustertemplates
    shortNames:
    - pct
    singular: proxmoxclustertemplate
  scope: Namespaced
  versions:
  - name: v1alpha2
    schema:
      openAPIV3Schema:
        description: The pattern from which a ClusterClass makes ProxmoxClusters.
        properties:
          spec:
            description: What the user asks of a cluster template.
            properties:
              template:
                description: The ProxmoxCluster to make.
                properties:
                  metadata:
                    description: Labels and annotations for each cluster.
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
                    description: The spec of each cluster.
                    properties:
                      abandonAfter:
                        description: >-
                          How long the deletion of a machine waits for a dead host, or for one of several
                          sites, such as `30m` or `1h30m`. Then the machine is abandoned, and its VM is
                          destroyed when the host returns. By default it waits without limit.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: "abandonAfter is not a duration: write hours, minutes and seconds, such as 30m or 1h30m"
                          rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') && self != ''
                      allowedNodes:
                        description: >-
                          Hosts of the default site that machines may run on. A machine's own list
                          replaces this one. With neither, a VM stays on its template's host.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                      controlPlaneEndpoint:
                        description: >-
                          Where the cluster's API server answers. Keep the address out of the ranges for
                          machines. Leave it out with `controlPlaneEndpointClaim` or
                          `externalManagedControlPlane`.
                        minProperties: 1
                        properties:
                          host:
                            description: IP address or DNS name.
                            maxLength: 512
                            minLength: 1
                            type: string
                          port:
                            description: TCP port, usually 6443.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        type: object
                        x-kubernetes-validations:
                        - message: "controlPlaneEndpoint.port is missing: set it, usually to 6443"
                          rule: has(self.port)
                      controlPlaneEndpointClaim:
                        description: >-
                          Takes the control plane's address from the cluster's ranges, for as long as it
                          exists, and writes it to `controlPlaneEndpoint`. Write `{}` for the defaults.
                        properties:
                          ipFamily:
                            description: >-
                              Which range the address comes from. By default IPv4, or IPv6 if the cluster has
                              only that.
                            enum:
                            - IPv4
                            - IPv6
                            type: string
                          port:
                            description: Port of the API server. By default 6443.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        type: object
                      credentialsRef:
                        description: >-
                          The Secret with the Proxmox URL and API token. Without it, the manager's own
                          are used.
                        properties:
                          name:
                            description: Name of the Secret.
                            type: string
                          namespace:
                            description: >-
                              Namespace of the Secret, by default the cluster's. A Secret elsewhere, unless
                              it is in the manager's namespace, must opt in with the annotation
                              `capve.cluster.x-k8s.io/allowed-namespaces`.
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      dnsServers:
                        description: IP addresses of the machines' name servers.
                        items:
                          type: string
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: set
                      externalManagedControlPlane:
                        default: false
                        description: >-
                          True when another provider runs the control plane and fills in
                          `controlPlaneEndpoint`.
                        type: boolean
                      failureDomains:
                        description: >-
                          Groups of hosts to publish to Cluster API, which then spreads machines over
                          them. Without them, machines are still spread over hosts.
                        items:
                          description: Hosts that tend to fail together, such as a rack or a datacenter.
                          properties:
                            controlPlane:
                              description: Whether control-plane machines may be put here. By default true.
                              type: boolean
                            credentialsRef:
                              description: >-
                                The Secret for the domain's own Proxmox cluster or lone host. Without it or
                                `identityRef`, the domain is on the cluster's default site.
                              properties:
                                name:
                                  description: Name of the Secret.
                                  type: string
                                namespace:
                                  description: >-
                                    Namespace of the Secret, by default the cluster's. A Secret elsewhere, unless
                                    it is in the manager's namespace, must opt in with the annotation
                                    `capve.cluster.x-k8s.io/allowed-namespaces`.
                                  type: string
                              type: object
                              x-kubernetes-map-type: atomic
                            identityRef:
                              description: Like `credentialsRef`, but through a ProxmoxIdentity.
                              properties:
                                name:
                                  description: Name of the ProxmoxIdentity, which must admit the cluster's namespace.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-map-type: atomic
                            name:
                              description: The name by which Machines refer to the domain.
                              maxLength: 256
                              minLength: 1
                              type: string
                            nodes:
                              description: The Proxmox hosts in the domain.
                              items:
                                type: string
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: set
                            overrides:
                              description: What differs from the machine's own spec when its Machine asks for this domain.
                              properties:
                                imageRef:
                                  description: A ProxmoxImage in this namespace, which is kept on the domain's site.
                                  properties:
                                    name:
                                      default: ""
                                      description: Name of the object.
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                networkDevices:
                                  description: >-
                                    The bridge and VLAN of each device. One that the machine does not have is
                                    ignored.
                                  items:
                                    description: Where one network device is connected.
                                    properties:
                                      bridge:
                                        description: Bridge or SDN vnet to connect to.
                                        minLength: 1
                                        type: string
                                      name:
                                        description: The device's slot in Proxmox, `net0` to `net31`.
                                        minLength: 4
                                        pattern: ^net[0-9]+$
                                        type: string
                                      vlan:
                                        description: VLAN tag, or 0 for none.
                                        format: int32
                                        maximum: 4094.0
                                        minimum: 0.0
                                        nullable: true
                                        type: integer
                                    required:
                                    - name
                                    type: object
                                  maxItems: 32
                                  type: array
                                  x-kubernetes-list-map-keys:
                                  - name
                                  x-kubernetes-list-type: map
                                pool:
                                  description: Proxmox resource pool that the VM joins.
                                  minLength: 1
                                  nullable: true
                                  type: string
                                seedStorage:
                                  description: Storage for the ISO with the bootstrap data.
                                  minLength: 1
                                  type: string
                                storage:
                                  description: Storage for the disks of a full clone, and for every data disk.
                                  minLength: 1
                                  nullable: true
                                  type: string
                                templateID:
                                  description: VMID of the template to clone.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: -2147483648.0
                                  type: integer
                                templateName:
                                  description: Name of the template to clone.
                                  minLength: 1
                                  type: string
                                templateSelector:
                                  description: Finds the template by its tags.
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
                              type: object
                              x-kubernetes-validations:
                              - message: set at most one of templateID, templateName, templateSelector and imageRef
                                rule: "[has(self.templateID), has(self.templateName), has(self.templateSelector), has(self.imageRef)].filter(given, given).size() <= 1"
                            region:
                              description: >-
                                The region in the meta-data of every guest on the domain's site, as the cloud
                                controller and the CSI plugin know it. By default the Proxmox cluster's name.
                              pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                              type: string
                            zone:
                              description: >-
                                The entry of `zoneConfig` for machines in this domain that name no
                                `network.zone`.
                              pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                              type: string
                          required:
                          - name
                          - nodes
                          type: object
                          x-kubernetes-validations:
                          - message: "credentialsRef cannot be used with identityRef: remove one of them"
                            rule: "!has(self.credentialsRef) || !has(self.identityRef)"
                        maxItems: 100
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      identityRef:
                        description: >-
                          A ProxmoxIdentity that gives the credentials, and confines the cluster's
                          machines.
                        properties:
                          name:
                            description: Name of the ProxmoxIdentity, which must admit the cluster's namespace.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-map-type: atomic
                      ipv4Config:
                        description: IPv4 addresses for machines. Not needed when they use DHCP or `ipPoolRef`.
                        properties:
                          addresses:
                            description: >-
                              Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR
                              block or one address. Gateways and network and broadcast addresses are skipped.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: set
                            x-kubernetes-validations:
                            - message: "addresses is empty: list a range, a CIDR block or an address"
                              rule: self.size() > 0
                          gateway:
                            description: IP address of the default gateway.
                            minLength: 1
                            type: string
                          metric:
                            default: 100
                            description: Metric of the default route.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                          prefix:
                            description: Prefix length of the subnet, such as 24.
                            format: int32
                            maximum: 128.0
                            minimum: 1.0
                            type: integer
                        required:
                        - addresses
                        - gateway
                        - prefix
                        type: object
                      ipv6Config:
                        description: IPv6 addresses for machines. Not needed when they use DHCP or `ipPoolRef`.
                        properties:
                          addresses:
                            description: >-
                              Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR
                              block or one address. Gateways and network and broadcast addresses are skipped.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: set
                            x-kubernetes-validations:
                            - message: "addresses is empty: list a range, a CIDR block or an address"
                              rule: self.size() > 0
                          gateway:
                            description: IP address of the default gateway.
                            minLength: 1
                            type: string
                          metric:
                            default: 100
                            description: Metric of the default route.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                          prefix:
                            description: Prefix length of the subnet, such as 24.
                            format: int32
                            maximum: 128.0
                            minimum: 1.0
                            type: integer
                        required:
                        - addresses
                        - gateway
                        - prefix
                        type: object
                      machineDefaults:
                        description: >-
                          Values for the fields that a machine leaves out. A change reaches running VMs,
                          and replaces none.
                        properties:
                          firewall:
                            description: Enables Proxmox's firewall for the VMs.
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
                          highAvailability:
                            description: Registers the running VMs with Proxmox HA.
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
                          pool:
                            description: Proxmox resource pool that the VMs join.
                            nullable: true
                            type: string
                          restartPolicy:
                            description: What to do when a VM is found stopped.
                            enum:
                            - Never
                            - Always
                            type: string
                          startOnHostBoot:
                            description: Whether Proxmox starts the VMs when their host boots.
                            type: boolean
                          tags:
                            description: Proxmox tags, which are added to each machine's own.
                            items:
                              pattern: ^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$
                              type: string
                            type: array
                            x-kubernetes-list-type: set
                          vmIDRange:
                            description: The VMIDs for new machines.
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
                      schedulerHints:
                        description: Tunes placement and cloning.
                        properties:
                          maxClonesPerStorage:
                            description: >-
                              How many clones and destroys may run at once on one storage. The rest wait in a
                              queue.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 1.0
                            type: integer
                          memoryAdjustment:
                            description: >-
                              Percentage of a host's memory that guests may be given, by default 100. More
                              than 100 overcommits, and 0 skips the check.
                            format: int64
                            minimum: 0.0
                            type: integer
                        type: object
                      seedStorage:
                        description: >-
                          Proxmox storage for the ISO that carries a machine's bootstrap data. It must
                          allow ISO images. By default one is chosen among the host's.
                        minLength: 1
                        type: string
                      withdrawAfter:
                        description: >-
                          How long one of several sites may be unavailable before its failure domains are
                          withdrawn from new control-plane machines. By default `5m`. A shorter
                          `abandonAfter` takes its place.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: "withdrawAfter is not a duration: write hours, minutes and seconds, such as 5m or 1h30m"
                          rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') && self != ''
                      zoneConfig:
                        description: >-
                          Further networks, each with its own addresses. A machine picks one with
                          `network.zone`.
                        items:
                          description: A further network for machines.
                          properties:
                            dnsServers:
                              description: IP addresses of the zone's name servers. By default the cluster's.
                              items:
                                type: string
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: set
                            ipv4Config:
                              description: IPv4 addresses for machines in the zone.
                              properties:
                                addresses:
                                  description: >-
                                    Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR
                                    block or one address. Gateways and network and broadcast addresses are skipped.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: set
                                  x-kubernetes-validations:
                                  - message: "addresses is empty: list a range, a CIDR block or an address"
                                    rule: self.size() > 0
                                gateway:
                                  description: IP address of the default gateway.
                                  minLength: 1
                                  type: string
                                metric:
                                  default: 100
                                  description: Metric of the default route.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                                prefix:
                                  description: Prefix length of the subnet, such as 24.
                                  format: int32
                                  maximum: 128.0
                                  minimum: 1.0
                                  type: integer
                              required:
                              - addresses
                              - gateway
                              - prefix
                              type: object
                            ipv6Config:
                              description: IPv6 addresses for machines in the zone.
                              properties:
                                addresses:
                                  description: >-
                                    Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR
                                    block or one address. Gateways and network and broadcast addresses are skipped.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: set
                                  x-kubernetes-validations:
                                  - message: "addresses is empty: list a range, a CIDR block or an address"
                                    rule: self.size() > 0
                                gateway:
                                  description: IP address of the default gateway.
                                  minLength: 1
                                  type: string
                                metric:
                                  default: 100
                                  description: Metric of the default route.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                                prefix:
                                  description: Prefix length of the subnet, such as 24.
                                  format: int32
                                  maximum: 128.0
                                  minimum: 1.0
                                  type: integer
                              required:
                              - addresses
                              - gateway
                              - prefix
                              type: object
                            zone:
                              description: The name by which machines refer to the zone.
                              pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                              type: string
                          required:
                          - zone
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - zone
                        x-kubernetes-list-type: map
                    type: object
                    x-kubernetes-validations:
                    - message: "controlPlaneEndpointClaim cannot be used with externalManagedControlPlane: remove one of them"
                      rule: "!has(self.controlPlaneEndpointClaim) || !has(self.externalManagedControlPlane) || !self.externalManagedControlPlane"
                    - message: "credentialsRef cannot be used with identityRef: remove one of them"
                      rule: "!has(self.credentialsRef) || !has(self.identityRef)"
                required:
                - spec
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: ProxmoxClusterTemplate
        type: object
    served: true
    storage: true
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The pattern from which a ClusterClass makes ProxmoxClusters.
        properties:
          spec:
            description: What the user asks of a cluster template.
            properties:
              template:
                description: The ProxmoxCluster to make.
                properties:
                  metadata:
                    description: Labels and annotations for each cluster.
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
                    description: The spec of each cluster.
                    properties:
                      abandonAfter:
                        description: >-
                          How long the deletion of a machine waits for a dead host, or for one of several
                          sites, such as `30m` or `1h30m`. Then the machine is abandoned, and its VM is
                          destroyed when the host returns. By default it waits without limit.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: "abandonAfter is not a duration: write hours, minutes and seconds, such as 30m or 1h30m"
                          rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') && self != ''
                      allowedNodes:
                        description: >-
                          Hosts of the default site that machines may run on. A machine's own list
                          replaces this one. With neither, a VM stays on its template's host.
                        items:
                          type: string
                        type: array
                      cloneSpec:
                        description: Holds values for ClusterClass patches. capve keeps it and does not act on it.
                        properties:
                          machineSpec:
                            additionalProperties:
                              properties:
                                allowedNodes:
                                  items:
                                    type: string
                                  type: array
                                antiAffinity:
                                  enum:
                                  - Preferred
                                  - Required
                                  type: string
                                balloonMiB:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                                bootOrder:
                                  items:
                                    pattern: ^(ide|sata|scsi|virtio|net|hostpci|usb)[0-9]{1,2}$
                                    type: string
                                  maxItems: 64
                                  type: array
                                  x-kubernetes-list-type: atomic
                                checks:
                                  properties:
                                    skipCloudInitStatus:
                                      type: boolean
                                    skipQemuGuestAgent:
                                      type: boolean
                                  type: object
                                cpuType:
                                  minLength: 1
                                  type: string
                                description:
                                  type: string
                                disks:
                                  properties:
                                    additionalVolumes:
                                      items:
                                        properties:
                                          backup:
                                            type: boolean
                                          discard:
                                            type: boolean
                                          disk:
                                            maxLength: 16
                                            type: string
                                          format:
                                            enum:
                                            - raw
                                            - qcow2
                                            - vmdk
                                            type: string
                                          iothread:
                                            type: boolean
                                          sizeGb:
                                            format: int32
                                            maximum: 2147483647.0
                                            minimum: 1.0
                                            type: integer
                                          ssd:
                                            type: boolean
                                          storage:
                                            minLength: 1
                                            type: string
                                        required:
                                        - disk
                                        - sizeGb
                                        type: object
                                      maxItems: 57
                                      type: array
                                      x-kubernetes-list-map-keys:
                                      - disk
                                      x-kubernetes-list-type: map
                                    bootVolume:
                                      properties:
                                        backup:
                                          type: boolean
                                        discard:
                                          type: boolean
                                        disk:
                                          minLength: 1
                                          type: string
                                        iothread:
                                          type: boolean
                                        sizeGb:
                                          format: int32
                                          maximum: 2147483647.0
                                          minimum: 5.0
                                          type: integer
                                        ssd:
                                          type: boolean
                                      required:
                                      - disk
                                      - sizeGb
                                      type: object
                                  type: object
                                extraConfig:
                                  additionalProperties:
                                    type: string
                                  maxProperties: 32
                                  type: object
                                firewall:
                                  properties:
                                    ipFilter:
                                      properties:
                                        allowedRanges:
                                          items:
                                            type: string
                                          maxItems: 32
                                          type: array
                                          x-kubernetes-list-type: set
                                      type: object
                                    policyIn:
                                      enum:
                                      - Accept
                                      - Drop
                                      - Reject
                                      type: string
                                    policyOut:
                                      enum:
                                      - Accept
                                      - Drop
                                      - Reject
                                      type: string
                                    securityGroups:
                                      items:
                                        type: string
                                      maxItems: 16
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  type: object
                                format:
                                  enum:
                                  - raw
                                  - qcow2
                                  - vmdk
                                  type: string
                                full:
                                  default: true
                                  type: boolean
                                highAvailability:
                                  properties:
                                    enforceAntiAffinity:
                                      type: boolean
                                    maxRelocate:
                                      format: int32
                                      maximum: 2147483647.0
                                      minimum: 0.0
                                      type: integer
                                    maxRestart:
                                      format: int32
                                      maximum: 2147483647.0
                                      minimum: 0.0
                                      type: integer
                                  type: object
                                imageRef:
                                  properties:
                                    name:
                                      default: ""
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                imageSelector:
                                  properties:
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      maxProperties: 16
                                      type: object
                                  type: object
                                memoryMiB:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  multipleOf: 8.0
                                  type: integer
                                metadataSettings:
                                  properties:
                                    providerIDInjection:
                                      type: boolean
                                  type: object
                                network:
                                  properties:
                                    additionalDevices:
                                      items:
                                        properties:
                                          bridge:
                                            minLength: 1
                                            type: string
                                          defaultIPv4:
                                            type: boolean
                                          defaultIPv6:
                                            type: boolean
                                          dhcp4:
                                            type: boolean
                                          dhcp6:
                                            type: boolean
                                          dnsServers:
                                            items:
                                              type: string
                                            minItems: 1
                                            type: array
                                          firewall:
                                            type: boolean
                                          ipv4PoolRef:
                                            properties:
                                              apiGroup:
                                                type: string
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                            required:
                                            - kind
                                            - name
                                            type: object
                                            x-kubernetes-map-type: atomic
                                          ipv6PoolRef:
                                            properties:
                                              apiGroup:
                                                type: string
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                            required:
                                            - kind
                                            - name
                                            type: object
                                            x-kubernetes-map-type: atomic
                                          linkMtu:
                                            format: int32
                                            maximum: 65535.0
                                            minimum: 0.0
                                            type: integer
                                          model:
                                            default: virtio
                                            enum:
                                            - e1000
                                            - virtio
                                            - rtl8139
                                            - vmxnet3
                                            type: string
                                          mtu:
                                            format: int32
                                            maximum: 65535.0
                                            minimum: 0.0
                                            type: integer
                                          name:
                                            pattern: ^net[1-9][0-9]*$
                                            type: string
                                          queues:
                                            format: int32
                                            maximum: 65535.0
                                            minimum: 1.0
                                            type: integer
                                          routes:
                                            items:
                                              properties:
                                                is6:
                                                  type: boolean
                                                metric:
                                                  format: int32
                                                  maximum: 2147483647.0
                                                  minimum: 0.0
                                                  type: integer
                                                table:
                                                  format: int32
                                                  maximum: 2147483647.0
                                                  minimum: -2147483648.0
                                                  type: integer
                                                to:
                                                  type: string
                                                via:
                                                  type: string
                                              type: object
                                            minItems: 1
                                            type: array
                                            x-kubernetes-list-type: atomic
                                          routingPolicy:
                                            items:
                                              properties:
                                                from:
                                                  type: string
                                                is6:
                                                  type: boolean
                                                priority:
                                                  format: int64
                                                  maximum: 4294967295.0
                                                  minimum: 0.0
                                                  type: integer
                                                table:
                                                  format: int32
                                                  maximum: 2147483647.0
                                                  minimum: -2147483648.0
                                                  type: integer
                                                to:
                                                  type: string
                                              type: object
                                            minItems: 1
                                            type: array
                                            x-kubernetes-list-type: atomic
                                          vlan:
                                            format: int32
                                            maximum: 4094.0
                                            minimum: 0.0
                                            type: integer
                                        required:
                                        - name
                                        type: object
                                      type: array
                                      x-kubernetes-list-map-keys:
                                      - name
                                      x-kubernetes-list-type: map
                                    default:
                                      properties:
                                        bridge:
                                          minLength: 1
                                          type: string
                                        defaultIPv4:
                                          type: boolean
                                        defaultIPv6:
                                          type: boolean
                                        dhcp4:
                                          type: boolean
                                        dhcp6:
                                          type: boolean
                                        dnsServers:
                                          items:
                                            type: string
                                          minItems: 1
                                          type: array
                                        firewall:
                                          type: boolean
                                        ipv4PoolRef:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        ipv6PoolRef:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        linkMtu:
                                          format: int32
                                          maximum: 65535.0
                                          minimum: 0.0
                                          type: integer
                                        model:
                                          default: virtio
                                          enum:
                                          - e1000
                                          - virtio
                                          - rtl8139
                                          - vmxnet3
                                          type: string
                                        mtu:
                                          format: int32
                                          maximum: 65535.0
                                          minimum: 0.0
                                          type: integer
                                        queues:
                                          format: int32
                                          maximum: 65535.0
                                          minimum: 1.0
                                          type: integer
                                        routes:
                                          items:
                                            properties:
                                              is6:
                                                type: boolean
                                              metric:
                                                format: int32
                                                maximum: 2147483647.0
                                                minimum: 0.0
                                                type: integer
                                              table:
                                                format: int32
                                                maximum: 2147483647.0
                                                minimum: -2147483648.0
                                                type: integer
                                              to:
                                                type: string
                                              via:
                                                type: string
                                            type: object
                                          minItems: 1
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        routingPolicy:
                                          items:
                                            properties:
                                              from:
                                                type: string
                                              is6:
                                                type: boolean
                                              priority:
                                                format: int64
                                                maximum: 4294967295.0
                                                minimum: 0.0
                                                type: integer
                                              table:
                                                format: int32
                                                maximum: 2147483647.0
                                                minimum: -2147483648.0
                                                type: integer
                                              to:
                                                type: string
                                            type: object
                                          minItems: 1
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        vlan:
                                          format: int32
                                          maximum: 4094.0
                                          minimum: 0.0
                                          type: integer
                                      type: object
                                    vrfs:
                                      items:
                                        properties:
                                          interfaces:
                                            items:
                                              minLength: 4
                                              pattern: ^net[0-9]+$
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                          name:
                                            minLength: 3
                                            type: string
                                          routes:
                                            items:
                                              properties:
                                                is6:
                                                  type: boolean
                                                metric:
                                                  format: int32
                                                  maximum: 2147483647.0
                                                  minimum: 0.0
                                                  type: integer
                                                table:
                                                  format: int32
                                                  maximum: 2147483647.0
                                                  minimum: -2147483648.0
                                                  type: integer
                                                to:
                                                  type: string
                                                via:
                                                  type: string
                                              type: object
                                            minItems: 1
                                            type: array
                                            x-kubernetes-list-type: atomic
                                          routingPolicy:
                                            items:
                                              properties:
                                                from:
                                                  type: string
                                                is6:
                                                  type: boolean
                                                priority:
                                                  format: int64
                                                  maximum: 4294967295.0
                                                  minimum: 0.0
                                                  type: integer
                                                table:
                                                  format: int32
                                                  maximum: 2147483647.0
                                                  minimum: -2147483648.0
                                                  type: integer
                                                to:
                                                  type: string
                                              type: object
                                            minItems: 1
                                            type: array
                                            x-kubernetes-list-type: atomic
                                          table:
                                            format: int32
                                            maximum: 2147483647.0
                                            minimum: 1.0
                                            type: integer
                                        required:
                                        - name
                                        - table
                                        type: object
                                      type: array
                                      x-kubernetes-list-map-keys:
                                      - name
                                      x-kubernetes-list-type: map
                                    zone:
                                      pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                                      type: string
                                  type: object
                                numCores:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 1.0
                                  type: integer
                                numSockets:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 1.0
                                  type: integer
                                numa:
                                  type: boolean
                                pciDevices:
                                  items:
                                    properties:
                                      mapping:
                                        minLength: 1
                                        type: string
                                      mdev:
                                        minLength: 1
                                        type: string
                                      pcie:
                                        type: boolean
                                      primaryGpu:
                                        type: boolean
                                      romBar:
                                        type: boolean
                                    required:
                                    - mapping
                                    type: object
                                  maxItems: 16
                                  type: array
                                  x-kubernetes-list-type: atomic
                                pool:
                                  type: string
                                providerID:
                                  type: string
                                restartPolicy:
                                  enum:
                                  - Never
                                  - Always
                                  type: string
                                seedPolicy:
                                  enum:
                                  - Eject
                                  - Scrub
                                  - Keep
                                  type: string
                                shutdownTimeoutSeconds:
                                  format: int32
                                  maximum: 3600.0
                                  minimum: 0.0
                                  type: integer
                                snapName:
                                  type: string
                                sourceNode:
                                  minLength: 1
                                  type: string
                                startOnHostBoot:
                                  type: boolean
                                storage:
                                  type: string
                                tags:
                                  items:
                                    pattern: ^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$
                                    type: string
                                  minItems: 1
                                  type: array
                                  x-kubernetes-list-type: set
                                target:
                                  type: string
                                templateID:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: -2147483648.0
                                  type: integer
                                templateName:
                                  minLength: 1
                                  type: string
                                templateSelector:
                                  properties:
                                    matchKubernetesVersion:
                                      type: boolean
                                    matchPolicy:
                                      default: exact
                                      enum:
                                      - exact
                                      - uniqueSubset
                                      - bestSubset
                                      type: string
                                    matchTags:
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
                                  format: int64
                                  type: integer
                                vmIDRange:
                                  properties:
                                    end:
                                      format: int64
                                      maximum: 999999999.0
                                      minimum: 100.0
                                      type: integer
                                    start:
                                      format: int64
                                      maximum: 999999999.0
                                      minimum: 100.0
                                      type: integer
                                  required:
                                  - end
                                  - start
                                  type: object
                              type: object
                            description: Machine specs by role.
                            type: object
                          sshAuthorizedKeys:
                            description: SSH keys.
                            items:
                              description: A public key.
                              type: string
                            type: array
                          virtualIPNetworkInterface:
                            description: The interface for kube-vip.
                            type: string
                        type: object
                      controlPlaneEndpoint:
                        description: >-
                          Where the cluster's API server answers. Keep the address out of the ranges for
                          machines. Leave it out with `controlPlaneEndpointClaim` or
                          `externalManagedControlPlane`.
                        minProperties: 1
                        properties:
                          host:
                            description: IP address or DNS name.
                            maxLength: 512
                            type: string
                          port:
                            description: TCP port, usually 6443.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        type: object
                        x-kubernetes-validations:
                        - message: "controlPlaneEndpoint.port is missing: set it, usually to 6443"
                          rule: has(self.port)
                      controlPlaneEndpointClaim:
                        description: >-
                          Takes the control plane's address from the cluster's ranges, for as long as it
                          exists, and writes it to `controlPlaneEndpoint`. Write `{}` for the defaults.
                        properties:
                          ipFamily:
                            description: >-
                              Which range the address comes from. By default IPv4, or IPv6 if the cluster has
                              only that.
                            enum:
                            - IPv4
                            - IPv6
                            type: string
                          port:
                            description: Port of the API server. By default 6443.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        type: object
                      credentialsRef:
                        description: >-
                          The Secret with the Proxmox URL and API token. Without it, the manager's own
                          are used.
                        properties:
                          name:
                            description: Name of the Secret.
                            type: string
                          namespace:
                            description: >-
                              Namespace of the Secret, by default the cluster's. A Secret elsewhere, unless
                              it is in the manager's namespace, must opt in with the annotation
                              `capve.cluster.x-k8s.io/allowed-namespaces`.
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      dnsServers:
                        description: IP addresses of the machines' name servers.
                        items:
                          type: string
                        minItems: 1
                        type: array
                      externalManagedControlPlane:
                        default: false
                        description: >-
                          True when another provider runs the control plane and fills in
                          `controlPlaneEndpoint`.
                        type: boolean
                      failureDomains:
                        description: >-
                          Groups of hosts to publish to Cluster API, which then spreads machines over
                          them. Without them, machines are still spread over hosts.
                        items:
                          description: Hosts that tend to fail together, such as a rack or a datacenter.
                          properties:
                            controlPlane:
                              description: Whether control-plane machines may be put here. By default true.
                              type: boolean
                            credentialsRef:
                              description: >-
                                The Secret for the domain's own Proxmox cluster or lone host. Without it or
                                `identityRef`, the domain is on the cluster's default site.
                              properties:
                                name:
                                  description: Name of the Secret.
                                  type: string
                                namespace:
                                  description: >-
                                    Namespace of the Secret, by default the cluster's. A Secret elsewhere, unless
                                    it is in the manager's namespace, must opt in with the annotation
                                    `capve.cluster.x-k8s.io/allowed-namespaces`.
                                  type: string
                              type: object
                              x-kubernetes-map-type: atomic
                            identityRef:
                              description: Like `credentialsRef`, but through a ProxmoxIdentity.
                              properties:
                                name:
                                  description: Name of the ProxmoxIdentity, which must admit the cluster's namespace.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-map-type: atomic
                            name:
                              description: The name by which Machines refer to the domain.
                              maxLength: 256
                              minLength: 1
                              type: string
                            nodes:
                              description: The Proxmox hosts in the domain.
                              items:
                                type: string
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: set
                            overrides:
                              description: What differs from the machine's own spec when its Machine asks for this domain.
                              properties:
                                imageRef:
                                  description: A ProxmoxImage in this namespace, which is kept on the domain's site.
                                  properties:
                                    name:
                                      default: ""
                                      description: Name of the object.
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                networkDevices:
                                  description: >-
                                    The bridge and VLAN of each device. One that the machine does not have is
                                    ignored.
                                  items:
                                    description: Where one network device is connected.
                                    properties:
                                      bridge:
                                        description: Bridge or SDN vnet to connect to.
                                        minLength: 1
                                        type: string
                                      name:
                                        description: The device's slot in Proxmox, `net0` to `net31`.
                                        minLength: 4
                                        pattern: ^net[0-9]+$
                                        type: string
                                      vlan:
                                        description: VLAN tag, or 0 for none.
                                        format: int32
                                        maximum: 4094.0
                                        minimum: 0.0
                                        nullable: true
                                        type: integer
                                    required:
                                    - name
                                    type: object
                                  maxItems: 32
                                  type: array
                                  x-kubernetes-list-map-keys:
                                  - name
                                  x-kubernetes-list-type: map
                                pool:
                                  description: Proxmox resource pool that the VM joins.
                                  minLength: 1
                                  nullable: true
                                  type: string
                                seedStorage:
                                  description: Storage for the ISO with the bootstrap data.
                                  minLength: 1
                                  type: string
                                storage:
                                  description: Storage for the disks of a full clone, and for every data disk.
                                  minLength: 1
                                  nullable: true
                                  type: string
                                templateID:
                                  description: VMID of the template to clone.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: -2147483648.0
                                  type: integer
                                templateName:
                                  description: Name of the template to clone.
                                  minLength: 1
                                  type: string
                                templateSelector:
                                  description: Finds the template by its tags.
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
                              type: object
                              x-kubernetes-validations:
                              - message: set at most one of templateID, templateName, templateSelector and imageRef
                                rule: "[has(self.templateID), has(self.templateName), has(self.templateSelector), has(self.imageRef)].filter(given, given).size() <= 1"
                            region:
                              description: >-
                                The region in the meta-data of every guest on the domain's site, as the cloud
                                controller and the CSI plugin know it. By default the Proxmox cluster's name.
                              pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                              type: string
                            zone:
                              description: >-
                                The entry of `zoneConfig` for machines in this domain that name no
                                `network.zone`.
                              pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                              type: string
                          required:
                          - name
                          - nodes
                          type: object
                          x-kubernetes-validations:
                          - message: "credentialsRef cannot be used with identityRef: remove one of them"
                            rule: "!has(self.credentialsRef) || !has(self.identityRef)"
                        maxItems: 100
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      identityRef:
                        description: >-
                          A ProxmoxIdentity that gives the credentials, and confines the cluster's
                          machines.
                        properties:
                          name:
                            description: Name of the ProxmoxIdentity, which must admit the cluster's namespace.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-map-type: atomic
                      ipv4Config:
                        description: IPv4 addresses for machines. Not needed when they use DHCP or `ipPoolRef`.
                        properties:
                          addresses:
                            description: >-
                              Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR
                              block or one address. Gateways and network and broadcast addresses are skipped.
                            items:
                              type: string
                            type: array
                            x-kubernetes-validations:
                            - message: "addresses is empty: list a range, a CIDR block or an address"
                              rule: self.size() > 0
                          gateway:
                            description: IP address of the default gateway.
                            minLength: 1
                            type: string
                          metric:
                            default: 100
                            description: Metric of the default route.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                          prefix:
                            description: Prefix length of the subnet, such as 24.
                            format: int32
                            maximum: 128.0
                            minimum: 1.0
                            type: integer
                        required:
                        - addresses
                        - prefix
                        type: object
                      ipv6Config:
                        description: IPv6 addresses for machines. Not needed when they use DHCP or `ipPoolRef`.
                        properties:
                          addresses:
                            description: >-
                              Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR
                              block or one address. Gateways and network and broadcast addresses are skipped.
                            items:
                              type: string
                            type: array
                            x-kubernetes-validations:
                            - message: "addresses is empty: list a range, a CIDR block or an address"
                              rule: self.size() > 0
                          gateway:
                            description: IP address of the default gateway.
                            minLength: 1
                            type: string
                          metric:
                            default: 100
                            description: Metric of the default route.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                          prefix:
                            description: Prefix length of the subnet, such as 24.
                            format: int32
                            maximum: 128.0
                            minimum: 1.0
                            type: integer
                        required:
                        - addresses
                        - prefix
                        type: object
                      machineDefaults:
                        description: >-
                          Values for the fields that a machine leaves out. A change reaches running VMs,
                          and replaces none.
                        properties:
                          firewall:
                            description: Enables Proxmox's firewall for the VMs.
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
                          highAvailability:
                            description: Registers the running VMs with Proxmox HA.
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
                          pool:
                            description: Proxmox resource pool that the VMs join.
                            nullable: true
                            type: string
                          restartPolicy:
                            description: What to do when a VM is found stopped.
                            enum:
                            - Never
                            - Always
                            type: string
                          startOnHostBoot:
                            description: Whether Proxmox starts the VMs when their host boots.
                            type: boolean
                          tags:
                            description: Proxmox tags, which are added to each machine's own.
                            items:
                              pattern: ^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$
                              type: string
                            type: array
                            x-kubernetes-list-type: set
                          vmIDRange:
                            description: The VMIDs for new machines.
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
                      schedulerHints:
                        description: Tunes placement and cloning.
                        properties:
                          maxClonesPerStorage:
                            description: >-
                              How many clones and destroys may run at once on one storage. The rest wait in a
                              queue.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 1.0
                            type: integer
                          memoryAdjustment:
                            description: >-
                              Percentage of a host's memory that guests may be given, by default 100. More
                              than 100 overcommits, and 0 skips the check.
                            format: int64
                            minimum: 0.0
                            type: integer
                        type: object
                      seedStorage:
                        description: >-
                          Proxmox storage for the ISO that carries a machine's bootstrap data. It must
                          allow ISO images. By default one is chosen among the host's.
                        minLength: 1
                        type: string
                      withdrawAfter:
                        description: >-
                          How long one of several sites may be unavailable before its failure domains are
                          withdrawn from new control-plane machines. By default `5m`. A shorter
                          `abandonAfter` takes its place.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: "withdrawAfter is not a duration: write hours, minutes and seconds, such as 5m or 1h30m"
                          rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') && self != ''
                      zoneConfig:
                        description: >-
                          Further networks, each with its own addresses. A machine picks one with
                          `network.zone`.
                        items:
                          description: A further network for machines.
                          properties:
                            dnsServers:
                              description: IP addresses of the zone's name servers. By default the cluster's.
                              items:
                                type: string
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: set
                            ipv4Config:
                              description: IPv4 addresses for machines in the zone.
                              properties:
                                addresses:
                                  description: >-
                                    Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR
                                    block or one address. Gateways and network and broadcast addresses are skipped.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: set
                                  x-kubernetes-validations:
                                  - message: "addresses is empty: list a range, a CIDR block or an address"
                                    rule: self.size() > 0
                                gateway:
                                  description: IP address of the default gateway.
                                  minLength: 1
                                  type: string
                                metric:
                                  default: 100
                                  description: Metric of the default route.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                                prefix:
                                  description: Prefix length of the subnet, such as 24.
                                  format: int32
                                  maximum: 128.0
                                  minimum: 1.0
                                  type: integer
                              required:
                              - addresses
                              - gateway
                              - prefix
                              type: object
                            ipv6Config:
                              description: IPv6 addresses for machines in the zone.
                              properties:
                                addresses:
                                  description: >-
                                    Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR
                                    block or one address. Gateways and network and broadcast addresses are skipped.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: set
                                  x-kubernetes-validations:
                                  - message: "addresses is empty: list a range, a CIDR block or an address"
                                    rule: self.size() > 0
                                gateway:
                                  description: IP address of the default gateway.
                                  minLength: 1
                                  type: string
                                metric:
                                  default: 100
                                  description: Metric of the default route.
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                                prefix:
                                  description: Prefix length of the subnet, such as 24.
                                  format: int32
                                  maximum: 128.0
                                  minimum: 1.0
                                  type: integer
                              required:
                              - addresses
                              - gateway
                              - prefix
                              type: object
                            zone:
                              description: The name by which machines refer to the zone.
                              pattern: ^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$
                              type: string
                          required:
                          - zone
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - zone
                        x-kubernetes-list-type: map
                    type: object
                    x-kubernetes-validations:
                    - message: "controlPlaneEndpointClaim cannot be used with externalManagedControlPlane: remove one of them"
                      rule: "!has(self.controlPlaneEndpointClaim) || !has(self.externalManagedControlPlane) || !self.externalManagedControlPlane"
                    - message: "credentialsRef cannot be used with identityRef: remove one of them"
                      rule: "!has(self.credentialsRef) || !has(self.identityRef)"
                required:
                - spec
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: ProxmoxClusterTemplate
        type: object
    served: true
    storage: false
