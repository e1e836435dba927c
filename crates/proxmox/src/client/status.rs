//! The reads by which an endpoint shows its cluster and its quorum.

use super::{Json, Malformed, Parsed, Request, path};
use crate::{ClusterMember, ClusterStatus};

pub fn request() -> Request {
    Request::get("cluster_status", path!["cluster", "status"])
}

pub fn read(reply: Json<'_>) -> Parsed<ClusterStatus> {
    let (mut cluster, mut nodes) = (None, Vec::new());
    for row in reply.data().items()? {
        match row.required::<String>("type")?.as_str() {
            "cluster" => cluster = Some((row.required("name")?, row.flag("quorate")?)),
            "node" => nodes.push(ClusterMember {
                name: row.required("name")?,
                online: row.flag("online")?,
                local: row.flag("local")?,
            }),
            _ => {}
        }
    }
    let (name, quorate) = match (cluster, nodes.len()) {
        (Some((name, quorate)), 1..) => (Some(name), quorate),
        (None, 1) => (None, true),
        _ => return Err(Malformed("it shows neither a cluster nor one host".into())),
    };
    Ok(ClusterStatus {
        name,
        quorate,
        nodes,
    })
}

/// Any user may ask for a host's certificates.
pub fn authority_request() -> Request {
    let path = path!["nodes", "localhost", "certificates", "info"];
    Request::get("authority", path)
}

/// The fingerprint of the cluster's own certificate authority, which is listed even where the API
/// presents another's certificate.
pub fn read_authority(reply: Json<'_>) -> Parsed<Option<String>> {
    let mut rows = reply.data().items()?;
    let row = rows.find(|row| row.field("filename").value() == "pve-root-ca.pem");
    let fingerprint = row.and_then(|row| row.field("fingerprint").value().as_str());
    let is_sha256 =
        |text: &&str| text.len() == 95 && text.chars().all(|c| c == ':' || c.is_ascii_hexdigit());
    Ok(fingerprint.filter(is_sha256).map(str::to_ascii_uppercase))
}

/// Asks whether the answering host's cluster file system has quorum. That is part of the HA status,
/// which a host gives also where HA is not in use.
pub fn quorum_request() -> Request {
    Request::get("quorum", path!["cluster", "ha", "status", "current"])
}

pub fn read_quorum(reply: Json<'_>) -> Parsed<bool> {
    for row in reply.data().items()? {
        if row.required::<String>("type")? == "quorum" {
            return row.flag("quorate");
        }
    }
    Err(Malformed("it has no row of type quorum".into()))
}
