//! A machine's NICs and addresses, as Proxmox and the guest get them.

use anyhow::Context;
use capve_api::names::GATEWAY_METRIC_ANNOTATION;
use capve_sim::{Agent, AgentAnswers, Host, Interface};
use capve_testbed::parse_yaml;
use serde_json::Value;

use crate::prelude::*;
use crate::support::{IN_CLUSTER_POOL, in_cluster_pool};

/// A file of the seed that the machine's guest booted with.
async fn seed_file(world: &World, name: &str, file: &str) -> Result<Value> {
    world.provisioned(name).await?;
    let vm = world.vm(name).await?;
    let text = vm.boots[0].seed_text(file).context("not in the seed")?;
    Ok(parse_yaml(text)?.remove(0))
}

fn devices(devices: Value) -> Value {
    json!({"full": false, "network": {"networkDevices": devices}})
}

fn pool(name: &str) -> Value {
    json!({"apiGroup": "ipam.example.com", "kind": "CorporatePool", "name": name})
}

/// Waits for the machine's claim on the outside pool.
async fn claim_of(world: &World, machine: &str) -> Result<Value> {
    let look = || async {
        let mut claims = world.kube.list(kind::CLAIM).await?.into_iter();
        Ok(claims.find(|claim| {
            claim.text("/metadata/ownerReferences/0/name") == machine
                && claim["spec"]["poolRef"]["kind"] != "ProxmoxCluster"
        }))
    };
    world.eventually("the machine has a claim", look).await
}

/// Answers a claim as an IPAM provider would.
async fn serve(world: &World, claim: &Value, address: &str, gateway: Option<&str>) -> Result<()> {
    let name = claim.name();
    let body = json!({
        "metadata": {"ownerReferences": [claim.as_owner()]},
        "spec": {
            "claimRef": {"name": name}, "poolRef": claim["spec"]["poolRef"],
            "address": address, "prefix": 24, "gateway": gateway,
        },
    });
    world.kube.create(&kind::ADDRESS.object(name, body)).await?;
    let status = json!({"addressRef": {"name": name}, "conditions": null});
    let claim = world.kube.patch_status(kind::CLAIM, name, status).await;
    claim.map(drop)
}

#[tokio::test]
async fn several_nics_get_their_addresses_routes_rules_and_vrf() -> Result<()> {
    let cluster = json!({
        "ipv4Config": {"addresses": ["192.0.2.10"], "metric": 50},
        "ipv6Config": {"addresses": ["2001:db8::10"], "prefix": 64, "gateway": "2001:db8::1"},
    });
    let setup = World::setup().cluster(cluster).sim(|sim| {
        sim.host(
            Host::new("pve3")
                .bridges(&["vmbr0", "vmbr1"])
                .mtu("tenant", 9000),
        )
        .vlan_aware_vnet("tenant", "evpn")
    });
    let world = setup.start().await?;
    let network = json!({
        "networkDevices": [
            {"name": "net0", "bridge": "tenant", "vlan": 42, "mtu": 9000, "queues": 4},
            {
                "name": "net1", "bridge": "vmbr1", "model": "e1000", "linkMtu": 1400,
                "ipPoolRef": [pool("storage")],
                "dnsServers": ["198.51.100.53"],
                "routes": [{"to": "203.0.113.0/24", "via": "198.51.100.1", "metric": 7, "table": 100}],
                "routingPolicy": [{"from": "198.51.100.0/24", "table": 100, "priority": 10}],
            },
            {"name": "net2", "bridge": "vmbr0"},
        ],
        "vrfs": [{"name": "blue", "table": 500, "interfaces": ["net2"]}],
    });
    world.machine("a").spec(json!({"network": network})).await?;
    serve(&world, &claim_of(&world, "a").await?, "198.51.100.9", None).await?;

    let config = seed_file(&world, "a", "network-config").await?;
    let vm = world.vm("a").await?;
    assert_eq!(vm.host, "pve3");
    let macs = vm.boots[0].macs();
    let net0 = format!(
        "virtio={},bridge=tenant,mtu=9000,queues=4,tag=42",
        macs["net0"]
    );
    assert_eq!(vm.get("net0"), Some(&*net0));
    assert_eq!(
        vm.get("net1"),
        Some(&*format!("e1000={},bridge=vmbr1", macs["net1"]))
    );
    let first = json!({
        "match": {"macaddress": macs["net0"].to_lowercase()},
        "dhcp4": false, "dhcp6": false, "mtu": 9000,
        "addresses": ["192.0.2.10/24", "2001:db8::10/64"],
        "nameservers": {"addresses": ["192.0.2.1"]},
        "routes": [
            {"to": "0.0.0.0/0", "via": "192.0.2.1", "metric": 50},
            // Keeps cloud-init's renderer for NetworkManager from crashing on the next.
            {"to": "100::/128", "via": "2001:db8::1"},
            {"to": "::/0", "via": "2001:db8::1", "metric": 100},
        ],
    });
    assert_eq!(config["ethernets"]["eth0"], first);
    let second = json!({
        "match": {"macaddress": macs["net1"].to_lowercase()},
        "dhcp4": false, "dhcp6": false, "mtu": 1400,
        "addresses": ["198.51.100.9/24"],
        "nameservers": {"addresses": ["198.51.100.53"]},
        "routes": network["networkDevices"][1]["routes"],
        "routing-policy": network["networkDevices"][1]["routingPolicy"],
    });
    assert_eq!(config["ethernets"]["eth1"], second);
    assert_eq!(
        config["vrfs"],
        json!({"blue": {"table": 500, "interfaces": ["eth2"]}})
    );
    let machine = world.provisioned("a").await?;
    assert_eq!(
        machine.addresses(),
        ["192.0.2.10", "2001:db8::10", "198.51.100.9"]
    );
    Ok(())
}

