//! One pass over a pool whose site answers: which spares it should have, and then each of them.

use std::time::{Duration, Instant};

use capve_engine::Memory;
use capve_plan::placement::Reservation;
use capve_plan::reservation::Entry;
use capve_plan::spare::{self, SpareOffer};
use capve_plan::warm_pool::{self, Finding, PoolRecord, Spare};
use capve_plan::{
    Outcome, Problem, Reason, Record, Retry, Template, Track, VmSpec, Wait, origin, quota,
};
use uuid::Uuid;

use super::scope::{Doubts, Model, PoolScope};
use super::status;
use crate::context::Context;
use crate::controllers::harness::{Halt, Link, ObjectMemory, Scope, SiteAccess, Store, companion};
use crate::k8s::{self, Key};

/// Nothing announces that a template was changed in place. A machine checks for itself.
const TEMPLATE_RECHECK: Duration = Duration::from_mins(1);

/// The copies of a model's template, as they were last read.
pub(super) struct Sources {
    model: Model,
    templates: Result<Vec<Template>, Problem>,
    read: Instant,
}

pub(super) struct Pass<'a> {
    pub ctx: &'a Context,
    pub scope: &'a PoolScope,
    pub site: &'a SiteAccess,
    pub link: &'a Link,
    pub doubts: &'a Doubts,
}

