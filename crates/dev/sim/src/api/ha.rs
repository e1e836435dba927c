//! The HA configuration: resources, and groups (release 8) or rules (release 9).
//!
//! All three are sections of named entries, and share their handlers.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::route::{Route, delete, get, post, put};
use super::{Call, digest, ha_manager};
use crate::error::{ensure, error};
use crate::grammar::split_list;
use crate::grammar::types::Type::{self, Bool, OneOf, Text};
use crate::grammar::types::{CONFIG_ID, COUNT, MISSING, TEXT};
use crate::model::World;
use crate::{Error, HaSection, Result, Version};

use Kind::{Group, Resource, Rule};

const SID: Type = Type::Format(
    "value does not look like a valid resource ID",
    "((vm|ct):)?[0-9]+",
);
const NODES: Type = Type::List(&Type::Format(
    "unable to parse node '{}'",
    "[a-zA-Z0-9][a-zA-Z0-9-]*(:[0-9]+)?",
));
const STATE: Type = OneOf("started|stopped|enabled|disabled|ignored");
const RULE_TYPE: Type = OneOf("node-affinity|resource-affinity");
const AFFINITY: Type = OneOf("positive|negative");
const NUMBERS: &str = "disable failback max_relocate max_restart nofailback restricted strict";

pub fn routes() -> Vec<Route> {
    let reads = [
        get("/cluster/ha/resources", |c, w| Resource.list(c, w))
            .takes(&[("type?", OneOf("ct|vm"))]),
        get("/cluster/ha/resources/{sid}", |c, w| Resource.read(c, w)),
        get("/cluster/ha/groups", |c, w| Group.list(c, w)),
        get("/cluster/ha/groups/{group}", |c, w| Group.read(c, w)),
        get("/cluster/ha/rules", |c, w| Rule.list(c, w))
            .since_9()
            .takes(&[("resource?", TEXT), ("type?", RULE_TYPE)]),
        get("/cluster/ha/rules/{rule}", |c, w| Rule.read(c, w)).since_9(),
    ];
    let writes = [
        post("/cluster/ha/resources", |c, w| Resource.create(c, w))
            .takes_since_9(&[("failback?", Bool)])
            .takes(&[
                ("sid", SID),
                ("comment?", Text(4096)),
                ("group?", CONFIG_ID),
                ("max_relocate?", COUNT),
                ("max_restart?", COUNT),
                ("state?", STATE),
                ("type?", OneOf("ct|vm")),
            ]),
        put("/cluster/ha/resources/{sid}", |c, w| Resource.update(c, w))
            .takes_since_9(&[("failback?", Bool)])
            .takes(&[
                ("comment?", Text(4096)),
                ("delete?", TEXT),
                ("digest?", Text(64)),
                ("group?", CONFIG_ID),
                ("max_relocate?", COUNT),
                ("max_restart?", COUNT),
                ("state?", STATE),
            ]),
        delete("/cluster/ha/resources/{sid}", |c, w| Resource.remove(c, w))
            .takes_since_9(&[("purge?", Bool)]),
        post("/cluster/ha/groups", |c, w| Group.create(c, w)).takes(&[
            ("group", CONFIG_ID),
            ("nodes", NODES),
            ("comment?", Text(4096)),
            ("nofailback?", Bool),
            ("restricted?", Bool),
            ("type?", OneOf("group")),
        ]),
        put("/cluster/ha/groups/{group}", |c, w| Group.update(c, w)).takes(&[
            ("comment?", Text(4096)),
            ("delete?", TEXT),
            ("digest?", Text(64)),
            ("nodes?", NODES),
            ("nofailback?", Bool),
            ("restricted?", Bool),
        ]),
        delete("/cluster/ha/groups/{group}", |c, w| Group.remove(c, w)),
        post("/cluster/ha/rules", |c, w| Rule.create(c, w))
            .since_9()
            .takes(&[
                ("rule", CONFIG_ID),
                ("type", RULE_TYPE),
                ("resources", Type::List(&SID)),
                ("affinity?", AFFINITY),
                ("comment?", Text(4096)),
                ("disable?", Bool),
                ("nodes?", NODES),
                ("strict?", Bool),
            ]),
        put("/cluster/ha/rules/{rule}", |c, w| Rule.update(c, w))
            .since_9()
            .takes(&[
                ("type", RULE_TYPE),
                ("affinity?", AFFINITY),
                ("comment?", Text(4096)),
                ("delete?", TEXT),
                ("digest?", Text(64)),
                ("disable?", Bool),
                ("nodes?", NODES),
                ("resources?", Type::List(&SID)),
                ("strict?", Bool),
            ]),
        delete("/cluster/ha/rules/{rule}", |c, w| Rule.remove(c, w)).since_9(),
    ];
    let reads = reads.map(|route| route.needs("/", &["Sys.Audit"]));
    reads
        .into_iter()
        .chain(writes.map(|route| route.needs("/", &["Sys.Console"])))
        .collect()
}

