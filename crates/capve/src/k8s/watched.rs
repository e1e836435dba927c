//! An object as a watch brings it, not yet parsed.
//!
//! Most events only repeat what the reply to our own write has told. kube's `DeserializeGuard` would
//! build each of them three times over before the cache could see that.

use std::borrow::Cow;
use std::marker::PhantomData;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::DeserializeGuard;
use kube::core::error_boundary::InvalidObject;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Clone, Debug)]
pub(super) struct Watched<K> {
    /// Only what tells one version of one object from all others.
    identity: ObjectMeta,
    object: Value,
    kind: PhantomData<K>,
}

impl<K: DeserializeOwned> Watched<K> {
    pub fn parse(self) -> DeserializeGuard<K> {
        DeserializeGuard(K::deserialize(&self.object).map_err(|error| InvalidObject {
            error: error.to_string(),
            metadata: ObjectMeta::deserialize(&self.object["metadata"]).unwrap_or(self.identity),
        }))
    }
}

impl<'de, K> Deserialize<'de> for Watched<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Value::deserialize(deserializer)?;
        let metadata = (object.get_mut("metadata").and_then(Value::as_object_mut))
            .ok_or_else(|| D::Error::missing_field("metadata"))?;
        metadata.remove("managedFields");
        let text = |key| metadata.get(key)?.as_str().map(String::from);
        Ok(Self {
            identity: ObjectMeta {
                namespace: text("namespace"),
                name: text("name"),
                uid: text("uid"),
                resource_version: text("resourceVersion"),
                ..ObjectMeta::default()
            },
            object,
            kind: PhantomData,
        })
    }
}

impl<K: Resource> Resource for Watched<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(of: &K::DynamicType) -> Cow<'_, str> {
        K::kind(of)
    }

    fn group(of: &K::DynamicType) -> Cow<'_, str> {
        K::group(of)
    }

    fn version(of: &K::DynamicType) -> Cow<'_, str> {
        K::version(of)
    }

    fn plural(of: &K::DynamicType) -> Cow<'_, str> {
        K::plural(of)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}
