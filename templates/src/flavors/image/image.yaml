apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxImage
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterName: ${CLUSTER_NAME}
  url: ${IMAGE_URL}
  checksum: ${IMAGE_CHECKSUM}
  storage: ${STORAGE}
  pool: ${VM_POOL:=null}
  kubernetesVersion: ${KUBERNETES_VERSION}
