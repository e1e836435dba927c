//! Whether Proxmox knows the CPU model that a manifest names, and whether guests can live with it.

use capve_proxmox_types::VmConfig;

use super::{PlacementFacts, fit::list};
use crate::seed_drive::is_arm;
use crate::template::common_prefix;
use crate::{Problem, Reason, VmSpec};

const CUSTOM: &str = "custom-";
const NEAR_MISSES: usize = 3;
/// What a VM without the key `cpu` gets.
const DEFAULT_MODEL: &str = "kvm64";
/// Those that people end up with and that lack SSE4.2 or POPCNT.
const BELOW_V2: [&str; 4] = [DEFAULT_MODEL, "kvm32", "qemu64", "qemu32"];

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

/// The warning for a VM with `config`, or with `cpu_type` in place of its model, that is below x86-64-v2.
pub fn outdated_model(cpu_type: Option<&str>, config: &VmConfig) -> Option<String> {
    let mut options = config.get("cpu").unwrap_or_default().split(',');
    let own = options.find_map(|option| match option.split_once('=') {
        Some((key, model)) => (key == "cputype").then_some(model),
        None => Some(option),
    });
    let given = [cpu_type, own]
        .into_iter()
        .flatten()
        .find(|model| !model.is_empty());
    let model = given.unwrap_or(DEFAULT_MODEL);
    (BELOW_V2.contains(&model) && !is_arm(config)).then(|| {
        format!(
            "the CPU model {model} is too old for current Calico, Talos and Enterprise Linux 9: set cpuType \
             (CPU_TYPE in a flavor) to x86-64-v2-AES or newer"
        )
    })
}
