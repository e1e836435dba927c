//! An image's status: a line for each template, and what they add up to.

use std::sync::Arc;

use capve_api::names::ABANDON_ANNOTATION;
use capve_api::{ImageTemplateStatus, ProxmoxImage};
use capve_plan::image::ImageTemplate;
use capve_plan::{Problem, Reason, Retry};

use crate::context::Context;
use crate::driver::{Halt, Outcome};
use crate::k8s;

pub(super) const READY: &str = "Ready";
const COMPLETE: &str = "Complete";

pub(super) struct Finding {
    pub template: ImageTemplate,
    pub outcome: Outcome,
    pub progress: Option<u8>,
}

impl Finding {
    fn problem(&self) -> Option<Problem> {
        let problem = &self.outcome.as_ref().err()?.problem;
        Some(Problem::new(
            problem.reason,
            format!("{}: {}", self.template.host, problem.message),
        ))
    }

    fn line(&self) -> ImageTemplateStatus {
        let (reason, message) = match &self.outcome {
            Ok(reason) => (*reason, String::new()),
            Err(wait) => (wait.problem.reason, wait.problem.message.clone()),
        };
        ImageTemplateStatus {
            node: self.template.host.to_string(),
            virtual_machine_id: self.template.record.vmid.map(i64::from),
            reason: reason.to_string(),
            message,
            progress: self.progress,
        }
    }
}

/// What keeps machines waiting, and what keeps the image from being complete.
///
/// The first machines wait for every host that is making progress, or they would all land on the
/// quickest. A host that fails or comes later holds up nobody.
fn verdicts(image: &ProxmoxImage, findings: &[Finding]) -> (Option<Problem>, Option<Problem>) {
    let deleting = k8s::is_deleting(image);
    let counted = || {
        findings
            .iter()
            .filter(|finding| deleting || !finding.template.retired)
    };
    let mut incomplete = counted()
        .filter_map(Finding::problem)
        .min_by_key(|problem| problem.reason.is_progress());
    if deleting {
        let problem = incomplete
            .get_or_insert_with(|| Problem::new(Reason::Deleting, "the templates are gone"));
        if problem.reason.hides_the_truth() {
            problem.message += &format!(
                ". To leave the template behind, annotate the ProxmoxImage with {ABANDON_ANNOTATION}=true"
            );
        }
        return (incomplete.clone(), incomplete);
    }
    let before = k8s::find_condition(image.conditions(), READY);
    let was_ready = before.is_some_and(|ready| {
        ready.status == "True" && ready.observed_generation == image.metadata.generation
    });
    let unready = if counted().any(|finding| finding.template.record.started) {
        counted()
            .filter_map(Finding::problem)
            .find(|problem| problem.reason.is_progress() && !was_ready)
    } else {
        incomplete.clone()
    };
    (unready, incomplete)
}

pub(super) async fn publish(
    ctx: &Context,
    image: &Arc<ProxmoxImage>,
    findings: &[Finding],
) -> Result<Retry, Halt> {
    let (unready, incomplete) = verdicts(image, findings);
    write(
        ctx,
        image,
        Some(findings),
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
) -> Result<Retry, Halt> {
    write(ctx, image, None, Some(problem), Some(problem)).await?;
    Ok(Retry::OnEvent)
}

pub(super) async fn paused(ctx: &Context, image: &Arc<ProxmoxImage>) -> Result<Retry, Halt> {
    let mut status = image.status.clone().unwrap_or_default();
    k8s::set_paused(&mut status.conditions, image.metadata.generation, true);
    ctx.caches.images.write_status(image, &status).await?;
    Ok(Retry::OnEvent)
}

async fn write(
    ctx: &Context,
    image: &Arc<ProxmoxImage>,
    findings: Option<&[Finding]>,
    unready: Option<&Problem>,
    incomplete: Option<&Problem>,
) -> Result<(), k8s::Error> {
    let (mut status, generation) = (
        image.status.clone().unwrap_or_default(),
        image.metadata.generation,
    );
    if let Some(findings) = findings {
        status.templates = findings.iter().map(Finding::line).collect();
    }
    for (type_, problem) in [(READY, unready), (COMPLETE, incomplete)] {
        let (holds, reason, message) = match problem {
            None => (Some(true), Reason::Ready, ""),
            Some(problem) => (
                (!problem.reason.hides_the_truth()).then_some(false),
                problem.reason,
                problem.message.as_str(),
            ),
        };
        k8s::set_condition(
            &mut status.conditions,
            generation,
            type_,
            holds,
            reason,
            message,
        );
    }
    k8s::set_paused(&mut status.conditions, generation, false);
    ctx.caches.images.write_status(image, &status).await?;
    if let Some(problem) = incomplete.filter(|problem| !problem.reason.is_progress()) {
        ctx.events
            .warning(&**image, problem.reason, &problem.message);
    }
    Ok(())
}
