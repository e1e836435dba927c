//! Answers ConversionReviews.

use axum::Json;
use capve_api::v1alpha1::convert;
use kube::core::{
    Status,
    conversion::{ConversionRequest, ConversionResponse, ConversionReview},
    response::reason,
};

pub(super) async fn handle(Json(review): Json<ConversionReview>) -> Json<ConversionReview> {
    let response = match ConversionRequest::from_review(review) {
        Ok(request) => respond(request),
        Err(error) => {
            ConversionResponse::invalid(Status::failure(&error.to_string(), reason::BAD_REQUEST))
        }
    };
    Json(response.into_review())
}

fn respond(mut request: ConversionRequest) -> ConversionResponse {
    let objects = request.objects.drain(..);
    let converted: Result<_, _> = objects
        .map(|object| convert(object, &request.desired_api_version))
        .collect();
    let response = ConversionResponse::for_request(request);
    match converted {
        Ok(objects) => response.success(objects),
        Err(error) => response.failure(Status::failure(&error.to_string(), reason::BAD_REQUEST)),
    }
}
