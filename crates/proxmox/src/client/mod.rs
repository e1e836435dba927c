//! The client: which endpoint gets a request, and whether it gets a second try.
//!
//! - A read moves on to the next endpoint, and is retried briefly.
//! - A write moves on only while nothing was sent, so it reaches Proxmox at most once.
//! - When the cluster's identity is known, an endpoint shows it before its first use and after each
//!   failure. One without quorum is used only when no other answers.

mod endpoint;
mod reply;
mod request;
mod settings;
pub(crate) mod status;
mod tls;
mod transport;
mod upload;
mod vetting;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::{
    endpoint::Endpoint,
    settings::{Observer, Settings, Token},
    tls::Trust,
};
pub(crate) use self::{
    reply::{FromJson, Json, Malformed, Parsed, each_row},
    request::{Effect, Request, path},
};
use self::{
    transport::{Pace, Transport},
    upload::Relays,
    vetting::{Evidence, Hosts, Vetted},
};
use crate::{ClusterIdentity, Error, ErrorKind, InvalidValue, Result};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
/// A read that took longer than this to fail is left to the caller's back-off.
const RETRY_WINDOW: Duration = Duration::from_secs(3);

/// A connection to one Proxmox cluster. Clones share everything.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    pinned: Option<Arc<Target>>,
}

struct Shared {
    targets: Vec<Arc<Target>>,
    /// The position of the target to try first.
    preferred: AtomicUsize,
    has_alternatives: bool,
    cluster: Option<ClusterIdentity>,
    pace: Pace,
    observer: Option<Observer>,
    relays: Relays,
}

struct Target {
    position: usize,
    transport: Transport,
    vetted: Mutex<Option<Vetted>>,
    hosts: Mutex<Hosts>,
    uploads: Semaphore,
}

impl Client {
    /// Checks the settings. Nothing is sent.
    pub fn new(settings: Settings) -> Result<Self, InvalidValue> {
        if settings.endpoints.is_empty() {
            return Err(InvalidValue::new("url", "", "give at least one"));
        }
        let pace = Pace::new(settings.time_scale)?;
        let tls = settings.tls.client_config()?;
        let mut targets = Vec::new();
        for url in settings.endpoints.iter().flat_map(Endpoint::urls) {
            targets.push(Arc::new(Target {
                position: targets.len(),
                transport: Transport::new(url, &settings.token, &tls, pace)?,
                vetted: Mutex::new(None),
                hosts: Mutex::default(),
                uploads: Semaphore::new(upload::DIRECT_AT_ONCE),
            }));
        }
        let shared = Arc::new(Shared {
            targets,
            preferred: AtomicUsize::new(0),
            has_alternatives: settings.endpoints.len() > 1,
            cluster: settings.cluster,
            pace,
            observer: settings.observer,
            relays: Relays::default(),
        });
        Ok(Self {
            shared,
            pinned: None,
        })
    }

    /// A client for proving that something is absent. It is pinned to one endpoint that has just
    /// shown quorum and the right identity, and neither retries nor fails over. Use it at once.
    pub async fn trusted(&self) -> Result<Self> {
        self.retrying(Effect::Read, || self.pin(Evidence::Confirmed))
            .await
    }

    /// Like [`Self::trusted`], for lists that are only hints: it takes an endpoint's word for its
    /// quorum when Proxmox refuses the call that would confirm it.
    pub async fn up_to_date(&self) -> Result<Self> {
        self.retrying(Effect::Read, || self.pin(Evidence::Undisputed))
            .await
    }

    /// The address that the next request tries first.
    pub fn endpoint(&self) -> String {
        let first = self.targets().into_iter().next();
        first.map_or_else(String::new, |target| target.transport.name().to_owned())
    }

    /// Whether [`Self::endpoint`] has lately led to several hosts, as a load balancer's does. The host
    /// that answers a call may then not be the one that showed quorum.
    pub fn is_load_balanced(&self) -> bool {
        let first = self.targets().into_iter().next();
        first.is_some_and(|target| target.hosts.lock().vary())
    }

    async fn pin(&self, evidence: Evidence) -> Result<Self> {
        let mut failures = Failures::default();
        for target in self.targets() {
            match self.vet(&target, evidence).await {
                Ok(()) => {
                    self.prefer(&target);
                    return Ok(Self {
                        shared: self.shared.clone(),
                        pinned: Some(target),
                    });
                }
                Err(error) => failures.note(error),
            }
        }
        Err(failures.most_telling("cluster_status"))
    }

    /// Performs a call and reads its `data`.
    pub(crate) async fn fetch<T: FromJson>(&self, request: Request) -> Result<T> {
        self.call(request, |reply| T::read(reply.data())).await
    }

