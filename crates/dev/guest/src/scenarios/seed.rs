//! A guest takes its identity and network from the seed, and keeps them once the seed is gone.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use capve_sim::{Sim, TEMPLATE, Vm, VmSpec};
use capve_testbed::{Object, Setup, World, kind};
use serde_json::{Value, json};

use super::{Stage, same};
use crate::network::{BRIDGES, Bridge};

const NAME: &str = "seeded";
const FIRST: &Bridge = &BRIDGES[0];
const SECOND: &Bridge = &BRIDGES[1];
/// Pools of another IPAM provider, each with the address and prefix that it gives.
const POOLS: [(&str, &str, u8); 2] = [("v4", "198.51.100.10", 24), ("v6", "2001:db8:1::10", 64)];

const BOOTSTRAP_DATA: &str = "## template: jinja
#cloud-config
runcmd:
  - echo {{ ds.meta_data.local_hostname }} {{ ds.meta_data.instance_id }} >> /var/lib/bootstrapped
";

/// A route without a gateway. One for IPv6 would take the place of the seed's route to `100::`.
const DIRECT: &str = "172.16.0.0/12";

pub fn configure(setup: Setup) -> Setup {
    let template = VmSpec::template(TEMPLATE, "pve1", "ceph")
        .set("boot", "c")
        .set("bootdisk", "scsi0")
        .set("ide2", "ceph:cloudinit,media=cdrom");
    let cluster = json!({
        "ipv4Config": {"addresses": ["192.0.2.10"], "prefix": 24, "gateway": FIRST.gateway4},
        "ipv6Config": {"addresses": ["2001:db8::10"], "prefix": 64, "gateway": FIRST.gateway6},
    });
    setup.cluster(cluster).sim(|mut sim| {
        for host in &mut sim.hosts {
            host.bridges.insert(SECOND.name.into());
        }
        sim.vm(template)
    })
}

fn machine_spec() -> Value {
    let pools = POOLS.map(|(name, ..)| {
        json!({"apiGroup": "ipam.cluster.x-k8s.io", "kind": "InClusterIPPool", "name": name})
    });
    json!({
        "numSockets": 1,
        "numCores": 1,
        "memoryMiB": 1024,
        "network": {
            "networkDevices": [
                {"name": "net0", "bridge": FIRST.name, "routes": [{"to": DIRECT}]},
                {"name": "net1", "bridge": SECOND.name, "ipPoolRef": pools, "linkMtu": 1400},
            ],
            "vrfs": [{
                "name": "vrf-ext",
                "table": 500,
                "interfaces": ["net1"],
                "routes": [
                    {"to": "0.0.0.0/0", "via": SECOND.gateway4, "metric": 50},
                    {"to": "::/0", "via": SECOND.gateway6, "metric": 50},
                ],
                "routingPolicy": [{"from": "203.0.113.0/24"}, {"from": "2001:db8:2::/112"}],
            }],
        },
    })
}

/// What the guest must have, in the words of [`network`].
fn wanted_network() -> BTreeSet<String> {
    let facts = [
        "net0 has 192.0.2.10/24",
        "net0 has 2001:db8::10/64",
        "net0 has MTU 1500",
        "net1 has 198.51.100.10/24",
        "net1 has 2001:db8:1::10/64",
        "net1 has MTU 1400",
        "net1 is in vrf-ext",
        "default via 192.0.2.1 on net0 in table main",
        "default via 2001:db8::1 on net0 in table main",
        "100:: via 2001:db8::1 on net0 in table main",
        "172.16.0.0/12 is on net0",
        "default via 198.51.100.1 on net1 in table 500",
        "default via 2001:db8:1::1 on net1 in table 500",
        "from 203.0.113.0/24 use table 500",
        "from 2001:db8:2::/112 use table 500",
        "nameserver 192.0.2.1",
    ];
    facts.map(String::from).into()
}

pub async fn run(stage: &Stage) -> Result<()> {
    let (world, qemu) = (&stage.world, &stage.qemu);
    let machine = world.machine(NAME).spec(machine_spec());
    machine.bootstrap("cloud-config", BOOTSTRAP_DATA).await?;
    for (pool, address, prefix) in POOLS {
        serve_claim(world, pool, address, prefix).await?;
    }
    let machine = world.provisioned(NAME).await?;
    let vm = world.vm(NAME).await?;
    let (vmid, uuid) = (vm.vmid, vm.uuid().context("the VM has no UUID")?);
    let provider_id = format!("proxmox://{uuid}");
    same("providerID", machine.text("/spec/providerID"), provider_id)?;
    stage.passed("the VM runs");

    stage.booted(vmid).await?;
    check_guest(stage, &vm, uuid).await?;
    stage.passed("the guest has its hostname, UUID, addresses, routes, VRF and rules");
    let host_key = "cat /etc/ssh/ssh_host_ed25519_key.pub";
    let first_key = qemu.shell(vmid, host_key).await?;
    let seeds = "blkid --cache-file /dev/null --match-token LABEL=cidata | wc -l";
    same("seeds in the guest", qemu.shell(vmid, seeds).await?, "1")?;

    world.join(NAME).await?;
    let retired = |sim: &Sim| sim.snapshot().isos.is_empty();
    world.until_sim("the seed is deleted", retired).await?;
    same("seeds in the guest", qemu.shell(vmid, seeds).await?, "0")?;
    stage.passed("the seed is ejected and deleted");

    qemu.shell(vmid, "sync").await?;
    world.sim.stop_vm(vmid)?;
    world.sim.start_vm(vmid)?;
    stage.booted(vmid).await?;
    same("seeds in the guest", qemu.shell(vmid, seeds).await?, "0")?;
    same("the host key", qemu.shell(vmid, host_key).await?, first_key)?;
    check_guest(stage, &vm, uuid).await?;
    stage.passed("after a power cycle, the host key and network are unchanged");

    world.delete_machine(NAME).await?;
    ensure!(qemu.processes().is_empty(), "QEMU still runs");
    world.assert_nothing_left().await
}

