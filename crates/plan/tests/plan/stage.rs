//! A Proxmox of one VM, against which the planner's own [`Pass`] is played.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use capve_plan::maintenance::Cordon;
use capve_plan::orphan::MarkedVm;
use capve_plan::placement::{Migrant, PlacementFacts};
use capve_plan::spare::{SpareOffer, UNFINISHED, vm_name};
use capve_plan::{
    Action, ActionKind, Answer, Assigned, Evidence, FirewallProgress, HaSetup, HostVolume,
    Inventory, Outcome, Pass, Power, Query, Reason, Record, Step, TaskResult, Track, Vm, VmMemory,
    VmSpec, examine,
};
use capve_proxmox_types::{Error, ErrorKind, NodeName, Upid, VmConfig, VmId};
use capve_seed::Format;
use serde_json::{Value, from_value, json};
use uuid::Uuid;

use crate::firewall::Firewall;
use crate::support::*;

/// Longer than any back-off, and than a request can be late.
pub const A_WHILE: Duration = Duration::from_secs(61);

/// What goes wrong at one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The step is taken, and then the manager dies.
    Crash,
    /// An action takes effect, but its reply is lost.
    LostReply,
    /// An action never arrives.
    LostRequest,
}

pub struct Proxmox {
    pub inventory: Inventory,
    pub vm: Option<(NodeName, VmConfig)>,
    pub power: Power,
    pub ignores_shutdown: bool,
    /// As HA may, which only takes a request.
    pub ignores_migrations: bool,
    pub ha: HaSetup,
    pub pool: Option<String>,
    pub firewall: Firewall,
    pub files: BTreeSet<HostVolume>,
    pub namesakes: Vec<MarkedVm>,
    /// What it answers to every action or listing of a kind.
    pub refusals: HashMap<ActionKind, Error>,
    /// The kinds of the actions that have taken effect, and of the listings of disks.
    pub done: Vec<ActionKind>,
}

pub struct Stage {
    pub manifests: Manifests,
    pub cordons: Vec<Cordon>,
    pub failure_domain: Option<&'static str>,
    pub spares: Vec<SpareOffer>,
    pub record: Record,
    pub proxmox: Proxmox,
    memory: VmMemory,
    pub now: Duration,
    /// How many steps have been taken, and the one at which something goes wrong.
    pub steps: usize,
    pub fault: Option<(usize, Fault)>,
}

pub fn error(kind: ErrorKind) -> Error {
    Error::new("test", kind, "no")
}

impl Stage {
    pub fn new(spec: Value) -> Self {
        let proxmox = Proxmox {
            inventory: inventory(),
            vm: None,
            power: Power::Stopped,
            ignores_shutdown: false,
            ignores_migrations: false,
            ha: HaSetup {
                uses_rules: true,
                has_resource: false,
                has_confinement: false,
            },
            files: BTreeSet::new(),
            namesakes: Vec::new(),
            pool: None,
            firewall: Firewall::default(),
            refusals: HashMap::new(),
            done: Vec::new(),
        };
        Self {
            manifests: Manifests::new(spec),
            cordons: Vec::new(),
            failure_domain: None,
            spares: Vec::new(),
            record: record(),
            proxmox,
            memory: VmMemory::new(),
            now: Duration::ZERO,
            steps: 0,
            fault: None,
        }
    }

    pub fn running(spec: Value) -> Self {
        let mut stage = Self::new(spec);
        stage.finish(Track::Run);
        stage.now += A_WHILE * 5;
        stage
    }

    /// Replaces the machine's manifest, some time later.
    pub fn respecify(&mut self, spec: Value) {
        self.manifests.spec = from_value(spec).unwrap();
        self.now += A_WHILE * 5;
    }

    pub fn restart(&mut self) {
        (self.memory, self.now) = (VmMemory::resumed(&self.record), Duration::ZERO);
    }

    /// Puts back the record of a moment during the clone, as a restore does.
    pub fn rewind(&mut self) {
        (self.record.started, self.record.ran) = (false, false);
        self.record.seed = Default::default();
        self.restart();
        self.now += A_WHILE;
    }

    pub fn refuse(&mut self, kind: ActionKind, why: ErrorKind) {
        self.proxmox.refusals.insert(kind, error(why));
    }

    /// The actions of one pass, and the reason that it ends with.
    pub fn play(&mut self, track: Track) -> (String, Reason) {
        let mut actions = Vec::new();
        let outcome = self.pass(track, &mut actions).expect("no crash");
        (
            actions.join(" "),
            outcome.unwrap_or_else(|wait| wait.problem.reason),
        )
    }

    /// One pass, however it ends. `None` after a crash.
    pub fn attempt(&mut self, track: Track) -> Option<()> {
        self.pass(track, &mut Vec::new()).map(drop)
    }

    /// The actions of all passes up to the track's goal, with time for every wait to end.
    pub fn finish(&mut self, track: Track) -> String {
        let mut actions = Vec::new();
        for _ in 0..20 {
            match self.pass(track, &mut actions) {
                Some(Ok(_)) => return actions.join(" "),
                Some(Err(_)) => self.now += A_WHILE,
                None => self.restart(),
            }
        }
        panic!(
            "{track:?} is stuck after {actions:?}, with {:?}",
            self.fault
        )
    }

