//! The choice of a VMID.
//!
//! Nothing reserves a VMID but the clone itself. Other clients take the lowest free one, so a
//! random one rarely collides with theirs, and a collision costs only another choice.

use std::ops::RangeInclusive;

use capve_api::VmIdRange;
use capve_proxmox_types::VmId;

use crate::{Problem, Reason};

/// The Proxmox CSI plugin keeps its volumes under this ID, and destroying the VM would free them.
pub const CSI_VMID: u32 = 9999;
/// With the datacenter's defaults this keeps IDs to three digits while there are few guests.
const LEAST_SPAN: u32 = 900;

/// How a VMID stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Free,
    /// Statistics and backups of its last guest may linger, so it is the last resort.
    JustFreed,
    Taken,
}

/// The machine's own range, or the start of the datacenter's, kept at most a quarter full.
pub fn range(
    own: Option<&VmIdRange>,
    datacenter: &RangeInclusive<u32>,
    guests: usize,
) -> RangeInclusive<u32> {
    if let Some(own) = own {
        return own.start..=own.end;
    }
    let span = u32::try_from(guests)
        .unwrap_or(u32::MAX)
        .saturating_mul(4)
        .max(LEAST_SPAN);
    let start = *datacenter.start();
    start..=start.saturating_add(span - 1).min(*datacenter.end())
}

/// The first free ID from a point that `random` picks. The cost follows the IDs in use, not the range.
pub fn choose(
    range: RangeInclusive<u32>,
    random: u32,
    use_of: impl Fn(VmId) -> Use,
) -> Result<VmId, Problem> {
    let (start, end) = (*range.start(), *range.end());
    let pivot = start + random % end.saturating_sub(start).saturating_add(1);
    let ids = (pivot..=end)
        .chain(start..pivot)
        .filter(|id| *id != CSI_VMID)
        .filter_map(|id| VmId::new(id).ok());
    let first = |wanted| ids.clone().find(|id| use_of(*id) == wanted);
    first(Use::Free)
        .or_else(|| first(Use::JustFreed))
        .ok_or_else(|| {
            let message = format!(
                "every VMID from {start} to {end} is taken: widen spec.vmIDRange, or remove a guest"
            );
            Problem::new(Reason::VmIdUnavailable, message)
        })
}
