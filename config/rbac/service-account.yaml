apiVersion: v1
kind: ServiceAccount
metadata:
  name: capve-manager
  namespace: capve-system
