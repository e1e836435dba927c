//! What an endpoint shows about itself: its cluster, its host, and whether it has quorum.
//!
//! When corosync stops on a host, its cluster status goes on claiming quorum and its list of guests
//! is frozen. The HA status looks at the cluster file system instead, and tells the truth.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Client, Target, status};
use crate::{ClusterIdentity, Error, ErrorKind, NodeName, Result};

/// Reads still succeed without quorum, so with several endpoints each is asked again after this.
const VETTING_LIFETIME: Duration = Duration::from_secs(30);

/// For this long after a different host has answered, an endpoint counts as a load balancer.
const BALANCER_MEMORY: Duration = Duration::from_mins(10);

/// The hosts that have answered at a target.
#[derive(Default)]
pub(super) struct Hosts {
    latest: Option<NodeName>,
    changed: Option<Instant>,
}

impl Hosts {
    fn note(&mut self, host: Option<&NodeName>) {
        if self.latest.is_some() && self.latest.as_ref() != host {
            self.changed = Some(Instant::now());
        }
        self.latest = host.cloned();
    }

    pub fn vary(&self) -> bool {
        self.changed
            .is_some_and(|at| at.elapsed() < BALANCER_MEMORY)
    }

    /// The host that will answer next, if that is known.
    pub fn steady(&self) -> Option<NodeName> {
        self.latest.clone().filter(|_| !self.vary())
    }
}

/// The target showed the right identity.
#[derive(Clone, Copy)]
pub(super) struct Vetted {
    at: Instant,
    has_quorum: bool,
}

/// How well a target must show its quorum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    /// The cluster status says so.
    Claimed,
    /// And the HA status, if it can be read, agrees.
    Undisputed,
    /// Both say so.
    Confirmed,
}

impl Client {
    /// Which cluster this is: its names and its certificate authority, both from one endpoint.
    pub async fn identity(&self) -> Result<ClusterIdentity> {
        let request = &status::request();
        let ask = |target: Arc<Target>| async move {
            let status = self.attempt(&target, request, &status::read).await?;
            Ok(ClusterIdentity {
                authority: self.authority(&target).await?,
                ..status.identity()
            })
        };
        self.retrying(request.effect, || {
            self.fail_over(self.targets(), request, ask)
        })
        .await
    }

    /// A client that keeps to the endpoint that last showed the right identity, and does not ask it
    /// again. It is for a read that does not rest on quorum.
    pub fn as_last_vetted(&self) -> Option<Self> {
        let mut targets = self.targets().into_iter();
        let target = targets.find(|target| target.vetted.lock().is_some_and(|it| it.has_quorum))?;
        Some(Self {
            shared: self.shared.clone(),
            pinned: Some(target),
        })
    }

    /// `None` if asking again would not help, as behind a proxy that lets only some calls through.
    async fn authority(&self, target: &Target) -> Result<Option<String>> {
        let (request, read) = (status::authority_request(), status::read_authority);
        match self.attempt(target, &request, &read).await {
            Err(error) if matches!(error.status(), Some(300..=400 | 403..=405 | 501)) => Ok(None),
            outcome => outcome,
        }
    }

    /// Whether the target has quorum as far as is known, or why it must not be used.
    pub(super) async fn admit(&self, target: &Target) -> Result<bool> {
        let shared = &self.shared;
        if shared.cluster.is_none() || self.pinned.is_some() {
            return Ok(true);
        }
        let lifetime = shared.pace.scaled(VETTING_LIFETIME);
        let is_current = |v: &Vetted| !shared.has_alternatives || v.at.elapsed() < lifetime;
        let vetted = *target.vetted.lock();
        if let Some(vetted) = vetted.filter(is_current) {
            return Ok(vetted.has_quorum);
        }
        // A lone endpoint is used whatever it says.
        let evidence = match shared.has_alternatives {
            true => Evidence::Undisputed,
            false => Evidence::Claimed,
        };
        match self.vet(target, evidence).await {
            Err(error) if *error.kind() == ErrorKind::NoQuorum => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Asks the target afresh who it is, and fails unless it has quorum.
    pub(super) async fn vet(&self, target: &Target, evidence: Evidence) -> Result<()> {
        let request = status::request();
        let status = self.attempt(target, &request, &status::read).await?;
        let refusal = |kind, problem: &str| target.transport.failure(&request, kind, problem);
        if let Some(noted) = &self.shared.cluster {
            let mut found = status.identity();
            // Every poll comes here, so the authority is asked for only at first and after a failure.
            found.authority = match &noted.authority {
                Some(_) if target.vetted.lock().is_none() => self.authority(target).await?,
                shown_before => shown_before.clone(),
            };
            if let Some(mismatch) = noted.mismatch(&found) {
                self.distrust(target);
                target.hosts.lock().latest = None;
                return Err(refusal(ErrorKind::WrongCluster, &format!("it {mismatch}")));
            }
        }
        let host = status.local_host();
        target.hosts.lock().note(host);
        let host = host.map_or("this host", |host| host.as_str());
        let problem = if !status.quorate {
            Some(format!(
                "{host} has no quorum, so what it knows may be out of date"
            ))
        } else if status.name.is_some() && !self.upholds_claim(target, evidence).await? {
            Some(format!(
                "{host} has no quorum, though its cluster status claims it, so what it knows may \
                 be out of date. Run `systemctl status corosync` there"
            ))
        } else {
            None
        };
        *target.vetted.lock() = Some(Vetted {
            at: Instant::now(),
            has_quorum: problem.is_none(),
        });
        problem.map_or(Ok(()), |problem| {
            Err(refusal(ErrorKind::NoQuorum, &problem))
        })
    }

    async fn upholds_claim(&self, target: &Target, evidence: Evidence) -> Result<bool> {
        if evidence == Evidence::Claimed {
            return Ok(true);
        }
        let request = status::quorum_request();
        match self.attempt(target, &request, &status::read_quorum).await {
            Err(error) if evidence == Evidence::Undisputed && is_refusal(&error) => Ok(true),
            outcome => outcome,
        }
    }
}

/// Proxmox answered, for example that a file of HA's cannot be parsed.
fn is_refusal(error: &Error) -> bool {
    error.status().is_some() && !super::blames_endpoint(error)
}
