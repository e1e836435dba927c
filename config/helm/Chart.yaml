# `cargo xtask release` adds the versions, and files/ with the objects of config/gitops and config/prometheus.
apiVersion: v2
name: capve
description: A Cluster API infrastructure provider for Proxmox VE
type: application
