//! Keeps a cluster's credentials Secret for as long as the cluster needs it.
//!
//! The owner reference makes `clusterctl move` take the Secret along, and the finalizer makes it
//! outlast the deletion of its namespace. The owner references also count the clusters that share
//! it. Both are removed again: capve did not make the Secret, so it does not cause its deletion.
//! A Secret in another namespace is someone else's to keep.

use std::sync::Arc;

use capve_api::ProxmoxCluster;
use capve_api::names::SECRET_FINALIZER;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;

use crate::context::Context;
use crate::credentials::SecretName;
use crate::k8s::{self, Error, call};

/// On a ProxmoxCluster: the Secret that it holds, so that a change of `credentialsRef` lets go.
const HELD_ANNOTATION: &str = "capve.cluster.x-k8s.io/held-secret";

/// Holds the Secret that the cluster uses now, and no other.
pub(super) async fn hold(
    ctx: &Context,
    mut cluster: Arc<ProxmoxCluster>,
) -> Result<Arc<ProxmoxCluster>, Error> {
    let wanted =
        SecretName::of(&cluster).filter(|secret| secret.namespace == k8s::namespace(&*cluster));
    // A Secret is held, and the former one released, only once its credentials can be read.
    let credentials = ctx.keyring.for_cluster(&ctx.caches, &cluster).await;
    if credentials.is_err() {
        return Ok(cluster);
    }
    let held = held_by(&cluster);
    if held != wanted {
        if let Some(former) = held {
            let_go(ctx, &cluster, &former).await?;
        }
        let name = wanted.as_ref().map(|secret| &secret.name);
        let patch = json!({"metadata": {"annotations": {HELD_ANNOTATION: name}}});
        cluster = ctx.caches.proxmox_clusters.patch(&cluster, patch).await?;
    }
    if let Some(secret) = wanted {
        let owner = k8s::owner_reference(&*cluster);
        match edit(ctx, &secret, |metadata| add_holder(metadata, owner)).await {
            // An admission policy may forbid it, and the cluster works all the same.
            Err(Error::Refused(why)) => {
                let message = format!(
                    "The Secret {secret} will not move with the cluster, and can be deleted before its VMs: {why}"
                );
                ctx.events.warning(&*cluster, "SecretNotHeld", &message);
            }
            edited => edited?,
        }
    }
    Ok(cluster)
}

/// Lets go of the Secrets of a cluster that is about to vanish, also of one that CAPMOX held.
pub(super) async fn release(ctx: &Context, cluster: &ProxmoxCluster) -> Result<(), Error> {
    let held = held_by(cluster);
    let named = SecretName::of(cluster).filter(|named| Some(named) != held.as_ref());
    for secret in held.iter().chain(&named) {
        let_go(ctx, cluster, secret).await?;
    }
    Ok(())
}

fn held_by(cluster: &ProxmoxCluster) -> Option<SecretName> {
    let name = k8s::annotation(cluster, HELD_ANNOTATION)?;
    SecretName::new(k8s::namespace(cluster), name)
}

async fn let_go(ctx: &Context, cluster: &ProxmoxCluster, secret: &SecretName) -> Result<(), Error> {
    let own_namespace = secret.namespace == k8s::namespace(cluster);
    let still_holds = |owner: &OwnerReference| {
        let holder = ctx
            .caches
            .proxmox_clusters
            .get(&secret.namespace, &owner.name);
        holder.is_some_and(|holder| holder.metadata.uid != cluster.metadata.uid)
    };
    match edit(ctx, secret, |metadata| keep_holders(metadata, still_holds)).await {
        // A manager that serves one namespace may have no rights in another.
        Err(Error::Refused(_)) if !own_namespace => {}
        edited => edited?,
    }
    ctx.keyring
        .forget_unless_shared(&ctx.caches, cluster, secret);
    Ok(())
}

async fn edit(
    ctx: &Context,
    secret: &SecretName,
    change: impl FnOnce(&mut ObjectMeta),
) -> Result<(), Error> {
    let api: Api<Secret> = Api::namespaced(ctx.client.clone(), &secret.namespace);
    let Some(found) = call(api.get_metadata_opt(&secret.name)).await? else {
        return Ok(());
    };
    let mut metadata = found.metadata.clone();
    change(&mut metadata);
    if metadata == found.metadata {
        return Ok(());
    }
    ctx.leadership.check()?;
    let patch = Patch::Merge(json!({"metadata": {
        "resourceVersion": found.resource_version(),
        "finalizers": metadata.finalizers,
        "ownerReferences": metadata.owner_references,
    }}));
    match call(api.patch_metadata(&secret.name, &k8s::patch_params(), &patch)).await {
        Ok(_) | Err(Error::NotFound) => Ok(()),
        Err(error) => Err(error),
    }
}

fn add_holder(secret: &mut ObjectMeta, holder: OwnerReference) {
    let owners = secret.owner_references.get_or_insert_default();
    if !owners.iter().any(|owner| owner.uid == holder.uid) {
        owners.retain(|owner| (&owner.kind, &owner.name) != (&holder.kind, &holder.name));
        owners.push(holder);
    }
    // Kubernetes adds no finalizer to an object that is being deleted.
    if secret.deletion_timestamp.is_none() {
        let finalizers = secret.finalizers.get_or_insert_default();
        if !finalizers.iter().any(|held| held == SECRET_FINALIZER) {
            finalizers.push(SECRET_FINALIZER.into());
        }
    }
}

fn keep_holders(secret: &mut ObjectMeta, still_holds: impl Fn(&OwnerReference) -> bool) {
    let is_cluster = |owner: &OwnerReference| owner.kind == ProxmoxCluster::kind(&());
    if let Some(owners) = &mut secret.owner_references {
        owners.retain(|owner| !is_cluster(owner) || still_holds(owner));
    }
    let held = secret.owner_references.iter().flatten().any(is_cluster);
    if let Some(finalizers) = secret.finalizers.as_mut().filter(|_| !held) {
        finalizers.retain(|finalizer| finalizer != SECRET_FINALIZER);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(kind: &str, name: &str, uid: &str) -> OwnerReference {
        OwnerReference {
            kind: kind.into(),
            name: name.into(),
            uid: uid.into(),
            ..OwnerReference::default()
        }
    }

    #[test]
    fn the_finalizer_goes_with_the_last_cluster_and_other_owners_stay() {
        let sealed = owner("SealedSecret", "a", "0");
        let mut secret = ObjectMeta {
            owner_references: Some(vec![sealed.clone()]),
            ..ObjectMeta::default()
        };
        add_holder(&mut secret, owner("ProxmoxCluster", "a", "1"));
        add_holder(&mut secret, owner("ProxmoxCluster", "b", "2"));

        keep_holders(&mut secret, |owner| owner.name != "a");
        assert_eq!(secret.finalizers, Some(vec![SECRET_FINALIZER.into()]));
        keep_holders(&mut secret, |owner| owner.name != "b");
        assert_eq!(secret.finalizers, Some(Vec::new()));
        assert_eq!(secret.owner_references, Some(vec![sealed]));
    }

    #[test]
    fn a_restored_cluster_replaces_its_old_reference() {
        let mut secret = ObjectMeta::default();
        add_holder(&mut secret, owner("ProxmoxCluster", "a", "old"));
        add_holder(&mut secret, owner("ProxmoxCluster", "a", "new"));
        assert_eq!(
            secret.owner_references,
            Some(vec![owner("ProxmoxCluster", "a", "new")])
        );
    }
}
