//! The CustomResourceDefinitions, as they are installed.
//!
//! `spec.conversion` is left out: it names the webhook's Service, which `config/crd` knows.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::{CustomResourceExt, ResourceExt};

use crate::{
    ProxmoxCluster, ProxmoxClusterTemplate, ProxmoxImage, ProxmoxMachine, ProxmoxMachineTemplate,
    v1alpha1,
};

/// Tells Cluster API which of our versions follows its contract.
const CONTRACT_LABEL: (&str, &str) = ("cluster.x-k8s.io/v1beta2", "v1alpha2");

/// Every CRD of capve. `v1alpha2`, the stored version, comes first in each.
pub fn crds() -> Vec<CustomResourceDefinition> {
    [
        ProxmoxCluster::crd(),
        ProxmoxClusterTemplate::crd(),
        ProxmoxImage::crd(),
        ProxmoxMachine::crd(),
        ProxmoxMachineTemplate::crd(),
    ]
    .map(finish)
    .into()
}

fn finish(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    crd.labels_mut()
        .insert(CONTRACT_LABEL.0.into(), CONTRACT_LABEL.1.into());
    let names = &mut crd.spec.names;
    names.list_kind = Some(format!("{}List", names.kind));
    for version in &mut crd.spec.versions {
        if let Some(schema) = version
            .schema
            .as_mut()
            .and_then(|schema| schema.open_api_v3_schema.as_mut())
        {
            walk(schema, &mut tidy);
        }
    }
    let older = crd
        .spec
        .versions
        .first()
        .and_then(|stored| v1alpha1::version(&crd.spec.names.kind, stored));
    crd.spec.versions.extend(older);
    crd
}

/// Turns what Rust types imply into what Kubernetes expects.
pub(crate) fn tidy(schema: &mut JSONSchemaProps) {
    // The API server then drops a `null` and applies the default, instead of storing it.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    match schema.format.as_deref() {
        Some("uint8" | "uint16" | "uint32") => schema.format = Some("int32".into()),
        Some("uint64") => schema.format = Some("int64".into()),
        _ => {}
    }
    // The API server does not hold a number to its format, and would store one that we cannot read.
    if schema.format.as_deref() == Some("int32") {
        schema.minimum.get_or_insert(i32::MIN.into());
        schema.maximum.get_or_insert(i32::MAX.into());
    }
    if let Some(description) = &mut schema.description {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
}

/// Visits `schema` and every schema below it.
pub(crate) fn walk(schema: &mut JSONSchemaProps, visit: &mut impl FnMut(&mut JSONSchemaProps)) {
    visit(schema);
    for property in schema
        .properties
        .iter_mut()
        .flat_map(|properties| properties.values_mut())
    {
        walk(property, visit);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        walk(item, visit);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        walk(value, visit);
    }
}
