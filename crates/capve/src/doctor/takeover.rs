//! Reads a management cluster that CAPMOX runs, and says what capve would make of it.

use anyhow::Context;
use capve_api::capi::{Cluster, Machine};
use capve_api::names::{ALLOWED_NAMESPACES_ANNOTATION, GROUP, MACHINE_FINALIZER};
use capve_api::{ProxmoxCluster, ProxmoxMachine, v1alpha1, validate};
use capve_plan::adoption::{self, Forecast, Inheritance};
use capve_plan::origin::{self, MachineOrigin};
use capve_plan::privileges::Needs;
use capve_plan::{Evidence, Problem, Reason, Record, Vm, VmSpec, examine};
use capve_proxmox::{Settings, Trust, VmId};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use uuid::Uuid;

use super::access::{self, Site};
use super::report::{Check, Finding, Level, Report, quoted};
use super::{Options, export_fingerprint, privileges};
use crate::connection::{ConfigView, Found};
use crate::controllers::machine::{occupant, rule_out_clones};
use crate::credentials::{Credentials, SecretName, admits};
use crate::k8s;

const CAPMOX_SECRET: &str = "capmox-manager-credentials";
/// Where clusterctl installs capve.
const HOME: &str = "capve-system";

struct Takeover<'a> {
    options: &'a Options,
    client: Client,
    /// The credentials of CAPMOX's manager, or why they cannot be used.
    capmox: Result<Credentials, String>,
    machines: Vec<ProxmoxMachine>,
}

pub async fn check(options: &Options, report: &mut Report) -> anyhow::Result<()> {
    let client = Client::try_default()
        .await
        .context("cannot reach the management cluster: set KUBECONFIG")?;
    let clusters: Vec<ProxmoxCluster> = list(&client, options, report).await?;
    let machines = list(&client, options, report).await?;
    let secret = secret(&client, &options.capmox_namespace, CAPMOX_SECRET).await;
    let capmox = secret.and_then(|secret| Credentials::from_secret(&secret));
    let takeover = Takeover {
        options,
        client,
        capmox,
        machines,
    };
    if clusters.is_empty() {
        report.add(Check::Takeover.warning("management cluster", "has no ProxmoxCluster"));
    }
    for cluster in &clusters {
        let mut own = Report::default();
        takeover.cluster(cluster, &mut own).await;
        for mut finding in own.findings {
            if finding.check != Check::Takeover {
                finding.subject = format!("{}: {}", path(cluster), finding.subject);
            }
            report.add(finding);
        }
    }
    for machine in takeover
        .machines
        .iter()
        .filter(|machine| !clusters.iter().any(|cluster| belongs(machine, cluster)))
    {
        report.add(Check::Takeover.warning(
            path(machine),
            "belongs to no ProxmoxCluster, so nothing looks after its VM",
        ));
    }
    Ok(())
}

