//! Privileges as `pveum` commands: those that a token lacks, and a whole user for capve.

use std::collections::{BTreeMap, BTreeSet};

use capve_api::{ProxmoxClusterSpec, ProxmoxIdentity, ProxmoxMachineSpec};
use capve_plan::fence::Fence;
use capve_plan::privileges::{Need, Needs, STOCK_STORAGE};
use capve_plan::{Reason, VmSpec};
use capve_proxmox::{Permissions, PoolId};
use clap::ValueEnum;
use futures::future::join_all;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::access::Site;
use super::manifest::Manifest;
use super::pools;
use super::report::{Check, Report, listed, quoted};

const USER: &str = "capve@pve";
const TOKEN: &str = "capve";
const SUPERUSER: &str = "root@pam";

/// What needs privileges beyond those of every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Feature {
    /// Draining a host, rebalancing, and clones on other hosts than that of a template on local storage
    Migration,
    /// ProxmoxImages
    Images,
    /// The guest agent, which reports DHCP addresses and why a Node is late
    Agent,
    /// Proxmox HA
    Ha,
    /// PCI devices
    Pci,
}

// The flags that say what machines will use, for when no manifest does.
#[derive(Debug, clap::Args)]
pub struct Usage {
    /// Also take the privileges for these, whatever the manifest says
    #[arg(long, value_name = "FEATURE", value_delimiter = ',')]
    with: Vec<Feature>,

    /// The resource pool that the VMs join
    #[arg(long, value_name = "POOL", conflicts_with = "files")]
    pub pool: Option<String>,

    /// The resource pool whose members are all that may be cloned
    #[arg(long, value_name = "POOL", value_parser = pool_name)]
    template_pool: Option<String>,

    /// The Proxmox user that is capve's alone, such as team-a@pve [default: capve@pve]
    #[arg(long, value_name = "USER", value_parser = user_name)]
    user: Option<String>,

    /// The storage for seeds and downloads, if no ProxmoxCluster is read [default: any; in a role, local]
    #[arg(long, value_name = "STORAGE")]
    seed_storage: Option<String>,
}

fn pool_name(text: &str) -> Result<String, String> {
    let pool = PoolId::new(text.trim()).map_err(|error| error.to_string())?;
    Ok(pool.as_str().into())
}

fn user_name(text: &str) -> Result<String, &'static str> {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && (word.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let user = text.trim();
    match user.split_once('@') {
        _ if user == SUPERUSER => Err("root cannot be confined: name a new user"),
        Some((name, realm)) if is_word(name) && is_word(realm) && user.len() <= 64 => {
            Ok(user.into())
        }
        _ => Err("write it like team-a@pve, with at most 64 letters, digits, '-', '_' and '.'"),
    }
}

fn user_of(needs: &Needs) -> &str {
    needs.user.as_deref().unwrap_or(USER)
}

impl Usage {
    pub fn cluster(&self) -> ProxmoxClusterSpec {
        ProxmoxClusterSpec {
            seed_storage: self.seed_storage.clone(),
            ..Default::default()
        }
    }

    /// The cluster to check against when the manifest has no machines.
    pub fn first_cluster(&self, manifest: &Manifest) -> ProxmoxClusterSpec {
        (manifest.clusters.first()).map_or_else(|| self.cluster(), |first| first.spec.clone())
    }

    pub fn machine(&self) -> ProxmoxMachineSpec {
        ProxmoxMachineSpec {
            pool: self.pool.clone(),
            ..Default::default()
        }
    }

    /// The privileges for all that `identity` allows, and no more than the flags and machines add.
    pub fn needs_of(
        &self,
        identity: &ProxmoxIdentity,
        major_version: u32,
        manifest: &Manifest,
    ) -> Result<Needs, String> {
        let (fence, name) = (
            &identity.spec,
            identity.metadata.name.as_deref().unwrap_or_default(),
        );
        let mut needs = Needs::new(major_version);
        let own = || {
            user_name(&format!("{name}@pve"))
                .map_err(|_| "its name is too long for a user: pass --user")
        };
        needs.user = Some(self.user.clone().map_or_else(own, Ok)?);
        // Proxmox cannot grant by name or tag, but it can by pool.
        if fence.template_ids().is_none() {
            needs.clone_only_from(
                &self
                    .template_pool
                    .clone()
                    .unwrap_or(format!("{name}-templates")),
            );
        }
        let files = (self.first_cluster(manifest).seed_storage).or(self.seed_storage.clone());
        let files = files.as_deref().map_or(STOCK_STORAGE, str::trim);
        if let Err(problem) = Fence::of(identity).storage(files) {
            return Err(format!(
                "seeds have no storage, as {}, and name it with --seed-storage",
                problem.message
            ));
        }
        needs.identity(fence, files);
        let (pool, cluster) = (fence.pool.as_deref().map(str::trim), self.cluster());
        let any = |uses: fn(&VmSpec) -> bool| {
            manifest.groups.iter().any(|it| uses(&it.desired(&cluster)))
        };
        if self.with.contains(&Feature::Ha) || any(|it| it.spec.high_availability.is_some()) {
            needs.high_availability();
        }
        if self.with.contains(&Feature::Agent) || any(|it| it.uses_dhcp()) {
            needs.agent(pool);
        }
        if self.with.contains(&Feature::Agent) {
            needs.agent_files(pool);
        }
        if self.with.contains(&Feature::Pci) && fence.pci_mappings.is_none() {
            needs.pci(None);
        }
        Ok(needs)
    }

