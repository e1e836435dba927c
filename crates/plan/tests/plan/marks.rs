//! The UUID and the notes that tie a VM to its object.

use capve_plan::{Marks, Notes, Owner, OwnerKind, derived_uuid};
use proptest::prelude::*;
use uuid::Uuid;

use crate::support::*;

/// VMs carry notes like these. Never edit them: add another sample for a new item.
const BLOCK: &str = "capve-id: 11112222-3333-4444-8555-666677778888
- capve-vmid: 100
- capve-namespace: prod
- capve-cluster: shop
- capve-machine: a
- capve-role: worker
- capve-addresses: 192.0.2.10 2001:db8::10
- capve-started: yes";

fn notes() -> Notes {
    Notes::read(BLOCK).unwrap()
}

#[test]
fn a_derived_uuid_is_stable_and_fits_one_object() {
    let uuid = derived_uuid("prod", "a", UUID);
    assert_eq!(uuid.to_string(), "11112222-562f-89dc-a1fa-63c1dd8be53d");
    assert_eq!(derived_uuid("prod", "a", uuid), uuid);
    for (namespace, name) in [("staging", "a"), ("prod", "b"), ("pro", "da")] {
        assert_ne!(derived_uuid(namespace, name, uuid), uuid);
    }
    assert_ne!(derived_uuid("prod", "a", Uuid::nil()), uuid);
}

#[test]
fn the_block_is_read_and_written_back_without_loss() {
    let notes = notes();
    assert_eq!((notes.id, notes.vmid), (UUID, Some(id(100))));
    assert_eq!(
        notes.owner,
        Some(Owner::new(OwnerKind::Machine, "prod", "a"))
    );
    assert!(notes.started && notes.addresses.len() == 2);
    assert_eq!(notes.to_string(), BLOCK);
    assert_eq!(Notes::read(&BLOCK.replace('\n', " \r\n")), Some(notes));
}

#[test]
fn only_the_block_is_rewritten() {
    for old in [format!("capve-id: {UUID}"), BLOCK.replace("shop", "old")] {
        assert_eq!(
            notes().written_into(&format!("Theirs\n\n{old}\n- and theirs")),
            format!("Theirs\n\n{BLOCK}\n- and theirs")
        );
    }
    assert_eq!(notes().written_into(""), BLOCK);
}

#[test]
fn the_longest_description_still_leaves_room_for_the_block() {
    let text = notes().after(Some(&"é".repeat(8000)));
    assert!(text.chars().count() <= 8192 && text.ends_with(BLOCK));
}

#[test]
fn pasted_notes_do_not_outrank_a_derived_uuid() {
    let own = derived_uuid("prod", "b", UUID);
    let smbios = format!("uuid={own}");
    let marks = Marks::of(&config(&[("description", BLOCK), ("smbios1", &smbios)]));
    assert!(marks.carries(own) && !marks.carries(UUID));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_users_text_never_passes_for_a_block(
        text in r"(capve-id: 00000000-0000-4000-8000-000000000000|\n- capve-machine: b|\n|é|.){0,12}",
    ) {
        let written = notes().after(Some(&text));
        prop_assert_eq!(Notes::read(&written), Some(notes()));
        prop_assert_eq!(Notes::read(&written.replace(BLOCK, "")), None);
        let again = notes().written_into(&text);
        prop_assert_eq!(notes().written_into(&again), again);
    }
}
