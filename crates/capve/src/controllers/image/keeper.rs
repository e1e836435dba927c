//! Keeps the records of an image's templates in one annotation of the ProxmoxImage.

use std::sync::Arc;

use capve_api::capi::CLUSTER_NAME_LABEL;
use capve_api::names::{IMAGE_FINALIZER, RECORD_ANNOTATION};
use capve_api::{ProxmoxCluster, ProxmoxImage};
use capve_plan::image::{ImageRecord, ImageTemplate};
use capve_plan::orphan::MarkedVm;
use capve_plan::{Problem, Record};
use kube::ResourceExt;
use serde_json::json;
use uuid::Uuid;

use crate::context::Context;
use crate::driver::Keeper;
use crate::k8s::{self, Error};

pub(super) struct ImageKeeper<'a> {
    ctx: &'a Context,
    cluster: &'a ProxmoxCluster,
    pub image: Arc<ProxmoxImage>,
    record: ImageRecord,
}

impl<'a> ImageKeeper<'a> {
    pub fn new(
        ctx: &'a Context,
        image: Arc<ProxmoxImage>,
        cluster: &'a ProxmoxCluster,
        record: ImageRecord,
    ) -> Self {
        Self {
            ctx,
            cluster,
            image,
            record,
        }
    }

    pub fn template(&self, uuid: Uuid) -> Option<&ImageTemplate> {
        self.record
            .templates
            .iter()
            .find(|template| template.record.uuid == uuid)
    }

    pub async fn forget(&mut self, uuid: Uuid) -> Result<(), Error> {
        let mut record = self.record.clone();
        record
            .templates
            .retain(|template| template.record.uuid != uuid);
        self.store(record).await
    }

    /// Writes `record` with the finalizer, and with the owner that makes `clusterctl move` take the
    /// image along, unless all that is so already.
    pub async fn store(&mut self, record: ImageRecord) -> Result<(), Error> {
        let image = &*self.image;
        let owner = k8s::owner_reference(self.cluster);
        let is_held = k8s::has_finalizer(image, IMAGE_FINALIZER)
            && image
                .owner_references()
                .iter()
                .any(|known| known.uid == owner.uid);
        if is_held && record == self.record {
            return Ok(());
        }
        let mut finalizers = image.finalizers().to_vec();
        finalizers.retain(|finalizer| finalizer != IMAGE_FINALIZER);
        finalizers.push(IMAGE_FINALIZER.into());
        let mut owners = image.owner_references().to_vec();
        owners.retain(|known| known.kind != owner.kind);
        owners.push(owner);
        let text = serde_json::to_string(&record)?;
        let patch = json!({"metadata": {
            "annotations": {RECORD_ANNOTATION: text},
            "labels": {CLUSTER_NAME_LABEL: image.spec.cluster_name},
            "finalizers": finalizers,
            "ownerReferences": owners,
        }});
        let written = self.ctx.caches.images.patch(image, patch).await?;
        // The cache may know a later version, on which the rest of this pass must not rest.
        if k8s::annotation(&*written, RECORD_ANNOTATION) != Some(&text)
            || written.metadata.generation != image.metadata.generation
        {
            return Err(Error::Conflict);
        }
        (self.image, self.record) = (written, record);
        Ok(())
    }
}

impl Keeper for ImageKeeper<'_> {
    async fn save(&mut self, record: &Record) -> Result<(), Error> {
        let mut all = self.record.clone();
        for template in all
            .templates
            .iter_mut()
            .filter(|template| template.record.uuid == record.uuid)
        {
            template.record = record.clone();
        }
        self.store(all).await
    }

    async fn confirm(&mut self) -> Result<(), Error> {
        let live = self
            .ctx
            .caches
            .images
            .fetch(k8s::namespace(&*self.image), &self.image.name_any())
            .await?;
        let is_same =
            live.ok_or(Error::NotFound)?.resource_version() == self.image.resource_version();
        if is_same {
            Ok(())
        } else {
            Err(Error::Conflict)
        }
    }

    async fn namesakes(&self, record: &Record) -> Result<Vec<MarkedVm>, Problem> {
        let connection = crate::connection::connect(self.ctx, self.cluster).await?;
        crate::controllers::orphans::namesakes(self.ctx, &connection, record).await
    }

    fn may_act(&self) -> Result<(), Error> {
        Ok(self.ctx.leadership.check()?)
    }

    fn warn(&self, problem: &Problem) {
        self.ctx
            .events
            .warning(&*self.image, problem.reason, &problem.message);
    }
}
