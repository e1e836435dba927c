//! The image of a release. It holds a debug build here, linked and packed by the release's own
//! code: an optimised build would double the time that the tests take.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use capve_release::image::{self, Compression};
use capve_release::{Reference, binary};
use capve_testbed::{Sandbox, programs};
use serde_json::Value;

use crate::prelude::*;

/// Runs a program as a container runtime would: in the image's file system and as its user, with
/// a random device and with `$HOME`, where the world keeps its kubeconfig.
const RUN: &str = r#"#!/bin/sh -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
root=$(dirname "$0")/root
if [ "$1" != mounted ]; then
  mkdir -p "$root/dev" "$root$HOME"
  touch "$root/dev/urandom" "$root/dev/random"
  cp "$HOME/kubeconfig" "$root$HOME"
  chmod -R a+rX "$root/dev" "$root/$(echo "$HOME" | cut -d/ -f2)"
  [ "$(id -u)" = 0 ] && exec unshare --mount "$0" mounted --setuid=@UID@ --setgid=@GID@ "$@"
  exec unshare --map-root-user --mount "$0" mounted --map-user=@UID@ --map-group=@GID@ "$@"
fi
mount --bind /dev/urandom "$root/dev/urandom"
mount --bind /dev/random "$root/dev/random"
user=$2 group=$3
shift 3
exec unshare --root="$root" "$user" "$group" @ENTRYPOINT@ "$@"
"#;

#[tokio::test]
async fn the_manager_runs_from_the_unpacked_image() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let program = sandbox.dir().join("capve");
    binary::link(programs::cargo(), "dev", &program)?;
    let reference = Reference::default();
    let packed = image::pack(&fs::read(program)?, &reference, Compression::none())?;
    let config = unpack(&sandbox, &sandbox.write("image.tar", packed)?).await?;

    let (user, group) = config.text("/config/User").split_once(':').unwrap();
    assert_ne!(user.parse::<u32>()?, 0);
    let script = RUN
        .replace("@UID@", user)
        .replace("@GID@", group)
        .replace("@ENTRYPOINT@", config.text("/config/Entrypoint/0"));
    let run = sandbox.write("run", script)?;
    fs::set_permissions(&run, fs::Permissions::from_mode(0o755))?;

    let setup = World::setup().program(run).replicas(0);
    let world = setup.flag("proxmox-root-cert-file", None).start().await?;
    // Only the image's bundle vouches for this Proxmox.
    let bundle = sandbox.dir().join("root/etc/ssl/certs/ca-certificates.crt");
    let roots = fs::read_to_string(&bundle)?;
    assert!(roots.matches("BEGIN CERTIFICATE").count() > 50);
    fs::write(bundle, roots + world.sim.ca_pem())?;
    let manager = world.start_manager().await?;

    world.machine("a").await?;
    world.provisioned("a").await?;
    world.delete_machine("a").await?;
    world.assert_nothing_left().await?;
    assert!(manager.terminate().await?.success());
    Ok(())
}

/// Unpacks the image's layers into `root` with the system's tar, and returns its configuration.
async fn unpack(sandbox: &Sandbox, archive: &Path) -> Result<Value> {
    let dir = sandbox.dir();
    let tar = programs::require("tar", "install tar")?;
    let extract = async |archive: &Path, folder: &str| {
        fs::create_dir_all(dir.join(folder))?;
        let mut command = sandbox.command(&tar);
        command.env("PATH", "/usr/bin:/bin");
        command.arg("-xpf").arg(archive).args(["-C", folder]);
        sandbox.run(command, "").await
    };
    let read = |path: &Path| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(path)?)?);
    let blob = |descriptor: &Value| {
        let digest = descriptor.text("/digest");
        dir.join("image/blobs").join(digest.replace(':', "/"))
    };

    extract(archive, "image").await?;
    let manifest = read(&blob(&read(&dir.join("image/index.json"))?["manifests"][0]))?;
    for layer in manifest.items("/layers") {
        extract(&blob(layer), "root").await?;
    }
    read(&blob(&manifest["config"]))
}
