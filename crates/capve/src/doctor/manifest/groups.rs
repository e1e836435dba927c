//! Works out which machines a manifest asks for, from the objects of Cluster API that refer to ours.

use capve_api::{ProxmoxClusterSpec, ProxmoxMachineSpec, capi};
use serde_json::Value;

use super::{Object, Objects, Origin};
use crate::doctor::report::{Check, Level, Report};

/// Where control planes, MachineDeployments and their like name a template, in either contract.
const REFERENCES: [&str; 5] = [
    "/spec/machineTemplate/spec/infrastructureRef",
    "/spec/machineTemplate/infrastructureRef",
    "/spec/infrastructureTemplate",
    "/spec/infrastructureRef",
    "/spec/template/spec/infrastructureRef",
];
const SURGES: [&str; 3] = [
    "/spec/rollout/strategy/rollingUpdate/maxSurge",
    "/spec/rolloutStrategy/rollingUpdate/maxSurge",
    "/spec/strategy/rollingUpdate/maxSurge",
];
const AUTOSCALER_MAXIMUM: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

/// Machines that share a spec.
#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    pub machine: Object<ProxmoxMachineSpec>,
    /// Its position among the manifest's clusters.
    pub cluster: Option<usize>,
    pub replicas: usize,
    /// The most that the autoscaler may ask for; never below `replicas`.
    pub most: usize,
    /// Whether an update makes a new machine before an old one goes.
    pub surges: bool,
    is_control_plane: bool,
    failure_domain: Option<String>,
}

impl Group {
    pub fn single(machine: Object<ProxmoxMachineSpec>, cluster: Option<usize>) -> Self {
        Self {
            name: machine.origin.name.clone(),
            machine,
            cluster,
            replicas: 1,
            most: 1,
            ..Self::default()
        }
    }

    /// The failure domains that Cluster API takes turns to ask for; at least one entry.
    pub fn domains<'a>(&'a self, cluster: &'a ProxmoxClusterSpec) -> Vec<Option<&'a str>> {
        let domains = cluster.failure_domains.iter();
        let spread: Vec<_> = domains
            .filter(|domain| self.is_control_plane && domain.allows_control_plane())
            .map(|domain| Some(domain.name.as_str()))
            .collect();
        if spread.is_empty() {
            vec![self.failure_domain.as_deref()]
        } else {
            spread
        }
    }
}

pub(super) fn of(objects: &Objects, report: &mut Report) -> Vec<Group> {
    let sets: Vec<_> = objects
        .others
        .iter()
        .filter_map(with_template_name)
        .collect();
    let mut groups: Vec<_> = sets
        .iter()
        .filter_map(|(set, template)| group(objects, set, template, report))
        .collect();
    let alone = |machine: &Object<ProxmoxMachineSpec>| {
        Group::single(machine.clone(), cluster(objects, &machine.origin, None))
    };
    // One that has a providerID has its VM already.
    let new = objects
        .machines
        .iter()
        .filter(|machine| machine.spec.provider_id.is_none());
    groups.extend(new.map(alone));

    let class = objects.others.iter().find(|object| {
        matches!(
            object.origin.kind.as_str(),
            "ClusterClass" | "ProxmoxClusterTemplate"
        ) || object.spec.pointer("/spec/topology").is_some()
    });
    match class {
        Some(Object { origin, .. }) if groups.is_empty() => {
            let message = "a ClusterClass patches its templates, so their values are not checked against Proxmox";
            let fix = "once the Cluster exists, run `kubectl get cluster,kubeadmcontrolplane,machinedeployment,\
                       proxmoxcluster,proxmoxmachinetemplate -o yaml | capve doctor -f -`";
            report.add(
                Check::Manifest
                    .warning(origin.title(), message)
                    .fix(fix)
                    .at(origin.at("")),
            );
        }
        // Nothing says how many there will be, so each template stands for one.
        None if sets.is_empty() => groups.extend(objects.templates.iter().map(alone)),
        _ => {}
    }
    // The control plane comes up first.
    groups.sort_by_key(|group| !group.is_control_plane);
    groups
}

