//! The Kubernetes types of capve.
