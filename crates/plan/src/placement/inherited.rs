//! Whether a host has the media, devices and scripts that a clone inherits from its template.

use super::{Candidate, Findings, PlacementFacts};
use crate::template::{HostDevice, host_devices};
use crate::{Problem, Reason, Template};

/// capve empties the host's CD drive in the clone, but making the clone already takes `Sys.Console`.
pub(super) fn host_drive(template: &Template, facts: &PlacementFacts) -> Option<Problem> {
    let (key, _) = host_devices(&template.config)
        .find(|(_, device)| *device == HostDevice::CdDrive && facts.inventory.lacks_console)?;
    let message = format!(
        "{key} of the template {0} is its host's CD drive, which a token may clone only with Sys.Console on /: \
         run `qm set {0} --{key} none,media=cdrom`",
        template.vmid
    );
    Some(Problem::new(Reason::TemplateUnsuitable, message))
}

impl Candidate<'_> {
    pub fn check_inherited_devices(&self, findings: &mut Findings) {
        let (template, host, facts) = (self.template, self.host, self.facts);
        let (vmid, is_elsewhere) = (template.vmid, template.host != *host);
        for (key, device) in host_devices(&template.config) {
            let eject = format!("`qm set {vmid} --{key} none,media=cdrom`");
            let dependence = match device {
                HostDevice::Iso(iso) => {
                    match facts.isos.get(&(host.clone(), iso.storage().clone())) {
                        Some(Ok(isos)) if !isos.contains(&iso) => {
                            findings.against.push(format!(
                            "lacks the ISO {iso}, which the template {vmid} has in {key}: put it there, or run {eject}"
                        ));
                            continue;
                        }
                        Some(Err(why)) => {
                            findings.unknown(format!(
                            "the ISO {iso} in {key} of the template {vmid} was not looked for on {host} ({why}), and the \
                             VM will not start without it: unless the guest needs it, run {eject}"
                        ));
                            continue;
                        }
                        _ => format!(
                            "the ISO {iso} in {key}, and starts only while that exists: unless the guest needs it, run {eject}"
                        ),
                    }
                }
                HostDevice::Mapped(kind, name) => {
                    let has_it = |mappings: &super::Mappings| {
                        (mappings.get(&name)).is_some_and(|hosts| hosts.contains_key(host))
                    };
                    if facts.other_mappings.get(kind).map(has_it) == Some(false) {
                        findings.against.push(format!(
                            "has nothing under the mapping {name}, which the template {vmid} has in {key}: add it, or grant \
                             Mapping.Use on /mapping/{kind}/{name}"
                        ));
                    }
                    continue;
                }
                HostDevice::Port if key != "ivshmem" => format!(
                    "{key}, a port of its host, and starts only where that exists: unless the guest needs it, run \
                     `qm set {vmid} --delete {key}`"
                ),
                HostDevice::Hookscript(script)
                    if is_elsewhere && !facts.inventory.is_shared(script.storage()) =>
                {
                    format!(
                        "the hookscript {script}, and starts only where that exists: put it on {host}"
                    )
                }
                _ => continue,
            };
            let message = format!("a clone of the template {vmid} keeps {dependence}");
            findings.warn(Reason::InheritedDevice, message);
        }
    }
}
