//! The disk, kernel and initrd that every guest boots. `image/build` makes them.
//!
//! The cache entry is named after that script and kube-vip's version, so a change builds a new image.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use capve_testbed::programs::{self, KUBERNETES_VERSION};
use sha2::{Digest, Sha256};

/// The repository of the container images that are loaded in the guest.
pub(crate) const REPOSITORY: &str = "localhost/kubernetes";

/// A built image.
#[derive(Clone)]
pub struct Image {
    pub(crate) disk: PathBuf,
    pub(crate) kernel: PathBuf,
    pub(crate) initrd: PathBuf,
    /// The tag of etcd's container image.
    pub(crate) etcd_version: String,
}

impl Image {
    /// Takes the image from the cache. Building it needs root and the network, and blocks for
    /// minutes.
    pub fn find() -> Result<Self> {
        ensure!(
            cfg!(all(target_os = "linux", target_arch = "x86_64")),
            "real guests need Linux on x86-64"
        );
        let script = programs::repository().join("crates/dev/guest/image/build");
        let digest = Sha256::new_with_prefix(fs::read(&script)?)
            .chain_update(include_str!("../kube-vip/go.mod"))
            .finalize();
        let digest = hex::encode(digest);
        let name = format!("guest-{KUBERNETES_VERSION}-{digest:.12}");
        let dir = programs::cached(&name, |dir| {
            programs::require("mmdebstrap", "install it, to build the guest image")?;
            programs::require("go", "install Go, to build kube-vip")?;
            ensure!(
                nix::unistd::geteuid().is_root(),
                "building the guest image needs root"
            );
            let kubernetes = programs::conda_environment()?.join("bin");
            eprintln!("Building the guest image. This happens once, and takes some minutes");
            let mut build = Command::new(&script);
            build.arg(dir).arg(kubernetes).arg(KUBERNETES_VERSION);
            ensure!(build.status()?.success(), "the guest image did not build");
            Ok(())
        })?;
        Ok(Self {
            disk: dir.join("disk.raw"),
            kernel: dir.join("vmlinuz"),
            initrd: dir.join("initrd"),
            etcd_version: fs::read_to_string(dir.join("etcd-version"))?.trim().into(),
        })
    }
}
