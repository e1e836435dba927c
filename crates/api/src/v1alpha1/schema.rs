//! The schema of `v1alpha1`: the stored one, with each place that `reshape` moves rewritten, and
//! relaxed where this version always accepted more.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinitionVersion, JSON, JSONSchemaProps as Schema, JSONSchemaPropsOrArray,
    JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;

use super::Kind;
use crate::{
    ProxmoxMachine,
    schema::{tidy, walk},
};

/// The `v1alpha1` entry of the CRD for `kind`, if that kind has one.
pub(crate) fn version(
    kind: &str,
    stored: &CustomResourceDefinitionVersion,
) -> Option<CustomResourceDefinitionVersion> {
    let kind = Kind::parse(kind)?;
    let mut version = CustomResourceDefinitionVersion {
        name: "v1alpha1".into(),
        storage: false,
        // The API server refuses versions that have the same selectable fields and different schemas.
        selectable_fields: None,
        ..stored.clone()
    };
    let root = version.schema.as_mut()?.open_api_v3_schema.as_mut()?;
    let spec = field(root, kind.spec_path())?;
    match kind {
        Kind::Cluster | Kind::ClusterTemplate => cluster(spec)?,
        Kind::Machine => machine(spec)?,
        Kind::MachineTemplate => {
            machine(spec)?;
            // A ClusterClass patch may be what names the template.
            spec.x_kubernetes_validations
                .as_mut()?
                .retain(|rule| !rule.rule.contains("templateSelector"));
        }
    }
    match kind {
        Kind::Cluster => cluster_status(field(root, &["status"])?)?,
        Kind::Machine => machine_status(field(root, &["status"])?)?,
        Kind::ClusterTemplate => {}
        Kind::MachineTemplate => {
            make_optional(item(field(root, &["status", "conditions"])?)?, "message");
            let rules = field(root, &["spec", "template"])?
                .x_kubernetes_validations
                .as_mut()?;
            let rule = rules
                .iter_mut()
                .find(|rule| rule.rule.contains("providerID"))?;
            rule.rule.push_str(" || self.spec.providerID == ''");
        }
    }
    Some(version)
}

fn cluster(spec: &mut Schema) -> Option<()> {
    for list in ["allowedNodes", "dnsServers"] {
        field(spec, &[list])?.x_kubernetes_list_type = None;
    }
    for name in ["ipv4Config", "ipv6Config"] {
        let config = field(spec, &[name])?;
        make_optional(config, "gateway");
        field(config, &["addresses"])?.x_kubernetes_list_type = None;
    }
    field(spec, &["controlPlaneEndpoint", "host"])?.min_length = None;
    add(spec, "cloneSpec", clone_spec()?);
    Some(())
}

fn clone_spec() -> Option<Schema> {
    let stored = ProxmoxMachine::crd().spec.versions.pop()?;
    let mut root = stored.schema?.open_api_v3_schema?;
    let mut spec = fields(&mut root).remove("spec")?;
    machine(&mut spec)?;
    walk(&mut spec, &mut |schema| {
        tidy(schema);
        schema.description = None;
        schema.x_kubernetes_validations = None;
    });
    let key = plain("string", "A public key.");
    let interface = plain("string", "The interface for kube-vip.");
    let keys = Schema {
        items: Some(JSONSchemaPropsOrArray::Schema(Box::new(key))),
        ..plain("array", "SSH keys.")
    };
    Some(object(
        "Holds values for ClusterClass patches. capve keeps it and does not act on it.",
        [
            ("machineSpec", map("Machine specs by role.", spec)),
            ("sshAuthorizedKeys", keys),
            ("virtualIPNetworkInterface", interface),
        ],
    ))
}

