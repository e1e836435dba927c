//! The CustomResourceDefinitions, as they are installed.
//!
//! `spec.conversion` is left out: it names the webhook's Service, which `config/crd` knows.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};

use crate::{
    ProxmoxCluster, ProxmoxClusterTemplate, ProxmoxHostMaintenance, ProxmoxIdentity, ProxmoxImage,
    ProxmoxMachine, ProxmoxMachineTemplate, ProxmoxWarmPool,
    schema::{allow_unset_variables, tidy, walk},
    v1alpha1,
};

/// Tells Cluster API which of our versions follows its contract.
const CONTRACT_LABEL: (&str, &str) = ("cluster.x-k8s.io/v1beta2", "v1alpha2");

/// Every CRD of capve. `v1alpha2`, the stored version, comes first in each.
pub fn crds() -> Vec<CustomResourceDefinition> {
    [
        ProxmoxCluster::crd(),
        ProxmoxClusterTemplate::crd(),
        copied_by_move(ProxmoxHostMaintenance::crd()),
        copied_by_move(ProxmoxIdentity::crd()),
        ProxmoxImage::crd(),
        ProxmoxMachine::crd(),
        ProxmoxMachineTemplate::crd(),
        ProxmoxWarmPool::crd(),
    ]
    .map(finish)
    .into()
}

/// No Cluster owns such an object, so `clusterctl move` has to be told to copy it, and what it owns.
fn copied_by_move(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let label = "clusterctl.cluster.x-k8s.io/move-hierarchy";
    crd.labels_mut().insert(label.into(), String::new());
    crd
}

fn finish(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    crd.labels_mut()
        .insert(CONTRACT_LABEL.0.into(), CONTRACT_LABEL.1.into());
    let names = &mut crd.spec.names;
    names.list_kind = Some(format!("{}List", names.kind));
    for version in &mut crd.spec.versions {
        if let Some(validation) = &mut version.schema
            && let Some(schema) = &mut validation.open_api_v3_schema
        {
            walk(schema, &mut tidy);
            walk(schema, &mut allow_unset_variables);
        }
    }
    let stored = crd.spec.versions.first();
    let older = stored.and_then(|stored| v1alpha1::version(&crd.spec.names.kind, stored));
    crd.spec.versions.extend(older);
    crd
}
