//! The real cluster-api-operator installs capve from the release's ConfigMap and example.

use capve_release::{Reference, VERSION, operator};
use capve_sim::{TOKEN_ID, TOKEN_SECRET};
use capve_testbed::isolation::isolated;
use capve_testbed::pki::Authority;
use capve_testbed::{Sandbox, merged, parse_yaml, programs, read_yaml, yaml_stream};
use serde_json::Value;

use super::{DEPLOYMENT, SYSTEM, assert_works, start};
use crate::prelude::*;

/// The operator waits for a ready core provider. This one is a Deployment and nothing else.
fn core_provider() -> Vec<Value> {
    let pod = json!({"metadata": {"labels": {"app": "core"}}, "spec": {"containers": [{"name": "manager", "image": "localhost/none:v1"}]}});
    let spec = json!({"selector": {"matchLabels": {"app": "core"}}, "template": pod});
    let components = [
        kind::NAMESPACE.object("default", json!({})),
        kind::DEPLOYMENT.object("core", json!({"spec": spec})),
    ];
    let metadata = json!({
        "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3",
        "kind": "Metadata",
        "releaseSeries": [{"major": 1, "minor": 14, "contract": "v1beta2"}],
    });
    let map = json!({
        "metadata": {"labels": {"app": "core"}},
        "data": {"metadata": metadata.to_string(), "components": yaml_stream(&components)},
    });
    let provider = json!({
        "apiVersion": "operator.cluster.x-k8s.io/v1alpha2",
        "kind": "CoreProvider",
        "metadata": {"name": "cluster-api"},
        "spec": {"version": "v1.14.2", "fetchConfig": {"selector": {"matchLabels": {"app": "core"}}}},
    });
    vec![kind::CONFIG_MAP.object("v1.14.2", map), provider]
}

#[tokio::test]
#[ignore = "builds cluster-api-operator; run `cargo xtask test install::operator --ignored`"]
async fn the_operator_installs_capve_with_its_own_flags() -> Result<()> {
    let built = programs::operator()?;
    isolated(async {
        let ((bed, sim), sandbox) = (start().await?, Sandbox::new()?);
        bed.install_crds(&read_yaml(&built.join("crds.yaml"))?).await?;
        let serving = Authority::generate()?.issue(&["localhost"])?;
        sandbox.write("tls.crt", serving.certificate)?;
        sandbox.write("tls.key", serving.key)?;
        let mut command = sandbox.command(&built.join("operator"));
        command.env("KUBECONFIG", bed.kubeconfig()).env("GOPROXY", "off");
        command.args(["--webhook-cert-dir=.", "--webhook-port=9444", "--profiler-address=", "--diagnostics-address=0"]);
        let process = sandbox.spawn("operator", &mut command)?;

        bed.kubectl(&["apply", "-f", "-"], &yaml_stream(&core_provider())).await?;
        let kube = bed.admin().connect("default")?;
        let core = process.ready(|| kube.get(kind::DEPLOYMENT, "core")).await?;
        let available = json!([{"type": "Available", "status": "True", "reason": "Stubbed"}]);
        let status = json!({"conditions": available, "observedGeneration": core["metadata"]["generation"]});
        kube.patch_status(kind::DEPLOYMENT, "core", status).await?;

        let components = operator::components(&bed.programs().kubectl, VERSION, &Reference::default())?;
        bed.kubectl(&["apply", "--server-side", "-f", "-"], &components).await?;
        let [variables, provider] = parse_yaml(&operator::provider(VERSION)?)?.try_into().unwrap();
        let values = json!({"stringData": {
            "PROXMOX_URL": sim.url(), "PROXMOX_TOKEN": TOKEN_ID, "PROXMOX_SECRET": TOKEN_SECRET, "PROXMOX_ROOT_CA": sim.ca_pem(),
        }});
        let tuning = json!({"spec": {"manager": {
            "maxConcurrentReconciles": 8,
            "syncPeriod": "10m",
            "profilerAddress": "localhost:6060",
            "metrics": {"bindAddress": ":8080"},
            "controller": {"groupKindConcurrency": {"ProxmoxCluster": 3}},
            "leaderElection": {
                "leaderElect": true, "resourceName": "a", "resourceNamespace": "b", "resourceLock": "leases",
                "leaseDuration": "15s", "renewDeadline": "10s", "retryPeriod": "2s",
            },
        }}});
        let objects = [merged(variables, &values), merged(provider, &tuning)];
        bed.kubectl(&["apply", "-f", "-"], &yaml_stream(&objects)).await?;
        let is_installed = ["wait", "infrastructureprovider/proxmox", "-n", SYSTEM, "--for=condition=ProviderInstalled", "--timeout=5s"];
        process.ready(|| bed.kubectl(&is_installed, "")).await?;

        let kube = assert_works(&bed, &sim).await?;
        let deployment = kube.get(kind::DEPLOYMENT, DEPLOYMENT).await?.to_string();
        assert!(deployment.contains("--max-concurrent-reconciles=8"), "{deployment}");
        let log = bed.webhook_manager()?.process.log();
        assert_eq!(log.matches("has no effect on capve").count(), 5, "{log}");
        Ok(())
    })
    .await
}
