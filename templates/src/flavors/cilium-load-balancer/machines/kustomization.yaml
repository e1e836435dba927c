apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# A second worker pool, whose second NIC faces the routers from inside a VRF.
resources:
  - ../../../base/workers
patches:
  - target: {kind: ProxmoxMachineTemplate}
    patch: |
      - {op: replace, path: /metadata/name, value: "${CLUSTER_NAME}-load-balancer"}
      - {op: replace, path: /spec/template/spec/numSockets, value: "${NUM_SOCKETS_LB:=1}"}
      - {op: replace, path: /spec/template/spec/numCores, value: "${NUM_CORES_LB:=4}"}
      - {op: replace, path: /spec/template/spec/memoryMiB, value: "${MEMORY_MIB_LB:=2048}"}
      - op: add
        path: /spec/template/spec/network/networkDevices/-
        value:
          name: net1
          bridge: ${EXT_SERVICE_BRIDGE}
          ipPoolRef:
            - apiGroup: ipam.cluster.x-k8s.io
              kind: InClusterIPPool
              name: ${CLUSTER_NAME}-bgp-v4
            - apiGroup: ipam.cluster.x-k8s.io
              kind: InClusterIPPool
              name: ${CLUSTER_NAME}-bgp-v6
      - op: add
        path: /spec/template/spec/network/vrfs
        value:
          - name: vrf-ext
            table: 500
            interfaces: [net1]
            # Replies from a Service's address leave the way that the requests came.
            routingPolicy:
              - from: ${METALLB_IPV4_RANGE}
              - from: ${METALLB_IPV6_RANGE}
  - target: {kind: KubeadmConfigTemplate}
    patch: |
      - {op: replace, path: /metadata/name, value: "${CLUSTER_NAME}-load-balancer"}
      - op: add
        path: /spec/template/spec/joinConfiguration/nodeRegistration/taints
        value:
          - {key: node-role.kubernetes.io/load-balancer, effect: NoSchedule}
  - target: {kind: MachineDeployment}
    options: {allowNameChange: true}
    patch: |
      apiVersion: cluster.x-k8s.io/v1beta2
      kind: MachineDeployment
      metadata:
        name: ${CLUSTER_NAME}-load-balancers
      spec:
        replicas: ${LOAD_BALANCER_MACHINE_COUNT:=2}
        selector:
          matchLabels:
            cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-load-balancers
        template:
          metadata:
            labels:
              cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-load-balancers
              node-role.kubernetes.io/load-balancer: ""
          spec:
            bootstrap:
              configRef:
                name: ${CLUSTER_NAME}-load-balancer
            infrastructureRef:
              name: ${CLUSTER_NAME}-load-balancer
