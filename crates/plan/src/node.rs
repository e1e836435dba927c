//! A machine's Node: whether to link one, what cloud-init says of its delay, and its host's labels.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::record::uuid_of;
use crate::{Problem, Reason};

/// In the order in which they run.
const STAGES: [&str; 4] = ["init-local", "init", "modules-config", "modules-final"];
const MAX_MODULE_NAME: usize = 40;

/// What matters of a workload cluster's Node.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub system_uuid: String,
    pub provider_id: Option<String>,
    /// Those of [`HOST_LABELS`] that it has.
    pub labels: BTreeMap<String, String>,
}

/// The flavor `proxmox-labels` gives both the name of the VM's first host.
pub const HOST_LABELS: [&str; 2] = [
    "topology.kubernetes.io/zone",
    "topology.proxmox.sinextra.dev/node",
];

impl Node {
    /// The labels to write for a VM on `host`. A zone is capve's only if the other label agrees.
    pub fn labels_for(&self, host: &str) -> Option<BTreeMap<&'static str, String>> {
        let ([zone, node], wanted) = (
            HOST_LABELS.map(|key| self.labels.get(key)),
            capve_seed::label_value(host),
        );
        let is_stale = zone.is_some_and(|zone| Some(zone) == node && *zone != wanted);
        is_stale.then(|| HOST_LABELS.map(|key| (key, wanted.clone())).into())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Link<'a> {
    NoNode,
    /// Cluster API will find it.
    Linked,
    /// Nothing else sets the providerID of a Talos Node, short of a cloud controller.
    Set(&'a Node),
    Conflict(Problem),
}

/// What to do about the Nodes that run on the VM with this providerID.
pub fn link<'a>(provider_id: &str, nodes: &'a [Node]) -> Link<'a> {
    let uuid = uuid_of(provider_id);
    let mut own = nodes
        .iter()
        .filter(|node| uuid.is_some() && node.system_uuid.parse().ok() == uuid);
    if nodes
        .iter()
        .any(|node| node.provider_id.as_deref() == Some(provider_id))
    {
        return Link::Linked;
    }
    if let Some(node) = own.clone().find(|node| node.provider_id.is_none()) {
        return Link::Set(node);
    }
    own.next().map_or(Link::NoNode, |node| {
        let message = format!(
            "the Node {} runs on this VM, but has the providerID {:?}, and Cluster API looks for {provider_id:?}. A Node's \
             providerID cannot change: make the kubelet or the cloud controller set that one, then replace the Machine",
            node.name,
            node.provider_id.as_deref().unwrap_or_default()
        );
        Link::Conflict(Problem::new(Reason::ProviderIdMismatch, message))
    })
}

/// Sums up cloud-init's `status.json`. `bootstrapped` says that Cluster API's marker file exists.
///
/// Its error texts can quote commands with tokens in them, so only the names of stages and modules
/// are passed on.
pub fn cloud_init_state(status: &str, bootstrapped: bool) -> String {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Stage {
        errors: Vec<Value>,
        finished: Option<f64>,
    }
    const LOG: &str = "see /var/log/cloud-init-output.log in the guest";
    let status: Value = serde_json::from_str(status).unwrap_or_default();
    let Some(status) = status.get("v1") else {
        return "cloud-init's status cannot be read".into();
    };
    let stage = |name| Stage::deserialize(status.get(name)?).ok();
    let stages = STAGES.map(|name| (name, stage(name).unwrap_or_default()));
    if let Some((name, stage)) = stages.iter().find(|(_, stage)| !stage.errors.is_empty()) {
        let module = stage
            .errors
            .iter()
            .find_map(|error| module_name(error.as_str()?));
        let module = module
            .map(|module| format!(", in the module {module}"))
            .unwrap_or_default();
        return format!("cloud-init failed in the stage {name}{module}: {LOG}");
    }
    let source = status.get("datasource").and_then(Value::as_str);
    if source.is_some_and(|source| !source.starts_with("DataSourceNoCloud")) {
        return "cloud-init did not read the seed: put NoCloud in the image's datasource_list"
            .into();
    }
    match stages.iter().find(|(_, stage)| stage.finished.is_none()) {
        Some((name, _)) => format!("cloud-init has not finished the stage {name}: {LOG}"),
        None if bootstrapped => "cloud-init and the bootstrap commands succeeded: check the kubelet, and its way to the control plane".into(),
        None => format!("cloud-init finished, but the bootstrap commands did not succeed: {LOG}"),
    }
}

