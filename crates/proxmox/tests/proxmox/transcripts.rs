//! Gives the client every reply that Proxmox's real daemons were recorded giving.

use std::{collections::BTreeSet, fs, sync::Arc};

use capve_proxmox::{
    Checksum, ChecksumAlgorithm, Client, CloneRequest, ConfigUpdate, Content, DownloadRequest,
    Error, HaGroup, HaNodes, HaRule, Result, TaskFilter, TaskLog, TaskState, Upid, VmId,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{mock::*, parse, shared_data};

/// Words of a failure, and the label of what it was. The first match counts.
const FAILURES: &[(&str, &str)] = &[
    ("closed without a reply", "outcome_unknown"),
    ("596 Broken pipe", "outcome_unknown"),
    ("595 ", "host_unreachable"),
    ("Authentication failed", "unauthorized"),
    ("pool 'nope' does not exist", "invalid"),
    ("Permission check failed", "forbidden"),
    ("not implemented", "unsupported"),
    ("migrated to rules", "unsupported"),
    ("no such task", "unknown_task"),
    ("unable to open file - No such file", "unknown_task"),
    ("already exists", "vmid_taken"),
    ("Parameter verification failed", "invalid"),
    (".conf' does not exist", "not_on_node"),
    ("unable to find configuration file", "not_on_node"),
    ("hostname lookup", "unknown_node"),
    ("no such cluster node", "unknown_node"),
    ("storage 'nope' does not exist", "unknown_storage"),
    ("no quorum?", "no_quorum"),
    ("' - Permission denied", "no_quorum"),
    ("pvesm status", "ssh_failed"),
    ("port 22: Connection refused", "ssh_failed"),
    ("guest agent is not running", "agent_not_running"),
    ("is not running", "not_running"),
    ("already running", "already_running"),
    ("is running - destroy failed", "still_running"),
    ("without --online", "still_running"),
    ("protection mode", "protected"),
    ("in use by linked clone", "in_use"),
    ("file change by other user", "digest_mismatch"),
    ("checksum mismatch: got", "checksum_mismatch"),
    ("not HA managed", "unknown_ha_entry"),
    ("already defined", "already_exists"),
    ("already a pool member", "already_exists"),
    ("group is used by service", "ha_group_in_use"),
    ("balloon value too large", "invalid"),
    ("invalid bootorder", "invalid"),
    ("no options specified", "invalid"),
    ("VM uses local storage", "invalid"),
    ("non-shared storage", "invalid"),
    ("not allowed for linked clones", "invalid"),
    ("snapshot 'nosnap'", "invalid"),
    ("does not support 'iso'", "invalid"),
    ("not configured for content-type", "invalid"),
    ("400 Rule", "invalid"),
    // Nothing depends on telling these apart. They are shown in Proxmox's words.
    ("Agent error", "other"),
    ("unmanaged resource", "other"),
    ("does not exist in cluster", "other"),
    ("purge parameter not set", "other"),
    (".iso' does not exist", "other"),
    ("template to a template", "other"),
    ("if it's a template", "other"),
    ("vcpus allowed", "other"),
    ("failed to stat", "other"),
    ("disk 'scsi7'", "other"),
    ("shrinking disks", "other"),
    ("resize a cdrom", "other"),
    ("bridge 'vmbr9' does not exist", "other"),
    ("Cannot allocate memory", "other"),
    ("ERROR 404", "other"),
    ("local cdrom image", "other"),
    ("Unknown protocol", "other"),
];

/// Makes the call that has this method and path. `None` if the client has no such call.
async fn call(client: &Client, method: &str, path: &str, params: &Value) -> Option<Result<()>> {
    let (node, upid, storage) = (&node(), &parse(UPID), &parse("local"));
    let (name, nodes) = (parse("lab"), HaNodes::from([(node.clone(), None)]));
    let mut update = ConfigUpdate::new();
    update.set("cores", 1).unwrap();
    macro_rules! made {
        ($call:ident($($argument:expr),*)) => { client.$call($($argument),*).await.map(drop) };
    }
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    Some(match (method, &segments[..]) {
        ("GET", ["version"]) => made!(version()),
        ("GET", ["access", "permissions"]) => made!(permissions(None)),
        ("GET", ["pools"]) => made!(pools()),
        ("PUT", ["pools", _]) => made!(add_to_pool(&parse("k8s"), VM)),
        (_, ["cluster", rest @ ..]) => match (method, rest) {
            ("GET", ["status"]) => made!(cluster_status()),
            // The client never filters this list, and takes one without hosts for damaged.
            ("GET", ["resources"]) if params.get("type").is_none() => made!(resources()),
            ("GET", ["tasks"]) => made!(cluster_tasks()),
            ("GET", ["options"]) => made!(vmid_range()),
            ("GET", ["nextid"]) => made!(next_id()),
            ("GET", ["mapping", "pci"]) => made!(pci_mappings()),
            ("GET", ["ha", "status", "current"]) => made!(ha_status()),
            ("GET", ["ha", "resources"]) => made!(ha_resources()).and(made!(ha_guests())),
            ("GET", ["ha", "groups"]) => made!(ha_groups()),
            ("GET", ["ha", "rules"]) => made!(ha_rules()),
            ("POST", ["ha", "resources"]) => made!(add_ha_resource(VM, None, None, None)),
            ("POST", ["ha", "groups"]) => made!(create_ha_group(&HaGroup {
                name,
                nodes,
                restricted: true,
                nofailback: false,
                comment: None,
                digest: None,
            })),
            ("POST", ["ha", "rules"]) => made!(create_ha_rule(&HaRule {
                name,
                nodes,
                vms: [VM].into(),
                containers: [].into(),
                strict: true,
                comment: None,
                digest: None,
            })),
            ("DELETE", ["ha", "resources", _]) => made!(remove_ha_resource(VM)),
            ("DELETE", ["ha", "groups", _]) => made!(delete_ha_group(&name)),
            ("DELETE", ["ha", "rules", _]) => made!(delete_ha_rule(&name)),
            _ => return None,
        },
        (_, ["nodes", _, "qemu", _, rest @ ..]) => match (method, rest) {
            ("DELETE", []) => made!(destroy(node, VM, true, false)),
            ("GET", ["config"]) => made!(vm_config(node, VM)),
            ("PUT", ["config"]) => made!(update_config(node, VM, &update, None)),
            ("POST", ["config"]) => made!(update_config_task(node, VM, &update, None)),
            ("PUT", ["resize"]) => made!(resize(node, VM, parse("scsi0"), 1 << 30, None)),
            ("POST", ["clone"]) => made!(clone_vm(&CloneRequest::new(node.clone(), VM, VmId::MAX))),
            ("POST", ["migrate"]) => made!(migrate(node, VM, &parse("pve2"), None)),
            ("POST", ["template"]) => made!(make_template(node, VM)),
            ("GET", ["status", "current"]) => made!(vm_status(node, VM)),
            ("POST", ["status", "start"]) => made!(start(node, VM)),
            ("POST", ["status", "stop"]) => made!(stop(node, VM)),
            ("POST", ["agent", "ping"]) => made!(agent_ping(node, VM)),
            ("GET", ["agent", "file-read"]) => made!(agent_file_read(node, VM, "/a")),
            ("GET", ["agent", "network-get-interfaces"]) => made!(agent_interfaces(node, VM)),
            _ => return None,
        },
        (_, ["nodes", _, rest @ ..]) => match (method, rest) {
            ("POST", ["qemu"]) => made!(create_vm(node, VM, &update, None)),
            ("GET", ["status"]) => made!(node_status(node)),
            ("GET", ["network"]) => made!(bridges(node)),
            ("GET", ["tasks"]) => made!(node_tasks(node, &TaskFilter::default())),
            ("GET", ["tasks", _, "status"]) => made!(task_state(upid)),
            ("GET", ["tasks", _, "log"]) => made!(task_log(upid, 0, 0)),
            ("GET", ["storage"]) => made!(node_storages(node)),
            ("GET", ["storage", _, "content"]) => made!(storage_content(node, storage, None, None)),
            ("POST", ["storage", _, "upload"]) => made!(upload_iso(node, storage, "a.iso", "a")),
            ("POST", ["storage", _, "download-url"]) => made!(download_url(&DownloadRequest {
                node: node.clone(),
                storage: storage.clone(),
                content: Content::Import,
                file_name: "a.qcow2".into(),
                url: "http://192.0.2.1/a.qcow2".into(),
                checksum: Checksum::new(ChecksumAlgorithm::Md5, &"0".repeat(32)).unwrap(),
            })),
            ("DELETE", ["storage", _, "content", ..]) => {
                made!(delete_volume(node, &parse("local:iso/a.iso")))
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Counts what was checked, and gathers what was wrong.
#[derive(Default)]
struct Tally {
    parsed: usize,
    refusals: usize,
    tasks: usize,
    failed_tasks: usize,
    /// Successes of calls that the client never makes.
    uncalled: Vec<String>,
    used: BTreeSet<&'static str>,
    faults: BTreeSet<String>,
}

impl Tally {
    /// Returns the words by which the failure is known.
    fn judge(&mut self, recorded: &str, error: &Error) -> &'static str {
        let row = FAILURES.iter().find(|(words, _)| recorded.contains(words));
        let (words, label) = row.copied().unwrap_or(("", "listed"));
        self.used.insert(words);
        if label != error.kind().label() {
            self.faults
                .insert(format!("{:?} is not {label}: {error}", error.kind()));
        }
        words
    }

    fn task(&mut self, upid: &Upid, task: &Value) {
        let lines = task["log"].as_array().into_iter().flatten();
        let lines: Vec<String> = lines.map(|line| text(line).to_owned()).collect();
        let log = TaskLog {
            total: lines.len() as u64,
            lines,
        };
        let exit_status = text(&task["exitstatus"]);
        self.tasks += 1;
        let is_right = match TaskState::ended(upid, exit_status) {
            TaskState::Failed(error) => {
                self.failed_tasks += 1;
                let error = log.explain(upid, error);
                let words = self.judge(&format!("{exit_status} {}", task["log"]), &error);
                error.message().contains(words)
            }
            TaskState::Succeeded { warnings: 0 } => {
                let frees = matches!(upid.kind(), "qmdestroy" | "qmconfig");
                // The recording hosts lacked `chattr` and `udevadm` at times.
                let has_fault = task["log"]
                    .to_string()
                    .contains("No such file or directory");
                exit_status == "OK" && (!frees || log.is_clean() != has_fault)
            }
            TaskState::Succeeded { warnings } => log.warnings().len() == warnings as usize,
            TaskState::Running => false,
        };
        if !is_right {
            self.faults
                .insert(format!("the log of {upid} is misread: {task}"));
        }
    }
}

#[tokio::test]
async fn every_recorded_reply_is_read_as_what_it_was() {
    let Some(directory) = shared_data("the reading of recorded replies", "transcripts") else {
        return;
    };
    let answer = Arc::new(Mutex::new(Answer::hang_up()));
    let next = answer.clone();
    let mock = Mock::start(move |_| next.lock().clone()).await;
    let (client, mut tally) = (mock.client(), Tally::default());
    let files = fs::read_dir(directory)
        .unwrap()
        .map(|file| file.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|end| end == "jsonl")) {
        for line in fs::read_to_string(file).unwrap().lines() {
            let record: Value = parse(line);
            let (method, path) = (text(&record["method"]), text(&record["path"]));
            let status = format!("{} {}", record["status"], text(&record["reason"]));
            let body = match &record["body"] {
                Value::String(text) => text.clone(),
                json => json.to_string(),
            };
            *answer.lock() = match record["status"] == 0 {
                true => Answer::hang_up(),
                false => Answer::http(&status, &body),
            };
            let is_success = record["status"] == 200;
            let outcome = match call(&client, method, path, &record["params"]).await {
                Some(outcome) => outcome,
                None if is_success => {
                    tally.uncalled.push(format!("{method} {path}"));
                    continue;
                }
                // A failure is classified the same whatever the call.
                None => client.version().await.map(drop),
            };
            match outcome {
                Ok(()) if is_success => tally.parsed += 1,
                Ok(()) => drop(
                    tally
                        .faults
                        .insert(format!("{status} passes for a success")),
                ),
                Err(error) => {
                    tally.refusals += 1;
                    tally.judge(&format!("{status} {body}"), &error);
                }
            }
            if record["task"]["exitstatus"].is_string() {
                tally.task(&parse(text(&record["body"]["data"])), &record["task"]);
            }
        }
    }
    println!(
        "{} replies parsed, {} failures classified, {} tasks read of which {} failed; not called: {:?}",
        tally.parsed, tally.refusals, tally.tasks, tally.failed_tasks, tally.uncalled
    );
    assert!(tally.faults.is_empty(), "{:#?}", tally.faults);
    let unseen = FAILURES
        .iter()
        .filter(|(words, _)| !tally.used.contains(words));
    assert_eq!(
        Vec::from_iter(unseen),
        [&("", ""); 0],
        "no transcript has these"
    );
    let unused_calls = ["GET /nodes", "/pending", "GET /cluster/resources"];
    let is_unused = |call: &String| unused_calls.iter().any(|end| call.ends_with(end));
    assert!(tally.uncalled.iter().all(is_unused), "{:?}", tally.uncalled);
}
