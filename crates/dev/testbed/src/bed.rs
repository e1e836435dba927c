//! A management cluster without containers: real Kubernetes servers, CRDs and capve's RBAC.
//!
//! A bed holds nothing of the Tokio runtime that started it, so tests can share one.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::client::{Access, Kube};
use crate::full::ClusterApi;
use crate::object::{Object, kind, merged, read_yaml};
use crate::pki::Authority;
use crate::port::Port;
use crate::programs::{self, Kubernetes, PROVIDERS};
use crate::sandbox::{Process, Sandbox};
use crate::servers::{self, ApiServer, Etcd};
use crate::webhooks::Webhooks;

const API_SERVER: &str = "kube-apiserver";
const ACCOUNT: &str = "capve";

/// How much of Cluster API runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Level {
    /// Its CRDs, with a stand-in for its core controllers.
    Bare,
    /// Its real managers and clusterctl, with simulated guests that register Nodes.
    Full,
}

/// A running Kubernetes control plane. Dropping it stops everything and removes its files.
pub struct Bed {
    pub(crate) cluster_api: Option<ClusterApi>,
    pub(crate) webhooks: Mutex<Option<Webhooks>>,
    controllers: Option<Process>,
    server: ApiServer,
    pub(crate) etcd: Etcd,
    pub(crate) programs: Kubernetes,
    pub(crate) manifests: PathBuf,
    pub(crate) authority: Authority,
    kubeconfig: PathBuf,
    _port: Port,
    pub(crate) sandbox: Sandbox,
}

/// A request that capve sent to Kubernetes.
#[derive(Clone, Debug)]
pub struct KubeRequest {
    pub verb: String,
    pub resource: String,
    pub uri: String,
    pub code: u64,
    /// RBAC refused it.
    pub forbidden: bool,
}

impl KubeRequest {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

impl Bed {
    /// Starts the bare level: the CRDs of Cluster API and capve, and none of their controllers.
    pub async fn start() -> Result<Arc<Self>> {
        Self::with_crds(read_yaml(&programs::repository().join("config/crd/bases"))?).await
    }

    /// The bare level for a test to install capve on, with cert-manager's kinds in place of capve's.
    /// [`Self::start_webhooks`] then runs what was installed, which needs a network namespace.
    pub async fn start_without_capve() -> Result<Arc<Self>> {
        Self::with_crds(crate::full::cert_manager_crds().into()).await
    }

    async fn with_crds(mut crds: Vec<Value>) -> Result<Arc<Self>> {
        let mut bed = Self::empty().await?;
        for provider in &PROVIDERS {
            let components = read_yaml(&bed.manifests.join(provider.components))?;
            let components = components.into_iter();
            crds.extend(
                components
                    .filter(|object| object["kind"] == kind::CRD.name)
                    .map(stored_version_only),
            );
        }
        bed.install_crds(&crds).await?;
        bed.start_controllers()?;
        Ok(Arc::new(bed))
    }

    /// The bare bed of this process, started on first use.
    pub async fn shared() -> Result<Arc<Self>> {
        static SHARED: OnceCell<Result<Arc<Bed>>> = OnceCell::const_new();
        let bed = SHARED.get_or_init(Self::start).await;
        bed.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
    }

    pub(crate) async fn empty() -> Result<Self> {
        let (programs, manifests) = tokio::task::spawn_blocking(|| {
            let programs = Kubernetes::find()?;
            let manifests = programs::cluster_api_manifests(&programs.kubectl)?;
            anyhow::Ok((programs, manifests))
        })
        .await??;
        let sandbox = Sandbox::new()?;
        let authority = Authority::generate()?;
        let port = Port::claim()?;
        let address = (Ipv4Addr::LOCALHOST, port.number()).into();
        let etcd = Etcd::start(&sandbox, &programs).await?;
        let server =
            ApiServer::start(&sandbox, &programs, &etcd, API_SERVER, address, &authority).await?;
        Ok(Self {
            kubeconfig: sandbox.write("kubeconfig", server.admin.kubeconfig("default"))?,
            cluster_api: None,
            webhooks: Mutex::default(),
            controllers: None,
            server,
            etcd,
            programs,
            manifests,
            authority,
            _port: port,
            sandbox,
        })
    }

