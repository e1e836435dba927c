//! Works out which machines a manifest asks for, from the objects of Cluster API that refer to ours.

use std::sync::{Arc, LazyLock};

use capve_api::{ProxmoxClusterSpec, ProxmoxIdentity, ProxmoxMachineSpec, capi};
use capve_plan::VmSpec;
use regex::Regex;
use serde_json::Value;

use super::index::Index;
use super::lines::clipped;
use super::{Object, Objects, Origin};
use crate::commands::doctor::report::{Check, Report};

const TEMPLATE: &str = "ProxmoxMachineTemplate";
const DEFAULT_API_PORT: u64 = 6443;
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
/// Bounds the work of one run. Each group costs the size of its template plus that of its cluster.
const MAX_CHECKED_BYTES: usize = 16 << 20;
/// The least that a group costs, which allows some 2,000 of them.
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
    pub identity: Option<Arc<ProxmoxIdentity>>,
    /// Whether its machines claim the control plane's address by ARP, as kube-vip and Talos can.
    pub uses_arp: bool,
    /// The port on which kubeadm has the API server listen, for a control plane of kubeadm's.
    pub api_port: Option<u64>,
    pub version: Option<String>,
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

    pub fn desired<'a>(&'a self, cluster: &'a ProxmoxClusterSpec) -> VmSpec<'a> {
        VmSpec {
            identity: self.identity.as_deref(),
            kubernetes_version: self.version.as_deref(),
            role: self.is_control_plane.then_some("control-plane"),
            ..VmSpec::new(&self.name, &self.machine.spec, cluster)
        }
    }

    /// The spec for a machine that has no Machine, and so no version.
    pub fn at_its_version(&self) -> ProxmoxMachineSpec {
        let mut spec = self.machine.spec.clone();
        if let Some(selector) = spec
            .template_selector
            .as_mut()
            .filter(|it| it.follows_version())
        {
            selector.match_tags.extend(self.version.clone());
            selector.match_kubernetes_version = None;
        }
        spec
    }

    /// Its machines in each of its [`Self::domains`].
    pub fn by_domain<'a>(
        &'a self,
        cluster: &'a ProxmoxClusterSpec,
    ) -> Vec<(Option<&'a str>, Self)> {
        let domains = self.domains(cluster);
        let shares = domains.iter().enumerate().map(|(position, domain)| {
            let share = |count: usize| count.saturating_sub(position).div_ceil(domains.len());
            let group = Self {
                replicas: share(self.replicas),
                most: share(self.most),
                failure_domain: domain.map(String::from),
                ..self.clone()
            };
            (*domain, group)
        });
        shares.collect()
    }

    /// The failure domains over which Cluster API spreads these machines. Never empty.
    pub fn domains<'a>(&'a self, cluster: &'a ProxmoxClusterSpec) -> Vec<Option<&'a str>> {
        let domains = cluster.failure_domains.iter();
        let spread: Vec<_> = domains
            .filter(|_| self.is_control_plane && self.failure_domain.is_none())
            .filter(|domain| domain.allows_control_plane())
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
    let sets = Vec::from_iter(objects.others.iter().filter_map(template_reference));
    let mut related = Related::new(objects);
    let mut groups: Vec<_> = sets
        .iter()
        .filter_map(|(set, field, template)| related.group(set, field, template, report))
        .collect();
    let mut alone =
        |machine: &'a Object<_>| related.single(machine, related.cluster(&machine.origin, None));
    // A machine with a providerID has its VM already.
    let new = (objects.machines.iter()).filter(|machine| machine.spec.provider_id.is_none());
    groups.extend(new.filter_map(&mut alone));

    let of_class = |object: &&Object<_>| {
        ["ClusterClass", "ProxmoxClusterTemplate"].contains(&object.origin.kind.as_str())
    };
    let has_topology = (objects.others.iter()).any(|it| it.spec["spec"]["topology"].is_object());
    match objects.others.iter().find(of_class) {
        Some(Object { origin, .. }) if groups.is_empty() && !has_topology => {
            let message = "a ClusterClass patches its templates, so their values are not checked against Proxmox";
            let finding = Check::Manifest.warning(origin.title(), message);
            report.add(
                finding
                    .fix("add a Cluster that uses it")
                    .at(origin.place("")),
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
        let finding = Check::Manifest.problem("all files", message);
        report.add(finding.fix("check fewer clusters at a time"));
    }
    // The control plane comes up first.
    groups.sort_by_key(|group| !group.is_control_plane);
    groups
}

/// For an object that makes machines: itself, where it names a template, and that name.
fn template_reference(set: &Object<Value>) -> Option<(&Object<Value>, &str, &str)> {
    // A MachineSet's machines are counted with its MachineDeployment.
    if set.spec["metadata"]["ownerReferences"][0]["kind"] == "MachineDeployment" {
        return None;
    }
    REFERENCES.iter().find_map(|field| {
        let reference = set
            .spec
            .pointer(field)
            .filter(|to| to["kind"] == TEMPLATE)?;
        Some((set, *field, clipped(reference["name"].as_str()?)))
    })
}

/// Looks for kube-vip's setting or flag, and for Talos's `vip`.
fn mentions_arp(value: &Value) -> bool {
    static ARP: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"vip_arp\W+(value\W+)?true|--arp\b|(?m)^\s*vip:").ok());
    match value {
        Value::String(text) => ARP.as_ref().is_some_and(|arp| arp.is_match(text)),
        Value::Array(items) => items.iter().any(mentions_arp),
        Value::Object(fields) => fields.contains_key("vip") || fields.values().any(mentions_arp),
        _ => false,
    }
}

