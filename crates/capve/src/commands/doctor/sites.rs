//! The credentials of each of a manifest's sites, and what can go wrong between sites.

use std::collections::BTreeSet;

use capve_api::{IpFamily, ProxmoxClusterSpec};
use capve_plan::{AddressSource, VmSpec, wanted_claims};
use ipnet::IpNet;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, from_value, json};

use super::blank_record;
use super::manifest::{Group, Manifest, Object, SiteManifest};
use super::report::{Check, Finding, Report, listed};
use crate::credentials::{Credentials, Environment};

/// The environment's credentials are those of the site that `is_chosen`. Another's are in the files.
pub fn credentials(
    site: &SiteManifest,
    is_chosen: bool,
    environment: &Environment,
) -> Result<Credentials, Box<Finding>> {
    let finding = match (is_chosen.then(|| environment.read()), &site.secret) {
        (Some(Ok(credentials)), _) => return Ok(credentials),
        (_, Some(Object { spec, origin })) => match in_secret(spec) {
            Ok(credentials) => return Ok(credentials),
            Err(fault) => (Check::Credentials.problem(origin.title(), fault)).at(origin.place("")),
        },
        (Some(Err(fault)), None) => Check::Credentials.problem("PROXMOX_*", fault).fix(
            "export PROXMOX_URL, PROXMOX_TOKEN and PROXMOX_SECRET; `capve doctor --print-role` shows how to make a token",
        ),
        (None, None) => {
            let secret = (site.secret_name.as_ref()).map_or("its ProxmoxIdentity and Secret".into(), |name| format!("the Secret {name}"));
            let domain = site.domains.first().map_or("", String::as_str);
            let fix = format!("add {secret} with -f, or export the site's PROXMOX_* and pass --site {domain}");
            Check::Credentials.warning("site", "its credentials are not in the files").fix(fix)
        }
    };
    Err(finding.into())
}

fn in_secret(object: &Value) -> Result<Credentials, String> {
    // The parser's message is dropped, as it may quote a value.
    let mut secret: Secret = from_value(
        json!({"data": object["data"], "stringData": object["stringData"]}),
    )
    .map_err(|_| "cannot be read: under data write base64, and under stringData text in quotes")?;
    let texts = secret.string_data.take().into_iter().flatten();
    (secret.data.get_or_insert_default())
        .extend(texts.map(|(key, text)| (key, ByteString(text.into()))));
    Credentials::from_secret(&secret)
}

/// `regions` has the label of each site that was reached, and the region that its guests would get.
pub fn check_regions(regions: &[(String, String)], report: &mut Report) {
    for region in BTreeSet::from_iter(regions.iter().map(|(_, region)| region)) {
        let sites = Vec::from_iter(regions.iter().filter(|it| it.1 == *region).map(|it| &it.0));
        if sites.len() > 1 {
            let message = format!(
                "all have the region {region}, so the cloud controller and the CSI plugin cannot tell them apart"
            );
            let fix = "unless they are one Proxmox cluster, give each site's failure domains a region of their own";
            report.add(
                Check::Hosts
                    .warning(format!("sites {}", listed(sites)), message)
                    .fix(fix),
            );
        }
    }
}

/// Warns of a control plane that claims its address by ARP from different subnets.
pub fn check_arp(manifest: &Manifest, report: &mut Report) {
    for group in manifest.groups.iter().filter(|group| group.uses_arp) {
        let Some(Object { spec, origin }) = group.cluster.and_then(|at| manifest.clusters.get(at))
        else {
            continue;
        };
        for family in IpFamily::ALL {
            let subnets = group
                .domains(spec)
                .into_iter()
                .filter_map(|domain| subnet(group, spec, domain, family));
            let subnets = BTreeSet::from_iter(subnets);
            if subnets.len() > 1 {
                let message = format!(
                    "{} claims the control plane's address by ARP, which does not cross its subnets {}",
                    group.name,
                    listed(subnets)
                );
                let fix = "put a load balancer in front, as the flavor multi-site expects, or announce the address by BGP";
                let finding = Check::Addresses.warning(origin.title(), message).fix(fix);
                report.add(finding.at(origin.place("spec.failureDomains")));
            }
        }
    }
}

/// An address that the machines hold themselves forwards nothing, so its port must be the API server's.
pub fn check_port(manifest: &Manifest, report: &mut Report) {
    for group in manifest.groups.iter().filter(|group| group.uses_arp) {
        let cluster = group.cluster.and_then(|at| manifest.clusters.get(at));
        let Some((Object { spec, origin }, listening)) = cluster.zip(group.api_port) else {
            continue;
        };
        let (field, port) = match (
            &spec.control_plane_endpoint,
            &spec.control_plane_endpoint_claim,
        ) {
            (Some(endpoint), _) if endpoint.is_valid() => {
                ("spec.controlPlaneEndpoint.port", endpoint.port)
            }
            (_, Some(claim)) => ("spec.controlPlaneEndpointClaim.port", claim.port()),
            _ => continue,
        };
        if u64::from(port) != listening {
            let message = format!(
                "{field}: nothing would answer on {port}, as the API server of {} listens on {listening}",
                group.name
            );
            let fix = "give localAPIEndpoint.bindPort the same port for init and join, as CONTROL_PLANE_ENDPOINT_PORT does";
            let finding = Check::Addresses.problem(origin.title(), message).fix(fix);
            report.add(finding.at(origin.place(field)));
        }
    }
}

/// `None` unless the addresses come from the cluster's own ranges.
fn subnet(
    group: &Group,
    cluster: &ProxmoxClusterSpec,
    failure_domain: Option<&str>,
    family: IpFamily,
) -> Option<IpNet> {
    let desired = VmSpec {
        failure_domain,
        ..group.desired(cluster)
    };
    let claims = wanted_claims(&desired, &blank_record()).ok()?;
    let range = claims.iter().find_map(|claim| match &claim.source {
        AddressSource::Range { zone, family: its } if *its == family => {
            cluster.zone(Some(zone))?.ip_config(family)
        }
        _ => None,
    })?;
    Some(
        IpNet::new(range.gateway.trim().parse().ok()?, range.prefix)
            .ok()?
            .trunc(),
    )
}
