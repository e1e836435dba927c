//! Keeps a credentials Secret for as long as a cluster, a shared image or an identity needs it.
//!
//! The owner reference makes `clusterctl move` take the Secret along, and the finalizer makes it
//! outlast the deletion of its namespace. The owner references also count the holders that share
//! it. Both are removed again: capve did not make the Secret, so it does not cause its deletion.
//! A Secret in another namespace is someone else's to keep.

use std::collections::BTreeSet;
use std::sync::Arc;

use capve_api::names::{IDENTITY_SECRET_FINALIZER, IMAGE_SECRET_FINALIZER, SECRET_FINALIZER};
use capve_api::{ProxmoxCluster, ProxmoxIdentity, ProxmoxImage};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::context::Context;
use crate::credentials::SecretName;
use crate::k8s::{self, Cache, Cached, Error, call};

/// On a holder: its Secrets, separated by commas, so that it lets go of one that it no longer names.
const HELD_ANNOTATION: &str = "capve.cluster.x-k8s.io/held-secret";

pub(super) trait Holder: Cached {
    const SECRET_FINALIZER: &'static str;

    fn cache(ctx: &Context) -> &Cache<Self>;

    /// The namespace in which it holds Secrets.
    fn home<'a>(&'a self, ctx: &'a Context) -> &'a str;
}

impl Holder for ProxmoxCluster {
    const SECRET_FINALIZER: &'static str = SECRET_FINALIZER;

    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.proxmox_clusters
    }

    fn home<'a>(&'a self, _: &'a Context) -> &'a str {
        k8s::namespace(self)
    }
}

impl Holder for ProxmoxImage {
    const SECRET_FINALIZER: &'static str = IMAGE_SECRET_FINALIZER;

    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.images
    }

    fn home<'a>(&'a self, _: &'a Context) -> &'a str {
        k8s::namespace(self)
    }
}

impl Holder for ProxmoxIdentity {
    const SECRET_FINALIZER: &'static str = IDENTITY_SECRET_FINALIZER;

    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.identities
    }

    fn home<'a>(&'a self, ctx: &'a Context) -> &'a str {
        ctx.keyring.manager_namespace()
    }
}

/// Holds the `usable` Secrets. Those that it held before are released only if these `are_all` that
/// it names, so that a mistyped name loses nothing.
pub(super) async fn hold<K: Holder>(
    ctx: &Context,
    mut holder: Arc<K>,
    mut usable: Vec<SecretName>,
    are_all: bool,
) -> Result<Arc<K>, Error> {
    usable.retain(|secret| secret.namespace == holder.home(ctx));
    let mut names = BTreeSet::from_iter(usable.iter().map(|secret| secret.name.clone()));
    for former in held_by(ctx, &*holder)
        .iter()
        .filter(|one| !usable.contains(one))
    {
        match are_all {
            true => let_go(ctx, &*holder, former).await?,
            false => drop(names.insert(former.name.clone())),
        }
    }
    let names = Some(Vec::from_iter(names).join(",")).filter(|names| !names.is_empty());
    if k8s::annotation(&*holder, HELD_ANNOTATION) != names.as_deref() {
        let patch = json!({"metadata": {"annotations": {HELD_ANNOTATION: names}}});
        holder = K::cache(ctx).patch(&holder, patch).await?;
    }
    for secret in &usable {
        let add = |it: &mut _| add_holder(it, k8s::owner_reference(&*holder), K::SECRET_FINALIZER);
        // At rest this costs no request.
        let known = ctx.keyring.secrets.read(secret).await;
        if known
            .metadata()
            .is_none_or(|known| changed(known, add).is_none())
        {
            continue;
        }
        match edit(ctx, secret, add).await {
            // An admission policy may forbid it, and the credentials work all the same.
            Err(Error::Refused(why)) => {
                let message = format!(
                    "The Secret {secret} will not move with this object, and can be deleted before its VMs: {why}"
                );
                ctx.events.warning(&*holder, "SecretNotHeld", &message);
            }
            edited => edited?,
        }
    }
    Ok(holder)
}

/// Lets go of the Secrets of a holder that is about to vanish. CAPMOX may have held the `named` ones.
pub(super) async fn release(
    ctx: &Context,
    holder: &impl Holder,
    named: Vec<SecretName>,
) -> Result<(), Error> {
    let held = held_by(ctx, holder);
    for secret in held
        .iter()
        .chain(named.iter().filter(|one| !held.contains(one)))
    {
        let_go(ctx, holder, secret).await?;
    }
    Ok(())
}