    /// Performs a call; `read` is given the whole reply.
    pub(crate) async fn call<T>(
        &self,
        request: Request,
        read: impl Fn(Json<'_>) -> Parsed<T>,
    ) -> Result<T> {
        self.call_for_text(request, reply::whole(read)).await
    }

    /// Like [`Self::call`], for a reply that is too large to be parsed at once.
    pub(crate) async fn call_for_text<T>(
        &self,
        request: Request,
        read: impl Fn(&str) -> Parsed<T>,
    ) -> Result<T> {
        let (request, read) = (&request, &read);
        let send = |target: Arc<Target>| async move {
            let reply = self.attempt_for_text(&target, request, read).await?;
            self.prefer(&target);
            Ok(reply)
        };
        self.retrying(request.effect, || {
            self.fail_over(self.targets(), request, send)
        })
        .await
    }

    async fn retrying<T, F: Future<Output = Result<T>>>(
        &self,
        effect: Effect,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let started = Instant::now();
        let may_retry = effect == Effect::Read && self.pinned.is_none();
        for pause in RETRY_PAUSES {
            match attempt().await {
                Err(e) if may_retry && is_passing(&e) && started.elapsed() < RETRY_WINDOW => {}
                outcome => return outcome,
            }
            tokio::time::sleep(self.shared.pace.scaled(pause)).await;
        }
        attempt().await
    }

    async fn fail_over<T, F: Future<Output = Result<T>>>(
        &self,
        targets: Vec<Arc<Target>>,
        request: &Request,
        send: impl Fn(Arc<Target>) -> F,
    ) -> Result<T> {
        let mut failures = Failures::default();
        let mut untried = targets.into_iter();
        let mut without_quorum = Vec::new();
        loop {
            let target = match untried.next() {
                Some(target) => match self.admit(&target).await {
                    Ok(true) => target,
                    Ok(false) => {
                        without_quorum.insert(0, target);
                        continue;
                    }
                    Err(error) => {
                        failures.note(error);
                        continue;
                    }
                },
                None => match without_quorum.pop() {
                    Some(target) => target,
                    None => return Err(failures.most_telling(request.call)),
                },
            };
            match send(target).await {
                Err(error) if may_move_on(request.effect, &error) => failures.note(error),
                outcome => return outcome,
            }
        }
    }

    async fn attempt<T>(
        &self,
        target: &Target,
        request: &Request,
        read: &impl Fn(Json<'_>) -> Parsed<T>,
    ) -> Result<T> {
        self.attempt_for_text(target, request, &reply::whole(read))
            .await
    }

    async fn attempt_for_text<T>(
        &self,
        target: &Target,
        request: &Request,
        read: &impl Fn(&str) -> Parsed<T>,
    ) -> Result<T> {
        let (started, transport) = (Instant::now(), &target.transport);
        let outcome = transport
            .exchange(request)
            .await
            .and_then(|reply| read(&reply).map_err(|why| transport.bad_reply(request, &why)));
        let failure = outcome.as_ref().err();
        if let Some(observer) = &self.shared.observer {
            observer(request.call, started.elapsed(), failure.map(Error::kind));
        }
        if failure.is_some_and(blames_endpoint) {
            self.distrust(target);
        }
        outcome.map_err(|error| {
            let may_have_run = request.may_have_run(&error);
            error.with_may_have_run(may_have_run)
        })
    }

    /// The targets in the order in which to try them.
    fn targets(&self) -> Vec<Arc<Target>> {
        if let Some(target) = &self.pinned {
            return vec![target.clone()];
        }
        let mut targets = self.shared.targets.clone();
        targets.rotate_left(self.shared.preferred.load(Relaxed));
        targets
    }

    fn prefer(&self, target: &Target) {
        self.shared.preferred.store(target.position, Relaxed);
    }

    /// Makes the target the last one to try, and has it vetted again before its next use.
    fn distrust(&self, target: &Target) {
        *target.vetted.lock() = None;
        let next = (target.position + 1) % self.shared.targets.len();
        // If this fails, another request has already moved on.
        let _ = (self.shared.preferred).compare_exchange(target.position, next, Relaxed, Relaxed);
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.endpoint()).finish()
    }
}

/// Whether another endpoint might do better. Statuses from 595 up are about a host behind it.
fn blames_endpoint(error: &Error) -> bool {
    use ErrorKind::*;
    match error.kind() {
        Unreachable | Tls { .. } | BadReply | Unauthorized | NoQuorum => true,
        OutcomeUnknown => error.status().is_none_or(|status| status < 595),
        _ => false,
    }
}

fn may_move_on(effect: Effect, error: &Error) -> bool {
    let is_unsent = matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Tls { .. });
    is_unsent || (effect == Effect::Read && blames_endpoint(error))
}

fn is_passing(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Unreachable | ErrorKind::OutcomeUnknown
    ) && !error.is_forwarding_timeout()
}

/// What went wrong at each endpoint that was tried.
#[derive(Default)]
struct Failures(Vec<Error>);

impl Failures {
    fn note(&mut self, error: Error) {
        self.0.push(error);
    }

    /// Prefers a reply from Proxmox to a failure to get one. Ties go by text, so that the message
    /// does not change with the order in which endpoints were tried.
    fn most_telling(self, call: &str) -> Error {
        let rank = |error: &Error| match error.kind() {
            ErrorKind::Unreachable => 3,
            ErrorKind::OutcomeUnknown | ErrorKind::BadReply => 2,
            ErrorKind::Tls { .. } => 1,
            _ => 0,
        };
        self.0
            .into_iter()
            .min_by_key(|error| (rank(error), error.message().to_owned()))
            .unwrap_or_else(|| Error::new(call, ErrorKind::Unreachable, "there is no endpoint"))
    }
}
