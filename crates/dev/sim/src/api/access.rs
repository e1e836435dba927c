//! Logging in, and asking for one's own privileges.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Call;
use super::route::{Route, get, post};
use crate::grammar::types::{TEXT, Type};
use crate::model::{World, new_uuid};
use crate::{Error, Result};

const TOP_LEVEL: [&str; 8] = [
    "/",
    "/access",
    "/access/groups",
    "/nodes",
    "/pool",
    "/sdn",
    "/storage",
    "/vms",
];

pub fn routes() -> Vec<Route> {
    vec![
        get("/access/permissions", permissions).takes(&[("path?", TEXT)]),
        post("/access/ticket", log_in).takes(&[
            ("username", Type::Text(64)),
            ("password", TEXT),
            ("realm?", Type::Text(32)),
            ("new-format?", Type::Bool),
            ("otp?", TEXT),
        ]),
    ]
}

/// Lists the paths of everybody's ACL entries, as far as the caller has a privilege on them.
/// Each value is the propagation flag, which is 0 for what a pool grants.
fn permissions(call: &Call, world: &World) -> Result<Value> {
    let paths: BTreeSet<String> = match call.get("path") {
        Some(path) => [path.into()].into(),
        None => {
            let acl = world.tokens.values().flat_map(|token| token.acl.keys());
            let members = world.vms().filter(|vm| vm.pool.is_some());
            let members = members.map(|vm| format!("/vms/{}", vm.vmid));
            TOP_LEVEL
                .into_iter()
                .map(String::from)
                .chain(acl.cloned())
                .chain(members)
                .collect()
        }
    };
    let mut granted = Map::new();
    for path in paths {
        let held = world
            .privileges()
            .filter(|privilege| world.can(&call.user, &path, privilege));
        let flag = |privilege| u8::from(world.acl_grants(&call.user, &path, privilege));
        let held: Map<_, _> = held.map(|name| (name.into(), flag(name).into())).collect();
        if !held.is_empty() || call.get("path").is_some() {
            granted.insert(path, held.into());
        }
    }
    Ok(granted.into())
}

/// A ticket serves as the password for its own renewal.
fn log_in(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let user = match (call.text("username"), call.get("realm")) {
        (name, Some(realm)) if !name.contains('@') => format!("{name}@{realm}"),
        (name, _) => name.to_owned(),
    };
    let password = call.text("password");
    let known = world
        .tokens
        .get(&user)
        .is_some_and(|token| token.secret == password)
        || world
            .tickets
            .get(password)
            .is_some_and(|(owner, _)| *owner == user);
    if !known || user.contains('!') {
        return Err(Error::status(401, "authentication failure"));
    }
    let now = world.clock.unix();
    let ticket = format!("PVE:{user}:{now:08X}::{}", new_uuid());
    let csrf = format!("{now:08X}:{}", new_uuid());
    world
        .tickets
        .insert(ticket.clone(), (user.clone(), csrf.clone()));
    Ok(json!({
        "username": user, "ticket": ticket, "CSRFPreventionToken": csrf, "clustername": world.name,
    }))
}
