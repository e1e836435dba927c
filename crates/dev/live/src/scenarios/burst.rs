//! Many machines at once. Proxmox cuts off an upload that it has not finished in five seconds.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;

use crate::proxmox::is_success;
use crate::run::Run;
use crate::transcript::Exchange;

pub(super) const MACHINES: usize = 12;

pub(super) async fn run(run: &Run<'_>) -> Result<String> {
    let site = &run.live.site;
    let spec = match site.is_template_shared() {
        Ok(()) => json!({"allowedNodes": site.hosts}),
        Err(_) => json!({}),
    };
    let start = Instant::now();
    let endings: Vec<_> = (1..=MACHINES).map(|index| index.to_string()).collect();
    let names = try_join_all(endings.iter().map(|each| run.create(each, spec.clone()))).await?;
    let vms = try_join_all(names.iter().map(|name| run.provisioned(name))).await;
    let seconds = start.elapsed().as_secs();

    // Lost uploads are the likeliest reason why a machine has not come up, so they are told first.
    let uploads = run.exchanges(|request| request.is("upload"));
    let mut lost = Vec::new();
    for upload in &uploads {
        lost.extend(loss(run, upload).await?);
    }
    let sent = uploads.len();
    if let Some(first) = lost.first() {
        anyhow::bail!(
            "{} of {sent} uploads were lost, the first {first}",
            lost.len()
        );
    }
    let vms = vms?;
    ensure!(sent == MACHINES, "{sent} uploads for {MACHINES} machines");
    let addresses: BTreeSet<_> = vms.iter().map(|vm| vm.address).collect();
    ensure!(addresses.len() == MACHINES, "machines share an address");

    try_join_all(vms.iter().map(|vm| run.join(vm))).await?;
    try_join_all(vms.iter().map(|vm| run.delete(vm))).await?;
    let hosts: BTreeSet<_> = vms.iter().map(|vm| vm.host.as_str()).collect();
    let hosts = Vec::from_iter(hosts).join(", ");
    let is_passed_on = |upload: &&Exchange| {
        let host = upload.request.path.split('/').nth(2).unwrap_or_default();
        host != upload.endpoint && host != "localhost"
    };
    let passed_on = uploads.iter().filter(is_passed_on).count();
    Ok(format!(
        "{MACHINES} VMs on {hosts} in {seconds} s; 0 of {sent} uploads lost, \
         {passed_on} sent through another host"
    ))
}

/// How an upload was lost, if it was.
async fn loss(run: &Run<'_>, upload: &Exchange) -> Result<Option<String>> {
    let Some(reply) = &upload.reply else {
        return Ok(None);
    };
    let cause = match upload.upid() {
        Some(upid) => (run.live.proxmox.task_end(upid).await?).filter(|end| !is_success(end)),
        None => Some(reply.reason.clone()),
    };
    let (seconds, endpoint) = (reply.took.as_secs_f64(), &upload.endpoint);
    Ok(cause.map(|cause| format!("at {endpoint} after {seconds:.1} s: {cause}")))
}
