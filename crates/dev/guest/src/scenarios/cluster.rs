//! Real `kubeadm init` and `kubeadm join`, driven by Cluster API from the default template.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use capve_sim::Sim;
use capve_testbed::programs::KUBERNETES_VERSION;
use capve_testbed::{Object, Setup, parse_yaml, yaml_stream};
use serde_json::Value;

use super::{Stage, offline, same};

/// The dot and the port are the cases that most easily go wrong.
const CLUSTER: &str = "k8s-1.34";
const PORT: &str = "7443";
const ENDPOINT: &str = "192.0.2.4";

pub fn configure(setup: Setup) -> Setup {
    setup.sim(|sim| sim.time_scale(1.0))
}

pub async fn run(stage: &Stage) -> Result<()> {
    let world = &stage.world;
    create(stage).await?;
    let control_plane = started(stage, 0).await?;
    stage.passed("the control plane's VM runs");
    stage.booted(control_plane).await?;
    stage.passed("kubeadm init has finished");
    let worker = started(stage, 1).await?;
    stage.booted(worker).await?;
    stage.passed("kubeadm join has finished");

    let machines = world.running(2).await?;
    let kubeconfig = format!("{CLUSTER}-kubeconfig");
    let kubeconfig = world.kube.secret(&kubeconfig, "value").await?;
    let kubeconfig = world.sandbox.write("workload.kubeconfig", kubeconfig)?;
    for machine in &machines {
        check_node(stage, machine, &kubeconfig).await?;
    }
    stage.passed("both Machines have a ready Node, with their VM's providerID and address");

    check_kube_vip(stage, control_plane, &kubeconfig).await?;
    stage.passed("kube-vip holds the control plane's address, with admin.conf");

    let retired = |sim: &Sim| sim.snapshot().isos.is_empty();
    world.until_sim("the seeds are deleted", retired).await?;
    stage.passed("both seeds are deleted");

    let processes = stage.qemu.processes();
    let alive = || {
        let exists = |id: &&u32| Path::new(&format!("/proc/{id}")).exists();
        processes.iter().filter(exists).count()
    };
    same("QEMU processes before the deletion", alive(), 2)?;
    world.delete_cluster(CLUSTER).await?;
    same("QEMU processes after the deletion", alive(), 0)?;
    world.assert_nothing_left().await?;
    stage.passed("deleting the Cluster ended both QEMU processes and left nothing");
    Ok(())
}

async fn create(stage: &Stage) -> Result<()> {
    let version = format!("--kubernetes-version=v{KUBERNETES_VERSION}");
    let cluster = (stage.world.generate_cluster(CLUSTER))
        .arg(&version)
        .arg("--worker-machine-count=1")
        .variable("CONTROL_PLANE_ENDPOINT_IP", ENDPOINT)
        .variable("CONTROL_PLANE_ENDPOINT_PORT", PORT)
        .variable("FULL_CLONE", "false")
        .variable("NUM_SOCKETS", "1")
        .variable("NUM_CORES", "1")
        .variable("MEMORY_MIB", "3072");
    let objects = parse_yaml(&cluster.manifest().await?)?.into_iter();
    let objects = objects.map(|object| offline::adapt(object, &stage.qemu.image));
    let manifest = yaml_stream(&objects.collect::<Result<Vec<_>>>()?);
    let bed = &stage.world.bed;
    bed.kubectl(&["apply", "-f", "-"], &manifest).await?;
    Ok(())
}

/// Waits until more than `earlier` VMs have started, and returns the VMID of the next.
async fn started(stage: &Stage, earlier: usize) -> Result<u32> {
    let look = || async {
        let proxmox = stage.world.sim.snapshot();
        let mut boots: Vec<_> = proxmox.vms.values().flat_map(|vm| &vm.boots).collect();
        boots.sort_by(|a, b| a.at.total_cmp(&b.at));
        Ok(boots.get(earlier).map(|boot| boot.vmid))
    };
    stage.world.eventually("a VM starts", look).await
}

async fn check_node(stage: &Stage, machine: &Value, kubeconfig: &Path) -> Result<()> {
    let vm = (stage.world.vm(machine.text("/spec/infrastructureRef/name"))).await?;
    let name = vm.name().context("the VM has no name")?;
    same(
        "the hostname",
        stage.qemu.shell(vm.vmid, "uname -n").await?,
        name,
    )?;
    let uuid = vm.uuid().context("the VM has no UUID")?;
    same("nodeRef", machine.text("/status/nodeRef/name"), name)?;

    let get = ["get", "node", name, "--output=json"];
    let node: Value = serde_json::from_str(&kubectl(stage, kubeconfig, &get, "").await?)?;
    let provider_id = format!("proxmox://{uuid}");
    same("providerID", node.text("/spec/providerID"), provider_id)?;
    same("systemUUID", node.text("/status/nodeInfo/systemUUID"), uuid)?;
    same(
        "the Node's addresses",
        node.addresses(),
        machine.addresses(),
    )
}

/// The Pod that `kubeadm init` needed has been replaced, and the new one leads under the guest's name.
async fn check_kube_vip(stage: &Stage, vmid: u32, kubeconfig: &Path) -> Result<()> {
    let name = stage.qemu.shell(vmid, "uname -n").await?;
    let get = async |what: &str| {
        let args = ["get", what, "--namespace=kube-system", "--output=json"];
        serde_json::from_str::<Value>(&kubectl(stage, kubeconfig, &args, "").await.ok()?).ok()
    };
    let runs = || async {
        let pod = get(&format!("pod/kube-vip-{name}"))
            .await
            .unwrap_or_default();
        let is_new = pod.text("/spec/volumes/0/hostPath/path") == "/etc/kubernetes/admin.conf";
        let lease = get("lease/plndr-cp-lock")
            .await
            .filter(|_| is_new && pod.is_true("Ready"));
        Ok(lease)
    };
    let lease = stage.world.eventually("kube-vip runs", runs).await?;
    same(
        "the Lease's holder",
        lease.text("/spec/holderIdentity"),
        &*name,
    )?;
    let addresses = stage.qemu.shell(vmid, "ip -oneline -4 address").await?;
    ensure!(
        addresses.contains(&format!(" {ENDPOINT}/32 ")),
        "the guest lacks {ENDPOINT}:\n{addresses}"
    );
    Ok(())
}

async fn kubectl(stage: &Stage, kubeconfig: &Path, args: &[&str], input: &str) -> Result<String> {
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
    let args = [args, &[kubeconfig.as_str()]].concat();
    stage.world.bed.kubectl(&args, input).await
}
