//! Decides which writes may reach Proxmox, and so knows all that a scenario may have made.
//!
//! A write passes if it makes a VM in the range, or concerns only what passed here before. A call
//! that is not listed is refused: whoever teaches capve a new write adds it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use uuid::Uuid;

use crate::request::Request;

/// The parameters of a pool's update that change only which VMs are in it.
const OF_MEMBERS: [&str; 4] = ["poolid", "vms", "allow-move", "delete"];

#[derive(Clone, Debug)]
pub struct Guard {
    range: RangeInclusive<u32>,
    template: u32,
    /// The VMIDs that a clone or a create has asked for.
    vmids: BTreeSet<u32>,
    /// The UUIDs of machines and images. capve names files, HA groups and HA rules after them.
    uuids: BTreeSet<Uuid>,
    /// The anti-affinity rules that were made for the scenario's VMs.
    separations: BTreeSet<String>,
}

impl Guard {
    pub fn new(range: RangeInclusive<u32>, template: u32) -> Self {
        Self {
            range,
            template,
            vmids: BTreeSet::new(),
            uuids: BTreeSet::new(),
            separations: BTreeSet::new(),
        }
    }

    /// Fails if the request must not be sent.
    pub fn admit(&mut self, request: &Request) -> Result<()> {
        if !request.is_write() {
            return Ok(());
        }
        let verdict = self.admit_write(request);
        verdict.with_context(|| format!("{request} was held back"))
    }

    fn admit_write(&mut self, request: &Request) -> Result<()> {
        let path: Vec<_> = request.path.split('/').skip(1).collect();
        let is_plain = |segment: &&str| !matches!(*segment, "" | "." | "..");
        ensure!(path.iter().all(is_plain), "its path is not plain");
        let names: BTreeSet<_> = request.params.iter().map(|(name, _)| name).collect();
        ensure!(names.len() == request.params.len(), "a parameter repeats");
        let param = |name| request.param(name).unwrap_or_default();

        match (request.method.as_str(), path.as_slice()) {
            ("POST", ["nodes", _, "qemu"]) => self.new_vm(param("vmid"), param("description")),
            ("POST", ["nodes", _, "qemu", source, "clone"]) => {
                if source.parse() != Ok(self.template) {
                    self.own_vm(source)?;
                }
                self.new_vm(param("newid"), param("description"))
            }
            (_, ["nodes", _, "qemu", vmid])
            | (_, ["nodes", _, "qemu", vmid, "status" | "agent", _])
            | (_, ["nodes", _, "qemu", vmid, "firewall", _, ..])
            | (
                _,
                [
                    "nodes",
                    _,
                    "qemu",
                    vmid,
                    "config" | "resize" | "migrate" | "template",
                ],
            ) => self.own_vm(vmid),
            ("POST", ["nodes", _, "storage", _, "upload"]) => self.own_name(param("filename")),
            // An image is downloaded before it has a VM. Proxmox lets no download replace a file.
            ("POST", ["nodes", _, "storage", _, "download-url"]) => {
                let uuid = uuid_in_name(param("filename"));
                self.uuids.insert(uuid.context("the name is not capve's")?);
                Ok(())
            }
            ("DELETE", ["nodes", _, "storage", _, "content", .., name]) => {
                let name = name.rsplit(':').next().unwrap_or_default();
                match name.split('-').collect::<Vec<_>>().as_slice() {
                    ["vm" | "base", vmid, _, ..] => self.own_vm(vmid),
                    _ => self.own_name(name),
                }
            }
            ("POST", ["cluster", "ha", "resources"]) => self.own_vms(param("sid")),
            (_, ["cluster", "ha", "resources", sid]) => self.own_vms(sid),
            // Proxmox lets no new rule replace another.
            ("POST", ["cluster", "ha", "rules"]) if param("rule").starts_with("capve-apart-") => {
                self.own_vms(param("resources"))?;
                self.separations.insert(param("rule").into());
                Ok(())
            }
            (_, ["cluster", "ha", kind @ ("groups" | "rules"), name @ ..]) => {
                let in_body = param(kind.trim_end_matches('s'));
                self.own_name(name.first().unwrap_or(&in_body))?;
                (request.param("resources")).map_or(Ok(()), |members| self.own_vms(members))
            }
            ("PUT", ["pools", ..]) if names.iter().all(|n| OF_MEMBERS.contains(&n.as_str())) => {
                self.own_vms(param("vms"))
            }
            _ => bail!("the live level does not know this write"),
        }
    }

    fn new_vm(&mut self, vmid: &str, notes: &str) -> Result<()> {
        let number = vmid.parse().ok().filter(|vmid| self.range.contains(vmid));
        let number = number.with_context(|| format!("VMID {vmid} is outside --vmids"))?;
        self.vmids.insert(number);
        let words = notes.split(|c: char| !c.is_ascii_hexdigit() && c != '-');
        let uuids = words.filter_map(|word| Uuid::parse_str(word).ok());
        self.uuids.extend(uuids);
        Ok(())
    }

    fn own_vm(&self, vmid: &str) -> Result<()> {
        let is_own = vmid.parse().is_ok_and(|vmid| self.vmids.contains(&vmid));
        ensure!(is_own, "this scenario did not make the guest {vmid}");
        Ok(())
    }

    /// Takes VMIDs or HA's `vm:VMID`, with commas between.
    fn own_vms(&self, list: &str) -> Result<()> {
        (list.split(',')).try_for_each(|id| self.own_vm(id.strip_prefix("vm:").unwrap_or(id)))
    }

    fn own_name(&self, name: &str) -> Result<()> {
        ensure!(self.is_own_name(name), "this scenario did not make {name}");
        Ok(())
    }

    /// Whether a file, an HA group or an HA rule is named after one of the scenario's VMs.
    pub(crate) fn is_own_name(&self, name: &str) -> bool {
        self.separations.contains(name)
            || uuid_in_name(name).is_some_and(|uuid| self.uuids.contains(&uuid))
    }

    pub(crate) fn vmids(&self) -> &BTreeSet<u32> {
        &self.vmids
    }
}

/// The UUID in `capve-UUID...`, with or without hyphens.
fn uuid_in_name(name: &str) -> Option<Uuid> {
    let rest = name.strip_prefix("capve-").filter(|n| !n.contains('/'))?;
    let mut lengths = [36, 32].into_iter();
    lengths.find_map(|length| Uuid::parse_str(rest.get(..length)?).ok())
}
