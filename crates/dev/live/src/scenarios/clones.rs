//! One machine's life, by each way of making its VM.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::Live;
use crate::life::Vm;
use crate::run::Run;
use crate::site::Drive;

/// The least that `bootVolume.sizeGb` may be.
const LEAST_BOOT_GIB: u64 = 5;

pub(super) async fn linked(run: &Run<'_>) -> Result<String> {
    let vm = run.life(json!({"full": false}), |vm| is_linked(run, vm, true));
    Ok(vm.await?.to_string())
}

pub(super) async fn full(run: &Run<'_>) -> Result<String> {
    let vm = run.life(json!({"full": true}), |vm| is_linked(run, vm, false));
    Ok(vm.await?.to_string())
}

fn is_linked(run: &Run<'_>, vm: &Vm, expected: bool) -> Result<()> {
    ensure!(vm.disks().count() > 0, "{vm} has no disk");
    for disk in vm.disks() {
        // A linked disk has its base in its name, except on thin LVM.
        let storage = run.live.site.storage(&vm.host, disk.storage());
        let is_silent = storage.is_some_and(|storage| storage.kind == "lvmthin");
        let kind = if expected { "linked" } else { "full" };
        ensure!(
            is_silent || disk.volume.contains("base-") == expected,
            "{} is not a {kind} clone",
            disk.volume
        );
    }
    Ok(())
}

/// How many writes of this kind Proxmox has accepted.
fn accepted(run: &Run<'_>, action: &str) -> usize {
    let sent = run.exchanges(|request| request.is(action));
    sent.iter().filter(|each| each.upid().is_some()).count()
}

pub(super) async fn second_host(run: &Run<'_>) -> Result<String> {
    let host = run.live.site.second_host()?;
    let vm = run.life(json!({"allowedNodes": [host]}), |vm| vm.is_on(host));
    let vm = vm.await?;
    ensure!(accepted(run, "migrate") == 0, "{vm} was migrated there");
    Ok(vm.to_string())
}

pub(super) fn migration_storage(live: &Live) -> Result<&str> {
    let storage = (live.site).local_storage(live.options.local_storage.as_deref())?;
    live.site.may_migrate().map(|()| storage)
}

pub(super) async fn migration(run: &Run<'_>) -> Result<String> {
    let (host, storage) = (run.live.site.second_host()?, migration_storage(run.live)?);
    let spec = json!({"allowedNodes": [host], "full": true, "storage": storage});
    let vm = run.life(spec, |vm| {
        let is_there = |disk: Drive<'_>| disk.storage() == storage;
        ensure!(vm.disks().all(is_there), "{vm} has a disk off {storage}");
        ensure!(accepted(run, "migrate") > 0, "{vm} was not migrated");
        vm.is_on(host)
    });
    Ok(format!("{}, with its disks on {storage}", vm.await?))
}

pub(super) async fn data_disks(run: &Run<'_>) -> Result<String> {
    let site = &run.live.site;
    let (first, _) = site.first_disk()?;
    let grown = (first.gib().unwrap_or_default() + 1).max(LEAST_BOOT_GIB);
    let slots = (1..=30).map(|index| format!("scsi{index}"));
    let free = slots.filter(|slot| site.template.get(slot).is_none());
    let added: Vec<_> = free.zip([1, 2]).collect();
    let volumes = added.iter();
    let volumes = volumes.map(|(slot, gib)| json!({"disk": slot, "sizeGb": gib}));
    let spec = json!({"disks": {
        "bootVolume": {"disk": first.slot, "sizeGb": grown},
        "additionalVolumes": volumes.collect::<Vec<_>>(),
    }});
    let vm = run.life(spec, |vm| {
        for (slot, gib) in added.iter().chain([&(first.slot.to_owned(), grown)]) {
            let disk = vm.disks().find(|disk| disk.slot == slot);
            let disk = disk.with_context(|| format!("{vm} has no disk {slot}"))?;
            ensure!(disk.gib() == Some(*gib), "{slot} of {vm} is not {gib} GiB");
        }
        Ok(())
    });
    let (vm, count) = (vm.await?, added.len());
    Ok(format!(
        "{vm}, grown to {grown} GiB, with {count} more disks"
    ))
}

/// The manager dies when Proxmox has begun the clone, and never learns the task's ID.
pub(super) async fn crash(run: &Run<'_>) -> Result<String> {
    let manager = run.manager()?;
    let doomed = manager.clone();
    run.relays.traffic.lock().on_clone = Some(Box::new(move || doomed.kill()));
    let name = run.create("a", json!({"full": true})).await?;
    let is_killed = async || {
        let is_cloning = accepted(run, "clone") > 0;
        Ok(manager.process.exit_status().filter(|_| is_cloning))
    };
    run.eventually("the clone begins", is_killed).await?;

    run.start_manager(|_| true).await?;
    let vm = run.provisioned(&name).await?;
    let clones = accepted(run, "clone");
    ensure!(clones == 1, "{clones} clones were made for one machine");
    run.join(&vm).await?;
    run.delete(&vm).await?;
    Ok(format!("{vm}, from one clone"))
}
