//! What Proxmox would refuse only after the clone, and what cannot be known before it.

use super::*;

fn template(vmid: u32, key: &str, value: &str) -> VmSpec {
    VmSpec::template(vmid, "pve1", "ceph").set(key, value)
}

#[tokio::test]
async fn what_would_fail_after_the_clone_is_a_problem_and_what_is_unknown_a_warning() -> Result<()>
{
    let files = Storage::new("files", StorageKind::Nfs).size_gib(100);
    let clinic = Clinic::start(|sim| {
        sim.vm(template(9001, "usb0", "host=1234:5678"))
            .vm(template(9002, "ide1", "local:iso/gone.iso,media=cdrom"))
            .vm(VmSpec::new(500, "pve1", "ceph"))
            .storage(files.reserved_gib(40))
    })
    .await?;
    let source = "templateID: 9000";
    let mtu = "bridge: vmbr0\n          mtu: 9000";
    for (from, to, level, words) in [
        (
            source,
            "templateID: 9001",
            "problem",
            "usb0 of the template 9001",
        ),
        (
            source,
            "templateID: 9002",
            "problem",
            "lacks the ISO local:iso/gone.iso",
        ),
        (
            "numCores: 2",
            "cpuType: hots",
            "problem",
            "no CPU model \"hots\"",
        ),
        (
            "bridge: vmbr0",
            mtu,
            "problem",
            "has an MTU of 1500 on vmbr0",
        ),
        (
            source,
            "templateID: 500",
            "warning",
            "VM 500 is not a template",
        ),
        (
            "bridge: vmbr0",
            "bridge: vmbr9",
            "warning",
            "does not list the bridge vmbr9",
        ),
    ] {
        let found = clinic.check(edited(&[(from, to)])).await?;
        found.assert_has(level, words);
        assert_eq!(found.at("problem").is_empty(), level == "warning", "{to}");
    }

    let without_manifest = diagnose(clinic.doctor(&[])?).await?;
    without_manifest.assert_has("warning", "usb0 of the template 9001");
    without_manifest.assert_has("warning", "lacks the ISO local:iso/gone.iso");
    without_manifest.assert_has("ok", "free: 60 GiB, shared");
    Ok(())
}
