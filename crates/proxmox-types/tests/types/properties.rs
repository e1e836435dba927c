//! Seeded property tests: no text makes a parser panic, and whatever one accepts survives being
//! printed and read again.

use capve_proxmox_types::*;
use proptest::prelude::*;

use crate::generators::{HOSTILE, around, check, round_trips};

#[test]
fn identifiers_round_trip() {
    round_trips::<VmId>("[1-9][0-9]{2,10}");
    round_trips::<NodeName>("[a-zA-Z][a-z0-9-]{0,6}");
    round_trips::<StorageId>("[a-z][a-z0-9._-]{1,6}");
    round_trips::<PoolId>("[a-z]{1,3}(/[a-z]{1,3}){0,3}");
    round_trips::<HaName>("[a-z][a-z0-9_-]{1,6}");
    round_trips::<VolumeId>("local:(iso/|100/)?(vm|base)-[0-9]{1,11}-disk");
    round_trips::<Slot>("(ide|sata|scsi|virtio|efidisk|unused)[0-9]");
    round_trips::<Upid>("UPID:pve1(:[0-9A-F]{8}){3}:qm[a-z]{4}:[0-9]{0,3}:a@b(!c)?:");
}

#[test]
fn config_values_round_trip() {
    round_trips::<Boot>("([acdn]{1,4},)?(order=(scsi[0-3];|net0 |;){1,3})?");
    round_trips::<Drive>("(file=|volume=)?ceph:[a-z0-9=]{1,4}(,size=[0-9]G)?(,[a-z]=[0-9])?");
    round_trips::<Nic>("(virtio|e1000|new)(=bc:24:11:00:00:0[0-9a-f])?(,firewall=(on|0))?(,x=y)?");
    round_trips::<Smbios>("(uuid=[0-9a-f]{32},)?(serial=[A-Z]{2}==)?");
    round_trips::<Tags>("([a-zA-Z_][a-z+.-]{0,3}[;, ]){0,4}");
}

#[test]
fn a_value_stays_one_option_or_is_refused() {
    check(
        (HOSTILE, prop_oneof!["main", "other", HOSTILE]),
        |(value, key)| {
            let mut options = PropertyString::parse("first=1", Some("main")).unwrap();
            let expected = match options.set(&key, &value) {
                Ok(()) => vec![("first", "1"), (key.as_str(), value.as_str())],
                Err(_) => vec![("first", "1")],
            };
            let text = options.to_string();
            assert!(!text.contains(['\n', '\r']));
            let reread = PropertyString::parse(&text, Some("main")).unwrap();
            assert_eq!(reread.iter().collect::<Vec<_>>(), expected);
        },
    );
}

#[test]
fn no_config_value_can_start_a_new_line_or_break_a_view() {
    let keys = "name|tags|cores|memory|cpu|agent|smbios1|boot|net0|scsi0|hostpci0|machine|vga";
    let values = "1|c|virtio|q35|mapping=gpu|ceph:vm-100-a,size=[0-9]{1,45}(\\.[0-9]{1,45})?T";
    check((keys, around(values)), |(key, value)| {
        if ConfigUpdate::new().set(&key, &value).is_ok() {
            assert!(!value.contains(['\n', '\r', '\0']));
        }
        let config = VmConfig::from_pairs([(key, value)]);
        let _ = (
            config.memory_mib(),
            config.agent_enabled(),
            config.smbios_uuid(),
        );
        let _ = (config.boot_order(), config.tags(), config.cores());
        for (_, drive) in config.drives() {
            let _ = (drive.size_bytes(), drive.is_cloud_init());
            let _ = drive.volume().map(|v| (v.owner(), v.base_owner()));
        }
    });
}

#[test]
fn progress_is_a_percentage_whatever_the_log_says() {
    check(
        around(r"transferred 1 B of 2 B \([0-9]{1,4}\.[0-9]{2}%\)"),
        |line| {
            assert!(clone_progress(&[line]).is_none_or(|percent| percent <= 100));
        },
    );
}

#[test]
fn an_error_is_one_short_line_whatever_the_reply_says() {
    let words = around(r"Permission check failed \(/vms, VM\.Audit\)x{0,1500}");
    check((100..600_u16, words), |(status, words)| {
        let text = Error::from_reply("start", status, &words).to_string();
        assert!(text.chars().count() < 1100 && !text.contains(char::is_control));
    });
}
