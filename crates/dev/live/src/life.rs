//! The steps of a machine's life. Each waits for capve's word, and then asks Proxmox if it is true.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use capve_testbed::{Object, kind, merged};
use serde_json::{Value, json};

use crate::leftovers::{locate, volumes_on};
use crate::proxmox::number;
use crate::run::Run;
use crate::site::{Drive, drives};

/// The guest is on someone's network. It gets no user, key or password, and fetches and runs nothing.
const BOOTSTRAP_DATA: &str = "#cloud-config
users: []
disable_root: true
ssh_pwauth: false
package_update: false
package_upgrade: false
";

/// A machine's VM, as Proxmox had it when the machine was provisioned.
pub(crate) struct Vm {
    pub name: String,
    pub vmid: u32,
    pub host: String,
    pub config: Value,
    pub address: IpAddr,
    seed: String,
}

impl Vm {
    pub fn path(&self) -> String {
        format!("/nodes/{}/qemu/{}", self.host, self.vmid)
    }

    pub fn disks(&self) -> impl Iterator<Item = Drive<'_>> {
        drives(&self.config).filter(Drive::is_disk)
    }

    pub fn is_on(&self, host: &str) -> Result<()> {
        ensure!(self.host == host, "{self} is not on {host}");
        Ok(())
    }
}

impl std::fmt::Display for Vm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "VM {} on {}", self.vmid, self.host)
    }
}

impl Run<'_> {
    /// Creates a machine and gives its name. By default it is on the template's host, and is a
    /// linked clone where that can be.
    pub async fn create(&self, ending: &str, spec: Value) -> Result<String> {
        let (options, site) = (self.options, &self.live.site);
        let defaults = json!({
            "sourceNode": site.home,
            "templateID": options.template,
            "full": site.can_link().is_err(),
            "allowedNodes": [site.home],
            "vmIDRange": self.vmid_range(),
            "pool": options.pool,
            "memoryMiB": options.memory,
            "network": {"networkDevices": [{"name": "net0", "bridge": options.bridge}]},
        });
        let name = self.name(ending);
        let machine = self.namespace.machine(&name, merged(defaults, &spec));
        machine.bootstrap("cloud-config", BOOTSTRAP_DATA).await?;
        Ok(name)
    }

    /// Waits until the machine is provisioned. Its VM must then run, as asked for and with a seed.
    pub async fn provisioned(&self, name: &str) -> Result<Vm> {
        let (options, proxmox) = (self.options, &self.live.proxmox);
        let kind = kind::PROXMOX_MACHINE;
        let machine = self.until(kind, name, "is provisioned", Value::is_provisioned);
        let machine = machine.await?;
        let vmid = machine.vmid()?;
        let found = locate(proxmox, &self.live.site, vmid).await?;
        let (host, config) = found.with_context(|| format!("no host has VM {vmid} of {name}"))?;

        let provider_id = machine.text("/spec/providerID");
        let uuid = provider_id.strip_prefix("proxmox://");
        let uuid = uuid.with_context(|| format!("{name} has the providerID {provider_id:?}"))?;
        for (key, part) in [
            ("name", name.to_owned()),
            ("smbios1", format!("uuid={uuid}")),
            ("net0", format!("bridge={}", options.bridge)),
        ] {
            let value = config[key].as_str().unwrap_or_default();
            let has_it = value.split(',').any(|each| each == part);
            ensure!(has_it, "VM {vmid} has {key} {value:?}, without {part}");
        }
        let memory = &config["memory"];
        ensure!(
            number(memory) == Some(options.memory),
            "VM {vmid} has the memory {memory}"
        );
        let address = machine.addresses().first().and_then(|a| a.parse().ok());
        let address = address.filter(|address| options.addresses.contains(address));
        let seed = drives(&config).find(|drive| drive.volume.contains(uuid));
        let seed = seed.with_context(|| format!("VM {vmid} has no seed in a drive"))?;
        let vm = Vm {
            name: name.to_owned(),
            address: address.with_context(|| format!("{name} has no address of --addresses"))?,
            seed: seed.volume.to_owned(),
            vmid,
            host,
            config,
        };
        vm.is_on(machine.text("/status/proxmoxNode"))?;
        ensure!(self.is_running(&vm).await?, "{vm} does not run");
        ensure!(self.has_seed_file(&vm).await?, "{} is missing", vm.seed);
        Ok(vm)
    }

    /// Plays the Node's join. The seed must then leave the drive and the storage.
    pub async fn join(&self, vm: &Vm) -> Result<()> {
        let name = &vm.name;
        self.until(kind::MACHINE, name, "has a providerID", |machine| {
            machine["status"]["initialization"]["infrastructureProvisioned"] == true
        })
        .await?;
        let status = json!({"nodeRef": {"name": name}});
        (self.kube().patch_status(kind::MACHINE, name, status)).await?;
        let is_ejected = |machine: &Value| has_reason(machine, "SeedEjected");
        self.until(kind::PROXMOX_MACHINE, name, "has no seed", is_ejected)
            .await?;

        // Without `current`, a change that only waits for the next start would look done.
        let config = format!("{}/config?current=1", vm.path());
        let config = self.live.proxmox.get(&config).await?;
        let is_inserted = drives(&config).any(|drive| drive.volume == vm.seed);
        ensure!(!is_inserted, "{vm} still has {} in a drive", vm.seed);
        ensure!(!self.has_seed_file(vm).await?, "{} is left", vm.seed);
        ensure!(self.is_running(vm).await?, "{vm} has stopped");
        Ok(())
    }

    /// Deletes the machine. Its VM and its address must have gone by the time that it has.
    pub async fn delete(&self, vm: &Vm) -> Result<()> {
        self.kube().delete(kind::MACHINE, &vm.name).await?;
        self.gone(kind::MACHINE, &vm.name).await?;
        let is_left = self.live.proxmox.is_taken(vm.vmid).await?;
        ensure!(!is_left, "{vm} has outlived its machine");
        let look = async || Ok((!self.holds_address(vm).await?).then_some(()));
        let what = format!("{} is released", vm.address);
        self.eventually(&what, look).await
    }

    /// Takes a machine from its creation to its deletion. `check` looks at its VM in between.
    pub async fn life(&self, spec: Value, check: impl FnOnce(&Vm) -> Result<()>) -> Result<Vm> {
        let vm = self.provisioned(&self.create("a", spec).await?).await?;
        check(&vm)?;
        self.join(&vm).await?;
        self.delete(&vm).await?;
        Ok(vm)
    }

    pub async fn is_running(&self, vm: &Vm) -> Result<bool> {
        let status = format!("{}/status/current", vm.path());
        Ok(self.live.proxmox.get(&status).await?["status"] == "running")
    }

    /// Whether the VM's address is still kept from other machines.
    pub async fn holds_address(&self, vm: &Vm) -> Result<bool> {
        let addresses = self.kube().list(kind::ADDRESS).await?;
        let is_it = |object: &Value| object.text("/spec/address").parse() == Ok(vm.address);
        Ok(addresses.iter().any(is_it))
    }

    async fn has_seed_file(&self, vm: &Vm) -> Result<bool> {
        let storage = vm.seed.split(':').next().unwrap_or_default();
        let volumes = volumes_on(&self.live.proxmox, &vm.host, storage).await?;
        Ok(volumes.iter().any(|volume| volume.id == vm.seed))
    }
}

pub(crate) fn has_reason(object: &Value, reason: &str) -> bool {
    let mut conditions = object.items("/status/conditions").iter();
    conditions.any(|condition| condition["reason"] == reason)
}
