//! Reads what placement needs beyond the inventory.
//!
//! Only the template is indispensable. Any other read that fails becomes a warning, unless its error
//! shows that nothing else would work either.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use capve_plan::placement::{self, Mappings, PlacementFacts, Questions};
use capve_plan::{
    Inventory, Problem, Reason, Record, Template, TemplateQuery, VmSpec, diagnose, host_down,
};
use capve_proxmox::{
    Bridge, Content, Error, ErrorKind, NodeName, Result, StorageId, StorageResource, VmConfig,
    VmId, VolumeId,
};
use futures::future::join_all;
use parking_lot::Mutex;

use super::{Connection, ttl_cache::TtlCache};

/// A host that is well can take half a minute over a storage that is not. This is real time, since
/// a busy machine is no faster under a scaled clock.
const STORAGE_PATIENCE: Duration = Duration::from_secs(5);

/// The answer of a storage, or the words for its absence. Both are remembered equally long.
type Answer<T> = Result<T, String>;
type DiskStorages = Vec<(StorageResource, BTreeSet<String>)>;

#[derive(Default)]
pub(super) struct FactCache {
    configs: TtlCache<(NodeName, VmId, Option<String>), VmConfig>,
    bridges: TtlCache<NodeName, Vec<Bridge>>,
    raises_an_mtu: TtlCache<NodeName, bool>,
    storages: TtlCache<NodeName, Answer<DiskStorages>>,
    isos: TtlCache<(NodeName, StorageId), Answer<BTreeSet<VolumeId>>>,
    maintenance: TtlCache<(), BTreeSet<NodeName>>,
    mappings: TtlCache<&'static str, Mappings>,
    cpu_models: TtlCache<(), BTreeSet<String>>,
    vmid_range: TtlCache<(), RangeInclusive<VmId>>,
    last_vmid_range: Mutex<Option<RangeInclusive<VmId>>>,
}

/// The answer if there is one, and otherwise a warning of what goes `unchecked` in the survey.
fn optional<T>(
    facts: &mut PlacementFacts,
    read: Result<T>,
    unchecked: &str,
    path: &str,
) -> Result<Option<T>, Problem> {
    match read {
        Ok(answer) => Ok(Some(answer)),
        Err(error) if is_outage(&error) => Err(diagnose(&error)),
        Err(error) => {
            let message = format!("{unchecked} ({error}): try `pvesh get {path}`");
            (facts.unread).push(Problem::new(Reason::NotChecked, message));
            Ok(None)
        }
    }
}

fn add_maintenance(
    facts: &mut PlacementFacts,
    read: Result<BTreeSet<NodeName>>,
) -> Result<(), Problem> {
    let (unchecked, path) = (
        "HA maintenance was not checked",
        "/cluster/ha/status/current",
    );
    facts.in_maintenance = optional(facts, read, unchecked, path)?.unwrap_or_default();
    Ok(())
}

fn is_outage(error: &Error) -> bool {
    use ErrorKind::{NoQuorum, Tls, Unauthorized, Unreachable, WrongCluster};
    matches!(
        error.kind(),
        Unreachable | Unauthorized | Tls { .. } | NoQuorum | WrongCluster
    )
}

async fn patiently<T>(read: impl Future<Output = Result<T>>) -> Result<Answer<T>> {
    Ok(match tokio::time::timeout(STORAGE_PATIENCE, read).await {
        Ok(answer) => answer.map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer in {} s", STORAGE_PATIENCE.as_secs())),
    })
}

/// Those of `names` that are worth asking.
fn hosts_up(names: &[String], inventory: &Inventory) -> Vec<NodeName> {
    let known = names.iter().filter_map(|name| inventory.host(name));
    let up = known.filter(|(_, host)| !host.is_down());
    up.map(|(name, _)| name.clone()).collect()
}

impl Connection {
    pub async fn placement_facts(
        &self,
        desired: &VmSpec<'_>,
        record: &Record,
        inventory: Arc<Inventory>,
    ) -> Result<PlacementFacts, Problem> {
        let templates = self.templates(desired, &inventory).await?;
        self.placement_facts_for(desired, record, templates, inventory)
            .await
    }