#[tokio::test]
async fn a_zone_gives_an_ipv6_only_machine_its_address_and_name_servers() -> Result<()> {
    let range = json!({"addresses": ["2001:db8:1::/64"], "prefix": 64, "gateway": "2001:db8:1::1"});
    let zone = json!({"zone": "six", "ipv6Config": range, "dnsServers": ["2001:db8:1::53"]});
    let setup = World::setup().cluster(json!({"zoneConfig": [zone]}));
    let world = setup.start().await?;
    world
        .machine("a")
        .spec(json!({"network": {"zone": "six"}}))
        .await?;

    let config = seed_file(&world, "a", "network-config").await?;
    let machine = world.provisioned("a").await?;
    let (nic, address) = (&config["ethernets"]["eth0"], machine.addresses().join(" "));
    assert!(address.starts_with("2001:db8:1:"), "{address}");
    assert_eq!(nic["addresses"], json!([format!("{address}/64")]));
    assert_eq!(nic["nameservers"]["addresses"], zone["dnsServers"]);
    assert_eq!(
        nic["routes"],
        json!([{"to": "::/0", "via": "2001:db8:1::1", "metric": 100}])
    );
    Ok(())
}

#[tokio::test]
async fn an_outside_pool_replaces_the_clusters_range_and_is_shared_by_clusters() -> Result<()> {
    let world = World::start().await?;
    world.cluster("other", json!({})).await?;
    let spec = devices(json!([{"defaultIPv4": false, "ipPoolRef": [pool("shared")]}]));
    world.machine("a").spec(spec.clone()).await?;
    world.machine("b").cluster("other").spec(spec).await?;

    let message = world.reason("a", "WaitingForAddress").await?;
    assert!(message.contains("CorporatePool shared"), "{message}");
    let exhausted = json!({"conditions": [{
        "type": "Ready", "status": "False", "reason": "PoolExhausted", "message": "ask the NOC",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }]});
    let claim = claim_of(&world, "a").await?;
    world
        .kube
        .patch_status(kind::CLAIM, claim.name(), exhausted)
        .await?;
    assert!(
        world
            .reason("a", "AddressesExhausted")
            .await?
            .contains("ask the NOC")
    );
    assert!(world.proxmox_writes().is_empty());

    for (name, cluster, address) in [("a", CLUSTER, "192.0.2.101"), ("b", "other", "192.0.2.102")] {
        let claim = claim_of(&world, name).await?;
        assert_eq!(claim["spec"]["clusterName"], cluster);
        serve(&world, &claim, address, Some("192.0.2.1")).await?;
        let nic = &seed_file(&world, name, "network-config").await?["ethernets"]["eth0"];
        assert_eq!(nic["addresses"], json!([format!("{address}/24")]));
        assert_eq!(
            nic["routes"],
            json!([{"to": "0.0.0.0/0", "via": "192.0.2.1", "metric": 100}])
        );
        assert_eq!(world.provisioned(name).await?.addresses(), [address]);
    }
    assert_eq!(world.kube.list(kind::CLAIM).await?.len(), 2);
    world.delete_machine("a").await?;
    world.delete_machine("b").await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn an_in_cluster_pools_annotation_sets_the_metric_of_its_gateway() -> Result<()> {
    let world = World::start().await?;
    let annotations = json!({GATEWAY_METRIC_ANNOTATION: "200"});
    let body = json!({"metadata": {"annotations": annotations}});
    in_cluster_pool(&world, "second", body).await?;
    let pool = json!({"apiGroup": IN_CLUSTER_POOL.group(), "kind": IN_CLUSTER_POOL.name, "name": "second"});
    let spec = devices(json!([{"defaultIPv4": false, "ipPoolRef": [pool]}]));
    world.machine("a").spec(spec).await?;
    let claim = claim_of(&world, "a").await?;
    serve(&world, &claim, "198.51.100.9", Some("198.51.100.1")).await?;
    let config = seed_file(&world, "a", "network-config").await?;
    assert_eq!(config["ethernets"]["eth0"]["routes"][0]["metric"], 200);
    Ok(())
}

#[tokio::test]
async fn a_guest_keeps_an_address_whose_claim_is_deleted() -> Result<()> {
    let cluster = json!({
        "ipv4Config": {"addresses": ["192.0.2.10"]},
        "ipv6Config": {"addresses": ["2001:db8::10-2001:db8::11"], "prefix": 64, "gateway": "2001:db8::1"},
    });
    let world = World::setup().cluster(cluster).start().await?;
    let scrubbed = json!({"seedPolicy": "Scrub"});
    world.machine("a").spec(scrubbed).await?;
    let before = world.ready("a").await?;
    let address = world.kube.list(kind::ADDRESS).await?.into_iter();
    let mut address = address.filter(|address| address["spec"]["address"] == "192.0.2.10");
    let address = address.next().unwrap();
    let claim = address.text("/spec/claimRef/name");
    world.kube.delete(kind::CLAIM, claim).await?;
    world.gone(kind::ADDRESS, address.name()).await?;

    world.join("a").await?;
    let refusal = world.reason("a", "WaitingForAddress").await?;
    assert!(refusal.contains("are gone"), "{refusal}");
    assert_eq!(world.ready("a").await?.addresses(), before.addresses());
    world.machine("b").await?;
    world.reason("b", "AddressesExhausted").await.map(drop)
}

fn interface(name: &str, mac: &str, addresses: &[(&str, u8)]) -> Result<Interface> {
    let parse = |(address, prefix): &(&str, u8)| Ok((address.parse()?, *prefix));
    Ok(Interface {
        name: name.into(),
        mac: mac.into(),
        addresses: addresses.iter().map(parse).collect::<Result<_>>()?,
    })
}

#[tokio::test]
async fn dhcp_addresses_are_learnt_from_the_agent_without_those_of_pods_and_vips() -> Result<()> {
    let setup = World::setup().cluster(json!({"ipv4Config": null, "dnsServers": null}));
    let world = setup.start().await?;
    world.sim.unset_config(capve_sim::TEMPLATE, "agent")?;
    let spec = devices(json!([{"dhcp4": true, "dhcp6": true}]));
    world.machine("a").spec(spec).await?;

    let nic = &seed_file(&world, "a", "network-config").await?["ethernets"]["eth0"];
    assert!(nic["dhcp4"] == true && nic["dhcp6"] == true && nic["addresses"].is_null());
    world.reason("a", "WaitingForGuestAgent").await?;
    assert!(world.ready("a").await?.addresses().is_empty());
    assert!(world.kube.list(kind::CLAIM).await?.is_empty());

    let vm = world.vm("a").await?;
    let lease = |address| {
        let own = [
            ("192.0.2.4", 24),
            ("192.0.2.200", 32),
            (address, 24),
            ("fe80::1", 64),
            ("2001:db8::200", 128),
            ("2001:db8::77", 64),
        ];
        let interfaces = vec![
            interface("cni0", "02:00:00:00:00:09", &[("203.0.113.1", 24)])?,
            interface("ens18", &vm.boots[0].macs()["net0"], &own)?,
        ];
        let answers = AgentAnswers {
            interfaces,
            ..AgentAnswers::default()
        };
        anyhow::Ok(world.sim.set_agent(vm.vmid, Agent::Running(answers))?)
    };
    let learnt = |address| {
        world.until(
            kind::PROXMOX_MACHINE,
            "a",
            "has its leases",
            move |machine| {
                machine.addresses() == [address, "2001:db8::77"]
                    && machine.is_true("AddressesKnown")
            },
        )
    };
    lease("192.0.2.77")?;
    learnt("192.0.2.77").await?;
    let questions = world.calls("GET", "/network-get-interfaces");
    world.assert_quiet().await?;
    assert_eq!(world.calls("GET", "/network-get-interfaces"), questions);

    world.sim.stop_vm(vm.vmid)?;
    world.reason("a", "VmStopped").await?;
    lease("192.0.2.78")?;
    world.sim.start_vm(vm.vmid)?;
    learnt("192.0.2.78").await.map(drop)
}

#[tokio::test]
async fn a_machine_that_lists_no_nic_is_told_its_address() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").spec(json!({"network": null})).await?;
    let metadata = seed_file(&world, "a", "meta-data").await?;
    let addresses = json!(world.provisioned("a").await?.addresses());
    assert_eq!(json!([metadata["ipv4-address"]]), addresses);
    Ok(())
}

