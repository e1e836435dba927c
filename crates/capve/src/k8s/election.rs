//! Leader election on a Lease, compatible with client-go's.
//!
//! A leader acts for the renew deadline from the moment it *sent* its last successful renewal. A
//! rival waits the longer lease duration from the moment it *saw* that renewal. Both use their own
//! monotonic clock, so terms never overlap, whatever the hosts' wall clocks say.
//!
//! kube has no leader election. This one lets each write ask whether the term still lasts.

use std::time::{Duration, Instant};

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{sleep, timeout, timeout_at};

use super::{Error, Leadership, call};
use crate::flags::Switch;

/// CAPMOX's name, so that it and capve never lead at once.
const LEASE: &str = "controller-leader-elect-capmox";

#[derive(Clone, Copy, Debug, Args)]
pub struct ElectionOptions {
    /// Act only while holding the Lease; needed for more than one replica
    #[arg(long, switch = false)]
    pub leader_elect: bool,

    /// How long others wait for a silent leader
    #[arg(long = "leader-elect-lease-duration", value_name = "DURATION", default_value = "15s", value_parser = duration)]
    lease_duration: Duration,

    /// How long a leader goes on without renewing
    #[arg(long = "leader-elect-renew-deadline", value_name = "DURATION", default_value = "10s", value_parser = duration)]
    renew_deadline: Duration,

    /// How often the Lease is renewed, or tried for
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION", default_value = "2s", value_parser = duration)]
    retry_period: Duration,
}

impl ElectionOptions {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.retry_period < self.renew_deadline && self.renew_deadline < self.lease_duration,
            "--leader-elect-retry-period must be shorter than --leader-elect-renew-deadline, \
             and that shorter than --leader-elect-lease-duration"
        );
        Ok(())
    }

    /// How long a change of the Lease may take. It leaves time for another try within a term.
    fn patience(&self) -> Duration {
        self.renew_deadline / 2
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse::<SignedDuration>().ok();
    signed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| !duration.is_zero() && *duration <= Duration::from_hours(1))
        .ok_or("expected a duration of up to an hour, such as 15s or 500ms")
}

pub(crate) struct Elector {
    api: Api<Lease>,
    identity: String,
    options: ElectionOptions,
    leadership: Leadership,
    /// The Lease's content as last seen, and since when it has been so.
    seen: Option<(LeaseSpec, Instant)>,
    /// The Lease as we last wrote it, which saves reading it before the next renewal.
    written: Option<Lease>,
    term_end: Instant,
}

impl Elector {
    pub fn new(
        client: Client,
        namespace: &str,
        identity: String,
        options: ElectionOptions,
        leadership: Leadership,
    ) -> Self {
        Self {
            api: Api::namespaced(client, namespace),
            identity,
            options,
            leadership,
            seen: None,
            written: None,
            term_end: Instant::now(),
        }
    }

    /// Returns once this manager leads.
    pub async fn acquire(&mut self) {
        tracing::info!(lease = LEASE, identity = self.identity, "waiting to lead");
        while !(self.attempt().await && self.leadership.check().is_ok()) {
            sleep(self.options.retry_period).await;
        }
        tracing::info!("leading");
    }

    /// Renews the Lease, and returns once the term has ended.
    pub async fn hold(&mut self) {
        while self.leadership.check().is_ok() {
            let term_end = self.term_end.into();
            let renewal = async {
                sleep(self.options.retry_period).await;
                // If the process was frozen, both timers are due: do not renew a term that ended.
                self.leadership.check().is_ok() && self.attempt().await
            };
            if timeout_at(term_end, renewal).await.is_err() {
                break;
            }
        }
        self.leadership.resign();
    }

    /// Lets the next leader start at once. Only for a manager that has stopped acting.
    pub async fn release(&mut self) {
        let vacate = async || {
            let mut lease = call(self.api.get(LEASE)).await?;
            if let Some(spec) = &mut lease.spec
                && holder(spec) == Some(&self.identity)
            {
                spec.holder_identity = None;
                call(self.api.replace(LEASE, &PostParams::default(), &lease)).await?;
            }
            Ok(())
        };
        let release = async {
            match vacate().await {
                // The last renewal was under way when the term ended, and has landed since.
                Err(Error::Conflict) => vacate().await,
                outcome => outcome,
            }
        };
        if !matches!(timeout(self.options.patience(), release).await, Ok(Ok(()))) {
            tracing::warn!("the Lease was not released; the next leader waits for it to expire");
        }
    }

