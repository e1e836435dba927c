//! Whether Proxmox knows the CPU model that a manifest names.

use super::{PlacementFacts, fit::list};
use crate::seed_drive::is_arm;
use crate::template::common_prefix;
use crate::{Problem, Reason, VmSpec};

const CUSTOM: &str = "custom-";
const NEAR_MISSES: usize = 3;

/// A fault, or `NotChecked` for a model that may only be hidden from the token.
pub(super) fn unknown_model(desired: &VmSpec, facts: &PlacementFacts) -> Option<Problem> {
    let (wanted, models) = (desired.spec.cpu_type.as_deref()?, &facts.cpu_models);
    // The list is that of the host's architecture, which an ARM guest need not share.
    let is_for_arm = (facts.templates.iter()).any(|template| is_arm(&template.config));
    if models.is_empty() || models.contains(wanted) || is_for_arm {
        return None;
    }
    if wanted.starts_with(CUSTOM) && !models.iter().any(|model| model.starts_with(CUSTOM)) {
        let message = format!(
            "spec.cpuType: the token sees no custom CPU model, so {wanted} was not checked: see \
             /etc/pve/virtual-guest/cpu-models.conf, and grant Sys.Audit on /nodes"
        );
        return Some(Problem::new(Reason::NotChecked, message));
    }
    let bare = wanted.trim_start_matches(CUSTOM);
    let alike = |model: &str| common_prefix(model.trim_start_matches(CUSTOM), bare);
    let mut nearest = Vec::from_iter(models);
    nearest.sort_by_key(|model| (std::cmp::Reverse(alike(model)), model.len()));
    nearest.truncate(NEAR_MISSES);
    let message = format!(
        "spec.cpuType: Proxmox has no CPU model {wanted:?}: correct it. The nearest: {}",
        list(nearest)
    );
    Some(Problem::new(Reason::InvalidSpec, message))
}