fn machine(spec: &mut Schema) -> Option<()> {
    field(spec, &["allowedNodes"])?.x_kubernetes_list_type = None;
    let target = "The host to run on. Takes the place of `allowedNodes`.";
    add(spec, "target", plain("string", target));
    let provider_id = "`proxmox://` and the VM's SMBIOS UUID. The controller sets it.";
    add(spec, "providerID", plain("string", provider_id));

    let network = field(spec, &["network"])?;
    let mut devices = fields(network).remove("networkDevices")?;
    let device = item(&mut devices)?;
    field(device, &["dnsServers"])?.x_kubernetes_list_type = None;
    let mut pools = fields(device).remove("ipPoolRef")?;
    for (name, family) in [("ipv4PoolRef", "IPv4"), ("ipv6PoolRef", "IPv6")] {
        let description = format!(
            "The pool for the device's {family} address, in place of the cluster's ranges."
        );
        let pool = described(&description, item(&mut pools)?.clone());
        add(device, name, pool);
    }

    let mut first = described("The first network device, `net0`.", device.clone());
    fields(&mut first).remove("name");
    let mut name = plain("string", "The device's slot in Proxmox, `net1` to `net31`.");
    name.pattern = Some("^net[1-9][0-9]*$".into());
    add(device, "name", name);
    device.required = Some(vec!["name".into()]);
    add(network, "default", first);
    let others = described("Further network devices.", devices);
    add(network, "additionalDevices", others);
    Some(())
}

fn cluster_status(status: &mut Schema) -> Option<()> {
    any_status(status)?;
    field(status, &["ready"])?.default = Some(JSON(false.into()));
    let pools = fields(status).remove("inClusterIPPoolRef")?;
    add(status, "inClusterIpPoolRef", pools);
    Some(())
}

fn machine_status(status: &mut Schema) -> Option<()> {
    any_status(status)?;
    make_optional(item(field(status, &["network"])?)?, "connected");
    let addresses = object(
        "The addresses of one device.",
        [
            ("ipv4", plain("string", "Its first IPv4 address.")),
            ("ipv6", plain("string", "Its first IPv6 address.")),
        ],
    );
    let by_device = map("The addresses of each network device.", addresses);
    add(status, "ipAddresses", by_device);
    Some(())
}

fn any_status(status: &mut Schema) -> Option<()> {
    const UNUSED: &str = "Set by old releases of CAPMOX. capve does not use it.";
    fields(status).remove("initialization");
    let ready = plain("boolean", "True once provisioning has finished.");
    add(status, "ready", ready);
    add(status, "failureReason", plain("string", UNUSED));
    add(status, "failureMessage", plain("string", UNUSED));
    let condition = item(field(status, &["conditions"])?)?;
    make_optional(condition, "reason");
    make_optional(condition, "message");
    add(condition, "severity", plain("string", UNUSED));
    Some(())
}

fn fields(schema: &mut Schema) -> &mut BTreeMap<String, Schema> {
    schema.properties.get_or_insert_default()
}

fn add(schema: &mut Schema, name: &str, field: Schema) {
    fields(schema).insert(name.into(), field);
}

fn field<'a>(schema: &'a mut Schema, path: &[&str]) -> Option<&'a mut Schema> {
    path.iter().try_fold(schema, |schema, name| {
        schema.properties.as_mut()?.get_mut(*name)
    })
}

fn item(list: &mut Schema) -> Option<&mut Schema> {
    match list.items.as_mut()? {
        JSONSchemaPropsOrArray::Schema(item) => Some(item),
        JSONSchemaPropsOrArray::Schemas(_) => None,
    }
}

fn make_optional(schema: &mut Schema, name: &str) {
    if let Some(required) = &mut schema.required {
        required.retain(|field| field != name);
    }
}

fn described(description: &str, schema: Schema) -> Schema {
    Schema {
        description: Some(description.into()),
        ..schema
    }
}

fn plain(type_: &str, description: &str) -> Schema {
    Schema {
        type_: Some(type_.into()),
        ..described(description, Schema::default())
    }
}

fn object<const N: usize>(description: &str, fields: [(&str, Schema); N]) -> Schema {
    let properties = fields.map(|(name, schema)| (name.to_owned(), schema));
    Schema {
        properties: Some(properties.into()),
        ..plain("object", description)
    }
}

fn map(description: &str, value: Schema) -> Schema {
    Schema {
        additional_properties: Some(JSONSchemaPropsOrBool::Schema(Box::new(value))),
        ..plain("object", description)
    }
}
