//! Getting a file onto a storage: upload, and download from a registered URL.
//!
//! An upload overwrites in place, so a listed file may be incomplete.

use std::sync::Arc;

use aws_lc_rs::digest;
use serde_json::Value;

use super::Call;
use super::route::{Route, post};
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
    let node = format!("/nodes/{}", call.text("node"));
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
    let storage = world.storage_on(call.text("node"), call.text("storage"))?;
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
    ensure!(
        storage.content.contains(content),
        "storage '{name}' does not support '{content}' content"
    );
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

fn upload(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let node = call.text("node").to_owned();
    let mut file = destination(call, world, "upload")?;
    let data = call
        .upload
        .clone()
        .ok_or_else(|| error!("missing temporary file name"))?;
    ensure!(
        world.reaches(&call.host, &node),
        "mkdir failed: ssh: connect to host {node} port 22: No route to host"
    );
    Job::fork(call, world, "imgcopy", "", |job| async move {
        verify_checksum(&job.call, &data)?;
        job.log(format!("target file: {}", file.volid));
        let volid = file.volid.clone();
        let size = data.len() as u64;
        let copy = async {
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
        job.log(format!("downloading {url} to {volid}"));
        let source = job.world().downloads.get(url).cloned();
        let source = source.ok_or_else(|| error!("download failed: exit code 8"))?;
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
