//! The kinds of action, and the words and reasons that go with them and with Proxmox's errors.

use capve_proxmox_types::{Error, ErrorKind, NodeName};

use crate::{Problem, Reason};

/// What an action is for. Retries, messages and metrics go by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ActionKind {
    Clone,
    JoinPool,
    Configure,
    Migrate,
    AddDisks,
    Resize,
    Upload,
    Attach,
    /// An attach that frees a volume, and so needs the storage's lock.
    ReplaceCloudInit,
    BootOrder,
    Start,
    Autostart,
    Eject,
    ConfineHa,
    RegisterHa,
    Unprotect,
    Stop,
    Destroy,
    DeleteSeed,
    DeleteDisk,
    UnconfineHa,
    Download,
    Import,
    MakeTemplate,
    /// Writes the notes and the tag of a finished VM.
    Mark,
    RemoveHa,
    RemoveReplication,
    Shutdown,
    /// Writes edited tags, notes or start at host boot to a VM that has run.
    Edit,
    ChangePool,
    EditHa,
    Firewall,
    /// Migrates a VM that has run.
    Relocate,
    Separate,
    OfferSpare,
    /// The first write of a machine to a spare, which makes that its VM.
    TakeSpare,
    WithdrawSpare,
    /// Listings change nothing, but are retried and given up as actions are.
    ListDisks,
    ListSeeds,
    ListUnfreed,
}

impl ActionKind {
    /// The label, the reasons while it is under way and once it has failed, and what it is doing.
    #[rustfmt::skip]
    fn wording(self) -> (&'static str, Reason, Reason, &'static str) {
        use Reason::*;
        match self {
            Self::Clone             => ("clone",              Cloning,     CloneFailed,         "cloning the template"),
            Self::JoinPool          => ("join_pool",          Configuring, ConfigurationFailed, "adding the VM to its pool"),
            Self::Configure         => ("configure",          Configuring, ConfigurationFailed, "configuring the VM"),
            Self::Migrate           => ("migrate",            Migrating,   MigrationFailed,     "moving the VM to its host"),
            Self::AddDisks          => ("add_disks",          Configuring, ConfigurationFailed, "allocating the data disks"),
            Self::Resize            => ("resize",             Configuring, ConfigurationFailed, "growing the boot disk"),
            Self::Upload            => ("upload",             Configuring, SeedFailed,          "uploading the seed ISO"),
            Self::Attach            => ("attach",             Configuring, SeedFailed,          "attaching the seed ISO"),
            Self::ReplaceCloudInit  => ("replace_cloud_init", Configuring, SeedFailed,          "replacing the template's cloud-init drive"),
            Self::BootOrder         => ("boot_order",         Configuring, ConfigurationFailed, "setting the boot order"),
            Self::Start             => ("start",              Starting,    StartFailed,         "starting the VM"),
            Self::Autostart         => ("autostart",          Configuring, ConfigurationFailed, "turning on start at host boot"),
            Self::Eject             => ("eject",              Configuring, SeedFailed,          "taking out the seed ISO"),
            Self::ConfineHa         => ("confine_ha",         Configuring, ConfigurationFailed, "confining HA to the allowed hosts"),
            Self::RegisterHa        => ("register_ha",        Configuring, ConfigurationFailed, "registering the VM with HA"),
            Self::Edit              => ("edit",               Configuring, ConfigurationFailed, "changing the VM's tags, notes or start at host boot"),
            Self::ChangePool        => ("change_pool",        Configuring, ConfigurationFailed, "changing the VM's pool"),
            Self::EditHa            => ("edit_ha",            Configuring, ConfigurationFailed, "changing the VM's HA settings"),
            Self::Firewall          => ("firewall",           Configuring, ConfigurationFailed, "setting up the VM's firewall"),
            Self::Relocate          => ("relocate",           Migrating,   MigrationFailed,     "migrating the VM"),
            Self::Separate          => ("separate",           Configuring, ConfigurationFailed, "writing the HA rule that keeps the VM apart from its group"),
            Self::OfferSpare        => ("offer_spare",        Configuring, ConfigurationFailed, "putting the spare on offer"),
            Self::TakeSpare         => ("take_spare",         Configuring, ConfigurationFailed, "taking a spare VM"),
            Self::WithdrawSpare     => ("withdraw_spare",     Deleting,    DeletionFailed,      "withdrawing the spare"),
            Self::Unprotect         => ("unprotect",          Deleting,    DeletionFailed,      "clearing the VM's protection"),
            Self::Download          => ("download",           Downloading, DownloadFailed,      "downloading the image"),
            Self::Import            => ("import",             Importing,   ImportFailed,        "importing the image"),
            Self::MakeTemplate      => ("make_template",      Importing,   ImportFailed,        "making a template of the image"),
            Self::Shutdown          => ("shutdown",           Deleting,    DeletionFailed,      "shutting the guest down"),
            Self::Stop              => ("stop",               Deleting,    DeletionFailed,      "stopping the VM"),
            Self::Destroy           => ("destroy",            Deleting,    DeletionFailed,      "destroying the VM"),
            Self::DeleteSeed        => ("delete_seed",        Deleting,    DeletionFailed,      "deleting the seed ISO or download"),
            Self::DeleteDisk        => ("delete_disk",        Deleting,    DeletionFailed,      "deleting a disk that outlived the VM"),
            Self::UnconfineHa       => ("unconfine_ha",       Deleting,    DeletionFailed,      "removing the VM's HA group or rule"),
            Self::Mark              => ("mark",               Configuring, MarkFailed,          "writing the VM's notes and tag"),
            Self::RemoveHa          => ("remove_ha",          Deleting,    DeletionFailed,      "taking the VM out of HA"),
            Self::RemoveReplication => ("remove_replication", Deleting,    DeletionFailed,      "removing the VM's replication job and its replicas"),
            Self::ListDisks         => ("list_disks",         Configuring, ProxmoxError,        "listing the VM's disks"),
            Self::ListUnfreed       => ("list_unfreed",       Deleting,    ProxmoxError,        "reading what the VM's destroy left"),
            Self::ListSeeds         => ("list_seeds",         Deleting,    ProxmoxError,        "looking for seed ISOs"),
        }
    }

