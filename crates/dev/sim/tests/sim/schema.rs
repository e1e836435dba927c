//! Every call that the simulator serves, against Proxmox's published API schema.

use std::collections::BTreeSet;

use capve_sim::schema::Schema;
use capve_sim::{Agent, AgentAnswers, Download, Exec, Request, Token, Version};
use serde_json::json;

use crate::support::{Api, fast, seed, send, shared_data, task_path};

/// Calls in an order in which each succeeds. A first word of `8` or `9` names a release.
const TOUR: &str = "
    POST /access/ticket username=root@pam&password=secret
    POST /pools poolid=a
    POST /pools poolid=b
    POST /nodes/pve1/storage/local/download-url url=https://images.example/a&content=import&filename=a.raw
    POST /nodes/pve1/qemu vmid=200&scsi0=ceph:0,import-from=local:import/a.raw&agent=1&net0=virtio
    POST /nodes/pve1/qemu/200/template
    POST /nodes/pve1/qemu/200/clone newid=100&pool=a&name=one
    POST /nodes/pve1/qemu/100/config tags=a&onboot=1
    PUT /nodes/pve1/qemu/100/resize disk=scsi0&size=9G
    POST /nodes/pve1/qemu/100/status/start
    PUT /nodes/pve1/qemu/100/config cores=4&memory=1024&delete=tags
    GET /nodes/pve1/qemu/100/pending
    GET /nodes/pve1/qemu/100/config
    GET /nodes/pve1/qemu/9000/config
    GET /nodes/pve1/qemu/100/snapshot
    GET /cluster/firewall/options
    GET /cluster/firewall/groups
    PUT /nodes/pve1/qemu/100/firewall/options enable=1
    GET /nodes/pve1/qemu/100/firewall/options
    POST /nodes/pve1/qemu/100/firewall/rules type=group&action=web
    GET /nodes/pve1/qemu/100/firewall/rules
    PUT /nodes/pve1/qemu/100/firewall/rules/0 moveto=1
    DELETE /nodes/pve1/qemu/100/firewall/rules/0
    POST /nodes/pve1/qemu/100/firewall/ipset name=own
    POST /nodes/pve1/qemu/100/firewall/ipset/own cidr=192.0.2.0/24
    GET /nodes/pve1/qemu/100/firewall/ipset
    GET /nodes/pve1/qemu/100/firewall/ipset/own
    DELETE /nodes/pve1/qemu/100/firewall/ipset/own/192.0.2.0/24
    DELETE /nodes/pve1/qemu/100/firewall/ipset/own
    GET /nodes/pve1/qemu/100/status/current
    POST /nodes/pve1/qemu/100/agent/ping
    GET /nodes/pve1/qemu/100/agent/get-osinfo
    GET /nodes/pve1/qemu/100/agent/network-get-interfaces
    GET /nodes/pve1/qemu/100/agent/file-read file=/a
    POST /nodes/pve1/qemu/100/agent/exec command=true
    GET /nodes/pve1/qemu/100/agent/exec-status pid={pid}
    POST /nodes/pve1/qemu/100/status/reboot
    POST /cluster/ha/resources sid=vm:100&state=ignored
    PUT /cluster/ha/resources/vm:100 max_restart=2
    8 POST /cluster/ha/groups group=all&nodes=pve1
    8 PUT /cluster/ha/groups/all restricted=1
    8 GET /cluster/ha/groups
    8 GET /cluster/ha/groups/all
    8 DELETE /cluster/ha/groups/all
    9 POST /cluster/ha/rules rule=all&type=node-affinity&nodes=pve1&resources=vm:100
    9 PUT /cluster/ha/rules/all type=node-affinity&strict=1
    9 GET /cluster/ha/rules
    9 GET /cluster/ha/rules/all
    9 DELETE /cluster/ha/rules/all
    GET /cluster/ha/resources
    GET /cluster/ha/resources/vm:100
    GET /cluster/ha/status/current
    GET /cluster/ha/status/manager_status
    GET /access/permissions
    GET /cluster/mapping/pci check-node=pve2
    GET /cluster/mapping/pci/gpu
    GET /cluster/mapping/usb
    GET /cluster/mapping/dir
    GET /cluster/nextid
    GET /cluster/options
    GET /cluster/replication
    DELETE /cluster/replication/100-0 force=1
    GET /cluster/resources
    GET /cluster/sdn/vnets
    GET /cluster/status
    GET /cluster/tasks
    GET /nodes
    GET /nodes/pve1/network type=any_bridge
    GET /nodes/pve1/capabilities/qemu/cpu
    GET /nodes/localhost/certificates/info
    GET /nodes/pve1/qemu
    GET /nodes/pve1/lxc
    GET /nodes/pve1/status
    GET /nodes/pve1/storage format=1
    GET /nodes/pve1/storage/ceph/status
    GET /nodes/pve1/storage/ceph/content
    GET /nodes/pve1/storage/local/content
    GET /nodes/pve1/storage/local/content/iso/a.iso
    GET /nodes/pve1/tasks source=all
    GET {task}/log
    DELETE {task}
    GET /pools
    GET /pools poolid=a
    GET /pools/a
    GET /storage
    GET /version
    PUT /pools poolid=b&vms=100&allow-move=1
    PUT /pools/b vms=100&delete=1
    DELETE /pools poolid=a
    DELETE /pools/b
    DELETE /cluster/ha/resources/vm:100
    DELETE /nodes/pve1/storage/local/content/local:iso/a.iso
    POST /nodes/pve1/qemu/100/status/shutdown
    POST /nodes/pve1/qemu/100/status/stop
    POST /nodes/pve1/qemu/100/migrate target=pve2
    DELETE /nodes/pve2/qemu/100 purge=1&destroy-unreferenced-disks=1";

