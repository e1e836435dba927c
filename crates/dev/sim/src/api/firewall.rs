//! Guests' firewalls, after pve-firewall's `API2/Firewall`, and reading the datacenter's.
//!
//! No call checks that the guest exists, or minds its lock.

use std::net::IpAddr;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::route::{Route, delete, get, post, put};
use super::{Call, compact, digest, merge};
use crate::error::{ensure, error};
use crate::grammar::types::Type::{self, Bool, OneOf, Pattern, Short, Text};
use crate::grammar::types::{COUNT, FIREWALL_NAME, TEXT};
use crate::model::World;
use crate::{Error, Firewall, FirewallEntry, IpSet, Result};

const OPTIONS: &str = "/nodes/{node}/qemu/{vmid}/firewall/options";
const RULES: &str = "/nodes/{node}/qemu/{vmid}/firewall/rules";
const RULE: &str = "/nodes/{node}/qemu/{vmid}/firewall/rules/{pos}";
const SETS: &str = "/nodes/{node}/qemu/{vmid}/firewall/ipset";
const SET: &str = "/nodes/{node}/qemu/{vmid}/firewall/ipset/{name}";
const ENTRY: &str = "/nodes/{node}/qemu/{vmid}/firewall/ipset/{name}/{cidr}";

const DIGEST: (&str, Type) = ("digest?", Text(64));
const POLICY: Type = OneOf("ACCEPT|REJECT|DROP");
const SET_NAME: Type = Short(64, &FIREWALL_NAME);

pub fn routes() -> Vec<Route> {
    let reads = [
        get(OPTIONS, options),
        get(RULES, rules),
        get(SETS, sets),
        get(SET, entries),
    ];
    let writes = [
        put(OPTIONS, |c, w| write(c, w, set_options)).takes(&[
            DIGEST,
            ("dhcp?", Bool),
            ("enable?", Bool),
            ("ipfilter?", Bool),
            ("macfilter?", Bool),
            ("ndp?", Bool),
            ("policy_in?", POLICY),
            ("policy_out?", POLICY),
            ("radv?", Bool),
        ]),
        post(RULES, |c, w| write(c, w, add_rule)).takes(&[
            ("action", Short(20, &FIREWALL_NAME)),
            ("type", OneOf("in|out|forward|group")),
            ("comment?", TEXT),
            DIGEST,
            ("enable?", COUNT),
            ("iface?", Pattern("net[0-9]+")),
            ("pos?", COUNT),
        ]),
        put(RULE, |c, w| write(c, w, move_rule)).takes(&[DIGEST, ("moveto?", COUNT)]),
        delete(RULE, |c, w| write(c, w, remove_rule)).takes(&[DIGEST]),
        post(SETS, |c, w| write(c, w, add_set)).takes(&[
            ("name", SET_NAME),
            ("comment?", TEXT),
            ("rename?", SET_NAME),
        ]),
        delete(SET, |c, w| write(c, w, remove_set)).takes(&[("force?", Bool)]),
        post(SET, |c, w| write(c, w, add_entry)).takes(&[
            ("cidr", TEXT),
            ("comment?", TEXT),
            ("nomatch?", Bool),
        ]),
        delete(ENTRY, |c, w| write(c, w, remove_entry)).takes(&[DIGEST]),
    ];
    let mut routes = vec![
        get("/cluster/firewall/options", datacenter).needs("/", &["Sys.Audit"]),
        get("/cluster/firewall/groups", groups),
    ];
    routes.extend(reads.map(|route| route.needs_on_vm(&["VM.Audit"])));
    routes.extend(writes.map(|route| route.needs_on_vm(&["VM.Config.Network"])));
    routes
}

fn datacenter(_: &Call, world: &World) -> Result<Value> {
    let enable = world.firewalls.is_enabled.then_some(1);
    Ok(compact(
        json!({"enable": enable, "digest": digest(&enable)}),
    ))
}

fn groups(_: &Call, world: &World) -> Result<Value> {
    let groups = &world.firewalls.groups;
    let rows = groups
        .iter()
        .map(|group| json!({"group": group, "digest": digest(groups)}));
    Ok(rows.collect())
}

