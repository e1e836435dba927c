# The webhook's certificate. The manager mounts the Secret, and reloads it when it is renewed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: capve-selfsigned-issuer
  namespace: capve-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: capve-serving-cert
  namespace: capve-system
spec:
  secretName: capve-webhook-service-cert
  dnsNames:
    - capve-webhook-service.capve-system.svc
    - capve-webhook-service.capve-system.svc.cluster.local
  issuerRef:
    kind: Issuer
    name: capve-selfsigned-issuer
  subject:
    organizations: [capve]
