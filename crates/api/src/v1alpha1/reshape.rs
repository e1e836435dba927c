//! Moves the fields that the two versions keep in different places. `up` goes to `v1alpha2`, `down`
//! to `v1alpha1`. Neither need be exact, and both accept objects with anything missing.

use serde_json::{Value, json};

use super::{API_VERSION, Kind, Object, STORED_API_VERSION, object_at};

const FIRST_DEVICE: &str = "net0";

/// For each family: its pool in `v1alpha1`, and the switch for the cluster's ranges.
const POOLS: [(&str, &str); 2] = [
    ("ipv4PoolRef", "defaultIPv4"),
    ("ipv6PoolRef", "defaultIPv6"),
];

pub(super) fn up(kind: Kind, object: &mut Value) {
    set_api_version(object, STORED_API_VERSION);
    if let Some(spec) = object_at(object, kind.spec_path()) {
        match kind {
            Kind::Cluster | Kind::ClusterTemplate => cluster_up(spec),
            Kind::Machine | Kind::MachineTemplate => machine_up(spec),
        }
    }
    if let Some(status) = object_at(object, &["status"]) {
        status_up(status);
    }
}

pub(super) fn down(kind: Kind, object: &mut Value) {
    set_api_version(object, API_VERSION);
    if let Some(Value::Object(network)) =
        object_at(object, kind.spec_path()).and_then(|spec| spec.get_mut("network"))
    {
        network_down(network);
    }
    if let Some(status) = object_at(object, &["status"]) {
        status_down(status);
    }
}

fn set_api_version(object: &mut Value, version: &str) {
    if let Some(slot) = object.get_mut("apiVersion") {
        *slot = version.into();
    }
}

fn cluster_up(spec: &mut Object) {
    spec.remove("cloneSpec");
    if let Some(Value::Object(endpoint)) = spec.get_mut("controlPlaneEndpoint") {
        remove_if(endpoint, "host", &json!(""));
    }
    remove_if(spec, "controlPlaneEndpoint", &json!({}));
}

fn machine_up(spec: &mut Object) {
    remove_if(spec, "providerID", &json!(""));
    remove_if(spec, "target", &json!(""));
    if let Some(target) = spec.remove("target") {
        spec.insert("allowedNodes".into(), json!([target]));
    }
    if let Some(Value::Object(network)) = spec.get_mut("network") {
        network_up(network);
    }
}

fn network_up(network: &mut Object) {
    let mut others = take_objects(network, "additionalDevices");
    let mut first = match network.remove("default") {
        Some(Value::Object(first)) => first,
        _ if others.is_empty() => return,
        // The cluster's address belongs on the template's own device, not on the first added one.
        _ => Object::from_iter([("model".into(), "virtio".into())]),
    };
    first.insert("name".into(), FIRST_DEVICE.into());
    for (pool, uses_cluster_ranges) in POOLS {
        // In v1alpha1 a pool takes the place of the cluster's ranges; in v1alpha2 it adds to them.
        if first.contains_key(pool) {
            first.entry(uses_cluster_ranges).or_insert(false.into());
        }
    }
    others.insert(0, first);
    for device in &mut others {
        let pools: Vec<_> = POOLS
            .iter()
            .filter_map(|(pool, _)| device.remove(*pool))
            .collect();
        if !pools.is_empty() {
            device.insert("ipPoolRef".into(), pools.into());
        }
    }
    network.insert("networkDevices".into(), others.into());
}

fn network_down(network: &mut Object) {
    let mut others = Vec::new();
    for mut device in take_objects(network, "networkDevices") {
        let is_first = device.get("name").is_none_or(|name| name == FIRST_DEVICE);
        // A reference does not show its family, so the pools are taken in order.
        for (reference, (pool, uses_cluster_ranges)) in take_objects(&mut device, "ipPoolRef")
            .into_iter()
            .zip(POOLS)
        {
            device.insert(pool.into(), reference.into());
            if is_first {
                remove_if(&mut device, uses_cluster_ranges, &false.into());
            }
        }
        if is_first {
            device.remove("name");
            network.insert("default".into(), device.into());
        } else {
            others.push(device);
        }
    }
    if !others.is_empty() {
        network.insert("additionalDevices".into(), others.into());
    }
}

fn status_up(status: &mut Object) {
    status.remove("failureReason");
    status.remove("failureMessage");
    rename(status, "inClusterIpPoolRef", "inClusterIPPoolRef");
    if let Some(ready) = status.remove("ready") {
        status.insert("initialization".into(), json!({ "provisioned": ready }));
    }
    for condition in objects_mut(status, "conditions") {
        condition.remove("severity");
        condition.entry("reason").or_insert("Unspecified".into());
        condition.entry("message").or_insert("".into());
    }
    for device in objects_mut(status, "network") {
        device.entry("connected").or_insert(false.into());
    }
    if let Some(Value::Object(devices)) = status.remove("ipAddresses") {
        let list = devices.into_iter().map(|(net, addresses)| {
            let families = ["ipv4", "ipv6"]
                .into_iter()
                .filter_map(|family| Some((family.into(), json!([addresses.get(family)?]))));
            families
                .chain([("net".into(), net.into())])
                .collect::<Object>()
        });
        status.insert("ipAddresses".into(), list.collect());
    }
}

fn status_down(status: &mut Object) {
    rename(status, "inClusterIPPoolRef", "inClusterIpPoolRef");
    if let Some(ready) = status
        .remove("initialization")
        .as_ref()
        .and_then(|state| state.get("provisioned"))
    {
        status.insert("ready".into(), ready.clone());
    }
    for condition in objects_mut(status, "conditions") {
        remove_if(condition, "message", &json!(""));
    }
    if status.contains_key("ipAddresses") {
        let devices = take_objects(status, "ipAddresses")
            .into_iter()
            .filter_map(|device| {
                let families = ["ipv4", "ipv6"]
                    .into_iter()
                    .filter_map(|family| Some((family, device.get(family)?.get(0)?.clone())));
                Some((
                    device.get("net")?.as_str()?.to_owned(),
                    families.collect::<Value>(),
                ))
            });
        status.insert("ipAddresses".into(), devices.collect());
    }
}

fn rename(object: &mut Object, from: &str, to: &str) {
    if let Some(value) = object.remove(from) {
        object.insert(to.into(), value);
    }
}

fn remove_if(object: &mut Object, key: &str, value: &Value) {
    if object.get(key) == Some(value) {
        object.remove(key);
    }
}

/// Removes the list `key`, and returns the objects in it.
fn take_objects(object: &mut Object, key: &str) -> Vec<Object> {
    let objects = objects_mut(object, key).map(std::mem::take).collect();
    object.remove(key);
    objects
}

fn objects_mut<'a>(
    object: &'a mut Object,
    key: &str,
) -> impl Iterator<Item = &'a mut Object> + use<'a> {
    object
        .get_mut(key)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
}
