//! Answers AdmissionReviews with the verdict of `capve_api::validate`. It never sends a patch, and
//! never refuses an update that leaves the spec alone or that lets a deletion go on.

use axum::Json;
use capve_api::{
    ProxmoxCluster, ProxmoxClusterTemplate, ProxmoxIdentity, ProxmoxMachine,
    ProxmoxMachineTemplate,
    validate::{Admit, Fault, Verdict, admit},
};
use kube::{
    ResourceExt,
    core::{
        DynamicObject, Status,
        admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
        response::{StatusCause, StatusDetails, reason},
    },
};
use serde::de::DeserializeOwned;

type Review = AdmissionReview<DynamicObject>;
type Request = AdmissionRequest<DynamicObject>;

pub(super) async fn handle(Json(review): Json<Review>) -> Json<Review> {
    let response = match review.try_into() {
        Ok(request) => respond(&request),
        Err(error) => AdmissionResponse::invalid(error),
    };
    Json(response.into_review())
}

fn respond(request: &Request) -> AdmissionResponse {
    let mut response = AdmissionResponse::from(request);
    let Some(new) = &request.object else {
        return response;
    };
    let old = request.old_object.as_ref();
    if old.is_some_and(|old| {
        old.data.get("spec") == new.data.get("spec") || releases_finalizer(old, new)
    }) {
        return response;
    }

    let Verdict { faults, warnings } = match request.kind.kind.as_str() {
        "ProxmoxCluster" => judge::<ProxmoxCluster>(new, old, request.dry_run),
        "ProxmoxClusterTemplate" => judge::<ProxmoxClusterTemplate>(new, old, request.dry_run),
        "ProxmoxIdentity" => judge::<ProxmoxIdentity>(new, old, request.dry_run),
        "ProxmoxMachine" => judge::<ProxmoxMachine>(new, old, request.dry_run),
        "ProxmoxMachineTemplate" => judge::<ProxmoxMachineTemplate>(new, old, request.dry_run),
        other => {
            return response.deny(format!(
                "this manager does not know the kind {other:?}: upgrade it"
            ));
        }
    };
    if !warnings.is_empty() {
        response.warnings = Some(warnings.iter().map(Fault::to_string).collect());
    }
    if !faults.is_empty() {
        response.allowed = false;
        response.result = invalid(request, faults);
    }
    response
}

fn releases_finalizer(old: &DynamicObject, new: &DynamicObject) -> bool {
    old.metadata.deletion_timestamp.is_some() && new.finalizers().len() < old.finalizers().len()
}

fn judge<K: Admit + DeserializeOwned>(
    new: &DynamicObject,
    old: Option<&DynamicObject>,
    dry_run: bool,
) -> Verdict {
    let typed = |object| serde_json::to_value(object).and_then(serde_json::from_value::<K>);
    // An old object that cannot be read is being repaired: judge the new one by itself.
    let old = old.and_then(|old| typed(old).ok());
    match typed(new) {
        Ok(new) => admit(&new, old.as_ref(), dry_run),
        Err(error) => Verdict {
            faults: vec![Fault {
                path: "spec".into(),
                message: format!("cannot be read: {error}"),
            }],
            warnings: Vec::new(),
        },
    }
}

/// The status that the API server gives for its own validation, which kubectl prints a line per fault.
fn invalid(request: &Request, faults: Vec<Fault>) -> Status {
    let summary: Vec<_> = faults.iter().map(Fault::to_string).collect();
    let cause = |fault: Fault| StatusCause {
        reason: "FieldValueInvalid".into(),
        message: fault.message,
        field: fault.path,
    };
    Status::failure(&summary.join("; "), reason::INVALID)
        .with_code(422)
        .with_details(StatusDetails {
            name: request.name.clone(),
            group: request.kind.group.clone(),
            kind: request.kind.kind.clone(),
            uid: String::new(),
            causes: faults.into_iter().map(cause).collect(),
            retry_after_seconds: 0,
        })
}
