# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha2
    clusterctl.cluster.x-k8s.io/move-hierarchy: ""
  name: proxmoxhostmaintenances.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - proxmox
    kind: ProxmoxHostMaintenance
    listKind: ProxmoxHostMaintenanceList
    plural: proxmoxhostmaintenances
    singular: proxmoxhostmaintenance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.site
      name: Site
      type: string
    - jsonPath: .spec.host
      name: Host
      type: string
    - jsonPath: .spec.strategy
      name: Strategy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drained")].status
      name: Drained
      type: string
    - jsonPath: .status.remaining
      name: Remaining
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Drained")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: Takes one Proxmox host out of service for the machines of all clusters.
        properties:
          spec:
            description: >-
              Which host, and what becomes of its machines. Deleting the object lifts the
              cordon.
            properties:
              host:
                description: The host's name in Proxmox.
                maxLength: 63
                minLength: 1
                pattern: ^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$
                type: string
              maxParallel:
                description: >-
                  How many VMs of the site migrate at once, or how many workers of one pool are
                  replaced at once. By default 2.
                format: int32
                maximum: 32.0
                minimum: 1.0
                type: integer
              returnMachines:
                description: Whether the VMs that were migrated go back when this object is deleted.
                type: boolean
              site:
                description: >-
                  Needed if several sites have a host of that name. It is a region, the name of a
                  Proxmox cluster, or the fingerprint of its certificate authority.
                maxLength: 253
                minLength: 1
                type: string
              strategy:
                default: Cordon
                description: "`Cordon` only stops new placements. `Migrate` also moves the host's VMs while they run. `Replace` has Cluster API replace their Machines."
                enum:
                - Cordon
                - Migrate
                - Replace
                type: string
            required:
            - host
            type: object
            x-kubernetes-validations:
            - message: "host and site cannot change: delete the object, and make another"
              rule: >-
                self.host == oldSelf.host && has(self.site) == has(oldSelf.site) &&
                (!has(self.site) || self.site == oldSelf.site)
          status:
            description: How far a maintenance is.
            properties:
              conditions:
                description: "`Drained` is true when no machine is on the host."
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
              machines:
                description: The machines that are on the host, and those that were migrated from it.
                items:
                  description: One machine's part in a maintenance.
                  properties:
                    host:
                      description: The host that it is on now.
                      type: string
                    message:
                      description: What it waits for, or why it is blocked.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Namespace of the ProxmoxMachine.
                      type: string
                    state:
                      description: "`Staying` under a cordon, `Pending`, `Migrating`, `Replacing`, `Blocked`, or `Moved`."
                      enum:
                      - Staying
                      - Pending
                      - Migrating
                      - Replacing
                      - Blocked
                      - Moved
                      type: string
                    vmid:
                      description: Its VMID.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
                  required:
                  - host
                  - name
                  - namespace
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              remaining:
                description: How many machines have yet to leave, or to return.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              site:
                description: The site that the host was found on.
                type: string
            type: object
        required:
        - spec
        title: ProxmoxHostMaintenance
        type: object
    served: true
    storage: true
    subresources:
      status: {}
