//! Questions about an object's metadata, as Cluster API's contract asks them.

use std::fmt::Debug;

use capve_api::capi::{CLUSTER_NAME_LABEL, Cluster, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION};
use capve_api::names::ABANDON_ANNOTATION;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A kind that can be cached and written.
pub trait Cached:
    Resource<DynamicType = (), Scope: ApiScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Cached for K where
    K: Resource<DynamicType = (), Scope: ApiScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// Such a kind that lives in namespaces.
pub trait Object: Cached<Scope = NamespaceResourceScope> {}

impl<K: Cached<Scope = NamespaceResourceScope>> Object for K {}

pub trait ApiScope: Sized {
    const IS_GLOBAL: bool;

    /// The objects in `namespace`, or all of a kind that has no namespaces.
    fn api<K: Resource<DynamicType = (), Scope = Self>>(client: Client, namespace: &str) -> Api<K>;
}

impl ApiScope for NamespaceResourceScope {
    const IS_GLOBAL: bool = false;

    fn api<K: Resource<DynamicType = (), Scope = Self>>(client: Client, namespace: &str) -> Api<K> {
        Api::namespaced(client, namespace)
    }
}

impl ApiScope for ClusterResourceScope {
    const IS_GLOBAL: bool = true;

    fn api<K: Resource<DynamicType = (), Scope = Self>>(client: Client, _: &str) -> Api<K> {
        Api::all(client)
    }
}

pub fn namespace(object: &impl Resource) -> &str {
    object.meta().namespace.as_deref().unwrap_or_default()
}

pub fn object_ref<K: Object>(namespace: &str, name: &str) -> ObjectRef<K> {
    ObjectRef::new(name).within(namespace)
}

pub fn label<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.labels().get(key).map(String::as_str)
}

pub fn annotation<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.annotations().get(key).map(String::as_str)
}

/// The Cluster that the object's label names.
pub fn cluster_name(object: &impl Resource) -> Option<&str> {
    label(object, CLUSTER_NAME_LABEL)
}

/// The name of the object's owner of kind `O`, in any version of its API group.
pub fn owner_name<O: Cached>(object: &impl Resource) -> Option<&str> {
    let (group, kind) = (O::group(&()), O::kind(&()));
    let owner = object.owner_references().iter().find(|owner| {
        let (its_group, _) = owner.api_version.rsplit_once('/').unwrap_or_default();
        owner.kind == kind && its_group == group
    });
    Some(&owner?.name)
}

/// A reference to `owner` that neither controls nor blocks its deletion.
pub fn owner_reference<O: Cached>(owner: &O) -> OwnerReference {
    owner.owner_ref(&()).unwrap_or_default()
}

/// The object's finalizers with `finalizer` added, for a patch that changes other fields too. kube's
/// helper needs a write of its own, checks no leadership, and removes the finalizer even when the
/// cleanup asks to run again.
pub(crate) fn finalizers_with<'a>(object: &'a impl Resource, finalizer: &'a str) -> Vec<&'a str> {
    let held = object.finalizers().iter().map(String::as_str);
    held.chain((!has_finalizer(object, finalizer)).then_some(finalizer))
        .collect()
}

pub fn has_finalizer(object: &impl Resource, finalizer: &str) -> bool {
    object.finalizers().iter().any(|held| held == finalizer)
}

pub fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// Whether a person has told capve to stop waiting for what the object left on Proxmox.
pub fn is_abandoned(object: &impl Resource) -> bool {
    annotation(object, ABANDON_ANNOTATION)
        .is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

/// Whether the Cluster, or the object itself, is paused.
pub fn is_paused(cluster: Option<&Cluster>, object: &impl Resource) -> bool {
    cluster.is_some_and(Cluster::is_paused) || annotation(object, PAUSED_ANNOTATION).is_some()
}

/// Whether `clusterctl move` is deleting the object because it now lives elsewhere. That step
/// drops the pause annotation, so check both.
pub fn is_being_moved(object: &impl Resource) -> bool {
    annotation(object, DELETE_FOR_MOVE_ANNOTATION).is_some()
}
