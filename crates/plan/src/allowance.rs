//! Which actions an identity has a say in. The manifest can be edited after the clone, so the clone's
//! own checks are not enough.

use capve_api::VmSize;

use crate::fence::Fence;
use crate::{Action, ActionKind, Problem, Record, VmSpec, quota};

/// The size that the machine must be granted before `action`, if any. Fails if the fence forbids it.
pub fn needed(
    desired: &VmSpec,
    record: &Record,
    action: &Action,
) -> Result<Option<VmSize>, Problem> {
    let Some(fence) = desired.identity.map(Fence::of) else {
        return Ok(None);
    };
    let (faults, size) = match action {
        // An image's template counts as nothing, but only an admitted namespace is granted that.
        Action::Download(..) => (Vec::new(), VmSize::default()),
        Action::Import { vmid, .. } => (
            Vec::from_iter(fence.vmid(Some(*vmid)).err()),
            VmSize::default(),
        ),
        Action::Upload { file, .. } => {
            return fence.storage(file.volume.storage().as_str()).map(|()| None);
        }
        _ if record.ran || desired.template_of.is_some() => return Ok(None),
        Action::Start(vm) => (
            fence.start(vm.config()),
            quota::size_of(vm.vmid(), vm.config()),
        ),
        Action::Update(
            vm,
            _,
            ActionKind::Configure | ActionKind::TakeSpare | ActionKind::AddDisks,
        )
        | Action::Resize { vm, .. }
        | Action::JoinPool(vm, _)
        | Action::Migrate { vm, .. } => {
            if let Action::Migrate { target, .. } = action {
                fence.host(target.as_str())?;
            }
            let config = vm.config();
            (
                fence.machine(desired, record, config),
                quota::planned_size(desired, config),
            )
        }
        _ => return Ok(None),
    };
    faults.into_iter().next().map_or(Ok(Some(size)), Err)
}
