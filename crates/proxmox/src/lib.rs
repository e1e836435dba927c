//! A typed Proxmox VE client and the grammars of its values.
