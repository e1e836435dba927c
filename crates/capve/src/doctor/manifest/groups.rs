//! Works out which machines a manifest asks for, from the objects of Cluster API that refer to ours.

use capve_api::{ProxmoxClusterSpec, ProxmoxMachineSpec, capi};
use serde_json::Value;

use super::index::Index;
use super::lines::clipped;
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
/// Each group is checked with its template and its cluster, so their sizes count once for each.
const MAX_CHECKED_BYTES: usize = 16 << 20;
/// What a group counts for at least, which allows some 2,000 of them.
const LEAST_GROUP_BYTES: usize = 8 << 10;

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

pub(super) fn of<'a>(objects: &'a Objects, report: &mut Report) -> Vec<Group> {
    let sets: Vec<_> = objects
        .others
        .iter()
        .filter_map(with_template_name)
        .collect();
    let mut related = Related::new(objects);
    let mut groups: Vec<_> = sets
        .iter()
        .filter_map(|(set, template)| group(&mut related, set, template, report))
        .collect();
    let mut alone = |machine: &'a Object<ProxmoxMachineSpec>| {
        let cluster = related.cluster(&machine.origin, None);
        let has_room = related.take_room(size(&machine.spec), cluster);
        has_room.then(|| Group::single(machine.clone(), cluster))
    };
    // One that has a providerID has its VM already.
    let new = objects
        .machines
        .iter()
        .filter(|machine| machine.spec.provider_id.is_none());
    groups.extend(new.filter_map(&mut alone));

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
        None if sets.is_empty() => groups.extend(objects.templates.iter().filter_map(alone)),
        _ => {}
    }
    if related.left_out > 0 {
        let message = format!(
            "there are too many machines to check at once, so {} groups of them are left out",
            related.left_out
        );
        report.add(
            Check::Manifest
                .problem("all files", message)
                .fix("check fewer clusters at a time"),
        );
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
    Some((set, clipped(reference["name"].as_str()?)))
}

fn group<'a>(
    related: &mut Related<'a>,
    set: &'a Object<Value>,
    template: &'a str,
    report: &mut Report,
) -> Option<Group> {
    let Object {
        spec: value,
        origin,
    } = set;
    let objects = related.objects;
    let Some(position) = related.templates.beside(template, origin).next() else {
        if related
            .other("ProxmoxMachineTemplate", template, origin)
            .is_none()
        {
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
    let control_plane = (origin.kind.as_str(), origin.name.as_str());
    let by_control_plane = related
        .by_control_plane
        .beside(control_plane, origin)
        .next();
    let by_control_plane = by_control_plane.and_then(|position| objects.others.get(position));
    let cluster_name = text("/spec/clusterName")
        .or(by_control_plane.map(|cluster| cluster.origin.name.as_str()))
        .or(value["metadata"]["labels"][capi::CLUSTER_NAME_LABEL].as_str());
    let cluster = related.cluster(origin, cluster_name);
    if !related.take_room(*related.template_sizes.get(position)?, cluster) {
        return None;
    }
    Some(Group {
        name: origin.name.clone(),
        machine: objects.templates.get(position)?.clone(),
        cluster,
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

/// How the objects refer to each other, and how much more can be checked.
struct Related<'a> {
    objects: &'a Objects,
    templates: Index<'a, &'a str>,
    template_sizes: Vec<usize>,
    /// By kind and name.
    others: Index<'a, (&'a str, &'a str)>,
    /// Clusters, by the kind and name of their control plane.
    by_control_plane: Index<'a, (&'a str, &'a str)>,
    all_clusters: Index<'a, ()>,
    clusters: Index<'a, &'a str>,
    cluster_sizes: Vec<usize>,
    room: usize,
    left_out: usize,
}

impl<'a> Related<'a> {
    fn new(objects: &'a Objects) -> Self {
        let Objects {
            templates,
            clusters,
            others,
            ..
        } = objects;
        Self {
            objects,
            templates: Index::new(templates, |it| Some(it.origin.name.as_str())),
            template_sizes: templates.iter().map(|it| size(&it.spec)).collect(),
            others: Index::new(others, |it| Some((&*it.origin.kind, &*it.origin.name))),
            by_control_plane: Index::new(others, |it| {
                let reference = &it.spec["spec"]["controlPlaneRef"];
                reference["kind"].as_str().zip(reference["name"].as_str())
            }),
            all_clusters: Index::new(clusters, |_| Some(())),
            clusters: Index::new(clusters, |it| Some(it.origin.name.as_str())),
            cluster_sizes: clusters.iter().map(|it| size(&it.spec)).collect(),
            room: MAX_CHECKED_BYTES,
            left_out: 0,
        }
    }

    fn other(&self, kind: &'a str, name: &'a str, user: &'a Origin) -> Option<&'a Object<Value>> {
        (self.objects.others).get(self.others.beside((kind, name), user).next()?)
    }

    /// The ProxmoxCluster of the Cluster `name`, or else the only one that it could be.
    fn cluster(&self, user: &'a Origin, name: Option<&'a str>) -> Option<usize> {
        if let [only] = Vec::from_iter(self.all_clusters.beside((), user).take(2))[..] {
            return Some(only);
        }
        let owner = self.other("Cluster", name?, user);
        let named = owner.and_then(|it| it.spec["spec"]["infrastructureRef"]["name"].as_str());
        self.clusters.beside(clipped(named.or(name)?), user).next()
    }

    /// Whether a group with a spec of this size can still be checked.
    fn take_room(&mut self, spec_size: usize, cluster: Option<usize>) -> bool {
        let cluster_size = cluster.and_then(|position| self.cluster_sizes.get(position));
        let size = LEAST_GROUP_BYTES.max(spec_size + cluster_size.unwrap_or(&0));
        let left = self.room.checked_sub(size);
        self.room = left.unwrap_or(self.room);
        self.left_out += usize::from(left.is_none());
        left.is_some()
    }
}

fn size(spec: &impl serde::Serialize) -> usize {
    serde_json::to_vec(spec).map_or(0, |json| json.len())
}
