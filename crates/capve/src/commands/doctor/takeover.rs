//! Reads a management cluster that CAPMOX runs, and says what capve would make of it.

use anyhow::Context;
use capve_api::capi::{Cluster, Machine};
use capve_api::names::{ALLOWED_NAMESPACES_ANNOTATION, GROUP, MACHINE_FINALIZER};
use capve_api::{ProxmoxCluster, ProxmoxMachine, validate};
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
use super::report::{Check, Finding, Report, quoted};
use super::{Options, export_fingerprint, manifest, privileges};
use crate::controllers::machine::{occupant, rule_out_clones};
use crate::credentials::{Credentials, SecretName, admits};
use crate::k8s;
use capve_engine::Found;
use capve_plan::ConfigView;

const CAPMOX_SECRET: &str = "capmox-manager-credentials";
/// Where clusterctl installs capve.
const MANAGER_NAMESPACE: &str = "capve-system";
const UNVERIFIED: &str = "CAPMOX does not verify certificates unless it is told to; capve does";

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
                finding.subject = format!("{}: {}", full_name(cluster), finding.subject);
            }
            report.add(finding);
        }
    }
    for machine in &takeover.machines {
        if !clusters.iter().any(|cluster| belongs(machine, cluster)) {
            let message = "belongs to no ProxmoxCluster, so nothing looks after its VM";
            report.add(Check::Takeover.warning(full_name(machine), message));
        }
    }
    Ok(())
}

