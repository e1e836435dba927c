//! Adds the hostname, the network and `/etc/proxmox-env` to an Ignition 2.x or 3.x config.
//!
//! Ignition reads neither `meta-data` nor `network-config`. Everything that the user wrote is
//! kept, and where both write a path, the user's stays. Errors give positions, never content.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Error, Metadata, format::unpack, layout::Layout, networkd};

/// A config that does nothing.
pub(crate) const EMPTY: &str = "{\"ignition\":{\"version\":\"3.0.0\"}}\n";

const UNIT_FOLDER: &str = "/etc/systemd/network";
const FILE_MODE: u32 = 0o644;

#[derive(Clone, Copy)]
enum Spec {
    V2,
    V3,
}

/// The merged config. It is never gzipped, because Afterburn reads `user-data` as text.
pub(crate) fn merge(data: &[u8], metadata: &Metadata, layout: &Layout) -> Result<Vec<u8>, Error> {
    let mut config: Value = serde_json::from_slice(&unpack(data)?).map_err(|e| {
        let (line, column) = (e.line(), e.column());
        Error::Ignition(format!("invalid JSON at line {line}, column {column}"))
    })?;
    let spec = spec(&config)?;
    let taken = taken_paths(&config);

    let mut ours = vec![
        (
            "/etc/proxmox-env".to_owned(),
            environment(metadata, layout)?,
        ),
        (
            "/etc/hostname".to_owned(),
            format!("{}\n", metadata.hostname),
        ),
    ];
    let units = networkd::units(layout).into_iter();
    ours.extend(units.map(|unit| (format!("{UNIT_FOLDER}/{}", unit.name), unit.text)));
    ours.retain(|(path, _)| !taken.contains(path));

    member(&mut config, "storage", json!({}))
        .and_then(|storage| member(storage, "files", json!([])))
        .and_then(Value::as_array_mut)
        .ok_or_else(|| Error::Ignition("storage.files must be a list".to_owned()))?
        .extend(ours.iter().map(|(path, text)| file(spec, path, text)));
    Ok(config.to_string().into_bytes())
}

fn spec(config: &Value) -> Result<Spec, Error> {
    match config.pointer("/ignition/version").and_then(Value::as_str) {
        Some(version) if version.starts_with("2.") => Ok(Spec::V2),
        Some(version) if version.starts_with("3.") => Ok(Spec::V3),
        _ => Err(Error::Ignition(
            "ignition.version must be 2.x or 3.x".to_owned(),
        )),
    }
}

/// An object's member, made if it is absent or null.
fn member<'a>(object: &'a mut Value, key: &str, empty: Value) -> Option<&'a mut Value> {
    let member = object.as_object_mut()?.entry(key).or_insert(Value::Null);
    if member.is_null() {
        *member = empty;
    }
    Some(member)
}

/// Ignition refuses a config that names a path twice.
fn taken_paths(config: &Value) -> Vec<String> {
    let texts = |list: &str, key: &'static str| {
        let entries = config.pointer(list).and_then(Value::as_array);
        (entries.into_iter().flatten()).filter_map(move |entry| entry.get(key)?.as_str())
    };
    ["/storage/files", "/storage/links", "/storage/directories"]
        .into_iter()
        .flat_map(|list| texts(list, "path").map(str::to_owned))
        .chain(texts("/networkd/units", "name").map(|name| format!("{UNIT_FOLDER}/{name}")))
        .collect()
}

fn file(spec: Spec, path: &str, text: &str) -> Value {
    let contents = json!({"source": format!("data:;base64,{}", BASE64_STANDARD.encode(text))});
    match spec {
        Spec::V2 => {
            json!({"filesystem": "root", "path": path, "mode": FILE_MODE, "contents": contents})
        }
        Spec::V3 => {
            json!({"overwrite": true, "path": path, "mode": FILE_MODE, "contents": contents})
        }
    }
}

/// The variables that Flatcar manifests read. Addresses keep their prefix length.
fn environment(metadata: &Metadata, layout: &Layout) -> Result<String, Error> {
    let mut text = String::new();
    for (name, field, value) in [
        ("HOSTNAME", "hostname", &metadata.hostname),
        ("INSTANCE_ID", "instance-id", &metadata.instance_id),
        ("PROVIDER_ID", "provider-id", &metadata.provider_id),
    ] {
        // systemd and shells both read the file, and they quote differently.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:/".contains(c);
        if !value.chars().all(is_plain) {
            return Err(Error::invalid(
                field,
                "may hold only letters, digits and `-_.:/`",
            ));
        }
        text += &format!("COREOS_CUSTOM_{name}={value}\n");
    }
    for (name, is6) in [("PRIVATE_IPV4", false), ("PRIVATE_IPV6", true)] {
        let links = layout.links.iter().filter(|link| link.vrf.is_none());
        let mut addresses = links.flat_map(|link| &link.addresses);
        if let Some(address) = addresses.find(|a| a.addr().is_ipv6() == is6) {
            text += &format!("COREOS_CUSTOM_{name}={address}\n");
        }
    }
    Ok(text)
}
