//! Holds a manifest against its ProxmoxIdentities. The planner checks the rest of each fence.

use capve_api::{IpFamily, ProxmoxIdentity, VmSize};
use capve_plan::access::Access;
use capve_plan::fence::{self, Fence};
use capve_plan::quota::Quotas;
use capve_plan::{AddressSource, Problem, Record, VmSpec, wanted_claims};
use uuid::Uuid;

use super::blank_record;
use super::manifest::{Manifest, Object};
use super::report::{Check, Report};

/// Checks that each identity is in the files, and admits its cluster.
pub fn check_admission(manifest: &Manifest, report: &mut Report) {
    let of_clusters = manifest
        .clusters
        .iter()
        .flat_map(|Object { spec, origin }| {
            let accesses = Access::all(spec).into_iter();
            accesses.filter_map(move |access| Some((access.identity()?, origin)))
        });
    let of_images = (manifest.images.iter())
        .filter_map(|it| Some((&*it.spec.identity_ref.as_ref()?.name, &it.origin)));
    for (name, origin) in of_clusters.chain(of_images) {
        let Some(identity) = manifest.identity(name) else {
            let message = format!(
                "the ProxmoxIdentity {name} was not read, so its fence and limits are not checked"
            );
            let finding = Check::Manifest.warning(origin.title(), message);
            report.add(
                finding
                    .fix("add its file with -f")
                    .at(origin.place("spec.identityRef")),
            );
            continue;
        };
        let namespace = origin.namespace.as_deref();
        // A namespace's labels are not in the files.
        let may_admit = identity
            .spec
            .spec
            .allowed_namespaces
            .as_ref()
            .is_some_and(|allowed| {
                allowed.selector.is_some()
                    || allowed
                        .list
                        .iter()
                        .any(|one| namespace.is_none_or(|it| one.trim() == it))
            });
        if !may_admit {
            let problem = fence::not_admitted(name, namespace.unwrap_or("of the cluster"));
            report.add(origin.finding(Check::Manifest, &problem, "spec.identityRef"));
        }
    }
}

/// Checks the address ranges and the images of one site's manifest.
pub fn check_fences(manifest: &Manifest, report: &mut Report) {
    for group in &manifest.groups {
        let cluster = group.cluster.and_then(|at| manifest.clusters.get(at));
        let Some((identity, cluster)) = group.identity.as_ref().zip(cluster) else {
            continue;
        };
        for failure_domain in group.domains(&cluster.spec) {
            let desired = VmSpec {
                failure_domain,
                ..group.desired(&cluster.spec)
            };
            let range =
                |zone: &str, family: IpFamily| cluster.spec.zone(Some(zone))?.ip_config(family);
            for claim in wanted_claims(&desired, &blank_record()).unwrap_or_default() {
                if let AddressSource::Range { zone, family } = claim.source
                    && let Some(Err(problem)) =
                        range(&zone, family).map(|it| Fence::of(identity).range(it))
                {
                    report.add(cluster.origin.finding(Check::Addresses, &problem, "spec"));
                }
            }
        }
    }
    for image in &manifest.images {
        let cluster = (manifest.cluster_of_image(image)).and_then(|at| manifest.clusters.get(at));
        let access = cluster
            .and_then(|it| Access::for_new(&it.spec, image.spec.failure_domain.as_deref()).ok());
        let own = image.spec.identity_ref.as_ref().map(|it| &*it.name);
        let named = own.or(access.and_then(|access| access.identity()));
        let identity = named.and_then(|name| manifest.identity(name));
        for problem in identity
            .iter()
            .flat_map(|it| Fence::of(&it.spec).image(&image.spec))
        {
            report.add(image.origin.finding(Check::Image, &problem, "spec"));
        }
    }
}

/// Counts the machine with this `number` among a site's, as the manager would.
pub fn charge(
    quotas: &mut Quotas,
    identity: Option<&ProxmoxIdentity>,
    number: usize,
    size: Option<VmSize>,
) -> Result<(), Problem> {
    let record = Record::new("", &number.to_string(), Uuid::nil());
    (identity.zip(size)).map_or(Ok(()), |(identity, size)| {
        quotas.charge(identity, &record, size)
    })
}
