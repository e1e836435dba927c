//! Tasks: whether one has ended, how, and how far it is.

use crate::{
    Client, Error, ErrorKind, NodeName, Result, Task, TaskFilter, TaskLog, TaskState, Upid,
    client::{FromJson, Json, Malformed, Parsed, Request, path},
};

impl FromJson for Task {
    fn read(row: Json<'_>) -> Parsed<Self> {
        let upid = row.required("upid")?;
        let end_time = row.optional("endtime")?;
        let state = match (row.optional::<String>("status")?.as_deref(), end_time) {
            (Some("RUNNING" | "running"), _) | (None, None) => TaskState::Running,
            (status, _) => TaskState::ended(&upid, status.unwrap_or("unexpected status")),
        };
        Ok(Self {
            upid,
            state,
            end_time,
        })
    }
}

fn read_log(reply: Json<'_>) -> Parsed<TaskLog> {
    let text = |row: Json<'_>| row.or_default("t");
    // Proxmox VE 8 sends the line that stands for a missing log without a list around it.
    let lines: Vec<String> = match reply.data().field("t").is_null() {
        true => reply.data().rows(text)?,
        false => vec![text(reply.data())?],
    };
    // Proxmox makes this line up. Counting it would make a reader skip the first real one.
    if lines == ["no content"] {
        return Ok(TaskLog::default());
    }
    let total = reply.optional("total")?.unwrap_or(lines.len() as u64);
    Ok(TaskLog { lines, total })
}

impl Client {
    /// Recent tasks of all hosts. The list is capped and lags, so absence from it proves nothing.
    pub async fn cluster_tasks(&self) -> Result<Vec<Task>> {
        let request = Request::get("cluster_tasks", path!["cluster", "tasks"]);
        self.fetch(request).await
    }

    pub async fn node_tasks(&self, node: &NodeName, filter: &TaskFilter) -> Result<Vec<Task>> {
        let request = Request::get("node_tasks", path!["nodes", node, "tasks"])
            .with("source", filter.source)
            .with("limit", filter.limit)
            .maybe("typefilter", filter.kind.as_ref())
            .maybe("vmid", filter.vmid)
            .maybe("since", filter.since);
        self.fetch(request).await
    }

    pub async fn task_state(&self, upid: &Upid) -> Result<TaskState> {
        let path = path!["nodes", upid.node(), "tasks", upid, "status"];
        self.call(Request::get("task_state", path), |reply| {
            let data = reply.data();
            match data.required::<String>("status")?.as_str() {
                "running" => Ok(TaskState::Running),
                "stopped" => {
                    let exit_status: String = data.required("exitstatus")?;
                    Ok(TaskState::ended(upid, &exit_status))
                }
                _ => Err(Malformed("status: expected running or stopped".into())),
            }
        })
        .await
    }

    /// Up to `limit` lines (0 for all) from line `start`, counted from 0.
    pub async fn task_log(&self, upid: &Upid, start: u64, limit: u64) -> Result<TaskLog> {
        let path = path!["nodes", upid.node(), "tasks", upid, "log"];
        let request = Request::get("task_log", path)
            .with("start", start)
            .with("limit", limit);
        let log = self.call(request, read_log).await?;
        let Some(line) = log.missing_notice() else {
            return Ok(log);
        };
        let problem = format!("the log of {upid} is gone: {line}");
        Err(Error::new("task_log", ErrorKind::UnknownTask, problem))
    }

    /// The whole log of a task that has ended. One that is gone or cut short is an error.
    pub async fn ended_task_log(&self, upid: &Upid) -> Result<TaskLog> {
        let log = self.task_log(upid, 0, 0).await?;
        if log.is_complete() {
            return Ok(log);
        }
        let problem = format!("the log of {upid} is cut short");
        Err(Error::new("task_log", ErrorKind::UnknownTask, problem))
    }
}
