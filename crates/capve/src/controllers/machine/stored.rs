//! What a machine keeps in Kubernetes for its VM: the record, and the bootstrap data.

use capve_api::names::{MACHINE_FINALIZER, RECORD_ANNOTATION};
use capve_api::{ProxmoxMachine, capi::CLUSTER_NAME_LABEL};
use capve_engine::Bootstrap;
use capve_plan::{Problem, Reason, Record};
use capve_seed::{Format, MAX_BOOTSTRAP_BYTES};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::credentials::SecretName;
use crate::k8s::{self, Error};

/// Whether the object lacks something that goes with its record, as after a `kubectl replace`.
pub(super) fn is_incomplete(machine: &ProxmoxMachine, record: &Record) -> bool {
    machine.spec.provider_id.is_none()
        || (!record.vmid_from_user && machine.spec.vmid() != record.vmid.map(u32::from))
        || !k8s::has_finalizer(machine, MACHINE_FINALIZER)
}

/// Identity, record and finalizer go in one write, so none is ever there without the others.
pub(super) fn patch(
    machine: &ProxmoxMachine,
    cluster: Option<&str>,
    record: &Record,
) -> Result<(String, Value), Error> {
    let text = serde_json::to_string(record)?;
    let mut patch = json!({"metadata": {"annotations": {RECORD_ANNOTATION: text}}});
    if !k8s::has_finalizer(machine, MACHINE_FINALIZER) {
        patch["metadata"]["finalizers"] = json!(k8s::finalizers_with(machine, MACHINE_FINALIZER));
    }
    // Deletion finds the cluster by this label once the Machine is gone.
    if let (None, Some(cluster)) = (k8s::cluster_name(machine), cluster) {
        patch["metadata"]["labels"] = json!({CLUSTER_NAME_LABEL: cluster});
    }
    if machine.spec.provider_id.is_none() {
        patch["spec"]["providerID"] = json!(record.provider_id());
    }
    if !record.vmid_from_user {
        patch["spec"]["virtualMachineID"] = json!(record.vmid);
    }
    Ok((text, patch))
}

/// `secret` is the one that the Machine names.
pub(super) async fn bootstrap(
    client: &Client,
    namespace: &str,
    secret: Option<&str>,
) -> Result<Result<Bootstrap, Problem>, Error> {
    let (reason, message) = match secret.map(|name| SecretName::new(namespace, name)) {
        Some(Some(SecretName { namespace, name })) => {
            let secrets: Api<Secret> = Api::namespaced(client.clone(), &namespace);
            return Ok(read_bootstrap(
                &name,
                k8s::call(secrets.get_opt(&name)).await?,
            ));
        }
        Some(None) => (
            Reason::InvalidBootstrapData,
            "the Machine's spec.bootstrap.dataSecretName is not a name",
        ),
        None => (
            Reason::WaitingForBootstrapData,
            "the Machine has no bootstrap data",
        ),
    };
    Ok(Err(Problem::new(reason, message)))
}

fn read_bootstrap(name: &str, secret: Option<Secret>) -> Result<Bootstrap, Problem> {
    let missing = || {
        Problem::new(
            Reason::WaitingForBootstrapData,
            format!("the bootstrap Secret {name} does not exist"),
        )
    };
    let mut keys = secret.ok_or_else(missing)?.data.unwrap_or_default();
    let data = keys.remove("value").unwrap_or_default().0;
    if data.is_empty() || data.len() > MAX_BOOTSTRAP_BYTES {
        let message = format!(
            "the key `value` of the bootstrap Secret {name} has {} bytes: give it 1 to {MAX_BOOTSTRAP_BYTES}",
            data.len()
        );
        return Err(Problem::new(Reason::InvalidBootstrapData, message));
    }
    let format = keys
        .get("format")
        .and_then(|format| str::from_utf8(&format.0).ok());
    Ok(Bootstrap {
        format: Format::detect(&data, format),
        data,
    })
}
