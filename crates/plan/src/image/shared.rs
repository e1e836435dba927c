//! An image that belongs to no cluster reaches Proxmox as a cluster of its own would.

use capve_api::names::PROXMOX_CLUSTER_ANNOTATION;
use capve_api::{ProxmoxCluster, ProxmoxClusterSpec, ProxmoxClusterStatus, ProxmoxImage};

/// A ProxmoxCluster with the credentials of a shared image, and its note of the site. It is never
/// stored, and no real one can have its name. `None` for an image that has a cluster.
pub fn stand_in(image: &ProxmoxImage) -> Option<ProxmoxCluster> {
    let ProxmoxImage {
        metadata,
        spec,
        status,
    } = image;
    if spec.cluster().is_some() {
        return None;
    }
    let name = format!("image/{}", metadata.name.as_deref().unwrap_or_default());
    let mut cluster = ProxmoxCluster::new(
        &name,
        ProxmoxClusterSpec {
            credentials_ref: spec.credentials_ref.clone(),
            identity_ref: spec.identity_ref.clone(),
            ..Default::default()
        },
    );
    let note = (metadata.annotations.as_ref())
        .and_then(|all| all.get_key_value(PROXMOX_CLUSTER_ANNOTATION));
    cluster.metadata.annotations = note.map(|(key, note)| [(key.clone(), note.clone())].into());
    cluster.metadata.namespace.clone_from(&metadata.namespace);
    cluster.metadata.uid.clone_from(&metadata.uid);
    cluster.status = status.as_ref().map(|status| ProxmoxClusterStatus {
        site: status.site.clone(),
        ..Default::default()
    });
    Some(cluster)
}
