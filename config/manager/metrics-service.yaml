apiVersion: v1
kind: Service
metadata:
  name: capve-metrics
  namespace: capve-system
  labels:
    app.kubernetes.io/name: capve
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: capve
  ports:
    - name: metrics
      port: 8443
      targetPort: metrics
