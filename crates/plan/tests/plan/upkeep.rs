use std::time::Duration;

use capve_api::ProxmoxMachine;
use capve_plan::upkeep::{LastSeen, still_runs};
use capve_plan::{Guest, Retry};
use serde_json::{from_value, json};

use crate::support::{guest, id, inventory, record};

/// For a machine on pve2, whose VM first ran so many `seconds` ago.
fn verdict(listed: Guest, seconds: Option<u64>) -> Option<Retry> {
    let machine: ProxmoxMachine = from_value(json!({
        "metadata": {"name": "a", "uid": "1"},
        "spec": {},
        "status": {
            "observedUID": "1",
            "phase": "Running",
            "proxmoxNode": "pve2",
            "network": [{"macAddr": "BC:24:11:00:00:01", "connected": true}],
        },
    }))
    .unwrap();
    let mut record = record();
    (record.vmid, record.ran) = (Some(id(100)), true);
    let mut inventory = inventory();
    inventory.guests.insert(id(100), listed);
    let seen = LastSeen {
        name: None,
        first_ran: seconds.map(Duration::from_secs),
    };
    still_runs(&machine, &record, &inventory, seen)
}

#[test]
fn a_list_from_the_time_of_the_clone_is_no_reason_to_read_a_vm_that_has_just_started() {
    let cloning = || Guest {
        lock: Some("clone".into()),
        ..guest("pve1")
    };
    assert!(matches!(verdict(cloning(), Some(1)), Some(Retry::After(_))));
    assert_eq!(verdict(cloning(), Some(60)), None);
    assert_eq!(verdict(cloning(), None), None);
    assert_eq!(verdict(guest("pve1"), Some(1)), None);
}
