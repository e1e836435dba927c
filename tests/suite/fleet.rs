//! Seeing the fleet: `capve vms`, and kubectl's selectors.

use capve_sim::VmSpec;
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

#[tokio::test]
async fn vms_are_listed_and_only_a_confirmed_orphan_is_destroyed() -> Result<()> {
    let world = World::setup().on(&Bed::start().await?).start().await?;
    world
        .sim
        .add_vm(VmSpec::new(700, "pve1", "ceph").running())?;
    world.machine("a").control_plane().spec(on("pve1")).await?;
    world.machine("b").spec(on("pve2")).await?;
    let (a, b) = (booted(&world, "a").await?, booted(&world, "b").await?);
    let (address, namespace) = (
        world.ready("a").await?.addresses()[0].to_owned(),
        world.kube.namespace(),
    );
    for selector in [
        "status.proxmoxNode=pve1".into(),
        format!("spec.virtualMachineID={}", a.vmid),
    ] {
        let get = [
            "get",
            "proxmoxmachines",
            "-A",
            "-o=name",
            "--field-selector",
            &selector,
        ];
        assert!(world.bed.kubectl(&get, "").await?.trim().ends_with("/a"));
    }

    // As after a restore from a backup that is older than the machine.
    world.kill_managers();
    let unheld = json!({"metadata": {"finalizers": null}});
    world.kube.patch(kind::PROXMOX_MACHINE, "b", unheld).await?;
    world.delete_machine("b").await?;
    world.pass_time(20).await;
    let listed: Value = serde_json::from_str(&capve(&world, "vms -o json", "").await?)?;
    let expected = json!({
        "site": "sim", "host": "pve1", "vmid": a.vmid, "namespace": namespace, "cluster": CLUSTER, "machine": "a",
        "role": "control-plane", "addresses": [address], "state": "running", "reason": "Ready",
    });
    assert_eq!(
        (&listed[0], listed.items("").len()),
        (&expected, 2),
        "{listed}"
    );
    for filter in ["--orphans".into(), "--host pve2".into(), b.vmid.to_string()] {
        let table = capve(&world, &format!("vms {filter}"), "").await?;
        assert!(
            table.starts_with("SITE")
                && table.lines().count() == 2
                && table.ends_with("running  Orphan\n"),
            "{table}"
        );
    }

    for (typo, words) in [
        ("vms --host pve9", "pve1, pve2"),
        ("vms --site smi", "[sim]"),
        ("rebalance --cluster nobody", "no machine belongs"),
    ] {
        let refusal = capve(&world, typo, "").await.unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }

    let writes = world.proxmox_writes().len();
    let delete = async |vmid: u32, answer: &str| {
        capve(&world, &format!("vms --delete-orphan {vmid}"), answer).await
    };
    for (vmid, answer, words) in [
        (a.vmid, a.vmid.to_string(), "not an orphan"),
        (700, "700".into(), "not an orphan"),
        (b.vmid, "y".into(), "left as it is"),
        (b.vmid, String::new(), "left as it is"),
    ] {
        let refusal = delete(vmid, &answer).await.unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    let noted = world.sim.vm(b.vmid).unwrap().config["description"].clone();
    // Another guest takes its place between the listing and the answer.
    let (sim, vmid, reads) = (
        world.sim.clone(),
        b.vmid,
        std::sync::atomic::AtomicUsize::new(0),
    );
    world.sim.set_hook(move |request| {
        if request.is("GET", CONFIG)
            && request.vmid == Some(vmid)
            && reads.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 1
        {
            sim.set_config(vmid, "description", "Someone else's")
                .unwrap();
        }
        None
    });
    let refusal = delete(b.vmid, &b.vmid.to_string())
        .await
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("no longer has the marks"), "{refusal}");
    assert_eq!(world.proxmox_writes().len(), writes);

    world.sim.set_config(b.vmid, "description", &noted)?;
    delete(b.vmid, &format!("{}\n", b.vmid)).await?;
    let proxmox = world.sim.snapshot();
    assert_eq!(
        (
            proxmox.created().len(),
            proxmox.isos.len(),
            proxmox.orphaned_volumes().len()
        ),
        (1, 1, 0)
    );
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_that_cannot_be_read_is_named_with_its_cause_once() -> Result<()> {
    let sandbox = capve_testbed::Sandbox::new()?;
    let program = tokio::task::spawn_blocking(capve_testbed::programs::capve).await??;
    for flags in [&[][..], &["--kubeconfig", "absent.yaml"]] {
        let mut command = sandbox.command(&program);
        (command.arg("vms").args(flags)).env("KUBECONFIG", "absent.yaml");
        let error = sandbox.run(command, "").await.unwrap_err().to_string();
        let (_, said) = error.split_once("capve: ").unwrap();
        for words in ["--kubeconfig", "absent.yaml", "No such file"] {
            assert_eq!(said.matches(words).count(), 1, "{said}");
        }
    }
    Ok(())
}
