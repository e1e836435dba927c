//! What an action's success proves, and what its failure means.
//!
//! Nothing is repeated here. After any outcome the track looks again, and asks for the action once
//! more only if the world still calls for it.

use std::time::Duration;

use capve_proxmox_types::{Error, ErrorKind, Upid, VolumeId};

use super::Pass;
use crate::vm_memory::Running;
use crate::{Action, ActionKind, Effect, FirewallPart, Problem, Query, Reason, TAG, backoff};

/// How an action's task has ended.
#[derive(Clone, Copy, Debug)]
pub enum TaskResult<'a> {
    Succeeded {
        /// Its whole log was read, and shows no fault.
        is_clean: bool,
        /// The disks that a destroy left behind.
        unfreed: &'a [VolumeId],
        warnings: &'a [String],
    },
    Failed(&'a Error),
    /// How it ended, or whether, cannot be learnt.
    Lost(&'a Error),
}

impl Pass<'_> {
    /// Forgets what the action may make untrue, and returns what its success will prove.
    pub fn sending(&mut self, action: &Action) -> Effect {
        let memory = &mut *self.memory;
        match action {
            Action::Clone(request) => {
                memory.host = Some(request.target.as_ref().unwrap_or(&request.node).clone());
                (memory.cloned, memory.tried_pool, memory.must_start_over) = (false, false, false);
                memory.resized = None;
                memory.failing.clear();
                Effect::Cloned
            }
            Action::Upload { file, settings, .. } => {
                memory.unused_name = None;
                Effect::Uploaded(file.clone(), Box::new(settings.clone()))
            }
            Action::Resize { slot, gib, .. } => Effect::Resized(*slot, *gib),
            Action::Update(vm, _, ActionKind::ReplaceCloudInit) => {
                (memory.dealt_with).retain(|file| !file.volume.is_cloud_init());
                let mut volumes = vm.own_volumes();
                volumes.retain(|file| file.volume.is_cloud_init());
                Effect::Freed(volumes)
            }
            Action::Update(vm, _, ActionKind::TakeSpare) => {
                (memory.host, memory.tried_spare, memory.resized) =
                    (Some(vm.host().clone()), true, None);
                memory.failing.clear();
                Effect::Cloned
            }
            Action::Update(_, _, ActionKind::Mark) => {
                memory.marked = Some(false);
                Effect::Marked
            }
            Action::DeleteSeed(volume)
            | Action::DeleteDisk(volume)
            | Action::DeleteCloudInit(volume) => {
                memory.uploaded.take_if(|(file, _)| file == volume);
                memory.downloaded.take_if(|file| file == volume);
                Effect::Deleted(volume.clone())
            }
            Action::Download(_, file) => {
                (memory.unused_name, memory.import_failed) = (None, false);
                memory.dealt_with.remove(file);
                Effect::Downloaded(file.clone())
            }
            Action::Import { host, .. } => {
                memory.host = Some(host.clone());
                Effect::Nothing
            }
            Action::EditFirewall(_, edit) => {
                memory.editing_firewall(edit);
                Effect::Nothing
            }
            Action::Relocate { .. } => Effect::MoveRequested,
            Action::JoinPool(..) => Effect::TriedPool,
            Action::AddHaGroup(..) | Action::AddHaResource { .. } | Action::AddHaRule { .. } => {
                memory.unconfined = false;
                Effect::Nothing
            }
            Action::UnconfineHa(..) => Effect::Unconfined,
            Action::Migrate { target, .. } => {
                memory.host = Some(target.clone());
                Effect::Moved(target.clone())
            }
            Action::Destroy(vm) => {
                (memory.host, memory.cloned) = (None, false);
                memory.dealt_with.retain(|file| file.volume.is_iso());
                memory.destroyed_with = vm.own_volumes();
                Effect::Freed(vm.own_volumes())
            }
            _ => Effect::Nothing,
        }
    }

    /// Takes in Proxmox's `reply`: the action's task, unless it is done already. Returns a warning.
    pub fn sent(
        &mut self,
        action: Action,
        effect: Effect,
        reply: Result<Option<&Upid>, &Error>,
        now: Duration,
    ) -> Option<Problem> {
        let (kind, memory) = (action.kind(), &mut *self.memory);
        match kind {
            ActionKind::Shutdown => memory.shutdown_began = memory.shutdown_began.or(Some(now)),
            ActionKind::Firewall => memory.firewall_changed = now,
            _ => {}
        }
        // The seed is uploaded while the disk grows, and neither changes what the other rests on.
        if !matches!(
            (reply, kind),
            (Ok(Some(_)), ActionKind::Resize | ActionKind::Upload)
        ) {
            (self.answers).forget(|asked| may_change(&action, asked));
        }
        match reply {
            Ok(Some(upid)) => {
                if kind == ActionKind::Clone {
                    memory.clone_task = Some(upid.clone());
                }
                memory.running.push(Running { kind, effect });
            }
            Ok(None) => memory.succeeded(kind, effect, now),
            Err(error) if counts_as_success(&action, error) => {
                memory.succeeded(kind, effect, now);
                if let Action::DeleteCloudInit(disk) = action {
                    let message = format!(
                        "Proxmox left a disk behind, and the token may not delete it: run `pvesm free {}` on {}",
                        disk.volume, disk.host
                    );
                    return Some(Problem::new(Reason::DeletionFailed, message));
                }
            }
            // The next step sends the same without the tag.
            Err(error) if error.refuses_tag(TAG) && !memory.tag_refused => {
                (memory.tag_refused, memory.nothing_pending) = (true, false);
                let message = format!(
                    "the datacenter does not let the token set the tag {TAG}, by which orphans are found at once: allow it under User Tag Access"
                );
                return Some(Problem::new(Reason::MarkFailed, message));
            }
            Err(error) => {
                match action {
                    // The file may be the cause, and checking it again costs no download.
                    Action::Import { .. } => memory.downloaded = None,
                    Action::Upload { file, .. } if !error.may_have_run() => {
                        memory.unused_name = Some(file)
                    }
                    _ => {}
                }
                memory.failed(kind, error, error.may_have_run(), now);
            }
        }
        None
    }

    /// Takes in the end of the task for an action of `kind`, and returns a warning. Call it before
    /// anything is read, so that what a pass sees is never older than what it knows.
    pub fn task_ended(
        &mut self,
        kind: ActionKind,
        upid: &Upid,
        result: TaskResult,
        now: Duration,
    ) -> Option<Problem> {
        let memory = &mut *self.memory;
        let position = memory.running.iter().position(|task| task.kind == kind)?;
        let effect = memory.running.remove(position).effect;
        match result {
            TaskResult::Succeeded {
                is_clean,
                unfreed,
                warnings,
            } => {
                let effect = match effect {
                    Effect::Freed(_) if !is_clean => Effect::Nothing,
                    effect => effect,
                };
                memory.succeeded(kind, effect, now);
                return warning(kind, upid, unfreed, warnings);
            }
            TaskResult::Failed(error) => {
                memory.failed(kind, error, false, now);
                memory.must_start_over |= match effect {
                    // An earlier manager's clone has no effect, and may have been for another VMID.
                    Effect::Cloned => *error.kind() == ErrorKind::CloudInitVolumeExists,
                    Effect::Moved(target) => {
                        memory.failed_migrations = memory.failed_migrations.saturating_add(1);
                        let gives_up = backoff::starts_over(memory.failed_migrations);
                        memory.unreached.extend(gives_up.then_some(target));
                        gives_up
                    }
                    _ => false,
                };
            }
            // It may still be running, for all that is known.
            TaskResult::Lost(error) => {
                memory.failed(kind, error, true, now);
                memory.failing.remove(&kind);
                memory.went_unanswered(kind, now);
            }
        }
        None
    }
}

