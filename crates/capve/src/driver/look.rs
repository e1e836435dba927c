//! Answers the planner's questions. Nothing here changes Proxmox.

use std::collections::BTreeMap;

use capve_plan::placement::{self, PlacementFacts};
use capve_plan::{
    HaSetup, Placement, Power, Problem, Query, QueueId, Template, Track, Vm, clone_request,
    diagnose, prove, recipe,
};
use capve_proxmox::{ErrorKind, HaName, NodeName, TaskFilter, Upid, VmId};

use super::{Driver, Keeper, Pause, Setting};
use crate::connection::ConfigView;

impl<K: Keeper> Driver<'_, K> {
    pub(super) async fn look(&mut self, look: Query, track: Track<'_>) -> Result<(), Pause> {
        if !matches!(
            look,
            Query::Addresses
                | Query::Format
                | Query::Admission(_)
                | Query::Placement
                | Query::Namesakes
        ) {
            self.take_turn()?;
        }
        match look {
            Query::Vm(vmid) => self.seen.vm = Some(self.vm(vmid, track).await?),
            Query::Power(host, vmid) => {
                let connection = self.setting.connection;
                let status = (connection.client.vm_status(&host, vmid).await)
                    .map_err(|error| connection.trouble_on(&host, &error))?;
                self.seen.power = Some(Power::of(&status));
                self.seen.is_ha_managed = status.ha_managed;
            }
            Query::ConfigInEffect(host, vmid) => {
                let connection = self.setting.connection;
                let config = (connection.client.current_vm_config(&host, vmid).await)
                    .map_err(|error| connection.trouble_on(&host, &error))?;
                self.seen.config_in_effect = Some(config);
            }
            Query::GuestTask(hosts, vmid) => {
                self.seen.lock_has_task = Some(self.has_task(&hosts, vmid).await?);
                self.seen.vm = None;
            }
            Query::Namesakes => {
                self.seen.namesakes = Some(self.keeper.namesakes(&self.record).await?)
            }
            Query::Recipes => {
                let Setting {
                    connection,
                    fleet,
                    subject: desired,
                    kin: group,
                    ..
                } = self.setting;
                // A template that cannot be read is no reason to give up its clone.
                let facts = connection.survey(&desired, &self.record, self.inventory.clone());
                let facts = PlacementFacts {
                    unreached: self.memory.unreached.clone(),
                    ..facts.await.unwrap_or_default()
                };
                self.seen.recipes = Some(self.recipes(&facts.templates));
                self.seen.host_to_leave =
                    (fleet.ledger).host_to_leave(&desired, &self.record, group, &facts);
            }
            Query::Replication(vmid) => {
                let mut jobs = (self.setting.connection.client.replication_jobs().await)
                    .map_err(|error| diagnose(&error))?;
                jobs.retain(|job| job.guest == vmid);
                self.seen.replication = Some(jobs);
            }
            Query::Files(storages) => self.list_files(storages).await?,
            Query::Unfreed(host, vmid) => self.read_unfreed(&host, vmid).await?,
            Query::LockTask { host, kind, vmid } => {
                self.seen.lock_has_task = Some(
                    !self
                        .running_tasks(&host, Some(kind), vmid)
                        .await?
                        .is_empty(),
                );
                self.seen.vm = None;
            }
            Query::Version => {
                self.seen.version = Some(
                    self.setting
                        .connection
                        .client
                        .version()
                        .await
                        .map_err(|error| diagnose(&error))?,
                )
            }
            Query::FreeVmid => self.seen.free_vmid = Some(self.free_vmid().await?),
            Query::Download(file) => {
                let tasks = self
                    .running_tasks(&file.host, Some("download"), None)
                    .await?;
                let is_running = tasks
                    .iter()
                    .any(|upid| upid.id() == file.volume.file_name());
                self.seen.downloading.insert(file, is_running);
            }
            Query::Addresses => {
                self.seen.addresses = Some(self.keeper.addresses(&self.record).await?)
            }
            Query::Format => {
                let format = match self.memory.format {
                    Some(format) => Ok(format),
                    None => self
                        .keeper
                        .bootstrap()
                        .await?
                        .map(|bootstrap| bootstrap.format),
                };
                self.memory.format = format.as_ref().ok().copied();
                self.seen.format = Some(format);
            }
            Query::Placement => {
                // Mostly answered from memory, so a turn is held only for as long as this takes.
                let held = self.turn.is_some();
                self.take_turn()?;
                self.seen.placement = Some(self.placement().await?);
                self.turn.take_if(|_| !held);
            }
            Query::Admission(queue) => {
                self.seen.admitted = Some((queue.clone(), self.is_admitted(queue)))
            }
            Query::Volumes(volumes) => self.list_disks(volumes).await?,
            Query::Equipment { with_devices } => {
                let hosts = Vec::from_iter(self.inventory.hosts.keys().map(NodeName::to_string));
                let facts = (self.setting.connection).equipment(
                    &hosts,
                    with_devices,
                    self.inventory.clone(),
                );
                self.seen.equipment = Some(facts.await?);
            }
            Query::Ha(vmid, name) => {
                self.seen.ha = Some(
                    self.ha_setup(vmid, &name)
                        .await
                        .map_err(|error| diagnose(&error))?,
                )
            }
        }
        Ok(())
    }

    async fn vm(&mut self, vmid: VmId, track: Track<'_>) -> Result<Vm, Problem> {
        let listed = self
            .inventory
            .guests
            .get(&vmid)
            .map(|guest| guest.host.clone());
        let mut hints: Vec<_> = self.memory.host.take().into_iter().chain(listed).collect();
        hints.dedup();
        hints.retain(|host| !self.inventory.is_down(host));
        // Otherwise absence leads only to a clone, which needs quorum itself.
        let may_change_vmid = self.record.vmid_from_user || self.memory.witnessed.must_start_over;
        let absence_matters = track == Track::Teardown
            || self.record.started
            || !self.record.volumes.is_empty()
            || may_change_vmid;
        // The first start applies what is pending. After it, only what the guest has counts.
        let view = match self.record.ran {
            true => ConfigView::InEffect,
            false => ConfigView::Intended,
        };
        let vm = self
            .setting
            .connection
            .locate(self.record.uuid, vmid, &hints, absence_matters, view)
            .await?;
        let evidence = self.setting.subject.evidence.cloned().unwrap_or_default();
        let vm = prove(&self.record, &evidence, vm);
        self.memory.host = match &vm {
            Vm::Ours(vm) => Some(vm.host().clone()),
            Vm::Undecided { host, .. } => Some(host.clone()),
            Vm::Absent | Vm::Foreign(_) | Vm::Unproven(_) => None,
        };
        Ok(vm)
    }

    async fn has_task(&self, hosts: &[NodeName], vmid: VmId) -> Result<bool, Problem> {
        for host in hosts {
            if !self.running_tasks(host, None, Some(vmid)).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn recipes(&self, templates: &[Template]) -> BTreeMap<VmId, String> {
        let desired = &self.setting.subject;
        (templates.iter())
            .map(|template| (template.vmid, recipe(desired, &self.record, template)))
            .collect()
    }

    async fn placement(&mut self) -> Result<(VmId, Placement), Problem> {
        let (connection, desired, record) =
            (self.setting.connection, &self.setting.subject, &self.record);
        let (facts, datacenter) = tokio::join!(
            connection.survey(desired, record, self.inventory.clone()),
            connection.vmid_range()
        );
        let facts = PlacementFacts {
            unreached: self.memory.unreached.clone(),
            ..facts?
        };
        let just_freed = |vmid| connection.was_just_freed(vmid);
        let (vmid, placement) = self.setting.fleet.ledger.choose(
            desired,
            record,
            self.setting.kin,
            &facts,
            &datacenter?,
            just_freed,
        )?;
        clone_request(desired, record, vmid, &placement)?;
        for warning in placement::warnings(desired, &facts, &placement) {
            self.keeper.warn(&warning);
        }
        self.seen.recipes = Some(self.recipes(&facts.templates));
        Ok((vmid, placement))
    }

    async fn free_vmid(&self) -> Result<VmId, Problem> {
        let Setting {
            connection,
            fleet,
            subject: desired,
            ..
        } = self.setting;
        let datacenter = connection.vmid_range().await?;
        fleet.ledger.reserve_vmid(
            &desired,
            &self.record,
            &self.inventory,
            &datacenter,
            |vmid| connection.was_just_freed(vmid),
        )
    }

    async fn running_tasks(
        &self,
        host: &NodeName,
        kind: Option<&str>,
        vmid: Option<VmId>,
    ) -> Result<Vec<Upid>, Problem> {
        let connection = self.setting.connection;
        let filter = TaskFilter {
            kind: kind.map(String::from),
            vmid,
            ..TaskFilter::default()
        };
        match connection.client.node_tasks(host, &filter).await {
            Ok(tasks) => Ok(tasks
                .into_iter()
                .filter(|task| task.state.is_running())
                .map(|task| task.upid)
                .collect()),
            Err(error) if *error.kind() == ErrorKind::UnknownNode => Ok(Vec::new()),
            Err(error) => Err(connection.trouble_on(host, &error)),
        }
    }

    fn is_admitted(&mut self, queue: QueueId) -> bool {
        let memory = &mut *self.memory;
        memory.ticket.take_if(|ticket| *ticket.lane() != queue);
        let (gate, clock) = (&self.setting.fleet.gate, self.setting.connection.clock);
        let join = || gate.join(clock, queue, memory.wake.clone());
        memory.ticket.get_or_insert_with(join).is_admitted()
    }

    async fn ha_setup(&self, vmid: VmId, name: &HaName) -> capve_proxmox::Result<HaSetup> {
        let client = &self.setting.connection.client;
        // The version does not tell: groups last until every host has been upgraded from 8.
        let (uses_rules, has_confinement) = match client.ha_groups().await {
            Err(error) if *error.kind() == ErrorKind::Unsupported => {
                let rules = client.ha_rules().await?;
                (true, rules.iter().any(|rule| rule.name == *name))
            }
            groups => (false, groups?.iter().any(|group| group.name == *name)),
        };
        let has_resource = client
            .ha_resources()
            .await?
            .iter()
            .any(|resource| resource.vmid == vmid);
        Ok(HaSetup {
            uses_rules,
            has_resource,
            has_confinement,
        })
    }
}
