//! `capve doctor`: every problem of a set-up at once, each with its fix.
//!
//! It judges with the controller's own code, so the two agree. A check that fails never ends the
//! run: the others go on with what is known. Only [`smoke`] writes.
//!
//! [`manifest`] reads the files and [`access`] connects to Proxmox. Each other module checks one
//! topic against those two, site by site, and adds its findings to the [`report`].

mod access;
mod identities;
mod machines;
mod manifest;
mod pools;
mod privileges;
mod ranges;
mod report;
mod resources;
mod sites;
mod smoke;
mod sources;
mod takeover;
mod uploads;
mod vmids;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use capve_api::ProxmoxMachineSpec;
use capve_plan::Record;
use clap::{Args, ValueEnum};
use serde_json::json;
use uuid::Uuid;

use self::access::Site;
use self::manifest::{Group, Manifest, Origin, SiteManifest};
use self::report::{Check, Level, Report, listed};
use crate::credentials::Environment;
use capve_engine::Clock;
use capve_plan::privileges::Needs;

#[derive(Debug, Args)]
pub struct Options {
    /// A manifest to check, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,

    /// Check the machines of this template, by VMID or name, in place of a manifest
    #[arg(long, value_name = "TEMPLATE", conflicts_with = "files")]
    template: Option<String>,

    /// Check, or print the role for, only the site of this failure domain, which PROXMOX_* then leads to
    #[arg(long, value_name = "DOMAIN", requires = "files")]
    site: Option<String>,

    /// Print the pveum commands that make a least-privilege user and token
    #[arg(long, group = "mode")]
    print_role: bool,

    /// The major version of Proxmox VE that the role is for
    #[arg(long, value_name = "8|9", default_value = "9", requires = "print_role")]
    #[arg(value_parser = clap::value_parser!(u32).range(8..=9))]
    pve: u32,

    /// After the checks, make, start and remove one VM
    #[arg(long, group = "mode")]
    smoke: bool,

    /// How long the making of that VM may take, and its removal
    #[arg(
        long,
        value_name = "SECONDS",
        default_value = "900",
        requires = "smoke"
    )]
    timeout: u64,

    /// Say what would change if capve took over from CAPMOX in the cluster of KUBECONFIG
    #[arg(long, group = "mode", conflicts_with_all = ["files", "template", "Usage"])]
    takeover: bool,

    /// Look at the clusters of this namespace only
    #[arg(short, long, requires = "takeover")]
    namespace: Option<String>,

    /// The namespace of CAPMOX's manager
    #[arg(
        long,
        value_name = "NAMESPACE",
        default_value = "capmox-system",
        requires = "takeover"
    )]
    capmox_namespace: String,

    #[arg(
        long = "time-scale",
        env = "CAPVE_TIME_SCALE",
        default_value = "1",
        hide = true
    )]
    clock: Clock,

    #[command(flatten, next_help_heading = "Privileges")]
    usage: privileges::Usage,

    #[command(flatten, next_help_heading = "Proxmox")]
    environment: Environment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Output {
    Table,
    Json,
}

/// Exits with 1 if there is a problem.
pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let mut report = Report::default();
    if options.takeover {
        if let Err(error) = takeover::check(&options, &mut report).await {
            report.add(Check::Takeover.problem("management cluster", format!("{error:#}")));
        }
    } else {
        let manifest = options.manifest(&mut report);
        let sites = options.sites(&manifest, &mut report);
        if !options.print_role {
            examine(&options, &manifest, &sites, &mut report).await?;
        } else if let Some(site) = sites.first().filter(|_| report.is_sound()) {
            match role(&options, &site.manifest) {
                Ok(role) => return Ok(print(&role).map(|()| ExitCode::SUCCESS)?),
                Err(fault) => report.add(Check::Privileges.problem("ProxmoxIdentity", fault)),
            }
        }
    }
    report.sort();
    print(&match options.output {
        Output::Table => {
            let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
            report.table(io::stdout().is_terminal() && !is_set("NO_COLOR"))?
        }
        Output::Json => {
            let (problems, warnings) = (report.count(Level::Problem), report.count(Level::Warning));
            let Report { findings, machines } = &report;
            let all = json!({"problems": problems, "warnings": warnings, "findings": findings, "machines": machines});
            format!("{all:#}\n")
        }
    })?;
    Ok(ExitCode::from(u8::from(!report.is_sound())))
}

impl Options {
    fn manifest(&self, report: &mut Report) -> Manifest {
        let Some(template) = &self.template else {
            return manifest::read(&self.files, report);
        };
        let template_id = template.trim().parse().ok();
        let spec = ProxmoxMachineSpec {
            template_id,
            template_name: template_id.is_none().then(|| template.clone()),
            ..self.usage.machine()
        };
        let origin = Origin::without_file("machine", "trial");
        Manifest {
            clusters: vec![origin.with(self.usage.cluster())],
            groups: vec![Group::single(origin.with(spec), Some(0))],
            ..Manifest::default()
        }
    }

