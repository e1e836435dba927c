//! Reaches a workload cluster through the kubeconfig that Cluster API keeps for it.

use std::collections::HashSet;

use capve_plan::node;
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::api::{ListParams, Patch};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::json;

use crate::context::Context;
use crate::credentials::SecretName;
use crate::k8s::{self, Error, call};

/// Nodes are large, and a page is held in memory whole.
const PAGE_SIZE: u32 = 50;

pub(super) struct Workload(Api<Node>);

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
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .map_err(|_| unusable())?;
        Ok(Some(Self(Api::all(
            Client::try_from(config).map_err(|_| unusable())?,
        ))))
    }

    /// The Nodes that have one of these providerIDs, or the UUID in one.
    pub async fn nodes(&self, provider_ids: &HashSet<String>) -> Result<Vec<node::Node>, Error> {
        let is_wanted = |node: &node::Node| {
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
        let (mut found, mut page) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let list = call(self.0.list(&page)).await?;
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            found.extend(list.items.into_iter().filter_map(summary).filter(is_wanted));
            if page.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    /// Kubernetes refuses to change a providerID, so this cannot undo a cloud controller's work.
    pub async fn set_provider_id(&self, node: &str, provider_id: &str) -> Result<(), Error> {
        let patch = Patch::Merge(json!({"spec": {"providerID": provider_id}}));
        call(self.0.patch(node, &k8s::patch_params(), &patch))
            .await
            .map(drop)
    }
}

fn summary(node: Node) -> Option<node::Node> {
    Some(node::Node {
        name: node.metadata.name?,
        system_uuid: node
            .status
            .and_then(|status| status.node_info)
            .map(|info| info.system_uuid)
            .unwrap_or_default(),
        provider_id: node
            .spec
            .and_then(|spec| spec.provider_id)
            .filter(|id| !id.is_empty()),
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