    /// The name in metrics and logs.
    pub fn label(self) -> &'static str {
        self.wording().0
    }

    /// Whether it needs a permit from a storage's queue.
    pub fn is_queued(self) -> bool {
        matches!(
            self,
            Self::Clone | Self::ReplaceCloudInit | Self::Destroy | Self::DeleteSeed
        )
    }

    /// Whether a request that lands late would leave something behind.
    pub fn makes_something(self) -> bool {
        matches!(
            self,
            Self::Clone
                | Self::TakeSpare
                | Self::Upload
                | Self::ConfineHa
                | Self::Download
                | Self::Import
        )
    }

    /// Whether a request that lands late would hit whatever has the VMID by then. Changes of the
    /// config carry a digest, and cannot.
    pub fn goes_by_vmid(self) -> bool {
        matches!(
            self,
            Self::JoinPool
                | Self::ChangePool
                | Self::Migrate
                | Self::Relocate
                | Self::Start
                | Self::Shutdown
                | Self::Stop
                | Self::Destroy
                | Self::DeleteDisk
                | Self::ReplaceCloudInit
                | Self::ConfineHa
                | Self::RegisterHa
                | Self::EditHa
                | Self::Firewall
                | Self::RemoveHa
                | Self::RemoveReplication
                | Self::MakeTemplate
        )
    }

    /// Whether the next try will most likely fail too, after fetching a whole image.
    pub fn is_costly_to_retry(self, error: &Error) -> bool {
        match (self, error.kind()) {
            (Self::Download, ErrorKind::ChecksumMismatch) => true,
            (Self::Import, _) if matches!(error.status(), Some(400 | 403)) => true,
            // Only a task has no HTTP status.
            (Self::Download | Self::Import, ErrorKind::Other) => error.status().is_none(),
            _ => false,
        }
    }

    pub fn under_way(self) -> Problem {
        let (_, under_way, _, doing) = self.wording();
        Problem::new(under_way, doing)
    }

    pub fn failure(self, error: &Error) -> Problem {
        let (_, _, failed, doing) = self.wording();
        let (reason, advice) = cause(error).unwrap_or((failed, "capve keeps trying".into()));
        Problem::new(reason, format!("{doing} failed: {error}; {advice}"))
    }
}

/// A read that failed.
pub fn diagnose(error: &Error) -> Problem {
    let (reason, advice) =
        cause(error).unwrap_or((Reason::ProxmoxError, "capve keeps trying".into()));
    Problem::new(reason, format!("asking Proxmox failed: {error}; {advice}"))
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
            use capve_api::names::{PROXMOX_CLUSTER_ANNOTATION, SITES_ANNOTATION};
            let advice = format!(
                "correct the URL, or if the cluster was renamed or its certificate authority regenerated, remove the ProxmoxCluster's annotation {PROXMOX_CLUSTER_ANNOTATION}; for a failure domain's credentials, their entry in {SITES_ANNOTATION}"
            );
            return Some((Reason::WrongProxmoxCluster, advice));
        }
        _ => return None,
    };
    Some((reason, advice.into()))
}
