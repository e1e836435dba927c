//! What is set aside on a Proxmox cluster for machines that its resource list does not show yet.
