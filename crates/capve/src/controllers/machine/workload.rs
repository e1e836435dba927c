//! Reaches a workload cluster through the kubeconfig that Cluster API keeps for it.
//!
//! Whoever runs that cluster decides what it answers, so every reply is bounded before it is read.

use std::collections::{BTreeMap, HashSet};

use capve_plan::node::{HOST_LABELS, Node};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, Patch};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Api, Client, Config};
use serde::Deserialize;
use serde_json::json;

use crate::context::Context;
use crate::credentials::SecretName;
use crate::k8s::{self, Error, call};

const NODES: &str = "/api/v1/nodes";
/// Nodes are large, and a page is held in memory whole.
const PAGE_SIZE: u32 = 50;
/// Kubernetes supports 5,000 Nodes.
const MAX_PAGES: usize = 120;
const MAX_REPLY_MIB: usize = 4;
/// Of a name, a providerID or an error's text.
const MAX_TEXT_BYTES: usize = 256;
/// Beyond one for each machine. A VM that joins under a new name leaves its old Node behind.
const SPARE_NODES: usize = 256;

pub(super) struct Workload(Client);

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    items: Vec<Listed>,
}

#[derive(Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

/// The little that is kept of a Node.
#[derive(Deserialize)]
struct Listed {
    metadata: Named,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
}

#[derive(Default, Deserialize)]
struct Status {
    #[serde(default, rename = "nodeInfo")]
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
struct NodeInfo {
    #[serde(default, rename = "systemUUID")]
    system_uuid: String,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
}

impl Workload {
    /// `None` while the cluster has no kubeconfig.
    pub async fn connect(
        ctx: &Context,
        namespace: &str,
        cluster: &str,
    ) -> Result<Option<Self>, Error> {
        let Some(secret) = SecretName::new(namespace, &format!("{cluster}-kubeconfig")) else {
            return Ok(None);
        };
        let secrets: Api<Secret> = Api::namespaced(ctx.client.clone(), namespace);
        let Some(text) = call(secrets.get_opt(&secret.name))
            .await?
            .and_then(|secret| secret.data?.remove("value"))
        else {
            return Ok(None);
        };
        // The parser's own message could quote a key.
        let unusable = || {
            Error::Refused(format!(
                "the Secret {secret} is not a kubeconfig with its credentials inline"
            ))
        };
        let kubeconfig = str::from_utf8(&text.0)
            .ok()
            .and_then(|text| Kubeconfig::from_yaml(text).ok());
        let kubeconfig = kubeconfig.filter(is_self_contained).ok_or_else(unusable)?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .map_err(|_| unusable())?;
        // The next pass is the retry.
        config.default_retry = false;
        Ok(Some(Self(
            Client::try_from(config).map_err(|_| unusable())?,
        )))
    }

