//! The image of a release. It holds a debug build here, linked and packed by the release's own
//! code: an optimised build would double the time that the tests take.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use capve_release::image::{self, Compression};
use capve_release::{Reference, binary};
use capve_testbed::{Sandbox, programs};
use serde_json::Value;

use crate::prelude::*;

/// The folder from which `release/run.py` runs the image. The container ends with it.
struct Bundle(Sandbox);

impl Bundle {
    fn runc(&self, verb: &[&str]) -> Command {
        let mut command = self.0.command(&self.0.dir().join("runc"));
        command
            .arg("--root=state")
            .args(verb)
            .args(self.0.dir().file_name());
        command
    }
}

impl Drop for Bundle {
    fn drop(&mut self) {
        let _ = self.runc(&["delete", "--force"]).output();
    }
}

#[tokio::test]
async fn skopeo_reads_the_image_and_runc_runs_it_read_only_and_not_as_root() -> Result<()> {
    let container = Bundle(Sandbox::new()?);
    let sandbox = &container.0;
    let program = sandbox.dir().join("capve");
    binary::link(programs::cargo(), "dev", &program)?;
    let packed = image::pack(
        &fs::read(program)?,
        &Reference::default(),
        Compression::none(),
    )?;
    sandbox.write("image.tar", packed)?;
    unpack(sandbox).await?;
    symlink(
        programs::tool("runc", "runc=1.4.1")?,
        sandbox.dir().join("runc"),
    )?;
    let run = sandbox.write("run", include_str!("release/run.py"))?;
    fs::set_permissions(&run, fs::Permissions::from_mode(0o755))?;

    let setup = World::setup().program(run).replicas(0);
    let world = setup.flag("proxmox-root-cert-file", None).start().await?;
    // Only the image's bundle vouches for this Proxmox.
    let bundle = sandbox.dir().join("root/etc/ssl/certs/ca-certificates.crt");
    let roots = fs::read_to_string(&bundle)?;
    assert!(roots.matches("BEGIN CERTIFICATE").count() > 50);
    fs::write(bundle, roots + world.sim.ca_pem())?;
    let manager = world.start_manager().await?;

    let state: Value = serde_json::from_str(&sandbox.run(container.runc(&["state"]), "").await?)?;
    let process = |file| fs::read_to_string(format!("/proc/{}/{file}", state["pid"]));
    let (status, mounts) = (process("status")?, process("mounts")?);
    assert!(
        !status.contains("Uid:\t0\t") && status.contains("CapBnd:\t0000000000000000"),
        "{status}"
    );
    let is_read_only_root = |line: &str| {
        matches!(
            Vec::from_iter(line.split([' ', ',']))[..],
            [_, "/", _, "ro", ..]
        )
    };
    assert!(mounts.lines().any(is_read_only_root), "{mounts}");

    world.machine("a").await?;
    world.provisioned("a").await?;
    world.delete_machine("a").await?;
    world.assert_nothing_left().await?;
    assert!(manager.terminate().await?.success());
    Ok(())
}

/// Has skopeo check and copy `image.tar`. Its layers then go into `root`, and its configuration into
/// `image.json`.
async fn unpack(sandbox: &Sandbox) -> Result<()> {
    let run = async |program: &Path, args: &[&str]| {
        let mut command = sandbox.command(program);
        command.env("PATH", "/usr/bin:/bin").args(args);
        sandbox.run(command, "").await
    };
    let (skopeo, tar) = (
        programs::tool("skopeo", "skopeo=1.22.0")?,
        programs::require("tar", "install tar")?,
    );
    let config = run(
        &skopeo,
        &["inspect", "--config", "docker-archive:image.tar"],
    )
    .await?;
    sandbox.write("image.json", config)?;
    run(
        &skopeo,
        &[
            "--insecure-policy",
            "copy",
            "oci-archive:image.tar",
            "dir:image",
        ],
    )
    .await?;
    let manifest: Value =
        serde_json::from_slice(&fs::read(sandbox.dir().join("image/manifest.json"))?)?;
    fs::create_dir(sandbox.dir().join("root"))?;
    for layer in manifest.items("/layers") {
        let file = layer.text("/digest").replace("sha256:", "image/");
        run(&tar, &["-xpf", &file, "-C", "root"]).await?;
    }
    Ok(())
}
