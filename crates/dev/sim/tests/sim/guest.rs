//! Starting guests, and asking their agents.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use capve_sim::{
    Agent, AgentAnswers, AgentCall, AgentError, Boot, Exec, GuestEvent, Hypervisor, Interface,
};
use futures::future::{BoxFuture, join_all};
use hadris_iso::{IsoId, IsoOptions};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Api, CONFIG, START, VM, fast, iso_with, seed, vm};

const SEED: &str = "local:iso/seed.iso,media=cdrom";

#[tokio::test]
async fn a_guest_reads_its_seed() {
    let api = Api::start(fast().vm(vm().set("scsi0", "ceph:65536"))).await;
    let mut events = api.sim.subscribe();
    assert_eq!(
        api.finish(api.upload("pve1", "local", "seed.iso", &seed()).await)
            .await,
        "OK"
    );
    api.put(CONFIG, &[("ide0", SEED)]).await.data();
    assert_eq!(api.run(START, &[]).await, "OK");
    let Some(GuestEvent::Started(boot)) = events.recv().await else {
        panic!("it did not start")
    };
    assert_eq!(
        (boot.device.as_str(), &boot.cidata_drives),
        ("scsi0", &vec!["ide0".into()])
    );
    assert_eq!(boot.seed_text("meta-data"), Some("instance-id: one\n"));
    assert_eq!(boot.seed_text("user-data"), Some(""));

    assert_eq!(api.run(START, &[]).await, "VM 100 already running");
    assert_eq!(api.run(&format!("{VM}/status/shutdown"), &[]).await, "OK");
    assert!(matches!(
        events.recv().await,
        Some(GuestEvent::Stopped { vmid: 100, .. })
    ));
}

#[tokio::test]
async fn only_a_whole_iso_labelled_cidata_is_a_seed() {
    let api = Api::start(fast()).await;
    let read = |data: &[u8]| {
        api.sim.add_iso("pve1", "local:iso/a.iso", data).unwrap();
        api.sim.snapshot().isos[0].seed()
    };
    let labelled = |label| IsoOptions::new().with_id(IsoId::Volume, label);
    assert!(
        read(&iso_with(&labelled("CIDATA").with_rock_ridge()))
            .unwrap()
            .contains_key("meta-data")
    );
    assert!(
        !read(&iso_with(&labelled("cidata")))
            .unwrap()
            .contains_key("meta-data")
    );
    assert_eq!(read(&iso_with(&labelled("other").with_joliet())), None);
    let mut whole = seed();
    whole[16 * 2048 + 46..][..26].fill(0);
    assert!(
        read(&whole[..whole.len() - 100]).is_some(),
        "a label padded with zeros, and a short last sector"
    );
    assert_eq!(read(&whole[..whole.len() / 2]), None);
}

#[tokio::test]
async fn a_guest_that_could_not_come_up_fails_its_start() {
    let api = Api::start(fast()).await;
    api.sim
        .add_iso("pve1", "local:iso/seed.iso", seed())
        .unwrap();
    for (spec, reason) in [
        (vm().set("boot", "c"), "no bootable disk"),
        (vm().set("boot", "order=net0"), "no bootable disk"),
        (
            vm().set("ide0", SEED).set("ide2", "ceph:cloudinit"),
            "more than one cidata volume (ide0, ide2)",
        ),
        (
            vm().set("net0", "virtio,bridge=vmbr9"),
            "bridge 'vmbr9' does not exist",
        ),
        (
            vm().set("ide0", "local:iso/gone.iso,media=cdrom"),
            "volume 'local:iso/gone.iso' does not exist",
        ),
        (
            vm().set("arch", "aarch64").set("ide0", SEED),
            "Bus 'ide.0' not found",
        ),
        (
            vm().set("cores", "65"),
            "MAX 64 vcpus allowed per VM on this node",
        ),
        (
            vm().set("hostpci0", "mapping=gpu"),
            "PCI device mapping not found for 'gpu'",
        ),
    ] {
        api.sim.add_vm(spec).unwrap();
        let outcome = api.run(START, &[]).await;
        assert!(outcome.contains(reason), "{outcome}");
        let vm = api.sim.vm(100).unwrap();
        assert_eq!(
            (vm.running, vm.boots.len(), vm.refused_boots),
            (false, 0, vec![outcome])
        );
        api.sim.remove_vm(100).unwrap();
    }
}

