# The pools have no gateway: BGP brings the VRF's routes.
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  name: ${CLUSTER_NAME}-bgp-v4
spec:
  addresses: ${LB_BGP_IPV4_RANGES}
  prefix: ${LB_BGP_IPV4_PREFIX}
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  name: ${CLUSTER_NAME}-bgp-v6
spec:
  addresses: ${LB_BGP_IPV6_RANGES}
  prefix: ${LB_BGP_IPV6_PREFIX}
