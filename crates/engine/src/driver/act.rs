//! Sends the planner's actions to Proxmox.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use capve_plan::{
    Action, ActionKind, Answer, GuestSettings, HaEdit, HaRuleEdit, Inventory, Problem, Query,
    Reason, Retry, TemplateQuery, Wait, allowance, ha_rule_edit, is_own_ha_rule,
};
use capve_proxmox::{
    Client, Error, ErrorKind, HaGroup, HaName, HaNodes, HaRule, NodeName, Upid, VmId,
};
use capve_seed::{Format, Seed};

use super::{Driver, Halt, RecordStore, Stop};
use crate::connection::Connection;

const HA_COMMENT: &str = "Made by capve for one VM, and removed with it";

impl<S: RecordStore> Driver<'_, S> {
    pub(super) async fn act(&mut self, action: Action) -> Result<(), Stop<S::Error>> {
        let (connection, kind) = (self.setting.connection, action.kind());
        if let Some(size) = allowance::needed(&self.setting.desired, self.record(), &action)? {
            self.store.charge(self.record(), size).await?;
        }
        self.permit_calls()?;
        let iso = self.prepare(&action).await?;
        self.await_storage(kind).await?;
        self.store.may_act().map_err(Halt::Store)?;
        self.log(kind, None);

        if let Action::Destroy(vm) = &action {
            self.setting.site.note_freed(vm.vmid());
        }
        let (effect, began) = (self.pass.sending(&action), Instant::now());
        let reply = send(connection, &self.inventory, &action, iso).await;
        let borrowed = reply
            .as_ref()
            .map(Option::as_ref)
            .inspect_err(|error| self.log(kind, Some(error)));
        if let Some(warning) = self.pass.sent(action, effect, borrowed, self.now()) {
            self.store.warn(&warning);
        }
        match reply {
            Ok(Some(upid)) => {
                let permit = self.held.permit.take_if(|_| kind.is_queued());
                self.follow_task(kind, upid, permit);
            }
            Ok(None) => self.store.timed(kind, connection.clock.elapsed(began)),
            Err(_) => {}
        }
        Ok(())
    }

    /// Waits for the storage's next free moment. If that is long in coming, the pass starts over.
    async fn await_storage(&mut self, kind: ActionKind) -> Result<(), Stop<S::Error>> {
        let Some(permit) = self.held.permit.as_ref().filter(|_| kind.is_queued()) else {
            return Ok(());
        };
        // Many storages may each have machines waiting here, and they must not use up the calls.
        self.call_permit = None;
        if permit.start().await {
            return Ok(());
        }
        Err(Stop::Wait(Wait {
            problem: permit.queue().awaited(),
            retry: Retry::After(Duration::ZERO),
        }))
    }

    /// The last checks before something is made, and the ISO for an upload.
    async fn prepare(&mut self, action: &Action) -> Result<Vec<u8>, Stop<S::Error>> {
        match action {
            Action::Upload {
                settings, scrubbed, ..
            } => return self.iso(settings.clone(), *scrubbed).await,
            Action::Clone(request) => {
                let (query, connection) = (
                    TemplateQuery::of(&self.setting.desired)?,
                    self.setting.connection,
                );
                (connection.confirm_template(&query, &request.node, request.source)).await?;
            }
            Action::Import { .. } | Action::Download(..) => {}
            _ => return Ok(Vec::new()),
        }
        self.store.confirm().await.map_err(Halt::Store)?;
        Ok(Vec::new())
    }

    async fn iso(
        &mut self,
        GuestSettings { metadata, network }: GuestSettings,
        scrubbed: Option<Format>,
    ) -> Result<Vec<u8>, Stop<S::Error>> {
        let seed = match scrubbed {
            Some(format) => Seed::scrubbed(format, metadata, network),
            None => {
                let bootstrap = self.store.bootstrap().await.map_err(Halt::Store)??;
                (self.pass).answered(Query::Format, Answer::Format(Ok(bootstrap.format)));
                Seed::new(bootstrap.data, bootstrap.format, metadata, network)
            }
        };
        (seed.iso())
            .map_err(|error| Problem::new(Reason::InvalidBootstrapData, error.to_string()).into())
    }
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
        Action::MoveToPool(vm, pool) => client.move_to_pool(pool, vm.vmid()).await.map(done),
        Action::LeavePool(vm, pool) => client.remove_from_pool(pool, vm.vmid()).await.map(done),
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
        Action::Relocate {
            vm,
            target,
            is_live: false,
            ..
        } => client
            .migrate(vm.host(), vm.vmid(), target, None)
            .await
            .map(Some),
        Action::Relocate {
            vm,
            target,
            with_connections,
            ..
        } => client
            .migrate_live(vm.host(), vm.vmid(), target, *with_connections)
            .await
            .map(Some),
        Action::Separate(rule) if rule.vms.is_empty() => {
            client.delete_ha_rule(&rule.name).await.map(done)
        }
        Action::Separate(rule) => client.write_ha_separation_rule(rule).await.map(done),
        Action::Resize { vm, slot, gib } => {
            client
                .resize(vm.host(), vm.vmid(), *slot, gib << 30, vm.config().digest())
                .await
        }
        Action::Upload { file, .. } => connection.upload_iso(inventory, file, iso).await.map(Some),
        Action::Start(vm) => client.start(vm.host(), vm.vmid()).await.map(Some),
        Action::Shutdown(vm, seconds) => client
            .shutdown(vm.host(), vm.vmid(), *seconds)
            .await
            .map(Some),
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
        Action::EditHa(vm, edit) => edit_ha(client, vm.vmid(), edit).await.map(done),
        Action::EditFirewall(vm, edit) => client
            .edit_firewall(vm.host(), vm.vmid(), edit)
            .await
            .map(done),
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

async fn edit_ha(client: &Client, vmid: VmId, edit: &HaEdit) -> Result<(), Error> {
    match edit {
        HaEdit::Limits {
            max_restart,
            max_relocate,
        } => {
            client
                .set_ha_limits(vmid, *max_restart, *max_relocate)
                .await
        }
        HaEdit::JoinGroup(name) => client.set_ha_resource_group(vmid, name).await,
        HaEdit::Group(group) => client.update_ha_group(group).await,
        HaEdit::Rule(rule) => client.update_ha_rule(rule).await,
    }
}

/// Removes the VM's HA group on Proxmox VE 8, or its rule on 9.
async fn unconfine(client: &Client, name: &HaName, vmid: VmId) -> Result<(), Error> {
    match client.delete_ha_group(name).await {
        Err(error) if *error.kind() == ErrorKind::Unsupported => {}
        outcome => return outcome,
    }
    let mut rules = client.ha_rules().await?;
    rules.retain(|rule| is_own_ha_rule(rule, name));
    for rule in rules {
        match ha_rule_edit(&rule, vmid, &client.ha_guests().await?) {
            HaRuleEdit::Delete => client.delete_ha_rule(&rule.name).await?,
            HaRuleEdit::Update(rule) => client.update_ha_rule(&rule).await?,
            HaRuleEdit::Keep => {}
        }
    }
    Ok(())
}

fn unranked(hosts: &[NodeName]) -> HaNodes {
    hosts.iter().map(|host| (host.clone(), None)).collect()
}
