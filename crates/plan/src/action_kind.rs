//! The words and reasons that go with each kind of action, and with Proxmox's errors.

use capve_proxmox_types::{Error, ErrorKind, NodeName};

use crate::{ActionKind, Problem, Reason};

/// How one purpose is reported.
struct Wording {
    label: &'static str,
    doing: &'static str,
    under_way: Reason,
    failed: Reason,
}

impl ActionKind {
    fn wording(self) -> Wording {
        use Reason::{
            CloneFailed, Cloning, ConfigurationFailed, Configuring, Deleting, DeletionFailed,
            Migrating, MigrationFailed, SeedFailed, StartFailed, Starting,
        };
        let (label, doing, under_way, failed) = match self {
            Self::Clone => ("clone", "cloning the template", Cloning, CloneFailed),
            Self::JoinPool => (
                "join_pool",
                "adding the VM to its pool",
                Configuring,
                ConfigurationFailed,
            ),
            Self::Configure => (
                "configure",
                "configuring the VM",
                Configuring,
                ConfigurationFailed,
            ),
            Self::Migrate => (
                "migrate",
                "moving the VM to its host",
                Migrating,
                MigrationFailed,
            ),
            Self::AddDisks => (
                "add_disks",
                "allocating the data disks",
                Configuring,
                ConfigurationFailed,
            ),
            Self::Resize => (
                "resize",
                "growing the boot disk",
                Configuring,
                ConfigurationFailed,
            ),
            Self::Upload => ("upload", "uploading the seed ISO", Configuring, SeedFailed),
            Self::Attach => ("attach", "attaching the seed ISO", Configuring, SeedFailed),
            Self::ReplaceCloudInit => (
                "replace_cloud_init",
                "replacing the template's cloud-init drive",
                Configuring,
                SeedFailed,
            ),
            Self::BootOrder => (
                "boot_order",
                "setting the boot order",
                Configuring,
                ConfigurationFailed,
            ),
            Self::Start => ("start", "starting the VM", Starting, StartFailed),
            Self::Autostart => (
                "autostart",
                "turning on start at host boot",
                Configuring,
                ConfigurationFailed,
            ),
            Self::Eject => ("eject", "taking out the seed ISO", Configuring, SeedFailed),
            Self::ConfineHa => (
                "confine_ha",
                "confining HA to the allowed hosts",
                Configuring,
                ConfigurationFailed,
            ),
            Self::RegisterHa => (
                "register_ha",
                "registering the VM with HA",
                Configuring,
                ConfigurationFailed,
            ),
            Self::Unprotect => (
                "unprotect",
                "clearing the VM's protection",
                Deleting,
                DeletionFailed,
            ),
            Self::Download => (
                "download",
                "downloading the image",
                Reason::Downloading,
                Reason::DownloadFailed,
            ),
            Self::Import => (
                "import",
                "importing the image",
                Reason::Importing,
                Reason::ImportFailed,
            ),
            Self::MakeTemplate => (
                "make_template",
                "making a template of the image",
                Reason::Importing,
                Reason::ImportFailed,
            ),
            Self::Stop => ("stop", "stopping the VM", Deleting, DeletionFailed),
            Self::Destroy => ("destroy", "destroying the VM", Deleting, DeletionFailed),
            Self::DeleteSeed => (
                "delete_seed",
                "deleting the seed ISO or download",
                Deleting,
                DeletionFailed,
            ),
            Self::DeleteDisk => (
                "delete_disk",
                "deleting a disk that outlived the VM",
                Deleting,
                DeletionFailed,
            ),
            Self::UnconfineHa => (
                "unconfine_ha",
                "removing the VM's HA group or rule",
                Deleting,
                DeletionFailed,
            ),
            Self::Mark => (
                "mark",
                "writing the VM's notes and tag",
                Configuring,
                Reason::MarkFailed,
            ),
            Self::RemoveHa => (
                "remove_ha",
                "taking the VM out of HA",
                Deleting,
                DeletionFailed,
            ),
            Self::RemoveReplication => (
                "remove_replication",
                "removing the VM's replication job and its replicas",
                Deleting,
                DeletionFailed,
            ),
            Self::ListDisks => (
                "list_disks",
                "listing the VM's disks",
                Configuring,
                Reason::ProxmoxError,
            ),
            Self::ListUnfreed => (
                "list_unfreed",
                "reading what the VM's destroy left",
                Deleting,
                Reason::ProxmoxError,
            ),
            Self::ListSeeds => (
                "list_seeds",
                "looking for seed ISOs",
                Deleting,
                Reason::ProxmoxError,
            ),
        };
        Wording {
            label,
            doing,
            under_way,
            failed,
        }
    }