    /// The privileges that the flags call for. If the manifest has no machines, those of a plain
    /// machine too.
    pub fn needs(&self, major_version: u32, manifest: &Manifest) -> Needs {
        let mut needs = Needs::new(major_version);
        needs.user.clone_from(&self.user);
        if let Some(pool) = &self.template_pool {
            needs.clone_only_from(pool);
        }
        let (cluster, any) = (self.first_cluster(manifest), self.machine());
        let mut specs = Vec::from_iter(manifest.groups.iter().map(|group| &group.machine.spec));
        if specs.is_empty() {
            needs.machine(&VmSpec::new("", &any, &cluster), &[]);
            specs.push(&any);
        }
        for spec in specs {
            let pool = VmSpec::new("", spec, &cluster).pool();
            for feature in &self.with {
                match feature {
                    Feature::Migration => needs.migration(pool, None),
                    Feature::Images => {
                        needs.downloads(self.seed_storage.as_deref());
                        needs.making_templates();
                    }
                    Feature::Agent => {
                        needs.agent(pool);
                        needs.agent_files(pool);
                    }
                    Feature::Ha => needs.high_availability(),
                    Feature::Pci => needs.pci(None),
                }
            }
        }
        needs
    }
}

/// Adds the privileges that the manifest may need, as far as can be told without a connection.
pub fn add_offline_needs(manifest: &Manifest, needs: &mut Needs) {
    let none = ProxmoxClusterSpec::default();
    for group in &manifest.groups {
        let cluster = manifest.cluster_of(group).unwrap_or(&none);
        let desired = VmSpec::new(&group.name, &group.machine.spec, cluster);
        needs.machine(&desired, &[]);
        let may_migrate = !desired.spec.uses_image()
            && desired
                .allowed_hosts(None)
                .is_ok_and(|hosts| !hosts.is_empty());
        if desired.spec.is_full_clone() && may_migrate {
            needs.migration(desired.pool(), None);
        }
    }
    for image in &manifest.images {
        needs.image(&image.spec, None);
    }
}

pub async fn check(site: &Site, needs: &Needs, report: &mut Report) {
    // The list of all permissions omits paths on which the token has none, so ask for each path.
    let mut permissions = site.permissions.clone();
    let paths = needs.paths().into_iter();
    let asked = paths.map(|path| site.connection.client.permissions(Some(path)));
    for exact in join_all(asked).await.into_iter().flatten() {
        permissions.0.extend(exact.0);
    }

    let mut unmet: BTreeMap<&str, Vec<&Need>> = BTreeMap::new();
    for need in needs.unmet(&permissions) {
        unmet.entry(&need.path).or_default().push(need);
    }
    if unmet.is_empty() {
        report.add(Check::Privileges.ok(&site.token, "has all that is needed"));
    }
    if let Some(pool) = needs.template_pool()
        && permissions.allows("/vms/any", "VM.Clone")
    {
        let message = format!("the token may clone every guest, not only those in the pool {pool}");
        let fix = "take VM.Clone out of the roles that it has on /vms and on /";
        report.add(Check::Privileges.warning("/vms", message).fix(fix));
    }
    let user = site.token.rsplit_once('!').map_or("", |(user, _)| user);
    let token = format!("--tokens {}", quoted(&site.token));
    // An ACL entry replaces what a user inherits, and the token does not show what that is. So the
    // fix names the user only if it is capve's own.
    let (holders, caveat) = match user {
        _ if user == user_of(needs) => (format!("--users {user} {token}"), String::new()),
        SUPERUSER => (token, String::new()),
        _ => (
            token,
            format!(
                "; a token has no more than its user, so if {user} lacks this too, \
                 add it to a role that the user has there"
            ),
        ),
    };
    for (path, lacking) in unmet {
        let outside = template_outside_pool(&lacking, &permissions)
            .or_else(|| machines_outside_pool(&lacking, &permissions));
        let lacking = lacking
            .iter()
            .map(|need| format!("{} (to {})", need.privilege, need.purpose));
        let message = format!("the token lacks {} on {path}{caveat}", listed(lacking));
        let privileges = needs.remedy(path, &permissions);
        // `role add` refuses a name that is taken, so each different fix gets its own.
        let digest = hex::encode(Sha256::digest(format!("{path} {holders} {privileges:?}")));
        let fix = grant_commands(
            needs,
            &format!("capve-{digest:.8}"),
            path,
            &privileges,
            &holders,
        )
        .join(" && ");
        let finding = Check::Privileges
            .problem(path, message)
            .fix(outside.unwrap_or(fix));
        report.add(finding.reason(Reason::MissingPrivilege));
    }
}

