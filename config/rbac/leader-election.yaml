apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capve-leader-election
  namespace: capve-system
rules:
  # Kubernetes cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [controller-leader-elect-capmox]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capve-leader-election
  namespace: capve-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capve-leader-election
subjects:
  - kind: ServiceAccount
    name: capve-manager
    namespace: capve-system
