image:
  # The release sets both to the image that it was given.
  repository: localhost/capve
  tag: latest
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# One leads, and all serve the webhooks.
replicas: 1
# The manager's requests and limits, in place of the shipped requests.
resources: {}
nodeSelector: {}
affinity: {}
# In addition to that of the control plane's taint.
tolerations: []
logLevel: 0
# Further flags of `capve manager`, such as --require-identity.
extraArgs: []

# For clusters without credentials of their own. Without a url, the chart makes no Secret.
credentials:
  # A Secret in the release's namespace with the keys url, token and secret, in place of the values below.
  existingSecret: ""
  url: ""
  token: ""
  secret: ""
  fingerprint: ""
  insecure: false
# Proxmox's certificate authority as PEM: --set-file rootCA=pve-root-ca.pem
rootCA: ""

webhooks:
  # Without cert-manager, the chart makes a certificate for ten years and keeps it through upgrades.
  certManager: true
  # Or bring a Secret with tls.crt and tls.key for capve-webhook-service.<namespace>.svc, and its
  # authority as PEM. A tool that only renders the chart, such as Argo CD, needs this or cert-manager.
  existingSecret: ""
  caBundle: ""

metrics:
  # Plain HTTP, for anyone.
  insecure: false
  # Needs the Prometheus Operator, as the alerts do.
  serviceMonitor: false
  # By which Prometheus selects the ServiceMonitor and the alerts.
  labels: {}
alerts:
  enabled: false
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