impl Takeover<'_> {
    async fn cluster(&self, cluster: &ProxmoxCluster, report: &mut Report) {
        for fault in validate::cluster(&cluster.spec) {
            let message = format!("capve would refuse {fault}");
            report.add(Check::Takeover.problem(full_name(cluster), message));
        }
        let site = self.reach(cluster, report).await;
        let mut needs = site.as_ref().map(|site| Needs::new(site.version.major));
        for machine in self.machines.iter().filter(|it| belongs(it, cluster)) {
            report.add(self.machine(machine, site.as_ref()).await);
            for fault in validate::machine(&machine.spec) {
                let message = format!("capve would make no new machine with {fault}");
                report.add(Check::Takeover.warning(full_name(machine), message));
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
        let (subject, clock) = (full_name(cluster), self.options.clock);
        let Some(name) = SecretName::of(cluster) else {
            let unusable = |fault| {
                let message = format!("has no credentialsRef, and {fault}");
                let fix = "set the PROXMOX_* variables that capve will be installed with";
                report.add(Check::Takeover.problem(&subject, message).fix(fix));
            };
            let (settings, whose) = self.managers_settings().map_err(unusable).ok()?;
            let message = format!("uses the manager's credentials; checked with {whose}");
            report.add(Check::Takeover.ok(subject, message));
            let pin_advice = |pin: &str| {
                let export = export_fingerprint(pin);
                format!("{export}, for the doctor and for `clusterctl init`. {UNVERIFIED}")
            };
            return access::reach(settings, &pin_advice, clock, report).await;
        };

        let on_secret = format!("secret {} --namespace {}", name.name, name.namespace);
        let secret = secret(&self.client, &name.namespace, &name.name).await;
        if self.capmox.is_ok() {
            let message = format!(
                "CAPMOX uses its own credentials here, but capve will use the Secret {name}"
            );
            report.add(Check::Takeover.warning(&subject, message));
        }
        let user = k8s::namespace(cluster);
        if let Ok(secret) = &secret
            && ![user, MANAGER_NAMESPACE].contains(&name.namespace.as_str())
        {
            let allowed =
                k8s::annotation(secret, ALLOWED_NAMESPACES_ANNOTATION).unwrap_or_default();
            if !admits(allowed, user) {
                let all = format!("{allowed},{user}");
                let all = all.trim_start_matches(',');
                let annotation = quoted(&format!("{ALLOWED_NAMESPACES_ANNOTATION}={all}"));
                let message =
                    format!("the Secret {name} is in another namespace, and does not admit {user}");
                let fix = format!("kubectl annotate {on_secret} --overwrite {annotation}");
                report.add(Check::Takeover.problem(&subject, message).fix(fix));
            }
        }
        let unusable = |fault| {
            let message = format!("the Secret {name} cannot be used: {fault}");
            report.add(Check::Takeover.problem(&subject, message));
        };
        let credentials = secret.and_then(|secret| Credentials::from_secret(&secret));
        let credentials = credentials.map_err(unusable).ok()?;
        let pin_advice = |pin: &str| {
            format!(
                r#"run `kubectl patch {on_secret} --patch '{{"stringData":{{"fingerprint":"{pin}"}}}}'`. {UNVERIFIED}"#
            )
        };
        access::reach(credentials.settings(), &pin_advice, clock, report).await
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
        let (mut settings, tls) = (capmox.settings(), trust.map_err(unusable)?);
        if matches!(tls, Trust::SystemRoots) {
            return Ok((settings, "CAPMOX's own credentials"));
        }
        settings.tls = tls;
        Ok((settings, "CAPMOX's own credentials and your TLS settings"))
    }

    async fn machine(&self, machine: &ProxmoxMachine, site: Option<&Site>) -> Finding {
        let subject = full_name(machine);
        let others = self.machines.iter().filter(|other| {
            other.metadata.uid != machine.metadata.uid
                && other.spec.provider_id == machine.spec.provider_id
        });
        let may_have_vm = k8s::has_finalizer(machine, MACHINE_FINALIZER);
        let finding = match (origin::origin(machine, others), site) {
            (Err(problem) | Ok(MachineOrigin::Copy(problem)), _) => Err(problem),
            (Ok(MachineOrigin::New), _) if !may_have_vm => Ok(without_vm(machine)),
            (_, None) => Ok(Check::Takeover
                .warning(&subject, "no VM can be looked at until Proxmox is reached")),
            (Ok(MachineOrigin::New), Some(site)) => {
                let is_taken = |vmid: VmId| {
                    (self.machines.iter()).any(|other| other.spec.vmid() == Some(vmid.get()))
                };
                let name = machine.name_any();
                let checked = rule_out_clones(&site.connection, &site.inventory, &name, is_taken);
                checked.await.map(|()| without_vm(machine))
            }
            (Ok(MachineOrigin::Recorded(record)), Some(site)) => {
                self.recorded(machine, &record, site).await
            }
            (Ok(MachineOrigin::Inherited { vmid, uuid }), Some(site)) => {
                self.inherited(machine, vmid, uuid, site).await
            }
        };
        finding.unwrap_or_else(|problem| {
            // These end by themselves: work in progress, and a copied object that is being deleted.
            let is_temporary = problem.reason.is_progress()
                || (problem.reason == Reason::CopiedObject && k8s::is_deleting(machine));
            Check::Takeover
                .of(subject, &problem)
                .warning_if(is_temporary)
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
        Ok(Check::Takeover.ok(full_name(machine), "is capve's already"))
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
        let ok = |message| Check::Takeover.ok(full_name(machine), message);
        Ok(match self.forecast(machine, &record, vmid, found)? {
            Forecast::Keep(host) => ok(format!("VM {vmid} on {host} would be adopted as it is")),
            Forecast::Finish(host) => ok(format!(
                "VM {vmid} on {host} is unfinished; capve would configure, seed and start it"
            )),
            Forecast::Delete(Some(host)) => ok(format!(
                "is being deleted; capve would destroy VM {vmid} on {host}"
            )),
            Forecast::Delete(None) => ok("is being deleted, and has no VM left".into()),
            Forecast::Replace => {
                let message =
                    format!("CAPMOX never finished VM {vmid}; capve would make a new one");
                Check::Takeover.warning(full_name(machine), message)
            }
        })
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

    /// `clusterctl move` drops the status. The owning Machine then tells whether the VM has ever run.
    async fn owner(&self, machine: &ProxmoxMachine) -> Option<Machine> {
        let name = k8s::owner_name::<Machine>(machine).filter(|_| !machine.is_provisioned())?;
        let machines: Api<Machine> = Api::namespaced(self.client.clone(), k8s::namespace(machine));
        k8s::call(machines.get(name)).await.ok()
    }
}

fn without_vm(machine: &ProxmoxMachine) -> Finding {
    let message = match k8s::is_deleting(machine) {
        true => "is being deleted, and has no VM",
        false => "has no VM yet; capve would make one",
    };
    Check::Takeover.ok(full_name(machine), message)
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
        match manifest::typed(serde_json::to_value(&object)?) {
            Ok(object) => objects.push(object),
            Err(error) => {
                let message = format!("capve could not read this {kind}: {error}");
                report.add(Check::Takeover.problem(full_name(&object), message));
            }
        }
    }
    Ok(objects)
}

async fn secret(client: &Client, namespace: &str, name: &str) -> Result<Secret, String> {
    let secrets: Api<Secret> = Api::namespaced(client.clone(), namespace);
    let found = k8s::call(secrets.get_opt(name)).await;
    let found = found.map_err(|error| error.to_string())?;
    found.ok_or_else(|| "it does not exist".into())
}

fn belongs(machine: &ProxmoxMachine, cluster: &ProxmoxCluster) -> bool {
    let owner = k8s::owner_name::<Cluster>(cluster).or_else(|| k8s::cluster_name(cluster));
    machine.metadata.namespace == cluster.metadata.namespace
        && k8s::cluster_name(machine) == owner.or(cluster.metadata.name.as_deref())
}

fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", k8s::namespace(object), object.name_any())
}
