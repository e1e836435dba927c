//! Chooses the host for a VM that exists. It is judged by its own config, and not by its template.

use capve_api::AntiAffinity;
use capve_proxmox_types::NodeName;

use super::demand::Space;
use super::usage::Occupancy;
use super::{Findings, PlacementFacts, Reservation, SpreadGroup, fit};
use crate::inventory::GIB;
use crate::relocation::{Goal, Move};
use crate::{OwnedVm, Problem, Reason, Record, VmSpec};

/// A VM that is to move.
#[derive(Clone, Copy)]
pub struct Migrant<'a> {
    pub desired: &'a VmSpec<'a>,
    pub record: &'a Record,
    pub group: SpreadGroup,
    pub vm: &'a OwnedVm,
}

impl Migrant<'_> {
    /// The best host for `goal`. `reservations` are the other machines on the site.
    pub fn destination<'r>(
        self,
        goal: &Goal,
        facts: &PlacementFacts,
        reservations: impl IntoIterator<Item = &'r Reservation>,
    ) -> Result<Move, Problem> {
        let (desired, vm, inventory) = (self.desired, self.vm, &*facts.inventory);
        let mut allowed = desired.allowed_hosts(desired.binding_domain(self.record))?;
        if allowed.is_empty() {
            allowed.extend(inventory.hosts.keys().map(NodeName::as_str));
        }
        let mut hosts = goal
            .host
            .as_deref()
            .map_or_else(|| allowed.clone(), |host| vec![host]);
        hosts.retain(|host| *host != vm.host().as_str());
        let (occupancy, space_gib) = (
            Occupancy::new(inventory, self.group, reservations),
            self.local_space(facts),
        );
        let (mut fitting, mut reasons) = (Vec::new(), String::new());
        for name in hosts {
            let verdict = match name {
                _ if !allowed.contains(&name) => Err("is not an allowed host".into()),
                _ if desired.is_cordoned(name) && !goal.is_return => Err(fit::CORDONED.into()),
                _ => self.judge(name, facts, &occupancy, &space_gib),
            };
            match verdict {
                Ok(ranked) => fitting.push(ranked),
                Err(why) => reasons += &format!(". {name}: {why}"),
            }
        }
        let Some((_, to)) = fitting.into_iter().min() else {
            if reasons.is_empty() {
                reasons += ". No other host is allowed";
            }
            let message = format!(
                "no host fits VM {}, so it stays on {} until one does{reasons}",
                vm.vmid(),
                vm.host()
            );
            return Err(Problem::new(Reason::NoHostFits, message));
        };
        Ok(Move {
            from: vm.host().clone(),
            to: to.clone(),
            memory_mib: vm.config().memory_mib(),
            space_gib,
        })
    }

    /// The host with its rank, of which lower is better, or else the reasons against it.
    fn judge<'f>(
        self,
        name: &str,
        facts: &'f PlacementFacts,
        occupancy: &Occupancy,
        space: &Space,
    ) -> Result<(impl Ord + use<>, &'f NodeName), String> {
        let (desired, config) = (self.desired, self.vm.config());
        let (host, figures) = fit::usable_host(name, facts)?;
        let (taken, mut findings) = (occupancy.on(host), Findings::default());
        let vcpus = u64::from(config.sockets()) * u64::from(config.cores());
        let target = fit::Target {
            desired,
            facts,
            host,
            figures,
        };
        target.check_cpu_and_memory(vcpus, config.memory_mib(), taken, &mut findings);
        target.check_space(space, occupancy, &mut findings);
        let mut against = findings.against;
        against.extend(
            facts
                .lacks_for(host, self.vm)
                .map(|missing| format!("has no {missing}")),
        );
        if desired.spec.anti_affinity() == AntiAffinity::Required && taken.same_group > 0 {
            against.push(fit::HAS_SAME_GROUP.into());
        }
        if self.zone_of(name) != self.zone_of(self.vm.host().as_str()) {
            against.push("is in a failure domain with another zone, where the guest's addresses do not belong".into());
        }
        if !against.is_empty() {
            return Err(against.join(", and "));
        }
        let last_failure = facts.unreached.iter().rposition(|other| other == host);
        let load = taken.memory_per_mille(config.memory_mib(), figures);
        Ok(((last_failure, findings.doubt, taken.same_group, load), host))
    }

    /// `None` also for a VM whose zone does not follow from its host.
    fn zone_of(&self, host: &str) -> Option<&str> {
        let desired = self.desired;
        let is_free =
            desired.spec.zone().is_none() && desired.binding_domain(self.record).is_none();
        let domain = desired
            .cluster
            .failure_domain(desired.domain_of(host).filter(|_| is_free)?)?;
        domain.zone.as_deref()
    }

    /// A disk that is copied while in use may take its whole size, even on thin storage.
    fn local_space(self, facts: &PlacementFacts) -> Space {
        let mut space = Space::new();
        for (_, drive) in self.vm.config().drives() {
            if let Some(volume) = drive
                .volume()
                .filter(|it| !facts.inventory.is_shared(it.storage()))
            {
                let total = space.entry(volume.storage().clone()).or_default();
                *total = total.saturating_add(drive.size_bytes().unwrap_or_default().div_ceil(GIB));
            }
        }
        space
    }
}
