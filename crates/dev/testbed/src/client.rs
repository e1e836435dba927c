//! A Kubernetes client for JSON objects, bound to one namespace.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::object::{Kind, Object, kind};

const CLUSTER_SCOPED: [&str; 12] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "ExtensionConfig",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "ProxmoxHostMaintenance",
    "ProxmoxIdentity",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];
const JSON: &str = "application/json";
const MERGE: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// How to reach an API server as one user.
#[derive(Clone)]
pub struct Access {
    pub address: SocketAddr,
    /// The certificate authority, in PEM.
    pub authority: String,
    pub token: String,
}

impl Access {
    pub fn kubeconfig(&self, namespace: &str) -> String {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "bed",
            "clusters": [{"name": "bed", "cluster": {
                "server": format!("https://{}", self.address),
                "certificate-authority-data": BASE64_STANDARD.encode(&self.authority),
            }}],
            "users": [{"name": "bed", "user": {"token": self.token}}],
            "contexts": [{"name": "bed", "context": {
                "cluster": "bed", "user": "bed", "namespace": namespace,
            }}],
        })
        .to_string()
    }

    /// A client, which works for as long as the current Tokio runtime does.
    pub fn connect(&self, namespace: &str) -> Result<Kube> {
        let mut config = kube::Config::new(format!("https://{}", self.address).parse()?);
        let authority = CertificateDer::from_pem_slice(self.authority.as_bytes())?;
        config.root_cert = Some(vec![authority.to_vec()]);
        config.auth_info.token = Some(self.token.clone().into());
        Ok(Kube {
            client: config.try_into()?,
            namespace: namespace.to_owned(),
        })
    }
}

/// Reads and writes objects in one namespace. The empty namespace lists all of them.
#[derive(Clone)]
pub struct Kube {
    client: kube::Client,
    namespace: String,
}

impl Kube {
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self {
            client: self.client.clone(),
            namespace: namespace.to_owned(),
        }
    }

    /// The underlying client, for typed requests.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub async fn find(&self, kind: Kind, name: &str) -> Result<Option<Value>> {
        unless_absent(self.get(kind, name).await)
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        ensure!(!name.is_empty(), "the name of the {kind} is empty");
        let path = self.path(kind, name);
        self.send(Method::GET, &path, JSON, None).await
    }

    pub async fn list(&self, kind: Kind) -> Result<Vec<Value>> {
        let path = collection(kind.api_version, kind.name, &self.namespace);
        let list = self.send(Method::GET, &path, JSON, None).await?;
        Ok(list.items("/items").to_vec())
    }

    /// Creates an object. Unknown fields are an error, as they are with kubectl.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        let path = format!("{}?fieldValidation=Strict", self.collection_of(object));
        self.send(Method::POST, &path, JSON, Some(object)).await
    }

    /// Asks whether an object could be created, and stores nothing.
    pub async fn dry_run(&self, object: &Value) -> Result<Value> {
        let path = format!("{}?dryRun=All", self.collection_of(object));
        self.send(Method::POST, &path, JSON, Some(object)).await
    }

    /// Creates or updates an object by server-side apply.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let (collection, name) = (self.collection_of(object), object.name());
        let path = format!("{collection}/{name}?fieldManager=testbed&force=true");
        self.send(Method::PATCH, &path, APPLY, Some(object)).await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, kind: Kind, name: &str, patch: Value) -> Result<Value> {
        let path = format!("{}?fieldValidation=Strict", self.path(kind, name));
        self.send(Method::PATCH, &path, MERGE, Some(&patch)).await
    }

    /// Merges `status` into the object's status; `null` erases it.
    pub async fn patch_status(&self, kind: Kind, name: &str, status: Value) -> Result<Value> {
        self.patch(kind, &format!("{name}/status"), json!({"status": status}))
            .await
    }

    /// Asks for an object's deletion, if it exists, and does not wait.
    pub async fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        let path = self.path(kind, name);
        unless_absent(self.send(Method::DELETE, &path, JSON, None).await).map(drop)
    }

    /// One value of a Secret.
    pub async fn secret(&self, name: &str, key: &str) -> Result<String> {
        let secret = self.get(kind::SECRET, name).await?;
        let value = secret["data"][key].as_str();
        let value = value.with_context(|| format!("Secret {name} has no key {key}"))?;
        Ok(String::from_utf8(BASE64_STANDARD.decode(value)?)?)
    }

    /// A token of a ServiceAccount, good for a week.
    pub async fn token(&self, account: &str) -> Result<String> {
        let path = format!("{}/token", self.path(kind::SERVICE_ACCOUNT, account));
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        let reply = self.send(Method::POST, &path, JSON, Some(&request)).await?;
        Ok(reply.text("/status/token").to_owned())
    }

    /// The body of any `GET`.
    pub async fn raw(&self, path: &str) -> Result<String> {
        let request = http::Request::get(path).body(Vec::new())?;
        Ok(self.client.request_text(request).await?)
    }

    /// An API for watching a kind in the namespace.
    pub fn dynamic(&self, kind: Kind) -> (kube::Api<DynamicObject>, ApiResource) {
        let resource = resource(kind.api_version, kind.name);
        let api = kube::Api::namespaced_with(self.client(), &self.namespace, &resource);
        (api, resource)
    }

    fn path(&self, kind: Kind, name: &str) -> String {
        let collection = collection(kind.api_version, kind.name, &self.namespace);
        format!("{collection}/{name}")
    }

    fn collection_of(&self, object: &Value) -> String {
        let namespace = object["metadata"]["namespace"].as_str();
        let namespace = namespace.unwrap_or(&self.namespace);
        collection(object.text("/apiVersion"), object.text("/kind"), namespace)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let request = http::Request::builder()
            .method(&method)
            .uri(path)
            .header(http::header::CONTENT_TYPE, content_type)
            .body(body.map(Value::to_string).unwrap_or_default().into_bytes())?;
        match self.client.request(request).await {
            Ok(reply) => Ok(reply),
            Err(kube::Error::Api(status)) => Err(Refusal {
                code: status.code,
                message: status.message,
            }
            .into()),
            Err(error) => Err(error).with_context(|| format!("{method} {path}")),
        }
    }
}

/// The API server's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

fn unless_absent(reply: Result<Value>) -> Result<Option<Value>> {
    match reply {
        Err(error) if matches!(error.downcast_ref(), Some(Refusal { code: 404, .. })) => Ok(None),
        other => other.map(Some),
    }
}

fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

fn collection(api_version: &str, kind: &str, namespace: &str) -> String {
    let ApiResource { group, plural, .. } = resource(api_version, kind);
    let root = if group.is_empty() { "api" } else { "apis" };
    if namespace.is_empty() || CLUSTER_SCOPED.contains(&kind) {
        format!("/{root}/{api_version}/{plural}")
    } else {
        format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
    }
}
