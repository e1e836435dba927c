//! High availability. Proxmox 8 confines resources to hosts with groups, and 9 with rules; the
//! calls of the other version fail as `Unsupported`.

use std::collections::BTreeSet;

use crate::{
    Client, Error, ErrorKind, HaGroup, HaName, HaNodes, HaResource, HaRule, HaSeparation,
    HaService, HaStatus, Result, VmId,
    client::{FromJson, Json, Malformed, Parsed, Request, path},
};

const NODE_AFFINITY: &str = "node-affinity";
const RESOURCE_AFFINITY: &str = "resource-affinity";

impl FromJson for HaStatus {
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
        max_restart: row.optional("max_restart")?,
        max_relocate: row.optional("max_relocate")?,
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

impl FromJson for HaGroup {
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
}

fn with_group(request: Request, group: &HaGroup) -> Result<Request> {
    Ok(with_nodes(request, &group.nodes, group.comment.as_deref())?
        .flag("restricted", group.restricted)
        .flag("nofailback", group.nofailback))
}

fn read_members(row: Json<'_>, prefix: &str) -> Parsed<BTreeSet<VmId>> {
    let members: Vec<String> = row.words("resources")?;
    let ids = members.iter().filter_map(|sid| sid.strip_prefix(prefix));
    ids.map(parse_id).collect()
}

/// `None` for a rule that keeps its members together.
fn read_separation(row: Json<'_>) -> Parsed<Option<HaSeparation>> {
    let rule = HaSeparation {
        name: row.required("rule")?,
        vms: read_members(row, "vm:")?,
        digest: row.optional("digest")?,
    };
    Ok((row.required::<String>("affinity")? == "negative").then_some(rule))
}

impl FromJson for HaRule {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            name: row.required("rule")?,
            nodes: read_nodes(row)?,
            vms: read_members(row, "vm:")?,
            containers: read_members(row, "ct:")?,
            strict: row.flag("strict")?,
            comment: row.optional("comment")?,
            digest: row.optional("digest")?,
        })
    }
}

fn with_rule(request: Request, rule: &HaRule) -> Result<Request> {
    let vms = rule.vms.iter().map(|id| format!("vm:{id}"));
    let containers = rule.containers.iter().map(|id| format!("ct:{id}"));
    let members: Vec<String> = vms.chain(containers).collect();
    if members.is_empty() {
        return Err(refusal(&request, "name at least one VM"));
    }
    Ok(with_nodes(request, &rule.nodes, rule.comment.as_deref())?
        .with("type", NODE_AFFINITY)
        .with("resources", members.join(","))
        .flag("strict", rule.strict))
}

impl Client {
    pub async fn ha_status(&self) -> Result<HaStatus> {
        let request = Request::get("ha_status", path!["cluster", "ha", "status", "current"]);
        self.fetch(request).await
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
        self.fetch(request).await
    }

    pub async fn set_ha_limits(
        &self,
        vmid: VmId,
        max_restart: u32,
        max_relocate: u32,
    ) -> Result<()> {
        let path = path!["cluster", "ha", "resources", format!("vm:{vmid}")];
        let request = Request::put("set_ha_limits", path)
            .with("max_restart", max_restart)
            .with("max_relocate", max_relocate);
        self.fetch(request).await
    }

    /// Moves a resource to another group, on Proxmox 8.
    pub async fn set_ha_resource_group(&self, vmid: VmId, group: &HaName) -> Result<()> {
        let path = path!["cluster", "ha", "resources", format!("vm:{vmid}")];
        self.fetch(Request::put("set_ha_resource_group", path).with("group", group))
            .await
    }

    pub async fn remove_ha_resource(&self, vmid: VmId) -> Result<()> {
        let path = path!["cluster", "ha", "resources", format!("vm:{vmid}")];
        self.fetch(Request::delete("remove_ha_resource", path))
            .await
    }

    pub async fn ha_groups(&self) -> Result<Vec<HaGroup>> {
        let request = Request::get("ha_groups", path!["cluster", "ha", "groups"]);
        self.fetch(request).await
    }

    pub async fn create_ha_group(&self, group: &HaGroup) -> Result<()> {
        let request = Request::post("create_ha_group", path!["cluster", "ha", "groups"]);
        self.fetch(with_group(request.with("group", &group.name), group)?)
            .await
    }

    pub async fn update_ha_group(&self, group: &HaGroup) -> Result<()> {
        let path = path!["cluster", "ha", "groups", group.name];
        let request = Request::put("update_ha_group", path).maybe("digest", group.digest.as_ref());
        self.fetch(with_group(request, group)?).await
    }

    pub async fn delete_ha_group(&self, name: &HaName) -> Result<()> {
        let path = path!["cluster", "ha", "groups", name];
        self.fetch(Request::delete("delete_ha_group", path)).await
    }

    /// The node-affinity rules.
    pub async fn ha_rules(&self) -> Result<Vec<HaRule>> {
        let request = Request::get("ha_rules", path!["cluster", "ha", "rules"]);
        self.fetch(request.with("type", NODE_AFFINITY)).await
    }

    /// Every member must already be an HA resource.
    pub async fn create_ha_rule(&self, rule: &HaRule) -> Result<()> {
        let request = Request::post("create_ha_rule", path!["cluster", "ha", "rules"]);
        self.fetch(with_rule(request.with("rule", &rule.name), rule)?)
            .await
    }

    pub async fn update_ha_rule(&self, rule: &HaRule) -> Result<()> {
        let path = path!["cluster", "ha", "rules", rule.name];
        let request = Request::put("update_ha_rule", path).maybe("digest", rule.digest.as_ref());
        self.fetch(with_rule(request, rule)?).await
    }

    pub async fn ha_separation_rules(&self) -> Result<Vec<HaSeparation>> {
        let request = Request::get("ha_separation_rules", path!["cluster", "ha", "rules"]);
        let request = request.with("type", RESOURCE_AFFINITY);
        let rows = self.call(request, |r| r.data().rows(read_separation));
        Ok(rows.await?.into_iter().flatten().collect())
    }

    /// Updates a rule that has a digest, and otherwise creates it. It needs two HA resources or more.
    pub async fn write_ha_separation_rule(&self, rule: &HaSeparation) -> Result<()> {
        const CALL: &str = "write_ha_separation_rule";
        let request = match &rule.digest {
            Some(digest) => Request::put(CALL, path!["cluster", "ha", "rules", rule.name])
                .with("digest", digest),
            None => Request::post(CALL, path!["cluster", "ha", "rules"]).with("rule", &rule.name),
        };
        let members = Vec::from_iter(rule.vms.iter().map(|id| format!("vm:{id}")));
        let request = request
            .with("type", RESOURCE_AFFINITY)
            .with("affinity", "negative")
            .with("resources", members.join(","));
        self.fetch(request).await
    }

    pub async fn delete_ha_rule(&self, name: &HaName) -> Result<()> {
        let path = path!["cluster", "ha", "rules", name];
        self.fetch(Request::delete("delete_ha_rule", path)).await
    }
}
