//! Sends the planner's actions to Proxmox.
//!
//! Nothing is repeated here. After any outcome the planner looks again, and asks for the action once
//! more only if the world still calls for it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use capve_plan::{
    Action, ActionKind, GuestSettings, Inventory, Problem, Reason, Retry, TAG, TemplateQuery, Wait,
    refuses_tag,
};
use capve_proxmox::{
    Client, Error, ErrorKind, HaGroup, HaName, HaNodes, HaRule, NodeName, Upid, VmId,
};
use capve_seed::{Format, Seed};

use super::memory::{Effect, Running};
use super::{Driver, Keeper, Pause};
use crate::connection::Connection;

const HA_COMMENT: &str = "Made by capve for one VM, and removed with it";

impl<K: Keeper> Driver<'_, K> {
    pub(super) async fn act(&mut self, action: Action) -> Result<(), Pause> {
        let (connection, kind) = (self.setting.connection, action.kind());
        if let Some(wait) = self.memory.pause_before(connection.clock, kind) {
            return Err(Pause::Wait(wait));
        }
        self.take_turn()?;
        let iso = self.prepare(&action).await?;
        self.keep_pace(kind).await?;
        self.keeper.may_act()?;
        tracing::info!(
            action = kind.label(),
            vmid = self.record.vmid.map(u32::from),
            "{}",
            kind.under_way().message
        );

        let effect = self.expect(&action);
        let began = Instant::now();
        let sent = send(connection, &self.inventory, &action, iso).await;
        // The seed is uploaded while the disk grows, and neither changes what the other rests on.
        if !matches!(
            (&sent, kind),
            (Ok(Some(_)), ActionKind::Resize | ActionKind::Upload)
        ) {
            self.seen.forget_proxmox();
        }
        match sent {
            Ok(Some(upid)) => self.await_task(kind, upid, effect),
            Ok(None) => {
                self.timed(kind, connection.clock.elapsed(began));
                self.memory.succeeded(connection.clock, kind, effect);
            }
            Err(error) if self.excuses(&action, &error) => {
                self.memory.succeeded(connection.clock, kind, effect)
            }
            // The next pass sends the same without the tag.
            Err(error) if refuses_tag(&error) && !self.memory.witnessed.tag_refused => {
                self.memory.witnessed.tag_refused = true;
                self.memory.witnessed.nothing_pending = false;
                let message = format!(
                    "the datacenter does not let the token set the tag {TAG}, by which orphans are found at once: allow it under User Tag Access"
                );
                self.keeper.warn(&Problem::new(Reason::MarkFailed, message));
            }
            Err(error) => {
                let may_land = error.may_have_run();
                // The file may be the cause, and checking it again costs no download.
                if kind == ActionKind::Import {
                    self.memory.witnessed.downloaded = None;
                }
                if let (Action::Upload { file, .. }, false) = (action, may_land) {
                    self.memory.witnessed.unused_name = Some(file);
                }
                self.memory.failed(connection.clock, kind, &error, may_land);
            }
        }
        Ok(())
    }

    /// Waits for the storage's next free moment. If that is long in coming, the pass starts over.
    async fn keep_pace(&mut self, kind: ActionKind) -> Result<(), Pause> {
        let Some(ticket) = self.memory.ticket.as_ref().filter(|_| is_queued(kind)) else {
            return Ok(());
        };
        // Many storages may each have machines waiting here, and they must not use up the turns.
        self.turn = None;
        if ticket.start().await {
            return Ok(());
        }
        Err(Pause::Wait(Wait {
            problem: ticket.lane().awaited(),
            retry: Retry::After(Duration::ZERO),
        }))
    }

    /// The last checks before a clone, and the ISO for an upload.
    async fn prepare(&mut self, action: &Action) -> Result<Vec<u8>, Pause> {
        match action {
            Action::Clone(request) => {
                let query = TemplateQuery::of(&self.setting.subject)?;
                self.setting
                    .connection
                    .confirm_template(&query, &request.node, request.source)
                    .await?;
                self.keeper.confirm().await?;
                Ok(Vec::new())
            }
            Action::Upload {
                settings, scrubbed, ..
            } => self.iso(settings.clone(), *scrubbed).await,
            Action::Import { .. } | Action::Download(..) => {
                self.keeper.confirm().await?;
                Ok(Vec::new())
            }
            _ => Ok(Vec::new()),
        }
    }

    async fn iso(
        &mut self,
        GuestSettings { metadata, network }: GuestSettings,
        scrubbed: Option<Format>,
    ) -> Result<Vec<u8>, Pause> {
        let seed = match scrubbed {
            Some(format) => Seed::scrubbed(format, metadata, network),
            None => {
                let bootstrap = self.keeper.bootstrap().await??;
                self.memory.format = Some(bootstrap.format);
                self.seen.format = Some(Ok(bootstrap.format));
                Seed::new(bootstrap.data, bootstrap.format, metadata, network)
            }
        };
        Ok(seed
            .iso()
            .map_err(|error| Problem::new(Reason::InvalidBootstrapData, error.to_string()))?)
    }

    /// Forgets what the action may make untrue, and returns what its success will prove.
    fn expect(&mut self, action: &Action) -> Effect {
        let memory = &mut *self.memory;
        match action {
            Action::Clone(request) => {
                memory.host = Some(request.target.as_ref().unwrap_or(&request.node).clone());
                memory.witnessed.cloned = false;
                memory.witnessed.tried_pool = false;
                memory.witnessed.resized = None;
                memory.witnessed.must_start_over = false;
                memory.witnessed.failing.clear();
                return Effect::Cloned;
            }
            Action::Upload { file, settings, .. } => {
                memory.witnessed.unused_name = None;
                return Effect::Uploaded(file.clone(), Box::new(settings.clone()));
            }
            Action::Resize { slot, gib, .. } => return Effect::Resized(*slot, *gib),
            Action::Update(vm, _, ActionKind::ReplaceCloudInit) => {
                (memory.witnessed.dealt_with).retain(|file| !file.volume.is_cloud_init());
                let mut volumes = vm.own_volumes();
                volumes.retain(|file| file.volume.is_cloud_init());
                return Effect::Freed(volumes);
            }
            Action::Update(_, _, ActionKind::Mark) => {
                memory.witnessed.marked = Some(false);
                return Effect::Marked;
            }
            Action::DeleteSeed(volume)
            | Action::DeleteDisk(volume)
            | Action::DeleteCloudInit(volume) => {
                memory
                    .witnessed
                    .uploaded
                    .take_if(|(uploaded, _)| uploaded == volume);
                memory
                    .witnessed
                    .downloaded
                    .take_if(|downloaded| downloaded == volume);
                return Effect::Deleted(volume.clone());
            }
            Action::Download(_, file) => {
                memory.witnessed.unused_name = None;
                memory.witnessed.import_failed = false;
                memory.witnessed.dealt_with.remove(file);
                return Effect::Downloaded(file.clone());
            }
            Action::Import { host, .. } => memory.host = Some(host.clone()),
            Action::JoinPool(..) => return Effect::TriedPool,
            Action::UnconfineHa(..) => return Effect::Unconfined,
            Action::Migrate { target, .. } => {
                memory.host = Some(target.clone());
                return Effect::Moved(target.clone());
            }
            Action::Destroy(vm) => {
                memory.host = None;
                memory.witnessed.cloned = false;
                memory
                    .witnessed
                    .dealt_with
                    .retain(|dealt_with| dealt_with.volume.is_iso());
                memory.witnessed.destroyed_with = vm.own_volumes();
                self.setting.connection.note_freed(vm.vmid());
                return Effect::Freed(vm.own_volumes());
            }
            _ => {}
        }
        Effect::Nothing
    }

    fn await_task(&mut self, kind: ActionKind, upid: Upid, effect: Effect) {
        let memory = &mut *self.memory;
        if kind == ActionKind::Clone {
            memory.witnessed.clone_task = Some(upid.clone());
        }
        let ticket = memory.ticket.take_if(|_| is_queued(kind));
        let task = self
            .setting
            .connection
            .follow(upid, ticket, memory.wake.clone());
        memory.running.push(Running { kind, task, effect });
    }

    /// Whether a refusal leaves nothing more to do about the action.
    fn excuses(&self, action: &Action, error: &Error) -> bool {
        use ErrorKind::{
            AlreadyExists, Forbidden, HaGroupInUse, UnknownHaEntry, UnknownNode, UnknownStorage,
            Unsupported,
        };
        match (action, error.kind()) {
            // A token that is confined to the pool may not even ask. Its next write shows the truth.
            (Action::JoinPool(..), AlreadyExists | Forbidden { .. }) => true,
            (Action::DeleteCloudInit(disk), Forbidden { .. }) => {
                let message = format!(
                    "Proxmox left a disk behind, and the token may not delete it: run `pvesm free {}` on {}",
                    disk.volume, disk.host
                );
                self.keeper
                    .warn(&Problem::new(Reason::DeletionFailed, message));
                true
            }
            (Action::DeleteSeed(_) | Action::DeleteDisk(_), UnknownStorage | UnknownNode)
            | (Action::RemoveHa(_), UnknownHaEntry)
            | (Action::UnconfineHa(..), UnknownHaEntry | HaGroupInUse | Unsupported) => true,
            _ => false,
        }
    }
}

