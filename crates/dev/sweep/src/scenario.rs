//! The Proxmox clusters and the manifests that the sweep runs.

use capve_sim::{Config, Download, Sim, TEMPLATE, Timings, Version, VmSpec};
use capve_testbed::{CLUSTER, kind, merged};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{day_two, tenant, twin};

pub const HOSTS: [&str; 3] = ["pve1", "pve2", "pve3"];
/// The Secret of the scenarios whose cluster has a `credentialsRef`.
pub const CREDENTIALS: &str = "credentials";
pub const IMAGE: &str = "image";
/// That of the neighbour, a running VM that is not capve's.
pub const FIRST_VMID: u32 = 100;
const FIRST_ADDRESS: usize = 10;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize,
)]
pub enum Scenario {
    /// Linked clones on shared storage, with a boot disk that grows.
    Linked,
    /// Full clones into a pool from a protected template with a cloud-init drive, a scrubbed seed,
    /// credentials in a Secret.
    Full,
    /// Local storage only, so each clone is migrated to its host.
    Migration,
    /// Two data disks, and a restart whenever the VM stops.
    Disks,
    /// HA groups, on Proxmox VE 8.
    HaGroups,
    /// HA rules, on Proxmox VE 9.
    HaRules,
    /// Empty hosts with local storage, and a ProxmoxImage that becomes a template on each.
    Image,
    /// The machines are on a failure domain's own site. The default site has the same names and VMIDs.
    Sites,
    /// A ProxmoxIdentity with no machine to spare, whose tenant first tries each fence.
    Tenant,
    /// VMs with a local disk, whose hosts are drained one after another.
    Drain,
    /// A firewall and enforced anti-affinity, a change of `machineDefaults`, and drains under HA.
    Edits,
    /// A warm pool, whose spares the machines take.
    Warm,
}

/// Offers a disk image to the simulator, and returns the ProxmoxImage that names it.
pub fn image(sim: &Sim) -> Value {
    let (url, content) = ("https://images.example/node.qcow2", "a disk");
    sim.add_download(url, Download::new(content));
    let spec = json!({
        "clusterName": CLUSTER,
        "url": url,
        "checksum": hex::encode(Sha256::digest(content)),
        "storage": "local-lvm",
        "vmIDRange": {"start": TEMPLATE, "end": TEMPLATE + 20},
    });
    kind::PROXMOX_IMAGE.object(IMAGE, json!({"spec": spec}))
}

/// It holds the neighbour, and `vmids` more.
pub fn vmid_range(vmids: usize) -> Value {
    json!({"start": FIRST_VMID, "end": FIRST_VMID as usize + vmids})
}

impl Scenario {
    pub fn proxmox(self, config: Config) -> Config {
        let timings = Timings {
            full_copy: 2.0,
            ..Timings::default()
        };
        let neighbour = || VmSpec::new(FIRST_VMID, "pve2", "ceph").running();
        let config = config.timings(timings).vm(neighbour());
        let template = |storage| VmSpec::template(TEMPLATE, "pve1", storage);
        match self {
            Self::Linked | Self::Disks | Self::HaRules | Self::Sites | Self::Drain | Self::Warm => {
                config
            }
            Self::Edits => day_two::configure(config),
            Self::Tenant => tenant::configure(config),
            Self::Full => {
                let guarded = template("ceph").set("protection", "1").set("onboot", "1");
                (config.cephfs().pool("k8s")).vm(guarded.set("ide2", "ceph:cloudinit"))
            }
            Self::Migration => config.vm(template("local-lvm")),
            Self::HaGroups => config.version(Version::Pve8),
            Self::Image => config.without_vms().vm(neighbour()),
        }
    }

    /// The range has no address beyond those of `machines`, so a new one must get one that was just
    /// released. A tenant has more, so that its limit is what holds it back.
    pub fn cluster(self, machines: usize) -> Value {
        let spare = match self {
            Self::Sites => twin::MACHINES.len(),
            Self::Tenant => 2,
            _ => 0,
        };
        let last = FIRST_ADDRESS + machines + spare - 1;
        let range = format!("192.0.2.{FIRST_ADDRESS}-192.0.2.{last}");
        let special = match self {
            Self::Full => json!({"seedStorage": "cephfs", "credentialsRef": {"name": CREDENTIALS}}),
            Self::Migration => json!({"allowedNodes": ["pve2", "pve3"]}),
            Self::Linked | Self::HaRules => json!({"abandonAfter": "30s"}),
            Self::Sites => twin::cluster(),
            Self::Tenant => tenant::cluster(),
            Self::Edits => day_two::defaults(false),
            Self::Disks | Self::HaGroups | Self::Image | Self::Drain | Self::Warm => json!({}),
        };
        merged(json!({"ipv4Config": {"addresses": [range]}}), &special)
    }

    pub fn machine(self, vmids: usize) -> Value {
        let mut spec = match self {
            Self::Linked | Self::Warm => {
                json!({"disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 20}}})
            }
            Self::Full => json!({"pool": "k8s", "seedPolicy": "Scrub"}),
            Self::Migration => json!({}),
            // The identity gives it its range.
            Self::Tenant => return json!({"full": false}),
            Self::Sites => twin::machine(),
            Self::Image => {
                json!({"sourceNode": null, "templateID": null, "imageRef": {"name": IMAGE}})
            }
            Self::Disks => json!({
                "restartPolicy": "Always",
                "disks": {"additionalVolumes": [
                    {"disk": "scsi1", "storage": "ceph", "sizeGb": 5},
                    {"disk": "scsi2", "storage": "local-lvm", "sizeGb": 5},
                ]},
            }),
            Self::Drain => json!({
                "restartPolicy": "Always",
                "disks": {"additionalVolumes": [{"disk": "scsi1", "storage": "local-lvm", "sizeGb": 1}]},
            }),
            Self::Edits => json!({"restartPolicy": "Always"}),
            Self::HaGroups | Self::HaRules => {
                json!({"highAvailability": {}, "restartPolicy": "Always"})
            }
        };

        spec["vmIDRange"] = vmid_range(vmids);
        spec["full"] = matches!(self, Self::Full | Self::Migration).into();
        spec
    }

    pub fn disks(self) -> usize {
        match self {
            Self::Disks => 3,
            Self::Drain => 2,
            _ => 1,
        }
    }

    pub fn uses_ha(self) -> bool {
        matches!(self, Self::HaGroups | Self::HaRules | Self::Edits)
    }

    pub fn restarts(self) -> bool {
        self.machine(0)["restartPolicy"] == "Always"
    }
}
