//! The story of a run that failed, in order of simulated time.

use capve_sim::{Request, Snapshot};

use crate::stage::{Note, Stage};
use crate::{life, manager, proxmox};

const EXCERPT_LINES: usize = 40;
const EXCERPT_WIDTH: usize = 200;

#[derive(Default)]
pub struct Trace {
    /// The last that happened to the first machine named by a violation, or else to anything.
    pub excerpt: String,
    /// Every call and fault, the guests and tasks, and the managers' log.
    pub whole: String,
}

impl Trace {
    pub fn new(stage: &Stage, notes: &[Note], proxmox: &Snapshot, violations: &[String]) -> Self {
        let requests = stage.world.sim.requests();
        let notes = notes.iter().map(|n| (n.at, n.life, true, n.text.clone()));
        let calls = requests.iter().map(|request| {
            let life = proxmox::life_of(stage, request);
            (request.at, life, request.is_write(), describe(request))
        });
        let mut story: Vec<_> = notes.chain(calls).collect();
        story.sort_by(|a, b| a.0.total_cmp(&b.0));

        let subject = violations.iter().find_map(|text| life::named_in(text));
        let (mut whole, mut excerpt) = (violations.to_vec(), Vec::new());
        for (at, life, matters, text) in story {
            let name = stage.life(life).map_or("", |life| &life.name);
            let line = format!("{at:7.1} {name:8} {text}");
            if matters && (subject.is_none() || life.is_none() || life == subject) {
                excerpt.push(line.chars().take(EXCERPT_WIDTH).collect::<String>());
            }
            whole.push(line);
        }
        whole.extend(proxmox.vms.values().map(|vm| {
            let state = if vm.running { "running" } else { "stopped" };
            format!("VM {} on {}, {state}: {:?}", vm.vmid, vm.host, vm.config)
        }));
        whole.extend(proxmox.tasks.iter().map(|task| {
            let (started, status) = (task.started, &task.exit_status);
            let log = task.log.iter().filter(|line| !line.contains('%'));
            let log: Vec<_> = log.collect();
            format!("task {started:.1} {} {status:?} {log:?}", task.upid)
        }));
        whole.push(manager::log(stage));
        excerpt.drain(..excerpt.len().saturating_sub(EXCERPT_LINES));
        Self {
            excerpt: excerpt.join("\n"),
            whole: whole.join("\n"),
        }
    }
}

fn describe(request: &Request) -> String {
    let params = request.params.iter();
    let params = params.filter(|(_, value)| !request.path.contains(&format!("/{value}")));
    let params: String = params.map(|(k, v)| format!(" {k}={v:?}")).collect();
    let status = request.status.map_or("no reply".into(), |s| s.to_string());
    let error = request.error.as_deref().unwrap_or_default();
    let (endpoint, method, path) = (&request.endpoint, &request.method, &request.path);
    format!("{endpoint}: {method} {path} -> {status} {error}{params}")
}