/// Switches are numbers, and each row has the digest of the whole.
fn render(entry: &FirewallEntry, whole: &impl std::fmt::Debug) -> Value {
    let typed = |(key, text): (&String, &String)| {
        let number = text.parse::<u64>().ok().filter(|_| key != "comment");
        (key.clone(), number.map_or_else(|| json!(text), Value::from))
    };
    let mut row = Value::from(Map::from_iter(entry.iter().map(typed)));
    merge(&mut row, json!({"digest": digest(whole)}));
    row
}

fn options(call: &Call, world: &World) -> Result<Value> {
    let options = world.firewalls.of(call.vmid()).options;
    Ok(render(&options, &options))
}

fn rules(call: &Call, world: &World) -> Result<Value> {
    let rules = world.firewalls.of(call.vmid()).rules;
    let rows = rules.iter().enumerate().map(|(position, rule)| {
        let mut row = render(rule, &rules);
        merge(&mut row, json!({"pos": position}));
        row
    });
    Ok(rows.collect())
}

fn sets(call: &Call, world: &World) -> Result<Value> {
    let sets = world.firewalls.of(call.vmid()).sets;
    let digest = digest(&Vec::from_iter(
        sets.iter().map(|(name, set)| (name, &set.comment)),
    ));
    let row = |(name, set): (&String, &IpSet)| {
        compact(json!({"name": name, "comment": set.comment, "digest": digest}))
    };
    Ok(sets.iter().map(row).collect())
}

fn entries(call: &Call, world: &World) -> Result<Value> {
    let mut firewall = world.firewalls.of(call.vmid());
    let entries = &set(call, &mut firewall)?.entries;
    Ok(entries.iter().map(|entry| render(entry, entries)).collect())
}

/// The file is saved only if the whole edit succeeds.
fn write(
    call: &Arc<Call>,
    world: &mut World,
    edit: fn(&Call, &mut Firewall) -> Result<()>,
) -> Result<Value> {
    world.check_quorum(&call.host)?;
    let mut firewall = world.firewalls.of(call.vmid());
    edit(call, &mut firewall)?;
    world.firewalls.guests.insert(call.vmid(), firewall);
    Ok(Value::Null)
}

fn check_digest(call: &Call, whole: &impl std::fmt::Debug) -> Result<()> {
    ensure!(
        call.selects("digest", &digest(whole)),
        "detected modified configuration - file changed by other user? Try again."
    );
    Ok(())
}

fn properties(call: &Call) -> FirewallEntry {
    let is_property = |key: &str| !["node", "vmid", "name", "pos", "digest"].contains(&key);
    let given = call.params.iter().filter(|(key, _)| is_property(key));
    given.cloned().collect()
}

fn set_options(call: &Call, firewall: &mut Firewall) -> Result<()> {
    check_digest(call, &firewall.options)?;
    firewall.options.extend(properties(call));
    Ok(())
}

/// It goes to the top, is off unless told otherwise, and may name a group that does not exist.
fn add_rule(call: &Call, firewall: &mut Firewall) -> Result<()> {
    let action = call.text("action");
    match call.text("type") {
        "forward" => {
            let reason = "invalid rule type 'forward' for rule_env 'vm'";
            return Err(Error::param("type", reason));
        }
        "in" | "out" if POLICY.check("action", action).is_err() => {
            return Err(Error::param("action", format!("unknown action '{action}'")));
        }
        _ => {}
    }
    let mut rule = properties(call);
    rule.entry("enable".into()).or_insert_with(|| "0".into());
    firewall.rules.insert(0, rule);
    Ok(())
}

fn position(call: &Call, firewall: &Firewall) -> Result<usize> {
    check_digest(call, &firewall.rules)?;
    let position = call.number("pos").filter(|at| *at < firewall.rules.len());
    position.ok_or_else(|| error!("no rule at position {}", call.text("pos")))
}