/// Whether the answer to `query` must be read again after `action`.
fn may_change(action: &Action, query: &Query) -> bool {
    match (action, query) {
        (_, Query::Addresses | Query::Format) => false,
        (Action::EditFirewall(_, edit), Query::Firewall(.., part)) => {
            *part == FirewallPart::of(edit)
        }
        // The VM is read before every write, as the proof that it is still ours.
        (Action::EditFirewall(..), query) => matches!(query, Query::Vm(_)),
        _ => true,
    }
}

/// Whether a refusal leaves nothing more to do about the action.
fn counts_as_success(action: &Action, error: &Error) -> bool {
    use ErrorKind::*;
    matches!(
        (action, error.kind()),
        // A token that is confined to the pool may not even ask. Its next write shows the truth.
        (Action::JoinPool(..), AlreadyExists | Forbidden { .. })
            | (Action::DeleteCloudInit(_), Forbidden { .. })
            | (
                Action::DeleteSeed(_) | Action::DeleteDisk(_),
                UnknownStorage | UnknownNode
            )
            | (Action::RemoveHa(_) | Action::Separate(_), UnknownHaEntry)
            | (
                Action::UnconfineHa(..),
                UnknownHaEntry | HaGroupInUse | Unsupported
            )
    )
}

/// What a person should know of a task that has succeeded.
fn warning(
    kind: ActionKind,
    upid: &Upid,
    unfreed: &[VolumeId],
    warnings: &[String],
) -> Option<Problem> {
    let host = upid.node();
    if !unfreed.is_empty() {
        let cures = Vec::from_iter(unfreed.iter().map(|disk| format!("`pvesm free {disk}`")));
        let message = format!(
            "the destroy could not free every disk. capve deletes what the token may list and delete; otherwise run {} on {host}",
            cures.join(" and ")
        );
        return Some(Problem::new(Reason::DeletionFailed, message));
    }
    let (doing, all) = (kind.under_way().message, warnings.join(" | "));
    let message = format!("{doing} on {host} succeeded, but Proxmox warns: {all}");
    (!warnings.is_empty()).then(|| Problem::new(Reason::TaskWarning, message))
}
