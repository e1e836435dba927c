//! Serves capve's webhooks for a whole bed.
//!
//! One more manager does this, and reconciles nothing: each world's own managers do the work.

use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use capve_release::Reference;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::bed::Bed;
use crate::client::{Access, Kube};
use crate::manager::Manager;
use crate::object::{Object, kind, merged, parse_yaml};
use crate::pki::Identity;
use crate::port::Port;
use crate::programs;
use crate::relay::Relays;
use crate::world::cluster_spec;

const NAMESPACE: &str = "capve-system";
const DEPLOYMENT: &str = "capve-controller-manager";
const LEASE: &str = "controller-leader-elect-capmox";
const HOST: &str = "127.0.0.1";

pub(crate) struct Webhooks {
    manager: Arc<Manager>,
    _port: Port,
    _service: Relays,
}

impl Bed {
    /// This process's bare bed with webhooks, started on first use.
    pub async fn shared_with_webhooks() -> Result<Arc<Self>> {
        static SHARED: OnceCell<Result<Arc<Bed>>> = OnceCell::const_new();
        let start = || async {
            let bed = Self::start().await?;
            bed.start_webhooks().await?;
            anyhow::Ok(bed)
        };
        let bed = SHARED.get_or_init(start).await;
        bed.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
    }

    /// Starts validation and conversion, in place of any that run, and waits until they apply.
    ///
    /// It runs the Deployment that is installed, so call this again after an upgrade. A bed without one
    /// first gets the release's CRDs and webhook configurations.
    pub async fn start_webhooks(&self) -> Result<()> {
        drop(self.webhooks.lock().take());
        let program = tokio::task::spawn_blocking(programs::capve).await??;
        let mut command = self.sandbox.command(&program);
        let kube = self.admin().connect(NAMESPACE)?;
        // The manager that was killed would hold it for long.
        if kube.find(kind::LEASE, LEASE).await?.is_some() {
            kube.delete(kind::LEASE, LEASE).await?;
        }
        let port = Port::claim()?;
        let mut service = Relays::default();
        let (account, serving) = match kube.find(kind::DEPLOYMENT, DEPLOYMENT).await? {
            None => {
                command.arg("manager");
                (
                    self.install_webhooks(&kube, &port).await?,
                    self.authority.issue(&[HOST])?,
                )
            }
            Some(deployment) => {
                let (name, pod) = (
                    "capve-webhook-service",
                    &deployment["spec"]["template"]["spec"],
                );
                let host = crate::full::forward(&kube, name, &port, &mut service).await?;
                (
                    self.as_deployed(&kube, pod, &mut command).await?,
                    self.mounted(&kube, pod, &host).await?,
                )
            }
        };

        let write = |file: &str, text: &str| self.sandbox.write(&format!("capve/{file}"), text);
        write("tls.crt", &serving.certificate)?;
        write("tls.key", &serving.key)?;
        let kubeconfig = write("kubeconfig", &account.kubeconfig(NAMESPACE))?;
        command.env("KUBECONFIG", kubeconfig).args([
            &format!("--namespace={NAMESPACE}"),
            "--watch-filter=nothing",
            // Nothing would restart a manager that lost its Lease on a busy machine.
            "--leader-elect-lease-duration=1200s",
            "--leader-elect-renew-deadline=600s",
            "--leader-elect-retry-period=30s",
            "--diagnostics-address=0",
            "--webhook-cert-dir=capve",
            &format!("--webhook-host={HOST}"),
            &format!("--webhook-port={port}"),
        ]);
        let manager = Arc::new(Manager::spawn(&self.sandbox, "capve", command)?);
        manager.ready().await?;
        manager.process.ready(|| is_validating(&kube)).await?;
        *self.webhooks.lock() = Some(Webhooks {
            manager,
            _port: port,
            _service: service,
        });
        Ok(())
    }

    /// The manager that serves the webhooks.
    pub fn webhook_manager(&self) -> Result<Arc<Manager>> {
        let webhooks = self.webhooks.lock();
        let webhooks = webhooks.as_ref().context("this bed serves no webhooks")?;
        Ok(webhooks.manager.clone())
    }

    /// Points the release's webhooks at a local port, and makes an account for their manager.
    async fn install_webhooks(&self, kube: &Kube, port: &Port) -> Result<Access> {
        let (kubectl, image) = (&self.programs.kubectl, Reference::default());
        let mut objects = parse_yaml(&capve_release::gitops::manifest(kubectl, &image)?)?;
        for object in &mut objects {
            redirect(object, port);
        }
        let (crds, others): (Vec<_>, Vec<_>) = objects
            .into_iter()
            .partition(|object| object["kind"] == kind::CRD.name);
        self.install_crds(&crds).await?;
        for object in &others {
            let kind = object.text("/kind");
            if kind == "Namespace" || kind.ends_with("WebhookConfiguration") {
                kube.apply(object).await?;
            }
        }
        self.capve_account(kube).await
    }

    /// Gives `command` the arguments and plain variables of `pod`, and returns its account.
    async fn as_deployed(&self, kube: &Kube, pod: &Value, command: &mut Command) -> Result<Access> {
        let args = pod.items("/containers/0/args").iter();
        command.args(args.filter_map(Value::as_str));
        let variables = pod.items("/containers/0/env").iter();
        command.envs(variables.filter_map(|it| Some((it.text("/name"), it["value"].as_str()?))));
        self.access_as(kube, pod.text("/serviceAccountName")).await
    }

    /// The certificate in the Secret that `pod` mounts, or else one such as cert-manager would put there.
    async fn mounted(&self, kube: &Kube, pod: &Value, host: &str) -> Result<Identity> {
        let name = pod.text("/volumes/0/secret/secretName");
        if kube.find(kind::SECRET, name).await?.is_none() {
            return self.authority.issue(&[host]);
        }
        Ok(Identity {
            certificate: kube.secret(name, "tls.crt").await?,
            key: kube.secret(name, "tls.key").await?,
        })
    }
}

/// A Service answers on port 443, which only the full level's namespace leaves to us.
fn redirect(object: &mut Value, port: &Port) {
    for pointer in [
        "/spec/conversion/webhook/clientConfig",
        "/webhooks/0/clientConfig",
    ] {
        if let Some(config) = object.pointer_mut(pointer) {
            let url = format!("https://{HOST}:{port}{}", config.text("/service/path"));
            *config = json!({"url": url});
        }
    }
}

/// The API server takes up a new webhook a moment after it has stored it.
async fn is_validating(kube: &Kube) -> Result<()> {
    let astray = json!({"ipv4Config": {"gateway": "198.51.100.1"}});
    let body = json!({"spec": merged(cluster_spec(), &astray)});
    let cluster = kind::PROXMOX_CLUSTER.object("probe", body);
    match kube.dry_run(&cluster).await {
        Err(error) if error.to_string().contains("denied the request") => Ok(()),
        Err(error) => Err(error),
        Ok(_) => bail!("the API server does not call the webhook"),
    }
}
