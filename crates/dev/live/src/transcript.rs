//! What the manager and Proxmox said to each other. It keeps no headers and no file's contents.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::request::Request;

#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub sent: Instant,
    /// The host that was asked.
    pub endpoint: String,
    pub request: Request,
    /// `None` while it is under way.
    pub reply: Option<Reply>,
}

#[derive(Clone, Debug)]
pub(crate) struct Reply {
    /// 0 if there was none.
    pub status: u16,
    pub reason: String,
    pub body: Value,
    pub took: Duration,
}

impl Exchange {
    /// The task that the request started.
    pub fn upid(&self) -> Option<&str> {
        let data = self.reply.as_ref()?.body["data"].as_str();
        data.filter(|data| data.starts_with("UPID:"))
    }

    /// One line of a transcript that began at `start`.
    pub fn to_json(&self, start: Instant) -> Option<Value> {
        let reply = self.reply.as_ref()?;
        let seconds = |time: Duration| time.as_millis() as f64 / 1000.0;
        let mut body = reply.body.clone();
        if self.request.path.ends_with("/agent/file-read")
            && let Some(content) = body.pointer_mut("/data/content")
        {
            *content = json!("(hidden)");
        }
        Some(json!({
            "t": seconds(self.sent.duration_since(start)),
            "endpoint": self.endpoint,
            "method": self.request.method,
            "path": self.request.path,
            "params": self.request.params_json(),
            "status": reply.status,
            "reason": reply.reason,
            "body": body,
            "seconds": seconds(reply.took),
        }))
    }
}

/// Rewrites every string in `value`. Secrets are looked for here, before JSON escapes them.
pub(crate) fn rewrite(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|item| rewrite(item, change)),
        _ => {}
    }
}