/// `moveto` counts the rules as they stand, the moved one included.
fn move_rule(call: &Call, firewall: &mut Firewall) -> Result<()> {
    let from = position(call, firewall)?;
    let to = call
        .number("moveto")
        .unwrap_or(from)
        .min(firewall.rules.len());
    let rule = firewall.rules.remove(from);
    firewall.rules.insert(to - usize::from(to > from), rule);
    Ok(())
}

fn remove_rule(call: &Call, firewall: &mut Firewall) -> Result<()> {
    let position = position(call, firewall)?;
    firewall.rules.remove(position);
    Ok(())
}

fn set<'a>(call: &Call, firewall: &'a mut Firewall) -> Result<&'a mut IpSet> {
    let name = call.text("name");
    (firewall.sets.get_mut(name)).ok_or_else(|| error!("no such IPSet '{name}'"))
}

/// The file's parser folds a set's name to lower case.
fn add_set(call: &Call, firewall: &mut Firewall) -> Result<()> {
    let name = call.text("name");
    let refuse = |name: &str, why: &str| Error::param("name", format!("IPSet '{name}' {why}"));
    let (mut set, taken) = match call.get("rename") {
        Some(old) => {
            let set = firewall.sets.remove(old);
            (
                set.ok_or_else(|| refuse(old, "does not exist"))?,
                "does already exist",
            )
        }
        None => (IpSet::default(), "already exists"),
    };
    if firewall.sets.contains_key(name) {
        return Err(refuse(name, taken));
    }
    set.comment = call.get("comment").map(String::from).or(set.comment);
    firewall.sets.insert(name.to_lowercase(), set);
    Ok(())
}

fn remove_set(call: &Call, firewall: &mut Firewall) -> Result<()> {
    let (name, is_empty) = (call.text("name"), set(call, firewall)?.entries.is_empty());
    ensure!(
        is_empty || call.flag("force"),
        "IPSet '{name}' is not empty"
    );
    firewall.sets.remove(name);
    Ok(())
}

/// A block as it is stored: without host bits, and without a prefix length if it is one address.
fn stored_cidr(text: &str) -> Option<String> {
    let Some((address, prefix)) = text.split_once('/') else {
        return text.parse::<IpAddr>().ok().map(|_| text.into());
    };
    let prefix: u32 = prefix.parse().ok()?;
    let (network, width) = match address.parse().ok()? {
        IpAddr::V4(address) => {
            let mask = u32::MAX
                .checked_shl(32_u32.checked_sub(prefix)?)
                .unwrap_or(0);
            (IpAddr::V4((address.to_bits() & mask).into()), 32)
        }
        IpAddr::V6(address) => {
            let mask = u128::MAX
                .checked_shl(128_u32.checked_sub(prefix)?)
                .unwrap_or(0);
            (IpAddr::V6((address.to_bits() & mask).into()), 128)
        }
    };
    Some(match prefix == width {
        true => network.to_string(),
        false => format!("{network}/{prefix}"),
    })
}

fn add_entry(call: &Call, firewall: &mut Firewall) -> Result<()> {
    let refuse = |reason: &str| Err(Error::param("cidr", reason));
    let Some(cidr) = stored_cidr(call.text("cidr")) else {
        return refuse(
            "invalid format - value does not look like a valid IP address or CIDR network\n",
        );
    };
    let entries = &mut set(call, firewall)?.entries;
    if entries.iter().any(|entry| entry.get("cidr") == Some(&cidr)) {
        return refuse(&format!("address '{cidr}' already exists"));
    }
    if cidr.ends_with("/0") {
        return refuse("a zero prefix is not allowed in ipset entries");
    }
    let mut entry = properties(call);
    entry.insert("cidr".into(), cidr);
    entries.insert(0, entry);
    Ok(())
}

/// It goes by the text alone, and succeeds if nothing matches.
fn remove_entry(call: &Call, firewall: &mut Firewall) -> Result<()> {
    let entries = &mut set(call, firewall)?.entries;
    check_digest(call, entries)?;
    entries.retain(|entry| entry.get("cidr").map(String::as_str) != call.get("cidr"));
    Ok(())
}
