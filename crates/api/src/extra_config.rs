//! The keys of a VM's config that `extraConfig` may set.
//!
//! Proxmox lets a token set keys that reach the host or other guests' data, and adds new keys with
//! each release. So a key is refused unless it is listed here.

use capve_proxmox_types::{ConfigUpdate, InvalidValue, PropertyString, VmConfig};

use crate::fields;

/// `N` stands for a slot's number. The values' grammars are [`ConfigUpdate`]'s.
const ALLOWED: &str = "acpi, agent, allow-ksm, cpulimit, hotplug, keyboard, localtime, ostype, rng0, serialN, tablet, vga, watchdog";

/// Why keys that people ask for are refused, where no field sets them.
const REFUSED: [(&str, &str); 6] = [
    (
        "affinity, amd-sev, arch, args, hookscript, hugepages, intel-tdx, ivshmem, keephugepages, parallelN, spice_enhancements",
        "only root may set it: set it on the template, which passes it on",
    ),
    (
        "bios, efidisk0, kvm, machine, scsihw, tpmstate0",
        "it decides how the VM boots and finds its seed: set it on the template",
    ),
    (
        "cpuunits, numaN, shares, startup, usbN, virtiofsN",
        "it reaches the host or other guests: set it on the template",
    ),
    (
        "cicustom, cipassword, citype, ciupgrade, ciuser, ipconfigN, nameserver, searchdomain, sshkeys",
        "the guest reads capve's seed instead: use network, or the bootstrap config",
    ),
    (
        "unusedN, vmstate",
        "it could name another guest's volume: remove it",
    ),
    (
        "freeze, lock, name, protection, reboot, template, vcpus, vmgenid",
        "capve depends on it: remove it",
    ),
];

/// Adds one entry to `update`, unless `config` has it already.
pub fn write(
    key: &str,
    value: &str,
    config: &VmConfig,
    update: &mut ConfigUpdate,
) -> Result<(), InvalidValue> {
    if !is_listed(key, ALLOWED) {
        return Err(InvalidValue::new("key", key, refusal(key)));
    }
    let mut alone = ConfigUpdate::new();
    alone.set(key, value)?;
    let option = |name| PropertyString::parse(value, Some(name)).ok()?.remove(name);
    let reaches_the_host = match key {
        "vga" if option("type").as_deref() == Some("virtio-gl") => {
            Some("it uses the host's GPU: use virtio, or pciDevices")
        }
        "rng0" if option("source").as_deref() != Some("/dev/urandom") => {
            Some("it can drain the host's entropy: use /dev/urandom")
        }
        _ => None,
    };
    match reaches_the_host {
        Some(problem) => Err(InvalidValue::new(key, value, problem)),
        None if alone.get(key) == config.get(key) => Ok(()),
        None => update.set(key, value),
    }
}

fn refusal(key: &str) -> String {
    if let Some(field) = fields::MACHINE.iter().find(|row| is_listed(key, row.key)) {
        return format!("use the field {}", field.name);
    }
    match REFUSED.iter().find(|(keys, _)| is_listed(key, keys)) {
        Some((_, why)) => (*why).into(),
        None => format!("use one of {ALLOWED}"),
    }
}

fn is_listed(key: &str, list: &str) -> bool {
    let stem = key.trim_end_matches(|c: char| c.is_ascii_digit());
    (list.split_terminator(", ")).any(|listed| match listed.strip_suffix('N') {
        Some(kind) => kind == stem && stem != key,
        None => listed == key,
    })
}