#[tokio::test]
async fn absent_agents_tie_up_the_workers() {
    let api = Api::start(fast().vm(vm())).await;
    let path = format!("{VM}/agent/ping");
    let ping = async || api.post(&path, &[]).await;
    ping().await.is(500, "No QEMU guest agent configured");
    api.sim.set_config(100, "agent", "1").unwrap();
    ping().await.is(500, "VM 100 is not running");
    api.sim.start_vm(100).unwrap();
    api.sim.set_timings(|timings| timings.agent_timeout = 30.0);
    let before = api.sim.now();
    for reply in join_all([(); 4].map(|()| ping())).await {
        reply.is(500, "QEMU guest agent is not running");
    }
    assert!(
        api.sim.now() - before >= 60.0,
        "the fourth call waits for one of three workers"
    );
}

#[tokio::test]
async fn an_agent_gives_the_answers_that_it_was_given() {
    let api = Api::start(fast().vm(vm().set("agent", "enabled=1").running())).await;
    let addresses = vec![("192.0.2.5".parse().unwrap(), 24)];
    let answers = AgentAnswers {
        interfaces: vec![Interface {
            name: "eth0".into(),
            mac: "BC:24:11:00:00:01".into(),
            addresses,
        }],
        files: [("/etc/hostname".into(), "one\n".into())].into(),
        commands: [(
            "cloud-init status".into(),
            Exec {
                stdout: "done".into(),
                ..Exec::default()
            },
        )]
        .into(),
        refuse_exec: false,
    };
    api.sim
        .set_agent(100, Agent::Running(answers.clone()))
        .unwrap();
    let get = async |call: &str| api.get(&format!("{VM}/agent/{call}")).await;
    let interfaces = get("network-get-interfaces").await.data();
    assert_eq!(
        interfaces["result"][0]["ip-addresses"][0]["ip-address"],
        "192.0.2.5"
    );
    assert_eq!(
        get("file-read?file=/etc/hostname").await.data()["content"],
        "one\n"
    );
    assert!(
        get("file-read?file=/gone")
            .await
            .reason
            .starts_with("Agent error: ")
    );
    let command = [("command", "cloud-init"), ("command", "status")];
    let pid = api.post(&format!("{VM}/agent/exec"), &command).await.data()["pid"].clone();
    let status = get(&format!("exec-status?pid={pid}")).await.data();
    assert_eq!(
        status,
        json!({"exited": 1, "exitcode": 0, "out-data": "done"})
    );

    api.sim
        .set_agent(
            100,
            Agent::Running(AgentAnswers {
                refuse_exec: true,
                ..answers
            }),
        )
        .unwrap();
    assert!(
        api.post(&format!("{VM}/agent/exec"), &command)
            .await
            .reason
            .starts_with("Agent error: ")
    );
}

#[derive(Default)]
struct Recorder(Mutex<Vec<String>>);

impl Hypervisor for Recorder {
    fn start(&self, boot: &Boot, media: BTreeMap<String, Option<Bytes>>) -> Result<(), String> {
        let whole = media["ide0"].as_deref() == Some(&seed());
        self.0
            .lock()
            .push(format!("start {} with whole seed: {whole}", boot.vmid));
        Ok(())
    }

    fn stop(&self, vmid: u32) {
        self.0.lock().push(format!("stop {vmid}"));
    }

    fn change_medium(&self, _: u32, drive: &str, medium: Option<Bytes>) {
        self.0.lock().push(format!("{drive} holds {medium:?}"));
    }

    fn agent(&self, _: u32, call: AgentCall) -> BoxFuture<'static, Result<Value, AgentError>> {
        Box::pin(async move { Ok(format!("{call:?}").into()) })
    }
}

#[tokio::test]
async fn a_hypervisor_takes_the_place_of_the_guest() {
    let api = Api::start(fast().vm(vm().set("agent", "1").set("ide0", SEED))).await;
    api.sim
        .add_iso("pve1", "local:iso/seed.iso", seed())
        .unwrap();
    let recorder = Arc::new(Recorder::default());
    api.sim.set_hypervisor(recorder.clone());
    assert_eq!(api.run(START, &[]).await, "OK");
    assert_eq!(
        api.post(&format!("{VM}/agent/ping"), &[]).await.data()["result"],
        "Simple(\"ping\")"
    );
    api.put(CONFIG, &[("ide0", "none,media=cdrom")])
        .await
        .data();
    api.sim.host_down("pve1").unwrap();
    assert_eq!(
        *recorder.0.lock(),
        [
            "start 100 with whole seed: true",
            "ide0 holds None",
            "stop 100"
        ]
    );
}
