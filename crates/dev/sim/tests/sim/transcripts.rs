//! Scripted requests, good and bad, against what Proxmox's own daemons answered to them.

use std::collections::BTreeMap;
use std::io::Write;

use capve_sim::{Config, Host, Storage, StorageKind, Token, Version, VmSpec};
use percent_encoding::percent_decode_str;
use reqwest::RequestBuilder;
use reqwest::multipart::{Form, Part};
use serde_json::Value;

use crate::support::{Api, Reply, fast, send, sha256, shared_data};

/// A recorded wording for which the simulator has another, in the cases named.
struct Exception {
    cases: &'static [&'static str],
    recorded: &'static str,
    simulated: &'static str,
}

const EXCEPTIONS: &[Exception] = &[
    // The recorded hosts had no DNS server. The simulator's have one, which knows no such name.
    Exception {
        cases: &[
            "unknown host",
            "unknown host, config",
            "upload unknown host",
        ],
        recorded: "Temporary failure in name resolution",
        simulated: "Name or service not known",
    },
];

/// The cluster on which the requests were recorded.
fn lab(version: Version) -> Config {
    let template = |vmid, storage: &str| {
        VmSpec::template(vmid, "pve1", storage)
            .set("scsi0", &format!("{storage}:1,format=qcow2"))
            .set("cores", "1")
            .set("memory", "512")
    };
    let classic = template(9001, "disks")
        .set("boot", "c")
        .set("bootdisk", "scsi0")
        .set("ide2", "disks:cloudinit")
        .set("serial0", "socket");
    let directory = |name, content| Storage::new(name, StorageKind::Dir).content(content);
    let audit = ["Datastore.Audit", "Sys.Audit", "VM.Audit", "VM.Clone"];
    Config {
        hosts: ["pve1", "pve2", "pve3"]
            .map(|name| Host::new(name).cpus(2))
            .into(),
        storages: vec![
            directory("local", &["iso", "import"]),
            directory("disks", &["images"]),
            Storage {
                shared: true,
                ..directory("shared", &["images", "iso"])
            },
        ],
        tokens: vec![
            Token::new("root@pam!lab", "secret").grant("/", &["Administrator"]),
            Token::new("audit@pve!lab", "secret").grant("/", &audit),
            Token::new("none@pve!lab", "secret"),
        ],
        vms: vec![template(9000, "shared"), classic],
        ..fast().version(version).pool("k8s")
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Outcome {
    status: u64,
    reason: String,
    /// The error in the body, and the reason for each refused parameter.
    message: Value,
    errors: Value,
    /// The JSON type of `data`, if the body has that.
    data: Option<std::mem::Discriminant<Value>>,
    exit_status: Option<String>,
}

impl Outcome {
    fn new(status: u64, reason: &str, body: &Value, exit_status: Option<&str>) -> Self {
        Self {
            status,
            reason: reason.into(),
            message: body["message"].as_str().map(str::trim_end).into(),
            errors: body["errors"].clone(),
            data: body.get("data").map(std::mem::discriminant),
            exit_status: exit_status.map(String::from),
        }
    }

    fn reworded(&self, reword: impl Fn(&str) -> String) -> Self {
        Self {
            reason: reword(&self.reason),
            message: self.message.as_str().map(&reword).into(),
            exit_status: self.exit_status.as_deref().map(&reword),
            ..self.clone()
        }
    }
}

struct Replay {
    api: Api,
    /// Recorded UPIDs and checksums, each with what stands for it here.
    names: BTreeMap<String, String>,
}

impl Replay {
    fn translate(&self, text: &str) -> String {
        self.names
            .iter()
            .fold(text.into(), |text, (recorded, own)| {
                text.replace(recorded, own)
            })
    }

    fn request(&mut self, case: &Value) -> RequestBuilder {
        let token = match case["token"].as_str().unwrap_or("root") {
            "root" => "root@pam!lab=secret".into(),
            "wrong" => "root@pam!lab=wrong".into(),
            user => format!("{user}@pve!lab=secret"),
        };
        let (method, params) = (text(&case["method"]), case["params"].as_object().unwrap());
        let path = text(&case["path"]);
        let path = match path.contains("/tasks/") {
            true => self.translate(&percent_decode_str(&path).decode_utf8_lossy()),
            false => path,
        };
        let request = self.api.with_token(&token).request(&method, &path);
        let Some(size) = case["params"]["filename"]["bytes"].as_u64() else {
            let params = Vec::from_iter(params.iter().map(|(key, value)| (key, text(value))));
            return match method.as_str() {
                "GET" | "DELETE" => request.query(&params),
                _ => request.form(&params),
            };
        };
        // No file was recorded, so a checksum that was right is replaced by that of these bytes.
        let file = vec![1; size as usize];
        if let Some(checksum) = params
            .get("checksum")
            .filter(|_| case["task"]["exitstatus"] == "OK")
        {
            self.names.insert(text(checksum), sha256(&file));
        }
        let mut form = Form::new();
        for name in ["content", "checksum-algorithm", "checksum"] {
            if let Some(value) = params.get(name) {
                form = form.text(name, self.translate(&text(value)));
            }
        }
        let file = Part::bytes(file).file_name(text(&params["filename"]["file"]));
        request.multipart(form.part("filename", file))
    }

    /// What Proxmox did, and what the simulator does.
    async fn play(&mut self, case: &Value) -> (Outcome, Outcome) {
        let reply: Reply = send(self.request(case)).await.unwrap();
        let mut simulated = Outcome::new(reply.status.into(), &reply.reason, &reply.body, None);
        if let Some(upid) = reply.body["data"]
            .as_str()
            .filter(|data| data.starts_with("UPID:"))
        {
            if let Some(recorded) = case["body"]["data"].as_str() {
                self.names.insert(recorded.into(), upid.into());
            }
            simulated.exit_status = Some(self.api.finish(reply).await);
        }
        let recorded = Outcome::new(
            case["status"].as_u64().unwrap(),
            &text(&case["reason"]),
            &case["body"],
            case["task"]["exitstatus"].as_str(),
        );
        (recorded.reworded(|words| self.translate(words)), simulated)
    }
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

async fn replay(test: &str, version: Version, file: &str) {
    let Some(path) = shared_data(test, &format!("transcripts/{file}")) else {
        return;
    };
    let api = Api::start(lab(version))
        .await
        .with_token("root@pam!lab=secret");
    let mut replay = Replay {
        api,
        names: BTreeMap::new(),
    };
    let (mut agreed, mut excepted, mut differences) = (0, 0, Vec::new());
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let name = text(&case["case"]);
        let (recorded, simulated) = replay.play(&case).await;
        let exception = EXCEPTIONS
            .iter()
            .find(|exception| exception.cases.contains(&name.as_str()));
        let reworded = |exception: &Exception| {
            recorded.reworded(|words| words.replace(exception.recorded, exception.simulated))
        };
        match exception {
            None if recorded == simulated => agreed += 1,
            Some(_) if recorded == simulated => {
                differences.push(format!("{name}: needs no exception"))
            }
            Some(exception) if reworded(exception) == simulated => excepted += 1,
            _ => differences.push(format!(
                "{name}:\n  Proxmox   {recorded:?}\n  simulator {simulated:?}"
            )),
        }
    }
    // Not `eprintln!`, which the test harness would capture.
    let counts = format!(
        "{file}: {agreed} agree, {excepted} excepted, {} differ\n",
        differences.len()
    );
    std::io::stderr().write_all(counts.as_bytes()).unwrap();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    let listed: usize = EXCEPTIONS
        .iter()
        .map(|exception| exception.cases.len())
        .sum();
    assert_eq!((agreed + excepted, excepted), (219, listed));
}

#[tokio::test]
async fn release_8_answers_as_its_daemons_did() {
    replay(
        "release_8_answers_as_its_daemons_did",
        Version::Pve8,
        "pve8-cases.jsonl",
    )
    .await;
}

#[tokio::test]
async fn release_9_answers_as_its_daemons_did() {
    replay(
        "release_9_answers_as_its_daemons_did",
        Version::Pve9,
        "pve9-cases.jsonl",
    )
    .await;
}
