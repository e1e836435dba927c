//! One scenario's surroundings: a namespace, a manager behind relays, and the way out of both.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use capve_testbed::{Bed, CLUSTER, Kind, Kube, Manager, Namespace, Object, Sandbox, kind};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::guard::Guard;
use crate::leftovers::{self, Leftover};
use crate::relay::Relays;
use crate::request::Request;
use crate::transcript::{self, Exchange};
use crate::{Live, Options};

const LOG_LINES: usize = 15;

pub(crate) struct Run<'a> {
    pub live: &'a Live,
    pub options: &'a Options,
    pub namespace: Namespace,
    pub relays: Relays,
    scenario: &'static str,
    /// The start of the name of each VM. The clean-up destroys no VM without it.
    prefix: String,
    capve: &'a Path,
    managers: Mutex<Vec<Arc<Manager>>>,
    /// The host on which corosync may be stopped.
    stopped: Mutex<Option<String>>,
    /// Stopping and starting corosync must not overlap, even after an interrupt.
    corosync: Arc<tokio::sync::Mutex<()>>,
    sandbox: Sandbox,
}

impl<'a> Run<'a> {
    pub async fn new(
        live: &'a Live,
        bed: &Bed,
        capve: &'a Path,
        scenario: &'static str,
    ) -> Result<Self> {
        let options = &live.options;
        let name = format!("capve-live-{:08x}", Uuid::new_v4().as_fields().0);
        let guard = Guard::new(options.vmids.clone(), options.template);
        Ok(Self {
            namespace: Namespace::create(bed, &name).await?,
            relays: Relays::start(&live.proxmox.entrances, &live.credentials.tls, guard).await?,
            prefix: format!("{name}-"),
            managers: Mutex::default(),
            stopped: Mutex::default(),
            corosync: Arc::default(),
            sandbox: Sandbox::new()?,
            live,
            options,
            scenario,
            capve,
        })
    }

    pub fn kube(&self) -> &Kube {
        &self.namespace.kube
    }

    /// The name for one of the scenario's machines or images.
    pub fn name(&self, ending: &str) -> String {
        format!("{}{ending}", self.prefix)
    }

    pub fn vmid_range(&self) -> Value {
        json!({"start": self.options.vmids.start(), "end": self.options.vmids.end()})
    }

    /// Starts a manager, and makes the cluster.
    pub async fn begin(&self) -> Result<()> {
        let Options {
            addresses, gateway, ..
        } = self.options;
        let family = if gateway.addr().is_ipv4() { 4 } else { 6 };
        let spec = json!({
            // No control plane is ever made.
            "controlPlaneEndpoint": {"host": "capve-live.invalid", "port": 6443},
            "allowedNodes": self.live.site.hosts,
            "seedStorage": self.options.seed_storage,
            "dnsServers": [gateway.addr()],
            format!("ipv{family}Config"): {
                "addresses": [format!("{}-{}", addresses.start(), addresses.end())],
                "prefix": gateway.prefix_len(),
                "gateway": gateway.addr(),
            },
        });
        self.start_manager(|_| true).await?;
        self.namespace.cluster(spec).await?;
        let is_ready = |cluster: &Value| cluster.is_provisioned() && cluster.is_true("Ready");
        let ready = self.until(kind::PROXMOX_CLUSTER, CLUSTER, "is ready", is_ready);
        ready.await.map(drop)
    }

    /// Deletes the cluster, and fails if anything is left in Proxmox when it has gone.
    pub async fn end(&self) -> Result<()> {
        self.kube().delete(kind::CLUSTER, CLUSTER).await?;
        self.gone(kind::CLUSTER, CLUSTER).await?;
        let left = self.leftovers().await?;
        ensure!(left.is_empty(), "capve left {}", leftovers::list(&left));
        self.no_refusal()
    }

