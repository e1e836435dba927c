//! What the states of an image's templates add up to.

use capve_api::names::ABANDON_ANNOTATION;
use capve_api::{ImageTemplateStatus, ProxmoxImage};

use super::ImageTemplate;
use crate::{Evidence, Inventory, Outcome, Problem, Reason, Record};

/// How one template's pass has ended.
pub struct Finding {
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

    pub fn line(&self) -> ImageTemplateStatus {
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

/// Whether machines can be made from the present spec.
pub fn is_ready(image: &ProxmoxImage) -> bool {
    let ready = image
        .status
        .as_ref()
        .and_then(|status| status.ready_generation);
    ready.is_some() && ready == image.metadata.generation
}

/// Whether the record's template can be taken to stand still, without a request. The status calls a
/// template ready only once it was proven.
pub fn is_finished(image: &ProxmoxImage, record: &Record, inventory: &Inventory) -> bool {
    let reported = (record.vmid).filter(|vmid| Evidence::of_image(image).templates.contains(vmid));
    let listed = reported.and_then(|vmid| inventory.guests.get(&vmid));
    record.started
        && listed.is_some_and(|guest| guest.is_template && guest.name == image.metadata.name)
}

/// What keeps machines waiting, and what keeps the image from being complete.
///
/// The first machines wait for every host that is making progress, or they would all land on the
/// quickest. A host that fails or comes later holds up nobody.
pub fn verdicts(image: &ProxmoxImage, findings: &[Finding]) -> (Option<Problem>, Option<Problem>) {
    let deleting = image.metadata.deletion_timestamp.is_some();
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
    let was_ready = is_ready(image);
    let unready = if counted().any(|finding| finding.template.record.started) {
        counted()
            .filter_map(Finding::problem)
            .find(|problem| problem.reason.is_progress() && !was_ready)
    } else {
        incomplete.clone()
    };
    (unready, incomplete)
}
