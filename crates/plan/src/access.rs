//! How a cluster reaches its sites, and which of them a VM is on.
//!
//! An access is one set of credentials that a cluster names. The site that each led to at first
//! contact is noted on the cluster, under the access's key, and a record holds that key. So a VM is
//! looked for only where it was made, whatever becomes of the failure domains.

use std::collections::BTreeMap;

use capve_api::names::SITES_ANNOTATION;
use capve_api::{
    FailureDomain, IdentityReference, ProxmoxCluster, ProxmoxClusterSpec, SecretReference,
};
use capve_proxmox_types::ClusterIdentity;

use crate::site::SiteId;
use crate::{Problem, Reason, Record};

/// Where credentials come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source<'a> {
    Manager,
    Secret(&'a SecretReference),
    Identity(&'a str),
}

impl<'a> Source<'a> {
    fn named(
        secret: &'a Option<SecretReference>,
        identity: &'a Option<IdentityReference>,
    ) -> Option<Self> {
        let identity = identity.as_ref().map(|one| Self::Identity(&one.name));
        identity.or(secret.as_ref().map(Self::Secret))
    }

    /// It is stored, so its form never changes.
    fn key(self) -> Option<String> {
        Some(match self {
            Self::Manager => return None,
            Self::Identity(name) => format!("identity/{name}"),
            Self::Secret(SecretReference { name, namespace }) => match namespace.as_deref() {
                None | Some("") => format!("secret/{name}"),
                Some(namespace) => format!("secret/{namespace}/{name}"),
            },
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Access<'a> {
    pub source: Source<'a>,
    /// `None` for the cluster's own credentials, which lead to its default site.
    pub key: Option<String>,
}

impl<'a> Access<'a> {
    pub fn default_of(cluster: &'a ProxmoxClusterSpec) -> Self {
        let source = Source::named(&cluster.credentials_ref, &cluster.identity_ref);
        Self {
            source: source.unwrap_or(Source::Manager),
            key: None,
        }
    }

    pub fn of_domain(cluster: &'a ProxmoxClusterSpec, domain: &'a FailureDomain) -> Self {
        let default = Self::default_of(cluster);
        match Source::named(&domain.credentials_ref, &domain.identity_ref) {
            Some(source) if source.key() != default.source.key() => Self {
                key: source.key(),
                source,
            },
            _ => default,
        }
    }

    /// Each access once, the default first.
    pub fn all(cluster: &'a ProxmoxClusterSpec) -> Vec<Self> {
        let mut all = vec![Self::default_of(cluster)];
        for domain in &cluster.failure_domains {
            let access = Self::of_domain(cluster, domain);
            if !all.iter().any(|known| known.key == access.key) {
                all.push(access);
            }
        }
        all
    }

    /// The access for a new VM in the failure domain of this name, or in none.
    pub fn for_new(cluster: &'a ProxmoxClusterSpec, domain: Option<&str>) -> Result<Self, Problem> {
        let Some(name) = domain else {
            return Ok(Self::default_of(cluster));
        };
        let domain = cluster.failure_domain(name).ok_or_else(|| {
            let message = format!(
                "there is no failure domain {name:?}: add it to the ProxmoxCluster's spec.failureDomains"
            );
            Problem::new(Reason::InvalidSpec, message)
        })?;
        Ok(Self::of_domain(cluster, domain))
    }

    /// The access for a VM that asks for `domain`. Once it has a record, that decides the site.
    pub fn for_vm(
        cluster: &'a ProxmoxCluster,
        record: Option<&Record>,
        domain: Option<&str>,
    ) -> Result<Self, Problem> {
        let asked = Self::for_new(&cluster.spec, domain);
        let Some(record) = record else {
            return asked;
        };
        let recorded = Self::for_record(cluster, record)?;
        let is_alias = |asked: &Self| {
            let sites = || asked.site(cluster).ok().zip(recorded.site(cluster).ok());
            asked.key != recorded.key && sites().is_some_and(|(one, other)| one.is(&other))
        };
        Ok(asked.ok().filter(is_alias).unwrap_or(recorded))
    }

    /// The access to the site of the record's VM. If the one that made it is gone, any will do that
    /// is known to lead to the same site.
    fn for_record(cluster: &'a ProxmoxCluster, record: &Record) -> Result<Self, Problem> {
        let all = Self::all(&cluster.spec);
        if let Some(own) = all.iter().find(|access| access.key == record.site) {
            return Ok(own.clone());
        }
        let key = record.site.as_deref().unwrap_or_default();
        let made_on = notes(cluster)?.remove(key).map(SiteId);
        let leads_there = |access: &Self| {
            let is_same = |noted: SiteId| made_on.as_ref().is_some_and(|site| site.is(&noted));
            access.site(cluster).is_ok_and(is_same)
        };
        all.into_iter().find(leads_there).ok_or_else(|| {
            let site = made_on.map_or_else(String::new, |site| format!(" on {}", site.0));
            let message = format!(
                "the VM was made{site} with the credentials {key}, and none of the ProxmoxCluster's lead there \
                 any more: give them to a failure domain again"
            );
            Problem::new(Reason::SiteRemoved, message)
        })
    }

    /// How status and messages call it.
    pub fn label(&self) -> &str {
        self.key.as_deref().unwrap_or("default")
    }

    pub fn identity(&self) -> Option<&'a str> {
        match self.source {
            Source::Identity(name) => Some(name),
            _ => None,
        }
    }

    pub fn domains(
        &self,
        cluster: &'a ProxmoxClusterSpec,
    ) -> impl Iterator<Item = &'a FailureDomain> {
        let is_own = |domain: &&FailureDomain| Access::of_domain(cluster, domain).key == self.key;
        cluster.failure_domains.iter().filter(is_own)
    }

    /// The site that it led to at first contact.
    pub fn site(&self, cluster: &ProxmoxCluster) -> Result<SiteId, Problem> {
        let Some(key) = &self.key else {
            return SiteId::noted(cluster);
        };
        notes(cluster)?.remove(key).map(SiteId).ok_or_else(|| {
            let message = format!(
                "the ProxmoxCluster has not reached Proxmox with {key} yet: see its conditions"
            );
            Problem::new(Reason::WaitingForClusterInfrastructure, message)
        })
    }

    /// What people call its site: the region, or else Proxmox's own name.
    pub fn site_name(&self, cluster: &'a ProxmoxCluster) -> Option<String> {
        let region = (self.domains(&cluster.spec)).find_map(|domain| domain.region.clone());
        region.or_else(|| Some(self.site(cluster).ok()?.name()))
    }

    /// Whether the cluster's status says that it works.
    pub fn is_available(&self, cluster: &ProxmoxCluster) -> bool {
        let Some(status) = &cluster.status else {
            return false;
        };
        let mut sites = status.sites.iter();
        match self.key {
            None => status.site.is_some(),
            Some(_) => sites
                .any(|site| site.credentials == self.label() && site.unavailable_since.is_none()),
        }
    }

    /// Whether the cluster's status says that it fails while another works.
    pub fn is_lost(&self, cluster: &ProxmoxCluster) -> bool {
        let sites = || cluster.status.iter().flat_map(|status| &status.sites);
        sites().any(|site| site.credentials == self.label() && site.unavailable_since.is_some())
            && sites().any(|site| site.unavailable_since.is_none())
    }
}

/// The sites of the failure domains' credentials, by key.
pub type SiteNotes = BTreeMap<String, ClusterIdentity>;

pub fn notes(cluster: &ProxmoxCluster) -> Result<SiteNotes, Problem> {
    let annotations = cluster.metadata.annotations.as_ref();
    let Some(text) = annotations.and_then(|all| all.get(SITES_ANNOTATION)) else {
        return Ok(SiteNotes::new());
    };
    serde_json::from_str(text).map_err(|error| {
        let message = format!(
            "the ProxmoxCluster's annotation {SITES_ANNOTATION} is damaged ({error}): remove it"
        );
        Problem::new(Reason::WrongProxmoxCluster, message)
    })
}