async fn tour(version: Version, release: &str) -> Vec<Request> {
    let agent = AgentAnswers {
        files: [("/a".into(), "text".into())].into(),
        commands: [("true".into(), Exec::default())].into(),
        ..AgentAnswers::default()
    };
    let config = fast()
        .version(version)
        .record_replies()
        .agent(Agent::Running(agent));
    let config = config.vnet("net1", "zone1").pci_mapping("gpu", &["pve1"]);
    let api = Api::start(config.token(Token::new("root@pam", "secret"))).await;
    api.sim
        .add_download("https://images.example/a", Download::new("image"));
    let upload = api.upload("pve1", "local", "a.iso", &seed()).await;
    let (task, mut pid) = (task_path(&upload.body["data"]), String::new());
    assert_eq!(api.finish(upload).await, "OK");
    for line in TOUR.trim().lines() {
        let line = line.replace("{task}", &task).replace("{pid}", &pid);
        let mut words = line.split_whitespace().peekable();
        if words
            .next_if(|word| word.len() == 1)
            .is_some_and(|only| only != release)
        {
            continue;
        }
        let method = words.next().unwrap();
        let reply = send(api.request(method, &Vec::from_iter(words).join("?")))
            .await
            .unwrap();
        assert_eq!(reply.status, 200, "{line}: {reply:?}");
        pid = reply.body["data"]["pid"].to_string();
        if reply.body["data"]
            .as_str()
            .is_some_and(|data| data.starts_with("UPID:"))
        {
            assert_eq!(api.finish(reply).await, "OK", "{line}");
        }
    }
    api.sim.requests()
}

#[tokio::test]
async fn every_call_is_served_and_agrees_with_the_schema_of_its_release() {
    let mut unvisited: BTreeSet<_> = capve_sim::routes().collect();
    for (version, release) in [(Version::Pve8, "8"), (Version::Pve9, "9")] {
        let mut requests = tour(version, release).await;
        unvisited.retain(|(method, route)| {
            !requests
                .iter()
                .any(|r| r.is(method, route) && r.reply.is_some())
        });
        // The schema files do not cover these calls.
        let uncovered = [
            "/lxc",
            "/replication",
            "/capabilities",
            "/usb",
            "/dir",
            "/certificates",
            "/firewall",
        ];
        requests.retain(|request| !uncovered.iter().any(|part| request.route.contains(part)));
        let test = "every_call_is_served_and_agrees_with_the_schema_of_its_release";
        if let Some(path) = shared_data(test, &format!("pve{release}-api-schema.json")) {
            assert_eq!(
                Schema::load(path).unwrap().check(&requests),
                [""; 0],
                "release {release}"
            );
        }
    }
    assert_eq!(unvisited, BTreeSet::new());
}

#[test]
fn the_checker_finds_violations() {
    let Some(path) = shared_data("the_checker_finds_violations", "pve9-api-schema.json") else {
        return;
    };
    let schema = Schema::load(path).unwrap();
    let params = [
        ("node", "a"),
        ("cores", "0"),
        ("net0", "virtio,tag=x"),
        ("colour", "red"),
    ];
    let request = Request {
        method: "PUT".into(),
        route: "/nodes/{node}/qemu/{vmid}/config".into(),
        user: Some("root@pam".into()),
        params: params.map(|(key, value)| (key.into(), value.into())).into(),
        reply: Some(json!([])),
        ..Request::default()
    };
    let expected = [
        "parameter vmid is missing",
        "parameter cores is out of range: '0'",
        "parameter net0 property tag is not of type integer: 'x'",
        "parameter colour is unknown",
    ];
    assert_eq!(schema.check_request(&request), expected);
    assert_eq!(schema.check_reply(&request), ["reply is not of type null"]);
}
