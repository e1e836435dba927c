//! Keeps the records of an image's templates in one annotation of the ProxmoxImage.

use capve_api::capi::CLUSTER_NAME_LABEL;
use capve_api::names::{IMAGE_FINALIZER, RECORD_ANNOTATION};
use capve_api::{ProxmoxCluster, ProxmoxImage};
use capve_plan::image::ImageRecord;
use kube::ResourceExt;
use kube::core::OwnerRefExt;
use serde_json::{Value, json};

use crate::k8s::{self, Error};

/// Whether the image has its finalizer, and the owner that makes `clusterctl move` take it along.
pub(super) fn is_held(image: &ProxmoxImage, cluster: &ProxmoxCluster) -> bool {
    k8s::has_finalizer(image, IMAGE_FINALIZER)
        && image.has_owner_reference(&cluster.uid().unwrap_or_default())
}

/// Stores the image's record with `change` made to it, and makes the image held.
pub(super) fn patch(
    image: &ProxmoxImage,
    cluster: &ProxmoxCluster,
    change: impl FnOnce(&mut ImageRecord),
) -> Result<(String, Value), Error> {
    let mut record = ImageRecord::of(image).map_err(|_| Error::Conflict)?;
    change(&mut record);
    let (text, owner) = (
        serde_json::to_string(&record)?,
        k8s::owner_reference(cluster),
    );
    let others = image
        .owner_references()
        .iter()
        .filter(|known| known.kind != owner.kind);
    let patch = json!({"metadata": {
        "annotations": {RECORD_ANNOTATION: text},
        "labels": {CLUSTER_NAME_LABEL: image.spec.cluster_name},
        "finalizers": k8s::finalizers_with(image, IMAGE_FINALIZER),
        "ownerReferences": Vec::from_iter(others.chain([&owner])),
    }});
    Ok((text, patch))
}