/// Whether the action goes through a storage's queue.
fn is_queued(kind: ActionKind) -> bool {
    matches!(
        kind,
        ActionKind::Clone
            | ActionKind::ReplaceCloudInit
            | ActionKind::Destroy
            | ActionKind::DeleteSeed
    )
}

/// Returns the action's task, unless it is done already.
async fn send(
    connection: &Connection,
    inventory: &Inventory,
    action: &Action,
    iso: Vec<u8>,
) -> Result<Option<Upid>, Error> {
    let client = &connection.client;
    let done = |()| None;
    match action {
        Action::Clone(request) => client.clone_vm(request).await.map(Some),
        Action::JoinPool(vm, pool) => client.add_to_pool(pool, vm.vmid()).await.map(done),
        // Allocating or freeing can take longer than Proxmox waits for a forwarded request.
        Action::Update(vm, update, ActionKind::AddDisks | ActionKind::ReplaceCloudInit) => client
            .update_config_task(vm.host(), vm.vmid(), update, vm.config().digest())
            .await
            .map(Some),
        Action::Update(vm, update, _) => client
            .update_config(vm.host(), vm.vmid(), update, vm.config().digest())
            .await
            .map(done),
        Action::Migrate {
            vm,
            target,
            storage,
        } => client
            .migrate(vm.host(), vm.vmid(), target, storage.as_ref())
            .await
            .map(Some),
        Action::Resize { vm, slot, gib } => {
            client
                .resize(vm.host(), vm.vmid(), *slot, gib << 30, vm.config().digest())
                .await
        }
        Action::Upload { file, .. } => connection.upload_iso(inventory, file, iso).await.map(Some),
        Action::Start(vm) => client.start(vm.host(), vm.vmid()).await.map(Some),
        Action::Stop(vm) => client.stop(vm.host(), vm.vmid()).await.map(Some),
        // Unreferenced disks stay: an earlier guest with this VMID may have left them.
        Action::Destroy(vm) => client
            .destroy(vm.host(), vm.vmid(), true, false)
            .await
            .map(Some),
        Action::DeleteSeed(file) | Action::DeleteDisk(file) | Action::DeleteCloudInit(file) => {
            client
                .delete_volume(&inventory.way_to(file), &file.volume)
                .await
                .map(Some)
        }
        Action::AddHaGroup(name, hosts) => {
            let comment = Some(HA_COMMENT.into());
            let group = HaGroup {
                name: name.clone(),
                nodes: unranked(hosts),
                restricted: true,
                nofailback: false,
                comment,
                digest: None,
            };
            client.create_ha_group(&group).await.map(done)
        }
        Action::AddHaResource {
            vm,
            group,
            settings,
        } => client
            .add_ha_resource(
                vm.vmid(),
                group.as_ref(),
                settings.max_restart,
                settings.max_relocate,
            )
            .await
            .map(done),
        Action::AddHaRule { vm, name, hosts } => {
            let rule = HaRule {
                name: name.clone(),
                nodes: unranked(hosts),
                vms: BTreeSet::from([vm.vmid()]),
                containers: BTreeSet::new(),
                strict: true,
                comment: Some(HA_COMMENT.into()),
                digest: None,
            };
            client.create_ha_rule(&rule).await.map(done)
        }
        Action::Download(request, _) => client.download_url(request).await.map(Some),
        Action::Import {
            host,
            vmid,
            config,
            pool,
        } => client
            .create_vm(host, *vmid, config, pool.as_ref())
            .await
            .map(Some),
        Action::MakeTemplate(vm) => client.make_template(vm.host(), vm.vmid()).await.map(Some),
        Action::RemoveHa(vm) => client.remove_ha_resource(vm.vmid()).await.map(done),
        Action::RemoveReplication(_, job) => client.remove_replication_job(job).await.map(done),
        Action::UnconfineHa(name, vmid) => unconfine(client, name, *vmid).await.map(done),
    }
}

