//! Makes of a Cluster with a topology the objects that Cluster API would make of it.
//!
//! Its variables are checked against the ClusterClass, and [`patches`] applies them to the class's
//! templates. The results are then read like written objects, on the lines of their variables.

mod go_template;
mod patches;
mod variables;

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use capve_api::capi::{self, CLUSTER_NAME_LABEL};
use serde_json::{Value, json};

use self::patches::Role;
use self::variables::Variables;
use super::origin::{Object, Origin};
use super::yaml::{self, Document};
use crate::commands::doctor::report::{Check, Level, Report};

/// Bounds the work of one run.
const MAX_TEMPLATES: usize = 2000;
/// The fix of a fault in an object that nobody wrote.
pub(super) const SET_VARIABLES: &str =
    "the ClusterClass fills this in from spec.topology.variables: set or correct the variable";
const ONCE_IT_EXISTS: &str = "once the Cluster exists, run `kubectl get cluster,kubeadmcontrolplane,\
                              machinedeployment,proxmoxcluster,proxmoximage,proxmoxmachinetemplate -o yaml | capve doctor -f -`";

/// clusterctl leaves the class out of its output where the namespace has it.
static SHIPPED: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let text = include_str!("../../../../../../../templates/clusterclass-proxmox-kubeadm.yaml");
    let documents = yaml::split(text).into_iter().flat_map(|it| it.parse().ok());
    documents.flatten().map(|it| it.value).collect()
});

/// The objects of the files, each as it was written.
pub(super) struct Written<'a> {
    /// capve's own templates.
    pub patterns: &'a [Object<Value>],
    pub others: &'a [Object<Value>],
    pub has_proxmox_clusters: bool,
}

/// The new documents, each with its Cluster.
pub(super) fn expand(objects: &Written, report: &mut Report) -> Vec<(Origin, Document)> {
    let (mut documents, mut budget) = (Vec::new(), MAX_TEMPLATES);
    for cluster @ Object { spec, origin } in objects.others {
        // An export of a live cluster has the objects already.
        let is_exported =
            spec["spec"]["infrastructureRef"].is_object() && objects.has_proxmox_clusters;
        if origin.kind != "Cluster" || !spec["spec"]["topology"].is_object() || is_exported {
            continue;
        }
        let made = Topology::of(objects, cluster, &mut budget).and_then(|it| it.objects(report));
        match made {
            Ok(made) => documents.extend(made.into_iter().map(|it| (origin.clone(), it))),
            Err(error) => {
                let message = format!("its values are not checked against Proxmox: {error:#}");
                let finding = Check::Manifest.warning(origin.title(), message);
                report.add(
                    finding
                        .fix(ONCE_IT_EXISTS)
                        .at(origin.place("spec.topology")),
                );
            }
        }
    }
    documents
}

struct Topology<'a> {
    objects: &'a Written<'a>,
    cluster: &'a Object<Value>,
    /// The Cluster's `spec.topology`, and the `spec` of its class.
    spec: &'a Value,
    class: &'a Value,
    budget: &'a mut usize,
}

impl<'a> Topology<'a> {
    fn of(
        objects: &'a Written<'a>,
        cluster: &'a Object<Value>,
        budget: &'a mut usize,
    ) -> Result<Self> {
        spend(budget)?;
        let spec = &cluster.spec["spec"]["topology"];
        let name = spec["classRef"].get("name").unwrap_or(&spec["class"]);
        let class = find(
            objects,
            cluster,
            &json!({"kind": "ClusterClass", "name": name}),
        )?;
        Ok(Self {
            objects,
            cluster,
            spec,
            class: &class["spec"],
            budget,
        })
    }