impl Takeover<'_> {
    async fn cluster(&self, cluster: &ProxmoxCluster, report: &mut Report) {
        for fault in validate::cluster(&cluster.spec) {
            report
                .add(Check::Takeover.problem(path(cluster), format!("capve would refuse {fault}")));
        }
        let site = self.reach(cluster, report).await;
        let mut needs = site.as_ref().map(|site| Needs::new(site.version.major));
        for machine in self
            .machines
            .iter()
            .filter(|machine| belongs(machine, cluster))
        {
            report.add(self.machine(machine, site.as_ref()).await);
            for fault in validate::machine(&machine.spec) {
                report.add(Check::Takeover.warning(
                    path(machine),
                    format!("capve would make no new machine with {fault}"),
                ));
            }
            if let Some(needs) = &mut needs {
                needs.machine(&VmSpec::new("", &machine.spec, &cluster.spec), &[]);
            }
        }
        if let Some((site, needs)) = site.zip(needs) {
            privileges::check(&site, &needs, report).await;
        }
    }

    /// Reaches Proxmox as capve would for this cluster.
    async fn reach(&self, cluster: &ProxmoxCluster, report: &mut Report) -> Option<Site> {
        let (subject, clock) = (path(cluster), self.options.clock);
        let Some(name) = SecretName::of(cluster) else {
            let unusable = |fault| {
                let message = format!("has no credentialsRef, and {fault}");
                let fix = "set the PROXMOX_* variables that capve will be installed with";
                report.add(Check::Takeover.problem(&subject, message).fix(fix));
            };
            let (settings, whose) = self.managers_settings().map_err(unusable).ok()?;
            report.add(Check::Takeover.ok(
                subject,
                format!("uses the manager's credentials; checked with {whose}"),
            ));
            let pinning = |pin: &str| {
                format!(
                    "{}, for the doctor and for `clusterctl init`. {UNVERIFIED}",
                    export_fingerprint(pin)
                )
            };
            return access::reach(settings, &pinning, clock, report).await;
        };

        let on_secret = format!("secret {} --namespace {}", name.name, name.namespace);
        let secret = secret(&self.client, &name.namespace, &name.name).await;
        let credentials = secret
            .as_ref()
            .map_err(String::clone)
            .and_then(Credentials::from_secret);
        if self.capmox.is_ok() {
            let message = format!(
                "CAPMOX uses its own credentials here, but capve will use the Secret {name}"
            );
            report.add(Check::Takeover.warning(&subject, message));
        }
        let user = k8s::namespace(cluster);
        if let Ok(secret) = &secret
            && ![user, HOME].contains(&name.namespace.as_str())
        {
            let allowed =
                k8s::annotation(secret, ALLOWED_NAMESPACES_ANNOTATION).unwrap_or_default();
            if !admits(allowed, user) {
                let all = format!("{allowed},{user}");
                let annotation = quoted(&format!(
                    "{ALLOWED_NAMESPACES_ANNOTATION}={}",
                    all.trim_start_matches(',')
                ));
                let message =
                    format!("the Secret {name} is in another namespace, and does not admit {user}");
                let fix = format!("kubectl annotate {on_secret} --overwrite {annotation}");
                report.add(Check::Takeover.problem(&subject, message).fix(fix));
            }
        }
        let unusable = |fault| {
            report.add(Check::Takeover.problem(
                &subject,
                format!("the Secret {name} cannot be used: {fault}"),
            ))
        };
        let credentials = credentials.map_err(unusable).ok()?;
        let pinning = |pin: &str| {
            format!(
                r#"run `kubectl patch {on_secret} --patch '{{"stringData":{{"fingerprint":"{pin}"}}}}'`. {UNVERIFIED}"#
            )
        };
        access::reach(credentials.settings(), &pinning, clock, report).await
    }

    /// What capve's manager will be given, and where that comes from.
    fn managers_settings(&self) -> Result<(Settings, &'static str), String> {
        let environment = &self.options.environment;
        let unusable = |fault| format!("the PROXMOX_* variables cannot be used: {fault}");
        let Some(trust) = environment.trust_without_url() else {
            let own = environment.read().map_err(unusable)?;
            return Ok((own.settings(), "the PROXMOX_* variables"));
        };
        let capmox = self.capmox.as_ref().map_err(|fault| {
            let namespace = &self.options.capmox_namespace;
            format!("the Secret {namespace}/{CAPMOX_SECRET} cannot be used: {fault}")
        })?;
        Ok(match trust.map_err(unusable)? {
            Trust::SystemRoots => (capmox.settings(), "CAPMOX's own credentials"),
            tls => (
                Settings {
                    tls,
                    ..capmox.settings()
                },
                "CAPMOX's own credentials and your TLS settings",
            ),
        })
    }

    async fn machine(&self, machine: &ProxmoxMachine, site: Option<&Site>) -> Finding {
        let subject = path(machine);
        let others = self.machines.iter().filter(|other| {
            other.metadata.uid != machine.metadata.uid
                && other.spec.provider_id == machine.spec.provider_id
        });
        let may_have_vm = k8s::has_finalizer(machine, MACHINE_FINALIZER);
        let finding = match (origin::origin(machine, others), site) {
            (Err(problem) | Ok(MachineOrigin::Copy(problem)), _) => Err(problem),
            (Ok(MachineOrigin::New), _) if !may_have_vm => Ok(unmade(machine)),
            (_, None) => Ok(Check::Takeover
                .warning(&subject, "no VM can be looked at until Proxmox is reached")),
            (Ok(MachineOrigin::New), Some(site)) => {
                let is_taken = |vmid: VmId| {
                    (self.machines.iter()).any(|other| other.spec.vmid() == Some(vmid.get()))
                };
                let name = machine.name_any();
                let checked = rule_out_clones(&site.connection, &site.inventory, &name, is_taken);
                checked.await.map(|()| unmade(machine))
            }
            (Ok(MachineOrigin::Recorded(record)), Some(site)) => {
                self.recorded(machine, &record, site).await
            }
            (Ok(MachineOrigin::Inherited { vmid, uuid }), Some(site)) => {
                self.inherited(machine, vmid, uuid, site).await
            }
        };
        finding.unwrap_or_else(|problem| {
            // A wait that ends unaided is no obstacle, and neither is a copy that is about to go.
            let passes = problem.reason.is_progress()
                || (problem.reason == Reason::CopiedObject && k8s::is_deleting(machine));
            let level = if passes {
                Level::Warning
            } else {
                Level::Problem
            };
            Check::Takeover.of(subject, &problem).level(level)
        })
    }

    async fn recorded(
        &self,
        machine: &ProxmoxMachine,
        record: &Record,
        site: &Site,
    ) -> Result<Finding, Problem> {
        if let Some(vmid) = record.vmid {
            let found = site.connection.find(vmid, ConfigView::InEffect).await?;
            self.forecast(machine, record, vmid, found)?;
        }
        Ok(Check::Takeover.ok(path(machine), "is capve's already"))
    }

    async fn inherited(
        &self,
        machine: &ProxmoxMachine,
        vmid: VmId,
        uuid: Option<Uuid>,
        site: &Site,
    ) -> Result<Finding, Problem> {
        let owner = self.owner(machine).await;
        let inheritance = Inheritance {
            machine,
            owner: owner.as_ref(),
            vmid,
            uuid,
        };
        let found = site.connection.find(vmid, ConfigView::InEffect).await?;
        let record = match inheritance.record_unseen() {
            Some(record) => record,
            None => {
                let found = occupant(&site.connection, vmid, found.clone()).await?;
                inheritance.record(found.as_ref(), Uuid::new_v4())?
            }
        };
        let (level, message) = match self.forecast(machine, &record, vmid, found)? {
            Forecast::Keep(host) => (
                Level::Ok,
                format!("VM {vmid} on {host} would be adopted as it is"),
            ),
            Forecast::Finish(host) => (
                Level::Ok,
                format!(
                    "VM {vmid} on {host} is unfinished; capve would configure, seed and start it"
                ),
            ),
            Forecast::Delete(Some(host)) => (
                Level::Ok,
                format!("is being deleted; capve would destroy VM {vmid} on {host}"),
            ),
            Forecast::Delete(None) => (Level::Ok, "is being deleted, and has no VM left".into()),
            Forecast::Replace => (
                Level::Warning,
                format!("CAPMOX never finished VM {vmid}; capve would make a new one"),
            ),
        };
        Ok(Check::Takeover.at(level, path(machine), message))
    }

    fn forecast(
        &self,
        machine: &ProxmoxMachine,
        record: &Record,
        vmid: VmId,
        found: Found,
    ) -> Result<Forecast, Problem> {
        let provider_id = Some(record.provider_id());
        let holders = (self.machines.iter())
            .filter(|other| other.spec.provider_id == provider_id)
            .filter_map(|other| origin::holder(other, record.uuid));
        let mut evidence = Evidence::of_machine(machine);
        evidence.rival = origin::rival(record, &machine.metadata, holders);
        let found = match found {
            Found::Nothing => Vm::Absent,
            Found::Container(host) => Vm::Foreign(format!("a container on {host}")),
            Found::Vm(host, config) => examine(record.uuid, host, vmid, config),
        };
        adoption::forecast(machine, record, &evidence, found)
    }

    /// The Machine tells whether a VM has run where a move has dropped the status.
    async fn owner(&self, machine: &ProxmoxMachine) -> Option<Machine> {
        let name = k8s::owner_name::<Machine>(machine).filter(|_| !machine.is_provisioned())?;
        let machines: Api<Machine> = Api::namespaced(self.client.clone(), k8s::namespace(machine));
        k8s::call(machines.get(name)).await.ok()
    }
}

