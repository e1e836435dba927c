apiVersion: v1
kind: Secret
metadata:
  name: ${CLUSTER_NAME}-proxmox-credentials
stringData:
  url: '"${PROXMOX_URL}"'
  token: '"${PROXMOX_TOKEN}"'
  secret: '"${PROXMOX_SECRET}"'
  insecure: '"${PROXMOX_INSECURE:=false}"'
  fingerprint: ${PROXMOX_FINGERPRINT:=""}