    /// None if the Cluster has mistakes of its own, which are reported.
    fn objects(mut self, report: &mut Report) -> Result<Vec<Document>> {
        let (spec, class, origin) = (self.spec, self.class, &self.cluster.origin);
        let Some(common) = Variables::of_cluster(class, self.cluster, report) else {
            return Ok(Vec::new());
        };
        let (name, role) = (&origin.name, Role::Infrastructure);
        let cluster = self.patched(&class["infrastructure"], role, &common)?;
        let mut made = vec![common.document(self.instance(cluster, name), "spec")];

        let path = "spec.topology.controlPlane";
        if let Some(own) = common.overridden(class, &spec["controlPlane"], origin, path, report) {
            let (name, role, part) = (
                format!("{name}-control-plane"),
                Role::ControlPlane,
                &class["controlPlane"],
            );
            let own = own.with_builtin(
                "controlPlane",
                json!({"name": name, "version": spec["version"]}),
            );
            let template = self.patched(part, role, &own)?;
            self.warn_of_idle_overrides(&spec["controlPlane"], path, role, report);
            let mut plane = self.instance(template, &name);
            json_patch::merge(
                &mut plane,
                &json!({"spec": {
                    "replicas": spec["controlPlane"]["replicas"],
                    "version": spec["version"],
                }}),
            );
            if let Some(machines) = part.get("machineInfrastructure") {
                let machines = self.patched(machines, role, &own)?;
                let reference =
                    json!({"infrastructureRef": {"kind": machines["kind"], "name": name}});
                json_patch::merge(
                    &mut plane,
                    &json!({"spec": {"machineTemplate": {"spec": reference}}}),
                );
                made.push(own.document(self.named(machines, &name), "spec.template.spec"));
            }
            made.push(own.document(plane, "spec"));
        }

        for (index, pool) in items(&spec["workers"]["machineDeployments"]).enumerate() {
            let path = format!("spec.topology.workers.machineDeployments[{index}]");
            let mut classes = items(&class["workers"]["machineDeployments"]);
            let Some(part) = classes.find(|it| it["class"] == pool["class"]) else {
                let message = format!(
                    "the ClusterClass has no worker class {}: correct it",
                    pool["class"]
                );
                report.add(origin.mistake(&format!("{path}.class"), message));
                continue;
            };
            let Some(own) = common.overridden(class, pool, origin, &path, report) else {
                continue;
            };
            let name = format!("{name}-{}", pool["name"].as_str().unwrap_or_default());
            let builtin = json!({"name": name, "topologyName": pool["name"], "class": pool["class"], "version": spec["version"]});
            let own = own.with_builtin("machineDeployment", builtin);
            let role = Role::Workers(pool["class"].as_str().unwrap_or_default());
            // `v1beta1` has one level more.
            let templates = part.get("template").unwrap_or(part);
            let machines = self.patched(&templates["infrastructure"], role, &own)?;
            self.warn_of_idle_overrides(pool, &path, role, report);
            let deployment = json!({
                "apiVersion": format!("{}/v1beta2", capi::GROUP),
                "kind": "MachineDeployment",
                "spec": {"replicas": pool["replicas"], "rollout": pool["rollout"], "template": {"spec": {
                    "version": spec["version"],
                    "failureDomain": pool.get("failureDomain").or(part.get("failureDomain")),
                    "infrastructureRef": {"kind": machines["kind"], "name": name},
                }}},
            });
            let mut deployment = self.named(deployment, &name);
            deployment["metadata"]["annotations"] = pool["metadata"]["annotations"].clone();
            made.push(own.document(self.named(machines, &name), "spec.template.spec"));
            made.push(own.document(deployment, "spec"));
        }
        Ok(made)
    }

    /// Cluster API takes an override of any variable, also of one that only the cluster's patches read.
    fn warn_of_idle_overrides(&self, part: &Value, path: &str, role: Role, report: &mut Report) {
        for (index, variable) in items(&part["variables"]["overrides"]).enumerate() {
            let name = variable["name"].as_str().unwrap_or_default();
            if !patches::may_read(self.class, role, name) {
                let message =
                    format!("the class does not read {name} here: set it for the whole Cluster");
                let finding = (self.cluster.origin)
                    .mistake(&format!("{path}.variables.overrides[{index}]"), message);
                report.add(finding.level(Level::Warning));
            }
        }
    }

    /// The template that `part` of the class refers to, with the class's patches.
    fn patched(&mut self, part: &Value, role: Role, own: &Variables) -> Result<Value> {
        spend(self.budget)?;
        let reference = part.get("templateRef").unwrap_or(&part["ref"]);
        let mut template = find(self.objects, self.cluster, reference)?.clone();
        patches::apply(self.class, &mut template, role, &own.values)?;
        Ok(template)
    }

    /// The object that a template stands for.
    fn instance(&self, template: Value, name: &str) -> Value {
        let kind = template["kind"]
            .as_str()
            .unwrap_or_default()
            .trim_end_matches("Template");
        let spec = &template["spec"]["template"]["spec"];
        self.named(
            json!({"apiVersion": template["apiVersion"], "kind": kind, "spec": spec}),
            name,
        )
    }

    fn named(&self, object: Value, name: &str) -> Value {
        let origin = &self.cluster.origin;
        json!({
            "apiVersion": object["apiVersion"],
            "kind": object["kind"],
            "metadata": {"name": name, "namespace": origin.namespace, "labels": {CLUSTER_NAME_LABEL: origin.name}},
            "spec": object["spec"],
        })
    }
}

fn spend(budget: &mut usize) -> Result<()> {
    ensure!(
        *budget > 0,
        "the files ask for more than {MAX_TEMPLATES} objects"
    );
    *budget -= 1;
    Ok(())
}

/// The object of this kind and name in the files, by preference beside `cluster`, or else a shipped one.
fn find<'a>(
    objects: &'a Written<'a>,
    cluster: &Object<Value>,
    reference: &Value,
) -> Result<&'a Value> {
    let (kind, name) = (&reference["kind"], &reference["name"]);
    let is_it = |it: &Value| it["kind"] == *kind && it["metadata"]["name"] == *name;
    let written = objects.patterns.iter().chain(objects.others);
    (written.filter(|it| is_it(&it.spec)))
        .min_by_key(|it| !it.origin.shares_namespace(&cluster.origin))
        .map(|it| &it.spec)
        .or_else(|| SHIPPED.iter().find(|it| is_it(it)))
        .with_context(|| {
            format!(
                "the {} {name} is not in the files; add it with -f",
                kind.as_str().unwrap_or("object")
            )
        })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