    /// The name in metrics and logs.
    pub fn label(self) -> &'static str {
        self.wording().label
    }

    /// Whether a request that lands late would leave something behind.
    pub fn makes_something(self) -> bool {
        matches!(
            self,
            Self::Clone | Self::Upload | Self::ConfineHa | Self::Download | Self::Import
        )
    }

    /// Whether a request that lands late would hit whatever has the VMID by then. Changes of the
    /// config carry a digest, and cannot.
    pub fn goes_by_vmid(self) -> bool {
        matches!(
            self,
            Self::JoinPool
                | Self::Migrate
                | Self::Start
                | Self::Stop
                | Self::Destroy
                | Self::DeleteDisk
                | Self::ReplaceCloudInit
                | Self::ConfineHa
                | Self::RegisterHa
                | Self::RemoveHa
                | Self::RemoveReplication
                | Self::MakeTemplate
        )
    }

    /// Whether the next try will most likely fail too, after fetching a whole image.
    pub fn fails_dearly(self, error: &Error) -> bool {
        match (self, error.kind()) {
            (Self::Download, ErrorKind::ChecksumMismatch) => true,
            (Self::Import, _) if matches!(error.status(), Some(400 | 403)) => true,
            // Only a task has no HTTP status.
            (Self::Download | Self::Import, ErrorKind::Other) => error.status().is_none(),
            _ => false,
        }
    }

    pub fn under_way(self) -> Problem {
        let wording = self.wording();
        Problem::new(wording.under_way, wording.doing)
    }

    pub fn failure(self, error: &Error) -> Problem {
        let wording = self.wording();
        let (reason, advice) =
            cause(error).unwrap_or((wording.failed, "capve keeps trying".into()));
        Problem::new(
            reason,
            format!("{} failed: {error}; {advice}", wording.doing),
        )
    }
}

/// A read that failed.
pub fn diagnose(error: &Error) -> Problem {
    let (reason, advice) =
        cause(error).unwrap_or((Reason::ProxmoxError, "capve keeps trying".into()));
    Problem::new(reason, format!("{error}; {advice}"))
}

pub fn host_down(host: &NodeName) -> Problem {
    Problem::new(
        Reason::HostUnreachable,
        format!("the host {host} is unreachable; capve goes on when it returns"),
    )
}

/// The errors that mean the same whatever was asked.
fn cause(error: &Error) -> Option<(Reason, String)> {
    let (reason, advice) = match error.kind() {
        ErrorKind::Unauthorized => (
            Reason::Unauthorized,
            "check the token's ID and secret, and that it has not expired",
        ),
        ErrorKind::Forbidden { .. } => (
            Reason::MissingPrivilege,
            "grant that to the token and to its user",
        ),
        ErrorKind::Tls { .. } => (
            Reason::UntrustedCertificate,
            "change the credentials accordingly",
        ),
        ErrorKind::Unreachable => (
            Reason::ProxmoxUnreachable,
            "check the URL, and that Proxmox is up",
        ),
        ErrorKind::HostUnreachable => (
            Reason::HostUnreachable,
            "capve goes on when the host returns",
        ),
        ErrorKind::NoQuorum => (
            Reason::NoQuorum,
            "capve goes on when the Proxmox cluster has quorum again",
        ),
        ErrorKind::CloudInitVolumeExists => (
            Reason::VmIdUnavailable,
            "an earlier guest left that volume: remove it with `pvesm free`. capve tries another VMID if it may",
        ),
        ErrorKind::WrongCluster => {
            let annotation = capve_api::names::PROXMOX_CLUSTER_ANNOTATION;
            let advice = format!(
                "correct the URL, or if the cluster was renamed or its certificate authority regenerated, remove the ProxmoxCluster's annotation {annotation}"
            );
            return Some((Reason::WrongProxmoxCluster, advice));
        }
        _ => return None,
    };
    Some((reason, advice.into()))
}
