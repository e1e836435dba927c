//! Tests of the library that need neither Kubernetes nor Proxmox.
#![cfg(test)]

mod k8s_errors;
