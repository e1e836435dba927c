//! Resource pools. A VM is in at most one; storages as members are not simulated.

use std::sync::Arc;

use serde_json::{Value, json};

use super::route::{Route, delete, get, post, put};
use super::{Call, inventory};
use crate::Result;
use crate::error::{ensure, error};
use crate::grammar::split_list;
use crate::grammar::types::{Fields, POOL, TEXT, Type, VMID};
use crate::model::World;

const MEMBER_TYPE: Type = Type::OneOf("qemu|lxc|storage");
const UPDATE: Fields = &[
    ("poolid", POOL),
    ("allow-move?", Type::Bool),
    ("comment?", TEXT),
    ("delete?", Type::Bool),
    ("vms?", Type::List(&VMID)),
];

pub fn routes() -> Vec<Route> {
    let write = |route: Route| route.needs("/pool/{poolid}", &["Pool.Allocate"]);
    vec![
        get("/pools", list).takes(&[("poolid?", POOL), ("type?", MEMBER_TYPE)]),
        get("/pools/{poolid}", read).takes(&[("type?", MEMBER_TYPE)]),
        write(post("/pools", create)).takes(&[("poolid", POOL), ("comment?", TEXT)]),
        write(put("/pools", update)).takes(UPDATE),
        write(put("/pools/{poolid}", update)).takes(UPDATE),
        write(delete("/pools", remove)).takes(&[("poolid", POOL)]),
        write(delete("/pools/{poolid}", remove)),
    ]
}

fn existing<'a>(call: &'a Call, world: &World) -> Result<&'a str> {
    let pool = call.text("poolid");
    ensure!(world.pools.contains(pool), "pool '{pool}' does not exist");
    Ok(pool)
}

fn read(call: &Call, world: &World) -> Result<Value> {
    world.require(
        &call.user,
        &format!("/pool/{}", call.text("poolid")),
        &["Pool.Audit"],
    )?;
    let pool = existing(call, world)?;
    let members = world.vms().filter(|vm| vm.pool.as_deref() == Some(pool));
    let members =
        members.filter(|vm| call.selects("type", if vm.container { "lxc" } else { "qemu" }));
    let members: Value = members.map(|vm| inventory::guest(world, vm)).collect();
    Ok(json!({"poolid": pool, "members": members}))
}

fn list(call: &Call, world: &World) -> Result<Value> {
    if call.get("poolid").is_some() {
        return Ok(json!([read(call, world)?]));
    }
    let visible = |pool: &&String| world.can(&call.user, &format!("/pool/{pool}"), "Pool.Audit");
    Ok(world
        .pools
        .iter()
        .filter(visible)
        .map(|pool| json!({"poolid": pool}))
        .collect())
}

fn create(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let pool = call.text("poolid");
    world.check_quorum(&call.host)?;
    ensure!(
        world.pools.insert(pool.into()),
        "create pool failed: pool '{pool}' already exists"
    );
    Ok(Value::Null)
}

fn update(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    world.check_quorum(&call.host)?;
    let failed = |error| error!("update pools failed: {error}");
    let pool = existing(call, world).map_err(failed)?;
    let vmids: Vec<u32> = split_list(call.text("vms"))
        .filter_map(|id| id.parse().ok())
        .collect();
    for &vmid in &vmids {
        call.require_on_vm(world, vmid, &["Permissions.Modify", "VM.Allocate"])?;
        let refusal = match (world.vm(vmid)?.pool.as_deref(), call.flag("delete")) {
            (old, true) if old != Some(pool) => "is not a pool member".into(),
            (Some(old), false) if old == pool => "is already a pool member".into(),
            (Some(old), false) if !call.flag("allow-move") => {
                format!("belongs already to pool '{old}' and 'allow-move' is not set")
            }
            (Some(old), false) => {
                world.require(&call.user, &format!("/pool/{old}"), &["Pool.Allocate"])?;
                continue;
            }
            _ => continue,
        };
        return Err(failed(error!("VM {vmid} {refusal}")));
    }
    for vmid in vmids {
        world.vm_mut(vmid)?.pool = (!call.flag("delete")).then(|| pool.into());
    }
    Ok(Value::Null)
}

fn remove(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    world.check_quorum(&call.host)?;
    let pool = existing(call, world)?;
    let empty = world.vms().all(|vm| vm.pool.as_deref() != Some(pool));
    ensure!(empty, "delete pool failed: pool '{pool}' is not empty");
    world.pools.remove(pool);
    Ok(Value::Null)
}
