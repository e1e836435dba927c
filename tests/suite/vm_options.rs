//! Options of the boot disk, `extraConfig`, and the shutdown before a deletion.

use capve_sim::{Fault, Rule};

use crate::prelude::*;
use crate::support::*;

const SHUTDOWN: &str = "/nodes/{node}/qemu/{vmid}/status/shutdown";

#[tokio::test]
async fn the_boot_disks_options_and_extra_keys_are_there_at_the_first_boot() -> Result<()> {
    let world = World::start().await?;
    let extra = json!({
        "acpi": "1", "agent": "1,fstrim_cloned_disks=1", "allow-ksm": "0", "cpulimit": "1.5",
        "hotplug": "network,disk", "keyboard": "de", "localtime": "0", "ostype": "other",
        "rng0": "source=/dev/urandom,max_bytes=2048", "serial0": "socket", "tablet": "0",
        "vga": "serial0", "watchdog": "i6300esb,action=reset",
    });
    let volume = json!({"disk": "scsi0", "sizeGb": 20, "backup": false, "discard": true});
    let spec = json!({"extraConfig": extra, "disks": {"bootVolume": volume}});
    world.machine("a").spec(spec).await?;

    let config = booted(&world, "a").await?.boots[0].config.clone();
    for (key, value) in extra.as_object().unwrap() {
        assert_eq!(config[key], *value, "{key}");
    }
    let disk = &config["scsi0"];
    assert!(disk.ends_with(",backup=0,discard=on,size=20G"), "{disk}");
    assert_nothing_refused(&world).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_refused_extra_key_stops_the_machine_before_its_clone() -> Result<()> {
    let world = World::start().await?;
    let spec = json!({"extraConfig": {"memory": "4096"}});
    world.machine("a").spec(spec).await?;
    says(&world, "a", "InvalidSpec", "use the field memoryMiB").await?;
    assert_eq!(world.calls("POST", "/clone"), 0);
    Ok(())
}

#[tokio::test]
async fn a_guest_is_asked_to_shut_down_and_is_stopped_only_when_its_time_is_up() -> Result<()> {
    let world = World::start().await?;
    for (name, seconds) in [("heeds", 3600), ("ignores", 40)] {
        let spec = json!({"shutdownTimeoutSeconds": seconds});
        world.machine(name).spec(spec).await?;
    }
    let vms = only_booted(&world, &["heeds", "ignores"]).await?;

    (world.sim).inject(Rule::on("POST", SHUTDOWN, Fault::DropBefore))?;
    world.delete_machine("heeds").await?;
    assert_eq!(sent(&world, "POST", SHUTDOWN).len(), 2);
    assert!(sent(&world, "POST", STOP).is_empty());

    world.sim.ignore_shutdown(vms[1].vmid, true)?;
    world.delete_machine("ignores").await?;
    let (asked, stops) = (sent(&world, "POST", SHUTDOWN), sent(&world, "POST", STOP));
    assert_eq!((asked[2].param("timeout"), stops.len()), (Some("40"), 1));
    assert!(stops[0].at - asked[2].at >= 40.0);
    world.assert_nothing_left().await
}