    #[track_caller]
    pub fn expect(&mut self, track: Track, actions: &str, end: Reason) {
        assert_eq!(self.play(track), (actions.into(), end));
    }

    /// `None` after a crash.
    fn pass(&mut self, track: Track, actions: &mut Vec<&'static str>) -> Option<Outcome> {
        let (proxmox, now, record) = (&mut self.proxmox, self.now, self.record.clone());
        let name = if record.is_spare() {
            vm_name(&record.name)
        } else {
            record.name.clone()
        };
        let desired = VmSpec {
            cordons: &self.cordons,
            failure_domain: self.failure_domain,
            spares: &self.spares,
            role: self.record.is_spare().then_some(UNFINISHED),
            name: &name,
            ..self.manifests.desired()
        };
        let mut pass = Pass::new(desired, Evidence::default(), record, &mut self.memory);
        for _ in 0..200 {
            self.steps += 1;
            let fault = self
                .fault
                .and_then(|(at, fault)| (at == self.steps).then_some(fault));
            match pass.next(track, &proxmox.inventory, now) {
                Step::Look(ref query @ Query::Destination(ref vm, ref goal)) => {
                    let migrant = Migrant {
                        desired: &desired,
                        record: &self.record,
                        group: Default::default(),
                        vm,
                    };
                    let facts = PlacementFacts {
                        inventory: proxmox.inventory.clone().into(),
                        unreached: pass.unreached_hosts().to_vec(),
                        ..PlacementFacts::default()
                    };
                    match migrant.destination(goal, &facts, []) {
                        Ok(chosen) => pass.answered(query.clone(), Answer::Move(chosen)),
                        Err(problem) => return Some(Err(problem.into())),
                    }
                }
                Step::Look(query) => match proxmox.answer(&query, &self.record) {
                    Ok(answer) => pass.answered(query, answer),
                    Err(error) => pass.listing_failed(&query, &error, now),
                },
                Step::Save(record) => drop(pass.saved(*record, None)),
                Step::SaveSeedName(record, file) => drop(pass.saved(*record, Some(file))),
                Step::Act(action) => {
                    actions.push(action.kind().label());
                    let effect = pass.sending(&action);
                    let reply = proxmox.request(&action, &self.record, fault);
                    let task = reply.as_ref().map(Option::as_ref);
                    actions.extend(pass.sent(*action, effect, task, now).map(|_| "warn"));
                    if let Ok(Some(upid)) = task {
                        let result = TaskResult::Succeeded {
                            is_clean: true,
                            unfreed: &[],
                            warnings: &[],
                        };
                        pass.task_ended(ActionKind::Clone, upid, result, now);
                    }
                }
                Step::Warn(_) => actions.push("warn"),
                Step::Wait(wait) => return Some(Err(wait)),
                Step::Done(reason) => return Some(Ok(reason)),
                Step::Await(kind) => panic!("no task for {kind:?} is running"),
            }
            self.record = pass.record().clone();
            if fault == Some(Fault::Crash) {
                return None;
            }
        }
        panic!("no end after {actions:?}")
    }
}

impl Proxmox {
    pub fn edit(&mut self, changes: &[(&str, &str)]) {
        let (_, config) = self.vm.as_mut().unwrap();
        *config = changed(config, changes);
    }

    pub fn get(&self, key: &str) -> &str {
        self.vm.as_ref().unwrap().1.get(key).unwrap_or_default()
    }

    pub fn count(&self, kind: ActionKind) -> usize {
        self.done.iter().filter(|done| **done == kind).count()
    }

    pub fn find(&self, uuid: Uuid, vmid: VmId) -> Vm {
        let found = self.vm.clone();
        found.map_or(Vm::Absent, |(host, config)| {
            examine(uuid, host, vmid, config)
        })
    }

