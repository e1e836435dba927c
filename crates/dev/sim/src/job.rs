//! Work that takes time: a Proxmox task's worker, or a handler that blocks.
//!
//! A killed worker is a dropped future. It leaves exactly what it had written so far.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use crate::api::Call;
use crate::cluster::Cluster;
use crate::model::World;
use crate::{Error, Fault, Result, TaskFault, Timings};

/// Task `n` gets this PID plus `n`, so that a UPID leads straight to its task.
pub const FIRST_PID: usize = 0x1000;

pub struct Job {
    pub cluster: Arc<Cluster>,
    pub call: Arc<Call>,
    /// The host that it runs on.
    pub host: String,
    pub timings: Timings,
    /// The index of its task; none for a handler.
    pub task: Option<usize>,
    fault: Mutex<Option<TaskFault>>,
    warnings: AtomicUsize,
}

impl Job {
    fn new(call: &Arc<Call>, world: &World, host: &str, task: Option<usize>) -> Self {
        let applies = |fault: &TaskFault| task.is_some() || matches!(fault, TaskFault::LockTimeout);
        Self {
            cluster: call.cluster.clone(),
            call: call.clone(),
            host: host.into(),
            timings: world.timings,
            task,
            fault: Mutex::new(call.task_fault.clone().filter(applies)),
            warnings: AtomicUsize::new(0),
        }
    }

    /// Work done before the reply.
    pub fn inline(call: &Arc<Call>) -> Self {
        Self::new(call, &call.cluster.world(), &call.host, None)
    }

    /// Starts a task on the host that runs the call, and returns its UPID.
    pub fn fork<F>(
        call: &Arc<Call>,
        world: &mut World,
        kind: &'static str,
        id: impl ToString,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<Value>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self::fork_to_the_end(call, world, kind, id, |job| {
            let work = work(job.clone());
            async move {
                job.fail_if_injected()?;
                work.await
            }
        })
    }

    /// The same for work that must run even to fail, since it has something to undo.
    pub fn fork_to_the_end<F>(
        call: &Arc<Call>,
        world: &mut World,
        kind: &'static str,
        id: impl ToString,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<Value>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let host = &call.host;
        let (index, upid, alive) = world.begin_task(host, &call.user, kind, id.to_string())?;
        let job = Arc::new(Self::new(call, world, host, Some(index)));
        let work = work(job.clone());
        call.cluster.spawn(alive, async move {
            let outcome = work.await;
            let (prefix, status) = match (outcome, job.warnings.load(Ordering::Relaxed)) {
                (Ok(()), 0) => ("", "OK".into()),
                (Ok(()), warnings) => ("", format!("WARNINGS: {warnings}")),
                (Err(error), _) => {
                    error.log.iter().for_each(|line| job.log(line));
                    ("ERROR: ", error.flatten().replace('\n', " "))
                }
            };
            job.log(format!("TASK {prefix}{status}"));
            job.world().end_task(index, &status);
        });
        Ok(upid.into())
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.cluster.world()
    }

    pub async fn sleep(&self, seconds: f64) {
        self.cluster.clock.sleep(seconds).await;
    }

    pub fn log(&self, line: impl Into<String>) {
        let mut world = self.world();
        if let Some(task) = self.task.and_then(|index| world.tasks.get_mut(index)) {
            task.log.push(line.into());
        }
    }

    pub fn warn(&self, line: &str) {
        self.warnings.fetch_add(1, Ordering::Relaxed);
        self.log(format!("WARN: {line}"));
    }

    /// Takes the injected fault if it is of the wanted kind, and records that it fired.
    pub fn take_fault(&self, wanted: impl FnOnce(&TaskFault) -> bool) -> Option<TaskFault> {
        let fault = self.fault.lock().take_if(|fault| wanted(fault))?;
        self.cluster.note(self.call.index, |r| {
            r.fault = Some(Fault::Task(fault.clone()))
        });
        Some(fault)
    }

    pub fn fail_if_injected(&self) -> Result<()> {
        match self.take_fault(|fault| matches!(fault, TaskFault::Fail(_))) {
            Some(TaskFault::Fail(message)) => Err(Error::new(message)),
            _ => Ok(()),
        }
    }

    /// The point halfway through a task at which most injected faults strike.
    pub async fn midway(&self) -> Result<()> {
        use TaskFault::{FailMidway, Hold, Killed, Slow};
        match self.take_fault(|fault| matches!(fault, FailMidway(_) | Hold(_) | Killed | Slow(_))) {
            Some(FailMidway(message)) => return Err(Error::new(message)),
            Some(Hold(gate)) => gate.pass().await,
            Some(Slow(seconds)) => self.sleep(seconds).await,
            Some(Killed) => {
                self.task.inspect(|index| self.world().kill_task(*index));
                std::future::pending().await
            }
            _ => {}
        }
        Ok(())
    }
}
