//! The firewall of a VM, and the datacenter's that it rests on.
//!
//! These calls go by VMID alone, and work even if no guest has it.

use crate::{
    Client, DatacenterFirewall, FirewallEdit, FirewallOptions, FirewallRule, IpSet, IpSetEntry,
    NodeName, Result, VmId,
    client::{FromJson, Json, Parsed, Request, path},
};

impl FromJson for FirewallOptions {
    fn read(data: Json<'_>) -> Parsed<Self> {
        let options = data.entries()?.filter(|(name, _)| *name != "digest");
        let values = options.map(|(name, value)| Ok((name.to_owned(), value.parse()?)));
        Ok(Self {
            values: values.collect::<Parsed<_>>()?,
            digest: data.required("digest")?,
        })
    }
}

impl FromJson for FirewallRule {
    fn read(row: Json<'_>) -> Parsed<Self> {
        let is_group = row.optional::<String>("type")?.as_deref() == Some("group");
        Ok(Self {
            position: row.required("pos")?,
            group: row.optional("action")?.filter(|_| is_group),
            is_enabled: row.or_default::<u64>("enable")? > 0,
            comment: row.optional("comment")?,
            digest: row.required("digest")?,
        })
    }
}

impl FromJson for IpSet {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            name: row.required("name")?,
            comment: row.optional("comment")?,
            entries: Vec::new(),
        })
    }
}

impl FromJson for IpSetEntry {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            cidr: row.required("cidr")?,
            comment: row.optional("comment")?,
        })
    }
}

fn below(node: &NodeName, vmid: VmId, rest: Vec<String>) -> Vec<String> {
    [path!["nodes", node, "qemu", vmid, "firewall"], rest].concat()
}

impl Client {
    pub async fn datacenter_firewall(&self) -> Result<DatacenterFirewall> {
        let get =
            |part: &str| Request::get("datacenter_firewall", path!["cluster", "firewall", part]);
        // It may hold the time at which it was turned on.
        let enable = self.call(get("options"), |r| r.data().or_default::<u64>("enable"));
        let is_enabled = enable.await? > 0;
        let groups = self.call(get("groups"), |r| {
            r.data().rows(|row| row.required::<String>("group"))
        });
        Ok(DatacenterFirewall {
            is_enabled,
            security_groups: groups.await?.into_iter().collect(),
        })
    }

    pub async fn firewall_options(&self, node: &NodeName, vmid: VmId) -> Result<FirewallOptions> {
        let path = below(node, vmid, path!["options"]);
        self.fetch(Request::get("firewall_options", path)).await
    }

    /// First to last.
    pub async fn firewall_rules(&self, node: &NodeName, vmid: VmId) -> Result<Vec<FirewallRule>> {
        let path = below(node, vmid, path!["rules"]);
        self.fetch(Request::get("firewall_rules", path)).await
    }

    /// Each with its entries.
    pub async fn ip_sets(&self, node: &NodeName, vmid: VmId) -> Result<Vec<IpSet>> {
        let get = |rest| Request::get("ip_sets", below(node, vmid, rest));
        let mut sets: Vec<IpSet> = self.fetch(get(path!["ipset"])).await?;
        for set in &mut sets {
            set.entries = self.fetch(get(path!["ipset", set.name])).await?;
        }
        Ok(sets)
    }

    pub async fn edit_firewall(
        &self,
        node: &NodeName,
        vmid: VmId,
        edit: &FirewallEdit,
    ) -> Result<()> {
        const CALL: &str = "edit_firewall";
        let [post, put, delete] = [Request::post, Request::put, Request::delete]
            .map(|method| move |rest| method(CALL, below(node, vmid, rest)));
        let request = match edit {
            FirewallEdit::SetOptions { values, digest } => (values.iter()).fold(
                put(path!["options"]).with("digest", digest),
                |request, (name, value)| request.with(name, value),
            ),
            FirewallEdit::AddGroup { group, comment } => post(path!["rules"])
                .with("type", "group")
                .with("action", group)
                .flag("enable", true)
                .with("comment", comment),
            FirewallEdit::MoveRule {
                position,
                before,
                digest,
            } => put(path!["rules", position])
                .with("moveto", before)
                .with("digest", digest),
            FirewallEdit::RemoveRule { position, digest } => {
                delete(path!["rules", position]).with("digest", digest)
            }
            FirewallEdit::AddSet { name, comment } => post(path!["ipset"])
                .with("name", name)
                .with("comment", comment),
            FirewallEdit::RenameSet { from, to } => {
                post(path!["ipset"]).with("name", to).with("rename", from)
            }
            FirewallEdit::RemoveSet { name } => delete(path!["ipset", name]).flag("force", true),
            FirewallEdit::AddEntry { set, cidr, comment } => post(path!["ipset", set])
                .with("cidr", cidr)
                .with("comment", comment),
            FirewallEdit::RemoveEntry { set, cidr } => delete(path!["ipset", set, cidr]),
        };
        self.fetch(request).await
    }
}
