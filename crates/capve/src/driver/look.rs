//! Answers the planner's questions. Nothing here changes Proxmox.

use std::collections::BTreeMap;

use capve_plan::placement::{self, Survey};
use capve_plan::{
    HaSetup, LaneId, Look, Placement, Power, Problem, Template, Track, Vm, clone_request, diagnose,
    prove, recipe,
};
use capve_proxmox::{ErrorKind, HaName, NodeName, TaskFilter, Upid, VmId};

use super::{Driver, Keeper, Pause, Setting};
use crate::connection::ConfigView;

impl<K: Keeper> Driver<'_, K> {
    pub(super) async fn look(&mut self, look: Look, track: Track<'_>) -> Result<(), Pause> {
        if !matches!(
            look,
            Look::Addresses | Look::Format | Look::Admission(_) | Look::Placement | Look::Namesakes
        ) {
            self.take_turn()?;
        }
        match look {
            Look::Vm(vmid) => self.seen.vm = Some(self.vm(vmid, track).await?),
            Look::Power(host, vmid) => {
                let connection = self.setting.connection;
                let status = (connection.client.vm_status(&host, vmid).await)
                    .map_err(|error| connection.trouble_on(&host, &error))?;
                self.seen.power = Some(Power::of(&status));
                self.seen.is_ha_managed = status.ha_managed;
            }
            Look::ConfigInEffect(host, vmid) => {
                let connection = self.setting.connection;
                let config = (connection.client.current_vm_config(&host, vmid).await)
                    .map_err(|error| connection.trouble_on(&host, &error))?;
                self.seen.config_in_effect = Some(config);
            }
            Look::GuestTask(hosts, vmid) => {
                self.seen.lock_has_task = Some(self.has_task(&hosts, vmid).await?);
                self.seen.vm = None;
            }
            Look::Namesakes => {
                self.seen.namesakes = Some(self.keeper.namesakes(&self.record).await?)
            }
            Look::Recipes => {
                let Setting {
                    connection,
                    fleet,
                    subject,
                    kin,
                    ..
                } = self.setting;
                // A template that cannot be read is no reason to give up its clone.
                let survey = connection.survey(&subject, &self.record, self.inventory.clone());
                let survey = Survey {
                    unreached: self.memory.unreached.clone(),
                    ..survey.await.unwrap_or_default()
                };
                self.seen.recipes = Some(self.recipes(&survey.templates));
                self.seen.host_to_leave =
                    (fleet.ledger).host_to_leave(&subject, &self.record, kin, &survey);
            }
            Look::Replication(vmid) => {
                let mut jobs = (self.setting.connection.client.replication_jobs().await)
                    .map_err(|error| diagnose(&error))?;
                jobs.retain(|job| job.guest == vmid);
                self.seen.replication = Some(jobs);
            }
            Look::Files(storages) => self.list_files(storages).await?,
            Look::Unfreed(host, vmid) => self.read_unfreed(&host, vmid).await?,
            Look::LockTask { host, kind, vmid } => {
                self.seen.lock_has_task = Some(
                    !self
                        .running_tasks(&host, Some(kind), vmid)
                        .await?
                        .is_empty(),
                );
                self.seen.vm = None;
            }
            Look::Version => {
                self.seen.version = Some(
                    self.setting
                        .connection
                        .client
                        .version()
                        .await
                        .map_err(|error| diagnose(&error))?,
                )
            }
            Look::FreeVmid => self.seen.free_vmid = Some(self.free_vmid().await?),
            Look::Download(file) => {
                let tasks = self
                    .running_tasks(&file.host, Some("download"), None)
                    .await?;
                let is_running = tasks
                    .iter()
                    .any(|upid| upid.id() == file.volume.file_name());
                self.seen.downloading.insert(file, is_running);
            }
            Look::Addresses => {
                self.seen.addresses = Some(self.keeper.addresses(&self.record).await?)
            }
            Look::Format => {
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
            Look::Placement => {
                // Mostly answered from memory, so a turn is held only for as long as this takes.
                let held = self.turn.is_some();
                self.take_turn()?;
                self.seen.placement = Some(self.placement().await?);
                self.turn.take_if(|_| !held);
            }
            Look::Admission(lane) => {
                self.seen.admitted = Some((lane.clone(), self.is_admitted(lane)))
            }
            Look::Volumes(volumes) => self.list_disks(volumes).await?,
            Look::Equipment { with_devices } => {
                let hosts = Vec::from_iter(self.inventory.hosts.keys().map(NodeName::to_string));
                let survey = (self.setting.connection).equipment(
                    &hosts,
                    with_devices,
                    self.inventory.clone(),
                );
                self.seen.equipment = Some(survey.await?);
            }
            Look::Ha(vmid, name) => {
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
        let subject = &self.setting.subject;
        (templates.iter())
            .map(|template| (template.vmid, recipe(subject, &self.record, template)))
            .collect()
    }

    async fn placement(&mut self) -> Result<(VmId, Placement), Problem> {
        let (connection, subject, record) =
            (self.setting.connection, &self.setting.subject, &self.record);
        let (survey, datacenter) = tokio::join!(
            connection.survey(subject, record, self.inventory.clone()),
            connection.vmid_range()
        );
        let survey = Survey {
            unreached: self.memory.unreached.clone(),
            ..survey?
        };
        let just_freed = |vmid| connection.was_just_freed(vmid);
        let (vmid, placement) = self.setting.fleet.ledger.choose(
            subject,
            record,
            self.setting.kin,
            &survey,
            &datacenter?,
            just_freed,
        )?;
        clone_request(subject, record, vmid, &placement)?;
        for warning in placement::warnings(subject, &survey, &placement) {
            self.keeper.warn(&warning);
        }
        self.seen.recipes = Some(self.recipes(&survey.templates));
        Ok((vmid, placement))
    }

    async fn free_vmid(&self) -> Result<VmId, Problem> {
        let Setting {
            connection,
            fleet,
            subject,
            ..
        } = self.setting;
        let datacenter = connection.vmid_range().await?;
        fleet.ledger.reserve_vmid(
            &subject,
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

    fn is_admitted(&mut self, lane: LaneId) -> bool {
        let memory = &mut *self.memory;
        memory.ticket.take_if(|ticket| *ticket.lane() != lane);
        let (gate, clock) = (&self.setting.fleet.gate, self.setting.connection.clock);
        let join = || gate.join(clock, lane, memory.wake.clone());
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
