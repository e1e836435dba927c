# Has cluster-api-operator install capve from the ConfigMap of components.yaml. Put in your own values.
apiVersion: v1
kind: Secret
metadata:
  name: capve-variables
  namespace: capve-system
stringData:
  PROXMOX_URL: https://pve1.example.com:8006
  PROXMOX_TOKEN: capve@pve!capve
  PROXMOX_SECRET: 00000000-0000-0000-0000-000000000000
  # The text of /etc/pve/pve-root-ca.pem, unless a public authority signed Proxmox's certificate.
  PROXMOX_ROOT_CA: ""
---
apiVersion: operator.cluster.x-k8s.io/v1alpha2
kind: InfrastructureProvider
metadata:
  name: proxmox
  namespace: capve-system
spec:
  version: latest
  configSecret:
    name: capve-variables
    namespace: capve-system
  # Without this, the name proxmox means CAPMOX.
  fetchConfig:
    selector:
      matchLabels:
        provider-components: capve
