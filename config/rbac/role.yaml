# All that the manager may do across namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capve-manager
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [proxmoxclusters, proxmoxhostmaintenances, proxmoxidentities, proxmoxmachines]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [proxmoximages, proxmoxwarmpools]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [proxmoxmachinetemplates]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - proxmoxclusters/status
      - proxmoxhostmaintenances/status
      - proxmoxidentities/status
      - proxmoximages/status
      - proxmoxmachines/status
      - proxmoxmachinetemplates/status
      - proxmoxwarmpools/status
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machines]
    verbs: [get, list, watch]
  # The maintenance strategy Replace marks Machines for remediation.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [patch]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddressclaims, ipaddresses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddressclaims/status]
    verbs: [patch]
  # An annotation on a pool sets the metric of its default route.
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [inclusterippools, globalinclusterippools]
    verbs: [get]
  # Where owner references are enforced, blockOwnerDeletion needs these.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [proxmoxclusters/finalizers, proxmoxmachines/finalizers]
    verbs: [update]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddressclaims/finalizers]
    verbs: [update]
  # Credentials and bootstrap data are read by name, and the Secrets' metadata is watched to see a
  # rotation. The patch keeps a credentials Secret until its clusters are gone. capve deletes no
  # Secret, but where owner references are enforced, only those who may delete an object may give it
  # an owner.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch, delete]
  # A ProxmoxIdentity can admit namespaces by their labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # The tombstones of abandoned machines.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # To check who asks for metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capve-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capve-manager
subjects:
  - kind: ServiceAccount
    name: capve-manager
    namespace: capve-system
