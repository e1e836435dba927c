apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: capve
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: capve
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      scheme: https
      authorization:
        credentials:
          name: capve-metrics-token
          key: token
      tlsConfig:
        # The manager makes its own certificate when it starts. So the token above is one that can
        # read metrics and nothing else.
        insecureSkipVerify: true
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capve-metrics
---
apiVersion: v1
kind: Secret
metadata:
  name: capve-metrics-token
  annotations:
    kubernetes.io/service-account.name: capve-metrics
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capve-metrics-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capve-metrics-reader
subjects:
  - kind: ServiceAccount
    name: capve-metrics
