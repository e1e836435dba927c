//! Makes the objects that a user and Cluster API's other controllers would make.

use anyhow::{Context, Result};
use capve_sim::{Sim, TEMPLATE, TOKEN_ID, TOKEN_SECRET, Vm};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::World;
use crate::client::Kube;
use crate::object::{CLUSTER_LABEL, Object, kind, merged};
use crate::stand_in::FINALIZER;

/// The name of the cluster that a world starts with.
pub const CLUSTER: &str = "test";

const BOOTSTRAP_DATA: &str =
    "#cloud-config\nruncmd:\n  - kubeadm join --token 0bed00.0123456789abcdef\n";

/// The spec that [`World::cluster`] merges its argument into.
pub fn cluster_spec() -> Value {
    json!({
        "controlPlaneEndpoint": {"host": "192.0.2.4", "port": 6443},
        "allowedNodes": ["pve1", "pve2", "pve3"],
        "ipv4Config": {
            "addresses": ["192.0.2.10-192.0.2.50"],
            "prefix": 24,
            "gateway": "192.0.2.1",
        },
        "dnsServers": ["192.0.2.1"],
    })
}

/// The spec that [`NewMachine::spec`] merges its argument into.
pub fn machine_spec() -> Value {
    json!({
        "sourceNode": "pve1",
        "templateID": TEMPLATE,
        "network": {"networkDevices": [{"name": "net0", "bridge": "vmbr0"}]},
    })
}

/// A Machine with its ProxmoxMachine and bootstrap Secret, all of one name. Awaiting it creates
/// them and gives the ProxmoxMachine.
#[must_use = "await it to create the machine"]
pub struct NewMachine<'a> {
    kube: &'a Kube,
    name: String,
    cluster: String,
    spec: Value,
    metadata: Value,
    machine: Value,
    bootstrap: Option<(String, String)>,
}

impl<'a> NewMachine<'a> {
    pub(crate) fn new(kube: &'a Kube, name: &str, spec: Value) -> Self {
        Self {
            kube,
            name: name.to_owned(),
            cluster: CLUSTER.to_owned(),
            spec,
            metadata: json!({}),
            machine: json!({}),
            bootstrap: Some(("cloud-config".to_owned(), BOOTSTRAP_DATA.to_owned())),
        }
    }

    /// Merges into the ProxmoxMachine's spec; `null` removes a default.
    pub fn spec(mut self, spec: Value) -> Self {
        self.spec = merged(self.spec, &spec);
        self
    }

    /// Merges into the metadata of the ProxmoxMachine.
    pub fn metadata(mut self, metadata: Value) -> Self {
        self.metadata = merged(self.metadata, &metadata);
        self
    }

    /// Merges into the whole Machine.
    pub fn owner(mut self, machine: Value) -> Self {
        self.machine = merged(self.machine, &machine);
        self
    }

    pub fn cluster(mut self, name: &str) -> Self {
        self.cluster = name.to_owned();
        self
    }

    /// Labels both objects.
    pub fn label(self, key: &str, value: &str) -> Self {
        let metadata = json!({"labels": {key: value}});
        self.owner(json!({"metadata": metadata})).metadata(metadata)
    }

    pub fn failure_domain(self, name: &str) -> Self {
        self.owner(json!({"spec": {"failureDomain": name}}))
    }

    pub fn control_plane(self) -> Self {
        self.label("cluster.x-k8s.io/control-plane", "")
            .label("cluster.x-k8s.io/control-plane-name", "control-plane")
    }

    /// Labels it as a member of a MachineDeployment.
    pub fn deployment(self, name: &str) -> Self {
        self.label("cluster.x-k8s.io/deployment-name", name)
    }

    pub fn bootstrap(mut self, format: &str, data: &str) -> Self {
        self.bootstrap = Some((format.to_owned(), data.to_owned()));
        self
    }

    /// Leaves the bootstrap data to a later [`World::bootstrap`].
    pub fn no_bootstrap(mut self) -> Self {
        self.bootstrap = None;
        self
    }

