//! The manager as a process: its Lease, its logs and its metrics.

use capve_testbed::{Port, Setup, programs, read_yaml};
use reqwest::StatusCode;
use serde_json::Value;

use crate::prelude::*;

const LEASE: &str = "controller-leader-elect-capmox";

fn electing(lease_duration: &str) -> Setup {
    World::setup()
        .flag("leader-elect", "true")
        .flag("leader-elect-lease-duration", lease_duration)
        .flag("leader-elect-renew-deadline", "5s")
        .flag("leader-elect-retry-period", "250ms")
}

async fn led_by(world: &World, manager: &str) -> Result<()> {
    let holds = |lease: &Value| lease.text("/spec/holderIdentity").starts_with(manager);
    world
        .until(kind::LEASE, LEASE, &format!("is held by {manager}"), holds)
        .await
        .map(drop)
}

async fn scrape(url: &str, token: Option<&str>) -> Result<(StatusCode, String)> {
    // The manager's certificate is of its own making.
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()?;
    let request = token
        .into_iter()
        .fold(client.get(url), reqwest::RequestBuilder::bearer_auth);
    let reply = request.send().await?;
    Ok((reply.status(), reply.text().await?))
}

#[tokio::test]
async fn a_standby_does_nothing_and_takes_over_at_once_from_a_leader_that_stops() -> Result<()> {
    let world = electing("1h").start().await?;
    world.cluster_ready(CLUSTER).await?;
    let leader = world.manager()?;
    // The leader renews what it last wrote, so only the standby reads the Lease.
    let reads = || {
        let mut requests = world.kube_requests()?;
        requests.retain(|request| request.verb == "get" && request.resource == "leases");
        anyhow::Ok(requests.len())
    };
    let before = reads()?;
    let standby = world.start_manager().await?;
    let tried = || async { Ok((reads()? >= before + 4).then_some(())) };
    world
        .eventually("the standby has tried four times", tried)
        .await?;
    standby.probe("/healthz").await?;
    assert!(!standby.process.log().contains("controllers are running"));

    assert!(leader.terminate().await?.success());
    led_by(&world, "capve-2").await?;
    world.delete_cluster(CLUSTER).await?;
    world.assert_permitted().await
}

#[tokio::test]
async fn a_leader_frozen_past_its_term_exits_without_acting() -> Result<()> {
    let world = electing("6s").start().await?;
    world.cluster_ready(CLUSTER).await?;
    let frozen = world.manager()?;
    frozen.freeze()?;
    let successor = world.start_manager().await?;
    led_by(&world, "capve-2").await?;
    successor.kill();

    let unserved = world.cluster("second", json!({})).await?;
    frozen.thaw()?;
    assert!(!frozen.ended().await?.success());
    assert!(frozen.process.log().contains("lost the Lease"));
    assert_eq!(
        world.kube.get(kind::PROXMOX_CLUSTER, "second").await?,
        unserved
    );
    led_by(&world, "capve-2").await
}

#[tokio::test]
async fn each_json_log_line_is_an_object() -> Result<()> {
    let world = World::setup()
        .flag("logging-format", "json")
        .start()
        .await?;
    world.cluster_ready(CLUSTER).await?;
    world.manager()?.terminate().await?;
    let lines: Vec<Value> = world
        .logs()
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    assert!(
        lines
            .iter()
            .any(|line| line["message"] == "stopping" && line["level"] == "INFO")
    );
    Ok(())
}

