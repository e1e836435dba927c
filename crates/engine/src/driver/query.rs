//! Answers the planner's queries. Nothing here changes Proxmox.

use capve_plan::placement::{self, PlacementFacts};
use capve_plan::reservation::{Choice, Reservations};
use capve_plan::separation::HaRules;
use capve_plan::{
    Answer, ConfigView, FirewallPart, HaEntries, Power, Problem, Query, Template, Track,
    clone_request, diagnose, is_own_ha_rule, recipe,
};
use capve_proxmox::{ErrorKind, HaName, NodeName, TaskFilter, Upid, VmId};

use super::{Driver, Halt, RecordStore, Setting, Stop};

impl<S: RecordStore> Driver<'_, S> {
    pub(super) async fn query(
        &mut self,
        query: Query,
        track: Track<'_>,
    ) -> Result<(), Stop<S::Error>> {
        use Query::{Addresses, Admission, Format, MayMigrate, Namesakes};
        let had_permit = self.call_permit.is_some();
        if !matches!(
            query,
            Addresses | Format | Admission(_) | MayMigrate(_) | Namesakes
        ) {
            self.permit_calls()?;
        }
        let Setting {
            connection, site, ..
        } = self.setting;
        let client = &connection.client;
        let failed = |error| diagnose(&error);
        let answer = match &query {
            Query::Vm(vmid) => {
                let how = self.pass.vm_lookup(*vmid, track, &self.inventory);
                let uuid = self.record().uuid;
                let found =
                    connection.locate(uuid, *vmid, &how.hints, how.absence_needs_quorum, how.view);
                Ok(Answer::Vm(found.await?))
            }
            Query::Spare(vmid) => {
                let uuid = self
                    .record()
                    .spare
                    .as_ref()
                    .map(|spare| spare.uuid)
                    .unwrap_or_default();
                let hints = Vec::from_iter(self.pass.host(&self.inventory).cloned());
                let found = connection.locate(uuid, *vmid, &hints, false, ConfigView::Intended);
                Ok(Answer::Spare(found.await?))
            }
            Query::Power(host, vmid) => {
                let status = client.vm_status(host, *vmid).await;
                let status = status.map_err(|error| connection.trouble_on(host, &error))?;
                Ok(Answer::Power(Power::of(&status), status.ha_managed))
            }
            Query::ConfigInEffect(host, vmid) => {
                let config = client.current_vm_config(host, *vmid).await;
                Ok(Answer::Config(
                    config.map_err(|error| connection.trouble_on(host, &error))?,
                ))
            }
            Query::GuestTask(hosts, vmid) => Ok(Answer::Flag(self.has_task(hosts, *vmid).await?)),
            Query::LockTask { host, kind, vmid } => {
                let tasks = self.running_tasks(host, Some(kind), *vmid).await?;
                Ok(Answer::Flag(!tasks.is_empty()))
            }
            Query::Download(file) => {
                let tasks = (self.running_tasks(&file.host, Some("download"), None)).await?;
                Ok(Answer::Flag(
                    tasks
                        .iter()
                        .any(|upid| upid.id() == file.volume.file_name()),
                ))
            }
            Query::Replication(vmid) => {
                let mut jobs = client.replication_jobs().await.map_err(failed)?;
                jobs.retain(|job| job.guest == *vmid);
                Ok(Answer::Replication(jobs))
            }
            Query::Version => Ok(Answer::Version(client.version().await.map_err(failed)?)),
            Query::Ha(vmid, name) => Ok(Answer::Ha(
                self.ha_entries(*vmid, name).await.map_err(failed)?.setup(),
            )),
            Query::HaEntries(vmid, name) => Ok(Answer::HaEntries(Box::new(
                self.ha_entries(*vmid, name).await.map_err(failed)?,
            ))),
            Query::HaRules(name) => Ok(Answer::HaRules(
                self.ha_rules(name).await.map_err(failed)?.map(Box::new),
            )),
            MayMigrate(limit) => Ok(Answer::Flag(site.reserve(|all, now| {
                all.may_migrate(self.record(), *limit, &self.inventory, now)
            }))),
            Query::Destination(vm, goal) => {
                let mut facts = connection.migration_facts(self.inventory.clone()).await?;
                facts.unreached = self.pass.unreached_hosts().to_vec();
                match self.choose(|choice, all| choice.relocate(all, vm, goal, &facts))? {
                    Some(chosen) => Ok(Answer::Move(chosen)),
                    None => {
                        self.pass
                            .answered(MayMigrate(goal.max_parallel), Answer::Flag(false));
                        return Ok(());
                    }
                }
            }
            // The inventory may be older than the last move.
            Query::Pool(vmid) => {
                let resources = client.resources().await.map_err(failed)?;
                let pool = resources.guest(*vmid).and_then(|guest| guest.pool.clone());
                Ok(Answer::Pool(pool))
            }
            Query::DatacenterFirewall => Ok(Answer::DatacenterFirewall(
                client.datacenter_firewall().await.map_err(failed)?,
            )),
            Query::Firewall(host, vmid, part) => {
                let answer = self.firewall(host, *vmid, *part).await;
                Ok(answer.map_err(|error| connection.trouble_on(host, &error))?)
            }
            Query::Equipment { with_devices } => {
                let hosts = Vec::from_iter(self.inventory.hosts.keys().map(NodeName::to_string));
                let facts = connection.equipment(&hosts, *with_devices, self.inventory.clone());
                Ok(Answer::Equipment(Box::new(facts.await?)))
            }
            Query::Placement => {
                let answer = self.placement().await?;
                // A machine that goes on to wait in a queue has no further calls to make.
                self.call_permit.take_if(|_| !had_permit);
                Ok(answer)
            }
            Query::Recipes => {
                // A template that cannot be read is no reason to give up its clone.
                let facts = self.facts().await.unwrap_or_default();
                let recipes = facts
                    .templates
                    .iter()
                    .map(|one| (one.vmid, self.recipe(one)));
                let host = self.choose(|choice, all| choice.host_to_leave(all, &facts));
                Ok(Answer::Recipes(recipes.collect(), host))
            }
            Query::FreeVmid => {
                let range = connection.vmid_range().await?;
                let vmid =
                    self.choose(|choice, all| choice.reserve_vmid(all, &self.inventory, &range));
                Ok(Answer::FreeVmid(vmid?))
            }
            Query::Volumes(volumes) => {
                // Machines that wait for a slow storage must leave the connection to the others.
                self.call_permit = None;
                self.disks(volumes).await.map(Answer::Volumes)
            }
            Query::Files(storages) => self.files(storages).await.map(Answer::Volumes),
            Query::Unfreed(host, vmid) => self.unfreed(host, *vmid).await.map(Answer::Unfreed),
            Admission(queue) => {
                let held = &mut *self.held;
                held.permit.take_if(|permit| permit.queue() != queue);
                let (clock, wake) = (connection.clock, held.wake.clone());
                let join = || match self.pass.record().is_spare() {
                    true => site.queues.join_behind(clock, queue.clone(), wake),
                    false => site.queues.join(clock, queue.clone(), wake),
                };
                Ok(Answer::Flag(
                    held.permit.get_or_insert_with(join).is_admitted(),
                ))
            }
            Namesakes => Ok(Answer::Namesakes(
                self.store.namesakes(self.record()).await?,
            )),
            Addresses => {
                let claimed = self.store.addresses(self.pass.record()).await;
                Ok(Answer::Addresses(claimed.map_err(Halt::Store)?))
            }
            Format => {
                let bootstrap = self.store.bootstrap().await.map_err(Halt::Store)?;
                Ok(Answer::Format(bootstrap.map(|bootstrap| bootstrap.format)))
            }
        };
        match answer {
            Ok(answer) => self.pass.answered(query, answer),
            Err(error) => {
                tracing::warn!(vmid = self.record().vmid.map(u32::from), %error, "listing a storage failed");
                self.pass.listing_failed(&query, &error, self.now());
            }
        }
        Ok(())
    }

    async fn facts(&self) -> Result<PlacementFacts, Problem> {
        let Setting {
            connection,
            desired,
            ..
        } = self.setting;
        let mut facts =
            (connection.placement_facts(&desired, self.record(), self.inventory.clone())).await?;
        facts.unreached = self.pass.unreached_hosts().to_vec();
        Ok(facts)
    }

    fn recipe(&self, template: &Template) -> String {
        recipe(&self.setting.desired, self.record(), template)
    }

    fn choose<T>(&self, choose: impl FnOnce(Choice, &mut Reservations) -> T) -> T {
        let (desired, group) = (&self.setting.desired, self.setting.group);
        let (record, random) = (self.record(), rand::random());
        (self.setting.site).reserve(|all, now| {
            choose(
                Choice {
                    desired,
                    record,
                    group,
                    now,
                    random,
                },
                all,
            )
        })
    }

    async fn placement(&self) -> Result<Answer, Problem> {
        let (facts, range) = tokio::join!(self.facts(), self.setting.connection.vmid_range());
        let (mut facts, range, desired) = (facts?, range?, &self.setting.desired);
        facts.spares = self.pass.spares();
        let (vmid, placement) = self.choose(|choice, all| choice.place(all, &facts, &range))?;
        clone_request(desired, self.record(), vmid, &placement)?;
        if let Some(size) = placement.size {
            let spare = facts
                .spares
                .iter()
                .find(|spare| spare.vmid == vmid && self.record().vmid.is_none());
            let chosen = (self.record()).with(|record| {
                (record.vmid, record.spare) = (Some(vmid), spare.map(|it| it.id.clone()))
            });
            let charged = self.store.charge(&chosen, size).await;
            // A machine that waits for its limit holds no room on a host.
            charged.inspect_err(|_| self.choose(|choice, all| all.lapse(choice.record)))?;
        }
        for warning in placement::warnings(desired, &facts, &placement) {
            self.store.warn(&warning);
        }
        let template = facts
            .templates
            .iter()
            .find(|one| one.vmid == placement.template);
        Ok(Answer::Placement(
            vmid,
            Box::new(placement),
            template.map(|one| self.recipe(one)),
        ))
    }

    async fn has_task(&self, hosts: &[NodeName], vmid: VmId) -> Result<bool, Problem> {
        for host in hosts {
            if !self.running_tasks(host, None, Some(vmid)).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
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

    async fn firewall(
        &self,
        host: &NodeName,
        vmid: VmId,
        part: FirewallPart,
    ) -> capve_proxmox::Result<Answer> {
        let client = &self.setting.connection.client;
        Ok(match part {
            FirewallPart::Options => {
                Answer::FirewallOptions(client.firewall_options(host, vmid).await?)
            }
            FirewallPart::Rules => Answer::FirewallRules(client.firewall_rules(host, vmid).await?),
            FirewallPart::IpSets => Answer::IpSets(client.ip_sets(host, vmid).await?),
        })
    }

    /// `None` while the cluster has groups.
    async fn ha_rules(&self, name: &HaName) -> capve_proxmox::Result<Option<HaRules>> {
        let client = &self.setting.connection.client;
        match client.ha_groups().await {
            Err(error) if *error.kind() == ErrorKind::Unsupported => {}
            groups => return groups.map(|_| None),
        }
        let mut separations = client.ha_separation_rules().await?.into_iter();
        Ok(Some(HaRules {
            separation: separations.find(|rule| rule.name == *name),
            confinements: client.ha_rules().await?,
            managed: client.ha_guests().await?,
            in_maintenance: client.ha_status().await?.maintenance,
        }))
    }

    async fn ha_entries(&self, vmid: VmId, name: &HaName) -> capve_proxmox::Result<HaEntries> {
        let client = &self.setting.connection.client;
        let mut entries = HaEntries::default();
        // The version does not tell: groups last until every host has been upgraded from 8.
        match client.ha_groups().await {
            Err(error) if *error.kind() == ErrorKind::Unsupported => {
                let mut rules = client.ha_rules().await?.into_iter();
                entries.uses_rules = true;
                entries.rule = rules.find(|rule| is_own_ha_rule(rule, name));
            }
            groups => entries.group = groups?.into_iter().find(|group| group.name == *name),
        }
        let mut resources = client.ha_resources().await?.into_iter();
        entries.resource = resources.find(|resource| resource.vmid == vmid);
        Ok(entries)
    }
}