    fn answer(&mut self, query: &Query, record: &Record) -> Result<Answer, Error> {
        Ok(match query {
            Query::Vm(vmid) => Answer::Vm(self.find(record.uuid, *vmid)),
            Query::Spare(vmid) => {
                Answer::Spare(self.find(record.spare.as_ref().unwrap().uuid, *vmid))
            }
            Query::Placement => {
                let placement = json!({
                    "site": "", "host": "pve2", "route": "Migration", "template": 9000,
                    "templateHost": "pve1", "cloneStorage": {"id": "ceph"}, "memoryMib": 2048,
                    "disks": ["scsi0"],
                });
                Answer::Placement(
                    record.vmid.unwrap_or(id(100)),
                    from_value(placement).unwrap(),
                    record.is_spare().then(String::new),
                )
            }
            Query::Addresses => Answer::Addresses(Ok(vec![Assigned {
                device: "net0".into(),
                address: parse("192.0.2.10/24"),
                gateway: None,
                metric: None,
            }])),
            Query::Volumes(asked) => {
                self.admit(ActionKind::ListDisks)?;
                Answer::Volumes(
                    asked
                        .iter()
                        .filter(|_| self.vm.is_some())
                        .cloned()
                        .collect(),
                )
            }
            Query::Power(..) => Answer::Power(self.power.clone(), self.ha.has_resource),
            Query::Namesakes => {
                let others = self
                    .namesakes
                    .iter()
                    .filter(|vm| Some(vm.vmid) != record.vmid);
                Answer::Namesakes(others.cloned().collect())
            }
            Query::Files(_) => Answer::Volumes(self.files.clone()),
            Query::ConfigInEffect(..) => Answer::Config(self.vm.clone().unwrap().1),
            Query::Format => Answer::Format(Ok(Format::CloudConfig)),
            Query::Equipment { .. } => Answer::Equipment(Box::new(PlacementFacts {
                inventory: self.inventory.clone().into(),
                ..PlacementFacts::default()
            })),
            Query::Ha(..) => Answer::Ha(self.ha),
            Query::HaEntries(..) => Answer::HaEntries(Box::default()),
            Query::DatacenterFirewall | Query::Firewall(..) => self.firewall.answer(query),
            Query::Pool(_) => Answer::Pool(self.pool.clone()),
            Query::Admission(_)
            | Query::MayMigrate(_)
            | Query::LockTask { .. }
            | Query::GuestTask(..) => Answer::Flag(true),
            other => panic!("unexpected {other:?}"),
        })
    }

    fn admit(&mut self, kind: ActionKind) -> Result<(), Error> {
        self.refusals.get(&kind).cloned().map_or(Ok(()), Err)?;
        self.done.push(kind);
        Ok(())
    }

    /// Only a clone has a task.
    fn request(
        &mut self,
        action: &Action,
        stored: &Record,
        fault: Option<Fault>,
    ) -> Result<Option<Upid>, Error> {
        if fault != Some(Fault::LostRequest) {
            self.admit(action.kind())?;
            self.carry_out(action.clone(), stored);
        }
        if matches!(fault, Some(Fault::LostReply | Fault::LostRequest)) {
            return Err(error(ErrorKind::OutcomeUnknown).with_may_have_run(true));
        }
        let upid = || parse("UPID:pve1:00000001:00000001:65920080:qmclone:9000:a@pve!b:");
        Ok(matches!(action, Action::Clone(_)).then(upid))
    }

    /// Also checks that whatever an action makes was recorded first.
    fn carry_out(&mut self, action: Action, stored: &Record) {
        match action {
            Action::Clone(request) => {
                assert!(stored.vmid == Some(request.new_id) && self.vm.is_none());
                let own = config(&[
                    ("template", ""),
                    ("name", &request.name.unwrap()),
                    ("description", &request.description.unwrap()),
                    ("scsi0", "ceph:vm-100-disk-0,size=20G"),
                    ("boot", "c"),
                ]);
                self.pool = request.pool.map(|pool| pool.to_string());
                self.vm = Some((request.node, own));
            }
            Action::Update(vm, update, _) => {
                self.vm = Some((vm.host().clone(), updated(vm.config(), &update)))
            }
            Action::Migrate { vm, target, .. } => self.vm = Some((target, vm.config().clone())),
            Action::Relocate { vm, target, .. } => {
                assert_eq!(
                    stored.moving.as_ref().map(|moving| &moving.to),
                    Some(&target)
                );
                if !self.ignores_migrations {
                    self.vm = Some((target, vm.config().clone()));
                }
            }
            Action::Resize { gib, .. } => {
                self.edit(&[("scsi0", &format!("ceph:vm-100-disk-0,size={gib}G"))])
            }
            Action::Upload { file, .. } => {
                assert!(stored.seed.files.contains(&file));
                assert!(self.files.insert(file), "a seed's name was used twice");
            }
            Action::Start(_) => {
                assert!(stored.started);
                self.power = Power::Running;
            }
            Action::Shutdown(..) if self.ignores_shutdown => {}
            Action::Shutdown(..) | Action::Stop(_) => self.power = Power::Stopped,
            Action::Destroy(_) => {
                assert!(!stored.volumes.is_empty());
                self.vm = None;
            }
            Action::DeleteSeed(file) => drop(self.files.remove(&file)),
            Action::AddHaGroup(..) | Action::AddHaRule { .. } => {
                assert!(stored.ha.is_some());
                self.ha.has_confinement = true;
            }
            Action::AddHaResource { .. } => self.ha.has_resource = true,
            Action::MoveToPool(_, pool) => self.pool = Some(pool.to_string()),
            Action::EditFirewall(_, edit) => {
                assert_eq!(stored.firewall, Some(FirewallProgress::Begun));
                self.firewall.carry_out(edit);
            }
            Action::LeavePool(..) => self.pool = None,
            Action::RemoveHa(_) => self.ha.has_resource = false,
            Action::UnconfineHa(..) => self.ha.has_confinement = false,
            other => panic!("unexpected {other:?}"),
        }
    }
}
