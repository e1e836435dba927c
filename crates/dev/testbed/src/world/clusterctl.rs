//! What a user does with clusterctl, at the full level.

use anyhow::Result;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::World;
use crate::object::{CLUSTER_LABEL, kind, parse_yaml, yaml_stream};
use crate::pki::Authority;

/// `clusterctl generate cluster NAME | kubectl apply -f -`, which awaiting it runs.
#[must_use = "await it to create the cluster"]
pub struct NewCluster<'a> {
    world: &'a World,
    name: &'a str,
    args: Vec<&'a str>,
    variables: Vec<(&'a str, &'a str)>,
    external_etcd: bool,
    change: Option<fn(&mut Value)>,
}

impl<'a> NewCluster<'a> {
    pub fn arg(mut self, arg: &'a str) -> Self {
        self.args.push(arg);
        self
    }

    /// Overrides a variable of the sample `clusterctl.yaml`.
    pub fn variable(mut self, name: &'a str, value: &'a str) -> Self {
        self.variables.push((name, value));
        self
    }

    /// Lets the control plane scale and roll. It then asks nothing of etcd or of a kubelet,
    /// which simulated guests do not run.
    pub fn external_etcd(mut self) -> Self {
        self.external_etcd = true;
        self
    }

    /// Changes each generated object, as a user's editor would.
    pub fn edited(mut self, change: fn(&mut Value)) -> Self {
        self.change = Some(change);
        self
    }

    /// What clusterctl prints, with the edits.
    pub async fn manifest(&self) -> Result<String> {
        let namespace = self.world.kube.namespace();
        let generate = ["generate", "cluster", self.name, "-n", namespace];
        let args = [&generate, self.args.as_slice()].concat();
        let manifest = self.world.bed.clusterctl(&args, &self.variables).await?;
        let Some(change) = self.change else {
            return Ok(manifest);
        };
        let mut objects = parse_yaml(&manifest)?;
        objects.iter_mut().for_each(change);
        Ok(yaml_stream(&objects))
    }

    async fn apply(self) -> Result<()> {
        let mut manifest = self.manifest().await?;
        if self.external_etcd {
            for secret in etcd_secrets(self.name)? {
                self.world.kube.create(&secret).await?;
            }
            let mut objects = parse_yaml(&manifest)?;
            for object in &mut objects {
                if object["kind"] == kind::CONTROL_PLANE.name {
                    json_patch::merge(object, &external_etcd());
                } else if object["kind"] == "KubeadmControlPlaneTemplate" {
                    json_patch::merge(object, &json!({"spec": {"template": external_etcd()}}));
                }
            }
            manifest = yaml_stream(&objects);
        }
        let bed = &self.world.bed;
        bed.kubectl(&["apply", "-f", "-"], &manifest).await?;
        Ok(())
    }
}

impl<'a> IntoFuture for NewCluster<'a> {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'a, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.apply())
    }
}

fn external_etcd() -> Value {
    json!({"spec": {
        "machineTemplate": {"metadata": {"annotations": {
            "machine.cluster.x-k8s.io/certificates-expiry": "2100-01-01T00:00:00Z",
        }}},
        "kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": {
            "endpoints": ["https://127.0.0.1:2379"],
            "caFile": "/etc/kubernetes/pki/etcd/ca.crt",
            "certFile": "/etc/kubernetes/pki/apiserver-etcd-client.crt",
            "keyFile": "/etc/kubernetes/pki/apiserver-etcd-client.key",
        }}}},
    }})
}

fn etcd_secrets(cluster: &str) -> Result<[Value; 2]> {
    let authority = Authority::generate()?;
    let client = authority.issue(&["etcd-client"])?;
    let secret = |purpose: &str, data: Value| {
        let labels = json!({CLUSTER_LABEL: cluster, "clusterctl.cluster.x-k8s.io/move": ""});
        let body = json!({"metadata": {"labels": labels}, "stringData": data});
        kind::SECRET.object(&format!("{cluster}-{purpose}"), body)
    };
    Ok([
        secret("etcd", json!({"tls.crt": authority.certificate()})),
        secret(
            "apiserver-etcd-client",
            json!({"tls.crt": client.certificate, "tls.key": client.key}),
        ),
    ])
}

impl World {
    /// Describes a cluster from the default template. Await the result to create it.
    pub fn generate_cluster<'a>(&'a self, name: &'a str) -> NewCluster<'a> {
        NewCluster {
            world: self,
            name,
            args: Vec::new(),
            variables: Vec::new(),
            external_etcd: false,
            change: None,
        }
    }

    /// `clusterctl move` to a world of the same namespace on another bed.
    pub async fn move_to(&self, target: &World) -> Result<()> {
        let kubeconfig = format!("--to-kubeconfig={}", target.bed.kubeconfig().display());
        let args = ["move", "-n", self.kube.namespace(), &kubeconfig];
        self.bed.clusterctl(&args, &[]).await.map(drop)
    }
}
