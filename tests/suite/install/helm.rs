//! The Helm chart, under the real helm.

use std::collections::BTreeMap;
use std::path::PathBuf;

use capve_release::{Reference, chart, repository};
use capve_sim::{TOKEN_ID, TOKEN_SECRET};
use capve_testbed::isolation::isolated;
use capve_testbed::programs::{self, Kubernetes};
use capve_testbed::{Sandbox, merged, parse_yaml, pki::Authority};
use serde_json::Value;

use super::{DEPLOYMENT, SYSTEM, assert_works, start};
use crate::prelude::*;

const CERTIFICATE: &str = "capve-webhook-chart-cert";

/// Objects by `kind/name`.
type Objects = BTreeMap<String, Value>;

pub struct Helm {
    program: PathBuf,
    sandbox: Sandbox,
}

impl Helm {
    pub fn with_chart() -> Result<Self> {
        let helm = Self {
            program: programs::tool("helm", "kubernetes-helm=4.2.0")?,
            sandbox: Sandbox::new()?,
        };
        helm.package("0.11.0", &Reference::default())?;
        Ok(helm)
    }

    fn package(&self, version: &str, image: &Reference) -> Result<()> {
        let packed = chart::pack(&Kubernetes::kubectl()?, version, image)?;
        self.sandbox.write("capve.tgz", packed).map(drop)
    }

    async fn run(&self, bed: Option<&Bed>, args: &[&str], values: &Value) -> Result<String> {
        let mut command = self.sandbox.command(&self.program);
        let nowhere = self.sandbox.dir().join("no-kubeconfig");
        command
            .env("KUBECONFIG", bed.map_or(&*nowhere, Bed::kubeconfig))
            .args(args);
        command.args((!values.is_null()).then_some("--values=-"));
        self.sandbox.run(command, &values.to_string()).await
    }

    pub async fn template(&self, namespace: &str, values: Value) -> Result<Objects> {
        let args = ["template", "capve", "capve.tgz", "--namespace", namespace];
        by_name(&self.run(None, &args, &values).await?)
    }
}

fn by_name(yaml: &str) -> Result<Objects> {
    let named = |object: Value| {
        (
            format!("{}/{}", object.text("/kind"), object.name()),
            object,
        )
    };
    Ok(parse_yaml(yaml)?.into_iter().map(named).collect())
}

#[tokio::test]
async fn by_default_the_chart_gives_what_clusterctl_installs() -> Result<()> {
    let helm = Helm::with_chart()?;
    helm.run(None, &["lint", "--strict", "capve.tgz"], &Value::Null)
        .await?;
    let mut rendered = helm.template(SYSTEM, json!({})).await?;

    let components = repository::components(&Kubernetes::kubectl()?, &Reference::default())?;
    let variable = regex::Regex::new(r"\$\{\w+(?::=([^}]*)|/[^}]*)\}")?;
    let mut components = by_name(&variable.replace_all(&components, "$1"))?;
    // Helm makes the one, and the other only if it is given credentials.
    for name in [
        "Namespace/capve-system",
        "Secret/capmox-manager-credentials",
    ] {
        assert!(components.remove(name).is_some());
    }
    let added = json!({"metadata": {
        "labels": {"clusterctl.cluster.x-k8s.io": ""},
        "annotations": {
            "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
            "helm.sh/resource-policy": "keep",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        },
    }});
    for (name, mut object) in components {
        if object["kind"] == kind::CRD.name {
            object = merged(object, &added);
        }
        assert!(rendered.remove(&name) == Some(object), "{name} differs");
    }
    assert!(rendered.is_empty(), "{:?}", rendered.keys());
    Ok(())
}

