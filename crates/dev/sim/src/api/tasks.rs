//! Reading and stopping tasks. A task is known only to the host in its UPID.

use std::sync::Arc;

use serde_json::{Value, json};

use super::route::{Route, delete, get};
use super::{Call, compact, merge};
use crate::grammar::split_list;
use crate::grammar::types::{COUNT, TEXT, Type, VMID};
use crate::job::FIRST_PID;
use crate::model::World;
use crate::{Error, Result, Task, Version};

/// Roughly what the index holds with its one rotated predecessor.
const ARCHIVED: usize = 1000;
const BROADCAST_TASKS: usize = 25;
/// Roughly what fits in a host's 32 KiB broadcast.
const BROADCAST_LIMIT: usize = 150;
const UNKNOWN: &str = "no such task";

pub fn routes() -> Vec<Route> {
    vec![
        get("/nodes/{node}/tasks/{upid}/status", status),
        get("/nodes/{node}/tasks/{upid}/log", log).takes(&[("start?", COUNT), ("limit?", COUNT)]),
        delete("/nodes/{node}/tasks/{upid}", stop),
        get("/nodes/{node}/tasks", list).takes(&[
            ("errors?", Type::Bool),
            ("limit?", COUNT),
            ("since?", COUNT),
            ("source?", Type::OneOf("archive|active|all")),
            ("start?", COUNT),
            (
                "statusfilter?",
                Type::List(&Type::OneOf("ok|error|warning|unknown")),
            ),
            ("typefilter?", TEXT),
            ("until?", COUNT),
            ("userfilter?", TEXT),
            ("vmid?", VMID),
        ]),
        get("/cluster/tasks", cluster_list),
    ]
}

fn find<'a>(call: &Call, world: &'a World, privilege: &str) -> Result<(usize, &'a Task)> {
    let upid = call.text("upid");
    let pid = upid
        .strip_prefix("UPID:")
        .and_then(|rest| rest.split(':').nth(1));
    let pid = pid.and_then(|pid| usize::from_str_radix(pid, 16).ok());
    let pid = pid.ok_or_else(|| Error::param("upid", "unable to parse worker upid"))?;
    let index = pid.wrapping_sub(FIRST_PID);
    let task = world
        .tasks
        .get(index)
        .filter(|task| task.upid == upid && task.host == call.host);
    let task = task.ok_or_else(|| Error::param("upid", UNKNOWN))?;
    if task.user != call.user {
        world.require(&call.user, &format!("/nodes/{}", call.host), &[privilege])?;
    }
    Ok((index, task))
}

fn entry(task: &Task, split_token: bool) -> Value {
    let token = task.user.split_once('!').filter(|_| split_token);
    compact(json!({
        "upid": task.upid, "node": task.host, "pid": task.pid, "pstart": task.pid,
        "starttime": task.start_time, "type": task.kind, "id": task.id,
        "user": token.map_or(task.user.as_str(), |(user, _)| user),
        "tokenid": token.map(|(_, token)| token),
    }))
}

fn status(call: &Call, world: &World) -> Result<Value> {
    let (_, task) = find(call, world, "Sys.Audit")?;
    let mut entry = entry(task, true);
    let status = if task.exit_status.is_some() {
        "stopped"
    } else {
        "running"
    };
    merge(
        &mut entry,
        json!({"status": status, "exitstatus": task.exit_status}),
    );
    Ok(entry)
}

/// Applies `start` and `limit`, and reports the total.
fn page<T>(call: &Call, items: Vec<T>, limit: usize) -> impl Iterator<Item = T> {
    call.total.get_or_init(|| items.len());
    items
        .into_iter()
        .skip(call.number("start").unwrap_or(0))
        .take(limit)
}

/// The log of an unknown task has one line, which release 8 does not even put in a list.
fn missing_log(call: &Call, world: &World) -> Result<Value> {
    if call.text("upid").split(':').nth(7) != Some(&call.user) {
        world.require(&call.user, &format!("/nodes/{}", call.host), &["Sys.Audit"])?;
    }
    call.total.get_or_init(|| 1);
    let line = json!({"n": 1, "t": "unable to open file - No such file or directory"});
    Ok(if world.version == Version::Pve8 {
        line
    } else {
        json!([line])
    })
}

fn log(call: &Call, world: &World) -> Result<Value> {
    let task = match find(call, world, "Sys.Audit") {
        Ok((_, task)) => task,
        Err(error) if error.errors.values().any(|reason| reason == UNKNOWN) => {
            return missing_log(call, world);
        }
        Err(error) => return Err(error),
    };
    let limit = Some(call.number("limit").unwrap_or(50)).filter(|limit| *limit > 0);
    let mut lines: Vec<_> = task.log.iter().map(String::as_str).zip(1..).collect();
    if lines.is_empty() {
        lines.push(("no content", 1));
    }
    Ok(page(call, lines, limit.unwrap_or(usize::MAX))
        .map(|(t, n)| json!({"n": n, "t": t}))
        .collect())
}