    async fn create(self) -> Result<Value> {
        let (kube, name) = (self.kube, &self.name);
        let labels = json!({CLUSTER_LABEL: self.cluster});
        let config = json!({
            "apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfig", "name": name,
        });
        let machine = json!({
            "metadata": {"labels": labels, "finalizers": [FINALIZER]},
            "spec": {
                "clusterName": self.cluster,
                "version": "v1.34.3",
                "bootstrap": {
                    "configRef": config,
                    "dataSecretName": self.bootstrap.as_ref().map(|_| name),
                },
                "infrastructureRef": kind::PROXMOX_MACHINE.reference(name),
            },
        });
        let machine = kind::MACHINE.object(name, merged(machine, &self.machine));
        let machine = kube.create(&machine).await?;
        if let Some((format, data)) = &self.bootstrap {
            bootstrap_secret(kube, &machine, format, data).await?;
        }
        let metadata = json!({"labels": labels, "ownerReferences": [machine.as_owner()]});
        let body = json!({"metadata": merged(metadata, &self.metadata), "spec": self.spec});
        let object = kind::PROXMOX_MACHINE.object(name, body);
        kube.create(&object).await
    }
}

impl<'a> IntoFuture for NewMachine<'a> {
    type Output = Result<Value>;
    type IntoFuture = BoxFuture<'a, Result<Value>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.create())
    }
}

pub(crate) async fn create_cluster(kube: &Kube, name: &str, spec: Value) -> Result<Value> {
    let cluster = json!({
        "metadata": {"finalizers": [FINALIZER]},
        "spec": {"infrastructureRef": kind::PROXMOX_CLUSTER.reference(name)},
    });
    let cluster = kind::CLUSTER.object(name, cluster);
    let cluster = kube.create(&cluster).await?;
    let body = json!({
        "metadata": {"labels": {CLUSTER_LABEL: name}, "ownerReferences": [cluster.as_owner()]},
        "spec": spec,
    });
    let object = kind::PROXMOX_CLUSTER.object(name, body);
    kube.create(&object).await
}