fn held_by(ctx: &Context, holder: &impl Holder) -> Vec<SecretName> {
    let names = k8s::annotation(holder, HELD_ANNOTATION).unwrap_or_default();
    let secrets = names
        .split(',')
        .filter_map(|name| SecretName::new(holder.home(ctx), name));
    secrets.collect()
}

async fn let_go<K: Holder>(ctx: &Context, holder: &K, secret: &SecretName) -> Result<(), Error> {
    let namespace = holder.namespace().map_or("", |_| &secret.namespace);
    let still_holds = |owner: &OwnerReference| {
        let other = K::cache(ctx).get(namespace, &owner.name);
        other.is_some_and(|other| other.meta().uid != holder.meta().uid)
    };
    match edit(ctx, secret, |metadata| {
        keep_holders::<K>(metadata, still_holds)
    })
    .await
    {
        // A manager that serves one namespace may have no rights in another.
        Err(Error::Refused(_)) if secret.namespace != holder.home(ctx) => {}
        edited => edited?,
    }
    (ctx.keyring).forget_unless_shared(&ctx.caches, &holder.meta().uid, secret);
    Ok(())
}

fn changed(metadata: &ObjectMeta, change: impl FnOnce(&mut ObjectMeta)) -> Option<ObjectMeta> {
    let mut changed = metadata.clone();
    change(&mut changed);
    (changed != *metadata).then_some(changed)
}

async fn edit(
    ctx: &Context,
    secret: &SecretName,
    change: impl FnOnce(&mut ObjectMeta),
) -> Result<(), Error> {
    let api: Api<Secret> = Api::namespaced(ctx.client.clone(), &secret.namespace);
    let found = call(api.get_metadata_opt(&secret.name)).await?;
    let Some(metadata) = found.and_then(|found| changed(&found.metadata, change)) else {
        return Ok(());
    };
    ctx.leadership.check()?;
    let patch = Patch::Merge(json!({"metadata": {
        "resourceVersion": metadata.resource_version,
        "finalizers": metadata.finalizers,
        "ownerReferences": metadata.owner_references,
    }}));
    match call(api.patch_metadata(&secret.name, &k8s::patch_params(), &patch)).await {
        Ok(_) | Err(Error::NotFound) => Ok(()),
        Err(error) => Err(error),
    }
}

fn add_holder(secret: &mut ObjectMeta, holder: OwnerReference, finalizer: &str) {
    let owners = secret.owner_references.get_or_insert_default();
    if !owners.iter().any(|owner| owner.uid == holder.uid) {
        owners.retain(|owner| (&owner.kind, &owner.name) != (&holder.kind, &holder.name));
        owners.push(holder);
    }
    // Kubernetes adds no finalizer to an object that is being deleted.
    if secret.deletion_timestamp.is_none() {
        let finalizers = secret.finalizers.get_or_insert_default();
        if !finalizers.iter().any(|held| held == finalizer) {
            finalizers.push(finalizer.into());
        }
    }
}

fn keep_holders<K: Holder>(secret: &mut ObjectMeta, still_holds: impl Fn(&OwnerReference) -> bool) {
    let is_holder = |owner: &OwnerReference| owner.kind == K::kind(&());
    if let Some(owners) = &mut secret.owner_references {
        owners.retain(|owner| !is_holder(owner) || still_holds(owner));
    }
    let held = secret.owner_references.iter().flatten().any(is_holder);
    if let Some(finalizers) = secret.finalizers.as_mut().filter(|_| !held) {
        finalizers.retain(|finalizer| finalizer != K::SECRET_FINALIZER);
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
        add_holder(
            &mut secret,
            owner("ProxmoxCluster", "a", "1"),
            SECRET_FINALIZER,
        );
        add_holder(
            &mut secret,
            owner("ProxmoxCluster", "b", "2"),
            SECRET_FINALIZER,
        );

        keep_holders::<ProxmoxCluster>(&mut secret, |owner| owner.name != "a");
        assert_eq!(secret.finalizers, Some(vec![SECRET_FINALIZER.into()]));
        keep_holders::<ProxmoxCluster>(&mut secret, |owner| owner.name != "b");
        assert_eq!(secret.finalizers, Some(Vec::new()));
        assert_eq!(secret.owner_references, Some(vec![sealed]));
    }

    #[test]
    fn a_restored_cluster_replaces_its_old_reference() {
        let mut secret = ObjectMeta::default();
        add_holder(
            &mut secret,
            owner("ProxmoxCluster", "a", "old"),
            SECRET_FINALIZER,
        );
        add_holder(
            &mut secret,
            owner("ProxmoxCluster", "a", "new"),
            SECRET_FINALIZER,
        );
        assert_eq!(
            secret.owner_references,
            Some(vec![owner("ProxmoxCluster", "a", "new")])
        );
    }
}