    /// Kills the manager, if one runs, and starts one with the URLs of the hosts that `may_use`.
    pub async fn start_manager(&self, may_use: impl Fn(&str) -> bool) -> Result<()> {
        self.kill_manager();
        let (credentials, namespace) = (&self.live.credentials, self.kube().namespace());
        let urls = self.relays.urls.iter().filter(|(host, _)| may_use(host));
        let urls: Vec<_> = urls.map(|(_, url)| url.as_str()).collect();
        let kubeconfig = self.namespace.account.kubeconfig(namespace);
        let mut command = self.sandbox.command(self.capve);
        command
            .args(["manager", "--namespace", namespace])
            .args(["--enable-webhooks=false", "--diagnostics-address=0"])
            .env("KUBECONFIG", self.sandbox.write("kubeconfig", kubeconfig)?)
            .env("POD_NAMESPACE", namespace)
            .env("PROXMOX_URL", urls.join(","))
            .env("PROXMOX_TOKEN", &credentials.token)
            .env("PROXMOX_SECRET", &credentials.secret)
            .env("PROXMOX_ROOT_CA", &self.relays.authority)
            .env("CAPVE_TIME_SCALE", self.options.time_scale.to_string());
        let name = format!("capve-{}", self.managers.lock().len() + 1);
        let manager = Arc::new(Manager::spawn(&self.sandbox, &name, command)?);
        self.managers.lock().push(manager.clone());
        manager.ready().await
    }

    pub fn manager(&self) -> Result<Arc<Manager>> {
        let newest = self.managers.lock().last().cloned();
        newest.context("no manager was started")
    }

    pub fn kill_manager(&self) {
        self.managers.lock().iter().for_each(|each| each.kill());
    }

    /// The clean-up starts it again, if the scenario does not.
    pub async fn stop_corosync(&self, host: &str) -> Result<()> {
        *self.stopped.lock() = Some(host.to_owned());
        self.tell_corosync("stop", host.to_owned()).await
    }

    pub async fn start_corosync(&self) -> Result<()> {
        let Some(host) = self.stopped.lock().clone() else {
            return Ok(());
        };
        self.tell_corosync("start", host).await
    }

