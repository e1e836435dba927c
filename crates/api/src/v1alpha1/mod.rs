//! `v1alpha1`, which most published manifests use, served as a view of `v1alpha2`.
//!
//! The two differ in a few places, so this version has no types of its own. Its schema is the
//! stored one with those places rewritten (`schema`), and conversion moves the same places in JSON
//! (`reshape`). Every other field passes through, new ones included. Working on JSON also suits
//! server-side apply, which sends partial objects that no type would accept.
//!
//! A round trip in either direction gives back the object: whatever reshaping would lose travels in
//! one annotation (`residue`).

mod reshape;
mod residue;
mod schema;

use serde_json::{Map, Value};

use self::residue::Residue;
pub(crate) use self::schema::version;

pub const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha1";
pub const STORED_API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha2";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot convert {kind:?} from {from:?} to {to:?}: capve converts its own kinds between v1alpha1 and v1alpha2"
)]
pub struct ConversionError {
    kind: String,
    from: String,
    to: String,
}

/// The kinds that exist in `v1alpha1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Cluster,
    ClusterTemplate,
    Machine,
    MachineTemplate,
}

impl Kind {
    fn parse(kind: &str) -> Option<Self> {
        match kind {
            "ProxmoxCluster" => Some(Self::Cluster),
            "ProxmoxClusterTemplate" => Some(Self::ClusterTemplate),
            "ProxmoxMachine" => Some(Self::Machine),
            "ProxmoxMachineTemplate" => Some(Self::MachineTemplate),
            _ => None,
        }
    }

    /// The way to the cluster spec or machine spec.
    fn spec_path(self) -> &'static [&'static str] {
        match self {
            Self::Cluster | Self::Machine => &["spec"],
            Self::ClusterTemplate | Self::MachineTemplate => &["spec", "template", "spec"],
        }
    }
}

/// Converts a whole object to the API version `to`.
pub fn convert(mut object: Value, to: &str) -> Result<Value, ConversionError> {
    let text = |key| object.get(key).and_then(Value::as_str).unwrap_or_default();
    let (kind, from) = (text("kind"), text("apiVersion"));
    type Reshape = fn(Kind, &mut Value);
    let (kind, there, back): (_, Reshape, Reshape) = match (Kind::parse(kind), from, to) {
        (_, API_VERSION | STORED_API_VERSION, _) if from == to => return Ok(object),
        (Some(kind), API_VERSION, STORED_API_VERSION) => (kind, reshape::up, reshape::down),
        (Some(kind), STORED_API_VERSION, API_VERSION) => (kind, reshape::down, reshape::up),
        _ => {
            return Err(ConversionError {
                kind: kind.into(),
                from: from.into(),
                to: to.into(),
            });
        }
    };

    let residue = Residue::take(&mut object);
    let mut converted = object.clone();
    there(kind, &mut converted);
    if let Some(residue) = residue {
        residue.restore(&mut converted);
    }

    let mut returned = converted.clone();
    back(kind, &mut returned);
    Residue::between(&returned, &object).attach(&mut converted);
    Ok(converted)
}

type Object = Map<String, Value>;

fn object_at<'a>(value: &'a mut Value, path: &[&str]) -> Option<&'a mut Object> {
    path.iter()
        .try_fold(value, |value, key| value.get_mut(key))?
        .as_object_mut()
}