fn with_template_name(set: &Object<Value>) -> Option<(&Object<Value>, &str)> {
    // Its MachineDeployment counts the same machines.
    let owner = set.spec.pointer("/metadata/ownerReferences/0/kind");
    if owner.is_some_and(|kind| kind == "MachineDeployment") {
        return None;
    }
    let mut references = REFERENCES.iter().filter_map(|at| set.spec.pointer(at));
    let reference = references.find(|to| to["kind"] == "ProxmoxMachineTemplate")?;
    Some((set, reference["name"].as_str()?))
}

fn group(
    objects: &Objects,
    set: &Object<Value>,
    template: &str,
    report: &mut Report,
) -> Option<Group> {
    let Object {
        spec: value,
        origin,
    } = set;
    let is_named = |other: &Origin| {
        other.kind == "ProxmoxMachineTemplate" && other.name == template && other.is_beside(origin)
    };
    let Some(machine) = objects
        .templates
        .iter()
        .find(|found| is_named(&found.origin))
    else {
        if !objects.others.iter().any(|unread| is_named(&unread.origin)) {
            let message = format!(
                "{} names the ProxmoxMachineTemplate {template}, which is not here: correct the name, or add its file",
                origin.title()
            );
            let level = if objects.templates.is_empty() {
                Level::Warning
            } else {
                Level::Problem
            };
            let field = REFERENCES.iter().find(|at| value.pointer(at).is_some())?;
            let path = format!("{}.name", field.trim_start_matches('/').replace('/', "."));
            report.add(origin.mistake(&path, message).level(level));
        }
        return None;
    };

    let text = |pointer| value.pointer(pointer).and_then(Value::as_str);
    let written = value
        .pointer("/spec/replicas")
        .filter(|count| !count.is_null());
    let replicas = written.and_then(|count| u32::try_from(count.as_u64()?).ok()?.try_into().ok());
    let is_unfilled = text("/spec/replicas").is_some_and(|text| text.contains("${"));
    if written.is_some() && replicas.is_none() && !is_unfilled {
        let message = "spec.replicas: write a whole number, without quotes";
        report.add(origin.mistake("spec.replicas", message));
    }
    let replicas = replicas.unwrap_or(1);
    let most = value["metadata"]["annotations"][AUTOSCALER_MAXIMUM].as_str();
    let surge = SURGES.iter().find_map(|at| value.pointer(at));
    let by_control_plane = objects.others.iter().find(|cluster| {
        let reference = &cluster.spec["spec"]["controlPlaneRef"];
        reference["kind"] == origin.kind
            && reference["name"] == origin.name
            && cluster.origin.is_beside(origin)
    });
    let cluster_name = text("/spec/clusterName")
        .or(by_control_plane.map(|cluster| cluster.origin.name.as_str()))
        .or(value["metadata"]["labels"][capi::CLUSTER_NAME_LABEL].as_str());
    Some(Group {
        name: origin.name.clone(),
        machine: machine.clone(),
        cluster: cluster(objects, origin, cluster_name),
        replicas,
        most: most
            .and_then(|most| most.trim().parse().ok())
            .unwrap_or(0)
            .max(replicas),
        surges: surge.is_none_or(|surge| surge != 0 && surge != "0%"),
        is_control_plane: origin.kind.ends_with("ControlPlane"),
        failure_domain: text("/spec/template/spec/failureDomain").map(String::from),
    })
}

/// The ProxmoxCluster of the Cluster `name`, or else the only one that it could be.
fn cluster(objects: &Objects, user: &Origin, name: Option<&str>) -> Option<usize> {
    let owner = objects.others.iter().find(|Object { origin, .. }| {
        origin.kind == "Cluster" && Some(origin.name.as_str()) == name && origin.is_beside(user)
    });
    let named = owner.and_then(|owner| owner.spec["spec"]["infrastructureRef"]["name"].as_str());
    let clusters = objects
        .clusters
        .iter()
        .map(|cluster| &cluster.origin)
        .enumerate();
    let near: Vec<_> = clusters
        .filter(|(_, origin)| origin.is_beside(user))
        .collect();
    let found = match near.as_slice() {
        [only] => Some(only),
        all => all
            .iter()
            .find(|(_, origin)| Some(origin.name.as_str()) == named.or(name)),
    };
    found.map(|(position, _)| *position)
}
