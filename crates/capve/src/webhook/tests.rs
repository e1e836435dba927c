use std::{fs, path::Path};

use capve_api::v1alpha1::{API_VERSION, STORED_API_VERSION};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{task::JoinHandle, time::timeout};

use super::*;

const PATIENCE: Duration = Duration::from_secs(30);

/// A webhook's path, and the API version and kind of its reviews.
type Hook = (&'static str, &'static str, &'static str);
const VALIDATE: Hook = ("/validate", "admission.k8s.io/v1", "AdmissionReview");
const CONVERT: Hook = ("/convert", "apiextensions.k8s.io/v1", "ConversionReview");

/// Writes a new self-signed pair, and returns a client that trusts only that.
fn issue(folder: &Path) -> reqwest::Client {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(folder.join("tls.crt"), issued.cert.pem()).unwrap();
    fs::write(folder.join("tls.key"), issued.signing_key.serialize_pem()).unwrap();
    let root = reqwest::Certificate::from_der(issued.cert.der()).unwrap();
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([root])
        .build()
        .unwrap()
}

struct Server {
    folder: TempDir,
    address: SocketAddr,
    client: reqwest::Client,
    shutdown: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Server {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let client = issue(folder.path());
        let certificate = Certificate::load(folder.path().into(), Tls::default())
            .await
            .unwrap();
        let (handle, shutdown) = (Handle::new(), CancellationToken::new());
        let poll = Duration::from_millis(10);
        let task = tokio::spawn(run(
            ([127, 0, 0, 1], 0).into(),
            certificate,
            poll,
            handle.clone(),
            shutdown.clone(),
        ));
        Self {
            folder,
            address: handle.listening().await.unwrap(),
            client,
            shutdown,
            task,
        }
    }

    async fn post(&self, path: &str, body: &Value) -> reqwest::Result<reqwest::Response> {
        self.client
            .post(format!("https://{}{path}", self.address))
            .json(body)
            .send()
            .await
    }

    async fn review(&self, (path, api_version, kind): Hook, mut request: Value) -> Value {
        request["uid"] = "7".into();
        let review = json!({ "apiVersion": api_version, "kind": kind, "request": request });
        let mut answer: Value = self
            .post(path, &review)
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        assert_eq!(
            [
                &answer["apiVersion"],
                &answer["kind"],
                &answer["response"]["uid"]
            ],
            [api_version, kind, "7"]
        );
        answer["response"].take()
    }

    async fn validate(&self, new: &Value, old: Option<&Value>, dry_run: bool) -> Value {
        let request = json!({
            "kind": { "group": capve_api::names::GROUP, "version": "v1alpha2", "kind": new["kind"] },
            "resource": { "group": capve_api::names::GROUP, "version": "v1alpha2", "resource": "any" },
            "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
            "userInfo": {},
            "object": new,
            "oldObject": old,
            "dryRun": dry_run,
        });
        self.review(VALIDATE, request).await
    }

    async fn allows(&self, new: &Value, old: Option<&Value>) -> bool {
        self.validate(new, old, false).await["allowed"] == true
    }

    async fn convert(&self, objects: Value, to: &str) -> Value {
        let request = json!({ "desiredAPIVersion": to, "objects": objects });
        self.review(CONVERT, request).await
    }
}

fn object(kind: &str, spec: Value) -> Value {
    json!({ "apiVersion": STORED_API_VERSION, "kind": kind, "metadata": { "name": "a" }, "spec": spec })
}

#[tokio::test]
async fn every_fault_is_reported_with_its_field() {
    let server = Server::start().await;
    let spec = json!({ "abandonAfter": "soon", "dnsServers": ["dns.example.com"] });
    let response = server
        .validate(&object("ProxmoxCluster", spec), None, false)
        .await;
    assert_eq!(response["allowed"], false);
    let causes = &response["status"]["details"]["causes"];
    assert_eq!(
        [&causes[0]["field"], &causes[1]["field"]],
        ["spec.abandonAfter", "spec.dnsServers[0]"]
    );
    assert!(
        response["status"]["message"]
            .as_str()
            .unwrap()
            .contains("spec.dnsServers[0]: ")
    );
}

#[tokio::test]
async fn a_sound_object_of_each_kind_is_allowed_unchanged() {
    let server = Server::start().await;
    for (kind, spec) in [
        ("ProxmoxCluster", json!({})),
        ("ProxmoxMachine", json!({ "templateID": 9000 })),
    ] {
        let template = object(
            &format!("{kind}Template"),
            json!({ "template": { "spec": spec } }),
        );
        for object in [object(kind, spec), template] {
            let response = server.validate(&object, None, false).await;
            assert_eq!(
                (&response["allowed"], response.get("patch")),
                (&json!(true), None),
                "{object}"
            );
        }
    }
}

#[tokio::test]
async fn a_finalizer_can_always_be_removed() {
    let server = Server::start().await;
    let unreadable = object("ProxmoxMachine", json!({ "numCores": -1 }));
    assert!(!server.allows(&unreadable, None).await);

    let mut old = unreadable.clone();
    old["metadata"]["finalizers"] = json!(["example.com/a"]);
    assert!(server.allows(&unreadable, Some(&old)).await);

    let rewritten = object("ProxmoxMachine", json!({ "numCores": -2 }));
    assert!(!server.allows(&rewritten, Some(&old)).await);
    old["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert!(server.allows(&rewritten, Some(&old)).await);
}

#[tokio::test]
async fn a_topology_dry_run_passes_immutability() {
    let server = Server::start().await;
    let template = |id| {
        object(
            "ProxmoxMachineTemplate",
            json!({ "template": { "spec": { "templateID": id } } }),
        )
    };
    let (old, mut new) = (template(100), template(101));
    new["metadata"]["annotations"] = json!({ capve_api::capi::TOPOLOGY_DRY_RUN_ANNOTATION: "" });
    assert!(!server.allows(&new, Some(&old)).await);
    assert_eq!(
        server.validate(&new, Some(&old), true).await["allowed"],
        true
    );
}

#[tokio::test]
async fn a_change_that_cannot_reach_the_vm_gets_a_warning() {
    let server = Server::start().await;
    let mut old = object("ProxmoxMachine", json!({ "templateID": 9000 }));
    old["status"] = json!({ "initialization": { "provisioned": true } });
    let mut new = old.clone();
    new["spec"]["numCores"] = 8.into();
    let response = server.validate(&new, Some(&old), false).await;
    assert_eq!(response["allowed"], true);
    assert!(
        response["warnings"][0]
            .as_str()
            .unwrap()
            .starts_with("spec.numCores: ")
    );
}

#[tokio::test]
async fn a_long_list_of_mixed_versions_is_converted() {
    let server = Server::start().await;
    let description = "x".repeat(8000);
    let new = object(
        "ProxmoxMachine",
        json!({ "description": description, "network": { "networkDevices": [{ "name": "net0" }] } }),
    );
    let mut old = object(
        "ProxmoxMachine",
        json!({ "description": description, "network": { "default": {} } }),
    );
    old["apiVersion"] = API_VERSION.into();

    let mixed = [&old, &new]
        .into_iter()
        .cycle()
        .take(300)
        .cloned()
        .collect();
    let response = server.convert(mixed, STORED_API_VERSION).await;
    assert_eq!(response["result"]["status"], "Success");
    assert!(response["convertedObjects"] == json!(vec![&new; 300]));
}

#[tokio::test]
async fn what_cannot_be_understood_is_refused() {
    let server = Server::start().await;
    let other = object("Other", json!({}));
    assert!(!server.allows(&other, None).await);
    assert_eq!(
        server.convert(json!([other]), API_VERSION).await["result"]["status"],
        "Failure"
    );
    for path in ["/validate", "/convert"] {
        assert!(
            server
                .post(path, &json!("no review"))
                .await
                .unwrap()
                .status()
                .is_client_error()
        );
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_served_without_a_restart() {
    let mut server = Server::start().await;
    server.client = issue(server.folder.path());
    let trusted = async { while server.post("/validate", &json!({})).await.is_err() {} };
    timeout(PATIENCE, trusted).await.unwrap();
}

#[tokio::test]
async fn a_half_renewed_pair_does_not_replace_the_one_that_works() {
    let (folder, renewed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    issue(folder.path());
    issue(renewed.path());
    let renew = |file| fs::copy(renewed.path().join(file), folder.path().join(file)).unwrap();
    let mut certificate = Certificate::load(folder.path().into(), Tls::default())
        .await
        .unwrap();
    let (config, first) = (certificate.config(), certificate.config().get_inner());
    let serves_first = || std::sync::Arc::ptr_eq(&first, &config.get_inner());

    renew("tls.crt");
    assert!(certificate.reload().await.is_err() && serves_first());
    renew("tls.key");
    assert!(certificate.reload().await.is_ok() && !serves_first());
}

#[tokio::test]
async fn a_missing_certificate_names_the_flag() {
    let folder = tempfile::tempdir().unwrap();
    let error = serve(
        ([127, 0, 0, 1], 0).into(),
        folder.path().into(),
        CancellationToken::new(),
    )
    .await
    .unwrap_err();
    assert!(error.to_string().contains("--webhook-cert-dir"), "{error}");
}

#[tokio::test]
async fn shutdown_ends_the_server_despite_an_open_connection() {
    let server = Server::start().await;
    assert!(
        server
            .allows(&object("ProxmoxCluster", json!({})), None)
            .await
    );
    server.shutdown.cancel();
    timeout(PATIENCE, server.task)
        .await
        .unwrap()
        .unwrap()
        .unwrap();
}
