//! Which endpoint gets an upload, and how many go at once.
//!
//! Proxmox does not forward an upload. The endpoint's host takes it, and if it is for another host,
//! relays it: it runs `pvesm status` there over SSH, and holds one of its three workers meanwhile.
//! An upload that has no answer after 5 s is cut off. So an upload goes to the endpoint of a host
//! that has the storage. Without one it is relayed, and waits for those before it.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

use super::{Client, Json, Parsed, Request, Target};
use crate::{Error, ErrorKind, NodeName, Result, Upid};

/// Uploads to one endpoint's own host. More would spend their 5 s waiting for a worker.
pub(super) const DIRECT_AT_ONCE: usize = 3;
/// So many relayed uploads go at once as would end within this time even if one worker took them all.
const RELAY_BUDGET: Duration = Duration::from_secs(4);
/// One, two or three uploads divide these among them: a host has three workers.
const RELAY_SLOTS: u32 = 6;
/// After so many failures in a row, uploads that wait for that host fail unsent with its error.
const FAILURES_TO_SHARE: u32 = 2;
/// How long an endpoint that did not say which host it is stays unasked.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Relays {
    slots: Semaphore,
    /// The slots that the next upload takes, going by how long the last one took.
    share: AtomicU32,
    /// Each is held for the length of an upload, so one host cannot fill the queue for the slots.
    by_host: Mutex<HashMap<NodeName, Arc<tokio::sync::Mutex<Option<Streak>>>>>,
    /// When the endpoints were last asked for their hosts in vain. Held while they are asked.
    asked_in_vain: tokio::sync::Mutex<Option<Instant>>,
}

/// The latest uploads to one host have failed.
struct Streak {
    length: u32,
    ended: Instant,
    error: Error,
}

impl Default for Relays {
    fn default() -> Self {
        Self {
            slots: Semaphore::new(RELAY_SLOTS as usize),
            share: AtomicU32::new(RELAY_SLOTS),
            by_host: Mutex::default(),
            asked_in_vain: tokio::sync::Mutex::default(),
        }
    }
}

impl Client {
    /// Sends `request` for `node`, or for one of `peers`, which share the storage with it.
    pub(crate) async fn upload(
        &self,
        node: &NodeName,
        peers: &[NodeName],
        request: impl Fn(&NodeName) -> Request,
    ) -> Result<Upid> {
        let serving = |target: &Target| {
            let host = target.hosts.lock().steady();
            host.filter(|host| host == node || peers.contains(host))
        };
        self.look_for(|target| serving(target).is_some()).await;
        let mut targets = self.targets();
        targets.sort_by_cached_key(|target| {
            let host = serving(target);
            (host.is_none(), host.as_ref() != Some(node))
        });
        let relayed = request(node);
        let send = |target: Arc<Target>| {
            let (direct, relayed) = (serving(&target).map(|host| request(&host)), &relayed);
            async move {
                let Some(direct) = direct else {
                    return self.relay(&target, node, relayed).await;
                };
                let _slot = target.uploads.acquire().await;
                self.attempt(&target, &direct, &read_task).await
            }
        };
        self.fail_over(targets, &relayed, send).await
    }

    /// Asks endpoints which host they are, until one `is_wanted` or the time to connect is up.
    async fn look_for(&self, is_wanted: impl Fn(&Target) -> bool) {
        let (shared, targets) = (&self.shared, self.targets());
        let is_found = || targets.iter().any(|target| is_wanted(target));
        if is_found() {
            return;
        }
        let mut in_vain = shared.relays.asked_in_vain.lock().await;
        let rest = shared.pace.scaled(ASK_AGAIN_AFTER);
        if is_found() || in_vain.is_some_and(|at| at.elapsed() < rest) {
            return;
        }
        let mut answers = FuturesUnordered::new();
        for target in &targets {
            if target.hosts.lock().steady().is_none() {
                answers.push(self.admit(target));
            }
        }
        let search = async { while !is_found() && answers.next().await.is_some() {} };
        if timeout(shared.pace.connecting(), search).await.is_err() || !is_found() {
            *in_vain = Some(Instant::now());
        }
    }

    async fn relay(&self, target: &Target, node: &NodeName, request: &Request) -> Result<Upid> {
        let (relays, arrived) = (&self.shared.relays, Instant::now());
        let streak = (relays.by_host.lock().entry(node.clone()).or_default()).clone();
        let mut streak = streak.lock().await;
        if let Some(streak) = &*streak
            && streak.length >= FAILURES_TO_SHARE
            && streak.ended > arrived
        {
            return Err(streak.error.clone().with_may_have_run(false));
        }
        let _slots = relays.slots.acquire_many(relays.share.load(Relaxed)).await;
        let (via, began) = (target.hosts.lock().steady(), Instant::now());
        let outcome = self.attempt(target, request, &read_task).await;
        let (took, budget) = (began.elapsed(), self.shared.pace.scaled(RELAY_BUDGET));
        let at_once = [3, 2]
            .into_iter()
            .find(|count| took * *count < budget)
            .unwrap_or(1);
        relays.share.store(RELAY_SLOTS / at_once, Relaxed);
        let before = streak.take().map_or(0, |streak| streak.length);
        outcome.map_err(|error| {
            let Some(advice) = ways_out(&error, via.as_ref(), node) else {
                return error;
            };
            let error = error.followed_by(&advice);
            *streak = Some(Streak {
                length: before.saturating_add(1),
                ended: Instant::now(),
                error: error.clone(),
            });
            error
        })
    }
}

fn read_task(reply: Json<'_>) -> Parsed<Upid> {
    reply.data().parse()
}

/// What to do about a failure that the relaying may have caused.
fn ways_out(error: &Error, via: Option<&NodeName>, node: &NodeName) -> Option<String> {
    let via = via.map_or("the endpoint's host", NodeName::as_str);
    let cause = match error.kind() {
        ErrorKind::OutcomeUnknown => {
            format!("Proxmox cuts it off if `pvesm status` on {node} takes about 5 s")
        }
        ErrorKind::SshFailed => "that needs root's SSH between the hosts".to_owned(),
        _ => return None,
    };
    Some(format!(
        ". The upload goes from {via} to {node} over SSH, and {cause}. Mend that, or add the URL \
         of {node} to the credentials, or set seedStorage to a shared storage"
    ))
}
