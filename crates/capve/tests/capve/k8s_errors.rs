//! How the replies of a Kubernetes API server are sorted.

use capve::k8s::Error;
use serde_json::{Value, from_value, json};

fn sorted(mut status: Value) -> Error {
    status["status"] = json!("Failure");
    kube::Error::Api(from_value(status).unwrap()).into()
}

#[test]
fn a_refusal_that_passes_is_not_taken_for_an_answer() {
    for status in [
        json!({"code": 429, "reason": "TooManyRequests"}),
        json!({"code": 408}),
        json!({"code": 425}),
        json!({"code": 401, "reason": "Unauthorized"}),
        json!({"code": 410, "reason": "Expired"}),
        json!({"code": 403, "reason": "Forbidden", "details": {"retryAfterSeconds": 1}}),
        json!({"code": 403, "message": "secrets is forbidden: not yet ready to handle request"}),
        json!({"code": 403, "message": "configmaps is forbidden: status unknown for quota: q"}),
    ] {
        assert!(
            matches!(sorted(status.clone()), Error::Unknown(_)),
            "{status}"
        );
    }
    for code in [400, 403, 413, 422] {
        assert!(matches!(sorted(json!({"code": code})), Error::Refused(_)));
    }
}
