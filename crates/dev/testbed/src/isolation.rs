//! Runs this program again in a network namespace with no way out.
//!
//! Cluster API's webhook servers bind every interface, and its managers dial each endpoint and
//! Node address that they see. Inside, every address is local, so any manifest is safe to apply
//! and a workload cluster's API server can listen on its real endpoint.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tokio::sync::Semaphore;

use crate::programs;
use crate::sandbox::Sandbox;

const MARKER: &str = "CAPVE_ISOLATED";
const ENTER: &str = r#"ip=$1; shift
"$ip" link set lo up && "$ip" route add local 0.0.0.0/0 dev lo && exec "$@""#;

/// Whether this process runs in a namespace made by [`command`].
pub fn is_inside() -> bool {
    // The marker names the namespace that was left, so it cannot be inherited by mistake.
    env::var(MARKER).is_ok_and(|outer| current_namespace().is_ok_and(|own| own != outer))
}

fn current_namespace() -> Result<String> {
    let link = std::fs::read_link("/proc/self/ns/net")
        .context("the full level needs Linux, for a network namespace; the bare level does not")?;
    Ok(link.display().to_string())
}

/// A command that runs this executable inside a new namespace.
///
/// It first installs all that the full level needs, since nothing can be downloaded inside.
pub fn command(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Command> {
    let outer = current_namespace()?;
    let unshare = programs::require("unshare", "install util-linux")?;
    let ip = programs::require("ip", "install iproute2")?;
    let enter = || {
        let mut command = Command::new(&unshare);
        if !nix::unistd::geteuid().is_root() {
            command.args(["--user", "--map-root-user"]);
        }
        command.args(["--net", "sh", "-c", ENTER, "sh"]).arg(&ip);
        command
    };
    let trial = enter().arg("true").output()?;
    ensure!(
        trial.status.success(),
        "the full level needs a network namespace ({}): allow unprivileged user namespaces, or \
         run as root outside a container",
        String::from_utf8_lossy(&trial.stderr).trim()
    );
    programs::prepare_full_level()?;

    let mut command = enter();
    command
        .arg(env::current_exe()?)
        .args(args)
        .env(MARKER, outer)
        .env("CAPVE_BIN", programs::capve()?);
    Ok(command)
}

/// Runs the body of a test in a namespace, by running that one test again there.
pub async fn isolated(body: impl Future<Output = Result<()>>) -> Result<()> {
    // Each starts half a dozen large programs.
    static AT_ONCE: Semaphore = Semaphore::const_new(2);
    if is_inside() {
        return body.await;
    }
    let thread = std::thread::current();
    let test = thread.name().context("this is not a test's thread")?;
    let _permit = AT_ONCE.acquire().await?;
    let sandbox = Sandbox::new()?;
    let output = sandbox
        .adopt(&mut command([
            "--exact",
            test,
            "--nocapture",
            "--include-ignored",
        ])?)
        .output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.success() && printed.contains(" 1 passed"),
        "the test did not pass in its network namespace:\n{printed}"
    );
    Ok(())
}
