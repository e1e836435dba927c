apiVersion: v1
kind: Service
metadata:
  name: capve-webhook-service
  namespace: capve-system
spec:
  selector:
    app.kubernetes.io/name: capve
  ports:
    - name: https
      port: 443
      targetPort: 9443