    /// Tries once to take or renew the Lease.
    async fn attempt(&mut self) -> bool {
        match timeout(self.options.patience(), self.take()).await {
            Ok(Ok(held)) => return held,
            Ok(Err(Error::Conflict | Error::AlreadyExists)) => {
                tracing::debug!("the Lease changed meanwhile")
            }
            Ok(Err(error)) => tracing::warn!(%error, "cannot update the Lease"),
            Err(_) => tracing::warn!("cannot update the Lease: no reply in time"),
        }
        false
    }

    async fn take(&mut self) -> Result<bool, Error> {
        let lease = match self.written.take() {
            Some(written) => Some(written),
            None => call(self.api.get_opt(LEASE)).await?,
        };
        // A Lease that someone deleted still binds us: its holder may not have noticed.
        if let Some(spec) = lease.as_ref().and_then(|lease| lease.spec.as_ref())
            && self.seen.as_ref().is_none_or(|(seen, _)| seen != spec)
        {
            self.seen = Some((spec.clone(), Instant::now()));
        }
        let (current, unchanged) = match &self.seen {
            Some((spec, since)) => (spec.clone(), since.elapsed()),
            None => Default::default(),
        };
        let duration = self.options.lease_duration;
        if !is_open_to(&self.identity, &current, unchanged, duration) {
            self.leadership.resign();
            return Ok(false);
        }

        let spec = Some(held_by(&self.identity, current, duration, Timestamp::now()));
        let params = PostParams::default();
        let sent = Instant::now();
        self.written = Some(match lease {
            Some(lease) => call(self.api.replace(LEASE, &params, &Lease { spec, ..lease })).await?,
            None => {
                let metadata = ObjectMeta {
                    name: Some(LEASE.into()),
                    ..ObjectMeta::default()
                };
                call(self.api.create(&params, &Lease { metadata, spec })).await?
            }
        });
        self.term_end = sent + self.options.renew_deadline;
        self.leadership.lead_until(self.term_end);
        Ok(true)
    }
}

fn holder(lease: &LeaseSpec) -> Option<&str> {
    lease
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

/// Whether `candidate` may write a Lease that has not changed for `unchanged`.
fn is_open_to(
    candidate: &str,
    lease: &LeaseSpec,
    unchanged: Duration,
    default_duration: Duration,
) -> bool {
    let seconds = lease
        .lease_duration_seconds
        .and_then(|seconds| u64::try_from(seconds).ok());
    holder(lease).is_none_or(|holder| holder == candidate)
        || unchanged > seconds.map_or(default_duration, Duration::from_secs)
}

fn held_by(identity: &str, mut lease: LeaseSpec, duration: Duration, now: Timestamp) -> LeaseSpec {
    if holder(&lease) != Some(identity) {
        lease.holder_identity = Some(identity.into());
        lease.acquire_time = Some(MicroTime(now));
        let transitions = lease.lease_transitions;
        lease.lease_transitions = Some(transitions.map_or(0, |count| count.saturating_add(1)));
    }
    lease.renew_time = Some(MicroTime(now));
    lease.lease_duration_seconds = i32::try_from(duration.as_millis().div_ceil(1000)).ok();
    lease
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_rival_waits_as_long_as_the_holder_asked_whatever_the_timestamps_say() {
        let lease = held_by(
            "a",
            LeaseSpec::default(),
            14_500 * SECOND / 1000,
            Timestamp::UNIX_EPOCH,
        );
        assert!(is_open_to("a", &lease, Duration::ZERO, SECOND));
        assert!(!is_open_to("b", &lease, 15 * SECOND, SECOND));
        assert!(is_open_to("b", &lease, 16 * SECOND, SECOND));
    }

    #[test]
    fn a_released_lease_is_open_at_once() {
        for holder_identity in [None, Some(String::new())] {
            let lease = LeaseSpec {
                holder_identity,
                ..LeaseSpec::default()
            };
            assert!(is_open_to("b", &lease, Duration::ZERO, SECOND));
        }
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let pass = |lease, identity| held_by(identity, lease, SECOND, Timestamp::now());
        let lease = ["a", "a", "b", "b"]
            .into_iter()
            .fold(LeaseSpec::default(), pass);
        assert_eq!(lease.lease_transitions, Some(1));
    }

    #[test]
    fn durations_are_written_as_in_go() {
        assert_eq!(duration("1m30s"), Ok(90 * SECOND));
        assert_eq!(duration("500ms"), Ok(SECOND / 2));
        assert!(
            ["0s", "-1s", "15", "2h"]
                .iter()
                .all(|text| duration(text).is_err())
        );
    }
}
