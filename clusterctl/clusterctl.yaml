# A sample. Copy it to ~/.config/cluster-api/clusterctl.yaml and put in your own values.
# docs/flavors.md explains every variable.

providers:
  # The built-in provider of this name is CAPMOX. `cargo xtask release` writes this folder.
  - name: proxmox
    type: InfrastructureProvider
    url: /path/to/capve/target/dist/infrastructure-proxmox/v0.11.0/infrastructure-components.yaml

# For `clusterctl init`, and for the external-creds flavor.
PROXMOX_URL: https://pve1.example.com:8006
PROXMOX_TOKEN: capve@pve!capve
PROXMOX_SECRET: 00000000-0000-0000-0000-000000000000

# For every flavor. Lists must be quoted, because clusterctl reads each value as text.
PROXMOX_SOURCENODE: pve1
TEMPLATE_VMID: "9000"
ALLOWED_NODES: "[pve1, pve2, pve3]"
BRIDGE: vmbr0
CONTROL_PLANE_ENDPOINT_IP: 192.0.2.4
NODE_IP_RANGES: "[192.0.2.10-192.0.2.50]"
IP_PREFIX: "24"
GATEWAY: 192.0.2.1
DNS_SERVERS: "[192.0.2.1]"
VM_SSH_KEYS: ssh-ed25519 AAAA one, ssh-ed25519 BBBB two

# image. It needs no template and no CONTROL_PLANE_ENDPOINT_IP.
IMAGE_URL: https://images.example.com/kubernetes-v1.34.3.qcow2
IMAGE_CHECKSUM: sha256:9523510b8a3ef01f6938d85fa90766feea7f336e58122258e45784c9ff08e607
STORAGE: local-lvm

# auto-image
TEMPLATE_TAGS: kubernetes,v1.34.3

# dual-stack and cilium-load-balancer
NODE_IPV6_RANGES: "[2001:db8::10-2001:db8::50]"
IPV6_GATEWAY: 2001:db8::1

# multiple-vlans
SECONDARY_BRIDGE: vmbr1
SECONDARY_IP_RANGES: "[198.51.100.10-198.51.100.50]"
SECONDARY_IP_PREFIX: "24"
SECONDARY_GATEWAY: 198.51.100.1

# multi-site
SITE_B_NODES: "[pve1, pve2, pve3]"
SITE_B_IP_RANGES: "[198.51.100.10-198.51.100.50]"
SITE_B_GATEWAY: 198.51.100.1
SITE_C_NODES: "[pve1, pve2, pve3]"
SITE_C_IP_RANGES: "[203.0.113.10-203.0.113.50]"
SITE_C_GATEWAY: 203.0.113.1

# talos
TALOS_VERSION: v1.11

# topology. `clusterctl init` must see this too.
CLUSTER_TOPOLOGY: "true"

# cilium-load-balancer
EXT_SERVICE_BRIDGE: vmbr2
LB_BGP_IPV4_RANGES: "[198.51.100.110-198.51.100.120]"
LB_BGP_IPV4_PREFIX: "24"
LB_BGP_IPV6_RANGES: "[2001:db8:1::10-2001:db8:1::20]"
LB_BGP_IPV6_PREFIX: "64"
METALLB_IPV4_RANGE: 203.0.113.0/24
METALLB_IPV4_ASN: "64500"
METALLB_IPV4_BGP_PEER: 198.51.100.101
METALLB_IPV4_BGP_PEER_ASN: "64501"
METALLB_IPV4_BGP_PEER2: 198.51.100.102
METALLB_IPV4_BGP_PEER2_ASN: "64501"
METALLB_IPV4_BGP_SECRET: change-me
METALLB_IPV6_RANGE: 2001:db8:2::/112
METALLB_IPV6_ASN: "64500"
METALLB_IPV6_BGP_PEER: 2001:db8:1::1
METALLB_IPV6_BGP_PEER_ASN: "64501"
METALLB_IPV6_BGP_PEER2: 2001:db8:1::2
METALLB_IPV6_BGP_PEER2_ASN: "64501"
METALLB_IPV6_BGP_SECRET: change-me
