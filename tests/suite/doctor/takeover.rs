//! `--takeover` on the objects and VMs that CAPMOX leaves.

use super::*;

const FINALIZER: &str = "proxmoxmachine.infrastructure.cluster.x-k8s.io";

fn uuid(number: u32) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

#[tokio::test]
async fn a_takeover_names_what_would_break_and_the_vms_that_would_be_adopted() -> Result<()> {
    let reference = json!({"credentialsRef": {"name": "pve"}});
    let world = World::setup()
        .replicas(0)
        .cluster(reference)
        .start()
        .await?;
    world.credentials("pve", json!({"root_ca": null})).await?;
    // Each machine, its VMID, whether it has a providerID, and the UUID of the VM at that VMID.
    for (name, vmid, is_known, found) in [
        ("whole", 101, true, Some(101)),
        ("half", 102, false, Some(102)),
        ("gone", 103, true, None),
        ("ousted", 104, true, Some(999)),
        ("unseeded", 105, true, Some(105)),
        ("written", 106, true, Some(106)),
        ("leaving", 107, true, None),
        ("unstored", 108, false, Some(108)),
    ] {
        if let Some(found) = found {
            let vm = VmSpec::new(vmid, "pve2", "ceph").set("name", name);
            world
                .sim
                .add_vm(vm.set("smbios1", &format!("uuid={}", uuid(found))))?;
        }
        let provider_id = is_known.then(|| format!("proxmox://{}", uuid(vmid)));
        let stored = (name != "unstored").then_some(vmid);
        let spec = json!({"virtualMachineID": stored, "providerID": provider_id});
        let machine = world.machine(name).spec(spec);
        machine.metadata(json!({"finalizers": [FINALIZER]})).await?;
        let status = match name {
            "written" | "unstored" => continue,
            "half" | "unseeded" => json!({"vmStatus": "pending"}),
            _ => json!({"vmStatus": "ready", "initialization": {"provisioned": true}}),
        };
        (world.kube.patch_status(kind::PROXMOX_MACHINE, name, status)).await?;
    }
    world.kube.delete(kind::PROXMOX_MACHINE, "leaving").await?;
    let namespace = world.kube.namespace();
    let with = async |variables: &[(&str, &str)]| {
        let mut doctor = world.capve();
        doctor.args([
            "doctor",
            "--takeover",
            "-n",
            namespace,
            "--capmox-namespace",
            namespace,
        ]);
        doctor
            .env("KUBECONFIG", world.bed.kubeconfig())
            .env_remove("PROXMOX_URL")
            .env_remove("PROXMOX_ROOT_CA")
            .envs(variables.iter().copied());
        diagnose(doctor).await
    };
    let takeover = || with(&[]);

    let found = takeover().await?;
    let fingerprint = world.sim.fingerprint();
    found.assert_problems(&[(
        0,
        &format!(r#"{{"stringData":{{"fingerprint":"{fingerprint}"}}}}"#),
    )]);
    assert_eq!(world.sim.request_count(), 0);

    world
        .credentials("pve", json!({"root_ca": null, "fingerprint": fingerprint}))
        .await?;
    let found = takeover().await?;
    let mut lost = vec![
        (0, "gone: VM 103 is gone"),
        (0, "ousted: VMID 104 belongs to"),
        (0, "unstored: VM 108 on pve2 has this machine's name"),
        (0, "written: VM 106 on pve2 has this object's UUID, but"),
    ];
    found.assert_problems(&lost);
    found.assert_has("ok", "whole: VM 101 on pve2 would be adopted");
    found.assert_has("ok", "half: VM 102 on pve2 is unfinished");
    found.assert_has("ok", "unseeded: VM 105 on pve2 is unfinished");
    found.assert_has("ok", "leaving: is being deleted");

    world
        .credentials("capmox-manager-credentials", json!({}))
        .await?;
    let elsewhere = world.kube.within("default");
    let data = world.kube.get(kind::SECRET, "pve").await?["data"].take();
    elsewhere
        .create(&kind::SECRET.object(namespace, json!({"data": data})))
        .await?;
    let foreign = json!({"credentialsRef": {"name": namespace, "namespace": "default"}});
    world.edit_cluster(CLUSTER, foreign).await?;
    world.sim.revoke(TOKEN_ID, "/", "Datastore.Allocate")?;
    let found = takeover().await?;
    lost.extend([
        (0, "kubectl annotate secret"),
        (0, "Datastore.Allocate (to keep seeds)"),
    ]);
    found.assert_problems(&lost);
    found.assert_has("warning", "CAPMOX uses its own credentials here");

    world
        .edit_cluster(CLUSTER, json!({"credentialsRef": null}))
        .await?;
    takeover()
        .await?
        .assert_has("ok", "checked with CAPMOX's own credentials");

    world
        .credentials("capmox-manager-credentials", json!({"root_ca": null}))
        .await?;
    let pin = format!("export PROXMOX_FINGERPRINT={fingerprint}");
    takeover().await?.assert_problems(&[(0, &pin)]);
    for trust in [
        ("PROXMOX_FINGERPRINT", fingerprint.as_str()),
        ("PROXMOX_ROOT_CA", world.sim.ca_pem()),
    ] {
        with(&[trust])
            .await?
            .assert_has("ok", "whole: VM 101 on pve2 would be adopted");
    }
    let found = with(&[("PROXMOX_URL", &world.sim.url()), ("PROXMOX_SECRET", "")]).await?;
    found.assert_problems(&[(0, "the PROXMOX_* variables cannot be used: set secret")]);
    assert!(world.proxmox_writes().is_empty());
    Ok(())
}