#[tokio::test]
async fn a_claimed_endpoint_reaches_the_guest_and_no_machine_takes_it() -> Result<()> {
    let range = |addresses| json!({"addresses": [addresses]});
    let cluster = json!({
        "controlPlaneEndpoint": null,
        "controlPlaneEndpointClaim": {},
        "ipv4Config": range("192.0.2.77"),
    });
    let world = World::setup().cluster(cluster).start().await?;
    world.machine("a").control_plane().await?;
    world.reason("a", "AddressesExhausted").await?;
    let wider = json!({"ipv4Config": range("192.0.2.77-192.0.2.78")});
    world.edit_cluster(CLUSTER, wider).await?;

    let metadata = seed_file(&world, "a", "meta-data").await?;
    assert_eq!(metadata["control-plane-endpoint-host"], "192.0.2.77");
    assert_eq!(metadata["control-plane-endpoint-port"], "6443");
    assert_eq!(
        [&metadata["ipv4-address"], &metadata["ipv6-address"]],
        ["192.0.2.78", ""]
    );
    assert_eq!(world.provisioned("a").await?.addresses(), ["192.0.2.78"]);
    Ok(())
}

#[tokio::test]
async fn a_claimed_endpoint_takes_the_family_and_port_that_are_asked_for() -> Result<()> {
    let cluster = json!({
        "controlPlaneEndpoint": null,
        "controlPlaneEndpointClaim": {"ipFamily": "IPv6", "port": 443},
        "ipv6Config": {"addresses": ["2001:db8::77"], "prefix": 64, "gateway": "2001:db8::1"},
    });
    let world = World::setup().cluster(cluster).start().await?;
    let cluster = world.cluster_ready(CLUSTER).await?;
    let endpoint = json!({"host": "2001:db8::77", "port": 443});
    assert_eq!(cluster["spec"]["controlPlaneEndpoint"], endpoint);
    Ok(())
}

#[tokio::test]
async fn no_endpoint_can_be_claimed_for_an_external_control_plane() -> Result<()> {
    let world = World::setup().replicas(0).no_cluster().start().await?;
    let spec = json!({
        "controlPlaneEndpoint": null,
        "controlPlaneEndpointClaim": {},
        "externalManagedControlPlane": true,
    });
    let refusal = world.cluster(CLUSTER, spec).await.unwrap_err().to_string();
    let words = "controlPlaneEndpointClaim cannot be used with externalManagedControlPlane";
    assert!(refusal.contains(words), "{refusal}");
    Ok(())
}
