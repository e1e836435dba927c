//! A ProxmoxWarmPool's spares: which there should be, and what is stored about each.
//!
//! Each spare has a [`Record`] of its own, so it is placed, cloned, owned and destroyed exactly as a
//! machine's VM is. In that record `started` means that it is on offer, and `recipe` is its edition.

use std::collections::BTreeSet;

use capve_api::names::{ABANDON_ANNOTATION, RECORD_ANNOTATION};
use capve_api::{MAX_SPARES, ProxmoxWarmPool, SpareStatus};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::record::{self, SPARE_SEPARATOR};
use crate::spare::{self, SpareOffer};
use crate::{
    Inventory, Outcome, Owner, OwnerKind, Problem, Reason, Record, Template, TemplateQuery, VmSpec,
    derived_uuid,
};

/// More would only wait in the storage's queue, each holding a VMID and room.
const UNFINISHED_AT_ONCE: usize = 8;
/// With those that are claimed or on their way out.
const MOST_STORED: usize = 2 * MAX_SPARES as usize;

/// Stored in the pool's record annotation, under the rules of a machine's [`Record`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolRecord {
    version: u32,
    /// The object that this was written for. On any other it marks a copy.
    namespace: String,
    name: String,
    pub spares: Vec<Spare>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spare {
    /// It is on its way out, and is never offered to a machine again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
    pub record: Record,
}

impl PoolRecord {
    /// The record that `pool` holds, unless that is damaged or another object's.
    pub fn of(pool: &ProxmoxWarmPool) -> Result<Self, Problem> {
        let metadata = &pool.metadata;
        let [namespace, name] =
            [&metadata.namespace, &metadata.name].map(|text| text.clone().unwrap_or_default());
        let Some(text) = (metadata.annotations.as_ref()).and_then(|all| all.get(RECORD_ANNOTATION))
        else {
            return Ok(Self {
                version: record::VERSION,
                namespace,
                name,
                spares: Vec::new(),
            });
        };
        let stored: Self = record::parse_versioned(text)?;
        let [own, written_for] = [(&namespace, &name), (&stored.namespace, &stored.name)]
            .map(|(namespace, name)| Owner::new(OwnerKind::WarmPool, namespace, name));
        record::check_all(&own, written_for, stored.records())?;
        // Limits and reservations go by these names.
        if BTreeSet::from_iter(stored.records().map(|spare| &spare.name)).len()
            < stored.spares.len()
        {
            return Err(record::copy("its record has two spares of one name"));
        }
        Ok(stored)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        self.spares.iter().map(|spare| &spare.record)
    }

    /// The records of the spares that a machine may take.
    pub fn on_offer(&self) -> impl Iterator<Item = &Record> {
        let kept = self.spares.iter().filter(|spare| !spare.retired);
        kept.map(|spare| &spare.record)
            .filter(|record| record.started)
    }

    /// The record on its way to `replicas` spares that are neither outdated nor claimed by a machine.
    pub fn aimed_at(
        &self,
        replicas: u32,
        is_outdated: impl Fn(&Record) -> bool,
        is_claimed: impl Fn(&Record) -> bool,
        mut new_uuid: impl FnMut() -> Uuid,
    ) -> Self {
        let (mut aimed, replicas) = (self.clone(), replicas.min(MAX_SPARES) as usize);
        for spare in &mut aimed.spares {
            spare.retired |= is_outdated(&spare.record);
        }
        let counted = aimed
            .spares
            .iter_mut()
            .filter(|spare| !spare.retired && !is_claimed(&spare.record));
        let mut counted = Vec::from_iter(counted);
        // Those that have cost the least go first.
        counted.sort_by_key(|spare| (!spare.record.started, spare.record.clone_task.is_none()));
        counted
            .iter_mut()
            .skip(replicas)
            .for_each(|spare| spare.retired = true);
        let unfinished = counted.iter().filter(|spare| !spare.record.started).count();
        let missing = (replicas.saturating_sub(counted.len()))
            .min(UNFINISHED_AT_ONCE.saturating_sub(unfinished))
            .min(MOST_STORED.saturating_sub(self.spares.len()));
        for _ in 0..missing {
            let name = format!(
                "{}{SPARE_SEPARATOR}{:012x}",
                self.name,
                new_uuid().as_u128() >> 80
            );
            let mut record = Record::new(
                &self.namespace,
                &name,
                derived_uuid(&self.namespace, &name, new_uuid()),
            );
            // A spare never has a seed.
            record.seed.searched = true;
            aimed.spares.push(Spare {
                retired: false,
                record,
            });
        }
        aimed
    }
}

