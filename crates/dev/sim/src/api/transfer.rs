//! Getting a file onto a storage: upload, and download from a registered URL.
//!
//! An upload overwrites in place, so a listed file may be incomplete.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use aws_lc_rs::digest;
use serde_json::Value;

use super::route::{Route, post};
use super::{Call, storage};
use crate::config::GIB;
use crate::error::{ensure, error};
use crate::grammar::types::{TEXT, Type};
use crate::job::Job;
use crate::model::World;
use crate::{Error, Result, Volume, iso};

const CONTENT: Type = Type::OneOf("iso|vztmpl|import");
const ALGORITHM: Type = Type::OneOf("md5|sha1|sha224|sha256|sha384|sha512");

pub fn routes() -> Vec<Route> {
    vec![
        post("/nodes/{node}/storage/{storage}/upload", upload)
            .needs("/storage/{storage}", &["Datastore.AllocateTemplate"])
            .costs(ssh_cost)
            .takes(&[
                ("content", CONTENT),
                ("filename", Type::Text(255)),
                ("checksum?", TEXT),
                ("checksum-algorithm?", ALGORITHM),
            ]),
        post("/nodes/{node}/storage/{storage}/download-url", download)
            .guarded_by(may_download)
            .takes(&[
                ("content", CONTENT),
                ("filename", Type::Text(255)),
                ("url", Type::Pattern("https?://.*")),
                ("checksum?", TEXT),
                ("checksum-algorithm?", ALGORITHM),
                ("compression?", TEXT),
                ("verify-certificates?", Type::Bool),
            ]),
    ]
}

fn may_download(call: &Call, world: &World) -> Result<()> {
    call.require_on_storage(world, call.text("storage"), &["Datastore.AllocateTemplate"])?;
    let on_root = |privilege| world.can(&call.user, "/", privilege);
    let node = format!("/nodes/{}", call.node());
    if on_root("Sys.Audit") && on_root("Sys.Modify")
        || world.can(&call.user, &node, "Sys.AccessNetwork")
    {
        return Ok(());
    }
    Err(Error::status(403, "Permission check failed"))
}

/// Checks the storage and the file's name, and returns the file, still empty.
fn destination(call: &Call, world: &World, verb: &str) -> Result<Volume> {
    for (given, other) in [
        ("checksum", "checksum-algorithm"),
        ("checksum-algorithm", "checksum"),
    ] {
        if call.get(given).is_some() && call.get(other).is_none() {
            return Err(Error::param(
                other,
                format!("missing property - '{given}' requires this property"),
            ));
        }
    }
    let storage = world.storage_on(call.node(), call.text("storage"))?;
    let (name, kind) = (&storage.name, storage.kind.name());
    ensure!(
        storage.kind.holds_files(),
        "can't {verb} to storage type '{kind}'"
    );
    let base_name = call
        .text("filename")
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or_default();
    let filename = base_name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c),
        "_",
    );
    let (content, extensions, complaint): (_, &[&str], _) = match call.text("content") {
        "iso" => ("iso", &[".iso", ".img"], "wrong file extension"),
        "import" if world.is_older_than([8, 4]) => {
            ("import", &[".ova"], "invalid filename or wrong extension")
        }
        "import" => (
            "import",
            &[".ova", ".qcow2", ".raw", ".vmdk"],
            "invalid filename or wrong extension",
        ),
        other => {
            return Err(error!(
                "storage '{name}' does not support '{other}' content"
            ));
        }
    };
    if !extensions
        .iter()
        .any(|extension| filename.ends_with(extension))
    {
        return Err(Error::param("filename", complaint));
    }
    let holds_it = storage.content.contains(content);
    ensure!(
        holds_it || verb == "upload",
        "storage '{name}' is not configured for content-type '{content}'"
    );
    ensure!(
        holds_it,
        "storage '{name}' does not support '{content}' content"
    );
    world.check_online(name)?;
    Ok(Volume {
        volid: format!("{name}:{content}/{filename}"),
        content,
        ..Volume::default()
    })
}

fn verify_checksum(call: &Call, data: &[u8]) -> Result<()> {
    let Some(expected) = call.get("checksum") else {
        return Ok(());
    };
    let algorithm = match call.text("checksum-algorithm") {
        "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "sha224" => &digest::SHA224,
        "sha256" => &digest::SHA256,
        "sha384" => &digest::SHA384,
        "sha512" => &digest::SHA512,
        other => return Err(error!("the simulator cannot compute {other} checksums")),
    };
    let got = hex::encode(digest::digest(algorithm, data));
    ensure!(
        got.eq_ignore_ascii_case(expected),
        "checksum mismatch: got '{got}' != expect '{expected}'"
    );
    Ok(())
}

