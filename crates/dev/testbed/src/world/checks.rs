//! The checks that end most tests.

use anyhow::Result;
use capve_sim::Request;

use super::World;
use super::report::describe;
use crate::bed::KubeRequest;
use crate::object::{Object, kind};

const QUIET_ROUNDS: u32 = 3;
const QUIET_ATTEMPTS: usize = 3;

impl World {
    /// Every finished request that this world's managers sent to Kubernetes.
    pub fn kube_requests(&self) -> Result<Vec<KubeRequest>> {
        self.bed.capve_requests(self.kube.namespace())
    }

    /// The requests that may have changed something in Proxmox.
    pub fn proxmox_writes(&self) -> Vec<Request> {
        let mut requests = self.sim.requests();
        requests.retain(Request::is_write);
        requests
    }

    /// The number of requests to Proxmox whose route ends like this, as in `("POST", "/clone")`.
    pub fn calls(&self, method: &str, route_end: &str) -> usize {
        let requests = self.sim.requests();
        let matching = |r: &&Request| r.method == method && r.route.ends_with(route_end);
        requests.iter().filter(matching).count()
    }

    /// What machines leave behind: VMs made through the API, stray disks, seeds and addresses.
    pub async fn leftovers(&self) -> Result<Vec<String>> {
        let proxmox = self.sim.snapshot();
        let vms = proxmox.created().into_iter().filter(|vm| !vm.is_template());
        let seeds = proxmox.isos.iter().filter(|iso| iso.seed().is_some());
        let volumes = proxmox.orphaned_volumes().into_iter().chain(seeds);
        let mut left: Vec<_> = (vms.map(|vm| format!("VM {}", vm.vmid)))
            .chain(volumes.map(|volume| volume.volid.clone()))
            .collect();
        for kind in [kind::PROXMOX_MACHINE, kind::CLAIM, kind::ADDRESS] {
            let objects = self.kube.list(kind).await?;
            left.extend(objects.iter().map(|o| format!("{kind} {}", o.name())));
        }
        Ok(left)
    }

    /// Call this once every machine is gone. Nothing may be left in Proxmox by then; Kubernetes
    /// gets time to collect claims and addresses. Also runs [`Self::assert_permitted`].
    pub async fn assert_nothing_left(&self) -> Result<()> {
        let left = self.leftovers().await?;
        if left.iter().any(|what| !what.starts_with("IPAddress")) {
            return self.fail(&format!("left behind: {left:?}")).await;
        }
        let look = || async { Ok(self.leftovers().await?.is_empty().then_some(())) };
        self.eventually("every address is released", look).await?;
        self.assert_permitted().await
    }

    /// Checks that the shipped RBAC rules allowed all that the managers asked for.
    pub async fn assert_permitted(&self) -> Result<()> {
        let mut refused = self.kube_requests()?;
        refused.retain(|request| request.forbidden);
        match refused.first() {
            Some(request) => self.fail(&format!("RBAC refused {request:?}")).await,
            None => Ok(()),
        }
    }

    /// Checks that the managers fall silent: that soon three inventory rounds pass without a
    /// write to Proxmox or, apart from the Lease, to Kubernetes.
    pub async fn assert_quiet(&self) -> Result<()> {
        let mut noise = Vec::new();
        for _ in 0..QUIET_ATTEMPTS {
            let (proxmox, kube) = (self.sim.request_count(), self.kube_requests()?.len());
            self.inventory_rounds(QUIET_ROUNDS).await?;
            let proxmox = self.sim.requests_since(proxmox);
            let kube = self.kube_requests()?.into_iter().skip(kube);
            noise = (proxmox.iter().filter(|r| r.is_write()).map(describe))
                .chain(
                    kube.filter(|request| request.is_write() && request.resource != "leases")
                        .map(|request| format!("{} {}", request.verb, request.uri)),
                )
                .collect();
            if noise.is_empty() {
                return Ok(());
            }
        }
        self.fail(&format!("still writing: {noise:#?}")).await
    }

    /// Checks that no write was aimed at a VM that an administrator put at this VMID.
    pub async fn assert_untouched(&self, vmid: u32) -> Result<()> {
        let Some(vm) = self.sim.vm(vmid) else {
            return self.fail(&format!("VM {vmid} is gone")).await;
        };
        let mut writes = self.proxmox_writes().into_iter();
        match writes.find(|request| request.incarnation == Some(vm.incarnation)) {
            Some(write) => {
                self.fail(&format!("VM {vmid} got {}", describe(&write)))
                    .await
            }
            None => Ok(()),
        }
    }
}
