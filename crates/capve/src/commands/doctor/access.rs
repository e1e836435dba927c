//! First contact with Proxmox: each URL, its certificate, the token, the version and quorum.
//!
//! The token goes only to an endpoint that the user's settings trust. After that, the doctor goes
//! on even where the controller would stop, so that one fault does not hide the next.

use std::collections::BTreeSet;
use std::sync::Arc;

use capve_plan::{Host, Inventory, Problem, Reason, diagnose};
use capve_proxmox::{
    Client, ClusterIdentity, ClusterStatus, Endpoint, Error, ErrorKind, NodeName, Permissions,
    Settings, Trust, Version,
};
use futures::future::join_all;

use super::report::{Check, Finding, Report};
use capve_engine::Clock;
use capve_engine::{Connection, Subscribers};
use capve_plan::site::SiteId;

/// A Proxmox cluster that answers, and what it shows the token.
pub struct Site {
    pub connection: Connection,
    pub inventory: Arc<Inventory>,
    pub permissions: Permissions,
    pub version: Version,
    pub token: String,
    /// The hosts that the URLs lead to.
    pub endpoint_hosts: BTreeSet<NodeName>,
}

impl Site {
    pub fn online_hosts(&self) -> impl Iterator<Item = (&NodeName, &Host)> {
        (self.inventory.hosts.iter()).filter(|(_, host)| host.is_online())
    }

    pub fn host_names(&self) -> Vec<String> {
        Vec::from_iter(self.inventory.hosts.keys().map(ToString::to_string))
    }

    /// The inventory to plan with. A host whose capacity the token may not see is taken to have
    /// enough, or the missing privilege would be reported again as a lack of memory.
    pub fn sized_inventory(&self) -> Arc<Inventory> {
        let mut inventory = Inventory::clone(&self.inventory);
        for host in inventory.hosts.values_mut().filter(|host| host.cpus == 0) {
            (host.cpus, host.memory_mib) = (u32::MAX.into(), u32::MAX.into());
        }
        Arc::new(inventory)
    }
}

struct Answer {
    endpoint: Endpoint,
    version: Version,
    /// Unknown without `Sys.Audit`.
    status: Option<(ClusterStatus, ClusterIdentity)>,
    /// Why the client does not trust this host, although it claims to have quorum.
    distrust: Option<Error>,
}

