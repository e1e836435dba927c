//! Every call against the simulator, as Proxmox 8 and as 9. The two share no code, so each checks
//! the other; all their traffic is then held against Proxmox's own API schemas.

mod cluster;
mod firewall;
mod machine;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use capve_proxmox::{Client, Endpoint, Result, Settings, TaskState, Token, Trust, Upid, VmId};
use capve_sim::{
    Agent, AgentAnswers, Config, Interface, Sim, Storage, StorageKind, TEMPLATE, TOKEN_ID,
    TOKEN_SECRET, Timings, Version, VmSpec, schema::Schema,
};
use parking_lot::Mutex;

use crate::{parse, shared_data};

const TIME_SCALE: f64 = 200.0;
const RUNNING: u32 = 500;
const CONTAINER: u32 = 501;

fn id(vmid: u32) -> VmId {
    VmId::new(vmid).unwrap()
}

struct Bed {
    sim: Sim,
    client: Client,
    /// The names of the calls that have succeeded.
    succeeded: Arc<Mutex<BTreeSet<&'static str>>>,
}

impl Bed {
    async fn start(version: Version) -> Self {
        let agent = AgentAnswers {
            interfaces: vec![Interface {
                name: "eth0".into(),
                mac: "bc:24:11:00:00:01".into(),
                addresses: vec![(parse("192.0.2.10"), 24)],
            }],
            files: [("/etc/hostname".into(), "cp-1\n".into())].into(),
            ..AgentAnswers::default()
        };
        let config = Config::default()
            .version(version)
            .time_scale(TIME_SCALE)
            .timings(Timings {
                statistics: 0.0,
                ..Timings::default()
            })
            .vm(VmSpec::new(RUNNING, "pve1", "ceph")
                .running()
                .snapshot("before"))
            .vm(VmSpec::container(CONTAINER, "pve2"))
            .storage(Storage::new("local-zfs", StorageKind::ZfsPool))
            .pool("k8s")
            .vnet("tenant", "zone1")
            .pci_mapping("gpu", &["pve2", "pve2"])
            .usb_mapping("dongle", &["pve3"])
            .agent(Agent::Running(agent))
            .record_replies();
        let sim = Sim::start(config).await.unwrap();
        let succeeded = Arc::new(Mutex::new(BTreeSet::new()));
        let log = succeeded.clone();
        let client = Client::new(Settings {
            observer: Some(Arc::new(move |call, _, failure| {
                log.lock().extend(failure.is_none().then_some(call));
            })),
            ..settings(&sim, TOKEN_ID, TOKEN_SECRET)
        });
        Self {
            sim,
            client: client.unwrap(),
            succeeded,
        }
    }

    /// Follows a task to its end.
    async fn outcome(&self, begun: Result<Upid>) -> Result<()> {
        let upid = begun?;
        let mut state = TaskState::Running;
        eventually(async || {
            state = self.client.task_state(&upid).await.unwrap();
            !state.is_running()
        })
        .await;
        match state {
            TaskState::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }
}

fn settings(sim: &Sim, token: &str, secret: &str) -> Settings {
    let endpoints = Endpoint::parse_list(&sim.urls().join(" ")).unwrap();
    Settings {
        tls: Trust::RootCa(sim.ca_pem().into()),
        time_scale: TIME_SCALE,
        ..Settings::new(endpoints, Token::new(token, secret).unwrap())
    }
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        let mut ticks = tokio::time::interval(Duration::from_millis(10));
        while !holds().await {
            ticks.tick().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll)
        .await
        .unwrap();
}

/// The client's calls, from its source, so that a new one cannot go without a contract.
fn declared_calls() -> BTreeSet<String> {
    let mut calls = BTreeSet::new();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/api")).unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let after = source.split("pub async fn ").skip(1);
        calls.extend(after.map(|rest| rest.split_once('(').unwrap().0.to_owned()));
    }
    assert!(calls.contains("clone_vm"));
    calls
}

/// `absent` marks the calls that this version does not have.
async fn keeps_the_contract(version: Version, absent: &str, schema: &str) {
    let bed = Bed::start(version).await;
    cluster::beyond_the_schema(&bed).await;
    cluster::identity(&bed).await;
    firewall::every_edit(&bed).await;
    let unlisted = bed.sim.requests().len();
    cluster::inventory(&bed, version).await;
    machine::life(&bed).await;
    machine::shutdown(&bed).await;
    machine::image(&bed).await;
    machine::refusals(&bed).await;
    cluster::high_availability(&bed, version).await;
    cluster::moving_apart(&bed, version).await;
    cluster::credentials(&bed).await;
    cluster::outages(&bed).await;

    let mut untried = declared_calls();
    untried.retain(|call| !bed.succeeded.lock().contains(call.as_str()) && !call.contains(absent));
    assert_eq!(untried, BTreeSet::new());

    if let Some(path) = shared_data(&format!("the check against {schema}"), schema) {
        let violations = Schema::load(&path)
            .unwrap()
            .check(&bed.sim.requests()[unlisted..]);
        assert!(violations.is_empty(), "{violations:#?}");
    }
}

#[tokio::test]
async fn every_call_works_on_proxmox_8() {
    keeps_the_contract(Version::Pve8, "_rule", "pve8-api-schema.json").await;
}

#[tokio::test]
async fn every_call_works_on_proxmox_9() {
    keeps_the_contract(Version::Pve9, "_group", "pve9-api-schema.json").await;
}
