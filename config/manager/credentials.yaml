# For clusters without a credentialsRef; it may stay empty. The name and the variables are
# CAPMOX's, so that a credentialsRef to it and a clusterctl.yaml carry over.
#
# kustomize drops quotes but keeps blocks, so only a block keeps "false" or "" a string once
# clusterctl has filled it in. clusterctl takes an empty default for none, hence the spaces. The
# manager ignores white space around a value.
apiVersion: v1
kind: Secret
metadata:
  name: capmox-manager-credentials
  namespace: capve-system
stringData:
  url: |
    ${PROXMOX_URL:= }
  token: |
    ${PROXMOX_TOKEN:= }
  secret: |
    ${PROXMOX_SECRET:= }
  insecure: |
    ${PROXMOX_INSECURE:=false}
  fingerprint: |
    ${PROXMOX_FINGERPRINT:= }
  # The release rewrites this for a value of several lines.
  root_ca: |
    ${PROXMOX_ROOT_CA:= }
