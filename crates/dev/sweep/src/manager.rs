//! Runs the real `capve manager`, and starts it again after each `kill -9`, as a kubelet would.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use capve_testbed::Process;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::json;

use crate::ailments;
use crate::cast::Role;
use crate::stage::Stage;

const NAME: &str = "capve";
/// Simulated seconds between two looks at the process.
const RESTART_DELAY: f64 = 2.0;

#[derive(Default)]
pub struct Manager {
    running: Mutex<Option<Process>>,
    /// Reaping blocks, so it is left until the process has had time to go.
    killed: Mutex<Option<Process>>,
}

impl Manager {
    pub fn is_running(&self) -> bool {
        self.running.lock().is_some()
    }

    /// The manager runs no more code once this returns.
    pub fn kill(&self) {
        if let Some(process) = self.running.lock().take() {
            // An error means that it has ended already.
            let _ = process.signal(Signal::SIGKILL);
            *self.killed.lock() = Some(process);
        }
    }
}

/// All that the run's managers have logged.
pub fn log(stage: &Stage) -> String {
    let path = stage.world.sandbox.dir().join(format!("{NAME}.log"));
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// Keeps a manager running that reaches Kubernetes through `proxy`.
pub async fn supervise(stage: Arc<Stage>, proxy: SocketAddr) {
    loop {
        let ended = (stage.manager.running.lock().as_ref()).and_then(Process::exit_status);
        if let Some(status) = ended {
            stage.violation(format!("the manager ended by itself: {status}"));
            return;
        }
        if !stage.manager.is_running()
            && let Ok(_no_restore) = stage.objects.try_read()
            && let Err(error) = start(&stage, proxy)
        {
            stage.violation(format!("the manager did not start: {error:#}"));
            return;
        }
        stage.sleep(RESTART_DELAY).await;
    }
}

fn start(stage: &Stage, proxy: SocketAddr) -> Result<()> {
    let (world, sandbox) = (&stage.world, &stage.world.sandbox);
    let kubeconfig = json!({
        "current-context": "proxy",
        "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{proxy}")}}],
        "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
    });
    let mut command = world.capve();
    command
        .env(
            "KUBECONFIG",
            sandbox.write("proxy", kubeconfig.to_string())?,
        )
        .env("PROXMOX_URL", ailments::urls(stage))
        .arg("manager")
        .args(["--enable-webhooks=false", "--diagnostics-address=0"])
        .args(["--health-probe-bind-address=0", "--proxmox-root-cert-file"])
        .arg(sandbox.write("proxmox.crt", world.sim.ca_pem())?);
    // With a copier it watches all namespaces, and the proxy hides those of other runs.
    if !stage.plan.has(Role::Copier) {
        command.args(["--namespace", world.kube.namespace()]);
    }
    stage.manager.killed.lock().take();
    stage.note(None, "a manager starts");
    // Under the lock, so that its first call already finds it running.
    let mut running = stage.manager.running.lock();
    *running = Some(sandbox.spawn(NAME, &mut command)?);
    Ok(())
}