/// For a token that clones from a pool, the command that puts the template there.
fn template_outside_pool(lacking: &[&Need], permissions: &Permissions) -> Option<String> {
    let [need] = lacking else { return None };
    let vmid = (need.path.strip_prefix("/vms/")).filter(|_| need.privilege == "VM.Clone")?;
    // A pool in which the token may also create VMs holds machines, not templates.
    let pool = permissions.0.iter().find_map(|(path, held)| {
        let only_clones = held.contains_key("VM.Clone") && !held.contains_key("VM.Allocate");
        path.strip_prefix("/pool/").filter(|_| only_clones)
    })?;
    Some(format!("pveum pool modify {} --vms {vmid}", quoted(pool)))
}

/// A token that makes VMs only in a pool is confined on purpose, and a grant on `/vms` would end that.
fn machines_outside_pool(lacking: &[&Need], permissions: &Permissions) -> Option<String> {
    (lacking.iter()).find(|need| need.path == "/vms" && need.privilege == "VM.Allocate")?;
    let pool = permissions.0.iter().find_map(|(path, held)| {
        let makes_vms = held.contains_key("VM.Allocate") && held.contains_key("VM.PowerMgmt");
        path.strip_prefix("/pool/").filter(|_| makes_vms)
    })?;
    Some(format!(
        "the token is confined to the pool {pool}: give the machines `pool: {pool}`, or without a manifest pass --pool {}",
        quoted(pool)
    ))
}

/// The commands that make capve's user, pools and token.
pub fn commands(needs: &Needs) -> Vec<String> {
    let user = user_of(needs);
    // The script adds to existing roles, so users that shared one would gain each other's privileges.
    let prefix = match user {
        USER => "capve".into(),
        _ => format!("capve.{}", user.replace('@', "..")),
    };
    let mut commands = vec![format!("pveum user add {user}")];
    commands.extend(needs.pools().into_iter().map(pools::add_command));
    for (path, privileges) in needs.grants() {
        let is_special = |c: char| !c.is_ascii_alphanumeric() && !"._".contains(c);
        let role = match path.as_str() {
            "/" => format!("{prefix}-root"),
            _ => format!("{prefix}{}", path.replace(is_special, "-")),
        };
        let [add, grant] =
            grant_commands(needs, &role, &path, &privileges, &format!("--users {user}"));
        // An earlier script may have made the role, with fewer privileges.
        let widen = add.replacen("role add", "role modify", 1);
        commands.extend([format!("{add} || {widen} --append 1"), grant]);
    }
    commands.push(format!("pveum user token add {user} {TOKEN} --privsep 0"));
    commands
}

pub fn script(needs: &Needs, major_version: u32) -> String {
    let user = user_of(needs);
    let templates = needs.template_pool().map(|pool| {
        format!(
            "# Add each template with `pveum pool modify {pool} --vms VMID`. Unless it is under a ProxmoxIdentity, give a ProxmoxImage `pool: {pool}`.\n"
        )
    });
    format!(
        "# Run as root on one host of Proxmox VE {major_version}. The last command shows the token's secret.\n\
         {}\n{}\
         # Then: export PROXMOX_TOKEN='{user}!{TOKEN}' PROXMOX_SECRET=<the secret>\n",
        commands(needs).join("\n"),
        templates.unwrap_or_default()
    )
}

pub fn description(needs: &Needs) -> Value {
    json!({"token": format!("{}!{TOKEN}", user_of(needs)), "grants": needs.grants(), "commands": commands(needs)})
}

fn grant_commands(
    needs: &Needs,
    role: &str,
    path: &str,
    privileges: &BTreeSet<&str>,
    holders: &str,
) -> [String; 2] {
    let privileges = quoted(&Vec::from_iter(privileges.iter().copied()).join(","));
    let propagate = if needs.propagates(path) {
        ""
    } else {
        " --propagate 0"
    };
    let path = quoted(path);
    [
        format!("pveum role add {role} --privs {privileges}"),
        format!("pveum acl modify {path} --roles {role} {holders}{propagate}"),
    ]
}