const UNVERIFIED: &str = "CAPMOX does not verify certificates unless it is told to; capve does";

fn unmade(machine: &ProxmoxMachine) -> Finding {
    let message = match k8s::is_deleting(machine) {
        true => "is being deleted, and has no VM",
        false => "has no VM yet; capve would make one",
    };
    Check::Takeover.ok(path(machine), message)
}

/// Older releases of CAPMOX serve only `v1alpha1`.
async fn list<K: k8s::Object>(
    client: &Client,
    options: &Options,
    report: &mut Report,
) -> anyhow::Result<Vec<K>> {
    let (kind, mut listed) = (K::kind(&()), Err(k8s::Error::NotFound));
    for version in ["v1alpha2", "v1alpha1"] {
        if matches!(listed, Err(k8s::Error::NotFound)) {
            let api_version = format!("{GROUP}/{version}");
            let resource = ApiResource {
                version: version.into(),
                api_version,
                ..ApiResource::erase::<K>(&())
            };
            let api: Api<DynamicObject> = match &options.namespace {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
                None => Api::all_with(client.clone(), &resource),
            };
            listed = k8s::call(api.list(&ListParams::default())).await;
        }
    }
    if matches!(listed, Err(k8s::Error::NotFound)) {
        anyhow::bail!(
            "this cluster has no kind {kind}: point KUBECONFIG at the management cluster"
        );
    }
    let mut objects = Vec::new();
    for object in listed.with_context(|| format!("cannot list the {kind}s"))? {
        let read = || {
            let stored =
                v1alpha1::convert(serde_json::to_value(&object)?, v1alpha1::STORED_API_VERSION)?;
            anyhow::Ok(serde_json::from_value(stored)?)
        };
        match read() {
            Ok(object) => objects.push(object),
            Err(error) => report.add(Check::Takeover.problem(
                path(&object),
                format!("capve could not read this {kind}: {error}"),
            )),
        }
    }
    Ok(objects)
}

async fn secret(client: &Client, namespace: &str, name: &str) -> Result<Secret, String> {
    let secrets: Api<Secret> = Api::namespaced(client.clone(), namespace);
    let found = k8s::call(secrets.get_opt(name))
        .await
        .map_err(|error| error.to_string())?;
    found.ok_or_else(|| "it does not exist".into())
}

fn belongs(machine: &ProxmoxMachine, cluster: &ProxmoxCluster) -> bool {
    let owner = k8s::owner_name::<Cluster>(cluster).or_else(|| k8s::cluster_name(cluster));
    machine.metadata.namespace == cluster.metadata.namespace
        && k8s::cluster_name(machine) == owner.or(cluster.metadata.name.as_deref())
}

fn path(object: &impl ResourceExt) -> String {
    format!("{}/{}", k8s::namespace(object), object.name_any())
}
