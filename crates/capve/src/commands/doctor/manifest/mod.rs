//! Reads manifests, and reports what the API server and the webhook would refuse.
//!
//! A file is split into documents ([`yaml`]). Each of capve's objects is checked against its CRD's
//! schema ([`schema`]), its CEL rules and the webhook's code. Wrong fields are dropped and the object
//! is kept, so that its other faults show too. [`topology`] adds the objects that a ClusterClass would
//! make. [`groups`] then counts the machines, and [`sites`] deals them out to their sites.

mod groups;
mod index;
mod lines;
mod origin;
mod schema;
mod sites;
#[cfg(test)]
mod tests;
mod topology;
mod variables;
mod yaml;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};

use capve_api::validate::{Admit, Fault};
use capve_api::{
    ProxmoxCluster, ProxmoxClusterSpec, ProxmoxClusterTemplate, ProxmoxIdentity, ProxmoxImage,
    ProxmoxImageSpec, ProxmoxMachine, ProxmoxMachineSpec, ProxmoxMachineTemplate, names, v1alpha1,
};
use encoding_rs_io::DecodeReaderBytesBuilder;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use kube::core::cel::{CompiledSchema, Validator, compile_schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::groups::Group;
use self::lines::clipped;
pub use self::origin::{Object, Origin};
use self::origin::{SPEC, place};
use self::schema::Pruner;
pub use self::sites::SiteManifest;
use self::yaml::{Document, ParseError};
use super::report::{Check, Report, counted, listed};

const MAX_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Manifest {
    pub clusters: Vec<Object<ProxmoxClusterSpec>>,
    pub images: Vec<Object<ProxmoxImageSpec>>,
    pub groups: Vec<Group>,
    pub identities: Vec<Object<Arc<ProxmoxIdentity>>>,
    /// `spec` is the whole object.
    pub secrets: Vec<Object<Value>>,
}

/// The objects of all files, before they are related to each other.
#[derive(Default)]
struct Objects {
    clusters: Vec<Object<ProxmoxClusterSpec>>,
    images: Vec<Object<ProxmoxImageSpec>>,
    identities: Vec<Object<Arc<ProxmoxIdentity>>>,
    machines: Vec<Object<ProxmoxMachineSpec>>,
    templates: Vec<Object<ProxmoxMachineSpec>>,
    /// Those of other kinds, and ours that could not be read. `spec` is the whole object.
    others: Vec<Object<Value>>,
    /// Our templates as they were written, for a ClusterClass to patch.
    patterns: Vec<Object<Value>>,
}

/// One version of one of capve's CRDs.
struct Crd {
    kind: String,
    api_version: String,
    spec: JSONSchemaProps,
    /// Compiled on first use, as that is slow.
    rules: OnceLock<CompiledSchema>,
}

static CRDS: LazyLock<Vec<Crd>> = LazyLock::new(|| {
    let versions = capve_api::crds().into_iter().flat_map(|crd| {
        crd.spec.versions.into_iter().filter_map(move |version| {
            let mut fields = version.schema?.open_api_v3_schema?.properties?;
            Some(Crd {
                kind: crd.spec.names.kind.clone(),
                api_version: format!("{}/{}", names::GROUP, version.name),
                spec: fields.remove(SPEC)?,
                rules: OnceLock::new(),
            })
        })
    });
    versions.collect()
});

impl Manifest {
    pub fn cluster_of(&self, group: &Group) -> Option<&ProxmoxClusterSpec> {
        Some(&self.clusters.get(group.cluster?)?.spec)
    }
}

/// `-` stands for standard input.
pub fn read(files: &[PathBuf], report: &mut Report) -> Manifest {
    let mut objects = Objects::default();
    for path in files {
        let is_stdin = path.as_os_str() == "-";
        let name = path.to_string_lossy();
        let name = if is_stdin { "stdin" } else { &name };
        let read = match is_stdin {
            true => objects.read(name, io::stdin(), report),
            false => File::open(path).and_then(|file| objects.read(name, file, report)),
        };
        if let Err(error) = read {
            let finding = Check::Manifest.problem(name, format!("cannot be read: {error}"));
            report.add(finding.fix("name a YAML or JSON file, or - for standard input"));
        }
    }
    let manifest = objects.into_manifest(report);
    let (clusters, groups) = (&manifest.clusters, &manifest.groups);
    let has_nothing = clusters.is_empty()
        && groups.is_empty()
        && manifest.images.is_empty()
        && manifest.identities.is_empty();
    if has_nothing && report.findings.is_empty() && !files.is_empty() {
        let files = listed(files.iter().map(|path| path.display()));
        let finding = Check::Manifest.problem(files, "holds no object of capve's");
        report.add(finding.fix("name the output of `clusterctl generate cluster`"));
    } else if !has_nothing && report.is_sound() {
        let machines = groups.iter().map(|group| group.replicas);
        let clusters = counted(clusters.len(), "cluster");
        let machines = counted(machines.fold(0, usize::saturating_add), "machine");
        report.add(Check::Manifest.ok("all files", format!("{clusters}, {machines}")));
    }
    manifest
}

impl Objects {
    fn read(&mut self, file: &str, source: impl Read, report: &mut Report) -> io::Result<()> {
        let problem = |line, message| Check::Manifest.problem(file, message).at(place(file, line));
        let (mut source, mut bytes) = (source.take(MAX_BYTES), Vec::new());
        // Windows PowerShell writes UTF-16, which kubectl reads too.
        DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(&mut source)
            .read_to_end(&mut bytes)?;
        if source.limit() == 0 {
            return Err(io::Error::other("it has 16 MiB or more"));
        }
        let text = match str::from_utf8(&bytes) {
            Ok(text) => text,
            Err(error) => {
                let lines = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n');
                let message = "this is not UTF-8 text: save the file as UTF-8";
                report.add(problem(lines.count(), message.into()));
                return Ok(());
            }
        };

        let mut unfilled = variables::Unfilled::new();
        for source in yaml::split(text) {
            match source.parse() {
                Ok(documents) => {
                    for document in documents {
                        variables::search(&document, &mut unfilled);
                        self.add(file, None, document, report);
                    }
                }
                Err(ParseError::Variable) => variables::search_unparsed(&source, &mut unfilled),
                Err(ParseError::Syntax { line, message }) => report.add(problem(line, message)),
            }
        }
        for (name, lines) in unfilled {
            let message = match lines.len() {
                1 => format!("${{{name}}} is not filled in"),
                _ => format!("${{{name}}} is not filled in, on lines {}", listed(&lines)),
            };
            let fix = format!("set {name}, and render the file with `clusterctl generate`");
            report.add(problem(lines.first().copied().unwrap_or(1), message).fix(fix));
        }
        Ok(())
    }

    fn into_manifest(mut self, report: &mut Report) -> Manifest {
        let written = topology::Written {
            patterns: &self.patterns,
            others: &self.others,
            has_proxmox_clusters: !self.clusters.is_empty(),
        };
        let mut of_classes = Report::default();
        for (cluster, document) in topology::expand(&written, report) {
            let file = cluster.file.as_deref().unwrap_or_default();
            self.add(file, Some(cluster.title()), document, &mut of_classes);
        }
        for mut finding in of_classes.findings {
            finding.fix.get_or_insert(topology::SET_VARIABLES.into());
            report.add(finding);
        }
        Manifest {
            groups: groups::of(&self, report),
            secrets: self
                .others
                .into_iter()
                .filter(|it| it.origin.kind == "Secret")
                .collect(),
            identities: self.identities,
            clusters: self.clusters,
            images: self.images,
        }
    }

    fn add(
        &mut self,
        file: &str,
        made_of: Option<String>,
        Document { mut value, lines }: Document,
        report: &mut Report,
    ) {
        let text = |pointer| Some(clipped(value.pointer(pointer)?.as_str()?).to_owned());
        let api_version = text("/apiVersion").unwrap_or_default();
        let mut origin = Origin {
            kind: text("/kind").unwrap_or_default(),
            name: text("/metadata/name").unwrap_or_default(),
            namespace: text("/metadata/namespace"),
            labels: serde_json::from_value(value["metadata"]["labels"].clone()).ok(),
            file: Some(file.into()),
            made_of,
            lines: Arc::new(lines),
            ..Origin::default()
        };
        if origin.kind.is_empty() || api_version.is_empty() {
            if !value.is_null() {
                let message = "this is not a Kubernetes object: give it an apiVersion and a kind";
                report.add(origin.mistake_on(origin.lines.of(""), message));
            }
            return;
        }
        match Crd::find(&origin, &api_version) {
            Ok(Some(crd)) => {
                if origin.kind.ends_with("Template") {
                    self.patterns.push(origin.with(value.clone()));
                }
                if crd.prune(&mut value, &mut origin, report) {
                    match self.admit(crd, value.take(), &origin, report) {
                        Ok(()) => return,
                        Err(error) => {
                            report.add(origin.mistake(SPEC, format!("cannot be read: {error}")))
                        }
                    }
                }
            }
            Ok(None) => {}
            Err((field, message)) => report.add(origin.mistake(field, message)),
        }
        self.others.push(origin.with(value));
    }

    /// Keeps one of capve's objects, and reports what the webhook and the CEL rules refuse in it.
    fn admit(
        &mut self,
        crd: &Crd,
        value: Value,
        origin: &Origin,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let mut broken_rules = crd.broken_rules(&value[SPEC]);
        let mut faults = Vec::new();
        match origin.kind.as_str() {
            "ProxmoxCluster" => {
                let ProxmoxCluster { spec, .. } = with_faults(value, &mut faults)?;
                self.clusters.push(origin.with(spec));
            }
            "ProxmoxMachine" => {
                let ProxmoxMachine { spec, .. } = with_faults(value, &mut faults)?;
                self.machines.push(origin.with(spec));
            }
            "ProxmoxMachineTemplate" => {
                let ProxmoxMachineTemplate { spec, .. } = with_faults(value, &mut faults)?;
                self.templates.push(origin.with(spec.template.spec));
            }
            "ProxmoxIdentity" => {
                let identity: ProxmoxIdentity = with_faults(value, &mut faults)?;
                self.identities.push(origin.with(identity.into()));
            }
            "ProxmoxImage" => {
                let ProxmoxImage { spec, .. } = typed(value)?;
                for problem in capve_plan::image::faults(&spec) {
                    report.add(origin.finding(Check::Manifest, &problem, SPEC));
                }
                self.images.push(origin.with(spec));
            }
            "ProxmoxClusterTemplate" => {
                with_faults::<ProxmoxClusterTemplate>(value, &mut faults)?;
                self.others.push(origin.with(Value::Null));
            }
            // Their schemas say all that there is to check.
            _ => self.others.push(origin.with(Value::Null)),
        }
        // Where the webhook repeats a rule, its message is the more exact one.
        let refused = BTreeSet::from_iter(faults.iter().map(|fault| &fault.path));
        broken_rules.retain(|rule| !refused.contains(&rule.path));
        faults.append(&mut broken_rules);

        // Leave out the faults that lie in a dropped field, or that ask to add one.
        let dropped =
            BTreeSet::from_iter(origin.dropped.iter().flat_map(|at| at.rsplit('.').next()));
        for Fault { path, message } in faults {
            let asked_for = message.rsplit_once("add ");
            let asks_for_dropped = asked_for.is_some_and(|(_, field)| dropped.contains(field));
            if !asks_for_dropped && !origin.has_dropped_at(&path) {
                report.add(origin.mistake(&path, message));
            }
        }
        Ok(())
    }
}

impl Crd {
    /// `None` for another provider's object. The error is a field and what is wrong with it.
    fn find(
        origin: &Origin,
        api_version: &str,
    ) -> Result<Option<&'static Self>, (&'static str, String)> {
        let kind = &origin.kind;
        let mut versions = CRDS.iter().filter(|crd| crd.kind == *kind).peekable();
        if versions.peek().is_some() {
            let crd = versions.find(|crd| crd.api_version == api_version);
            let stored = v1alpha1::STORED_API_VERSION;
            let message = format!("capve does not serve {api_version}: write {stored}");
            crd.map(Some).ok_or(("apiVersion", message))
        } else if kind.starts_with("Proxmox") && api_version.starts_with(names::GROUP) {
            let kinds = listed(BTreeSet::from_iter(CRDS.iter().map(|crd| &crd.kind)));
            Err(("kind", format!("there is no {kind}: write one of {kinds}")))
        } else {
            Ok(None)
        }
    }

    /// Drops from `value` what the schema refuses. Returns whether enough is left to go on with.
    fn prune(&self, value: &mut Value, origin: &mut Origin, report: &mut Report) -> bool {
        if origin.name.is_empty() && value["metadata"]["generateName"].is_null() {
            report.add(origin.mistake("metadata.name", "is missing: add it, as text"));
        }
        for (key, _) in value.as_object().into_iter().flatten() {
            if !["apiVersion", "kind", "metadata", SPEC, "status"].contains(&key.as_str()) {
                report.add(origin.mistake(key, "is not a field here: check its indentation"));
            }
        }
        let mut spec = match value[SPEC].take() {
            Value::Null => json!({}),
            spec => spec,
        };
        let (mut pruner, lines) = (Pruner::default(), Arc::make_mut(&mut origin.lines));
        let kept = pruner.prune(SPEC, &mut spec, lines.field(SPEC), &self.spec);
        origin.dropped = Arc::new(pruner.dropped);
        origin.bytes = spec.to_string().len();
        for (line, message) in pruner.mistakes {
            report.add(origin.mistake_on(line, message));
        }
        let metadata = json!({"name": origin.name});
        *value = json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata, SPEC: spec});
        kept
    }

    /// The CEL rules that a new object with this spec breaks.
    fn broken_rules(&self, spec: &Value) -> Vec<Fault> {
        thread_local!(static VALIDATOR: Validator = Validator::new());
        let rules = self.rules.get_or_init(|| compile_schema(&json!(self.spec)));
        let result = VALIDATOR.with(|validator| validator.validate_compiled(rules, spec, None));
        let faults = result.err().into_iter().flatten().map(|error| {
            let mut path = format!("{SPEC}.{}", error.field_path)
                .trim_end_matches('.')
                .to_owned();
            // A rule about several fields begins its message with the one to change.
            let message = match error.message.split_once(' ') {
                Some((field, rest)) if error.rule.contains(&format!("has(self.{field})")) => {
                    path = format!("{path}.{field}");
                    rest.into()
                }
                _ => error.message,
            };
            Fault { path, message }
        });
        // The validator visits fields in no fixed order.
        let mut faults = Vec::from_iter(faults);
        faults.sort_by(|one, other| one.path.cmp(&other.path));
        faults
    }
}

/// Reads an object of either API version.
pub fn typed<K: DeserializeOwned>(value: Value) -> anyhow::Result<K> {
    let stored = v1alpha1::convert(value, v1alpha1::STORED_API_VERSION)?;
    Ok(serde_json::from_value(stored)?)
}

/// Like [`typed`], and adds what the webhook would refuse to `faults`.
fn with_faults<K: DeserializeOwned + Admit>(
    value: Value,
    faults: &mut Vec<Fault>,
) -> anyhow::Result<K> {
    let object: K = typed(value)?;
    faults.extend(object.faults());
    Ok(object)
}
