# The provider's components. clusterctl fills in their variables.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      cluster.x-k8s.io/provider: infrastructure-proxmox
resources:
  - ../crd
  - ../rbac
  - ../manager
  - ../webhook
  - ../certmanager
