//! What machines are made from: images, and templates.
//!
//! Where there is no template to read, stand-ins take its place, so that the planner can still say
//! what else is wrong with a machine.

use capve_api::{Firmware, ProxmoxImage, ProxmoxImageSpec};
use capve_plan::image::{self, ImageRecord, choice};
use capve_plan::privileges::Needs;
use capve_plan::{Inventory, Problem, Reason, Template, VmSpec};
use capve_proxmox::{NodeName, VmConfig, VmId};

use super::access::Site;
use super::manifest::{Manifest, Object, Origin};
use super::report::{Check, Level, Report, listed};

/// Where a group's templates come from.
#[derive(PartialEq)]
pub enum Source {
    Found,
    /// Stand-ins for what the ProxmoxImage of this name will make.
    Image(String),
    /// Stand-ins that suit any machine.
    Missing,
}

impl Source {
    pub fn template_name(&self, vmid: VmId) -> String {
        match self {
            Self::Image(name) => format!("image {name}"),
            Self::Found | Self::Missing => vmid.to_string(),
        }
    }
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
        let hosts = image_hosts(manifest, image, site).map_err(|it| fault(it, "spec.storage"));
        let hosts = hosts.unwrap_or_default();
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
            report.add(origin.ok(Check::Image, "spec", message));
        }
    }
}

fn image_hosts(
    manifest: &Manifest,
    image: &Object<ProxmoxImageSpec>,
    site: &Site,
) -> Result<Vec<NodeName>, Problem> {
    let cluster = (manifest.cluster_of_image(image)).and_then(|at| manifest.clusters.get(at));
    let mut cluster = cluster.map(|it| it.spec.clone()).unwrap_or_default();
    super::machines::keep_known_hosts(&mut cluster.allowed_nodes, site);
    ImageRecord::new("", "").wanted_hosts(&image.spec, &cluster, &site.inventory)
}

/// The copies of the template that a machine names, or stand-ins for them.
pub async fn find(
    site: &Site,
    manifest: &Manifest,
    origin: &Origin,
    desired: &VmSpec<'_>,
    report: &mut Report,
) -> (Source, Vec<Template>) {
    let inventory = &*site.inventory;
    let near = (manifest.images.iter()).filter(|it| it.origin.shares_namespace(origin));
    let objects = Vec::from_iter(near.clone().map(|Object { spec, origin }| {
        let mut image = ProxmoxImage::new(&origin.name, spec.clone());
        image.metadata.labels.clone_from(&origin.labels);
        image
    }));
    let (spec, version) = (desired.spec, desired.kubernetes_version);
    if let Some(chosen) = choice::of(spec, version, objects.iter(), |_| true, |_| Ok(Vec::new())) {
        let field = template_field(desired);
        let mismatch = desired.with_image(Some(&chosen)).version_mismatch();
        if let Some(problem) = mismatch {
            report.add(
                origin
                    .finding(Check::Image, &problem, field)
                    .level(Level::Warning),
            );
        }
        if let Some(image) = near.clone().find(|it| it.origin.name == chosen.name) {
            let mut hosts = image_hosts(manifest, image, site).unwrap_or_default();
            hosts.retain(|host| image::import_storage(&image.spec, inventory, host).is_ok());
            if !hosts.is_empty() {
                let templates = hosts.iter().map(|host| image_stand_in(&image.spec, host));
                return (Source::Image(chosen.name), templates.collect());
            }
        } else if let Some(problem) = chosen.offers.err()
            && spec.image_selector.is_some()
            && !objects.is_empty()
        {
            // The management cluster may have further images.
            let finding = origin.finding(Check::Image, &problem, field);
            report.add(finding.warning_if(problem.reason == Reason::TemplateNotFound));
        } else {
            // The management cluster may have it.
            let which = match &spec.image_ref {
                Some(image) => image.name.clone(),
                None => format!("for Kubernetes {}", version.unwrap_or("of any version")),
            };
            let message = format!("the ProxmoxImage {which} was not read, so it is not checked");
            let finding = Check::Image.warning(origin.title(), message);
            report.add(finding.fix("add its file with -f").at(origin.place(field)));
        }
    } else {
        match site.connection.templates(desired, inventory).await {
            Ok(templates) => return (Source::Found, templates),
            Err(problem)
                if problem.reason == Reason::InvalidSpec && origin.has_dropped("spec.template") => {
            }
            Err(problem) => {
                let mut finding =
                    origin.finding(Check::Template, &problem, template_field(desired));
                finding.fix = (problem.reason == Reason::TemplateNotFound).then(|| {
                    "name a template that exists, make this one, or use a ProxmoxImage".into()
                });
                report.add(finding);
            }
        }
    }
    let hosts = inventory.hosts.keys();
    let templates = hosts.filter_map(|host| generic_stand_in(desired, host, inventory));
    (Source::Missing, templates.collect())
}

pub fn template_field(desired: &VmSpec) -> &'static str {
    match desired.spec {
        spec if spec.template_name.is_some() => "spec.templateName",
        spec if spec.template_selector.is_some() => "spec.templateSelector",
        spec if spec.image_ref.is_some() => "spec.imageRef",
        spec if spec.image_selector.is_some() => "spec.imageSelector",
        _ => "spec.templateID",
    }
}

fn image_stand_in(spec: &ProxmoxImageSpec, host: &NodeName) -> Template {
    let hardware = spec.hardware.clone().unwrap_or_default();
    let mut settings = vec![
        ("cores", hardware.num_cores.unwrap_or(2).to_string()),
        ("memory", hardware.memory_mib.unwrap_or(2048).to_string()),
    ];
    settings.push((
        "cpu",
        hardware.cpu_type.unwrap_or(image::DEFAULT_CPU.into()),
    ));
    settings.extend(hardware.machine.map(|machine| ("machine", machine)));
    if hardware.firmware == Some(Firmware::Uefi) {
        settings.push(("bios", "ovmf".into()));
    }
    if let Some(bridge) = hardware.bridge {
        settings.push(("net0", format!("virtio,bridge={}", bridge.trim())));
    }
    stand_in(host, "scsi0", spec.storage.trim(), settings)
}

fn generic_stand_in(desired: &VmSpec, host: &NodeName, inventory: &Inventory) -> Option<Template> {
    let storages = inventory.hosts.get(host)?.storages.iter();
    let for_disks = storages.filter(|(_, storage)| storage.holds("images"));
    let (storage, _) =
        for_disks.max_by_key(|(_, storage)| (storage.kind != "lvm", storage.free_gib))?;
    let slot = desired.spec.boot_volume().map_or("scsi0", |it| &it.disk);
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
