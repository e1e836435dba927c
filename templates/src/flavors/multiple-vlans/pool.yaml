apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  name: ${CLUSTER_NAME}-secondary
  annotations:
    # Above the first network's 100, which so stays the way out.
    ipam.capmox.cluster.x-k8s.io/gateway-metric: "200"
spec:
  addresses: ${SECONDARY_IP_RANGES}
  prefix: ${SECONDARY_IP_PREFIX}
  gateway: ${SECONDARY_GATEWAY}
