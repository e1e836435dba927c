//! Reads manifests, and reports what the API server and the webhook would refuse.
//!
//! An object is kept whenever it can be read at all, so that its other faults show too.

mod groups;
mod index;
mod lines;
mod schema;
#[cfg(test)]
mod tests;
mod variables;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use capve_api::validate::{Admit, Fault};
use capve_api::{
    ProxmoxCluster, ProxmoxClusterSpec, ProxmoxClusterTemplate, ProxmoxImage, ProxmoxImageSpec,
    ProxmoxMachine, ProxmoxMachineSpec, ProxmoxMachineTemplate, names, v1alpha1,
};
use capve_plan::Problem;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::groups::Group;
use self::lines::{Lines, clipped};
use self::schema::Pruner;
use self::yaml::Document;
use super::report::{Check, Finding, Place, Report, counted, listed};

const MAX_BYTES: u64 = 16 << 20;
const SPEC: &str = "spec";
const TEMPLATE_SPEC: &str = "spec.template.spec";

#[derive(Default)]
pub struct Manifest {
    pub clusters: Vec<Object<ProxmoxClusterSpec>>,
    pub images: Vec<Object<ProxmoxImageSpec>>,
    pub groups: Vec<Group>,
}

#[derive(Clone, Default)]
pub struct Object<T> {
    pub spec: T,
    pub origin: Origin,
}

/// Which object something is, and where it was written.
#[derive(Clone, Default)]
pub struct Origin {
    pub kind: String,
    pub name: String,
    namespace: Option<String>,
    file: Option<String>,
    lines: Arc<Lines>,
    /// The fields that were written wrongly, and so are absent.
    lost: Arc<BTreeSet<String>>,
}

/// The objects of all files, before they are related to each other.
#[derive(Default)]
struct Objects {
    clusters: Vec<Object<ProxmoxClusterSpec>>,
    images: Vec<Object<ProxmoxImageSpec>>,
    machines: Vec<Object<ProxmoxMachineSpec>>,
    templates: Vec<Object<ProxmoxMachineSpec>>,
    /// Those of other kinds, and ours that could not be read.
    others: Vec<Object<Value>>,
}

impl Manifest {
    pub fn cluster_of(&self, group: &Group) -> Option<&Object<ProxmoxClusterSpec>> {
        self.clusters.get(group.cluster?)
    }
}

impl Origin {
    pub fn unwritten(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    /// `field` begins with `spec`, which in a template means the spec within.
    pub fn place(&self, field: &str) -> Option<Place> {
        self.at(&self.path(field))
    }

    /// Whether `field`, or something in it, was written wrongly. What follows from its absence is
    /// no news.
    pub fn has_lost(&self, field: &str) -> bool {
        self.has_lost_at(&self.path(field))
    }

    /// Places a problem at the field that its message begins with, or else at `field`.
    pub fn finding(&self, check: Check, problem: &Problem, field: &str) -> Finding {
        let named = problem.message.split(':').next();
        let field = named
            .filter(|named| named.starts_with("spec."))
            .unwrap_or(field);
        check.of(self.title(), problem).at(self.place(field))
    }

    /// An object without a namespace takes the one that it is applied to.
    pub fn is_beside(&self, other: &Self) -> bool {
        let both = self.namespace.as_ref().zip(other.namespace.as_ref());
        both.is_none_or(|(one, other)| one == other)
    }

    fn path(&self, field: &str) -> String {
        match field.strip_prefix(SPEC) {
            Some(rest) if self.kind.ends_with("Template") => format!("{TEMPLATE_SPEC}{rest}"),
            _ => field.into(),
        }
    }

    fn has_lost_at(&self, path: &str) -> bool {
        let mut from = (self.lost).range::<str, _>((Bound::Included(path), Bound::Unbounded));
        let mut above = (0..path.len()).filter_map(|end| path.get(..end));
        from.next().is_some_and(|lost| lost.starts_with(path))
            || above.any(|above| self.lost.contains(above))
    }

    fn at(&self, path: &str) -> Option<Place> {
        self.on_line(self.lines.of(path))
    }

    fn on_line(&self, line: usize) -> Option<Place> {
        self.file.clone().map(|file| Place { file, line })
    }

    fn mistake(&self, path: &str, message: impl ToString) -> Finding {
        Check::Manifest
            .problem(self.title(), message)
            .at(self.at(path))
    }
}

/// `-` stands for standard input.
pub fn read(files: &[PathBuf], report: &mut Report) -> Manifest {
    let (crds, mut objects) = (capve_api::crds(), Objects::default());
    for path in files {
        let name = match path.to_str() {
            Some("-") => "stdin".into(),
            _ => path.display().to_string(),
        };
        match contents(path) {
            Ok(bytes) => objects.read(&name, &bytes, &crds, report),
            Err(error) => {
                let finding = Check::Manifest.problem(name, format!("cannot be read: {error}"));
                report.add(finding.fix("name a YAML or JSON file, or - for standard input"));
            }
        }
    }
    let groups = groups::of(&objects, report);
    let has_nothing = objects.clusters.is_empty() && objects.images.is_empty() && groups.is_empty();
    if has_nothing && report.findings.is_empty() {
        let files = listed(files.iter().map(|path| path.display()));
        let finding = Check::Manifest.problem(files, "holds no object of capve's");
        report.add(finding.fix("name the output of `clusterctl generate cluster`"));
    } else if !has_nothing && report.is_sound() {
        let machines = groups.iter().map(|group| group.replicas);
        let clusters = counted(objects.clusters.len(), "cluster");
        let machines = counted(machines.fold(0, usize::saturating_add), "machine");
        report.add(Check::Manifest.ok("all files", format!("{clusters}, {machines}")));
    }
    Manifest {
        clusters: objects.clusters,
        images: objects.images,
        groups,
    }
}

fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    let mut source = source.take(MAX_BYTES);
    source.read_to_end(&mut bytes)?;
    if source.limit() == 0 {
        return Err(io::Error::other("it has 16 MiB or more"));
    }
    Ok(bytes)
}

