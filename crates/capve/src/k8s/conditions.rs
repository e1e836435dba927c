//! Standard Kubernetes conditions. Setting one to what it already says changes nothing.

use capve_plan::{Problem, Reason};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// Far below the API's limit, and more than anyone reads in `kubectl describe`.
const MAX_MESSAGE_BYTES: usize = 4096;

pub fn find_condition<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Sets the condition `type_`. `status` is a `bool`, or `None` for `Unknown`. The time of the last
/// transition moves only when the status does.
pub fn set_condition(
    conditions: &mut Vec<Condition>,
    generation: Option<i64>,
    type_: &str,
    status: impl Into<Option<bool>>,
    reason: impl ToString,
    message: &str,
) {
    let status = match status.into() {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    let last_transition_time = match find_condition(conditions, type_) {
        Some(old) if old.status == status => old.last_transition_time.clone(),
        _ => Time(Timestamp::now()),
    };
    let new = Condition {
        type_: type_.into(),
        status: status.into(),
        reason: reason.to_string(),
        message: shortened(message, MAX_MESSAGE_BYTES),
        observed_generation: generation,
        last_transition_time,
    };
    match conditions.iter_mut().find(|old| old.type_ == type_) {
        Some(old) => *old = new,
        None => conditions.push(new),
    }
}

/// Sets a condition that holds unless there is a `problem`. One that leaves the state unknown, such
/// as an unreachable host, makes it `Unknown`.
pub(crate) fn set_outcome(
    conditions: &mut Vec<Condition>,
    generation: Option<i64>,
    type_: &str,
    problem: Option<&Problem>,
) {
    let (reason, message) = problem.map_or((Reason::Ready, ""), |it| (it.reason, &it.message));
    let status = (!reason.hides_the_truth()).then_some(problem.is_none());
    set_condition(conditions, generation, type_, status, reason, message);
}

/// Sets the contract's `Paused` condition.
pub fn set_paused(conditions: &mut Vec<Condition>, generation: Option<i64>, paused: bool) {
    let reason = if paused { "Paused" } else { "NotPaused" };
    set_condition(conditions, generation, "Paused", paused, reason, "");
}

pub(crate) fn shortened(text: &str, max_bytes: usize) -> String {
    const ELLIPSIS: &str = "...";
    if text.len() <= max_bytes {
        return text.into();
    }
    let (head, _) =
        text.split_at(text.floor_char_boundary(max_bytes.saturating_sub(ELLIPSIS.len())));
    format!("{head}{ELLIPSIS}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Vec::new();
        set_condition(&mut conditions, Some(1), "Ready", false, "Cloning", "10%");
        conditions[0].last_transition_time = Time(Timestamp::UNIX_EPOCH);

        set_condition(&mut conditions, Some(2), "Ready", false, "Starting", "");
        assert_eq!(conditions[0].last_transition_time.0, Timestamp::UNIX_EPOCH);
        assert_eq!(conditions[0].reason, "Starting");

        set_condition(
            &mut conditions,
            Some(2),
            "Ready",
            None,
            "HostUnreachable",
            "",
        );
        assert_eq!(conditions.len(), 1);
        assert_eq!(conditions[0].status, "Unknown");
        assert_ne!(conditions[0].last_transition_time.0, Timestamp::UNIX_EPOCH);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(shortened("ééééé", 8), "éé...");
        assert_eq!(shortened("éééé", 8), "éééé");
    }
}
