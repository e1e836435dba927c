//! Runs Kubernetes, Cluster API, the simulator and capve on one machine, without containers.
//!
//! A [`Bed`] is a management cluster. A [`World`] is one namespace of it with a simulated Proxmox
//! cluster and capve managers of its own. Tests at the bare level share a bed; a bed at the full
//! level runs only in a network namespace (see [`isolation`]).

mod bed;
mod client;
mod full;
pub mod isolation;
mod manager;
mod namespace;
mod object;
pub mod pki;
mod port;
pub mod programs;
pub mod relay;
mod sandbox;
mod servers;
mod stand_in;
mod webhooks;
mod world;

pub use bed::{Bed, KubeRequest, Level};
pub use client::{Access, Kube, Refusal};
pub use manager::Manager;
pub use namespace::Namespace;
pub use object::{CLUSTER_LABEL, Kind, Object, kind, merged, parse_yaml, read_yaml, yaml_stream};
pub use port::Port;
pub use sandbox::{Process, Sandbox};
pub use world::{
    CLUSTER, NewCluster, NewMachine, Setup, World, cluster_spec, create_maintenance, machine_spec,
};
