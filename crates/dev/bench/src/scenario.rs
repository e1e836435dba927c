//! One provider's run, on a bed and a simulator of its own.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use capve_sim::Request;
use capve_testbed::{Bed, CLUSTER, Manager, NewMachine, Object, Process, World, kind};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::peer::{self, Peer};
use crate::profile::{Profile, Urls};
use crate::progress::{Machines, Progress};
use crate::report::{CAPVE, Figure, PEER, Report, median};
use crate::usage;

const NAMESPACE: &str = "bench";
const POOL: &str = "workers";
const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// How many requests the bed sends to Kubernetes at once.
const AT_ONCE: usize = 8;

/// Runs capve, unless there is a `peer`.
pub async fn run(
    profile: Profile,
    machines: u16,
    peer: Option<&Peer>,
    provision_only: bool,
) -> Result<Report> {
    let bed = Bed::start().await?;
    let mut setup = World::setup()
        .on(&bed)
        .namespace(NAMESPACE)
        .sim(|config| profile.configure(config))
        .flag("leader-elect", "true")
        .replicas(0)
        .patience(Duration::from_mins(30))
        .no_cluster();
    if let Some(peer) = peer {
        peer.install(&bed, NAMESPACE).await?;
        setup = setup.program(peer.program.clone());
    }
    let world = &setup.start().await?;
    let mut run = Run {
        provider: Provider::start(world, peer).await?,
        progress: Progress::watch(&world.kube),
        names: (1..=machines).map(|n| format!("worker-{n:04}")).collect(),
        world,
        profile,
        peer,
    };
    let addresses = profile.cluster_spec()["ipv4Config"].take();
    let outcome = tokio::select! {
        report = run.measure(machines, provision_only) => report,
        Err(error) = peer::serve_claims(world.kube.clone(), addresses), if peer.is_some() => Err(error),
    };
    outcome.or_else(|error| bail!("{error:#}\n{}", run.provider.process().report(30)))
}

enum Provider {
    Capve(Arc<Manager>),
    Peer(Process),
}

impl Provider {
    async fn start(world: &World, peer: Option<&Peer>) -> Result<Self> {
        match peer {
            Some(peer) => peer.start(world).map(Self::Peer),
            None => world.start_manager().await.map(Self::Capve),
        }
    }

    fn process(&self) -> &Process {
        match self {
            Self::Capve(manager) => &manager.process,
            Self::Peer(process) => process,
        }
    }
}

/// Fails as soon as the manager has ended.
async fn unless_ended<T>(manager: &Process, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    loop {
        if let Some(status) = manager.exit_status() {
            bail!("the manager has ended ({status})");
        }
        if let Ok(outcome) = timeout(LOOK_AGAIN, &mut work).await {
            return outcome;
        }
    }
}

/// Says how the requests divide among the calls.
fn print_calls(requests: &[Request], machines: usize) {
    let mut calls = BTreeMap::<_, usize>::new();
    for request in requests {
        *calls.entry((&request.route, &request.method)).or_default() += 1;
    }
    for ((route, method), count) in calls {
        eprintln!(
            "{:8.2} a machine: {method} {route}",
            count as f64 / machines as f64
        );
    }
}

struct Run<'a> {
    world: &'a World,
    profile: Profile,
    peer: Option<&'a Peer>,
    provider: Provider,
    progress: Progress,
    names: Vec<String>,
}

