//! First contact with Proxmox: each URL, its certificate, the token, the version and quorum.
//!
//! The token goes only to an endpoint that the user's settings trust. Past that, the doctor reads
//! on where the controller would stop, so that one fault does not hide the next.

use std::sync::Arc;

use capve_plan::{Inventory, Problem, Reason, diagnose};
use capve_proxmox::{
    Client, ClusterStatus, Endpoint, Error, ErrorKind, Permissions, Settings, Trust, Version,
};
use futures::future::join_all;

use super::report::{Check, Finding, Level, Report};
use crate::clock::Clock;
use crate::connection::{self, Connection, Subscribers};

/// A Proxmox cluster that answers, and what it shows the token.
pub struct Site {
    pub connection: Connection,
    pub inventory: Arc<Inventory>,
    pub permissions: Permissions,
    pub version: Version,
    pub token: String,
}

impl Site {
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
    status: Option<ClusterStatus>,
}

/// Words the way to trust a certificate, given its fingerprint.
pub type Pinning<'a> = &'a (dyn Fn(&str) -> String + Sync);

pub async fn reach(
    mut settings: Settings,
    pinning: Pinning<'_>,
    clock: Clock,
    report: &mut Report,
) -> Option<Site> {
    settings.time_scale = clock.scale();
    let probes = settings
        .endpoints
        .iter()
        .map(|endpoint| probe(&settings, endpoint, pinning));
    let mut answers = Vec::new();
    for (findings, answer) in join_all(probes).await {
        findings.into_iter().for_each(|finding| report.add(finding));
        answers.extend(answer);
    }
    let first = answers.first()?;
    let (version, identity) = (
        first.version,
        first.status.as_ref().map(ClusterStatus::identity),
    );
    report.add(judge_version(version));
    answers.retain(
        |Answer {
             endpoint, status, ..
         }| {
            let Some((status, identity)) = status.as_ref().zip(identity.as_ref()) else {
                return true;
            };
            let is_same = identity.is_same_cluster(&status.identity());
            report.add(match (is_same, status.quorate) {
                (true, true) => Check::Quorum.ok(endpoint, format!("{identity} has quorum")),
                (true, false) => {
                    let problem =
                        Problem::new(Reason::NoQuorum, format!("{identity} has no quorum"));
                    let fix =
                        "bring back more than half of the hosts; `pvecm status` shows the votes";
                    Check::Quorum.of(endpoint, &problem).fix(fix)
                }
                (false, _) => {
                    let message = format!("leads to {}, not to {identity}", status.identity());
                    let problem = Problem::new(Reason::WrongProxmoxCluster, message);
                    Check::Quorum
                        .of(endpoint, &problem)
                        .fix("list the hosts of one cluster only")
                }
            });
            is_same
        },
    );
    settings.endpoints = answers.into_iter().map(|answer| answer.endpoint).collect();

    let token = settings.token.id().to_owned();
    let site = async {
        let connection =
            Connection::open(settings, identity.as_ref(), clock, Subscribers::default())?;
        let client = &connection.client;
        let read = tokio::try_join!(client.permissions(None), client.resources());
        let (permissions, resources) = read.map_err(|error| diagnose(&error))?;
        let name = identity.as_ref().map(connection::site).unwrap_or_default();
        let mut inventory = Inventory::new(&name, resources);
        inventory.restrict_to(&permissions);
        let inventory = Arc::new(inventory);
        Ok(Site {
            connection,
            inventory,
            permissions,
            version,
            token: token.clone(),
        })
    };
    let failed = |problem: Problem| report.add(Check::Credentials.of(&token, &problem));
    site.await.map_err(failed).ok()
}

async fn probe(
    settings: &Settings,
    endpoint: &Endpoint,
    pinning: Pinning<'_>,
) -> (Vec<Finding>, Option<Answer>) {
    let client = |tls| {
        let endpoints = vec![endpoint.clone()];
        Client::new(Settings {
            endpoints,
            tls,
            ..settings.clone()
        })
    };
    let trusting = match client(settings.tls.clone()) {
        Ok(client) => client,
        Err(error) => return (vec![Check::Credentials.problem("settings", error)], None),
    };
    let version = trusting.version().await;
    if let Err(error) = &version {
        if let Some(fingerprint) = fingerprint_in(error) {
            let fix = format!(
                "compare the fingerprint with `pvenode cert info` on the host, then {}",
                pinning(fingerprint)
            );
            return (vec![failure(Check::Tls, endpoint, error).fix(fix)], None);
        }
        if *error.kind() == ErrorKind::Unreachable {
            return (vec![failure(Check::Credentials, endpoint, error)], None);
        }
    }

    let mut findings = Vec::new();
    if endpoint.is_plain_http() {
        let finding = Check::Tls.warning(endpoint, "the token travels unencrypted");
        findings.push(finding.fix("use https"));
    } else if let Ok(refusing) = client(Trust::Fingerprint("00".repeat(32))) {
        // No certificate has that fingerprint, and the refusal tells the real one.
        let refusal = refusing.version().await.err();
        let fingerprint = refusal.as_ref().and_then(fingerprint_in);
        findings.extend(fingerprint.map(|fingerprint| {
            match settings.tls {
                Trust::Insecure => Check::Tls
                    .warning(
                        endpoint,
                        format!(
                            "the certificate is not verified; it has the fingerprint {fingerprint}"
                        ),
                    )
                    .fix(format!(
                        "drop the setting insecure, and {}",
                        pinning(fingerprint)
                    )),
                _ => Check::Tls.ok(endpoint, format!("trusted; fingerprint {fingerprint}")),
            }
        }));
    }
    let version = match version {
        Ok(version) => version,
        Err(error) => {
            findings.push(failure(Check::Credentials, endpoint, &error));
            return (findings, None);
        }
    };
    let accepted = format!("accepts the token {}", settings.token.id());
    findings.push(Check::Credentials.ok(endpoint, accepted));
    let status = trusting.cluster_status().await.map_err(|error| {
        findings.push(match error.kind() {
            ErrorKind::Forbidden { .. } => {
                Check::Quorum.warning(endpoint, "cannot be seen without Sys.Audit")
            }
            _ => failure(Check::Quorum, endpoint, &error),
        });
    });
    let (endpoint, status) = (endpoint.clone(), status.ok());
    (
        findings,
        Some(Answer {
            endpoint,
            version,
            status,
        }),
    )
}

fn fingerprint_in(error: &Error) -> Option<&str> {
    match error.kind() {
        ErrorKind::Tls { fingerprint } => Some(fingerprint),
        _ => None,
    }
}

fn failure(check: Check, endpoint: &Endpoint, error: &Error) -> Finding {
    let problem = diagnose(error);
    let finding = check.of(endpoint, &problem);
    match problem.reason {
        Reason::ProxmoxError => Finding {
            message: error.to_string(),
            ..finding
        }
        .fix("check that the URL leads to the Proxmox API, usually on port 8006"),
        _ => finding,
    }
}

fn judge_version(version: Version) -> Finding {
    let subject = format!("Proxmox VE {version}");
    match version.major {
        8 | 9 => Check::Version.ok(subject, "is supported"),
        major => {
            let level = if major < 8 {
                Level::Problem
            } else {
                Level::Warning
            };
            Check::Version.at(
                level,
                subject,
                "is not supported: capve is made for 8 and 9",
            )
        }
    }
}
