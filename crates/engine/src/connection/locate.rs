//! Finds what stands at a VMID, anywhere in the cluster.
//!
//! The answer is present, absent or an error. "Not on this node", a 403 and a time-out are never
//! absence: only `/cluster/nextid`, which sees every guest, can say that.

use capve_plan::{ConfigView, Problem, Reason, Vm, diagnose, examine, host_down};
use capve_proxmox::{Client, Error, ErrorKind, GuestKind, HostStatus, NodeName, VmConfig, VmId};
use futures::future::join_all;
use uuid::Uuid;

use super::Connection;

/// A VM can move, or go, between the list and the read.
const ATTEMPTS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Nothing,
    Container(NodeName),
    Vm(NodeName, VmConfig),
}

async fn read(
    client: &Client,
    host: &NodeName,
    vmid: VmId,
    view: ConfigView,
) -> Result<VmConfig, Error> {
    match view {
        ConfigView::Intended => client.vm_config(host, vmid).await,
        ConfigView::InEffect => client.current_vm_config(host, vmid).await,
    }
}

impl Connection {
    /// Whose guest has `vmid`. `hints` are the hosts to try first.
    ///
    /// A cut-off host calls every VMID free and shows old configs, so a foreign guest is confirmed by an
    /// endpoint with quorum, and so is absence if `absence_matters`.
    pub async fn locate(
        &self,
        uuid: Uuid,
        vmid: VmId,
        hints: &[NodeName],
        absence_matters: bool,
        view: ConfigView,
    ) -> Result<Vm, Problem> {
        let judge = |found| match found {
            Found::Nothing => Vm::Absent,
            Found::Container(host) => Vm::Foreign(format!("a container on {host}")),
            Found::Vm(host, config) => examine(uuid, host, vmid, config),
        };
        for host in hints {
            if let Ok(config) = read(&self.client, host, vmid, view).await
                && let vm @ (Vm::Ours(_) | Vm::Undecided { .. }) =
                    judge(Found::Vm(host.clone(), config))
            {
                return Ok(vm);
            }
        }
        if !absence_matters
            && self
                .client
                .is_vmid_free(vmid)
                .await
                .map_err(|error| diagnose(&error))?
        {
            return Ok(Vm::Absent);
        }
        self.find(vmid, view).await.map(judge)
    }

    /// What has `vmid`, on the word of an endpoint with quorum.
    pub async fn find(&self, vmid: VmId, view: ConfigView) -> Result<Found, Problem> {
        let client = self
            .client
            .trusted()
            .await
            .map_err(|error| diagnose(&error))?;
        for _ in 0..ATTEMPTS {
            if let Some(found) = self.try_to_find(&client, vmid, view).await? {
                return Ok(found);
            }
        }
        let message = format!(
            "VMID {vmid} is taken, but the token cannot see its guest: grant VM.Audit on /vms"
        );
        Err(Problem::new(Reason::MissingPrivilege, message))
    }

    async fn try_to_find(
        &self,
        client: &Client,
        vmid: VmId,
        view: ConfigView,
    ) -> Result<Option<Found>, Problem> {
        if client
            .is_vmid_free(vmid)
            .await
            .map_err(|error| diagnose(&error))?
        {
            return match client.is_load_balanced() {
                true => self.ask_every_host(client, vmid, view).await.map(Some),
                false => Ok(Some(Found::Nothing)),
            };
        }
        let resources = client.resources().await.map_err(|error| diagnose(&error))?;
        let listed = resources
            .guest(vmid)
            .map(|guest| (guest.kind, guest.node.clone()));
        // A guest's config outlives the removal of its host from the cluster.
        let is_down = listed.as_ref().is_some_and(|(_, host)| {
            resources
                .host(host)
                .is_none_or(|host| host.status == HostStatus::Offline)
        });
        self.poller.update(&self.view, resources);
        match listed {
            None => Ok(None),
            Some((GuestKind::Lxc, host)) => Ok(Some(Found::Container(host))),
            Some((GuestKind::Qemu, host)) if is_down => Err(host_down(&host)),
            Some((GuestKind::Qemu, host)) => match read(client, &host, vmid, view).await {
                Ok(config) => Ok(Some(Found::Vm(host, config))),
                Err(error) if *error.kind() == ErrorKind::NotOnNode => Ok(None),
                Err(error) if *error.kind() == ErrorKind::UnknownNode => Err(host_down(&host)),
                Err(error) => Err(self.trouble_on(&host, &error)),
            },
        }
    }

    /// Behind a load balancer, a cut-off host may have called the VMID free. A call that names a
    /// host is answered by that host, whichever takes it.
    async fn ask_every_host(
        &self,
        client: &Client,
        vmid: VmId,
        view: ConfigView,
    ) -> Result<Found, Problem> {
        let inventory = self.snapshot().await?;
        let hosts = inventory
            .hosts
            .keys()
            .filter(|host| !inventory.is_down(host));
        let reads = hosts.map(|host| async move { (host, read(client, host, vmid, view).await) });
        let mut found = Ok(Found::Nothing);
        for (host, read) in join_all(reads).await {
            match read {
                Ok(config) => return Ok(Found::Vm(host.clone(), config)),
                Err(error) if *error.kind() == ErrorKind::NotOnNode => {}
                Err(error) => found = Err(self.trouble_on(host, &error)),
            }
        }
        found
    }

    /// Words a read that failed on `host`.
    pub fn trouble_on(&self, host: &NodeName, error: &Error) -> Problem {
        if self.note_trouble(host, error) {
            host_down(host)
        } else {
            diagnose(error)
        }
    }

    /// Returns whether `error` shows that `host` cannot be reached, which other machines then learn.
    pub fn note_trouble(&self, host: &NodeName, error: &Error) -> bool {
        let unreachable = *error.kind() == ErrorKind::HostUnreachable;
        if unreachable {
            self.poller.suspect(host);
        } else if error.is_forwarding_timeout() {
            self.poller.probe(&self.client, host);
        }
        unreachable
    }
}
