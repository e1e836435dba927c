//! Does for a shared image what its controller does for a cluster: it holds the credentials Secret,
//! and notes the site at first contact.

use std::sync::Arc;

use capve_api::capi::MOVE_HIERARCHY_LABEL;
use capve_api::names::{IMAGE_FINALIZER, RECORD_ANNOTATION};
use capve_api::{ProxmoxCluster, ProxmoxImage};
use capve_plan::Problem;
use capve_plan::image::ImageRecord;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::context::Context;
use crate::controllers::cluster::contact;
use crate::controllers::secrets;
use crate::credentials::SecretName;
use crate::k8s::{self, Error};

/// Fails with a conflict once it has written the image, so that the pass starts again from that.
pub(super) async fn prepare(
    ctx: &Context,
    image: &Arc<ProxmoxImage>,
    stand_in: &ProxmoxCluster,
) -> Result<Result<(), Problem>, Error> {
    let notes = match contact::default_site(ctx, stand_in).await {
        Ok(notes) => notes,
        Err(problem) => return Ok(Err(problem)),
    };
    let mut written = image.clone();
    if !notes.is_empty() || !is_held(image) {
        written = ctx
            .caches
            .images
            .patch(image, held(image, notes.into()))
            .await?;
    }
    let written = secrets::hold(ctx, written, SecretName::all_of(stand_in).collect(), true).await?;
    match written.resource_version() == image.resource_version() {
        true => Ok(Ok(())),
        false => Err(Error::Conflict),
    }
}

fn is_held(image: &ProxmoxImage) -> bool {
    k8s::has_finalizer(image, IMAGE_FINALIZER) && k8s::label(image, MOVE_HIERARCHY_LABEL).is_some()
}

pub(super) fn patch(image: &ProxmoxImage, record: &ImageRecord) -> Result<(String, Value), Error> {
    let text = serde_json::to_string(record)?;
    let patch = held(image, json!({RECORD_ANNOTATION: text}));
    Ok((text, patch))
}

/// The label has `clusterctl move` take the image along, with its Secret.
fn held(image: &ProxmoxImage, annotations: Value) -> Value {
    json!({"metadata": {
        "annotations": annotations,
        "labels": {MOVE_HIERARCHY_LABEL: ""},
        "finalizers": k8s::finalizers_with(image, IMAGE_FINALIZER),
    }})
}
