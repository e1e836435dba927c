//! The API: its routes, and the order in which Proxmox treats a call.
//!
//! That order is route, permission, forwarding, validation, handler.

mod access;
mod agent;
mod call;
mod clone;
mod config;
mod create;
mod destroy;
mod drives;
mod firewall;
mod forward;
mod ha;
pub mod ha_manager;
mod inventory;
mod mappings;
mod migrate;
mod nodes;
mod pools;
mod power;
mod replication;
mod route;
mod storage;
mod tasks;
mod transfer;
mod vm_status;

use std::sync::{Arc, LazyLock};

use serde_json::Value;

pub use call::Call;
pub use forward::run;
pub use migrate::check_movable;
use route::Handler;
pub use route::Route;

use crate::{Result, Version};

static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let modules = [
        tasks::routes(),
        inventory::routes(),
        config::routes(),
        vm_status::routes(),
        clone::routes(),
        drives::routes(),
        power::routes(),
        destroy::routes(),
        transfer::routes(),
        storage::routes(),
        nodes::routes(),
        create::routes(),
        migrate::routes(),
        agent::routes(),
        access::routes(),
        pools::routes(),
        ha::routes(),
        ha_manager::routes(),
        replication::routes(),
        mappings::routes(),
        firewall::routes(),
    ];
    modules.into_iter().flatten().collect()
});

/// Every call that the simulator serves: its method and its route template.
pub fn routes() -> impl Iterator<Item = (&'static str, &'static str)> {
    ROUTES.iter().map(|route| (route.method, route.path))
}

/// The route for a path, and the parameters in that path.
pub fn find(
    version: Version,
    method: &str,
    path: &str,
) -> Option<(&'static Route, Vec<(String, String)>)> {
    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    let mut routes = ROUTES
        .iter()
        .filter(|r| r.method == method && r.exists_in(version));
    routes.find_map(|route| Some((route, route.capture(&segments)?)))
}

async fn handle(route: &Route, version: Version, call: &Arc<Call>) -> Result<Value> {
    route.validate(call, version)?;
    if route.method != "GET"
        && route.path.contains("/qemu/{vmid}")
        && !route.path.ends_with("clone")
    {
        let hit = call
            .cluster
            .world()
            .qemu(&call.host, call.vmid())
            .map(|vm| vm.incarnation);
        call.cluster.note(call.index, |r| {
            r.incarnation = hit.ok().filter(|_| r.is_write())
        });
    }
    match route.handler {
        Handler::Read(read) => {
            let world = call.cluster.world();
            // Tasks, files and processes are the host's own; the rest it learns from the others.
            let is_own_vm = route.path.ends_with("/status/current")
                && world.qemu(&call.host, call.vmid()).is_ok();
            let is_local =
                is_own_vm || route.path.contains("/tasks") || route.path.contains("/storage/");
            let stale = world
                .host(&call.host)?
                .partition
                .as_deref()
                .filter(|_| !is_local);
            read(call, stale.unwrap_or(&world))
        }
        Handler::Write(write) => write(call, &mut call.cluster.world()),
        Handler::Blocking(block) => block(call.clone()).await,
    }
}

/// Drops an object's null members, since Proxmox leaves out what it does not know.
fn compact(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// Adds the members of one object to another.
fn merge(object: &mut Value, more: Value) {
    if let (Some(members), Value::Object(more)) = (object.as_object_mut(), compact(more)) {
        members.extend(more);
    }
}

/// The SHA-1 of a config, which a later write can name to detect changes.
fn digest(content: &impl std::fmt::Debug) -> String {
    use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
    hex::encode(digest(
        &SHA1_FOR_LEGACY_USE_ONLY,
        format!("{content:?}").as_bytes(),
    ))
}
