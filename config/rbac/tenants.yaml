# Bind one of these in a tenant's namespace. Neither gives a Secret, a ProxmoxIdentity, or the right
# to write a status, which the manager trusts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capve-viewer
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - proxmoxclusters
      - proxmoxclustertemplates
      - proxmoximages
      - proxmoxmachines
      - proxmoxmachinetemplates
      - proxmoxwarmpools
      - proxmoxwarmpools/scale
    verbs: [get, list, watch]
  - apiGroups:
      - addons.cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - ipam.cluster.x-k8s.io
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capve-editor
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - proxmoxclusters
      - proxmoxclustertemplates
      - proxmoximages
      - proxmoxmachines
      - proxmoxmachinetemplates
      - proxmoxwarmpools
      - proxmoxwarmpools/scale
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources:
      - clusterclasses
      - clusters
      - machinedeployments
      - machinedeployments/scale
      - machinehealthchecks
      - machines
      - machinesets
    verbs: [create, update, patch, delete]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes, kubeadmcontrolplanes/scale, kubeadmcontrolplanetemplates]
    verbs: [create, update, patch, delete]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs, kubeadmconfigtemplates]
    verbs: [create, update, patch, delete]
  - apiGroups: [addons.cluster.x-k8s.io]
    resources: [clusterresourcesets]
    verbs: [create, update, patch, delete]
  - apiGroups:
      - addons.cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - ipam.cluster.x-k8s.io
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
