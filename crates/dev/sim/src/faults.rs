//! Faults to inject, and the rules that say which request gets one.
//!
//! A request gets at most one fault: that of the first rule that fires, else the hook's.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::Request;

/// What goes wrong with one request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Answer with this status and reason, without running the call.
    Refuse(u16, String),
    /// Run the call, then answer with this status and reason.
    FailAfter(u16, String),
    /// Close the connection without running the call.
    DropBefore,
    /// Run the call, then close the connection: the reply is lost.
    DropAfter,
    /// Wait this many simulated seconds, then run the call, even if the client has gone.
    Delay(f64),
    /// Answer 596 at once, and run the call this many simulated seconds later.
    Late(f64),
    /// Run the call once the gate is released, even if the client has gone.
    HoldBefore(Gate),
    /// Run the call, and answer once the gate is released.
    HoldAfter(Gate),
    /// Repeat the previous answer to this GET. It does not fire on a first read.
    Stale,
    /// Run the call, then answer 200 with this in place of its reply.
    Reply(BadReply),
    /// Break the task that the call starts. It does not fire if the call starts none.
    Task(TaskFault),
}

impl Fault {
    pub fn refuse(status: u16, reason: &str) -> Self {
        Self::Refuse(status, reason.into())
    }

    pub fn fail_after(status: u16, reason: &str) -> Self {
        Self::FailAfter(status, reason.into())
    }

    /// The task fails with this message before it changes anything.
    pub fn task_fails(message: &str) -> Self {
        Self::Task(TaskFault::Fail(message.into()))
    }
}

/// A body that is not what the API promises.
#[derive(Clone, Debug)]
pub enum BadReply {
    Garbage,
    Html,
    Empty,
    /// A body that never ends.
    Endless,
    /// Headers, then silence.
    Stalled,
    Body(String),
}

/// What goes wrong inside a task.
#[derive(Clone, Debug)]
pub enum TaskFault {
    /// It fails before it changes anything.
    Fail(String),
    /// It fails halfway and cleans up as Proxmox does: a clone after its first drive,
    /// an upload or download with the file partly written, a resize with the disk grown.
    FailMidway(String),
    /// Its worker is killed halfway. A clone leaves its VM with `lock: clone`.
    Killed,
    /// It pauses halfway until the gate is released.
    Hold(Gate),
    /// It pauses halfway for this many simulated seconds.
    Slow(f64),
    /// Its first wait for a storage lock times out.
    LockTimeout,
    /// A clone fails at its last step. If it had moved to another host, an unlocked VM
    /// without disks remains there.
    Diskless,
    /// A destroy succeeds but cannot free the VM's first disk.
    LeaveDisk,
}

/// A point at which a request or task waits for the test.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    reached: CancellationToken,
    released: CancellationToken,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    /// Waits until something has arrived at the gate.
    pub async fn reached(&self) {
        self.reached.cancelled().await;
    }

    pub fn is_reached(&self) -> bool {
        self.reached.is_cancelled()
    }

    /// Opens the gate for good.
    pub fn release(&self) {
        self.released.cancel();
    }

    pub(crate) async fn pass(&self) {
        self.reached.cancel();
        self.released.cancelled().await;
    }
}

/// Which requests get a fault. By default only the first that matches does.
#[derive(Clone, Debug)]
pub struct Rule {
    call: Option<(String, String)>,
    vmid: Option<u32>,
    node: Option<String>,
    skip: usize,
    times: usize,
    fault: Fault,
}

impl Rule {
    /// Matches one call, such as `POST` and `/nodes/{node}/qemu/{vmid}/clone`.
    pub fn on(method: &str, route: &str, fault: Fault) -> Self {
        Self {
            call: Some((method.into(), route.into())),
            ..Self::any(fault)
        }
    }

    /// Matches every call.
    pub fn any(fault: Fault) -> Self {
        Self {
            call: None,
            vmid: None,
            node: None,
            skip: 0,
            times: 1,
            fault,
        }
    }

    /// Only requests about this VMID; for a clone, the source or the new one.
    pub fn vmid(mut self, vmid: u32) -> Self {
        self.vmid = Some(vmid);
        self
    }

    /// Only requests with this host in their path.
    pub fn node(mut self, node: &str) -> Self {
        self.node = Some(node.into());
        self
    }

    /// Starts at the nth match, counting from 1.
    pub fn nth(mut self, nth: usize) -> Self {
        self.skip = nth.saturating_sub(1);
        self
    }

    pub fn times(mut self, times: usize) -> Self {
        self.times = times;
        self
    }

    /// Fires until the faults are cleared.
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    pub(crate) fn call(&self) -> Option<(&str, &str)> {
        self.call
            .as_ref()
            .map(|(method, route)| (method.as_str(), route.as_str()))
    }

    fn fire(&mut self, request: &Request) -> Option<Fault> {
        let about = |vmid| request.vmid == Some(vmid) || request.new_vmid() == Some(vmid);
        let matches = self.times > 0
            && self
                .call()
                .is_none_or(|(method, route)| request.is(method, route))
            && self.vmid.is_none_or(about)
            && (self.node.is_none() || self.node == request.node);
        if !matches {
            return None;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        self.times -= 1;
        Some(self.fault.clone())
    }
}

pub(crate) type Hook = Arc<dyn Fn(&Request) -> Option<Fault> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Faults {
    pub rules: Vec<Rule>,
    pub hook: Option<Hook>,
}

impl Faults {
    /// Picks the fault for a request. The hook runs unlocked, so it may use the simulator.
    pub fn pick(faults: &parking_lot::Mutex<Self>, request: &Request) -> Option<Fault> {
        let (fault, hook) = {
            let mut faults = faults.lock();
            let fault = faults.rules.iter_mut().find_map(|rule| rule.fire(request));
            (fault, faults.hook.clone())
        };
        fault.or_else(|| hook?(request))
    }
}
