//! High availability. Proxmox 8 confines resources to hosts with groups, and 9 with rules; the
//! calls of the other version fail as `Unsupported`.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Client, Error, ErrorKind, HaName, NodeName, Result, VmId,
    client::{
        reply::{Json, Malformed, Parsed},
        request::{Request, path},
    },
};

const NODE_AFFINITY: &str = "node-affinity";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HaStatus {
    /// Hosts that HA is emptying or keeping empty.
    pub maintenance: BTreeSet<NodeName>,
    pub services: Vec<HaService>,
}

/// What the HA manager is doing with a VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaService {
    pub vmid: VmId,
    /// Such as `started`, `migrate` or `error`.
    pub state: Option<String>,
}

/// A VM that HA is told to manage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaResource {
    pub vmid: VmId,
    /// The requested state.
    pub state: String,
    pub group: Option<HaName>,
    pub comment: Option<String>,
}

/// Hosts, each with an optional priority; the highest is preferred.
pub type HaNodes = BTreeMap<NodeName, Option<u32>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaGroup {
    pub name: HaName,
    pub nodes: HaNodes,
    /// Whether members may run on these hosts only.
    pub restricted: bool,
    pub nofailback: bool,
    pub comment: Option<String>,
    /// Of all groups, as read. An update that carries it fails if any has changed since.
    pub digest: Option<String>,
}

/// A node-affinity rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaRule {
    pub name: HaName,
    pub nodes: HaNodes,
    pub vms: BTreeSet<VmId>,
    /// Kept so that an update does not drop them.
    pub containers: BTreeSet<VmId>,
    /// Whether members may run on these hosts only.
    pub strict: bool,
    pub comment: Option<String>,
    /// Of all rules, as read. An update that carries it fails if any has changed since.
    pub digest: Option<String>,
}

impl HaStatus {
    fn read(data: Json<'_>) -> Parsed<Self> {
        let mut status = Self::default();
        for row in data.items()? {
            match row.required::<String>("type")?.as_str() {
                // The mode is only in prose: `pve1 (maintenance mode, Mon Jan  1 …)`.
                "lrm" if (row.required::<String>("status")?).contains("maintenance mode") => {
                    status.maintenance.insert(row.required("node")?);
                }
                "service" => {
                    let state = row.optional("state")?;
                    let service = read_vm(row)?.map(|vmid| HaService { vmid, state });
                    status.services.extend(service);
                }
                _ => {}
            }
        }
        Ok(status)
    }
}

fn parse_id(text: &str) -> Parsed<VmId> {
    text.parse()
        .map_err(|error| Malformed(format!("HA resource: {error}")))
}

/// `None` for a container.
fn read_vm(row: Json<'_>) -> Parsed<Option<VmId>> {
    let sid: String = row.required("sid")?;
    sid.strip_prefix("vm:").map(parse_id).transpose()
}

fn read_resource(row: Json<'_>) -> Parsed<Option<HaResource>> {
    let Some(vmid) = read_vm(row)? else {
        return Ok(None);
    };
    Ok(Some(HaResource {
        vmid,
        state: row.optional("state")?.unwrap_or_else(|| "started".into()),
        group: row.optional("group")?,
        comment: row.optional("comment")?,
    }))
}

fn read_nodes(row: Json<'_>) -> Parsed<HaNodes> {
    let read = |entry: &String| match entry.split_once(':') {
        Some((node, priority)) => Some((node.parse().ok()?, Some(priority.parse().ok()?))),
        None => Some((entry.parse().ok()?, None)),
    };
    let entries: Vec<String> = row.words("nodes")?;
    let nodes: Option<HaNodes> = entries.iter().map(read).collect();
    nodes.ok_or_else(|| Malformed("nodes: expected host or host:priority".into()))
}

/// Adds what groups and rules have in common.
fn with_nodes(request: Request, nodes: &HaNodes, comment: Option<&str>) -> Result<Request> {
    if nodes.is_empty() {
        return Err(refusal(&request, "name at least one host"));
    }
    if comment.is_some_and(|text| text.len() > 4096) {
        return Err(refusal(&request, "keep the comment within 4096 bytes"));
    }
    let entries = nodes.iter().map(|(node, priority)| match priority {
        Some(priority) => format!("{node}:{priority}"),
        None => node.to_string(),
    });
    let entries = entries.collect::<Vec<_>>().join(",");
    Ok(request.with("nodes", entries).maybe("comment", comment))
}

fn refusal(request: &Request, problem: &str) -> Error {
    Error::new(request.call, ErrorKind::Invalid, problem)
}

impl HaGroup {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            name: row.required("group")?,
            nodes: read_nodes(row)?,
            restricted: row.flag("restricted")?,
            nofailback: row.flag("nofailback")?,
            comment: row.optional("comment")?,
            digest: row.optional("digest")?,
        })
    }

    fn fill(&self, request: Request) -> Result<Request> {
        Ok(with_nodes(request, &self.nodes, self.comment.as_deref())?
            .flag("restricted", self.restricted)
            .flag("nofailback", self.nofailback))
    }
}