impl Pass<'_> {
    pub async fn keep(
        &self,
        memory: &mut ObjectMemory<Option<Sources>>,
        stored: PoolRecord,
    ) -> Result<Retry, Halt> {
        let Self {
            ctx, scope, link, ..
        } = *self;
        companion::keep_vmids(ctx, scope, stored.records());
        let model = scope.model(ctx, self.site);
        let (mut aimed, obstacle) = self.aim(memory, &model, &stored).await;
        for (index, spare) in aimed.spares.iter_mut().enumerate() {
            let is_stored = index < stored.spares.len();
            if !is_stored {
                self.site.claim(&mut spare.record);
            }
            memory.vm(&spare.record, is_stored);
        }
        let mut store = Store::new(ctx, scope);
        if aimed != stored || !companion::is_held::<PoolScope>(&scope.pool, &link.proxmox_cluster) {
            store
                .write(scope.patch_with(&scope.pool, |all| all.clone_from(&aimed))?)
                .await?;
        }

        let mut findings = Vec::new();
        for mut spare in aimed.spares.clone() {
            let (is_claimed, memory) = (
                self.is_claimed(&spare.record),
                memory.vm(&spare.record, true),
            );
            let outcome = self
                .follow(&mut store, memory, &model, &mut spare, is_claimed)
                .await?;
            let reason = outcome.as_ref().err().map(|wait| wait.problem.reason);
            // A VM that is another object's is never this one's to destroy.
            if !spare.retired || reason.is_some_and(|reason| reason != Reason::CopiedObject) {
                spare.retired |= reason == Some(Reason::VmLost);
                findings.push(Finding {
                    spare,
                    is_claimed,
                    outcome,
                });
            }
        }
        let kept = Vec::from_iter(findings.iter().map(|finding| finding.spare.clone()));
        if PoolRecord::of(&store.object).is_ok_and(|all| all.spares != kept) {
            store
                .write(scope.patch_with(&store.object, |all| all.spares.clone_from(&kept))?)
                .await?;
        }
        memory.retain(|name| kept.iter().any(|spare| spare.record.name == name));
        status::write(
            ctx,
            &store.object,
            Some((&findings, &link.inventory)),
            obstacle,
        )
        .await?;
        let waits = findings
            .iter()
            .filter_map(|finding| finding.outcome.as_ref().err());
        Ok(waits.fold(Retry::OnEvent, |retry, wait| retry.sooner(wait.retry)))
    }

    /// The record that the pool should have, and what keeps it from making spares.
    async fn aim(
        &self,
        memory: &mut ObjectMemory<Option<Sources>>,
        model: &Result<Model, Problem>,
        stored: &PoolRecord,
    ) -> (PoolRecord, Option<Problem>) {
        let (pool, is_claimed) = (&self.scope.pool, |record: &Record| self.is_claimed(record));
        let model = match model {
            Ok(model) if !model.is_elsewhere && !k8s::is_deleting(&**pool) => model,
            // What the spares are for may only be missing for now, as during a move.
            Err(problem) if !k8s::is_deleting(&**pool) => {
                let mut aimed =
                    stored.aimed_at(pool.spec.replicas, |_| false, is_claimed, Uuid::new_v4);
                aimed.spares.truncate(stored.spares.len());
                return (aimed, Some(problem.clone()));
            }
            _ => return (stored.aimed_at(0, |_| true, is_claimed, Uuid::new_v4), None),
        };
        let (desired, inventory) = (self.scope.desired(model, ""), &self.link.inventory);
        let is_outdated = |record: &Record, sources: &Sources| {
            warm_pool::is_outdated(
                record,
                &desired,
                sources.templates.as_deref().unwrap_or_default(),
                inventory,
            )
        };
        if memory
            .state
            .as_ref()
            .is_none_or(|sources| sources.model != *model)
        {
            memory.vms().for_each(|memory| memory.vm.forget_attempts());
        }
        // No spare is given up on the word of an old reading.
        let known = memory.state.take().filter(|sources| {
            let lifetime = if sources.templates.is_ok() {
                TEMPLATE_RECHECK
            } else {
                Wait::RECHECK
            };
            sources.model == *model
                && self.ctx.clock.elapsed(sources.read) < lifetime
                && !stored
                    .spares
                    .iter()
                    .any(|spare| !spare.retired && is_outdated(&spare.record, sources))
        });
        let sources = memory.state.insert(match known {
            Some(sources) => sources,
            None => Sources {
                templates: self.link.connection.templates(&desired, inventory).await,
                model: model.clone(),
                read: Instant::now(),
            },
        });
        let aimed = stored.aimed_at(
            pool.spec.replicas,
            |record| is_outdated(record, sources),
            is_claimed,
            Uuid::new_v4,
        );
        (aimed, sources.templates.as_ref().err().cloned())
    }

    /// Whether a machine has chosen the spare, and may have taken it.
    fn is_claimed(&self, spare: &Record) -> bool {
        let machines = spare
            .vmid
            .map(|vmid| self.ctx.caches.proxmox_machines.lookup(&Key::vmid(vmid)));
        let mut chosen = machines
            .iter()
            .flatten()
            .filter_map(|machine| origin::own_record(machine)?.of_spare());
        chosen.any(|chosen| chosen.uuid == spare.uuid && chosen.namespace == spare.namespace)
    }

    /// Takes one spare as far as it can go, and leaves its latest record in it.
    async fn follow(
        &self,
        store: &mut Store<'_, PoolScope>,
        memory: &mut Memory,
        model: &Result<Model, Problem>,
        spare: &mut Spare,
        is_claimed: bool,
    ) -> Result<Outcome, Halt> {
        let (link, record) = (self.link, spare.record.clone());
        // The size in a record is input, so a spare under an identity is measured once.
        let identity = self
            .site
            .identity
            .as_ref()
            .and_then(|identity| identity.metadata.name.as_deref());
        let is_uncounted = identity.is_some() && self.ctx.quotas.lock().granted(&record).is_none();
        let listed = SpareOffer::of(&record)
            .filter(|offer| !spare.retired && offer.is_listed(&link.inventory));
        if let Some(offer) = listed
            .filter(|_| !is_claimed && !is_uncounted && !self.doubts.lock().remove(&record.uuid))
        {
            // It holds no room, but its successors are spread around it.
            let reservation = Reservation {
                host: Some(offer.host),
                kin: self.scope.group(),
                ..Reservation::unplaced(offer.vmid)
            };
            link.connection
                .site()
                .reserve(|all, now| all.enter(&record, Entry::firm(reservation), true, now));
            return Ok(Ok(Reason::Ready));
        }
        let name = spare::vm_name(&record.name);
        let bare = VmSpec {
            cluster_name: Some(&self.scope.pool.spec.cluster_name),
            ..VmSpec::bare(&name, &link.proxmox_cluster.spec)
        };
        let (track, desired) = match model {
            _ if spare.retired => (Track::Teardown, bare),
            _ if record.started => (Track::Spare, bare),
            Ok(model) => (Track::Spare, self.scope.desired(model, &name)),
            Err(problem) => return Ok(Err(problem.clone().into())),
        };
        let mut driver = store.driver(link, desired, memory, record);
        let outcome = driver.follow(track).await?;
        spare.record.clone_from(driver.record());
        if let Some(vm) = driver.answers().owned_vm().filter(|_| spare.record.started) {
            (self.ctx.quotas.lock()).observe(
                &spare.record,
                identity,
                quota::size_of(vm.vmid(), vm.config()),
            );
        }
        Ok(outcome)
    }
}
