//! Proxmox's firewall on a machine's VM.

use capve_sim::{Fault, Firewall, FirewallEntry, IpSet, Rule, Sim, TEMPLATE, Version};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const RULES: &str = "/nodes/{node}/qemu/{vmid}/firewall/rules";

fn entry<const N: usize>(pairs: [(&str, &str); N]) -> FirewallEntry {
    pairs.map(|(key, value)| (key.into(), value.into())).into()
}

fn actions(firewall: &Firewall) -> Vec<&str> {
    let rules = firewall.rules.iter().filter(|rule| rule["enable"] == "1");
    rules.map(|rule| rule["action"].as_str()).collect()
}

fn sources(firewall: &Firewall) -> Vec<&str> {
    let set = firewall.sets.get("ipfilter-net0");
    let entries = set.into_iter().flat_map(|set| &set.entries);
    let mut sources = Vec::from_iter(entries.map(|entry| entry["cidr"].as_str()));
    sources.sort_unstable();
    sources
}

#[tokio::test]
async fn it_is_in_force_before_the_first_start_and_what_is_missing_is_named() -> Result<()> {
    let world = World::setup()
        .sim(|sim| sim.version(Version::Pve8))
        .start()
        .await?;
    world.sim.edit_firewall(TEMPLATE, |firewall| {
        let entries = vec![entry([("cidr", "192.0.2.99")])];
        let set = IpSet {
            comment: None,
            entries,
        };
        firewall.sets.insert("ipfilter-net0".into(), set);
    });
    world
        .sim
        .inject(Rule::on("POST", RULES, Fault::DropAfter))?;
    let spec = json!({
        "firewall": {
            "securityGroups": ["node", "api"],
            "ipFilter": {"allowedRanges": ["10.244.0.1/16", "2001:db8::/64"]},
        },
        "network": {"networkDevices": [
            {"name": "net0", "bridge": "vmbr0"},
            {"name": "net1", "bridge": "vmbr0", "firewall": false, "dhcp4": true},
        ]},
    });
    world.machine("a").control_plane().spec(spec).await?;
    says(&world, "a", "SecurityGroupNotFound", "group node").await?;
    world.sim.set_security_groups(&["node", "api"]);
    world.reason("a", "FirewallDisabled").await?;
    assert!(sent(&world, "POST", START).is_empty());

    world.sim.set_datacenter_firewall(true);
    let vm = booted(&world, "a").await?;
    world.reason("a", "Filtering").await?;
    let (machine, firewall) = (world.ready("a").await?, world.sim.firewall(vm.vmid));
    let mut wanted = [
        "10.244.0.0/16",
        machine.addresses()[0],
        "192.0.2.4",
        "2001:db8::/64",
    ];
    wanted.sort_unstable();
    assert_eq!(sources(&firewall), wanted);
    assert_eq!(
        (actions(&firewall), firewall.sets.len()),
        (vec!["node", "api"], 1)
    );
    let options = [
        ("dhcp", "1"),
        ("enable", "1"),
        ("policy_in", "DROP"),
        ("policy_out", "ACCEPT"),
    ];
    assert_eq!(firewall.options, entry(options));
    let config = &vm.boots[0].config;
    assert!(config["net0"].contains("firewall=1") && config["net1"].contains("firewall=0"));
    let mut writes = world.proxmox_writes().into_iter();
    let last = writes
        .rfind(|write| write.route.contains("/firewall/"))
        .unwrap();
    assert!(vm.boots[0].at - last.at >= 10.0);
    clean_end(&world).await
}

#[tokio::test]
async fn it_follows_the_spec_on_a_running_vm_and_leaves_an_admins_entries() -> Result<()> {
    let world = World::start().await?;
    world.sim.set_datacenter_firewall(true);
    world.sim.set_security_groups(&["node", "web", "db"]);
    world.machine("a").await?;
    joined(&world, "a").await?;
    let (machine, vmid) = (world.ready("a").await?, world.vm("a").await?.vmid);
    let address = machine.addresses()[0];
    let until = async |what: &str, holds: &dyn Fn(&Firewall) -> bool| {
        world
            .until_sim(what, |sim: &Sim| holds(&sim.firewall(vmid)))
            .await
    };

    let filter = |range| json!({"allowedRanges": [range]});
    let firewall = json!({"securityGroups": ["node", "web"], "ipFilter": filter("10.1.0.0/16")});
    world.edit("a", json!({"firewall": firewall})).await?;
    world.reason("a", "Filtering").await?;
    assert_eq!(sources(&world.sim.firewall(vmid)), ["10.1.0.0/16", address]);
    assert!(world.vm("a").await?.config["net0"].contains("firewall=1"));

    world.sim.edit_firewall(vmid, |firewall| {
        let rule = entry([("type", "in"), ("action", "DROP"), ("enable", "1")]);
        firewall.rules.insert(0, rule);
        let set = firewall.sets.get_mut("ipfilter-net0").unwrap();
        set.entries.push(entry([("cidr", "203.0.113.1")]));
    });
    let firewall = json!({
        "securityGroups": ["node", "db"], "policyIn": "Reject", "ipFilter": filter("10.2.0.0/16"),
    });
    world.edit("a", json!({"firewall": firewall})).await?;
    until("the policy has changed", &|now| {
        now.options["policy_in"] == "REJECT"
    })
    .await?;
    let edited = world.sim.firewall(vmid);
    assert_eq!(actions(&edited), ["DROP", "node", "db"]);
    assert_eq!(sources(&edited), ["10.2.0.0/16", address, "203.0.113.1"]);
    world.assert_quiet().await?;

    // Only the audit of running VMs can notice these.
    world.sim.set_datacenter_firewall(false);
    world
        .sim
        .edit_firewall(vmid, |firewall| drop(firewall.rules.pop()));
    world.reason("a", "FirewallDisabled").await?;
    assert_eq!(world.sim.firewall(vmid), edited);
    world.ready("a").await?;

    world.edit("a", json!({"firewall": null})).await?;
    let is_over = |machine: &Value| machine.condition("Firewall").is_null();
    (world.until(kind::PROXMOX_MACHINE, "a", "has no firewall", is_over)).await?;
    let left = world.sim.firewall(vmid);
    assert_eq!(
        (&*left.options["enable"], actions(&left)),
        ("0", vec!["DROP"])
    );
    assert!(left.sets.is_empty());
    assert_eq!(world.vm("a").await?.boots.len(), 1);
    assert_nothing_refused(&world).await
}
