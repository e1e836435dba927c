//! Whether a host can give a VM its hardware: CPUs, memory, NICs and devices.
//!
//! What fails inside QEMU or its bridge script is only in the task's log.

use super::World;
use crate::error::{ensure, error};
use crate::grammar::{self, Nic, bus, cpu_models};
use crate::{Error, Result, Version, Vm};

const DEFAULT_MTU: u32 = 1500;

fn qemu_exits(cause: impl ToString) -> Error {
    error!("start failed: QEMU exited with code 1").logging(cause.to_string())
}

/// A VM's mapped devices: each key, with its mapping's kind and name.
pub fn mappings(vm: &Vm) -> impl Iterator<Item = (&str, (&'static str, &str))> {
    vm.config
        .iter()
        .filter_map(|(key, value)| Some((key.as_str(), grammar::mapping(key, value)?)))
}

/// The settings that a start ignores, with a warning each.
pub fn start_warnings(vm: &Vm) -> Vec<&'static str> {
    let config = vm.config_with_pending();
    let is_single = config
        .get("scsihw")
        .is_some_and(|model| model == "virtio-scsi-single");
    let threaded = grammar::drives(&config).filter(|(key, drive)| {
        !is_single
            && bus(key) == "scsi"
            && drive.options.get("iothread").is_some_and(|on| on == "1")
    });
    threaded.map(|_| "iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring").collect()
}

impl World {
    pub fn check_hardware(&self, host: &str, vm: &Vm) -> Result<()> {
        let spec = &self.host(host)?.spec;
        ensure!(
            grammar::cpus(&vm.config) <= spec.cpus,
            "MAX {} vcpus allowed per VM on this node",
            spec.cpus
        );
        self.check_devices(host, vm)?;
        for (key, nic) in grammar::nics(&vm.config) {
            self.check_nic(host, key, &nic)?;
        }
        // Linux overcommits, and refuses only what could never fit.
        if grammar::memory_mib(&vm.config) > spec.memory_gib.saturating_mul(1024) {
            return Err(qemu_exits(
                "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory",
            ));
        }
        Ok(())
    }

    /// The number of devices that a mapping has on a host.
    pub fn mapped_devices(&self, host: &str, (kind, name): (&str, &str)) -> usize {
        let hosts = self.mappings.get(kind).and_then(|all| all.get(name));
        hosts
            .into_iter()
            .flatten()
            .filter(|other| *other == host)
            .count()
    }

    fn check_devices(&self, host: &str, vm: &Vm) -> Result<()> {
        for (key, mapping @ (kind, name)) in mappings(vm) {
            let devices = self.mapped_devices(host, mapping);
            match kind {
                "usb" => ensure!(devices > 0, "USB device mapping not found for '{name}'"),
                "dir" => ensure!(devices > 0, "No directory mapping for node {host}."),
                _ => {
                    ensure!(devices > 0, "PCI device mapping not found for '{name}'");
                    let users = self.vms().filter(|other| {
                        other.vmid == vm.vmid || (other.host == host && other.running)
                    });
                    let wanted = users
                        .flat_map(mappings)
                        .filter(|(_, used)| *used == mapping);
                    ensure!(
                        wanted.count() <= devices,
                        "could not find a free device for '{key}'"
                    );
                }
            }
        }
        let is_express = |(key, value): (&String, &String)| {
            bus(key) == "hostpci"
                && grammar::property(value, "pcie").and_then(grammar::types::parse_bool)
                    == Some(true)
        };
        let is_q35 = vm
            .get("machine")
            .is_some_and(|machine| machine.contains("q35"));
        ensure!(
            is_q35 || !vm.config.iter().any(is_express),
            "q35 machine model is not enabled"
        );
        Ok(())
    }

    pub fn check_nic(&self, host: &str, key: &str, nic: &Nic) -> Result<()> {
        let Some(bridge) = nic.bridge() else {
            return Ok(());
        };
        let spec = &self.host(host)?.spec;
        let is_vnet = self.vnets.contains_key(bridge);
        let mtu = nic
            .options
            .get("mtu")
            .and_then(|mtu| mtu.parse::<u32>().ok());
        // Proxmox looks at the bridge before QEMU starts only if it needs the MTU.
        let reads_mtu = nic.model == "virtio" && (mtu.is_some() || self.version == Version::Pve9);
        if !is_vnet && !spec.bridges.contains(bridge) && !spec.unlisted_bridges.contains(bridge) {
            let missing = error!("bridge '{bridge}' does not exist");
            return Err(if reads_mtu {
                missing
            } else {
                qemu_exits(missing)
            });
        }
        if let Some(mtu) = mtu.filter(|mtu| reads_mtu && *mtu != 1) {
            let limit = spec.mtus.get(bridge).copied().unwrap_or(DEFAULT_MTU);
            ensure!(
                mtu >= 576,
                "netdev {key}: MTU '{mtu}' is smaller than the IP minimum MTU '576'"
            );
            ensure!(
                mtu <= limit,
                "netdev {key}: MTU '{mtu}' is bigger than the bridge MTU '{limit}' - adjust the MTU \
                 for the network device in the VM configuration, while ensuring that the bridge is \
                 configured as desired."
            );
        }
        let is_tagged = nic.options.contains_key("tag") || nic.options.contains_key("trunks");
        if is_vnet && is_tagged && !self.vlan_aware_vnets.contains(bridge) {
            return Err(qemu_exits(format!(
                "vm vlans are not allowed on vnet {bridge}"
            )));
        }
        Ok(())
    }

    /// SDN gives an address to a NIC that is new, or has a new bridge or MAC address.
    pub fn check_address(&self, vm: &Vm, key: &str, nic: &Nic) -> Result<()> {
        let old = vm.get(key).map(Nic::parse);
        let has_one = old.is_some_and(|old| old.bridge() == nic.bridge() && old.mac == nic.mac);
        let vnet = nic
            .bridge()
            .filter(|vnet| !has_one && self.exhausted_vnets.contains(*vnet));
        match vnet.and_then(|vnet| self.vnets.get(vnet)) {
            Some(zone) => Err(error!("can't find any free ip in zone {zone} for IPv4")),
            None => Ok(()),
        }
    }

    pub fn check_cpu_model(&self, model: &str) -> Result<()> {
        match model.strip_prefix("custom-") {
            Some(name) => ensure!(
                self.custom_cpus.contains(name),
                "Custom cputype '{name}' not found"
            ),
            None => ensure!(
                cpu_models::built_in(self.version).any(|(name, _)| name == model),
                "Built-in cputype '{model}' is not defined (missing 'custom-' prefix?)"
            ),
        }
        Ok(())
    }
}
