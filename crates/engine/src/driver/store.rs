//! What the driver needs from whoever owns the VM.

use std::time::Duration;

use capve_plan::orphan::MarkedVm;
use capve_plan::{ActionKind, Assigned, Problem, Reason, Record, VmSize};
use capve_seed::Format;

pub struct Bootstrap {
    pub data: Vec<u8>,
    pub format: Format,
}

/// Where a machine's record, addresses and bootstrap data are kept.
pub trait RecordStore: Send + Sync {
    type Error: Send;

    /// Stores the record, unless the machine has changed since it was read.
    fn save(&mut self, record: &Record) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Fails unless the machine is still as it was read. Asked before a clone, since a stale record
    /// could otherwise bring back a VM that has lived and gone.
    fn confirm(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// The machine's static addresses, which are claimed if need be.
    fn addresses(
        &mut self,
        _record: &Record,
    ) -> impl Future<Output = Result<Result<Vec<Assigned>, Problem>, Self::Error>> + Send {
        async { Ok(Ok(Vec::new())) }
    }

    /// Only a VM that is to be booted has any.
    fn bootstrap(
        &self,
    ) -> impl Future<Output = Result<Result<Bootstrap, Problem>, Self::Error>> + Send {
        async {
            Ok(Err(Problem::new(
                Reason::WaitingForBootstrapData,
                "there is no bootstrap data",
            )))
        }
    }

    /// The marked VMs that carry the record's UUID, at other VMIDs than the record's.
    fn namesakes(
        &self,
        _record: &Record,
    ) -> impl Future<Output = Result<Vec<MarkedVm>, Problem>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Asks that the VM may take `size` under its identity.
    fn charge(
        &self,
        _record: &Record,
        _size: VmSize,
    ) -> impl Future<Output = Result<(), Problem>> + Send {
        async { Ok(()) }
    }

    /// Asked before each write to Proxmox.
    fn may_act(&self) -> Result<(), Self::Error>;

    /// Tells a person of something that no condition will show.
    fn warn(&self, problem: &Problem);

    /// Told of each action that has succeeded.
    fn timed(&self, _kind: ActionKind, _took: Duration) {}
}