    pub(crate) fn start_controllers(&mut self) -> Result<()> {
        let process = servers::controller_manager(&self.sandbox, &self.programs, &self.kubeconfig)?;
        self.controllers = Some(process);
        Ok(())
    }

    pub fn level(&self) -> Level {
        match self.cluster_api {
            Some(_) => Level::Full,
            None => Level::Bare,
        }
    }

    /// Access as an administrator.
    pub fn admin(&self) -> &Access {
        &self.server.admin
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn programs(&self) -> &Kubernetes {
        &self.programs
    }

    /// Applies CRDs and waits until they are served.
    pub async fn install_crds(&self, crds: &[Value]) -> Result<()> {
        let kube = &self.admin().connect("")?;
        try_join_all(crds.iter().map(|crd| async move {
            let mut state = kube.apply(crd).await?;
            while !state.is_true("Established") {
                tokio::time::sleep(Duration::from_millis(250)).await;
                state = kube.get(kind::CRD, crd.name()).await?;
                let names = state.condition("NamesAccepted");
                anyhow::ensure!(names["status"] != "False", "{}: {names}", crd.name());
            }
            Ok(())
        }))
        .await
        .map(drop)
    }

    /// A command for a program that takes the administrator's `KUBECONFIG`.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = self.sandbox.command(program);
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// Runs kubectl with `input` on its standard input, and returns what it printed.
    pub async fn kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        let mut command = self.command(&self.programs.kubectl);
        command.args(args);
        self.sandbox.run(command, input).await.context("kubectl")
    }

    /// Access as a ServiceAccount in the client's namespace.
    pub(crate) async fn access_as(&self, kube: &Kube, account: &str) -> Result<Access> {
        Ok(Access {
            token: kube.token(account).await?,
            ..self.admin().clone()
        })
    }

    /// Makes a ServiceAccount in the client's namespace with the rights in `config/rbac`.
    pub(crate) async fn capve_account(&self, kube: &Kube) -> Result<Access> {
        let namespace = kube.namespace();
        let subjects = json!([{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace}]);
        for object in read_yaml(&programs::repository().join("config/rbac"))? {
            let change = match object.text("/kind") {
                "ClusterRole" => json!({}),
                "ClusterRoleBinding" => json!({
                    "metadata": {"name": format!("{}-{namespace}", object.name())},
                    "subjects": subjects,
                }),
                "Role" => json!({"metadata": {"namespace": namespace}}),
                "RoleBinding" => {
                    json!({"metadata": {"namespace": namespace}, "subjects": subjects})
                }
                _ => continue,
            };
            kube.apply(&merged(object, &change)).await?;
        }
        kube.apply(&kind::SERVICE_ACCOUNT.object(ACCOUNT, json!({})))
            .await?;
        self.access_as(kube, ACCOUNT).await
    }

    /// The finished requests of the capve account in `namespace`, from the audit log.
    pub(crate) fn capve_requests(&self, namespace: &str) -> Result<Vec<KubeRequest>> {
        let user = format!("\"system:serviceaccount:{namespace}:{ACCOUNT}\"");
        let log = std::fs::read(self.sandbox.dir().join(API_SERVER).join("audit.log"))?;
        let log = String::from_utf8_lossy(&log);
        let lines = log.lines().filter(|line| line.contains(&user));
        // The last line may be half written.
        let events = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(events
            .map(|event| KubeRequest {
                verb: event.text("/verb").to_owned(),
                resource: event.text("/objectRef/resource").to_owned(),
                uri: event.text("/requestURI").to_owned(),
                code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
                forbidden: event["annotations"]["authorization.k8s.io/decision"] == "forbid",
            })
            .collect())
    }
}

/// Without Cluster API's managers nothing converts between versions.
fn stored_version_only(mut crd: Value) -> Value {
    if let Some(Value::Array(versions)) = crd.pointer_mut("/spec/versions") {
        versions.retain(|version| version["storage"] == true);
    }
    merged(crd, &json!({"spec": {"conversion": null}}))
}
