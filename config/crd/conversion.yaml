# An upgrade merge-patches the CRDs that CAPMOX left, and keeps whatever the new ones omit. So
# every key is spelt out, defaults included.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: any
  annotations:
    cert-manager.io/inject-ca-from: capve-system/capve-serving-cert
spec:
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service:
          namespace: capve-system
          name: capve-webhook-service
          port: 443
          path: /convert