    /// Like [`Self::placement_facts`], given the copies of the template.
    pub async fn placement_facts_for(
        &self,
        desired: &VmSpec<'_>,
        record: &Record,
        templates: Vec<Template>,
        inventory: Arc<Inventory>,
    ) -> Result<PlacementFacts, Problem> {
        let candidates = placement::candidates(desired, record, &templates, &inventory)?;
        let hosts = hosts_up(&candidates, &inventory);
        let questions = Questions::new(desired, &templates, &hosts, &inventory);
        let (equipment, storages, isos, at_default_mtu, maintenance, cpu_models, vmids) = tokio::join!(
            self.bridges_and_mappings(&hosts, &questions.mappings, inventory),
            join_all(questions.storages_of.iter().map(|host| self.storages(host))),
            self.isos(&hosts, &questions.iso_storages),
            self.at_default_mtu(if questions.mtus { &hosts } else { &[] }),
            self.in_maintenance(),
            self.cpu_models(hosts.first().filter(|_| questions.cpu_models)),
            self.datacenter_range(),
        );
        let mut facts = PlacementFacts {
            templates,
            isos,
            at_default_mtu,
            ..equipment?
        };
        for (host, answer) in questions.storages_of.iter().zip(storages) {
            match answer {
                Ok(storages) => {
                    let inventory = Arc::make_mut(&mut facts.inventory);
                    for (storage, formats) in storages {
                        inventory.correct(&storage, formats);
                    }
                }
                Err(why) => facts.unread.push(Problem::new(
                    Reason::NotChecked,
                    format!("the storages of {host} were judged by its statistics alone ({why}): try `pvesm status` there"),
                )),
            }
        }
        add_maintenance(&mut facts, maintenance)?;
        let (unchecked, path) = (
            "spec.cpuType was not checked",
            "/nodes/localhost/capabilities/qemu/cpu",
        );
        facts.cpu_models = optional(&mut facts, cpu_models, unchecked, path)?.unwrap_or_default();
        if desired.spec.vm_id_range.is_none() {
            let unchecked = "the VMID may lie outside the datacenter's range";
            optional(&mut facts, vmids, unchecked, "/cluster/options")?;
        }
        Ok(facts)
    }

    /// What it takes to choose a host for a VM that exists.
    pub async fn migration_facts(
        &self,
        inventory: Arc<Inventory>,
    ) -> Result<PlacementFacts, Problem> {
        let hosts = Vec::from_iter(inventory.hosts.keys().map(NodeName::to_string));
        let (facts, maintenance) = tokio::join!(
            self.equipment(&hosts, false, inventory),
            self.in_maintenance()
        );
        let mut facts = facts?;
        add_maintenance(&mut facts, maintenance)?;
        Ok(facts)
    }

    /// The bridges of `hosts`, and the PCI mappings if they are wanted.
    pub async fn equipment(
        &self,
        hosts: &[String],
        with_devices: bool,
        inventory: Arc<Inventory>,
    ) -> Result<PlacementFacts, Problem> {
        let kinds = BTreeSet::from_iter(with_devices.then_some("pci"));
        self.bridges_and_mappings(&hosts_up(hosts, &inventory), &kinds, inventory)
            .await
    }

