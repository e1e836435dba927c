//! Checks that `vmIDRange` and `virtualMachineID` leave a free VMID for every machine.
//!
//! Ranges may overlap. They suffice if every span from the start of one range to the end of another
//! has enough free VMIDs for all the groups whose ranges lie within it.

use std::collections::{BTreeMap, BTreeSet};

use capve_plan::vmid::CSI_VMID;
use capve_plan::{Inventory, Problem, Reason};

use super::manifest::{Group, Manifest};
use super::report::{Check, Report, counted, listed, spare_note};

pub fn check(manifest: &Manifest, inventory: &Inventory, report: &mut Report) {
    let guests = inventory.guests.keys().map(|vmid| vmid.get());
    let taken: BTreeSet<_> = guests.chain([CSI_VMID]).collect();
    let taken = Vec::from_iter(taken);
    let free = |start: u32, end: u32| {
        let within =
            taken.partition_point(|id| *id <= end) - taken.partition_point(|id| *id < start);
        (start..=end).size_hint().0.saturating_sub(within)
    };
    let mut by_end: BTreeMap<u32, Vec<(u32, &Group)>> = BTreeMap::new();
    let mut starts = BTreeSet::new();
    for group in manifest.groups.iter().filter(|group| group.most > 0) {
        if let Some((start, end)) = range(group) {
            by_end.entry(end).or_default().push((start, group));
            starts.insert(start);
        }
    }
    // Narrow spans come first. Reported groups are removed, so a wider span does not repeat them.
    for start in starts.into_iter().rev() {
        let (mut groups, mut machines, mut surges) = (Vec::new(), 0_usize, false);
        let short = by_end.range(start..).find_map(|(end, ending)| {
            for (_, group) in ending.iter().filter(|(own, _)| *own >= start) {
                groups.push(*group);
                machines = machines.saturating_add(group.most);
                surges |= group.surges;
            }
            // Rolling updates can take turns, so one spare VMID is enough.
            (free(start, *end) < machines.saturating_add(surges.into())).then_some(*end)
        });
        let (Some(end), Some(last)) = (short, groups.last()) else {
            continue;
        };
        let field = match last.machine.spec.vmid() {
            Some(_) => "virtualMachineID",
            None => "vmIDRange",
        };
        let span = if start == end {
            start.to_string()
        } else {
            format!("{start}-{end}")
        };
        let spare = spare_note(surges);
        let message = format!(
            "spec.{field}: {span} has {} for {} of {}{spare}: choose others",
            counted(free(start, end), "free VMID"),
            counted(machines, "machine"),
            listed(groups.iter().map(|group| &group.name)),
        );
        let problem = Problem::new(Reason::VmIdUnavailable, message);
        let origin = &last.machine.origin;
        report.add(origin.finding(Check::Placement, &problem, "spec"));
        for (_, ending) in by_end.range_mut(start..=end) {
            ending.retain(|(own, _)| *own < start);
        }
    }
}

/// The first and the last VMID that the group's machines may have, if its spec says.
fn range(group: &Group) -> Option<(u32, u32)> {
    let spec = &group.machine.spec;
    match (spec.vmid(), &spec.vm_id_range) {
        (Some(vmid), _) => Some((vmid, vmid)),
        (None, Some(range)) if range.start <= range.end => Some((range.start, range.end)),
        _ => None,
    }
}
