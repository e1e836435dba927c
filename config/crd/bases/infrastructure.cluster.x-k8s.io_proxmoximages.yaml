# Generated from crates/api by `cargo xtask generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha2
  name: proxmoximages.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    - proxmox
    kind: ProxmoxImage
    listKind: ProxmoxImageList
    plural: proxmoximages
    singular: proxmoximage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .spec.storage
      name: Storage
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: A disk image that Proxmox downloads and keeps as a template for machines.
        properties:
          spec:
            description: >-
              What the user asks of an image. After a change the templates are built anew,
              and the old ones are removed once no machine that was made from them is left.
            properties:
              checksum:
                description: >-
                  The file's checksum in hexadecimal, with or without its algorithm, as in
                  `sha256:9f86…`. MD5, SHA-1 and SHA-2 are possible.
                maxLength: 256
                minLength: 32
                type: string
              clusterName:
                description: "The Cluster whose credentials are used. The image moves with it, and is deleted with it. Without it the image is shared: it belongs to the namespace, and outlives its clusters."
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: "clusterName cannot change: make a new ProxmoxImage"
                  rule: self == oldSelf
              credentialsRef:
                description: >-
                  For a shared image, the Secret with the Proxmox URL and API token. By default
                  the manager's own are used.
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
              failureDomain:
                description: >-
                  The failure domain on whose site the templates are kept. By default the
                  cluster's default site.
                maxLength: 256
                minLength: 1
                type: string
              format:
                description: >-
                  The file's format. By default the URL's ending tells, and `.img` is taken for
                  `qcow2`.
                enum:
                - raw
                - qcow2
                - vmdk
                type: string
              hardware:
                description: The templates' hardware, which machines inherit. The image is the disk `scsi0`.
                properties:
                  bridge:
                    description: >-
                      Bridge of a first network device. Without it, each machine lists its own
                      devices.
                    minLength: 1
                    type: string
                  cpuType:
                    description: CPU model. By default `x86-64-v2-AES`.
                    minLength: 1
                    nullable: true
                    type: string
                  firmware:
                    description: What the image boots with. By default `BIOS`.
                    enum:
                    - BIOS
                    - UEFI
                    type: string
                  machine:
                    description: QEMU machine type, such as `q35`. By default Proxmox's.
                    minLength: 1
                    type: string
                  memoryMiB:
                    description: Memory in MiB. By default 2048.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 16.0
                    type: integer
                  numCores:
                    description: Number of cores. By default 2.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                type: object
              identityRef:
                description: >-
                  For a shared image, a ProxmoxIdentity that gives the credentials, and confines
                  the templates.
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
              importStorage:
                description: >-
                  Storage that holds the download until it is imported. By default the first one
                  with the content type `import`.
                minLength: 1
                type: string
              kubernetesVersion:
                description: >-
                  The Kubernetes version in the image, such as `v1.34.3`. A machine's
                  `imageSelector` goes by it, and a Machine of another version gets a warning.
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]{1,64})?$
                type: string
              nodes:
                description: >-
                  The hosts that get a template. By default the ProxmoxCluster's `allowedNodes`,
                  or else every host that has the storage. On a failure domain's own site, the
                  hosts of that site's domains.
                items:
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              pool:
                description: Proxmox resource pool that the templates join.
                minLength: 1
                nullable: true
                type: string
              storage:
                description: >-
                  Storage for the templates. A shared one gets one template, a local one gets one
                  on each host.
                minLength: 1
                type: string
              url:
                description: Where the Proxmox hosts can download the image, which must not be compressed.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: "url is not a web address: begin it with https:// or http://"
                  rule: self.startsWith('https://') || self.startsWith('http://')
              vmIDRange:
                description: The VMIDs that the templates may take.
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
            - checksum
            - storage
            - url
            type: object
            x-kubernetes-validations:
            - message: "failureDomain cannot change: make a new ProxmoxImage"
              rule: >-
                has(self.failureDomain) == has(oldSelf.failureDomain) &&
                (!has(self.failureDomain) || self.failureDomain == oldSelf.failureDomain)
            - message: "clusterName cannot change: make a new ProxmoxImage"
              rule: has(self.clusterName) == has(oldSelf.clusterName)
            - message: set at most one of clusterName, credentialsRef and identityRef
              rule: "[has(self.clusterName), has(self.credentialsRef), has(self.identityRef)].filter(given, given).size() <= 1"
            - message: "failureDomain needs clusterName: set that, or name the site's credentials instead"
              rule: "!has(self.failureDomain) || has(self.clusterName)"
          status:
            description: What was last observed of an image.
            properties:
              conditions:
                description: "`Ready` says that machines can be made, `Complete` that every host has its template, and `Paused`."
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
              readyGeneration:
                description: The generation of the spec that machines can be made from, while they can.
                format: int64
                type: integer
              site:
                description: >-
                  The Proxmox cluster or lone host that the templates are on, while the
                  credentials work.
                type: string
              templates:
                description: The templates, built or on their way.
                items:
                  description: The template on one host.
                  properties:
                    message:
                      description: Details, and what to do.
                      type: string
                    node:
                      description: The host.
                      type: string
                    progress:
                      description: Percentage of the download or import that is done.
                      format: int32
                      maximum: 100.0
                      minimum: 0.0
                      type: integer
                    reason:
                      description: "`Ready`, the step under way, or what is wrong."
                      type: string
                    virtualMachineID:
                      description: The template's VMID, once one is chosen.
                      format: int64
                      type: integer
                  required:
                  - node
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        title: ProxmoxImage
        type: object
    served: true
    storage: true
    subresources:
      status: {}
