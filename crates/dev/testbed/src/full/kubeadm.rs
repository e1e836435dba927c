//! Reads from a seed what kubeadm would do, and describes the objects that it would leave.
//!
//! All comes from the ISO that the guest booted with, so a wrong seed gives no Node.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::object::{Object, kind, parse_yaml};
use crate::programs::KUBERNETES_VERSION;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// One run of `kubeadm init` or `kubeadm join`.
pub(super) struct Run {
    pub endpoint: SocketAddr,
    pub init: Option<Init>,
    pub name: String,
    is_control_plane: bool,
    provider_id: String,
    /// The kubelet's `--node-labels`.
    labels: String,
    version: String,
    address: Option<IpAddr>,
}

/// What the first control plane makes a cluster from.
pub(super) struct Init {
    pub ca_certificate: String,
    pub ca_key: String,
    configuration: Value,
}

impl Run {
    pub fn read(user_data: &str, meta_data: &str, network_config: &str) -> Result<Self> {
        let meta_data = document(meta_data).context("meta-data")?;
        let user_data = document(&render(user_data, &meta_data)?).context("user-data")?;
        let file = |name: &str| {
            let mut files = user_data.items("/write_files").iter();
            let file = files.find(|file| file.text("/path").ends_with(name));
            let file = file.with_context(|| format!("user-data writes no {name}"))?;
            anyhow::Ok(file.text("/content").to_owned())
        };
        let config = file("/kubeadm.yaml").or_else(|_| file("/kubeadm-join-config.yaml"))?;
        let config = parse_yaml(&config)?;
        let part = |kind: &str| config.iter().find(|part| part["kind"] == kind);
        let own = part("InitConfiguration").or(part("JoinConfiguration"));
        let own = own.context("kubeadm has no configuration for this node")?;
        let (endpoint, init) = match part("ClusterConfiguration") {
            Some(cluster) => {
                let init = Init {
                    ca_certificate: file("/pki/ca.crt")?,
                    ca_key: file("/pki/ca.key")?,
                    configuration: cluster.clone(),
                };
                (cluster.text("/controlPlaneEndpoint"), Some(init))
            }
            None => (
                own.text("/discovery/bootstrapToken/apiServerEndpoint"),
                None,
            ),
        };

        // Without the kubelet's flag, a cloud controller would set the providerID.
        let flag = |name: &str| {
            let mut flags = own.items("/nodeRegistration/kubeletExtraArgs").iter();
            Some(flags.find(|flag| flag["name"] == name)?.text("/value"))
        };
        let provider_id = flag("provider-id").unwrap_or(meta_data.text("/provider-id"));
        let name = own["nodeRegistration"]["name"].as_str();
        let version = meta_data["kubernetes-version"].as_str();
        Ok(Self {
            endpoint: (endpoint.parse())
                .with_context(|| format!("the endpoint `{endpoint}` is not an IP and port"))?,
            is_control_plane: init.is_some() || own["controlPlane"].is_object(),
            init,
            name: name.unwrap_or(meta_data.text("/local-hostname")).to_owned(),
            provider_id: provider_id.to_owned(),
            labels: flag("node-labels").unwrap_or_default().to_owned(),
            version: version.map_or(format!("v{KUBERNETES_VERSION}"), Into::into),
            address: first_address(&document(network_config).context("network-config")?),
        })
    }

    pub fn node(&self) -> Value {
        let mut node = json!({
            "metadata": {"labels": {"kubernetes.io/hostname": self.name}},
            "spec": {"providerID": self.provider_id},
        });
        for (key, value) in self
            .labels
            .split(',')
            .filter_map(|label| label.split_once('='))
        {
            node["metadata"]["labels"][key] = value.into();
        }
        if self.is_control_plane {
            node["metadata"]["labels"][CONTROL_PLANE] = "".into();
            node["spec"]["taints"] = json!([{"key": CONTROL_PLANE, "effect": "NoSchedule"}]);
        }
        kind::NODE.object(&self.name, node)
    }

    /// The status of the Node while its VM runs, or after it has fallen silent.
    pub fn node_status(&self, running: bool) -> Value {
        let now = jiff::Timestamp::now().to_string();
        let conditions = [
            ("Ready", "True"),
            ("MemoryPressure", "False"),
            ("DiskPressure", "False"),
            ("PIDPressure", "False"),
        ]
        .map(|(name, healthy)| {
            let status = if running { healthy } else { "Unknown" };
            json!({"type": name, "status": status, "lastTransitionTime": now})
        });
        let addresses = self.address.iter();
        let addresses: Vec<_> = addresses
            .map(|address| json!({"type": "InternalIP", "address": address}))
            .collect();
        json!({
            "conditions": conditions,
            "addresses": addresses,
            "nodeInfo": {"kubeletVersion": self.version},
        })
    }

    /// The mirrors of a control plane's static Pods.
    pub fn pods(&self) -> Vec<Value> {
        let components = [
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "etcd",
        ];
        let pod = |component: &str| {
            let body = json!({
                "metadata": {
                    "labels": {"tier": "control-plane", "component": component},
                    "annotations": {"kubernetes.io/config.mirror": component},
                },
                "spec": {
                    "nodeName": self.name,
                    "containers": [{"name": component, "image": component}],
                },
            });
            kind::POD.object(&format!("{component}-{}", self.name), body)
        };
        match self.is_control_plane {
            true => components.map(pod).into(),
            false => Vec::new(),
        }
    }
}

impl Init {
    pub fn config_map(&self) -> Result<Value> {
        let data = json!({"ClusterConfiguration": serde_saphyr::to_string(&self.configuration)?});
        Ok(kind::CONFIG_MAP.object("kubeadm-config", json!({"data": data})))
    }
}

fn document(text: &str) -> Result<Value> {
    let first = parse_yaml(text)?.into_iter().next();
    first.context("it is not a YAML map")
}

/// Fills in `{{ ds.meta_data.key }}`. As in cloud-init, `_` in a key also stands for `-`.
fn render(template: &str, meta_data: &Value) -> Result<String> {
    let mut parts = template.split("{{");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (expression, rest) = part
            .split_once("}}")
            .context("user-data has an open `{{`")?;
        let key = expression.trim().trim_start_matches("ds.meta_data.");
        let value = (meta_data.get(key)).or_else(|| meta_data.get(key.replace('_', "-")));
        match value {
            Some(Value::String(value)) => text.push_str(value),
            Some(value) => text.push_str(&value.to_string()),
            None => bail!("meta-data has nothing for `{{{{{expression}}}}}`"),
        }
        text.push_str(rest);
    }
    Ok(text)
}

fn first_address(network_config: &Value) -> Option<IpAddr> {
    let mut devices = network_config["ethernets"].as_object()?.values();
    devices.find_map(|device| device.text("/addresses/0").split('/').next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_sees_only_what_meta_data_holds() {
        let meta_data = json!({"instance-id": "42"});
        let rendered = render("id: x://{{ ds.meta_data.instance_id }}!", &meta_data);
        assert_eq!(rendered.unwrap(), "id: x://42!");
        let error = render("{{ ds.meta_data.zone }}", &meta_data).unwrap_err();
        assert!(error.to_string().contains("ds.meta_data.zone"));
    }
}
