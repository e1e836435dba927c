//! Live reads and writes. Their results go into the cache, so a reconcile sees its own work.

use std::sync::Arc;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::object::HasStatus;
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use super::{ApiScope, Cache, Cached, Error, call, finalizers_with, has_finalizer, namespace};

const FIELD_MANAGER: &str = "capve";

impl<K: Cached> Cache<K> {
    /// Reads the object from the API server.
    pub async fn fetch(&self, namespace: &str, name: &str) -> Result<Option<Arc<K>>, Error> {
        let held = self.get(namespace, name);
        let object = call(self.api(namespace).get_opt(name)).await?;
        if let (None, Some(held)) = (&object, held) {
            self.forget(&held);
        }
        Ok(object.map(|object| self.remember(object)))
    }

    pub async fn create(&self, object: &K) -> Result<Arc<K>, Error> {
        self.leadership.check()?;
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        Ok(self.remember(call(self.api(namespace(object)).create(&params, object)).await?))
    }

    /// Applies a merge patch if the object is still at the version given. After
    /// [`Error::Conflict`] the cache is brought up to date.
    pub async fn patch(&self, object: &K, mut patch: Value) -> Result<Arc<K>, Error> {
        self.leadership.check()?;
        let version = json!({"metadata": {"resourceVersion": object.resource_version()}});
        json_patch::merge(&mut patch, &version);
        let api = self.api(namespace(object));
        let reply =
            call(api.patch(&object.name_any(), &patch_params(), &Patch::Merge(patch))).await;
        self.settle(object, reply).await
    }

    /// Replaces the status, unless it is already so. Changes that others made to the rest of the
    /// object do not stop this, but a new object of the same name does.
    pub async fn write_status(&self, object: &Arc<K>, status: &K::Status) -> Result<Arc<K>, Error>
    where
        K: HasStatus<Status: Serialize + Sync>,
    {
        let status = serde_json::to_value(status)?;
        if status == serde_json::to_value(object.status())? {
            return Ok(object.clone());
        }
        self.leadership.check()?;
        let patch = Patch::Json::<()>(serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]))?);
        let api = self.api(namespace(&**object));
        let reply = call(api.patch_status(&object.name_any(), &patch_params(), &patch)).await;
        self.settle(object, reply).await
    }

    pub async fn add_finalizer(&self, object: &Arc<K>, finalizer: &str) -> Result<Arc<K>, Error> {
        if has_finalizer(&**object, finalizer) {
            return Ok(object.clone());
        }
        let finalizers = finalizers_with(&**object, finalizer);
        self.patch(object, json!({"metadata": {"finalizers": finalizers}}))
            .await
    }

    /// Succeeds also when the finalizer or the object is already gone.
    pub async fn remove_finalizer(&self, object: &K, finalizer: &str) -> Result<(), Error> {
        if !has_finalizer(object, finalizer) {
            return Ok(());
        }
        let mut rest = object.finalizers().to_vec();
        rest.retain(|held| held != finalizer);
        let patch = json!({"metadata": {"finalizers": rest}});
        match self.patch(object, patch).await {
            Ok(_) | Err(Error::NotFound) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Deletes this very object, never a later one of its name. It stays in the cache while
    /// finalizers hold it. Succeeds also when it is already gone.
    pub async fn delete(&self, object: &K) -> Result<(), Error> {
        self.leadership.check()?;
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: object.uid(),
            resource_version: None,
        });
        let api = self.api(namespace(object));
        let reply = call(api.delete(&object.name_any(), &params)).await;
        match reply.map(|reply| reply.left()) {
            Ok(Some(held)) if !held.finalizers().is_empty() => drop(self.remember(held)),
            Ok(_) | Err(Error::NotFound | Error::Conflict) => self.forget(object),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn settle(&self, object: &K, reply: Result<K, Error>) -> Result<Arc<K>, Error> {
        match &reply {
            Err(Error::NotFound) => self.forget(object),
            // Best effort: the watch brings the same news, only later.
            Err(Error::Conflict) => drop(self.fetch(namespace(object), &object.name_any()).await),
            _ => {}
        }
        reply.map(|written| self.remember(written))
    }

    fn api(&self, namespace: &str) -> Api<K> {
        K::Scope::api(self.client.clone(), namespace)
    }
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    }
}
