//! Real `kubeadm init` and `kubeadm join`, driven by Cluster API from the default template.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use capve_sim::Sim;
use capve_testbed::programs::KUBERNETES_VERSION;
use capve_testbed::{CLUSTER, Object, Setup, parse_yaml, yaml_stream};
use serde_json::Value;

use super::{Stage, offline, same};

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

    let manifest = format!("cat {}", offline::KUBE_VIP_MANIFEST);
    let manifest = stage.qemu.shell(control_plane, &manifest).await?;
    ensure!(
        manifest.contains(ENDPOINT) && manifest.contains("/super-admin.conf"),
        "kube-vip could not have served `kubeadm init`:\n{manifest}"
    );
    let dry_run = ["create", "--dry-run=server", "-f", "-"];
    kubectl(stage, &kubeconfig, &dry_run, &manifest).await?;
    stage.passed("the cluster accepts the template's manifest for kube-vip");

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
        .variable("FULL_CLONE", "false")
        .variable("NUM_SOCKETS", "1")
        .variable("NUM_CORES", "1")
        .variable("MEMORY_MIB", "3072");
    let objects = parse_yaml(&cluster.manifest().await?)?.into_iter();
    let objects = objects.map(|object| offline::adapt(object, &stage.qemu.image, ENDPOINT));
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
    let name = machine.text("/spec/infrastructureRef/name");
    let vm = stage.world.vm(name).await?;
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

async fn kubectl(stage: &Stage, kubeconfig: &Path, args: &[&str], input: &str) -> Result<String> {
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
    let args = [args, &[kubeconfig.as_str()]].concat();
    stage.world.bed.kubectl(&args, input).await
}
