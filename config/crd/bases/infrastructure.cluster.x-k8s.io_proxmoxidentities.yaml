# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha2
    clusterctl.cluster.x-k8s.io/move-hierarchy: ""
  name: proxmoxidentities.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - proxmox
    kind: ProxmoxIdentity
    listKind: ProxmoxIdentityList
    plural: proxmoxidentities
    singular: proxmoxidentity
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="WithinLimits")].message
      name: Use
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: Proxmox credentials that an administrator lends to namespaces, with limits.
        properties:
          spec:
            description: >-
              Who may use the token, and for what. A list that is left out allows anything,
              and an empty one nothing.
            properties:
              addresses:
                description: "The addresses that machines and control planes may be given: ranges, CIDR blocks or single addresses, of either family."
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              allowImages:
                description: >-
                  Whether ProxmoxImages may be made and used. By default true, unless `templates`
                  is set.
                type: boolean
              allowedNamespaces:
                description: The namespaces whose clusters may name the identity. Without it, none may.
                properties:
                  list:
                    description: Names of namespaces.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  selector:
                    description: Matches namespaces by their labels. `{}` matches all.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                type: object
              allowedNodes:
                description: The hosts that VMs may be on.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              limits:
                description: The most that all its machines may take together.
                properties:
                  cpu:
                    description: Virtual CPUs.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  disk:
                    description: The full size of all disks, with a unit, such as `4Ti`.
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,3})?[MGTP]i?$
                    type: string
                  machines:
                    description: Number of machines.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  memory:
                    description: Memory, with a unit, such as `480Gi`.
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,3})?[MGTP]i?$
                    type: string
                type: object
              networks:
                description: The bridges that network devices may be connected to.
                items:
                  description: A bridge or SDN vnet.
                  properties:
                    bridge:
                      description: Its name.
                      minLength: 1
                      type: string
                    vlans:
                      description: The VLAN tags that devices may have on it, with 0 for no tag. By default any.
                      items:
                        format: int32
                        maximum: 4094.0
                        minimum: 0.0
                        type: integer
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - bridge
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              pciMappings:
                description: The PCI resource mappings that may be passed through.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              pool:
                description: The resource pool that every VM joins.
                minLength: 1
                nullable: true
                type: string
              secretName:
                description: >-
                  The Secret in the manager's namespace with the Proxmox URL and API token. No
                  `credentialsRef` can reach it any more.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9][a-z0-9.-]*$
                type: string
              storages:
                description: The storages for disks, bootstrap ISOs and images.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              templates:
                description: >-
                  The templates that may be cloned. Whatever this says, a VM that is no template
                  may not.
                properties:
                  ids:
                    description: VMIDs.
                    items:
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
                    type: array
                    x-kubernetes-list-type: set
                  names:
                    description: Names.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  tags:
                    description: Tags.
                    items:
                      pattern: ^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                type: object
              vmIDRange:
                description: The VMIDs that VMs may have. A machine without a range of its own gets this one.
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
            required:
            - secretName
            type: object
          status:
            description: What was last observed of an identity.
            properties:
              clusters:
                description: The ProxmoxClusters that name it, as `namespace/name`.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: "`Ready` says that the Secret can be used, and `WithinLimits` shows use against limits."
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
              used:
                description: What counts towards the limits.
                properties:
                  cpu:
                    description: "Virtual CPUs: sockets times cores."
                    format: int64
                    minimum: 0.0
                    type: integer
                  diskGiB:
                    description: The full size of all disks, in GiB.
                    format: int64
                    minimum: 0.0
                    type: integer
                  machines:
                    description: Their number.
                    format: int64
                    minimum: 0.0
                    type: integer
                  memoryMiB:
                    description: Memory in MiB.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - cpu
                - diskGiB
                - machines
                - memoryMiB
                type: object
            type: object
        required:
        - spec
        title: ProxmoxIdentity
        type: object
    served: true
    storage: true
    subresources:
      status: {}