type Entry = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Resource,
    Group,
    Rule,
}

fn list_of<'a>(entry: &'a Entry, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    split_list(entry.get(key).map_or("", String::as_str))
}

fn has_groups(world: &World) -> bool {
    world.version == Version::Pve8 || !world.ha.groups.is_empty()
}

fn vmid_of(sid: &str) -> u32 {
    let digits = sid.rsplit(':').next().unwrap_or_default();
    digits.parse().unwrap_or_default()
}

impl Kind {
    fn key(self) -> &'static str {
        match self {
            Resource => "sid",
            Group => "group",
            Rule => "rule",
        }
    }

    fn id(self, call: &Call) -> String {
        match call.text(self.key()) {
            id if self == Resource && !id.contains(':') => format!("vm:{id}"),
            id => id.into(),
        }
    }

    /// Release 9 has groups for as long as any is left from release 8, and no new rules until then.
    fn check_usable(self, world: &World, verb: &str) -> Result<()> {
        match (self, verb) {
            (Group, _) => ensure!(
                has_groups(world),
                "cannot {verb} {}: ha groups have been migrated to rules",
                if verb == "index" { "groups" } else { "group" }
            ),
            (Rule, "create" | "update") => ensure!(
                !has_groups(world),
                "cannot {verb} ha rule: ha groups have not been migrated yet"
            ),
            _ => {}
        }
        Ok(())
    }

    fn section(self, world: &World) -> &HaSection {
        match self {
            Resource => &world.ha.resources,
            Group => &world.ha.groups,
            Rule => &world.ha.rules,
        }
    }

    fn section_mut(self, world: &mut World) -> &mut HaSection {
        match self {
            Resource => &mut world.ha.resources,
            Group => &mut world.ha.groups,
            Rule => &mut world.ha.rules,
        }
    }

    fn entry<'a>(self, world: &'a World, id: &str) -> Result<&'a Entry> {
        self.section(world).get(id).ok_or_else(|| match self {
            Resource => error!("no such resource '{id}'"),
            _ => error!("no such ha {} '{id}'", self.key()),
        })
    }

    fn render(self, id: &str, entry: &Entry, digest: &str) -> Value {
        let kind = id.split_once(':').map_or(self.key(), |(kind, _)| kind);
        let fixed = [(self.key(), id), ("type", kind), ("digest", digest)];
        let members = fixed
            .into_iter()
            .chain(entry.iter().map(|(k, v)| (k.as_str(), v.as_str())));
        let typed = members.map(|(key, value)| {
            let number = value
                .parse::<u64>()
                .ok()
                .filter(|_| NUMBERS.split(' ').any(|n| n == key));
            (
                key.to_owned(),
                number.map_or_else(|| value.into(), Value::from),
            )
        });
        typed.collect::<Map<_, _>>().into()
    }

    fn list(self, call: &Call, world: &World) -> Result<Value> {
        self.check_usable(world, "index")?;
        let section = self.section(world);
        let digest = digest(section);
        let named = |entry| {
            call.get("resource")
                .is_none_or(|r| list_of(entry, "resources").any(|m| m == r))
        };
        let entries = section.iter().filter(|(_, entry)| named(entry));
        let entries = entries.map(|(id, entry)| self.render(id, entry, &digest));
        Ok(entries
            .filter(|entry| call.get("type").is_none_or(|kind| entry["type"] == kind))
            .collect())
    }

    fn read(self, call: &Call, world: &World) -> Result<Value> {
        let id = self.id(call);
        self.check_usable(world, "read")?;
        Ok(self.render(&id, self.entry(world, &id)?, &digest(self.section(world))))
    }

    fn create(self, call: &Call, world: &mut World) -> Result<Value> {
        let id = self.id(call);
        self.check_usable(world, "create")?;
        let is_new = !self.section(world).contains_key(&id);
        match self {
            Resource => ensure!(
                is_new,
                "create resource failed: resource ID '{id}' already defined"
            ),
            Group => ensure!(
                is_new,
                "create ha group failed: ha group ID '{id}' already defined"
            ),
            Rule => ensure!(
                is_new,
                "create ha rule failed: HA rule '{id}' already defined"
            ),
        }
        self.store(call, world, Entry::new())
    }

    fn update(self, call: &Call, world: &mut World) -> Result<Value> {
        self.check_usable(world, "update")?;
        let mut entry = self.entry(world, &self.id(call))?.clone();
        if self == Resource && call.get("state") != Some("disabled") {
            ha_manager::check_not_in_error(world, &self.id(call))?;
        }
        ensure!(
            call.selects("digest", &digest(self.section(world))),
            "detected modified configuration - file changed by other user? Try again."
        );
        entry.retain(|key, _| !split_list(call.text("delete")).any(|deleted| deleted == key));
        self.store(call, world, entry)
    }

    fn store(self, call: &Call, world: &mut World, mut entry: Entry) -> Result<Value> {
        world.check_quorum(&call.host)?;
        let id = self.id(call);
        let is_property = |key: &str| ![self.key(), "delete", "digest"].contains(&key);
        entry.extend(
            call.params
                .iter()
                .filter(|(key, _)| is_property(key))
                .cloned(),
        );
        for node in list_of(&entry, "nodes") {
            world.host(node.split(':').next().unwrap_or_default())?;
        }
        if self == Rule {
            let is_new = !world.ha.rules.contains_key(&id);
            let act = if is_new {
                "create ha rule"
            } else {
                "update HA rules"
            };
            check_rule(world, &id, &entry)
                .map_err(|why| error!("{act} failed: {}", why.flatten()))?;
        }
        if self == Resource {
            let vmid = vmid_of(&id);
            let exists = world.vm(vmid).is_ok_and(|vm| vm.sid() == id);
            ensure!(exists, "resource '{id}' does not exist in cluster");
            ensure!(
                call.get("group").is_none() || has_groups(world),
                "invalid parameter 'group': ha groups have been migrated to rules"
            );
            entry
                .entry("state".into())
                .or_insert_with(|| "started".into());
            ha_manager::react(&call.cluster, world, vmid);
        }
        self.section_mut(world).insert(id, entry);
        Ok(Value::Null)
    }

    fn remove(self, call: &Call, world: &mut World) -> Result<Value> {
        self.check_usable(world, "delete")?;
        world.check_quorum(&call.host)?;
        let id = self.id(call);
        if self == Resource {
            ensure!(
                world.ha.resources.contains_key(&id),
                "cannot delete service '{id}', not HA managed!"
            );
            ha_manager::react(&call.cluster, world, vmid_of(&id));
            if call.get("purge") != Some("0") {
                world.purge_from_ha(&id);
            }
        } else if self == Group {
            let user = world
                .ha
                .resources
                .iter()
                .find(|(_, entry)| entry.get("group") == Some(&id));
            if let Some((sid, _)) = user {
                return Err(error!(
                    "delete ha group failed: ha group is used by service '{sid}'"
                ));
            }
        }
        self.section_mut(world).remove(&id);
        Ok(Value::Null)
    }
}

