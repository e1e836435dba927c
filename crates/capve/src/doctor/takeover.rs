//! Reads a management cluster that CAPMOX runs, and says what capve would make of it.

use anyhow::Context;
use capve_api::names::{ALLOWED_NAMESPACES_ANNOTATION, GROUP};
use capve_api::{ProxmoxCluster, ProxmoxMachine, capi::Cluster, v1alpha1, validate};
use capve_plan::privileges::Needs;
use capve_plan::standing::{self, HalfMade, Standing};
use capve_plan::{Problem, Reason, Subject, Vm, examine};
use capve_proxmox::{Settings, Trust, VmId};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use uuid::Uuid;

use super::access::{self, Site};
use super::report::{Check, Finding, Report, quoted};
use super::{Options, export_fingerprint, privileges};
use crate::connection::{ConfigView, Found};
use crate::credentials::{Credentials, SecretName, admits};
use crate::k8s;

const CAPMOX_SECRET: &str = "capmox-manager-credentials";
/// Where clusterctl installs capve.
const HOME: &str = "capve-system";

struct Takeover<'a> {
    options: &'a Options,
    client: Client,
    /// What CAPMOX's manager was given, if that is of any use.
    capmox: Option<Credentials>,
    machines: Vec<ProxmoxMachine>,
}

pub async fn check(options: &Options, report: &mut Report) -> anyhow::Result<()> {
    let client = Client::try_default()
        .await
        .context("cannot reach the management cluster: set KUBECONFIG")?;
    let clusters: Vec<ProxmoxCluster> = list(&client, options, report).await?;
    let machines = list(&client, options, report).await?;
    let secret = secret(&client, &options.capmox_namespace, CAPMOX_SECRET).await;
    let capmox = secret
        .ok()
        .and_then(|secret| Credentials::from_secret(&secret).ok());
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
                needs.machine(&Subject::new("", &machine.spec, &cluster.spec), &[]);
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
        if self.capmox.is_some() {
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
        let Some(capmox) = &self.capmox else {
            let namespace = &self.options.capmox_namespace;
            return Err(format!(
                "the Secret {namespace}/{CAPMOX_SECRET} cannot be used"
            ));
        };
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
        match (standing::standing(machine, others), site) {
            (Err(problem) | Ok(Standing::Copy(problem)), _) => {
                Check::Takeover.of(subject, &problem)
            }
            (Ok(Standing::New), _) => {
                Check::Takeover.ok(subject, "has no VM yet; capve would make one")
            }
            (Ok(Standing::Recorded(_)), _) => Check::Takeover.ok(subject, "is capve's already"),
            (Ok(Standing::Inherited { vmid, .. }), None) => Check::Takeover.warning(
                subject,
                format!("VM {vmid} cannot be looked at until Proxmox is reached"),
            ),
            (Ok(Standing::Inherited { vmid, uuid }), Some(site)) => {
                match site.connection.find(vmid, ConfigView::InEffect).await {
                    Ok(found) => inheritance(machine, vmid, uuid, found),
                    Err(problem) => Check::Takeover.of(subject, &problem),
                }
            }
        }
    }
}

const UNVERIFIED: &str = "CAPMOX does not verify certificates unless it is told to; capve does";

fn inheritance(machine: &ProxmoxMachine, vmid: VmId, uuid: Option<Uuid>, found: Found) -> Finding {
    let subject = path(machine);
    let lost = |what: String| {
        let problem = Problem::new(Reason::VmLost, format!("{what}, so no VM would be adopted"));
        Check::Takeover
            .of(&subject, &problem)
            .fix("delete the Machine, so that it is replaced")
    };
    let anew = || {
        Check::Takeover.warning(
            &subject,
            format!("CAPMOX never finished VM {vmid}; capve would make a new one"),
        )
    };
    match (uuid, found) {
        (Some(uuid), Found::Vm(host, config)) => match examine(uuid, host, vmid, config) {
            Vm::Ours(vm) => Check::Takeover.ok(
                &subject,
                format!("VM {vmid} on {} would be adopted", vm.host()),
            ),
            Vm::Foreign(holder) => lost(format!(
                "VMID {vmid} belongs to {holder}, whose UUID is not the providerID"
            )),
            Vm::Unproven(problem) => Check::Takeover.of(&subject, &problem),
            Vm::Absent | Vm::Undecided { .. } => {
                lost(format!("VM {vmid} is being made or destroyed"))
            }
        },
        (Some(_), Found::Nothing | Found::Container(_)) => lost(format!("VM {vmid} is gone")),
        (None, Found::Vm(host, config)) => {
            match standing::half_made(&machine.name_any(), &config) {
                HalfMade::Adopt(_) => Check::Takeover.ok(
                    &subject,
                    format!("VM {vmid} on {host} would be adopted and finished"),
                ),
                HalfMade::Locked => Check::Takeover.warning(
                    &subject,
                    format!("VM {vmid} on {host} is locked; capve would wait for it"),
                ),
                HalfMade::NotOurs => anew(),
            }
        }
        (None, Found::Nothing | Found::Container(_)) => anew(),
    }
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
