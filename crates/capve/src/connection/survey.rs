//! Reads what placement needs beyond the inventory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use capve_plan::placement::{self, Survey};
use capve_plan::{
    Inventory, Problem, Reason, Record, Subject, Template, TemplateQuery, diagnose, host_down, pci,
};
use capve_proxmox::{ErrorKind, NodeName, Result, VmConfig, VmId};
use futures::future::join_all;

use super::{Connection, memo::Memo};

type PciMappings = BTreeMap<String, BTreeMap<NodeName, usize>>;

#[derive(Default)]
pub(super) struct Surveyor {
    configs: Memo<(NodeName, VmId, Option<String>), VmConfig>,
    bridges: Memo<NodeName, BTreeSet<String>>,
    maintenance: Memo<(), BTreeSet<NodeName>>,
    pci_mappings: Memo<(), PciMappings>,
    vmid_range: Memo<(), RangeInclusive<VmId>>,
}

impl Connection {
    pub async fn survey(
        &self,
        subject: &Subject<'_>,
        record: &Record,
        inventory: Arc<Inventory>,
    ) -> Result<Survey, Problem> {
        let templates = self.templates(subject, &inventory).await?;
        self.survey_for(subject, record, templates, inventory).await
    }

    /// Like [`Self::survey`], given the copies of the template.
    pub async fn survey_for(
        &self,
        subject: &Subject<'_>,
        record: &Record,
        templates: Vec<Template>,
        inventory: Arc<Inventory>,
    ) -> Result<Survey, Problem> {
        let candidates = placement::candidates(subject, record, &templates, &inventory)?;
        let inherited = templates
            .iter()
            .flat_map(|template| pci::in_config(&template.config));
        let has_devices = inherited
            .chain(pci::asked_for(subject.spec))
            .next()
            .is_some();
        let (equipment, in_maintenance) = tokio::join!(
            self.equipment(&candidates, has_devices, inventory),
            self.in_maintenance()
        );
        Ok(Survey {
            templates,
            in_maintenance: in_maintenance.map_err(|error| diagnose(&error))?,
            ..equipment?
        })
    }

    /// The bridges of `hosts`, and the PCI mappings if they are wanted.
    pub async fn equipment(
        &self,
        hosts: &[String],
        with_devices: bool,
        inventory: Arc<Inventory>,
    ) -> Result<Survey, Problem> {
        let online = hosts
            .iter()
            .filter_map(|name| inventory.host(name))
            .filter(|(_, host)| host.is_online());
        let bridges = join_all(
            online.map(|(host, _)| async move { (host.clone(), self.bridges(host).await) }),
        );
        let (bridges, pci_mappings) = tokio::join!(bridges, self.pci_mappings(with_devices));
        Ok(Survey {
            bridges: bridges.into_iter().collect(),
            pci_mappings: pci_mappings.map_err(|error| diagnose(&error))?,
            inventory,
            ..Survey::default()
        })
    }

    /// The copies of the machine's template that can be read now; at least one.
    pub async fn templates(
        &self,
        subject: &Subject<'_>,
        inventory: &Inventory,
    ) -> Result<Vec<Template>, Problem> {
        let query = TemplateQuery::of(subject)?;
        let copies = query.find(inventory)?;
        let reads = copies.iter().map(|(vmid, guest)| {
            self.template(&query, subject.snapshot(), *vmid, &guest.host, inventory)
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
        let configs = &self.surveyor.configs;
        let config = match configs
            .get(
                self.clock,
                (host.clone(), vmid, None),
                self.client.vm_config(host, vmid),
            )
            .await
        {
            Ok(config) if query.is_met_by(vmid, &config) => config,
            Err(error) if *error.kind() != ErrorKind::NotOnNode => {
                return Err(self.trouble_on(host, &error));
            }
            _ => return Err(query.not_found(inventory)),
        };
        let Some(snapshot) = snapshot else {
            return Ok(Template {
                vmid,
                host: host.clone(),
                config,
            });
        };
        let key = (host.clone(), vmid, Some(snapshot.into()));
        let then = configs
            .get(
                self.clock,
                key,
                self.client.snapshot_config(host, vmid, snapshot),
            )
            .await;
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
        self.surveyor.configs.clear();
        Err(Problem::new(
            Reason::TemplateNotFound,
            format!("VM {vmid} is no longer a template with {query}"),
        ))
    }

    pub async fn vmid_range(&self) -> Result<RangeInclusive<u32>, Problem> {
        let range = self
            .surveyor
            .vmid_range
            .get(self.clock, (), self.client.vmid_range())
            .await;
        range
            .map(|range| range.start().get()..=range.end().get())
            .map_err(|error| diagnose(&error))
    }

    async fn bridges(&self, host: &NodeName) -> Result<BTreeSet<String>, String> {
        let names = async {
            Ok(self
                .client
                .bridges(host)
                .await?
                .into_iter()
                .map(|bridge| bridge.name)
                .collect())
        };
        let names = self
            .surveyor
            .bridges
            .get(self.clock, host.clone(), names)
            .await;
        names.map_err(|error| {
            self.note_trouble(host, &error);
            error.to_string()
        })
    }

    async fn in_maintenance(&self) -> Result<BTreeSet<NodeName>> {
        let hosts = async { Ok(self.client.ha_status().await?.maintenance) };
        match self.surveyor.maintenance.get(self.clock, (), hosts).await {
            // The lack of `Sys.Audit` is reported at first contact, and need hide nothing here.
            Err(error) if matches!(error.kind(), ErrorKind::Forbidden { .. }) => {
                Ok(BTreeSet::new())
            }
            found => found,
        }
    }

    async fn pci_mappings(&self, are_wanted: bool) -> Result<PciMappings> {
        if !are_wanted {
            return Ok(PciMappings::new());
        }
        let mappings = async {
            Ok(self
                .client
                .pci_mappings()
                .await?
                .into_iter()
                .map(|mapping| (mapping.id, mapping.devices))
                .collect())
        };
        self.surveyor
            .pci_mappings
            .get(self.clock, (), mappings)
            .await
    }
}
