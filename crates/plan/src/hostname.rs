//! The name that a machine's VM, its guest and its Node share.
//!
//! An object's name may have dots and 253 characters. Guests cut a hostname at the first dot or after
//! 63 characters, and all machines of a cluster would then be called the same.

use std::borrow::Cow;

use capve_api::ProxmoxMachine;
use uuid::Uuid;

use crate::claims::short_digest;
use crate::identity::is_derived;
use crate::record::uuid_of;
use crate::{Record, VmSpec};

const MAX_LABEL: usize = 63;

/// The hostname of the machine `name` with this UUID. A Node cannot be renamed, so a machine from
/// before UUIDs were derived keeps its name, and the method never changes.
pub fn of(name: &str, uuid: Uuid) -> Cow<'_, str> {
    match is_derived(uuid) {
        true => label(name),
        false => name.into(),
    }
}

/// Whether a guest that is listed so may be that of the machine `name`, old or new.
pub(crate) fn may_be_of(listed: Option<&str>, name: &str) -> bool {
    listed.is_some_and(|listed| listed == name || listed == label(name))
}

fn label(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_LABEL && !name.contains('.') {
        return name.into();
    }
    // The digest keeps `a.b` apart from `a-b`, and long names from each other.
    let digest = short_digest(name);
    let start = name.replace('.', "-");
    let start = start.split_at(start.floor_char_boundary(MAX_LABEL - 1 - digest.len()));
    format!("{}-{digest}", start.0.trim_end_matches('-')).into()
}

/// A spare keeps the name that it is offered under.
pub(crate) fn of_vm<'a>(desired: &VmSpec<'a>, record: &Record) -> Cow<'a, str> {
    match record.is_spare() {
        true => desired.name.into(),
        false => of(desired.name, record.uuid),
    }
}

pub fn of_machine(machine: &ProxmoxMachine) -> Cow<'_, str> {
    let uuid = machine.spec.provider_id.as_deref().and_then(uuid_of);
    let name = machine.metadata.name.as_deref().unwrap_or_default();
    of(name, uuid.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::derived_uuid;

    #[test]
    fn new_machines_get_distinct_labels_and_older_ones_keep_their_names() {
        let new = |name: &str| of(name, derived_uuid("team", name, Uuid::nil())).into_owned();
        let long = "x".repeat(62);
        let names = ["k8s-1.34-a", "k8s-1-34-a", "k8s-1.34-b"].map(String::from);
        let names = [
            &names[..],
            &["a", "ab", "ac", "a.b"].map(|end| long.clone() + end),
        ]
        .concat();
        let hostnames = BTreeSet::from_iter(names.iter().map(|name| new(name)));
        assert_eq!(hostnames.len(), names.len());
        assert!(
            hostnames
                .iter()
                .all(|it| it.len() <= 63 && !it.contains('.'))
        );
        assert_eq!(new("k8s-1-34-a"), "k8s-1-34-a");
        assert_eq!(new("k8s-1.34-a"), "k8s-1-34-a-19cd08f9");
        assert_eq!(of("k8s-1.34-a", Uuid::new_v4()), "k8s-1.34-a");
    }
}