#[tokio::test]
async fn metrics_follow_a_machine_and_hold_all_that_the_alerts_and_the_dashboard_use() -> Result<()>
{
    let port = Port::claim()?;
    let setup = World::setup().flag("diagnostics-address", &*format!("127.0.0.1:{port}"));
    let world = setup.flag("insecure-diagnostics", "true").start().await?;
    world.sim.inject(
        capve_sim::Rule::on(
            "POST",
            "/nodes/{node}/qemu/{vmid}/clone",
            capve_sim::Fault::DropAfter,
        )
        .nth(1),
    )?;
    world.machine("a").await?;
    let host = world.provisioned("a").await?["status"]["proxmoxNode"].take();
    let image = json!({"clusterName": CLUSTER, "url": "https://images.example/none.qcow2", "checksum": "0".repeat(64), "storage": "ceph"});
    (world
        .kube
        .create(&kind::PROXMOX_IMAGE.object("broken", json!({"spec": image}))))
    .await?;

    let url = format!("http://127.0.0.1:{port}/metrics");
    let look = || async {
        let (_, text) = scrape(&url, None).await?;
        let parts = [
            "\ncapve_machine_provision_seconds_count 1\n",
            r#"image="broken",reason="DownloadFailed"} 1"#,
            "\ncapve_orphaned_vms{",
        ];
        Ok(parts.iter().all(|part| text.contains(part)).then_some(text))
    };
    let text = world.eventually("the machine is counted", look).await?;
    let namespace = world.kube.namespace();
    for series in [
        "capve_leader 1\n",
        &format!(
            r#"capve_machines{{cluster_namespace="{namespace}",cluster_name="test",site="sim",host={host},reason="Ready"}} 1"#
        ),
        "capve_machine_step_seconds_count{step=",
        "capve_queue_depth{controller=\"proxmoxcluster\"}",
        &format!(
            r#"capve_free_addresses{{cluster_namespace="{namespace}",proxmox_cluster="test",zone="default",family="IPv4"}} 40"#
        ),
    ] {
        assert!(text.contains(series), "{series} is not in {text}");
    }
    let alerts = include_str!("../../config/prometheus/alerts.yaml");
    let dashboard = include_str!("../../config/prometheus/dashboard.json");
    assert!(
        !serde_json::from_str::<serde_json::Value>(dashboard)?
            .items("/panels")
            .is_empty()
    );
    let words =
        [alerts, dashboard].map(|file| file.split(|c: char| !c.is_ascii_lowercase() && c != '_'));
    for metric in words
        .into_iter()
        .flatten()
        .filter(|word| word.starts_with("capve_"))
    {
        assert!(
            ["{", " "]
                .iter()
                .any(|end| text.contains(&format!("\n{metric}{end}"))),
            "{metric} is not in {text}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn metrics_are_only_for_those_whom_kubernetes_allows() -> Result<()> {
    let port = Port::claim()?;
    let world = World::setup()
        .flag("diagnostics-address", &*format!("127.0.0.1:{port}"))
        .start()
        .await?;
    let url = format!("https://127.0.0.1:{port}/metrics");
    let look = || async { Ok(scrape(&url, None).await.ok()) };
    assert_eq!(
        world.eventually("the endpoint answers", look).await?.0,
        StatusCode::UNAUTHORIZED
    );
    assert_eq!(
        scrape(&url, Some("mistyped")).await?.0,
        StatusCode::UNAUTHORIZED
    );

    world
        .kube
        .create(&kind::SERVICE_ACCOUNT.object("scraper", json!({})))
        .await?;
    let token = world.kube.token("scraper").await?;
    assert_eq!(scrape(&url, Some(&token)).await?.0, StatusCode::FORBIDDEN);

    let namespace = world.kube.namespace();
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": format!("scraper-{namespace}")},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "capve-metrics-reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "scraper", "namespace": namespace}],
    });
    world.kube.create(&binding).await?;
    let look = || async {
        Ok(scrape(&url, Some(&token))
            .await?
            .1
            .contains("capve_leader")
            .then_some(()))
    };
    world.eventually("the scraper is let in", look).await?;
    world.assert_permitted().await
}

#[tokio::test]
async fn an_object_that_cannot_be_read_is_reported_and_stops_nothing_else() -> Result<()> {
    let world = World::setup().replicas(0).start().await?;
    // Kubernetes takes this for a time. It lies past the end of capve's calendar.
    let condition = json!({"type": "Other", "status": "True", "reason": "Other", "message": "", "lastTransitionTime": "9999-12-31T23:59:59Z"});
    world
        .kube
        .patch_status(
            kind::PROXMOX_CLUSTER,
            CLUSTER,
            json!({"conditions": [condition]}),
        )
        .await?;
    world.start_manager().await?;
    world.cluster("second", json!({})).await?;
    world.cluster_ready("second").await?;
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| {
            event["reason"] == "Malformed" && event["involvedObject"]["name"] == CLUSTER
        }))
    };
    world.eventually("it is reported", look).await?;

    world
        .kube
        .patch_status(kind::PROXMOX_CLUSTER, CLUSTER, Value::Null)
        .await?;
    world.cluster_ready(CLUSTER).await.map(drop)
}