fn stop(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let (index, _) = find(call, world, "Sys.Modify")?;
    world.kill_task(index);
    Ok(Value::Null)
}

/// A host's running tasks, newest first.
fn active<'a>(world: &'a World, host: &str) -> impl Iterator<Item = &'a Task> {
    let tasks = world
        .active_tasks
        .keys()
        .rev()
        .filter_map(|index| world.tasks.get(*index));
    tasks.filter(move |task| task.host == host)
}

/// A host's finished tasks, the last to end first.
fn finished<'a>(world: &'a World, host: &str, count: usize) -> Vec<&'a Task> {
    let ended = world
        .tasks
        .iter()
        .filter(|task| task.ended.is_some() && task.host == host);
    let mut tasks: Vec<_> = ended.collect();
    tasks.sort_by(|a, b| b.ended.unwrap_or(0.0).total_cmp(&a.ended.unwrap_or(0.0)));
    tasks.truncate(count);
    tasks
}

fn outcome(task: &Task) -> &'static str {
    match task.exit_status.as_deref() {
        Some("OK") => "ok",
        Some(status) if status.starts_with("WARNINGS: ") => "warning",
        None | Some("unexpected status") => "unknown",
        Some(_) => "error",
    }
}

fn list(call: &Call, world: &World) -> Result<Value> {
    let source = call.get("source").unwrap_or("archive");
    let auditor = world.can(&call.user, &format!("/nodes/{}", call.host), "Sys.Audit");
    let (since, until) = (
        call.number("since").unwrap_or(0),
        call.number("until").unwrap_or(u64::MAX),
    );
    let (kind, vmid, user) = (
        call.get("typefilter"),
        call.get("vmid"),
        call.text("userfilter"),
    );
    let (outcomes, errors) = (call.get("statusfilter"), call.flag("errors"));
    let wanted = |task: &&Task| {
        (auditor || task.user == call.user)
            && (since..=until).contains(&task.start_time)
            && kind.is_none_or(|kind| kind == task.kind)
            && vmid.is_none_or(|vmid| vmid == task.id)
            && task.user.contains(user)
            && outcomes.is_none_or(|list| split_list(list).any(|o| o == outcome(task)))
            && !(errors && outcome(task) == "ok")
    };
    let running = active(world, &call.host).filter(|_| source != "archive");
    let archive = if source == "active" {
        Vec::new()
    } else {
        finished(world, &call.host, ARCHIVED)
    };
    let tasks = running.chain(archive).filter(wanted).collect();
    let entries = page(call, tasks, call.number("limit").unwrap_or(50)).map(|task| {
        let mut entry = entry(task, task.ended.is_some());
        let status = task.exit_status.as_deref().unwrap_or("RUNNING");
        merge(
            &mut entry,
            json!({"status": status, "endtime": task.end_time}),
        );
        entry
    });
    Ok(entries.collect())
}

/// Proxmox compares the caller with the user alone, so a token never matches its own tasks.
fn cluster_list(call: &Call, world: &World) -> Result<Value> {
    let auditor = world.can(&call.user, "/", "Sys.Audit");
    let hosts = world.hosts.iter().map(|host| &host.spec.name);
    let tasks = hosts
        .filter(|host| world.sees(&call.host, host))
        .flat_map(|host| {
            let mut tasks: Vec<_> = active(world, host).take(BROADCAST_LIMIT).collect();
            tasks.extend(finished(
                world,
                host,
                BROADCAST_TASKS.saturating_sub(tasks.len()),
            ));
            tasks
        });
    let visible = tasks.filter(|task| auditor || task.user.split('!').next() == Some(&call.user));
    let entries = visible.map(|task| {
        let mut entry = entry(task, true);
        merge(
            &mut entry,
            json!({"status": task.exit_status, "endtime": task.end_time}),
        );
        entry
    });
    Ok(entries.collect())
}

/// Waits up to `delay` seconds for a task that was just started. If it ends in time the
/// reply is null, or its error; otherwise the reply is its UPID.
pub async fn await_briefly(call: &Call, upid: Value, delay: Option<f64>) -> Result<Value> {
    let Some(delay) = delay else { return Ok(upid) };
    let find = |world: &World| world.tasks.iter().rposition(|task| upid == *task.upid);
    let running = {
        let world = call.cluster.world();
        find(&world).and_then(|index| world.active_tasks.get(&index).cloned())
    };
    if let Some(running) = running {
        running
            .run_until_cancelled(call.cluster.clock.sleep(delay))
            .await;
    }
    let world = call.cluster.world();
    let task = find(&world).and_then(|index| world.tasks.get(index));
    match task.and_then(|task| Some((outcome(task), task.exit_status.as_ref()?))) {
        None => Ok(upid),
        Some(("ok" | "warning", _)) => Ok(Value::Null),
        Some((_, status)) => Err(Error::new(status)),
    }
}
