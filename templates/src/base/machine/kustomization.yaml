apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - op: add
        path: /spec
        value:
          template:
            spec:
              sourceNode: ${PROXMOX_SOURCENODE}
              templateID: ${TEMPLATE_VMID}
              full: ${FULL_CLONE:=true}
              numSockets: ${NUM_SOCKETS:=2}
              numCores: ${NUM_CORES:=4}
              memoryMiB: ${MEMORY_MIB:=16384}
              disks:
                bootVolume:
                  disk: ${BOOT_VOLUME_DEVICE:=scsi0}
                  sizeGb: ${BOOT_VOLUME_SIZE:=100}
              network:
                networkDevices:
                  - name: net0
                    bridge: ${BRIDGE}
