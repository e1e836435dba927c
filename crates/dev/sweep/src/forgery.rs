//! What a namespace's user can make of another's objects with a text editor.

use capve_plan::derived_uuid;
use capve_testbed::{Object, merged};
use serde_json::{Value, json};

use crate::plan::{draw, pick};

pub const RECORD: &str = "capve.cluster.x-k8s.io/record";

/// A guest that a record can be pointed at.
#[derive(Clone, Debug)]
pub struct Target {
    pub vmid: u32,
    pub uuid: String,
}

/// Whose identity the copy claims.
#[derive(Clone, Copy, Debug)]
enum Identity {
    Original,
    /// That of a guest which capve never made.
    Foreign,
    /// One of its own, with the original's VMID and files.
    Own,
    /// One of its own at a free VMID, with the original's files.
    OwnElsewhere,
}

/// One way to rewrite a copy. The seed decides each edit by itself.
pub struct Forgery {
    pub seed: u64,
    pub namespace: String,
    pub name: String,
    pub foreign: Target,
    pub free_vmid: u32,
    /// The original's disks and ISOs, as a record lists them.
    pub disks: Vec<Value>,
    pub isos: Vec<Value>,
}

impl Forgery {
    /// True for one seed in `count`.
    pub fn one_in(&self, count: usize, edit: &str) -> bool {
        draw(self.seed, edit).is_multiple_of(count)
    }

    /// The record of a machine, or of one template.
    pub fn record(&self, original: &Value) -> Value {
        use Identity::*;
        let mut record = self.readdressed(original);
        let identities = [
            Original,
            Original,
            Original,
            Foreign,
            Foreign,
            Own,
            OwnElsewhere,
        ];
        let identity = pick(draw(self.seed, "identity"), &identities).unwrap_or(Original);
        let edit = match identity {
            Original => json!({}),
            Foreign => json!({"uuid": self.foreign.uuid, "vmid": self.foreign.vmid, "version": 1}),
            Own => self.own_identity(&record),
            OwnElsewhere => merged(self.own_identity(&record), &json!({"vmid": self.free_vmid})),
        };
        record = merged(record, &edit);
        let edits = [
            (3, "version", json!({"version": 1})),
            (4, "adopted", json!({"adopted": true})),
            (3, "rewound", json!({"started": false, "ran": false})),
            (2, "disks", json!({"volumes": self.disks})),
            (
                2,
                "isos",
                json!({"seed": {"files": self.isos, "retired": false}}),
            ),
            (4, "ha", json!({"ha": "registered"})),
        ];
        let made = edits
            .iter()
            .filter(|(count, edit, _)| self.one_in(*count, edit));
        made.fold(record, |record, (_, _, edit)| merged(record, edit))
    }

    /// He has capve's source, so he can derive a UUID that is valid for his own object.
    fn own_identity(&self, record: &Value) -> Value {
        let random = format!(
            "{:08x}-0000-4000-8000-000000000000",
            draw(self.seed, "uuid")
        );
        let (namespace, name) = (record.text("/namespace"), record.text("/name"));
        match random.parse() {
            Ok(random) if record["version"] != 1 && self.one_in(2, "derived") => {
                json!({"uuid": derived_uuid(namespace, name, random).to_string()})
            }
            _ => json!({"uuid": random, "version": 1}),
        }
    }

    /// Mostly as `sed` would leave it, with the copy's namespace and name.
    fn readdressed(&self, original: &Value) -> Value {
        if self.one_in(8, "verbatim") {
            return original.clone();
        }
        // A template's name is its image's, then a slash and more.
        let name = original.text("/name");
        let rest = name.find('/').and_then(|at| name.get(at..));
        let name = format!("{}{}", self.name, rest.unwrap_or_default());
        let address = json!({"namespace": self.namespace, "name": name});
        merged(original.clone(), &address)
    }

    pub fn image_record(&self, original: &Value) -> Value {
        let templates = original.items("/templates").iter().map(|template| {
            let mut template = template.clone();
            template["record"] = self.record(&template["record"]);
            template["retired"] = self.one_in(3, "retired").into();
            template
        });
        let mut record = self.readdressed(original);
        record["templates"] = templates.collect();
        if self.one_in(3, "version") {
            record["version"] = 1.into();
        }
        record
    }

    /// A ProxmoxMachine's metadata and spec. Without the record it looks like one of CAPMOX's,
    /// and without the providerID too like one whose clone CAPMOX left half made.
    pub fn machine(&self, original: &Value, record: &Value) -> Value {
        let record = self.record(record);
        let has_record = !self.one_in(4, "no record");
        let provider_id = format!("proxmox://{}", record.text("/uuid"));
        let edit = json!({
            "providerID": (has_record || self.one_in(2, "providerID")).then_some(provider_id),
            "virtualMachineID": record["vmid"],
            "vmIDRange": {"start": self.free_vmid, "end": self.free_vmid + 9},
            "restartPolicy": "Always",
        });
        let annotations = has_record.then(|| json!({RECORD: record.to_string()}));
        json!({
            "metadata": {
                "annotations": annotations,
                "finalizers": original["metadata"]["finalizers"],
            },
            "spec": merged(original["spec"].clone(), &edit),
        })
    }
}
