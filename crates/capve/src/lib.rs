//! A Cluster API infrastructure provider for Proxmox VE.