/// How the objects refer to each other, and how much more can be checked.
struct Related<'a> {
    objects: &'a Objects,
    templates: Index<'a, &'a str, ProxmoxMachineSpec>,
    /// By kind and name.
    others: Index<'a, (&'a str, &'a str), Value>,
    /// Clusters, by the kind and name of their control plane.
    by_control_plane: Index<'a, (&'a str, &'a str), Value>,
    all_clusters: Index<'a, (), ProxmoxClusterSpec>,
    clusters: Index<'a, &'a str, ProxmoxClusterSpec>,
    bytes_left: usize,
    left_out: usize,
}

impl<'a> Related<'a> {
    fn new(objects: &'a Objects) -> Self {
        Self {
            objects,
            templates: Index::new(&objects.templates, |it| Some(&*it.origin.name)),
            others: Index::new(&objects.others, |it| {
                Some((&*it.origin.kind, &*it.origin.name))
            }),
            by_control_plane: Index::new(&objects.others, |it| {
                let reference = &it.spec["spec"]["controlPlaneRef"];
                reference["kind"].as_str().zip(reference["name"].as_str())
            }),
            all_clusters: Index::new(&objects.clusters, |_| Some(())),
            clusters: Index::new(&objects.clusters, |it| Some(&*it.origin.name)),
            bytes_left: MAX_CHECKED_BYTES,
            left_out: 0,
        }
    }

    /// The machines of a control plane, a MachineDeployment or the like, which names `template` at
    /// `field`.
    fn group(
        &mut self,
        set: &'a Object<Value>,
        field: &str,
        template: &'a str,
        report: &mut Report,
    ) -> Option<Group> {
        let (value, origin) = (&set.spec, &set.origin);
        let Some(machine) = self.templates.get(template, origin) else {
            // A template that is here but could not be read has been reported.
            if self.others.get((TEMPLATE, template), origin).is_none() {
                let message = format!(
                    "{} names the {TEMPLATE} {template}, which is not here: correct the name, or add its file",
                    origin.title()
                );
                let line = origin.lines.of(&format!("{field}/name").replace('/', "."));
                let finding = origin.mistake_on(line, message);
                report.add(finding.warning_if(self.objects.templates.is_empty()));
            }
            return None;
        };

        let text = |pointer| value.pointer(pointer).and_then(Value::as_str);
        let written = &value["spec"]["replicas"];
        let replicas = written.as_u64().and_then(|count| u32::try_from(count).ok());
        let is_unfilled = written.as_str().is_some_and(|text| text.contains("${"));
        if !written.is_null() && replicas.is_none() && !is_unfilled {
            report.add(origin.mistake("spec.replicas", "write a whole number, without quotes"));
        }
        let replicas = replicas.unwrap_or(1) as usize;
        let most = value["metadata"]["annotations"][AUTOSCALER_MAXIMUM].as_str();
        let most = most.and_then(|most| most.trim().parse().ok());
        let surge = SURGES.iter().find_map(|at| value.pointer(at));
        let owner = self
            .by_control_plane
            .get((&origin.kind, &origin.name), origin);
        let cluster_name = text("/spec/clusterName")
            .or(owner.map(|cluster| cluster.origin.name.as_str()))
            .or(value["metadata"]["labels"][capi::CLUSTER_NAME_LABEL].as_str());
        Some(Group {
            name: origin.name.clone(),
            replicas,
            most: replicas.max(most.unwrap_or(0)),
            surges: surge.is_none_or(|surge| surge != 0 && surge != "0%"),
            uses_arp: mentions_arp(&value["spec"]),
            api_port: value.pointer("/spec/kubeadmConfigSpec").map(|config| {
                let port = config.pointer("/initConfiguration/localAPIEndpoint/bindPort");
                port.and_then(Value::as_u64).unwrap_or(DEFAULT_API_PORT)
            }),
            version: (text("/spec/version").or(text("/spec/template/spec/version")))
                .map(capi::normal_version),
            is_control_plane: origin.kind.ends_with("ControlPlane"),
            failure_domain: text("/spec/template/spec/failureDomain").map(String::from),
            ..self.single(machine, self.cluster(origin, cluster_name))?
        })
    }

    /// The ProxmoxCluster of the Cluster `name`, or else the only one that it could be.
    fn cluster(&self, user: &'a Origin, name: Option<&'a str>) -> Option<usize> {
        if let [only] = Vec::from_iter(self.all_clusters.positions((), user).take(2))[..] {
            return Some(only);
        }
        let owner = self.others.get(("Cluster", name?), user);
        let named = owner.and_then(|it| it.spec["spec"]["infrastructureRef"]["name"].as_str());
        self.clusters
            .positions(clipped(named.or(name)?), user)
            .next()
    }

    /// A group of one machine, unless that would exceed [`MAX_CHECKED_BYTES`].
    fn single(
        &mut self,
        machine: &Object<ProxmoxMachineSpec>,
        cluster: Option<usize>,
    ) -> Option<Group> {
        let of_cluster = cluster.and_then(|position| self.objects.clusters.get(position));
        let bytes = machine.origin.bytes + of_cluster.map_or(0, |it| it.origin.bytes);
        let left = self.bytes_left.checked_sub(bytes.max(LEAST_GROUP_BYTES));
        self.left_out += usize::from(left.is_none());
        self.bytes_left = left?;
        Some(Group::single(machine.clone(), cluster))
    }
}