/// Before Proxmox VE 9.1, a destroy leaves the VM's rule, which would bind the next VM with that ID.
/// A rule that an admin has put other guests in stays for them.
async fn unconfine(client: &Client, name: &HaName, vmid: VmId) -> Result<(), Error> {
    match client.delete_ha_group(name).await {
        Err(error) if *error.kind() == ErrorKind::Unsupported => {}
        outcome => return outcome,
    }
    // The upgrade from Proxmox VE 8 turns each group into a rule.
    let migrated = format!("ha-group-{name}");
    let is_ours = |rule: &HaRule| rule.name == *name || rule.name.as_str() == migrated;
    for found in client.ha_rules().await?.into_iter().filter(is_ours) {
        // Proxmox refuses an update that names any guest that is no longer a resource.
        let managed = client.ha_guests().await?;
        let stays = |member: &VmId| *member != vmid && managed.contains(member);
        let mut rule = found.clone();
        rule.vms.retain(stays);
        rule.containers.retain(stays);
        if rule.vms.is_empty() && rule.containers.is_empty() {
            client.delete_ha_rule(&rule.name).await?;
        } else if rule != found {
            client.update_ha_rule(&rule).await?;
        }
    }
    Ok(())
}

fn unranked(hosts: &[NodeName]) -> HaNodes {
    hosts.iter().map(|host| (host.clone(), None)).collect()
}
