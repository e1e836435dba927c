//! The ClusterClass with all its variables, under Cluster API's managers and the doctor.

use capve_testbed::isolation::isolated;
use serde_json::Value;

use crate::prelude::*;
use crate::shared_images;

const OLD: &str = "v1.34.3";
const NEW: &str = "v1.34.4";

fn set_variables(object: &mut Value) {
    if object["kind"] != kind::CLUSTER.name {
        return;
    }
    let values = json!({
        "template": {"fullClone": true},
        "imageSelector": {"matchLabels": {"image": "node"}},
        "ipv6Config": {"addresses": ["2001:db8::10-2001:db8::20"], "prefix": 64, "gateway": "2001:db8::1"},
        "dataDisks": [{"disk": "scsi1", "sizeGb": 10}],
        "tags": ["classy"],
        "seedStorage": "local",
        "vmIDRange": {"start": 5000000, "end": 5000099},
        "highAvailability": {},
        "firewall": {"policyIn": "Accept"},
        "failureDomains": [{"name": "hall", "nodes": ["pve2", "pve3"]}],
        "identity": "team",
    });
    let topology = &mut object["spec"]["topology"];
    let variables = topology["variables"].as_array_mut().unwrap();
    variables.retain(|variable| values.get(variable.text("/name")).is_none());
    let values = values.as_object().unwrap().iter();
    variables.extend(values.map(|(name, value)| json!({"name": name, "value": value})));
    let own = json!({"name": "machineSpec", "value": {"numCores": 3, "description": "a: b"}});
    topology["workers"]["machineDeployments"][0]["variables"] = json!({"overrides": [own]});
}

#[tokio::test]
async fn every_variable_reaches_the_vms_and_an_upgrade_is_one_edit() -> Result<()> {
    isolated(async {
        let bed = Bed::start_full().await?;
        let world = World::setup().on(&bed).namespace("team").start().await?;
        world.sim.add_pool("k8s");
        world.sim.set_datacenter_firewall(true);
        world.credentials("team", json!({})).await?;
        let fence =
            json!({"spec": {"secretName": "team", "allowedNamespaces": {"list": ["team"]}}});
        world
            .kube
            .create(&kind::PROXMOX_IDENTITY.object("team", fence))
            .await?;
        shared_images::create(&world, OLD, json!({})).await?;
        let old = shared_images::ready(&world, OLD).await?;

        let cluster = (world.generate_cluster(CLUSTER))
            .arg("--flavor=topology")
            .arg("--worker-machine-count=1")
            .variable("CONTROL_PLANE_ENDPOINT_IP", "")
            .variable("CONTROL_PLANE_ENDPOINT_PORT", "7443")
            .variable("VLAN", "20")
            .variable("VM_STORAGE", "local-lvm")
            .variable("VM_POOL", "k8s")
            .variable("CPU_TYPE", "host")
            .edited(set_variables);
        cluster.external_etcd().await?;
        for machine in world.running(2).await? {
            let vm = world
                .vm(machine.text("/spec/infrastructureRef/name"))
                .await?;
            let is_worker =
                machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"].is_null();
            for (key, wanted) in [
                ("net0", "tag=20"),
                ("net0", "firewall=1"),
                ("scsi0", "local-lvm:"),
                ("scsi1", "size=10G"),
                ("cpu", "host"),
                ("tags", "classy"),
                ("cores", if is_worker { "3" } else { "4" }),
            ] {
                assert!(vm.get(key).unwrap().contains(wanted), "{key}: {vm:?}");
            }
            assert_eq!(
                (vm.cloned_from, vm.pool.as_deref()),
                (Some(old), Some("k8s"))
            );
            assert!(
                vm.vmid >= 5_000_000
                    && (is_worker || vm.host != "pve1")
                    && machine.addresses().len() == 2
            );
        }
        let machine = world.kube.list(kind::PROXMOX_MACHINE).await?.remove(0);
        // HA is asked for, and these disks are local.
        world.reason(machine.name(), "LocalDisks").await?;
        let cluster = world.kube.list(kind::PROXMOX_CLUSTER).await?.remove(0);
        assert_eq!(cluster["spec"]["seedStorage"], "local");
        assert_eq!(cluster["spec"]["identityRef"]["name"], "team");
        assert_eq!(cluster["spec"]["controlPlaneEndpointClaim"]["port"], 7443);
        let plane = world.kube.list(kind::CONTROL_PLANE).await?.remove(0)["spec"].to_string();
        assert_eq!(plane.matches("7443").count(), 3, "{plane}");
        assert_eq!(plane.matches("node-ip").count(), 2, "{plane}");

        shared_images::create(&world, NEW, json!({})).await?;
        let new = shared_images::ready(&world, NEW).await?;
        world
            .kube
            .patch(
                kind::CLUSTER,
                CLUSTER,
                json!({"spec": {"topology": {"version": NEW}}}),
            )
            .await?;
        let rolled = || async {
            let proxmox = world.sim.snapshot();
            let machines = proxmox.created().into_iter().filter(|vm| !vm.is_template());
            Ok((Vec::from_iter(machines.map(|vm| vm.cloned_from)) == [Some(new); 2]).then_some(()))
        };
        world
            .eventually("both VMs are of the new image", rolled)
            .await?;
        world.running(2).await.map(drop)
    })
    .await
}
