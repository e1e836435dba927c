//! Runs Kubernetes, Cluster API, the simulator and capve on one machine.