/// Does the work of the pool's IPAM provider.
async fn serve_claim(world: &World, pool: &str, address: &str, prefix: u8) -> Result<()> {
    let look = || async {
        let mut claims = world.kube.list(kind::CLAIM).await?.into_iter();
        Ok(claims.find(|claim| claim.text("/spec/poolRef/name") == pool))
    };
    let claim = world.eventually("an address is claimed", look).await?;
    let name = claim.name();
    let body = json!({
        "metadata": {"ownerReferences": [claim.as_owner()]},
        "spec": {
            "claimRef": {"name": name},
            "poolRef": claim["spec"]["poolRef"],
            "address": address,
            "prefix": prefix,
        },
    });
    world.kube.create(&kind::ADDRESS.object(name, body)).await?;
    let status = json!({"addressRef": {"name": name}});
    world.kube.patch_status(kind::CLAIM, name, status).await?;
    Ok(())
}

async fn check_guest(stage: &Stage, vm: &Vm, uuid: &str) -> Result<()> {
    let shell = |script| stage.qemu.shell(vm.vmid, script);
    same("the hostname", shell("hostname").await?, NAME)?;
    let firmware = shell("cat /sys/class/dmi/id/product_uuid").await?;
    same("the UUID", firmware, uuid)?;
    // One line, so it ran once.
    let runs = shell("cat /var/lib/bootstrapped").await?;
    same("runs of the bootstrap data", runs, format!("{NAME} {uuid}"))?;
    same("the network", network(stage, vm).await?, wanted_network())?;
    // Each bridge's gateway is beyond the other NIC's subnets, so only a default route leads there.
    for (context, beyond) in [("", SECOND), ("ip vrf exec vrf-ext", FIRST)] {
        for address in [beyond.gateway4, beyond.gateway6] {
            let ping = format!("{context} busybox ping -c 1 -W 60 {address}");
            stage.qemu.shell(vm.vmid, &ping).await?;
        }
    }
    Ok(())
}

/// The guest's network as sentences, with each NIC under its name in Proxmox.
async fn network(stage: &Stage, vm: &Vm) -> Result<BTreeSet<String>> {
    let list = |command| async move {
        let list = stage.json(vm.vmid, command).await?;
        anyhow::Ok(serde_json::from_value::<Vec<Value>>(list)?)
    };
    let links = list("ip -json address").await?;
    let mut routes = list("ip -json -4 route show table all").await?;
    routes.extend(list("ip -json -6 route show table all").await?);
    let mut rules = list("ip -json -4 rule").await?;
    rules.extend(list("ip -json -6 rule").await?);

    let mut facts = BTreeSet::new();
    for (nic, mac) in vm.boots.first().context("the VM never booted")?.macs() {
        let link = links
            .iter()
            .find(|link| link["address"] == mac.to_lowercase());
        let link = link.with_context(|| format!("no interface has the MAC address of {nic}"))?;
        facts.insert(format!("{nic} has MTU {}", link["mtu"]));
        facts.extend((link["master"].as_str()).map(|vrf| format!("{nic} is in {vrf}")));
        for address in link.items("/addr_info") {
            if address["scope"] == "global" {
                let (local, prefix) = (address.text("/local"), &address["prefixlen"]);
                facts.insert(format!("{nic} has {local}/{prefix}"));
            }
        }
        for route in routes.iter().filter(|route| route["dev"] == link["ifname"]) {
            if let Some(gateway) = route["gateway"].as_str() {
                let (to, table) = (
                    route.text("/dst"),
                    route["table"].as_str().unwrap_or("main"),
                );
                facts.insert(format!("{to} via {gateway} on {nic} in table {table}"));
            } else if route.text("/dst") == DIRECT {
                facts.insert(format!("{} is on {nic}", route.text("/dst")));
            }
        }
    }
    for rule in rules.iter().filter(|rule| rule["src"] != "all") {
        let (from, prefix, table) = (rule.text("/src"), &rule["srclen"], rule.text("/table"));
        facts.insert(format!("from {from}/{prefix} use table {table}"));
    }
    let servers = "grep ^nameserver /run/systemd/resolve/resolv.conf";
    let servers = stage.qemu.shell(vm.vmid, servers).await?;
    facts.extend(servers.lines().map(String::from));
    Ok(facts)
}