impl Run<'_> {
    async fn measure(&mut self, machines: u16, provision_only: bool) -> Result<Report> {
        let world = self.world;
        let mut spec = self.profile.cluster_spec();
        // A peer takes one URL, from its environment.
        if self.profile.urls == Urls::All && self.peer.is_none() {
            world.credentials_for(CLUSTER, &world.sim).await?;
            spec["credentialsRef"] = json!({"name": CLUSTER});
        }
        world.cluster(CLUSTER, spec).await?;
        let is_provisioned = Object::is_provisioned;
        let cluster = world.until(
            kind::PROXMOX_CLUSTER,
            CLUSTER,
            "is provisioned",
            is_provisioned,
        );
        cluster.await?;
        self.fill_pool().await?;

        let mut report = self.provision(machines).await?;
        if provision_only {
            return Ok(report);
        }
        self.join().await?;
        let (requests, writes) = self.idle().await?;
        report.idle_proxmox_requests_per_minute = Some(requests);
        report.idle_kube_writes = Some(writes);
        let first_peak = usage::peak_rss_mib(self.process())?;
        report.restart_seconds = Some(Figure(self.restart().await?));
        report.delete_seconds = Some(Figure(self.delete().await?));
        report.peak_rss_mib = Figure(first_peak.max(usage::peak_rss_mib(self.process())?));
        report.lock_timeouts = world.sim.counters().lock_timeouts;
        Ok(report)
    }

    async fn fill_pool(&self) -> Result<()> {
        if self.profile.warm > 0 {
            eprintln!("filling the pool");
            self.world
                .warm_pool(POOL, self.profile.warm.into(), self.profile.machine_spec())
                .await?;
            let full = self
                .world
                .until(kind::WARM_POOL, POOL, "is full", Object::is_full);
            unless_ended(self.provider.process(), full).await?;
        }
        Ok(())
    }

    async fn until<T>(&mut self, what: &str, find: impl Fn(&Machines) -> Option<T>) -> Result<T> {
        unless_ended(self.provider.process(), self.progress.until(what, find)).await
    }

    /// The machines exist beforehand, so that the clock does not time the making of their objects.
    /// What they cost while they wait is counted all the same.
    async fn provision(&mut self, machines: u16) -> Result<Report> {
        let (world, count) = (self.world, self.names.len());
        let (requests, writes) = (world.sim.request_count(), self.kube_writes()?);
        let (cpu, clones) = (
            usage::cpu_seconds(self.process())?,
            world.calls("POST", "/clone"),
        );
        let waiting = async |name: &str| self.machine(name).no_bootstrap().await;
        self.for_each("creating", waiting).await?;
        self.progress.quiet().await;
        ensure!(
            world.calls("POST", "/clone") == clones,
            "a clone came before the clock"
        );

        let hung = self
            .profile
            .host_names()
            .pop()
            .filter(|_| self.profile.hung_host);
        hung.iter()
            .try_for_each(|host| world.sim.hang_host(host, true))?;
        let start = Instant::now();
        self.for_each("provisioning", async |name| world.bootstrap(name).await)
            .await?;
        let times = self.until("all are provisioned", |machines| {
            let times = machines.provisioned.values();
            (times.len() == count).then(|| times.map(|at| (*at - start).as_secs_f64()).collect())
        });
        let mut times: Vec<_> = times.await?;
        let sent = world.sim.request_count() - requests;
        let cpu = usage::cpu_seconds(self.process())? - cpu;
        hung.iter()
            .try_for_each(|host| world.sim.hang_host(host, false))?;
        // The last machine's event is written after its status.
        self.progress.quiet().await;
        let writes = self.kube_writes()? - writes;

        let mut requests = world.sim.requests_since(requests);
        requests.truncate(sent);
        print_calls(&requests, count);
        let proxmox = world.sim.snapshot();
        let running = proxmox.created().iter().filter(|vm| vm.running).count();
        ensure!(running == count, "{running} VMs run for {count} machines");
        times.sort_by(f64::total_cmp);
        let seconds = *times.last().context("there are no machines")?;
        let limit = self.profile.limit(machines);
        Ok(Report {
            provider: self.peer.map_or(CAPVE, |_| PEER),
            profile: self.profile,
            machines,
            seconds: Figure(seconds),
            limit_seconds: Figure(limit),
            ratio: Figure(seconds / limit),
            proxmox_requests_per_machine: Figure(sent as f64 / count as f64),
            kube_writes_per_machine: Figure(writes as f64 / count as f64),
            peak_rss_mib: Figure(usage::peak_rss_mib(self.process())?),
            idle_proxmox_requests_per_minute: None,
            idle_kube_writes: None,
            median_seconds: Figure(median(&times)),
            least_median_seconds: Figure(median(&self.profile.limits(machines))),
            cpu_seconds: Figure(cpu),
            delete_seconds: None,
            restart_seconds: None,
            lock_timeouts: world.sim.counters().lock_timeouts,
            uploads_cut_off: requests
                .iter()
                .filter(|it| it.route.ends_with("/upload") && it.status != Some(200))
                .count(),
            times,
        })
    }

    async fn join(&mut self) -> Result<()> {
        let (kube, count) = (&self.world.kube, self.names.len());
        self.for_each("joining", async |name| {
            let status = json!({"nodeRef": {"name": name}});
            kube.patch_status(kind::MACHINE, name, status).await
        })
        .await?;
        // A peer may leave its seeds in place.
        if self.peer.is_none() {
            let ejected = self.until("the seeds are ejected", |machines| {
                (machines.without_seed.len() == count).then_some(())
            });
            ejected.await?;
        }
        self.progress.quiet().await;
        Ok(())
    }

    /// The Proxmox requests and Kubernetes writes of one minute.
    async fn idle(&self) -> Result<(usize, usize)> {
        eprintln!("idling");
        let (requests, writes) = (self.world.sim.request_count(), self.kube_writes()?);
        unless_ended(
            self.provider.process(),
            sleep(Duration::from_mins(1)).map(Ok),
        )
        .await?;
        let requests = self.world.sim.request_count() - requests;
        Ok((requests, self.kube_writes()? - writes))
    }

    /// The time from the start of a new manager until one more machine is provisioned.
    async fn restart(&mut self) -> Result<f64> {
        eprintln!("restarting");
        let process = self.provider.process();
        process.signal(Signal::SIGTERM)?;
        let status = || async { process.exit_status().context("it has not ended") };
        process.ready(status).await?;
        // It comes last in the new manager's list.
        let name = "worker-new";
        self.machine(name).await?;
        self.names.push(name.into());

        let start = Instant::now();
        self.provider = Provider::start(self.world, self.peer).await?;
        let provisioned = self.until("the new one is provisioned", |machines| {
            machines.provisioned.get(name).copied()
        });
        Ok((provisioned.await? - start).as_secs_f64())
    }

    async fn delete(&mut self) -> Result<f64> {
        let (world, start) = (self.world, Instant::now());
        self.for_each("deleting", async |name| {
            world.kube.delete(kind::MACHINE, name).await
        })
        .await?;
        let gone = self.until("all are gone", |machines| {
            machines.all.is_empty().then_some(())
        });
        gone.await?;
        let seconds = start.elapsed().as_secs_f64();
        if self.peer.is_none() {
            world.kube.delete(kind::WARM_POOL, POOL).await?;
            world.gone(kind::WARM_POOL, POOL).await?;
            world.assert_nothing_left().await?;
        }
        Ok(seconds)
    }

    fn machine(&self, name: &str) -> NewMachine<'_> {
        let machine = self.world.machine(name).deployment("workers");
        machine.spec(self.profile.machine_spec())
    }

    async fn for_each<T>(&self, phase: &str, act: impl AsyncFn(&str) -> Result<T>) -> Result<()> {
        eprintln!("{phase}");
        let acts = stream::iter(&self.names).map(|name| act(name));
        acts.buffer_unordered(AT_ONCE)
            .map_ok(drop)
            .try_collect()
            .await
    }

    /// The manager's writes so far, apart from those to its Lease.
    fn kube_writes(&self) -> Result<usize> {
        let requests = self.world.kube_requests()?.into_iter();
        let writes = requests.filter(|request| request.is_write() && request.resource != "leases");
        Ok(writes.count())
    }

    fn process(&self) -> u32 {
        self.provider.process().id()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod with_a_bed {
    use super::*;
    use crate::profile::CloneKind;

    #[tokio::test]
    async fn a_wait_ends_with_the_manager() -> Result<()> {
        let world = World::setup().no_cluster().start().await?;
        let manager = world.manager()?;
        manager.kill();
        let error = unless_ended::<()>(&manager.process, std::future::pending())
            .await
            .unwrap_err();
        assert!(error.to_string().contains("has ended"), "{error}");
        Ok(())
    }

    #[tokio::test]
    async fn no_machine_beats_its_limit() -> Result<()> {
        let profile = Profile::new(CloneKind::Linked, 0.2);
        let report = run(profile, 3, None, true).await?;
        assert_eq!(report.times.len(), 3);
        for (time, limit) in report.times.iter().zip(profile.limits(3)) {
            assert!(*time > limit, "{time} s, against a limit of {limit} s");
        }
        assert!(
            report.proxmox_requests_per_machine.0 > 1.0 && report.kube_writes_per_machine.0 > 1.0
        );
        Ok(())
    }
}
