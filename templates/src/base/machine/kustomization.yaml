apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# A field that is null counts as left out, so those variables are optional.
patches:
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - op: add
        path: /spec
        value:
          template:
            spec:
              sourceNode: ${PROXMOX_SOURCENODE:=null}
              templateID: ${TEMPLATE_VMID}
              full: ${FULL_CLONE:=true}
              storage: ${VM_STORAGE:=null}
              pool: ${VM_POOL:=null}
              cpuType: ${CPU_TYPE:=null}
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
                    vlan: ${VLAN:=null}
