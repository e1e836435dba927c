//! What machines are made from: images, and templates.
//!
//! Where there is no template to read, stand-ins take its place, so that the planner can still say
//! what else is wrong with a machine.

use capve_api::{Firmware, ProxmoxClusterSpec, ProxmoxImageSpec};
use capve_plan::image::{self, ImageRecord};
use capve_plan::privileges::Needs;
use capve_plan::{Inventory, Problem, Reason, Template, VmSpec};
use capve_proxmox::{NodeName, VmConfig, VmId};

use super::access::Site;
use super::manifest::{Group, Manifest, Object};
use super::report::{Check, Report, listed};

/// The copies of a group's template.
pub struct Source {
    pub templates: Vec<Template>,
    pub kind: Kind,
}

#[derive(PartialEq)]
pub enum Kind {
    Found,
    /// Stand-ins for what the ProxmoxImage of this name will make.
    Image(String),
    /// Stand-ins that suit any machine.
    Missing,
}

pub fn check_images(site: &Site, manifest: &Manifest, needs: &mut Needs, report: &mut Report) {
    for image @ Object { spec, origin } in &manifest.images {
        let mut fault =
            |problem: Problem, field| report.add(origin.finding(Check::Image, &problem, field));
        if (site.version.major, site.version.minor) < image::FIRST_VERSION {
            let (major, minor) = image::FIRST_VERSION;
            let message = format!(
                "importing an image takes Proxmox VE {major}.{minor}: upgrade it, or use a template"
            );
            fault(Problem::new(Reason::ProxmoxTooOld, message), "spec");
        }
        needs.image(spec, None);
        let hosts = image_hosts(manifest, image, &site.inventory);
        let hosts = hosts
            .map_err(|problem| fault(problem, "spec.storage"))
            .unwrap_or_default();
        let mut ready = Vec::new();
        for host in hosts.iter().filter(|host| !site.inventory.is_down(host)) {
            match image::import_storage(spec, &site.inventory, host) {
                Ok(storage) => {
                    needs.downloads(Some(storage.as_str()));
                    ready.push(format!("{host} (through {storage})"));
                }
                Err(problem) => fault(problem, "spec.storage"),
            }
        }
        if !ready.is_empty() {
            let message = format!("can be imported to {} on {}", spec.storage, listed(ready));
            report.add(
                Check::Image
                    .ok(origin.title(), message)
                    .at(origin.place("spec")),
            );
        }
    }
}

fn image_hosts(
    manifest: &Manifest,
    image: &Object<ProxmoxImageSpec>,
    inventory: &Inventory,
) -> Result<Vec<NodeName>, Problem> {
    let near = manifest
        .clusters
        .iter()
        .filter(|cluster| cluster.origin.shares_namespace(&image.origin));
    let cluster = near.min_by_key(|cluster| cluster.origin.name != image.spec.cluster_name);
    let mut cluster =
        cluster.map_or_else(ProxmoxClusterSpec::default, |cluster| cluster.spec.clone());
    super::machines::keep_known_hosts(&mut cluster.allowed_nodes, inventory);
    ImageRecord::new("", "").wanted_hosts(&image.spec, &cluster, inventory)
}

pub async fn find(
    site: &Site,
    manifest: &Manifest,
    group: &Group,
    subject: &VmSpec<'_>,
    report: &mut Report,
) -> Source {
    let (origin, inventory) = (&group.machine.origin, &*site.inventory);
    if let Some(reference) = &subject.spec.image_ref {
        let is_it = |image: &&Object<_>| {
            image.origin.name == reference.name && image.origin.shares_namespace(origin)
        };
        match manifest.images.iter().find(is_it) {
            Some(image) => {
                let hosts = image_hosts(manifest, image, inventory).unwrap_or_default();
                let usable = hosts
                    .iter()
                    .filter(|host| image::import_storage(&image.spec, inventory, host).is_ok());
                let templates: Vec<_> = usable.map(|host| of_image(&image.spec, host)).collect();
                if !templates.is_empty() {
                    return Source {
                        templates,
                        kind: Kind::Image(reference.name.clone()),
                    };
                }
            }
            None => {
                let message = format!(
                    "the ProxmoxImage {} was not read, so it is not checked",
                    reference.name
                );
                let finding = Check::Image
                    .warning(origin.title(), message)
                    .fix("add its file with -f");
                report.add(finding.at(origin.place("spec.imageRef")));
            }
        }
    } else {
        match site.connection.templates(subject, inventory).await {
            Ok(templates) => {
                return Source {
                    templates,
                    kind: Kind::Found,
                };
            }
            Err(problem)
                if problem.reason == Reason::InvalidSpec && origin.has_dropped("spec.template") => {
            }
            Err(problem) => {
                let mut finding =
                    origin.finding(Check::Template, &problem, template_field(subject));
                finding.fix = (problem.reason == Reason::TemplateNotFound).then(|| {
                    "name a template that exists, make this one, or use a ProxmoxImage".into()
                });
                report.add(finding);
            }
        }
    }
    let hosts = inventory.hosts.keys();
    let templates = hosts
        .filter_map(|host| suiting(subject, host, inventory))
        .collect();
    Source {
        templates,
        kind: Kind::Missing,
    }
}

pub fn template_field(subject: &VmSpec) -> &'static str {
    match subject.spec {
        spec if spec.template_name.is_some() => "spec.templateName",
        spec if spec.template_selector.is_some() => "spec.templateSelector",
        spec if spec.image_ref.is_some() => "spec.imageRef",
        _ => "spec.templateID",
    }
}

fn of_image(spec: &ProxmoxImageSpec, host: &NodeName) -> Template {
    let hardware = spec.hardware.clone().unwrap_or_default();
    let settings = [
        ("cores", Some(hardware.num_cores.unwrap_or(2).to_string())),
        (
            "memory",
            Some(hardware.memory_mib.unwrap_or(2048).to_string()),
        ),
        ("machine", hardware.machine),
        (
            "bios",
            (hardware.firmware == Some(Firmware::Uefi)).then(|| "ovmf".into()),
        ),
        (
            "net0",
            hardware
                .bridge
                .map(|bridge| format!("virtio,bridge={}", bridge.trim())),
        ),
    ];
    let settings = settings
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)));
    stand_in(host, "scsi0", spec.storage.trim(), settings)
}

fn suiting(subject: &VmSpec, host: &NodeName, inventory: &Inventory) -> Option<Template> {
    let storages = inventory.hosts.get(host)?.storages.iter();
    let for_disks = storages.filter(|(_, storage)| storage.holds("images"));
    let (storage, _) =
        for_disks.max_by_key(|(_, storage)| (storage.kind != "lvm", storage.free_gib))?;
    let slot = subject
        .spec
        .boot_volume()
        .map_or("scsi0", |volume| &volume.disk);
    Some(stand_in(host, slot, storage.as_str(), []))
}

fn stand_in<'a>(
    host: &NodeName,
    slot: &'a str,
    storage: &str,
    settings: impl IntoIterator<Item = (&'a str, String)>,
) -> Template {
    let vmid = VmId::MAX;
    let base = [
        (slot, format!("{storage}:base-{vmid}-disk-0,size=1G")),
        ("boot", format!("order={slot}")),
        ("template", "1".into()),
    ];
    let config = VmConfig::from_pairs(base.into_iter().chain(settings));
    Template {
        vmid,
        host: host.clone(),
        config,
    }
}
