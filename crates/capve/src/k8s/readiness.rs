//! The kinds that keep the controllers from starting until a person steps in.

use kube::runtime::watcher;

use super::{Caches, Object};

/// What to put right, if that is why a kind cannot be listed.
///
/// Any other failure may be the conversion webhook's, which only a ready manager can serve.
pub(super) fn obstacle<K: Object>(error: &watcher::Error) -> Option<String> {
    let watcher::Error::InitialListFailed(kube::Error::Api(status)) = error else {
        return None;
    };
    let (plural, version) = (K::plural(&()), K::api_version(&()));
    match status.code {
        404 => Some(format!(
            "the API server does not serve {plural} in {version}: install or upgrade its CRD"
        )),
        403 => Some(format!(
            "the manager may not list {plural} in {version}: apply the RBAC rules of this release"
        )),
        _ => None,
    }
}

impl Caches {
    pub(crate) fn obstacles(&self) -> Vec<String> {
        let all = [
            self.clusters.obstacle(),
            self.machines.obstacle(),
            self.proxmox_clusters.obstacle(),
            self.proxmox_machines.obstacle(),
            self.machine_templates.obstacle(),
            self.images.obstacle(),
            self.claims.obstacle(),
            self.addresses.obstacle(),
            self.tombstones.obstacle(),
        ];
        all.into_iter().flatten().collect()
    }
}
