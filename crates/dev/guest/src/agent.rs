//! Talks to the QEMU guest agent, and gives its answers the form that Proxmox gives them.
//!
//! The channel is a serial line that takes one client and knows no sessions. So calls take turns,
//! and each first skips whatever an abandoned one left behind.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use capve_sim::{AgentCall, AgentError};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Mutex;
use tokio::time::timeout;

/// No JSON holds this byte. It resets the agent's parser, and precedes its greeting.
const DELIMITER: u8 = 0xff;
const GREETING_LIMIT: Duration = Duration::from_secs(10);
const ANSWER_LIMIT: Duration = Duration::from_secs(120);
/// Proxmox reads no more of a file.
const FILE_LIMIT: usize = 16 << 20;
const FILE_CHUNK: usize = 64 << 10;

pub(crate) struct Agent {
    socket: PathBuf,
    /// Counts the calls. Whoever holds it has the line.
    turn: Mutex<u64>,
}

impl Agent {
    pub fn new(socket: PathBuf) -> Self {
        let turn = Mutex::default();
        Self { socket, turn }
    }

    pub async fn ask(&self, call: AgentCall) -> Result<Value, AgentError> {
        let greeting = async {
            let mut turn = self.turn.lock().await;
            *turn += 1;
            let mut line = Line(BufReader::new(UnixStream::connect(&self.socket).await?));
            line.greet(*turn).await?;
            io::Result::Ok((turn, line))
        };
        let Ok(Ok((_turn, mut line))) = timeout(GREETING_LIMIT, greeting).await else {
            return Err(AgentError::NotRunning);
        };
        let answer = timeout(ANSWER_LIMIT, line.ask(call)).await;
        answer.unwrap_or(Err(AgentError::NotRunning))
    }
}

struct Line(BufReader<UnixStream>);

impl Line {
    async fn greet(&mut self, id: u64) -> io::Result<()> {
        self.0.write_u8(DELIMITER).await?;
        self.send("sync-delimited", json!({"id": id})).await?;
        while self.receive().await?["return"] != id {}
        Ok(())
    }

    async fn send(&mut self, command: &str, arguments: Value) -> io::Result<()> {
        let request = json!({"execute": format!("guest-{command}"), "arguments": arguments});
        self.0.write_all(format!("{request}\n").as_bytes()).await
    }

    /// The next message, or `null` for the remains of an old one.
    async fn receive(&mut self) -> io::Result<Value> {
        let mut line = Vec::new();
        if self.0.read_until(b'\n', &mut line).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let message = line.rsplit(|byte| *byte == DELIMITER).next();
        Ok(serde_json::from_slice(message.unwrap_or_default()).unwrap_or_default())
    }

    async fn execute(&mut self, command: &str, arguments: Value) -> Result<Value, AgentError> {
        let lost = |_| AgentError::NotRunning;
        self.send(command, arguments).await.map_err(lost)?;
        let reply = self.receive().await.map_err(lost)?;
        match reply["error"]["desc"].as_str() {
            Some(reason) => Err(AgentError::Refused(reason.to_owned())),
            None => Ok(reply["return"].clone()),
        }
    }

    async fn ask(&mut self, call: AgentCall) -> Result<Value, AgentError> {
        match call {
            AgentCall::Simple(command) => self.execute(&command, json!({})).await,
            AgentCall::Exec { command, input } => {
                let mut arguments = json!({
                    "path": command.first(),
                    "arg": command.get(1..),
                    "capture-output": true,
                });
                if let Some(input) = input {
                    arguments["input-data"] = BASE64_STANDARD.encode(input).into();
                }
                self.execute("exec", arguments).await
            }
            AgentCall::ExecStatus { pid } => {
                let status = self.execute("exec-status", json!({"pid": pid})).await?;
                Ok(proxmox_status(status))
            }
            AgentCall::FileRead { path } => {
                let handle = self.execute("file-open", json!({"path": path})).await?;
                let content = self.read(&handle).await;
                self.execute("file-close", json!({"handle": handle}))
                    .await?;
                Ok(json!({"content": String::from_utf8_lossy(&content?)}))
            }
        }
    }

    async fn read(&mut self, handle: &Value) -> Result<Vec<u8>, AgentError> {
        let mut content = Vec::new();
        loop {
            let arguments = json!({"handle": handle, "count": FILE_CHUNK});
            let chunk = self.execute("file-read", arguments).await?;
            content.extend(decoded(&chunk["buf-b64"]));
            if chunk["eof"] != false || content.len() > FILE_LIMIT {
                return Ok(content);
            }
        }
    }
}

/// Proxmox decodes a command's output, and turns booleans into numbers.
fn proxmox_status(mut status: Value) -> Value {
    for (key, value) in status.as_object_mut().into_iter().flatten() {
        if let Some(flag) = value.as_bool() {
            *value = u8::from(flag).into();
        } else if key.ends_with("-data") {
            *value = String::from_utf8_lossy(&decoded(value)).into();
        }
    }
    status
}

fn decoded(base64: &Value) -> Vec<u8> {
    let text = base64.as_str().unwrap_or_default();
    BASE64_STANDARD.decode(text).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_skips_stale_replies_and_answers_as_proxmox_does() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let replies: [&[u8]; 4] = [
            b"\xff{\"return\": 6}\n",
            b"{\"return\": {\"cut\xff{\"return\": 7}\n",
            b"{\"return\": {\"exited\": true, \"exitcode\": 3, \"out-data\": \"aGk=\"}}\n",
            b"{\"error\": {\"class\": \"GenericError\", \"desc\": \"no such pid\"}}\n",
        ];
        theirs.write_all(&replies.concat()).await.unwrap();

        let mut line = Line(BufReader::new(ours));
        line.greet(7).await.unwrap();
        let call = AgentCall::ExecStatus { pid: 1 };
        let status = json!({"exited": 1, "exitcode": 3, "out-data": "hi"});
        assert_eq!(line.ask(call.clone()).await, Ok(status));
        let refusal = AgentError::Refused("no such pid".into());
        assert_eq!(line.ask(call.clone()).await, Err(refusal));
        drop(theirs);
        assert_eq!(line.ask(call).await, Err(AgentError::NotRunning));
    }
}