#[tokio::test]
async fn each_value_reaches_its_object_and_a_wrong_one_is_refused() -> Result<()> {
    let (helm, authority) = (Helm::with_chart()?, Authority::generate()?);
    let values = json!({
        "image": {"repository": "registry.example.com/capve", "tag": "1.10", "pullSecrets": ["pull"]},
        "replicas": 2,
        "resources": {"limits": {"memory": "256Mi"}},
        "extraArgs": ["--require-identity"],
        "credentials": {"existingSecret": "pve"},
        "rootCA": authority.certificate(),
        "webhooks": {"existingSecret": "serving", "caBundle": authority.certificate()},
        "metrics": {"serviceMonitor": true, "labels": {"release": "prometheus"}},
        "alerts": {"enabled": true},
        "dashboard": {"enabled": true},
    });
    let objects = helm.template("infra", values).await?;
    let text = json!(objects).to_string();
    assert!(!text.contains(SYSTEM) && !text.contains("cert-manager.io"));
    assert_eq!(text.matches("caBundle").count(), 5);
    let deployment = &objects[&format!("Deployment/{DEPLOYMENT}")]["spec"];
    let (pod, manager) = (
        &deployment["template"]["spec"],
        &deployment["template"]["spec"]["containers"][0],
    );
    assert_eq!(deployment["replicas"], 2);
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "pull"}]));
    assert_eq!(pod["volumes"][0]["secret"]["secretName"], "serving");
    assert_eq!(manager["image"], "registry.example.com/capve:1.10");
    assert_eq!(manager["resources"], json!({"limits": {"memory": "256Mi"}}));
    let last = [
        json!("--credentials-secret=pve"),
        json!("--require-identity"),
    ];
    assert!(manager.items("/args").ends_with(&last));
    for name in ["ServiceMonitor/capve", "PrometheusRule/capve"] {
        assert_eq!(objects[name]["metadata"]["labels"]["release"], "prometheus");
    }
    let dashboard = std::fs::read_to_string("../config/prometheus/dashboard.json")?;
    assert_eq!(
        objects["ConfigMap/capve-dashboard"]["data"]["capve.json"],
        dashboard
    );
    assert_eq!(
        objects["ClusterRoleBinding/capve-metrics-reader"]["subjects"][0]["namespace"],
        "infra"
    );

    for (values, words) in [
        (json!({"replica": 2}), "replica"),
        (json!({"replicas": "two"}), "replicas"),
        (json!({"rootCA": "pve-root-ca.pem"}), "rootCA"),
        (
            json!({"credentials": {"url": "pve1"}}),
            "credentials.token is missing",
        ),
        (
            json!({"credentials": {"url": "pve1", "existingSecret": "pve"}}),
            "remove one of them",
        ),
        (
            json!({"webhooks": {"existingSecret": "serving"}}),
            "set both",
        ),
    ] {
        let refusal = helm.template(SYSTEM, values).await.unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn helm_installs_upgrades_and_leaves_the_crds() -> Result<()> {
    let helm = Helm::with_chart()?;
    isolated(async {
        let (bed, sim) = start().await?;
        let deploy = async |values: Value| {
            let args = [
                "upgrade",
                "--install",
                "capve",
                "capve.tgz",
                "-n",
                SYSTEM,
                "--create-namespace",
            ];
            let values = merged(json!({"rootCA": sim.ca_pem()}), &values);
            helm.run(Some(&bed), &args, &values).await?;
            assert_works(&bed, &sim).await
        };
        let credentials = json!({"url": sim.url(), "token": TOKEN_ID, "secret": TOKEN_SECRET});
        let alone = json!({"certManager": false});
        let kube = deploy(json!({"credentials": credentials, "webhooks": alone})).await?;
        let certificate = kube.secret(CERTIFICATE, "tls.crt").await?;

        let image = "registry.example.com/capve:next";
        helm.package("0.11.1", &image.parse()?)?;
        kube.create(&kind::SECRET.object("pve", json!({"stringData": credentials})))
            .await?;
        let existing = json!({"existingSecret": "pve"});
        deploy(json!({"credentials": existing, "webhooks": alone})).await?;
        let deployment = kube.get(kind::DEPLOYMENT, DEPLOYMENT).await?;
        assert_eq!(
            deployment.text("/spec/template/spec/containers/0/image"),
            image
        );
        assert_eq!(kube.secret(CERTIFICATE, "tls.crt").await?, certificate);

        deploy(json!({"credentials": existing})).await?;
        bed.kubectl(&["get", "certificate/capve-serving-cert", "-n", SYSTEM], "")
            .await?;

        helm.run(
            Some(&bed),
            &["uninstall", "capve", "-n", SYSTEM],
            &Value::Null,
        )
        .await?;
        assert!(kube.find(kind::DEPLOYMENT, DEPLOYMENT).await?.is_none());
        assert!(!kube.get(kind::PROXMOX_CLUSTER, "kept").await?.is_deleting());
        Ok(())
    })
    .await
}