/// The module in an error such as `('scripts-user', RuntimeError(...))`.
fn module_name(error: &str) -> Option<&str> {
    let (name, _) = error.strip_prefix("('")?.split_once("',")?;
    let is_name = name.len() <= MAX_MODULE_NAME
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || "-_".contains(c));
    is_name.then_some(name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const ID: &str = "proxmox://0c5f1d6e-0000-4000-8000-00000000abcd";

    fn node(uuid: &str, provider_id: Option<&str>) -> Node {
        Node {
            name: "n".into(),
            system_uuid: uuid.into(),
            provider_id: provider_id.map(String::from),
            labels: BTreeMap::new(),
        }
    }

    fn state(changes: Value, bootstrapped: bool) -> String {
        let done = json!({"errors": [], "finished": 1.5});
        let mut status = json!({"datasource": "DataSourceNoCloud [seed=/dev/sr0]"});
        STAGES.iter().for_each(|stage| status[stage] = done.clone());
        for (key, value) in changes.as_object().unwrap() {
            status[key] = value.clone();
        }
        cloud_init_state(&json!({"v1": status}).to_string(), bootstrapped)
    }

    #[test]
    fn only_a_node_of_this_vm_without_a_provider_id_is_linked() {
        let ours = "0C5F1D6E-0000-4000-8000-00000000ABCD";
        assert_eq!(
            link(
                ID,
                &[
                    node("", None),
                    node("0c5f1d6e-0000-4000-8000-00000000ffff", None)
                ]
            ),
            Link::NoNode
        );
        assert_eq!(link(ID, &[node(ours, None)]), Link::Set(&node(ours, None)));
        // Two Nodes with one providerID are an error to Cluster API.
        assert_eq!(
            link(ID, &[node(ours, None), node(ours, Some(ID))]),
            Link::Linked
        );
        assert!(matches!(
            link(ID, &[node(ours, Some("talos://x"))]),
            Link::Conflict(_)
        ));
    }

    #[test]
    fn only_a_zone_that_names_the_first_host_follows_the_vm() {
        let follows = |values: &[&str]| {
            let labels = HOST_LABELS
                .iter()
                .zip(values)
                .map(|(key, value)| (key.to_string(), value.to_string()));
            let node = Node {
                labels: labels.collect(),
                ..node("", None)
            };
            node.labels_for("pve2")
                .map(|labels| Vec::from_iter(labels.into_values()))
        };
        assert_eq!(follows(&["pve1", "pve1"]).unwrap(), ["pve2", "pve2"]);
        for others in [&["pve2", "pve2"][..], &["hall", "pve1"], &["pve1"], &[]] {
            assert_eq!(follows(others), None);
        }
    }

    #[test]
    fn cloud_init_is_summed_up_without_its_error_texts() {
        let failed = |error: &str| {
            state(
                json!({"modules-final": {"errors": [error], "finished": 2.0}}),
                false,
            )
        };
        let named = failed("('scripts-user', RuntimeError('kubeadm join --token abc.secret'))");
        assert!(
            named.contains("modules-final, in the module scripts-user")
                && !named.contains("secret")
        );
        assert!(!failed("('abc.secret', x)").contains("secret"));
        assert!(
            state(
                json!({"modules-final": {"errors": [], "finished": null}}),
                false
            )
            .contains("not finished the stage modules-final")
        );
        assert!(state(json!({"datasource": "DataSourceNone"}), false).contains("NoCloud"));
        assert!(state(json!({}), false).contains("did not succeed"));
        assert!(state(json!({}), true).contains("kubelet"));
        assert!(cloud_init_state("<html>", false).contains("cannot be read"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whatever_the_guest_writes_no_token_is_passed_on(
            error in r"(\(')?[a-z_',é-]{0,5}abcdef\.0123[a-z_',é-]{0,5}(',)?.{0,5}",
            end: proptest::sample::Index,
        ) {
            let status = json!({"v1": {"init": {"errors": [error]}}}).to_string();
            let cut: String = status.chars().take(end.index(status.len())).collect();
            for text in [status, cut] {
                prop_assert!(!cloud_init_state(&text, false).contains("abcdef.0123"));
            }
        }
    }
}