/// Whether no machine of `desired` could take the spare. `templates` are the copies that could be
/// read.
pub fn is_outdated(
    record: &Record,
    desired: &VmSpec,
    templates: &[Template],
    inventory: &Inventory,
) -> bool {
    if record.identity
        != desired
            .identity
            .and_then(|identity| identity.metadata.name.clone())
    {
        return true;
    }
    // Until its clone is sent, a spare is placed afresh.
    let is_made = record.started || record.clone_task.is_some();
    let Some((placement, vmid)) = record
        .placement
        .as_ref()
        .zip(record.vmid)
        .filter(|_| is_made)
    else {
        return false;
    };
    let host = placement.host.as_str();
    let allowed = desired
        .allowed_hosts(desired.failure_domain)
        .unwrap_or_default();
    let is_current = match templates.iter().find(|one| one.vmid == placement.template) {
        Some(template) => record.recipe == Some(spare::edition(desired, template)),
        // A copy that could not be read may be as it was.
        None => {
            let copies = TemplateQuery::of(desired).and_then(|query| query.find(inventory));
            copies
                .ok()
                .is_none_or(|copies| copies.iter().any(|(vmid, _)| *vmid == placement.template))
        }
    };
    !is_current
        || !spare::is_in_range(desired, vmid)
        || desired.is_cordoned(host)
        || inventory.is_down(&placement.host)
        || !(allowed.is_empty() || allowed.contains(&host))
}

/// How one spare's pass has ended.
pub struct Finding {
    pub spare: Spare,
    pub is_claimed: bool,
    pub outcome: Outcome,
}

impl Finding {
    pub fn counts(&self) -> bool {
        !self.spare.retired && !self.is_claimed
    }

    pub fn is_ready(&self, inventory: &Inventory) -> bool {
        self.counts()
            && SpareOffer::of(&self.spare.record).is_some_and(|offer| offer.is_listed(inventory))
    }

    pub fn line(&self) -> SpareStatus {
        let (record, outcome) = (&self.spare.record, self.outcome.as_ref());
        SpareStatus {
            node: record
                .placement
                .as_ref()
                .map(|placement| placement.host.to_string()),
            virtual_machine_id: record.vmid.map(i64::from),
            reason: match self.is_claimed {
                true => Reason::InUse,
                false => outcome.map_or_else(|wait| wait.problem.reason, |reason| *reason),
            }
            .to_string(),
        }
    }
}

/// Why the pool is not full, or has not gone. A fault goes before a step that is under way.
pub fn verdict(pool: &ProxmoxWarmPool, findings: &[Finding], ready: usize) -> Option<Problem> {
    let is_deleting = pool.metadata.deletion_timestamp.is_some();
    let waits = findings
        .iter()
        .filter(|one| is_deleting || one.counts())
        .filter_map(|one| one.outcome.as_ref().err());
    let worst = waits
        .map(|wait| &wait.problem)
        .min_by_key(|problem| problem.reason.is_progress());
    if is_deleting {
        let mut problem = worst
            .cloned()
            .unwrap_or_else(|| Problem::new(Reason::Deleting, "the spares are gone"));
        if problem.reason.hides_the_truth() {
            problem.message += &format!(
                ". To leave the spares behind, annotate the ProxmoxWarmPool with {ABANDON_ANNOTATION}=true"
            );
        }
        return Some(problem);
    }
    let replicas = pool.spec.replicas;
    let filling = || {
        Problem::new(
            Reason::Cloning,
            format!("{ready} of {replicas} spares are ready"),
        )
    };
    (ready < replicas as usize).then(|| worst.cloned().unwrap_or_else(filling))
}
