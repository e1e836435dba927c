//! Simulated guests: does for each VM that boots what kubeadm and the kubelet would.
//!
//! The first control plane starts a real API server on the cluster's endpoint. Every guest
//! registers a Node there, which is ready while its VM runs. No container runs, and no etcd
//! answers behind the Pods, so KubeadmControlPlane scales only when etcd is external.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use capve_sim::{Boot, GuestEvent, Sim};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::kubeadm::{Init, Run};
use crate::bed::Bed;
use crate::client::Kube;
use crate::object::{Object, kind};
use crate::pki::Authority;
use crate::servers::ApiServer;

pub(crate) struct Guests {
    state: Arc<State>,
    tasks: Mutex<JoinSet<()>>,
}

struct State {
    clusters: Mutex<HashMap<SocketAddr, Workload>>,
    log: Mutex<Vec<String>>,
    bed: Arc<Bed>,
}

struct Workload {
    kube: Kube,
    _server: ApiServer,
}

impl Guests {
    pub fn start(bed: &Arc<Bed>, sim: &Sim) -> Self {
        let state = Arc::new(State {
            clusters: Mutex::default(),
            log: Mutex::default(),
            bed: bed.clone(),
        });
        let guests = Self {
            state,
            tasks: Mutex::default(),
        };
        guests.attach(sim);
        guests
    }

    /// Lets the guests of one more site join the same clusters.
    pub fn attach(&self, sim: &Sim) {
        let (mut events, shared) = (sim.subscribe(), self.state.clone());
        self.tasks.lock().spawn(async move {
            let mut joined = HashMap::new();
            while let Some(event) = events.recv().await {
                if let Err(error) = shared.handle(event, &mut joined).await {
                    shared.log.lock().push(format!("{error:#}"));
                }
            }
        });
    }

    /// A client for the cluster at a `{host, port}`.
    pub fn admin(&self, endpoint: &Value) -> Result<Kube> {
        let port = endpoint["port"].as_u64().unwrap_or_default().try_into()?;
        self.state
            .kube(SocketAddr::new(endpoint.text("/host").parse()?, port))
    }

    pub fn report(&self) -> String {
        format!("--- guests' errors\n{}", self.state.log.lock().join("\n"))
    }
}

impl State {
    fn kube(&self, endpoint: SocketAddr) -> Result<Kube> {
        let clusters = self.clusters.lock();
        let cluster = clusters.get(&endpoint);
        let cluster = cluster.with_context(|| format!("no cluster answers at {endpoint}"))?;
        Ok(cluster.kube.clone())
    }

    /// `joined` holds the guests that have run kubeadm, by the incarnation of their VM.
    async fn handle(&self, event: GuestEvent, joined: &mut HashMap<u64, Run>) -> Result<()> {
        match event {
            GuestEvent::Started(boot) => match joined.get(&boot.incarnation) {
                Some(run) => self.report_node(run, true).await,
                None => {
                    let run = self.first_boot(&boot).await;
                    let run = run.with_context(|| format!("VM {}", boot.vmid))?;
                    joined.insert(boot.incarnation, run);
                    Ok(())
                }
            },
            GuestEvent::Stopped { incarnation, .. } => match joined.get(&incarnation) {
                Some(run) => self.report_node(run, false).await,
                None => Ok(()),
            },
            GuestEvent::Refused { vmid, reason, .. } => {
                anyhow::bail!("VM {vmid} did not boot: {reason}")
            }
        }
    }

    async fn first_boot(&self, boot: &Boot) -> Result<Run> {
        let file = |name| (boot.seed_text(name)).with_context(|| format!("its seed has no {name}"));
        let run = Run::read(
            file("user-data")?,
            file("meta-data")?,
            file("network-config")?,
        )?;
        if let Some(init) = &run.init {
            let name = format!("workload-{}", boot.incarnation);
            self.init(&name, run.endpoint, init).await?;
        }
        let kube = self.kube(run.endpoint)?;
        kube.create(&run.node()).await?;
        self.report_node(&run, true).await?;
        for pod in run.pods() {
            kube.create(&pod).await?;
            let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
                .map(|name| json!({"type": name, "status": "True"}));
            let status = json!({"phase": "Running", "conditions": conditions});
            kube.patch_status(kind::POD, pod.name(), status).await?;
        }
        Ok(run)
    }

    async fn init(&self, name: &str, endpoint: SocketAddr, init: &Init) -> Result<()> {
        // An earlier cluster may have had this endpoint.
        self.clusters.lock().remove(&endpoint);
        let authority = Authority::from_pem(&init.ca_certificate, &init.ca_key)?;
        let Bed {
            sandbox,
            programs,
            etcd,
            ..
        } = &*self.bed;
        let server = ApiServer::start(sandbox, programs, etcd, name, endpoint, &authority).await?;
        let kube = server.admin.connect("kube-system")?;
        kube.create(&init.config_map()?).await?;
        let workload = Workload {
            kube,
            _server: server,
        };
        self.clusters.lock().insert(endpoint, workload);
        Ok(())
    }

    async fn report_node(&self, run: &Run, running: bool) -> Result<()> {
        let status = run.node_status(running);
        let kube = self.kube(run.endpoint)?;
        let node = kube.patch_status(kind::NODE, &run.name, status).await;
        node.map(drop)
    }
}
