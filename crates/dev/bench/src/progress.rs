//! Watches the ProxmoxMachines, and notes the moment at which each is provisioned.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use capve_testbed::{Kube, Object, kind};
use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

/// A run in which no machine changes for this long is stuck.
const PATIENCE: Duration = Duration::from_mins(10);
const QUIET: Duration = Duration::from_secs(2);

/// The machines that exist, by name.
#[derive(Default)]
pub struct Machines {
    pub all: HashSet<String>,
    pub provisioned: HashMap<String, Instant>,
    pub without_seed: HashSet<String>,
}

pub struct Progress {
    machines: watch::Receiver<Machines>,
    _watch: JoinSet<()>,
}

impl Progress {
    pub fn watch(kube: &Kube) -> Self {
        let (sender, machines) = watch::channel(Machines::default());
        let api = kube.dynamic(kind::PROXMOX_MACHINE).0;
        let events = watcher::watcher(api, watcher::Config::default()).default_backoff();
        let mut tasks = JoinSet::new();
        tasks.spawn(events.for_each(move |event| {
            sender.send_modify(|machines| match event {
                Ok(Event::Apply(machine) | Event::InitApply(machine)) => {
                    machines.note(machine.name_any(), &machine.data);
                }
                Ok(Event::Delete(machine)) => drop(machines.all.remove(&machine.name_any())),
                Ok(Event::Init | Event::InitDone) | Err(_) => {}
            });
            std::future::ready(())
        }));
        Self {
            machines,
            _watch: tasks,
        }
    }

    /// Waits until `find` gives a value.
    pub async fn until<T>(
        &mut self,
        what: &str,
        find: impl Fn(&Machines) -> Option<T>,
    ) -> Result<T> {
        loop {
            if let Some(found) = find(&self.machines.borrow_and_update()) {
                return Ok(found);
            }
            let change = timeout(PATIENCE, self.machines.changed()).await;
            change.with_context(|| format!("nothing happens any more, waiting until {what}"))??;
        }
    }

    /// Waits until the manager has stopped changing machines.
    pub async fn quiet(&mut self) {
        while let Ok(Ok(())) = timeout(QUIET, self.machines.changed()).await {}
    }
}

impl Machines {
    fn note(&mut self, name: String, machine: &impl Object) {
        if machine.is_provisioned() {
            let moment = self.provisioned.entry(name.clone());
            moment.or_insert_with(Instant::now);
        }
        if machine.is_true("SeedRetired") {
            self.without_seed.insert(name.clone());
        }
        self.all.insert(name);
    }
}