/// Every manager on a bed sees the object, so its site is named by what no other site has.
pub async fn create_maintenance(kube: &Kube, name: &str, spec: Value) -> Result<Value> {
    let cluster = kube.get(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    let note = cluster.text("/metadata/annotations/capve.cluster.x-k8s.io~1proxmox-cluster");
    let site = json!({"site": serde_json::from_str::<Value>(note)?["authority"]});
    kube.create(&kind::MAINTENANCE.object(name, json!({"spec": merged(site, &spec)})))
        .await
}

async fn bootstrap_secret(kube: &Kube, machine: &Value, format: &str, data: &str) -> Result<Value> {
    let body = json!({
        "metadata": {
            "labels": {CLUSTER_LABEL: machine["spec"]["clusterName"]},
            "ownerReferences": [machine.as_owner()],
        },
        "type": "cluster.x-k8s.io/secret",
        "stringData": {"value": data, "format": format},
    });
    let secret = kind::SECRET.object(machine.name(), body);
    kube.apply(&secret).await
}

impl World {
    /// Creates a Cluster and its ProxmoxCluster, with `spec` merged into [`cluster_spec`].
    pub async fn cluster(&self, name: &str, spec: Value) -> Result<Value> {
        create_cluster(&self.kube, name, merged(cluster_spec(), &spec)).await
    }

    /// Describes a worker of the cluster [`CLUSTER`]. Await the result to create it.
    pub fn machine(&self, name: &str) -> NewMachine<'_> {
        NewMachine::new(&self.kube, name, machine_spec())
    }

    /// Gives a Machine its bootstrap data.
    pub async fn bootstrap(&self, name: &str) -> Result<()> {
        let machine = self.kube.get(kind::MACHINE, name).await?;
        bootstrap_secret(&self.kube, &machine, "cloud-config", BOOTSTRAP_DATA).await?;
        let patch = json!({"spec": {"bootstrap": {"dataSecretName": name}}});
        self.kube.patch(kind::MACHINE, name, patch).await.map(drop)
    }

    /// Creates or replaces a Secret for `credentialsRef`: the simulator's, merged with `changes`.
    pub async fn credentials(&self, name: &str, changes: Value) -> Result<Value> {
        let data = json!({
            "url": self.sim.url(),
            "token": TOKEN_ID,
            "secret": TOKEN_SECRET,
            "root_ca": self.sim.ca_pem(),
        });
        let body = json!({"stringData": merged(data, &changes)});
        if self.kube.find(kind::SECRET, name).await?.is_none() {
            return self.kube.create(&kind::SECRET.object(name, body)).await;
        }
        let patch = json!({"data": null, "stringData": body["stringData"]});
        self.kube.patch(kind::SECRET, name, patch).await
    }

    /// [`Self::credentials`] that lead to another site.
    pub async fn credentials_for(&self, name: &str, site: &Sim) -> Result<Value> {
        let way = json!({"url": site.urls().join(","), "root_ca": site.ca_pem()});
        self.credentials(name, way).await
    }

    /// Creates or replaces a ProxmoxIdentity that admits this namespace, and whose Secret has its name.
    pub async fn identity(&self, name: &str, spec: Value) -> Result<Value> {
        let usual =
            json!({"secretName": name, "allowedNamespaces": {"list": [self.kube.namespace()]}});
        let body = json!({"spec": merged(usual, &spec)});
        self.kube
            .apply(&kind::PROXMOX_IDENTITY.object(name, body))
            .await
    }

    /// Creates a ProxmoxHostMaintenance on the site of [`CLUSTER`].
    pub async fn maintenance(&self, name: &str, spec: Value) -> Result<Value> {
        create_maintenance(&self.kube, name, spec).await
    }

    /// Creates a ProxmoxMachineTemplate with `spec` merged into [`machine_spec`].
    pub async fn machine_template(&self, name: &str, spec: Value) -> Result<Value> {
        let body = json!({"spec": {"template": {"spec": merged(machine_spec(), &spec)}}});
        self.kube
            .create(&kind::PROXMOX_MACHINE_TEMPLATE.object(name, body))
            .await
    }

    /// Creates a ProxmoxWarmPool of [`CLUSTER`], and a machine template of the same name for it.
    pub async fn warm_pool(&self, name: &str, replicas: usize, machine: Value) -> Result<Value> {
        self.machine_template(name, machine).await?;
        let spec = json!({"clusterName": CLUSTER, "machineTemplate": name, "replicas": replicas});
        self.kube
            .create(&kind::WARM_POOL.object(name, json!({"spec": spec})))
            .await
    }

    /// Merges into the spec of a ProxmoxMachine.
    pub async fn edit(&self, name: &str, spec: Value) -> Result<Value> {
        let patch = json!({"spec": spec});
        self.kube.patch(kind::PROXMOX_MACHINE, name, patch).await
    }

    /// Merges into the spec of a ProxmoxCluster.
    pub async fn edit_cluster(&self, name: &str, spec: Value) -> Result<Value> {
        let patch = json!({"spec": spec});
        self.kube.patch(kind::PROXMOX_CLUSTER, name, patch).await
    }

    pub async fn pause(&self, cluster: &str, paused: bool) -> Result<()> {
        let patch = json!({"spec": {"paused": paused}});
        let cluster = self.kube.patch(kind::CLUSTER, cluster, patch).await;
        cluster.map(drop)
    }

    /// Waits until the machine is provisioned, then says that its Node has joined.
    pub async fn join(&self, name: &str) -> Result<()> {
        self.until(kind::MACHINE, name, "has a providerID", |machine| {
            machine["status"]["initialization"]["infrastructureProvisioned"] == true
        })
        .await?;
        let status = json!({"nodeRef": {"name": name}});
        let machine = self.kube.patch_status(kind::MACHINE, name, status).await;
        machine.map(drop)
    }

    /// Deletes a Machine and waits until it and its ProxmoxMachine are gone.
    pub async fn delete_machine(&self, name: &str) -> Result<()> {
        self.kube.delete(kind::MACHINE, name).await?;
        self.gone(kind::MACHINE, name).await
    }

    /// Deletes a Cluster and waits until it is gone, which is after all that it holds.
    pub async fn delete_cluster(&self, name: &str) -> Result<()> {
        self.kube.delete(kind::CLUSTER, name).await?;
        self.gone(kind::CLUSTER, name).await
    }

    /// The simulator's view of the VM at a machine's VMID.
    pub async fn vm(&self, name: &str) -> Result<Vm> {
        let vmid = self.kube.get(kind::PROXMOX_MACHINE, name).await?.vmid()?;
        let vm = self.sim.vm(vmid);
        vm.with_context(|| format!("VM {vmid} of machine {name} does not exist"))
    }
}
