//! The full level: Cluster API and capve's release, as `clusterctl init` installs them.
//!
//! No Pod runs here. The bed starts each manager as a process under its own ServiceAccount, and
//! stands in for kube-proxy and cert-manager: it forwards the webhook Service's address, and
//! signs with an authority that the API server trusts. The installed objects stay as they are.

mod guests;
mod kubeadm;
mod repository;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub(crate) use self::guests::Guests;
use crate::bed::Bed;
use crate::client::Kube;
use crate::isolation;
use crate::manager::probe;
use crate::object::{Object, kind};
use crate::port::Port;
use crate::programs::{self, PROVIDERS, Provider};
use crate::relay::Relays;
use crate::sandbox::Process;

/// Cluster API's running managers.
pub(crate) struct ClusterApi {
    managers: Vec<ProviderManager>,
    programs: PathBuf,
    config: PathBuf,
}

struct ProviderManager {
    process: Process,
    health: Port,
    _webhook: Port,
    _service: Relays,
}

impl ClusterApi {
    pub fn report(&self) -> String {
        let managers = self.managers.iter();
        managers.map(|manager| manager.process.report(8)).collect()
    }
}

impl Bed {
    /// Starts the full level. This must run inside [`isolation`], and the bed works for as long
    /// as the current Tokio runtime does.
    pub async fn start_full() -> Result<Arc<Self>> {
        ensure!(
            isolation::is_inside(),
            "the full level runs only in a network namespace: wrap the test in `isolated`"
        );
        let mut bed = Self::empty().await?;
        bed.cluster_api = Some(ClusterApi {
            managers: Vec::new(),
            programs: programs::cluster_api_programs()?,
            config: repository::write(&bed)?,
        });
        bed.install_crds(&cert_manager_crds()).await?;
        let capi = programs::cluster_api_version()?;
        let init = [
            "init",
            &format!("--core=cluster-api:{capi}"),
            &format!("--bootstrap=kubeadm:{capi}"),
            &format!("--control-plane=kubeadm:{capi}"),
            &format!("--infrastructure=proxmox:{}", capve_release::VERSION),
        ];
        bed.clusterctl(&init, &[]).await?;
        bed.start_controllers()?;

        let mut managers = Vec::new();
        for provider in &PROVIDERS {
            managers.push(bed.start_provider(provider).await?);
        }
        bed.start_webhooks().await?;
        for manager in &managers {
            let process = &manager.process;
            process.ready(|| probe(&manager.health, "/readyz")).await?;
        }
        if let Some(cluster_api) = &mut bed.cluster_api {
            cluster_api.managers = managers;
        }
        Ok(Arc::new(bed))
    }

    fn full(&self) -> Result<&ClusterApi> {
        let cluster_api = self.cluster_api.as_ref();
        cluster_api.context("clusterctl needs a bed at the full level")
    }

    pub fn clusterctl_program(&self) -> Result<PathBuf> {
        Ok(self.full()?.programs.join("clusterctl"))
    }

    /// clusterctl's configuration, with local repositories and the sample's variables.
    pub fn clusterctl_config(&self) -> Result<&Path> {
        Ok(&self.full()?.config)
    }

    /// Runs clusterctl and returns what it printed. `variables` override its configuration.
    pub async fn clusterctl(&self, args: &[&str], variables: &[(&str, &str)]) -> Result<String> {
        let mut command = self.command(&self.clusterctl_program()?);
        command
            .args(args)
            .arg("--config")
            .arg(self.clusterctl_config()?)
            .env("GOPROXY", "off")
            .env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true")
            .envs(variables.iter().copied());
        self.sandbox.run(command, "").await.context("clusterctl")
    }

    async fn start_provider(&self, provider: &Provider) -> Result<ProviderManager> {
        let Provider {
            prefix, program, ..
        } = provider;
        let namespace = format!("{prefix}-system");
        let kube = self.admin().connect(&namespace)?;
        let deployment = format!("{prefix}-controller-manager");
        let deployment = kube.get(kind::DEPLOYMENT, &deployment).await?;
        let pod = &deployment["spec"]["template"]["spec"];
        let account = pod.text("/serviceAccountName");
        let account = self.access_as(&kube, account).await?;
        let service = format!("{prefix}-webhook-service");

        let (webhook, health) = (Port::claim()?, Port::claim()?);
        let mut relay = Relays::default();
        let host = forward(&kube, &service, &webhook, &mut relay).await?;
        let serving = self.authority.issue(&[&host])?;
        let write = |file: &str, text: &str| self.sandbox.write(&format!("{program}/{file}"), text);
        write("tls.crt", &serving.certificate)?;
        write("tls.key", &serving.key)?;
        let kubeconfig = write("kubeconfig", &account.kubeconfig(&namespace))?;

        let mut command = self.sandbox.command(&self.full()?.programs.join(program));
        let shipped = pod.items("/containers/0/args").iter();
        command
            .env("KUBECONFIG", kubeconfig)
            .args(shipped.filter_map(Value::as_str))
            .args([
                "--leader-elect=false",
                "--diagnostics-address=0",
                &format!("--webhook-port={webhook}"),
                &format!("--webhook-cert-dir={program}"),
                &format!("--health-addr=127.0.0.1:{health}"),
            ]);
        if provider.role == "ControlPlaneProvider" {
            // No etcd will answer, and each reconcile waits for it.
            command.args([
                "--etcd-dial-timeout-duration=200ms",
                "--etcd-call-timeout-duration=200ms",
            ]);
        }
        Ok(ProviderManager {
            process: self.sandbox.spawn(program, &mut command)?,
            health,
            _webhook: webhook,
            _service: relay,
        })
    }
}

/// Leads a webhook Service's address to a local port, and returns the Service's host name.
pub(crate) async fn forward(
    kube: &Kube,
    service: &str,
    port: &Port,
    relays: &mut Relays,
) -> Result<String> {
    let object = kube.get(kind::SERVICE, service).await?;
    let address: Ipv4Addr = object.text("/spec/clusterIP").parse()?;
    let target = (Ipv4Addr::LOCALHOST, port.number()).into();
    relays.tcp_to_tcp((address, 443).into(), target).await?;
    Ok(format!("{service}.{}.svc", kube.namespace()))
}

/// clusterctl takes cert-manager for installed if it can create these kinds.
pub(crate) fn cert_manager_crds() -> [Value; 2] {
    ["Certificate", "Issuer"].map(cert_manager_crd)
}

fn cert_manager_crd(name: &str) -> Value {
    let plural = format!("{}s", name.to_lowercase());
    let spec = json!({
        "group": "cert-manager.io",
        "names": {"kind": name, "plural": plural},
        "scope": "Namespaced",
        "versions": [{
            "name": "v1",
            "served": true,
            "storage": true,
            "schema": {"openAPIV3Schema": {
                "type": "object",
                "x-kubernetes-preserve-unknown-fields": true,
            }},
        }],
    });
    kind::CRD.object(&format!("{plural}.cert-manager.io"), json!({"spec": spec}))
}