    async fn bridges_and_mappings(
        &self,
        hosts: &[NodeName],
        kinds: &BTreeSet<&'static str>,
        inventory: Arc<Inventory>,
    ) -> Result<PlacementFacts, Problem> {
        let caches = &self.facts;
        let bridges = hosts.iter().map(|host| {
            let read = (caches.bridges).get(self.clock, host.clone(), self.client.bridges(host));
            self.unless_hung(host, read)
        });
        let mappings = (kinds.iter())
            .map(|kind| (caches.mappings).get(self.clock, *kind, self.client.mappings(kind)));
        let (bridges, mappings) = tokio::join!(join_all(bridges), join_all(mappings));
        let mut facts = PlacementFacts {
            inventory,
            ..PlacementFacts::default()
        };
        for (host, listed) in hosts.iter().zip(bridges) {
            if let Err(error) = &listed {
                if is_outage(error) {
                    return Err(diagnose(error));
                }
                if self.note_trouble(host, error) || *error.kind() == ErrorKind::OutcomeUnknown {
                    facts.silent.insert(host.clone());
                }
            }
            facts.add_bridges(host, listed.map_err(|error| error.to_string()));
        }
        for (kind, read) in kinds.iter().copied().zip(mappings) {
            let unchecked = "the hosts' resource mappings were not checked";
            let path = format!("/cluster/mapping/{kind}");
            match optional(&mut facts, read, unchecked, &path)? {
                Some(mappings) if kind == "pci" => facts.pci_mappings = mappings,
                Some(mappings) => facts.other_mappings.extend([(kind, mappings)]),
                None => facts.unread_mappings.extend([kind]),
            }
        }
        Ok(facts)
    }

    /// The copies of the machine's template that can be read now; at least one.
    pub async fn templates(
        &self,
        desired: &VmSpec<'_>,
        inventory: &Inventory,
    ) -> Result<Vec<Template>, Problem> {
        let query = TemplateQuery::of(desired)?;
        let inventory = &*query.allowed_in(desired, inventory)?;
        let copies = query.find(inventory)?;
        let reads = copies.iter().map(|(vmid, guest)| {
            self.template(&query, desired.snapshot(), *vmid, &guest.host, inventory)
        });
        let (read, unread): (Vec<_>, Vec<_>) =
            join_all(reads).await.into_iter().partition(Result::is_ok);
        match unread.into_iter().find_map(Result::err) {
            Some(problem) if read.is_empty() => Err(problem),
            _ => Ok(read.into_iter().flatten().collect()),
        }
    }

    async fn template(
        &self,
        query: &TemplateQuery,
        snapshot: Option<&str>,
        vmid: VmId,
        host: &NodeName,
        inventory: &Inventory,
    ) -> Result<Template, Problem> {
        if inventory.is_down(host) {
            let Problem { reason, message } = host_down(host);
            return Err(Problem::new(
                reason,
                format!("the template {vmid} cannot be cloned: {message}"),
            ));
        }
        let configs = &self.facts.configs;
        let read = configs.get(
            self.clock,
            (host.clone(), vmid, None),
            self.client.vm_config(host, vmid),
        );
        let config = match self.unless_hung(host, read).await {
            Ok(config) if query.is_met_by(vmid, &config) => config,
            Err(error) if *error.kind() != ErrorKind::NotOnNode => {
                return Err(self.trouble_on(host, &error));
            }
            _ => return Err(query.not_found(inventory)),
        };
        // A snapshot has notes of its own, which would hide whose VM this is.
        let Some(snapshot) = snapshot.filter(|_| !Template::is_forbidden(&config)) else {
            return Ok(Template {
                vmid,
                host: host.clone(),
                config,
            });
        };
        let key = (host.clone(), vmid, Some(snapshot.into()));
        let read = configs.get(
            self.clock,
            key,
            self.client.snapshot_config(host, vmid, snapshot),
        );
        let then = self.unless_hung(host, read).await;
        let then = then.map_err(|error| {
            Problem::new(Reason::TemplateNotFound, format!("spec.snapName: {error}"))
        })?;
        let config = VmConfig::from_pairs(
            then.iter()
                .chain(config.get("template").map(|flag| ("template", flag))),
        );
        Ok(Template {
            vmid,
            host: host.clone(),
            config,
        })
    }

    /// Reads the template once more, just before it is cloned.
    pub async fn confirm_template(
        &self,
        query: &TemplateQuery,
        host: &NodeName,
        vmid: VmId,
    ) -> Result<(), Problem> {
        if matches!(query, TemplateQuery::Id(_)) {
            return Ok(());
        }
        let config = self
            .client
            .vm_config(host, vmid)
            .await
            .map_err(|error| self.trouble_on(host, &error))?;
        if query.is_met_by(vmid, &config) {
            return Ok(());
        }
        self.facts.configs.clear();
        Err(Problem::new(
            Reason::TemplateNotFound,
            format!("VM {vmid} is no longer a template with {query}"),
        ))
    }

