apiVersion: v1
kind: Namespace
metadata:
  name: capve-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
