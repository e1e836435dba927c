//! One test's surroundings: a namespace, a simulated Proxmox cluster, and capve managers that
//! serve only those two, with the rights that capve ships with.

mod checks;
mod clusterctl;
mod objects;
mod passes;
mod report;
mod shell;
mod waits;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use capve_sim::{Config, Hypervisor, Sim, TOKEN_ID, TOKEN_SECRET};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use self::clusterctl::NewCluster;
pub(crate) use self::objects::create_cluster;
pub use self::objects::{CLUSTER, NewMachine, cluster_spec, create_maintenance, machine_spec};
pub(crate) use self::report::describe_objects;
use crate::bed::{Bed, Level};
use crate::client::{Access, Kube};
use crate::full::Guests;
use crate::manager::Manager;
use crate::namespace::Namespace;
use crate::object::kind;
use crate::programs;
use crate::sandbox::Sandbox;

const TIME_SCALE: f64 = 20.0;

/// How a [`World`] starts. By default: on the shared bare bed, with the simulator's default
/// cluster at twenty times real speed, one manager, and the cluster [`CLUSTER`].
#[must_use]
pub struct Setup {
    bed: Option<Arc<Bed>>,
    webhooks: bool,
    config: Config,
    shared: Option<(Sim, Option<Arc<Guests>>)>,
    hypervisor: Option<Arc<dyn Hypervisor>>,
    namespace: Option<String>,
    cluster: Option<Value>,
    replicas: usize,
    program: Option<PathBuf>,
    flags: BTreeMap<String, Option<String>>,
    variables: BTreeMap<String, Option<String>>,
    patience: Option<Duration>,
}

impl Setup {
    /// Uses this bed. At the full level no cluster is made, and guests register as Nodes.
    pub fn on(mut self, bed: &Arc<Bed>) -> Self {
        self.bed = Some(bed.clone());
        self
    }

    /// Uses the shared bare bed that has validation and conversion.
    pub fn webhooks(mut self) -> Self {
        self.webhooks = true;
        self
    }

    /// Changes the simulator's configuration. capve's timers follow its time scale.
    pub fn sim(mut self, change: impl FnOnce(Config) -> Config) -> Self {
        self.config = change(self.config);
        self
    }

    /// Uses another world's simulator and guests, as the target of a move does.
    pub fn proxmox_of(mut self, other: &World) -> Self {
        self.shared = Some((other.sim.clone(), other.guests.clone()));
        self
    }

    /// Runs real guests in place of the simulated ones.
    pub fn hypervisor(mut self, hypervisor: Arc<dyn Hypervisor>) -> Self {
        self.hypervisor = Some(hypervisor);
        self
    }

    pub fn namespace(mut self, name: &str) -> Self {
        self.namespace = Some(name.to_owned());
        self
    }

    /// Merges `spec` into the ProxmoxCluster's [`cluster_spec`].
    pub fn cluster(mut self, spec: Value) -> Self {
        self.cluster = Some(spec);
        self
    }

    pub fn no_cluster(mut self) -> Self {
        self.cluster = None;
        self
    }

    /// The number of managers to start; more than one elect a leader.
    pub fn replicas(mut self, count: usize) -> Self {
        self.replicas = count;
        if count > 1 {
            self = self.flag("leader-elect", "true");
        }
        self
    }

    /// Runs this program in place of the capve that was built with the tests.
    pub fn program(mut self, path: PathBuf) -> Self {
        self.program = Some(path);
        self
    }

    /// Sets a manager's `--name=value`; `None` leaves out a default one.
    pub fn flag<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.flags.insert(name.into(), value.into().map(Into::into));
        self
    }

    /// Sets a variable in a manager's environment; `None` leaves out a default one.
    pub fn env<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.variables
            .insert(name.into(), value.into().map(Into::into));
        self
    }

    /// The real time after which a wait fails.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = Some(patience);
        self
    }

    pub async fn start(self) -> Result<World> {
        static WORLDS: AtomicUsize = AtomicUsize::new(1);
        let program = match self.program {
            Some(program) => program,
            None => tokio::task::spawn_blocking(programs::capve).await??,
        };
        let bed = match self.bed {
            Some(bed) => bed,
            None if self.webhooks => Bed::shared_with_webhooks().await?,
            None => Bed::shared().await?,
        };
        let namespace = (self.namespace)
            .unwrap_or_else(|| format!("world-{}", WORLDS.fetch_add(1, Ordering::Relaxed)));
        let Namespace {
            kube,
            account,
            changed,
            _core,
        } = Namespace::create(&bed, &namespace).await?;
        let (sim, guests) = match self.shared {
            Some(shared) => shared,
            None => {
                let sim = Sim::start(self.config).await?;
                let simulated = bed.level() == Level::Full && self.hypervisor.is_none();
                if let Some(hypervisor) = self.hypervisor {
                    sim.set_hypervisor(hypervisor);
                }
                let guests = simulated.then(|| Guests::start(&bed, &sim));
                (sim, guests.map(Arc::new))
            }
        };

        let sandbox = Sandbox::new()?;
        let file = |name, text: &str| anyhow::Ok(sandbox.write(name, text)?.display().to_string());
        let flags = [
            ("namespace", namespace.clone()),
            ("enable-webhooks", "false".into()),
            ("proxmox-root-cert-file", file("pve.crt", sim.ca_pem())?),
        ];
        let kubeconfig = account.kubeconfig(&namespace);
        let variables = [
            ("KUBECONFIG", file("kubeconfig", &kubeconfig)?),
            ("POD_NAMESPACE", namespace),
            ("PROXMOX_URL", sim.url()),
            ("PROXMOX_TOKEN", TOKEN_ID.into()),
            ("PROXMOX_SECRET", TOKEN_SECRET.into()),
            ("CAPVE_TIME_SCALE", sim.time_scale().to_string()),
        ];
        let world = World {
            managers: Mutex::default(),
            _core,
            changed,
            program,
            flags: overridden(flags, self.flags),
            variables: overridden(variables, self.variables),
            patience: self.patience.unwrap_or(match bed.level() {
                Level::Bare => Duration::from_secs(120),
                // Cluster API retries a workload cluster only every 30 s.
                Level::Full => Duration::from_secs(480),
            }),
            kube,
            account,
            sim,
            guests,
            sandbox,
            bed,
        };
        for _ in 0..self.replicas {
            world.start_manager().await?;
        }
        if let (Some(spec), Level::Bare) = (self.cluster, world.bed.level()) {
            world.cluster(CLUSTER, spec).await?;
        }
        Ok(world)
    }
}