impl HaRule {
    fn read(row: Json<'_>) -> Parsed<Self> {
        let members: Vec<String> = row.words("resources")?;
        let ids = |prefix: &str| {
            let ids = members.iter().filter_map(|sid| sid.strip_prefix(prefix));
            ids.map(parse_id).collect::<Parsed<_>>()
        };
        Ok(Self {
            name: row.required("rule")?,
            nodes: read_nodes(row)?,
            vms: ids("vm:")?,
            containers: ids("ct:")?,
            strict: row.flag("strict")?,
            comment: row.optional("comment")?,
            digest: row.optional("digest")?,
        })
    }

    fn fill(&self, request: Request) -> Result<Request> {
        let vms = self.vms.iter().map(|id| format!("vm:{id}"));
        let containers = self.containers.iter().map(|id| format!("ct:{id}"));
        let members: Vec<String> = vms.chain(containers).collect();
        if members.is_empty() {
            return Err(refusal(&request, "name at least one VM"));
        }
        Ok(with_nodes(request, &self.nodes, self.comment.as_deref())?
            .with("type", NODE_AFFINITY)
            .with("resources", members.join(","))
            .flag("strict", self.strict))
    }
}

impl Client {
    async fn change_ha(&self, request: Request) -> Result<()> {
        self.call(request, |_| Ok(())).await
    }

    pub async fn ha_status(&self) -> Result<HaStatus> {
        let request = Request::get("ha_status", path!["cluster", "ha", "status", "current"]);
        self.call(request, |r| HaStatus::read(r.data())).await
    }

    /// The VMs among the resources.
    pub async fn ha_resources(&self) -> Result<Vec<HaResource>> {
        let request = Request::get("ha_resources", path!["cluster", "ha", "resources"]);
        let rows = self.call(request, |r| r.data().rows(read_resource)).await?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// The IDs of all resources, containers included.
    pub async fn ha_guests(&self) -> Result<BTreeSet<VmId>> {
        let request = Request::get("ha_guests", path!["cluster", "ha", "resources"]);
        let read_id = |row: Json<'_>| {
            let sid: String = row.required("sid")?;
            parse_id(sid.rsplit(':').next().unwrap_or_default())
        };
        let ids = self.call(request, |r| r.data().rows(read_id)).await?;
        Ok(ids.into_iter().collect())
    }

    /// HA then starts the VM if it is stopped. `group` is for Proxmox 8.
    pub async fn add_ha_resource(
        &self,
        vmid: VmId,
        group: Option<&HaName>,
        max_restart: Option<u32>,
        max_relocate: Option<u32>,
    ) -> Result<()> {
        let request = Request::post("add_ha_resource", path!["cluster", "ha", "resources"])
            .with("sid", format!("vm:{vmid}"))
            .maybe("group", group)
            .maybe("max_restart", max_restart)
            .maybe("max_relocate", max_relocate);
        self.change_ha(request).await
    }

    /// Moves a resource to another group, on Proxmox 8.
    pub async fn set_ha_resource_group(&self, vmid: VmId, group: &HaName) -> Result<()> {
        let path = path!["cluster", "ha", "resources", format!("vm:{vmid}")];
        self.change_ha(Request::put("set_ha_resource_group", path).with("group", group))
            .await
    }

    pub async fn remove_ha_resource(&self, vmid: VmId) -> Result<()> {
        let path = path!["cluster", "ha", "resources", format!("vm:{vmid}")];
        self.change_ha(Request::delete("remove_ha_resource", path))
            .await
    }

    pub async fn ha_groups(&self) -> Result<Vec<HaGroup>> {
        let request = Request::get("ha_groups", path!["cluster", "ha", "groups"]);
        self.call(request, |r| r.data().rows(HaGroup::read)).await
    }

    pub async fn create_ha_group(&self, group: &HaGroup) -> Result<()> {
        let request = Request::post("create_ha_group", path!["cluster", "ha", "groups"]);
        self.change_ha(group.fill(request.with("group", &group.name))?)
            .await
    }

    pub async fn update_ha_group(&self, group: &HaGroup) -> Result<()> {
        let path = path!["cluster", "ha", "groups", group.name];
        let request = Request::put("update_ha_group", path).maybe("digest", group.digest.as_ref());
        self.change_ha(group.fill(request)?).await
    }

    pub async fn delete_ha_group(&self, name: &HaName) -> Result<()> {
        let path = path!["cluster", "ha", "groups", name];
        self.change_ha(Request::delete("delete_ha_group", path))
            .await
    }

    /// The node-affinity rules.
    pub async fn ha_rules(&self) -> Result<Vec<HaRule>> {
        let request = Request::get("ha_rules", path!["cluster", "ha", "rules"]);
        self.call(request.with("type", NODE_AFFINITY), |r| {
            r.data().rows(HaRule::read)
        })
        .await
    }

    /// Every member must already be an HA resource.
    pub async fn create_ha_rule(&self, rule: &HaRule) -> Result<()> {
        let request = Request::post("create_ha_rule", path!["cluster", "ha", "rules"]);
        self.change_ha(rule.fill(request.with("rule", &rule.name))?)
            .await
    }

    pub async fn update_ha_rule(&self, rule: &HaRule) -> Result<()> {
        let path = path!["cluster", "ha", "rules", rule.name];
        let request = Request::put("update_ha_rule", path).maybe("digest", rule.digest.as_ref());
        self.change_ha(rule.fill(request)?).await
    }

    pub async fn delete_ha_rule(&self, name: &HaName) -> Result<()> {
        let path = path!["cluster", "ha", "rules", name];
        self.change_ha(Request::delete("delete_ha_rule", path))
            .await
    }
}