    async fn tell_corosync(&self, action: &'static str, host: String) -> Result<()> {
        let corosync = self.live.corosync()?;
        let alone = self.corosync.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || {
            let _alone = alone;
            corosync(action, &host)
        })
        .await??;
        if action == "start" {
            *self.stopped.lock() = None;
        }
        Ok(())
    }

    /// Calls `look` until it gives a value. An error from it ends the wait, as does a write that the
    /// guard has held back.
    pub async fn eventually<T>(
        &self,
        what: &str,
        look: impl AsyncFn() -> Result<Option<T>>,
    ) -> Result<T> {
        let start = Instant::now();
        while start.elapsed() < self.options.patience() {
            self.no_refusal()?;
            if let Some(value) = look().await? {
                return Ok(value);
            }
            if let Some(status) = self.manager()?.process.exit_status() {
                bail!("the manager ended ({status}) before {what}");
            }
            sleep(self.options.seconds(1)).await;
        }
        bail!("waited {} s in vain until {what}", self.options.patience)
    }

    pub async fn until(
        &self,
        kind: Kind,
        name: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let look = async || Ok(self.kube().find(kind, name).await?.filter(&holds));
        self.eventually(&format!("{kind} {name} {what}"), look)
            .await
    }

    pub async fn gone(&self, kind: Kind, name: &str) -> Result<()> {
        let look = async || Ok(self.kube().find(kind, name).await?.is_none().then_some(()));
        self.eventually(&format!("{kind} {name} is gone"), look)
            .await
    }

    fn no_refusal(&self) -> Result<()> {
        match self.relays.traffic.lock().refusals.first() {
            Some(refusal) => bail!("capve's {refusal}"),
            None => Ok(()),
        }
    }

    /// The manager's requests of which `is_wanted` holds, oldest first.
    pub fn exchanges(&self, is_wanted: impl Fn(&Request) -> bool) -> Vec<Exchange> {
        let traffic = self.relays.traffic.lock();
        let wanted = traffic.exchanges.iter().filter(|e| is_wanted(&e.request));
        wanted.cloned().collect()
    }

    /// Writes to Proxmox past the manager, but not past the guard.
    pub async fn write(&self, request: Request) -> Result<()> {
        let (guard, what) = (self.guard(), format!("{request} did not end in time"));
        let write = (self.live.proxmox).write(&guard, request, self.options.seconds(1));
        timeout(self.options.patience(), write)
            .await
            .context(what)?
    }

    fn guard(&self) -> Guard {
        self.relays.traffic.lock().guard.clone()
    }

    pub async fn leftovers(&self) -> Result<Vec<Leftover>> {
        let Live { proxmox, site, .. } = self.live;
        leftovers::find(proxmox, site, &self.guard(), &self.prefix).await
    }

    /// Ends the manager, and removes from Proxmox whatever the scenario made.
    pub async fn clean_up(&self) -> Result<()> {
        let start = Instant::now();
        let has_time = || start.elapsed() < self.options.patience();
        // A write whose reply is cut off could take effect unseen, after the last look.
        self.relays.traffic.lock().is_closed = true;
        let writes = || self.exchanges(Request::is_write);
        while has_time() && writes().iter().any(|write| write.reply.is_none()) {
            sleep(self.options.seconds(1)).await;
        }
        self.kill_manager();
        let corosync = self.start_corosync().await;
        for upid in writes().iter().filter_map(Exchange::upid) {
            while has_time() && matches!(self.live.proxmox.task_end(upid).await, Ok(None)) {
                sleep(self.options.seconds(1)).await;
            }
        }
        self.remove_leftovers().await.and(corosync)
    }

    async fn remove_leftovers(&self) -> Result<()> {
        let start = Instant::now();
        let mut failure = String::new();
        loop {
            let is_late = start.elapsed() > self.options.patience();
            let left = match self.leftovers().await {
                Ok(left) if left.is_empty() => return Ok(()),
                Ok(left) if is_late => bail!("remove {} by hand{failure}", leftovers::list(&left)),
                Err(error) if is_late => return Err(error).context("look in --vmids by hand"),
                left => left.unwrap_or_default(),
            };
            for alike in
                left.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b))
            {
                // Proxmox has three workers, and one lock for each storage.
                for few in alike.chunks(3) {
                    let results = join_all(few.iter().map(|each| self.remove(each))).await;
                    if let Some(error) = results.into_iter().find_map(Result::err) {
                        failure = format!(" ({error:#})");
                    }
                }
            }
            sleep(self.options.seconds(1)).await;
        }
    }

    async fn remove(&self, leftover: &Leftover) -> Result<()> {
        let mut last = Ok(());
        for request in leftover.removal() {
            last = self.write(request).await;
        }
        last
    }

    /// Writes the transcript and the managers' logs, if they are asked for.
    pub async fn record(&self) -> Result<()> {
        let Some(dir) = &self.options.record else {
            return Ok(());
        };
        let hide = |text: &str| self.live.hide_secrets(text);
        let exchanges = self.exchanges(|_| true);
        let start = exchanges.first().map_or_else(Instant::now, |e| e.sent);
        let mut lines = String::new();
        for exchange in &exchanges {
            let Some(mut line) = exchange.to_json(start) else {
                continue;
            };
            // A task that cannot be read any more is no reason to lose the rest.
            if let Some(upid) = exchange.upid()
                && let Ok(task) = self.live.proxmox.task_json(upid).await
            {
                line["task"] = task;
            }
            transcript::rewrite(&mut line, &hide);
            lines += &format!("{line}\n");
        }
        let managers = self.managers.lock().clone();
        let log: String = managers.iter().map(|each| each.process.log()).collect();
        let stem = format!("pve{}-{}", self.live.site.release().0, self.scenario);
        std::fs::write(dir.join(format!("{stem}.jsonl")), lines)?;
        Ok(std::fs::write(dir.join(format!("{stem}.log")), hide(&log))?)
    }

    /// The objects with their conditions, and the end of the manager's log.
    pub async fn describe(&self) -> String {
        let log = self.manager().map(|each| each.process.report(LOG_LINES));
        let objects = self.namespace.describe().await;
        format!("{objects}\n{}", log.unwrap_or_default())
    }
}