fn overridden<const N: usize>(
    defaults: [(&str, String); N],
    changes: BTreeMap<String, Option<String>>,
) -> BTreeMap<String, String> {
    let mut all = BTreeMap::from(defaults.map(|(name, value)| (name.to_owned(), Some(value))));
    all.extend(changes);
    all.into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

/// A running world. A failed wait or check returns an error with [`World::report`] in it.
pub struct World {
    managers: Mutex<Vec<Arc<Manager>>>,
    _core: JoinSet<()>,
    changed: watch::Sender<()>,
    program: PathBuf,
    flags: BTreeMap<String, String>,
    variables: BTreeMap<String, String>,
    patience: Duration,
    /// An administrator's client for the world's namespace.
    pub kube: Kube,
    /// Access as the managers' ServiceAccount.
    pub account: Access,
    pub sim: Sim,
    guests: Option<Arc<Guests>>,
    /// A directory for the test's own files and programs.
    pub sandbox: Sandbox,
    pub bed: Arc<Bed>,
}

impl World {
    /// A world with all defaults.
    pub async fn start() -> Result<Self> {
        Self::setup().start().await
    }

    pub fn setup() -> Setup {
        Setup {
            bed: None,
            webhooks: false,
            config: Config::default().time_scale(TIME_SCALE),
            shared: None,
            hypervisor: None,
            namespace: None,
            cluster: Some(json!({})),
            replicas: 1,
            program: None,
            flags: BTreeMap::new(),
            variables: BTreeMap::new(),
            patience: None,
        }
    }

    /// A command for capve with the managers' environment, such as for `capve doctor`.
    pub fn capve(&self) -> std::process::Command {
        let mut command = self.sandbox.command(&self.program);
        command.envs(&self.variables);
        command
    }

    /// Starts one more manager and waits until it is ready.
    pub async fn start_manager(&self) -> Result<Arc<Manager>> {
        let mut command = self.capve();
        let flags = self.flags.iter();
        command
            .arg("manager")
            .args(flags.map(|(name, value)| format!("--{name}={value}")));
        let manager = {
            let mut managers = self.managers.lock();
            let name = format!("capve-{}", managers.len() + 1);
            let manager = Arc::new(if self.flags.contains_key("diagnostics-address") {
                Manager::spawn(&self.sandbox, &name, command)?
            } else {
                Manager::spawn_with_metrics(&self.sandbox, &name, command)?
            });
            managers.push(manager.clone());
            manager
        };
        manager.ready().await?;
        Ok(manager)
    }

    /// Every manager that was started, oldest first, running or not.
    pub fn managers(&self) -> Vec<Arc<Manager>> {
        self.managers.lock().clone()
    }

    /// The newest manager.
    pub fn manager(&self) -> Result<Arc<Manager>> {
        self.managers().pop().context("no manager was started")
    }

    /// `kill -9` for every manager.
    pub fn kill_managers(&self) {
        self.managers().iter().for_each(|manager| manager.kill());
    }

    /// Kills every manager and starts a new one.
    pub async fn restart_manager(&self) -> Result<Arc<Manager>> {
        self.kill_managers();
        self.start_manager().await
    }

    /// All that the managers have logged.
    pub fn logs(&self) -> String {
        let managers = self.managers();
        managers.iter().map(|each| each.process.log()).collect()
    }

    /// Starts another Proxmox cluster, which has the names and VMIDs of the first.
    pub async fn add_site(&self, change: impl FnOnce(Config) -> Config) -> Result<Sim> {
        let sim = Sim::start(change(Config::default().time_scale(self.sim.time_scale()))).await?;
        if let Some(guests) = &self.guests {
            guests.attach(&sim);
        }
        Ok(sim)
    }

    /// An administrator's client for a workload cluster, at the full level.
    pub async fn workload(&self, cluster: &str) -> Result<Kube> {
        let guests = self
            .guests
            .as_ref()
            .context("no guests run at this level")?;
        let cluster = self.kube.get(kind::CLUSTER, cluster).await?;
        guests.admin(&cluster["spec"]["controlPlaneEndpoint"])
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.activity());
        }
    }
}