    /// The Nodes that have one of these providerIDs, or the UUID in one.
    pub async fn nodes(&self, provider_ids: &HashSet<String>) -> Result<Vec<Node>, Error> {
        let is_wanted = |node: &Node| {
            let by_uuid = format!(
                "{}{}",
                capve_api::names::PROVIDER_ID_PREFIX,
                node.system_uuid
            );
            node.provider_id
                .iter()
                .chain([&by_uuid])
                .any(|id| provider_ids.contains(&id.to_lowercase()))
        };
        let (mut found, mut params) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
        for _ in 0..MAX_PAGES {
            let reply = self.send(Request::new(NODES).list(&params)).await?;
            let page: Page = serde_json::from_slice(&reply)
                .map_err(|_| Error::Unknown("its list of Nodes could not be parsed".into()))?;
            found.extend(page.items.into_iter().filter_map(summary).filter(is_wanted));
            if found.len() > provider_ids.len() + SPARE_NODES {
                let count = found.len();
                return Err(Error::Unknown(format!(
                    "{count} Nodes claim the same few VMs: delete the stale ones"
                )));
            }
            params.continue_token = page.metadata.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
        Err(Error::Unknown(format!(
            "its list of Nodes has over {MAX_PAGES} pages"
        )))
    }

    /// Kubernetes refuses to change a providerID, so this cannot undo a cloud controller's work.
    pub async fn set_provider_id(&self, node: &str, provider_id: &str) -> Result<(), Error> {
        self.patch(node, json!({"spec": {"providerID": provider_id}}))
            .await
    }

    pub async fn set_labels(
        &self,
        node: &str,
        labels: &BTreeMap<&str, String>,
    ) -> Result<(), Error> {
        self.patch(node, json!({"metadata": {"labels": labels}}))
            .await
    }

    async fn patch(&self, node: &str, patch: serde_json::Value) -> Result<(), Error> {
        let patch = Patch::Merge(patch);
        let request = Request::new(NODES).patch(node, &k8s::patch_params(), &patch);
        self.send(request).await.map(drop)
    }

    /// The body of a successful reply. kube's own calls would read a body of any size.
    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<bytes::Bytes, Error> {
        let exchange = async {
            let request = request.map_err(kube::Error::BuildRequest)?;
            let (head, body) = self.0.send(request.map(Into::into)).await?.into_parts();
            let body = axum::body::to_bytes(axum::body::Body::new(body), MAX_REPLY_MIB << 20);
            Ok((head.status, body.await))
        };
        let (status, body) = call(exchange).await?;
        let body = body.map_err(|_| {
            Error::Unknown(format!(
                "its reply broke off, or has over {MAX_REPLY_MIB} MiB"
            ))
        })?;
        if status.is_success() {
            return Ok(body);
        }
        let failure = serde_json::from_slice::<Failure>(&body).ok();
        let words = failure.map(|failure| k8s::shortened(&failure.message, MAX_TEXT_BYTES));
        Err(Error::Unknown(format!(
            "{status} {:?}",
            words.unwrap_or_default()
        )))
    }
}

/// `None` for a Node whose name could not be one, since the name becomes part of a URL.
fn summary(node: Listed) -> Option<Node> {
    let Named { name, mut labels } = node.metadata;
    labels
        .retain(|key, value| HOST_LABELS.contains(&key.as_str()) && value.len() <= MAX_TEXT_BYTES);
    let is_name = name.len() <= MAX_TEXT_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && (name.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    let short = |text: String| k8s::shortened(&text, MAX_TEXT_BYTES);
    is_name.then(|| Node {
        name,
        labels,
        system_uuid: short(node.status.node_info.system_uuid),
        provider_id: node.spec.provider_id.filter(|id| !id.is_empty()).map(short),
    })
}

/// Whoever may write a Secret must not thereby run a program in the manager, or read its files.
fn is_self_contained(kubeconfig: &Kubeconfig) -> bool {
    let mut users = kubeconfig
        .auth_infos
        .iter()
        .filter_map(|user| user.auth_info.as_ref());
    let mut clusters = kubeconfig
        .clusters
        .iter()
        .filter_map(|cluster| cluster.cluster.as_ref());
    users.all(|user| {
        let files = [&user.token_file, &user.client_certificate, &user.client_key];
        user.exec.is_none()
            && user.auth_provider.is_none()
            && files.iter().all(|file| file.is_none())
    }) && clusters.all(|cluster| cluster.certificate_authority.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubeconfig_that_names_a_program_or_a_file_is_refused() {
        let with_user = |user: &str| {
            let text = format!("apiVersion: v1\nkind: Config\nusers:\n- name: u\n  user: {user}\n");
            is_self_contained(&Kubeconfig::from_yaml(&text).unwrap())
        };
        assert!(with_user("{token: t}"));
        for user in [
            "{tokenFile: /t}",
            "{client-key: /k}",
            "{client-certificate: /c}",
            "{exec: {command: sh}}",
            "{auth-provider: {name: gcp}}",
        ] {
            assert!(!with_user(user), "{user}");
        }
    }
}