    /// The datacenter's range. While that cannot be read, it is the one last seen, or else it begins
    /// at the VMID that Proxmox suggests.
    pub async fn vmid_range(&self) -> Result<RangeInclusive<u32>, Problem> {
        let range = match self.datacenter_range().await {
            Ok(range) => range,
            Err(error) if is_outage(&error) => return Err(diagnose(&error)),
            Err(_) => {
                let last = self.facts.last_vmid_range.lock().clone();
                match last {
                    Some(range) => range,
                    None => self.client.next_id().await.unwrap_or(VmId::MIN)..=VmId::MAX,
                }
            }
        };
        Ok(range.start().get()..=range.end().get())
    }

    async fn datacenter_range(&self) -> Result<RangeInclusive<VmId>> {
        let cache = &self.facts.vmid_range;
        let range = cache.get(self.clock, (), self.client.vmid_range()).await?;
        *self.facts.last_vmid_range.lock() = Some(range.clone());
        Ok(range)
    }

    /// The storages for disks as `host` sees them now.
    pub async fn storages(&self, host: &NodeName) -> Answer<DiskStorages> {
        let read = patiently(self.client.disk_storages(host));
        let answer = self.facts.storages.get(self.clock, host.clone(), read);
        let answer = self.unless_hung(host, answer).await;
        answer.map_err(|error| error.to_string())?
    }

    async fn isos(
        &self,
        hosts: &[NodeName],
        storages: &BTreeSet<StorageId>,
    ) -> BTreeMap<(NodeName, StorageId), Answer<BTreeSet<VolumeId>>> {
        let places = (hosts.iter()).flat_map(|host| storages.iter().map(move |id| (host, id)));
        let mut lists = Vec::new();
        for (host, id) in places {
            let read = patiently(async move {
                match (self
                    .client
                    .storage_content(host, id, Some(Content::Iso), None))
                .await
                {
                    Ok(volumes) => Ok(volumes.into_iter().map(|volume| volume.id).collect()),
                    Err(error) if *error.kind() == ErrorKind::UnknownStorage => Ok(BTreeSet::new()),
                    Err(error) => Err(error),
                }
            });
            lists.push(async move {
                let place = (host.clone(), id.clone());
                let answer = self.facts.isos.get(self.clock, place.clone(), read);
                let answer = self.unless_hung(host, answer).await;
                let answer = answer.map_err(|error| error.to_string());
                (place, answer.and_then(|answer| answer))
            });
        }
        join_all(lists).await.into_iter().collect()
    }

    /// A host that gives no answer is left out, and placement warns of what it cannot tell.
    async fn at_default_mtu(&self, hosts: &[NodeName]) -> BTreeSet<NodeName> {
        let answers = hosts.iter().map(|host| async move {
            let cache = &self.facts.raises_an_mtu;
            let raises = cache.get(self.clock, host.clone(), self.client.raises_an_mtu(host));
            matches!(self.unless_hung(host, raises).await, Ok(false)).then(|| host.clone())
        });
        join_all(answers).await.into_iter().flatten().collect()
    }

    /// The endpoint answers this itself, whichever host is named.
    async fn cpu_models(&self, host: Option<&NodeName>) -> Result<BTreeSet<String>> {
        let Some(host) = host else {
            return Ok(BTreeSet::new());
        };
        let cache = &self.facts.cpu_models;
        cache
            .get(self.clock, (), self.client.cpu_models(host))
            .await
    }

    async fn in_maintenance(&self) -> Result<BTreeSet<NodeName>> {
        let hosts = async { Ok(self.client.ha_status().await?.maintenance) };
        match self.facts.maintenance.get(self.clock, (), hosts).await {
            // The lack of `Sys.Audit` is reported at first contact, and need hide nothing here.
            Err(error) if matches!(error.kind(), ErrorKind::Forbidden { .. }) => {
                Ok(BTreeSet::new())
            }
            found => found,
        }
    }
}
