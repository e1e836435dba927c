//! Another provider's manager, and the address pools that it expects a cluster to have.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use capve_testbed::{Bed, Kube, Object, Process, World, kind, read_yaml};
use futures::{StreamExt, future::ready};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};

const POOL_KINDS: [(&str, &str); 2] = [
    ("InClusterIPPool", "Namespaced"),
    ("GlobalInClusterIPPool", "Cluster"),
];

pub struct Peer {
    pub program: PathBuf,
    crds: Vec<Value>,
}

impl Peer {
    pub fn new(program: &Path, crds: &Path) -> Result<Self> {
        ensure!(
            program.is_file(),
            "--peer: {} is no file",
            program.display()
        );
        let mut found = read_yaml(crds).context("--peer-crds")?;
        found.retain(|object| object["kind"] == kind::CRD.name);
        ensure!(
            !found.is_empty(),
            "--peer-crds: {} has no CRD",
            crds.display()
        );
        for (kind, scope) in POOL_KINDS {
            if !found.iter().any(|crd| crd.text("/spec/names/kind") == kind) {
                found.push(pool_crd(kind, scope));
            }
        }
        Ok(Self {
            program: std::path::absolute(program)?,
            crds: found,
        })
    }

    /// Replaces capve's CRDs. The peer's RBAC rules are unknown, so it may do anything in its bed.
    pub async fn install(&self, bed: &Bed, namespace: &str) -> Result<()> {
        bed.install_crds(&self.crds).await?;
        let group = "rbac.authorization.k8s.io";
        let binding = json!({
            "apiVersion": format!("{group}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "peer"},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "Group", "name": format!("system:serviceaccounts:{namespace}")}],
        });
        bed.admin().connect("")?.apply(&binding).await.map(drop)
    }

    /// Starts the manager, with every listener off.
    pub fn start(&self, world: &World) -> Result<Process> {
        let authority = world.sandbox.write("peer.crt", world.sim.ca_pem())?;
        let mut command = world.capve();
        command.args([
            "--enable-webhooks=false",
            "--proxmox-insecure=false",
            "--diagnostics-address=0",
            "--health-probe-bind-address=0",
            &format!("--proxmox-root-cert-file={}", authority.display()),
        ]);
        world.sandbox.spawn("peer", &mut command)
    }
}

fn pool_crd(kind: &str, scope: &str) -> Value {
    let (group, plural) = (kind::CLAIM.group(), format!("{}s", kind.to_lowercase()));
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{
            "name": "v1alpha2", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": schema},
        }],
    });
    kind::CRD.object(&format!("{plural}.{group}"), json!({"spec": spec}))
}

/// Answers each claim on a pool at once, with the next address of `config`, an `ipv4Config`.
pub async fn serve_claims(kube: Kube, config: Value) -> Result<()> {
    let first = config.text("/addresses/0").split('-').next();
    let mut next = u32::from(first.unwrap_or_default().parse::<Ipv4Addr>()?);
    let claims = watcher(kube.dynamic(kind::CLAIM).0, watcher::Config::default());
    let claims = claims.default_backoff().applied_objects();
    let mut claims = pin!(claims.filter_map(|claim| ready(claim.ok())));
    while let Some(claim) = claims.next().await {
        let claim = serde_json::to_value(claim)?;
        let (name, pool) = (claim.name(), &claim["spec"]["poolRef"]);
        let is_open = claim.text("/status/addressRef/name").is_empty() && !claim.is_deleting();
        if !is_open || !POOL_KINDS.iter().any(|(kind, _)| pool["kind"] == *kind) {
            continue;
        }
        if kube.find(kind::ADDRESS, name).await?.is_none() {
            let address = json!({
                "metadata": {"ownerReferences": [claim.as_owner()]},
                "spec": {
                    "address": Ipv4Addr::from(next),
                    "prefix": config["prefix"],
                    "gateway": config["gateway"],
                    "claimRef": {"name": name},
                    "poolRef": pool,
                },
            });
            kube.create(&kind::ADDRESS.object(name, address)).await?;
            next += 1;
        }
        let status = json!({"addressRef": {"name": name}});
        kube.patch_status(kind::CLAIM, name, status).await?;
    }
    Ok(())
}

#[cfg(test)]
mod with_a_bed {
    use super::*;
    use crate::profile::{CloneKind, Profile};

    #[tokio::test]
    async fn each_claim_on_a_pool_gets_an_address_of_its_own() -> Result<()> {
        let world = World::setup().replicas(0).no_cluster().start().await?;
        let config = Profile::new(CloneKind::Linked, 0.2).cluster_spec()["ipv4Config"].take();
        let _server = tokio::spawn(serve_claims(world.kube.clone(), config));
        let pool =
            json!({"apiGroup": kind::CLAIM.group(), "kind": "InClusterIPPool", "name": "v4"});
        for (name, expected) in [("a", "198.18.1.0"), ("b", "198.18.1.1")] {
            let claim = kind::CLAIM.object(name, json!({"spec": {"poolRef": pool}}));
            world.kube.create(&claim).await?;
            let is_bound = |claim: &Value| claim.text("/status/addressRef/name") == name;
            world.until(kind::CLAIM, name, "is bound", is_bound).await?;
            let address = world.kube.get(kind::ADDRESS, name).await?;
            assert_eq!(address.text("/spec/address"), expected);
        }
        Ok(())
    }
}
