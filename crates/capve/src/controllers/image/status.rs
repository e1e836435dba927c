//! An image's status: a line for each template, and what they add up to.

use std::sync::Arc;

use capve_api::ProxmoxImage;
use capve_plan::image::readiness::{Finding, verdicts};
use capve_plan::{Problem, Retry};

use crate::context::Context;
use crate::controllers::harness::Halt;
use crate::k8s;

const READY: &str = "Ready";
const COMPLETE: &str = "Complete";

pub(super) async fn publish(
    ctx: &Context,
    image: &Arc<ProxmoxImage>,
    (site, findings): (&str, &[Finding]),
) -> Result<Retry, Halt> {
    let (unready, incomplete) = verdicts(image, findings);
    write(
        ctx,
        image,
        Some((site, findings)),
        unready.as_ref(),
        incomplete.as_ref(),
    )
    .await?;
    let waits = findings
        .iter()
        .filter_map(|finding| finding.outcome.as_ref().err());
    Ok(waits.fold(Retry::OnEvent, |retry, wait| retry.sooner(wait.retry)))
}

/// Reports what keeps the templates from being looked at.
pub(super) async fn refused(
    ctx: &Context,
    image: &Arc<ProxmoxImage>,
    problem: &Problem,
) -> Result<(), k8s::Error> {
    write(ctx, image, None, Some(problem), Some(problem)).await
}

/// In words for a machine that waits for the image.
pub(super) fn why_not_ready(image: &ProxmoxImage) -> String {
    let ready = k8s::find_condition(image.conditions(), READY);
    match ready.filter(|ready| {
        ready.observed_generation == image.metadata.generation && ready.status != "True"
    }) {
        Some(ready) => format!("is not ready ({}): see its status", ready.reason),
        None => "is not ready yet".into(),
    }
}

pub(super) async fn paused(ctx: &Context, image: &Arc<ProxmoxImage>) -> Result<(), k8s::Error> {
    let mut status = image.status.clone().unwrap_or_default();
    k8s::set_paused(&mut status.conditions, image.metadata.generation, true);
    ctx.caches
        .images
        .write_status(image, &status)
        .await
        .map(drop)
}

async fn write(
    ctx: &Context,
    image: &Arc<ProxmoxImage>,
    found: Option<(&str, &[Finding])>,
    unready: Option<&Problem>,
    incomplete: Option<&Problem>,
) -> Result<(), k8s::Error> {
    let (mut status, generation) = (
        image.status.clone().unwrap_or_default(),
        image.metadata.generation,
    );
    status.site = found.map(|(site, _)| site.into());
    if let Some((_, findings)) = found {
        status.templates = findings.iter().map(Finding::line).collect();
    }
    status.ready_generation = generation.filter(|_| unready.is_none());
    for (type_, problem) in [(READY, unready), (COMPLETE, incomplete)] {
        k8s::set_outcome(&mut status.conditions, generation, type_, problem);
    }
    k8s::set_paused(&mut status.conditions, generation, false);
    ctx.caches.images.write_status(image, &status).await?;
    if let Some(problem) = incomplete.filter(|problem| !problem.reason.is_progress()) {
        ctx.events
            .warning(&**image, problem.reason, &problem.message);
    }
    Ok(())
}