impl Objects {
    fn read(
        &mut self,
        file: &str,
        bytes: &[u8],
        crds: &[CustomResourceDefinition],
        report: &mut Report,
    ) {
        let at = |line| {
            Some(Place {
                file: file.into(),
                line,
            })
        };
        let mut unfilled = BTreeMap::new();
        for document in yaml::documents(bytes) {
            match document {
                Ok(document) => {
                    variables::unfilled(&document, &mut unfilled);
                    self.take(file, document, crds, report);
                }
                Err((line, message)) => {
                    report.add(Check::Manifest.problem(file, message).at(at(line)))
                }
            }
        }
        for (name, mut lines) in unfilled {
            lines.sort_unstable();
            lines.dedup();
            let message = match lines.len() {
                1 => format!("${{{name}}} is not filled in"),
                _ => format!("${{{name}}} is not filled in, on lines {}", listed(&lines)),
            };
            let fix = format!("set {name}, and render the file with `clusterctl generate`");
            let finding = Check::Manifest.problem(file, message).fix(fix);
            report.add(finding.at(lines.first().copied().and_then(at)));
        }
    }

    fn take(
        &mut self,
        file: &str,
        Document { mut value, lines }: Document,
        crds: &[CustomResourceDefinition],
        report: &mut Report,
    ) {
        let text = |pointer| {
            value
                .pointer(pointer)
                .and_then(Value::as_str)
                .map(|text| clipped(text).to_owned())
        };
        let api_version = text("/apiVersion").unwrap_or_default();
        let mut origin = Origin {
            kind: text("/kind").unwrap_or_default(),
            name: text("/metadata/name").unwrap_or_default(),
            namespace: text("/metadata/namespace"),
            file: Some(file.into()),
            lines: Arc::new(lines),
            lost: Arc::default(),
        };
        if origin.kind.is_empty() || api_version.is_empty() {
            if !value.is_null() {
                let message = "this is not a Kubernetes object: give it an apiVersion and a kind";
                report.add(origin.mistake("", message));
            }
            return;
        }
        let is_ours = crds.iter().any(|crd| crd.spec.names.kind == origin.kind)
            || (origin.kind.starts_with("Proxmox") && api_version.starts_with(names::GROUP));
        if is_ours && prune(&mut value, &api_version, &mut origin, crds, report) {
            self.take_ours(value, origin, report);
        } else {
            self.others.push(Object {
                spec: value,
                origin,
            });
        }
    }

    fn take_ours(&mut self, value: Value, origin: Origin, report: &mut Report) {
        let machine = |spec: ProxmoxMachineSpec, origin: Origin, report: &mut Report| {
            for (field, message) in refused_by_rules(&spec) {
                let path = origin.path(field);
                report.add(origin.mistake(&path, format!("{path}: {message}")));
            }
            Object { spec, origin }
        };
        match origin.kind.as_str() {
            "ProxmoxCluster" => {
                if let Some(ProxmoxCluster { spec, .. }) = admitted(value, &origin, report) {
                    return self.clusters.push(Object { spec, origin });
                }
            }
            "ProxmoxMachine" => {
                if let Some(ProxmoxMachine { spec, .. }) = admitted(value, &origin, report) {
                    return self.machines.push(machine(spec, origin, report));
                }
            }
            "ProxmoxMachineTemplate" => {
                if let Some(ProxmoxMachineTemplate { spec, .. }) = admitted(value, &origin, report)
                {
                    return self
                        .templates
                        .push(machine(spec.template.spec, origin, report));
                }
            }
            "ProxmoxImage" => {
                if let Some(ProxmoxImage { spec, .. }) = typed(value, &origin, report) {
                    for problem in capve_plan::image::faults(&spec) {
                        report.add(origin.finding(Check::Manifest, &problem, SPEC));
                    }
                    return self.images.push(Object { spec, origin });
                }
            }
            _ => drop(admitted::<ProxmoxClusterTemplate>(value, &origin, report)),
        }
        self.others.push(Object {
            spec: Value::Null,
            origin,
        });
    }
}

