apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks:
        - ${POD_CIDR:=10.244.0.0/16}
    services:
      cidrBlocks:
        - ${SERVICE_CIDR:=10.96.0.0/12}
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: ProxmoxCluster
    name: ${CLUSTER_NAME}
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  controlPlaneEndpoint:
    host: ${CONTROL_PLANE_ENDPOINT_IP}
    port: ${CONTROL_PLANE_ENDPOINT_PORT:=6443}
  allowedNodes: ${ALLOWED_NODES:=[]}
  dnsServers: ${DNS_SERVERS}
  ipv4Config:
    addresses: ${NODE_IP_RANGES}
    prefix: ${IP_PREFIX}
    gateway: ${GATEWAY}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
  checks:
    # The clock also runs while a machine waits for its clone.
    nodeStartupTimeoutSeconds: 1800
    unhealthyNodeConditions:
      - {type: Ready, status: Unknown, timeoutSeconds: 300}
      # Every Node is like this until a network plugin is installed.
      - {type: Ready, status: "False", timeoutSeconds: 1800}
  remediation:
    # When most machines fail at once, new ones would fail too.
    triggerIf:
      unhealthyLessThanOrEqualTo: 50%