fn check_rule(world: &World, id: &str, rule: &Entry) -> Result<()> {
    let members = || list_of(rule, "resources");
    let unmanaged: Vec<_> = members()
        .filter(|sid| !world.ha.resources.contains_key(*sid))
        .collect();
    ensure!(
        unmanaged.is_empty(),
        "cannot use unmanaged resource(s) {}.",
        unmanaged.join(", ")
    );
    let of_nodes = |rule: &Entry| rule.get("type").is_some_and(|kind| kind == "node-affinity");
    let needed = if of_nodes(rule) { "nodes" } else { "affinity" };
    if !rule.contains_key(needed) {
        return Err(Error::param(needed, MISSING));
    }
    let others = world
        .ha
        .rules
        .iter()
        .filter(|(other, rule)| *other != id && of_nodes(rule));
    let mut taken = others.flat_map(|(_, other)| list_of(other, "resources"));
    let is_negative = rule
        .get("affinity")
        .is_some_and(|affinity| affinity == "negative");
    let reason = if of_nodes(rule) {
        let sid = taken.find(|sid| members().any(|member| member == *sid));
        sid.map(|sid| format!("resource '{sid}' is already used in another node affinity rule"))
    } else if members().count() < 2 {
        Some("rule is ineffective as there are less than two resources".into())
    } else {
        let crowded = is_negative && members().count() > world.hosts.len();
        crowded.then(|| "rule defines more resources than available nodes".into())
    };
    reason.map_or(Ok(()), |reason| {
        let message = format!("Rule '{id}' is invalid.");
        Err(Error {
            message,
            ..Error::param("resources", reason)
        })
    })
}