    /// The sites to look at, first the one that the environment's credentials are for.
    fn sites(&self, manifest: &Manifest, report: &mut Report) -> Vec<SiteManifest> {
        let mut sites = manifest.sites();
        if let Some(domain) = self.site.as_deref().map(str::trim) {
            let all = listed(sites.iter().flat_map(|site| &site.domains));
            sites.retain(|site| site.domains.contains(domain));
            if sites.is_empty() {
                let finding = Check::Manifest
                    .problem("--site", format!("there is no failure domain {domain}"));
                report.add(finding.fix(format!("the domains are: {all}")));
            }
        }
        sites
    }

    /// What the flags call for, or an identity that is read without machines.
    fn needs(&self, major_version: u32, manifest: &Manifest) -> Needs {
        let alone = (manifest.identities.first()).filter(|_| manifest.groups.is_empty());
        let fenced =
            alone.and_then(|it| self.usage.needs_of(&it.spec, major_version, manifest).ok());
        fenced.unwrap_or_else(|| self.usage.needs(major_version, manifest))
    }
}

async fn examine(
    options: &Options,
    whole: &Manifest,
    sites: &[SiteManifest],
    report: &mut Report,
) -> anyhow::Result<()> {
    if !options.files.is_empty() {
        ranges::check(whole, report);
        sites::check_arp(whole, report);
        sites::check_port(whole, report);
        identities::check_admission(whole, report);
    }
    let (mut regions, are_several) = (Vec::new(), sites.len() > 1);
    for (position, wanted) in sites.iter().enumerate() {
        let (mut own, manifest, label) = (Report::default(), &wanted.manifest, wanted.label());
        identities::check_fences(manifest, &mut own);
        if let Some(site) = reach(options, wanted, position == 0, &mut own).await {
            examine_site(options, &site, manifest, &mut own).await;
            if options.smoke && !(are_several && manifest.groups.is_empty()) {
                let is_sound = report.is_sound() && own.is_sound();
                smoke(options, &site, manifest, is_sound, &mut own).await?;
            }
            regions.push((
                label.clone(),
                wanted.region.clone().unwrap_or(site.inventory.site.clone()),
            ));
        } else {
            let message = "was not reached, so privileges, hosts and templates are not checked";
            own.add(Check::Hosts.warning("Proxmox", message));
        }
        report.append(own, are_several.then_some(&label));
    }
    sites::check_regions(&regions, report);
    Ok(())
}

async fn examine_site(options: &Options, site: &Site, manifest: &Manifest, report: &mut Report) {
    let mut needs = options.needs(site.version.major, manifest);
    resources::hosts(site, report).await;
    resources::storages(site, report).await;
    if manifest.groups.is_empty() {
        let cluster = options.usage.first_cluster(manifest);
        resources::usable_hosts(site, &cluster, report);
        resources::templates(site, &cluster, report).await;
    }
    sources::check_images(site, manifest, &mut needs, report);
    pools::check(site, manifest, options.usage.pool.as_deref(), report).await;
    vmids::check(manifest, &site.inventory, report);
    machines::check(site, manifest, &mut needs, report).await;
    uploads::check(site, manifest, &options.usage, report).await;
    privileges::check(site, &needs, report).await;
}

async fn reach(
    options: &Options,
    site: &SiteManifest,
    is_chosen: bool,
    report: &mut Report,
) -> Option<Site> {
    let credentials = sites::credentials(site, is_chosen, &options.environment);
    let settings = credentials.map_err(|it| report.add(*it)).ok()?.settings();
    let is_exported = is_chosen && options.environment.read().is_ok();
    let advice = |pins: &str| match is_exported {
        true => export_fingerprint(pins),
        false => format!("give the Secret the key fingerprint, with {pins}"),
    };
    access::reach(settings, &advice, options.clock, report).await
}

async fn smoke(
    options: &Options,
    site: &Site,
    manifest: &Manifest,
    is_sound: bool,
    report: &mut Report,
) -> anyhow::Result<()> {
    let mut groups = manifest.groups.iter();
    let Some(group) = groups.find(|group| !group.machine.spec.uses_image()) else {
        let finding = Check::Smoke.problem("not run", "there is no template to clone");
        report.add(finding.fix("name one with --template, or give a manifest that does"));
        return Ok(());
    };
    if is_sound {
        let cluster = manifest.cluster_of(group).cloned().unwrap_or_default();
        let timeout = Duration::from_secs(options.timeout);
        smoke::run(site, &group.at_its_version(), &cluster, timeout, report).await?;
    } else {
        report.add(Check::Smoke.warning("not run", "the problems above come first"));
    }
    Ok(())
}

fn role(options: &Options, manifest: &Manifest) -> Result<String, String> {
    let needs = match manifest.identities.as_slice() {
        [] => {
            let mut needs = options.usage.needs(options.pve, manifest);
            privileges::add_offline_needs(manifest, &mut needs);
            needs
        }
        [identity] => options
            .usage
            .needs_of(&identity.spec, options.pve, manifest)?,
        _ => return Err("each has a role of its own: give one at a time".into()),
    };
    Ok(match options.output {
        Output::Table => privileges::script(&needs, options.pve),
        Output::Json => format!("{:#}\n", privileges::description(&needs)),
    })
}

/// Ignores a closed pipe, so that `capve doctor | head` keeps its exit code.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn export_fingerprint(pins: &str) -> String {
    format!("run `export PROXMOX_FINGERPRINT={pins}`")
}

/// The record of a machine for which nothing has been chosen.
fn blank_record() -> Record {
    Record::new("", "", Uuid::nil())
}