/// Leaves of `value` what its schema allows. Returns whether that is still an object of its kind.
fn prune(
    value: &mut Value,
    api_version: &str,
    origin: &mut Origin,
    crds: &[CustomResourceDefinition],
    report: &mut Report,
) -> bool {
    let Some(crd) = crds.iter().find(|crd| crd.spec.names.kind == origin.kind) else {
        let kinds = listed(crds.iter().map(|crd| &crd.spec.names.kind));
        let message = format!("kind: there is no {}: write one of {kinds}", origin.kind);
        report.add(origin.mistake("kind", message));
        return false;
    };
    let mut versions = crd.spec.versions.iter();
    let schema = versions
        .find(|version| api_version == format!("{}/{}", names::GROUP, version.name))
        .and_then(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref())
        .and_then(|schema| schema.properties.as_ref()?.get(SPEC));
    let Some(schema) = schema else {
        let stored = v1alpha1::STORED_API_VERSION;
        let message = format!("apiVersion: capve does not serve {api_version}: write {stored}");
        report.add(origin.mistake("apiVersion", message));
        return false;
    };
    if origin.name.is_empty() && value["metadata"]["generateName"].is_null() {
        report.add(origin.mistake(
            "metadata.name",
            "metadata.name: is missing: add it, as text",
        ));
    }
    let keys = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    let known = ["apiVersion", "kind", "metadata", SPEC, "status"];
    for key in keys.filter(|key| !known.contains(&key.as_str())) {
        report.add(origin.mistake(
            key,
            format!("{key}: is not a field here: check its indentation"),
        ));
    }

    let mut spec = Some(value[SPEC].take())
        .filter(|spec| !spec.is_null())
        .unwrap_or(json!({}));
    let mut pruner = Pruner::new(Arc::make_mut(&mut origin.lines));
    let kept = pruner.prune(SPEC, &mut spec, schema);
    let Pruner { mistakes, lost, .. } = pruner;
    origin.lost = Arc::new(lost.into_iter().collect());
    for (line, message) in mistakes {
        report.add(
            Check::Manifest
                .problem(origin.title(), message)
                .at(origin.on_line(line)),
        );
    }
    let metadata = json!({"name": origin.name});
    *value =
        json!({"apiVersion": api_version, "kind": origin.kind, "metadata": metadata, SPEC: spec});
    kept
}

fn typed<K: DeserializeOwned>(value: Value, origin: &Origin, report: &mut Report) -> Option<K> {
    let read = || {
        let stored = v1alpha1::convert(value, v1alpha1::STORED_API_VERSION)?;
        anyhow::Ok(serde_json::from_value(stored)?)
    };
    let unreadable = |error| report.add(origin.mistake(SPEC, format!("cannot be read: {error}")));
    read().map_err(unreadable).ok()
}

fn admitted<K: DeserializeOwned + Admit>(
    value: Value,
    origin: &Origin,
    report: &mut Report,
) -> Option<K> {
    let object: K = typed(value, origin, report)?;
    let lost: BTreeSet<_> = origin
        .lost
        .iter()
        .filter_map(|at| at.rsplit('.').next())
        .collect();
    let is_news = |fault: &Fault| {
        let asked = fault.message.rsplit_once("add ");
        let asks_for_one = asked.is_some_and(|(_, field)| lost.contains(field));
        !asks_for_one && !origin.has_lost_at(&fault.path)
    };
    for fault in object.faults().into_iter().filter(is_news) {
        report.add(origin.mistake(&fault.path, &fault));
    }
    Some(object)
}

/// The CRD's rules that people break most, and that the controller's own checks leave to it.
fn refused_by_rules(spec: &ProxmoxMachineSpec) -> Vec<(&'static str, &'static str)> {
    let needs_full = "needs a full clone: set full to true, or remove it";
    let is_linked = !spec.is_full_clone();
    let is_reversed = spec
        .vm_id_range
        .as_ref()
        .is_some_and(|ids| ids.end < ids.start);
    let rules = [
        (
            is_linked && spec.storage.is_some(),
            "spec.storage",
            needs_full,
        ),
        (
            is_linked && spec.format.is_some(),
            "spec.format",
            needs_full,
        ),
        (
            is_reversed,
            "spec.vmIDRange",
            "end is below start: swap them",
        ),
    ];
    let broken = rules.into_iter().filter(|(broken, ..)| *broken);
    broken.map(|(_, field, message)| (field, message)).collect()
}