/// For another host, the handler runs `pvesm status` there, which asks every storage.
fn ssh_cost(call: &Call, world: &World) -> f64 {
    let node = call.node();
    if node == call.host || world.host(node).is_err() {
        0.0
    } else if !world.reaches(&call.host, node) {
        world.failure_to_reach(node).0
    } else if world.ssh_failure(&call.host, node).is_some() {
        0.0
    } else {
        world.timings.upload_ssh + world.wait_for_storages(node, None)
    }
}

fn upload(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let node = call.node().to_owned();
    let mut file = destination(call, world, "upload")?;
    let data = call
        .upload
        .clone()
        .ok_or_else(|| error!("missing temporary file name"))?;
    world.look_up(&node)?;
    let name = file.storage();
    ensure!(
        node == call.host || world.ssh_failure(&call.host, &node).is_none(),
        "can't activate storage '{name}' on node '{node}': command '/usr/bin/ssh -o 'BatchMode=yes' \
         -o 'HostKeyAlias={node}' -o 'UserKnownHostsFile=/etc/pve/nodes/{node}/ssh_known_hosts' \
         -o 'GlobalKnownHostsFile=none' 127.0.0.1 -- /usr/sbin/pvesm status --storage {name}' \
         failed: exit code 255"
    );
    Job::fork(call, world, "imgcopy", "", |job| async move {
        let source = format!("/var/tmp/pveupload-{:032x}", job.call.index);
        job.log(format!("starting file import from: {source}"));
        let is_there = !job.call.upload_lost.load(Ordering::Relaxed);
        ensure!(
            is_there || job.call.get("checksum").is_none(),
            "unable to open '{source}': No such file or directory"
        );
        verify_checksum(&job.call, &data)?;
        job.log(format!("target node: {node}"));
        job.log(format!("target file: {}", storage::file_path(&file.volid)));
        let volid = file.volid.clone();
        let size = data.len() as u64;
        let copy = async {
            ensure!(
                is_there,
                "stat local \"{source}\": No such file or directory"
            );
            job.world().check_space(&node, file.storage(), size)?;
            job.world().put_volume(
                &node,
                Volume {
                    size: size / 2,
                    ..file.clone()
                },
            );
            job.sleep(job.timings.upload).await;
            job.midway().await?;
            ensure!(job.world().reaches(&job.host, &node), "lost connection");
            (file.size, file.data, file.disk_size) = (size, iso::trim(&data), 2 * GIB);
            job.world().put_volume(&node, file);
            Ok(())
        };
        copy.await.map_err(|error: Error| {
            job.world().remove_volume(&node, &volid);
            error!("import failed: {error}")
        })
    })
}

/// It writes to a temporary file, so nothing is listed until the file is whole.
fn download(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let mut file = destination(call, world, "download")?;
    ensure!(
        file.content == "iso" || call.get("compression").is_none(),
        "decompression not supported for {}",
        file.content
    );
    let id = file.volid.rsplit('/').next().unwrap_or_default().to_owned();
    Job::fork(call, world, "download", id, |job| async move {
        let (url, volid) = (job.call.text("url"), &file.volid);
        let existing = job.world().volume(&job.host, volid).ok().cloned();
        if let Some(existing) = existing {
            ensure!(
                job.call.get("checksum").is_some(),
                "refusing to override existing file '{volid}'"
            );
            return verify_checksum(&job.call, &existing.data);
        }
        job.log(format!(
            "downloading {url} to {}",
            storage::file_path(volid)
        ));
        let source = job.world().downloads.get(url).cloned();
        let source = source.ok_or_else(|| {
            error!("download failed: exit code 8")
                .logging("HTTP request sent, awaiting response... 404 File not found")
                .logging(format!(
                    "{} ERROR 404: File not found.",
                    job.cluster.clock.stamp()
                ))
        })?;
        for percent in (10..=100).step_by(10) {
            job.sleep(job.timings.download / 10.0).await;
            let done = source.file_size / 1024 * percent / 100;
            job.log(format!(
                "{done:>7}K ........ ........ ........ ........ {percent:>2}% 100M 1s"
            ));
            if percent == 50 {
                job.midway().await?;
            }
        }
        verify_checksum(&job.call, &source.content)?;
        file.size = source.file_size.max(source.content.len() as u64);
        (file.data, file.disk_size) = (source.content.into(), source.disk_size);
        let mut world = job.world();
        world.check_space(&job.host, file.storage(), file.size)?;
        world.put_volume(&job.host, file);
        Ok(())
    })
}
