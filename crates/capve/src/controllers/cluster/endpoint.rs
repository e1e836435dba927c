//! The control plane's endpoint: given by the user, filled in by another provider, or claimed.
//!
//! An endpoint that is written down is never changed.

use std::sync::Arc;

use capve_api::capi::Cluster;
use capve_api::ipam::POOL_EXHAUSTED;
use capve_api::{ApiEndpoint, ControlPlaneEndpointClaim, ProxmoxCluster, ProxmoxClusterSpec};
use capve_plan::{Problem, Reason};
use kube::ResourceExt;
use serde_json::json;

use crate::context::Context;
use crate::controllers::address;
use crate::k8s::{self, Error};

/// Sees to it that there is an endpoint, or says why there is none yet.
pub(super) async fn ensure(
    ctx: &Context,
    cluster: &mut Arc<ProxmoxCluster>,
    owner: &Cluster,
) -> Result<Option<Problem>, Error> {
    let request = match claim_needed(&cluster.spec, owner.spec.control_plane_endpoint.as_ref()) {
        Ok(Some(request)) => request.clone(),
        settled => return Ok(settled.err()),
    };
    let name = format!("{}-endpoint", cluster.name_any());
    let claim = match ctx.caches.claims.get(k8s::namespace(&**cluster), &name) {
        Some(claim) => claim,
        None => {
            let (owner, family) = (owner.name_any(), request.ip_family(&cluster.spec));
            let claim = address::claim_on_cluster(&name, &**cluster, &owner, cluster, None, family);
            ctx.caches.claims.create(&claim).await?
        }
    };
    let Some(address) = address::bound(ctx, &claim) else {
        let ready = k8s::find_condition(claim.conditions(), "Ready")
            .filter(|ready| ready.status == "False");
        let reason = match ready {
            Some(ready) if ready.reason == POOL_EXHAUSTED => Reason::AddressesExhausted,
            _ => Reason::WaitingForAddress,
        };
        let cause = ready.map_or("it has not been served yet", |ready| &ready.message);
        let message = format!(
            "The control plane's address comes from the IPAddressClaim {name}, and {cause}."
        );
        return Ok(Some(Problem::new(reason, message)));
    };
    let endpoint = ApiEndpoint {
        host: address.spec.address.clone(),
        port: request.port(),
    };
    let patch = json!({"spec": {"controlPlaneEndpoint": endpoint}});
    *cluster = ctx.caches.proxmox_clusters.patch(cluster, patch).await?;
    Ok(None)
}

/// The claim still to be served, or `None` if there is an endpoint.
fn claim_needed<'a>(
    spec: &'a ProxmoxClusterSpec,
    owners: Option<&ApiEndpoint>,
) -> Result<Option<&'a ControlPlaneEndpointClaim>, Problem> {
    let own = spec
        .control_plane_endpoint
        .as_ref()
        .filter(|endpoint| endpoint.is_valid());
    let owners = owners.filter(|endpoint| endpoint.is_valid());
    let external = spec.is_externally_managed_control_plane();
    let refused = |why: &str| {
        Err(Problem::new(
            Reason::InvalidSpec,
            format!("spec.controlPlaneEndpointClaim cannot be used {why}: remove one of them."),
        ))
    };
    let waiting = |message: &str| Err(Problem::new(Reason::WaitingForEndpoint, message));
    match (&spec.control_plane_endpoint_claim, own, owners) {
        (Some(_), ..) if external => refused("with spec.externalManagedControlPlane"),
        (Some(_), own, Some(owners)) if own != Some(owners) => {
            refused("when the Cluster has its own spec.controlPlaneEndpoint")
        }
        (Some(request), None, None) => Ok(Some(request)),
        (None, None, None) if external => {
            waiting("Waiting for the control-plane provider to set spec.controlPlaneEndpoint.")
        }
        (None, None, None) => waiting(
            "The control plane has no address: set spec.controlPlaneEndpoint, or set spec.controlPlaneEndpointClaim to {} to take one from the cluster's ranges.",
        ),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_made_only_when_nobody_else_supplies_the_endpoint() {
        use Reason::{InvalidSpec, WaitingForEndpoint};
        let endpoint = |host: Option<&str>| {
            host.map(|host| ApiEndpoint {
                host: host.into(),
                port: 6443,
            })
        };
        for (claim, external, own, owners, expected) in [
            (true, false, None, None, Ok(true)),
            (true, false, Some("a"), None, Ok(false)),
            (true, false, Some("a"), Some("a"), Ok(false)),
            (true, false, None, Some("b"), Err(InvalidSpec)),
            (true, true, None, None, Err(InvalidSpec)),
            (false, true, None, None, Err(WaitingForEndpoint)),
            (false, false, Some(""), None, Err(WaitingForEndpoint)),
            (false, false, None, Some("b"), Ok(false)),
            (false, true, Some("a"), None, Ok(false)),
        ] {
            let spec = ProxmoxClusterSpec {
                control_plane_endpoint: endpoint(own),
                control_plane_endpoint_claim: claim.then(ControlPlaneEndpointClaim::default),
                external_managed_control_plane: Some(external),
                ..ProxmoxClusterSpec::default()
            };
            let needed = claim_needed(&spec, endpoint(owners).as_ref());
            assert_eq!(
                needed
                    .map(|request| request.is_some())
                    .map_err(|problem| problem.reason),
                expected,
                "{spec:?}"
            );
        }
    }
}