/// What one URL showed.
#[derive(Default)]
struct Probe {
    findings: Vec<Finding>,
    fingerprint: Option<String>,
    /// A finding whose fix is to pin the certificate, and the first words of that fix.
    unpinned: Option<(Finding, &'static str)>,
    answer: Option<Answer>,
}

/// Turns a comma-separated list of fingerprints into advice on how to pin them.
pub type PinAdvice<'a> = &'a (dyn Fn(&str) -> String + Sync);

pub async fn reach(
    mut settings: Settings,
    pin_advice: PinAdvice<'_>,
    clock: Clock,
    report: &mut Report,
) -> Option<Site> {
    settings.time_scale = clock.scale();
    let endpoints = settings.endpoints.iter();
    let probes = join_all(endpoints.map(|endpoint| probe(&settings, endpoint))).await;
    let pin = pin_advice(&pins(&settings.tls, &probes));
    let mut answers = Vec::new();
    for probe in probes {
        if let Some((finding, first)) = probe.unpinned {
            report.add(finding.fix(format!("{first} {pin}")));
        }
        report.findings.extend(probe.findings);
        answers.extend(probe.answer);
    }
    let first = answers.first()?;
    let version = first.version;
    let identity = first.status.clone().map(|(_, identity)| identity);
    report.add(judge_version(version));
    answers.retain(|answer| {
        let Some(((status, found), identity)) = answer.status.as_ref().zip(identity.as_ref())
        else {
            return true;
        };
        let problem = |reason, message| {
            Check::Quorum
                .problem(&answer.endpoint, message)
                .reason(reason)
        };
        report.add(if let Some(message) = identity.mismatch(found) {
            problem(Reason::WrongProxmoxCluster, message).fix("list the hosts of one cluster only")
        } else if !status.quorate {
            let host = status.local_host().map_or("this host", NodeName::as_str);
            let message = format!("{identity} has no quorum, as {host} sees it");
            let fix = "bring back more than half of the hosts; `pvecm status` shows the votes";
            problem(Reason::NoQuorum, message).fix(fix)
        } else if let Some(error) = &answer.distrust {
            Check::Quorum.of(&answer.endpoint, &diagnose(error))
        } else {
            Check::Quorum.ok(&answer.endpoint, format!("{identity} has quorum"))
        });
        identity.is_same_cluster(found)
    });
    let statuses = answers.iter().filter_map(|answer| answer.status.as_ref());
    let endpoint_hosts = statuses.flat_map(|it| it.0.local_host().cloned()).collect();
    settings.endpoints = answers.into_iter().map(|answer| answer.endpoint).collect();

    let token = settings.token.id().to_owned();
    let site = async {
        let connection =
            Connection::open(settings, identity.as_ref(), clock, Subscribers::default())?;
        let client = &connection.client;
        let read = tokio::try_join!(client.permissions(None), client.resources());
        let (permissions, resources) = read.map_err(|error| diagnose(&error))?;
        let name = identity
            .clone()
            .map(|identity| SiteId(identity).name())
            .unwrap_or_default();
        let mut inventory = Inventory::new(&name, resources);
        inventory.restrict_to(&permissions);
        let inventory = Arc::new(inventory);
        Ok(Site {
            connection,
            inventory,
            permissions,
            version,
            token: token.clone(),
            endpoint_hosts,
        })
    };
    let failed = |problem: Problem| report.add(Check::Credentials.of(&token, &problem));
    site.await.map_err(failed).ok()
}

/// Pinning replaces all other trust, so the list includes the certificates that are trusted now.
fn pins(trust: &Trust, probes: &[Probe]) -> String {
    let pinned = match trust {
        Trust::Fingerprint(list) => list.as_str(),
        _ => "",
    };
    let pinned = pinned.split(|c: char| !c.is_ascii_hexdigit() && c != ':');
    let seen = probes.iter().flat_map(|probe| probe.fingerprint.as_deref());
    let mut listed = BTreeSet::new();
    let pins = pinned
        .chain(seen)
        .filter(|pin| !pin.is_empty() && listed.insert(pin.replace(':', "").to_lowercase()));
    Vec::from_iter(pins).join(",")
}

async fn probe(settings: &Settings, endpoint: &Endpoint) -> Probe {
    let client = |tls| {
        let endpoints = vec![endpoint.clone()];
        Client::new(Settings {
            endpoints,
            tls,
            ..settings.clone()
        })
    };
    let mut probe = Probe::default();
    let findings = &mut probe.findings;
    let trusting = match client(settings.tls.clone()) {
        Ok(client) => client,
        Err(error) => {
            findings.push(Check::Credentials.problem("settings", error));
            return probe;
        }
    };
    let version = trusting.version().await;
    if let Err(error) = &version {
        if let Some(fingerprint) = fingerprint_in(error) {
            let first = "compare each fingerprint with `pvenode cert info` on its host, then";
            probe.fingerprint = Some(fingerprint.into());
            probe.unpinned = Some((failure(Check::Tls, endpoint, error), first));
            return probe;
        }
        if *error.kind() == ErrorKind::Unreachable {
            findings.push(failure(Check::Credentials, endpoint, error));
            return probe;
        }
    }

    if endpoint.is_plain_http() {
        let finding = Check::Tls.warning(endpoint, "the token travels unencrypted");
        findings.push(finding.fix("use https"));
    } else if let Ok(refusing) = client(Trust::Fingerprint("00".repeat(32))) {
        // No certificate has that fingerprint, and the refusal tells the real one.
        let refusal = refusing.version().await.err();
        probe.fingerprint = refusal.as_ref().and_then(fingerprint_in).map(String::from);
    }
    match (&probe.fingerprint, &settings.tls) {
        (None, _) => {}
        (Some(fingerprint), Trust::Insecure) => {
            let message =
                format!("the certificate is not verified; it has the fingerprint {fingerprint}");
            let finding = Check::Tls.warning(endpoint, message);
            probe.unpinned = Some((finding, "drop the setting insecure, and"));
        }
        (Some(fingerprint), _) => {
            findings.push(Check::Tls.ok(endpoint, format!("trusted; fingerprint {fingerprint}")));
        }
    }
    let version = match version {
        Ok(version) => version,
        Err(error) => {
            findings.push(failure(Check::Credentials, endpoint, &error));
            return probe;
        }
    };
    let accepted = format!("accepts the token {}", settings.token.id());
    findings.push(Check::Credentials.ok(endpoint, accepted));
    let status = tokio::try_join!(trusting.cluster_status(), trusting.identity());
    let status = status.map_err(|error| {
        findings.push(match error.kind() {
            ErrorKind::Forbidden { .. } => {
                Check::Quorum.warning(endpoint, "cannot be seen without Sys.Audit")
            }
            _ => failure(Check::Quorum, endpoint, &error),
        });
    });
    let distrust = match &status {
        Ok((status, _)) if status.quorate => trusting.trusted().await.err(),
        _ => None,
    };
    probe.answer = Some(Answer {
        endpoint: endpoint.clone(),
        version,
        status: status.ok(),
        distrust,
    });
    probe
}

fn fingerprint_in(error: &Error) -> Option<&str> {
    match error.kind() {
        ErrorKind::Tls { fingerprint } => Some(fingerprint),
        _ => None,
    }
}

fn failure(check: Check, endpoint: &Endpoint, error: &Error) -> Finding {
    let problem = diagnose(error);
    if problem.reason != Reason::ProxmoxError {
        return check.of(endpoint, &problem);
    }
    let finding = check.problem(endpoint, error).reason(problem.reason);
    finding.fix("check that the URL leads to the Proxmox API, usually on port 8006")
}

fn judge_version(version: Version) -> Finding {
    let subject = format!("Proxmox VE {version}");
    match version.major {
        8 | 9 => Check::Version.ok(subject, "is supported"),
        major => Check::Version
            .problem(subject, "is not supported: capve is made for 8 and 9")
            .warning_if(major > 9),
    }
}
