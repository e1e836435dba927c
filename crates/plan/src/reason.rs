//! The reasons that conditions carry.
//!
//! People alert on these names, so a released one is never renamed or removed.
//! Each has a row in `docs/troubleshooting.md`.

use std::fmt;

macro_rules! reasons {
    ($($name:ident,)*) => {
        /// Why a condition has its status.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Reason {
            $($name,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Reason::$name => stringify!($name),)*
                }
            }
        }
    };
}

reasons! {
    // All is well.
    Ready,
    Provisioned,
    Available,
    Paused,
    NotPaused,
    SeedEjected,
    SeedScrubbed,
    SeedKept,
    Registered,
    AddressesLearnt,
    Filtering,
    Enforced,
    Drained,

    // The manifest, or what Cluster API has yet to supply.
    InvalidSpec,
    WaitingForOwner,
    WaitingForClusterInfrastructure,
    WaitingForBootstrapData,
    InvalidBootstrapData,
    WaitingForEndpoint,
    UnknownHost,
    RangesOverlap,
    AddressesOutsideRanges,
    CopiedObject,
    OwnerUnproven,
    OrphanedVms,
    UnreadableRecord,

    // What a ProxmoxIdentity allows.
    NotAllowed,
    LimitReached,
    WithinLimits,

    // Reaching Proxmox.
    InvalidCredentials,
    Unauthorized,
    MissingPrivilege,
    UntrustedCertificate,
    ProxmoxUnreachable,
    WrongProxmoxCluster,
    SiteRemoved,
    NoQuorum,
    HostUnreachable,
    ProxmoxError,

    // Before the clone.
    TemplateNotFound,
    TemplateAmbiguous,
    TemplateUnsuitable,
    NotBootable,
    NoHostFits,
    NotChecked,
    NotATemplate,
    InheritedDevice,
    VersionMismatch,
    VmIdUnavailable,
    WaitingForAddress,
    AddressesExhausted,
    WaitingForStorage,

    // Making the VM.
    Cloning,
    CloneFailed,
    Migrating,
    MigrationFailed,
    Configuring,
    ConfigurationFailed,
    SeedFailed,
    Starting,
    StartFailed,
    VmLocked,
    StaleLock,
    SecurityGroupNotFound,
    FirewallDisabled,

    // A VM that has run.
    VmStopped,
    VmLost,
    WaitingForNode,
    NodeLate,
    ProviderIdMismatch,
    WaitingForGuestAgent,
    LocalDisks,
    LocalSeed,
    SettingsIgnored,
    MarkFailed,
    OutsideAllowedHosts,
    AntiAffinityBroken,
    NoSpareHost,
    WaitingToMigrate,
    CannotMigrate,

    // The maintenance of a host.
    Cordoned,
    Draining,
    DrainBlocked,
    Returning,

    // Images.
    WaitingForImage,
    Downloading,
    DownloadFailed,
    Importing,
    ImportFailed,
    ProxmoxTooOld,
    InUse,

    // The end.
    Deleting,
    DeletionFailed,
    LeftBehind,

    // Any step.
    TaskWarning,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Reason {
    /// Whether this is an ordinary step of a machine's life, which calls for nobody's attention.
    pub fn is_progress(self) -> bool {
        matches!(
            self,
            Reason::WaitingForOwner
                | Reason::WaitingForClusterInfrastructure
                | Reason::WaitingForBootstrapData
                | Reason::WaitingForAddress
                | Reason::WaitingForStorage
                | Reason::WaitingForImage
                | Reason::Downloading
                | Reason::Importing
                | Reason::Cloning
                | Reason::WaitingToMigrate
                | Reason::Migrating
                | Reason::Configuring
                | Reason::Starting
                | Reason::Deleting
        )
    }

    /// Whether this says that the object has not shown its VM to be its own.
    pub fn denies_ownership(self) -> bool {
        matches!(self, Reason::CopiedObject | Reason::OwnerUnproven)
    }

    /// Whether this says that the truth cannot be seen, rather than that it is bad.
    ///
    /// Such a condition is `Unknown`, so that an outage of the Proxmox API does not
    /// make a health check replace every machine.
    pub fn hides_the_truth(self) -> bool {
        matches!(
            self,
            Reason::InvalidCredentials
                | Reason::Unauthorized
                | Reason::MissingPrivilege
                | Reason::UntrustedCertificate
                | Reason::ProxmoxUnreachable
                | Reason::WrongProxmoxCluster
                | Reason::SiteRemoved
                | Reason::NoQuorum
                | Reason::HostUnreachable
                | Reason::ProxmoxError
        )
    }
}

/// What stands in the way, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}
