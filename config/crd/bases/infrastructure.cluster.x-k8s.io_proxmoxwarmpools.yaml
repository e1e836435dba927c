# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha2
  name: proxmoxwarmpools.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    - proxmox
    kind: ProxmoxWarmPool
    listKind: ProxmoxWarmPoolList
    plural: proxmoxwarmpools
    singular: proxmoxwarmpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          Spare VMs, cloned and never started, which new machines of the namespace take
          in place of a clone.
        properties:
          spec:
            description: >-
              What the user asks of a warm pool. Name either a `machineDeployment` or a
              `machineTemplate`.
            properties:
              clusterName:
                description: >-
                  The Cluster whose credentials, hosts and defaults are used. The pool moves with
                  it, and is deleted with it.
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: "clusterName cannot change: make a new ProxmoxWarmPool"
                  rule: self == oldSelf
              failureDomain:
                description: With `machineTemplate`, the failure domain that the spares are kept in.
                maxLength: 256
                minLength: 1
                type: string
              kubernetesVersion:
                description: >-
                  With a `machineTemplate` that chooses its source by version, the version to
                  keep spares of.
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]{1,64})?$
                type: string
              machineDeployment:
                description: >-
                  The MachineDeployment whose present template and failure domain the spares
                  follow.
                maxLength: 253
                minLength: 1
                type: string
              machineTemplate:
                description: The ProxmoxMachineTemplate that the spares are made for.
                maxLength: 253
                minLength: 1
                type: string
              replicas:
                description: How many spares to keep.
                format: int32
                maximum: 100.0
                minimum: 0.0
                type: integer
            required:
            - clusterName
            - replicas
            type: object
            x-kubernetes-validations:
            - message: set either machineDeployment or machineTemplate
              rule: has(self.machineDeployment) != has(self.machineTemplate)
            - message: "a MachineDeployment has its own failure domain: remove failureDomain"
              rule: "!has(self.failureDomain) || !has(self.machineDeployment)"
            - message: "a MachineDeployment has its own version: remove kubernetesVersion"
              rule: "!has(self.kubernetesVersion) || !has(self.machineDeployment)"
          status:
            description: What was last observed of a warm pool.
            properties:
              conditions:
                description: "`Ready` says that the pool is full, and `Paused`."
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
              readyReplicas:
                description: The spares that a machine can take now.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              replicas:
                description: The spares that are ready or being made.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              spares:
                description: Every spare, those on their way out included.
                items:
                  description: One spare VM.
                  properties:
                    node:
                      description: Its host, once one is chosen.
                      type: string
                    reason:
                      description: "`Ready`, the step under way, or what is wrong."
                      type: string
                    virtualMachineID:
                      description: Its VMID, once one is chosen.
                      format: int64
                      type: integer
                  required:
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        title: ProxmoxWarmPool
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