#[tokio::test]
async fn the_shipped_pod_meets_the_restricted_profile() -> Result<()> {
    let world = World::setup().replicas(0).no_cluster().start().await?;
    let shipped = read_yaml(&programs::repository().join("config/manager"))?;
    let of_kind = |kind: &str| {
        shipped
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    };
    let labels = &of_kind("Namespace")["metadata"]["labels"];
    world
        .kube
        .patch(
            kind::NAMESPACE,
            world.kube.namespace(),
            json!({"metadata": {"labels": labels}}),
        )
        .await?;

    let mut pod = kind::POD.object("manager", of_kind("Deployment")["spec"]["template"].clone());
    world.kube.create(&pod).await?;
    pod["metadata"]["name"] = "unconfined".into();
    pod["spec"]["securityContext"] = Value::Null;
    let refusal = world.kube.create(&pod).await.unwrap_err();
    assert!(
        format!("{refusal:#}").contains("violates PodSecurity"),
        "{refusal:#}"
    );
    Ok(())
}

#[tokio::test]
async fn a_missing_crd_is_named_by_the_readiness_probe_until_it_is_installed() -> Result<()> {
    const CRD: &str = "proxmoximages.infrastructure.cluster.x-k8s.io";
    let bed = Bed::start().await?;
    let world = World::setup().on(&bed).replicas(0).start().await?;
    let spec = world.kube.get(kind::CRD, CRD).await?["spec"].take();
    world.kube.delete(kind::CRD, CRD).await?;
    world.gone(kind::CRD, CRD).await?;

    let mut command = world.capve();
    command.args([
        "manager",
        "--enable-webhooks=false",
        "--diagnostics-address=0",
    ]);
    command.env("PROXMOX_ROOT_CA", world.sim.ca_pem());
    let manager = capve_testbed::Manager::spawn(&world.sandbox, "capve", command)?;
    let look = || async {
        let refusal = manager.probe("/readyz").await.err();
        Ok(refusal.filter(|why| why.to_string().contains("does not serve proxmoximages")))
    };
    world.eventually("the probe names the kind", look).await?;
    manager.probe("/healthz").await?;

    let crd = kind::CRD.object(CRD, json!({"spec": spec}));
    bed.install_crds(&[crd]).await?;
    world.cluster_ready(CLUSTER).await?;
    manager.probe("/readyz").await
}

#[tokio::test]
async fn the_tls_flags_decide_what_a_client_can_agree_on() -> Result<()> {
    let port = capve_testbed::Port::claim()?;
    let address = format!("127.0.0.1:{port}");
    let openssl = capve_testbed::programs::require("openssl", "install it")?;
    let (aes, chacha) = (
        "-tls1_2 -cipher ECDHE+AESGCM",
        "-tls1_2 -cipher ECDHE+CHACHA20",
    );
    for (flag, value, accepted, refused) in [
        ("tls-min-version", "VersionTLS13", "-tls1_3", "-tls1_2"),
        (
            "tls-cipher-suites",
            "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
            chacha,
            aes,
        ),
        (
            "tls-curve-preferences",
            "23",
            "-tls1_3 -groups P-256",
            "-tls1_3 -groups X25519",
        ),
    ] {
        let setup = World::setup()
            .no_cluster()
            .flag("diagnostics-address", &*address);
        let world = setup
            .flag(flag, value)
            .flag("sync-period", "10m")
            .start()
            .await?;
        let connect = async |offer: &str| {
            let mut command = world.sandbox.command(&openssl);
            command
                .args(["s_client", "-connect", &address])
                .args(offer.split(' '));
            world.sandbox.run(command, "").await
        };
        world.manager()?.process.ready(|| connect(accepted)).await?;
        assert!(connect(refused).await.is_err(), "--{flag} let {refused} in");
        assert!(world.logs().contains("--sync-period has no effect"));
    }
    Ok(())
}
