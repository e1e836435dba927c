//! Runs the election on a thread, a runtime and a connection of its own, so that a renewal never
//! queues behind the controllers' work. A manager that is merely busy keeps its Lease.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::k8s::election::{ElectionOptions, Elector};
use crate::k8s::{Leadership, connect};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Waiting,
    Leading,
    /// It renews the Lease no more.
    Over,
}

pub(super) struct Campaign {
    stage: watch::Receiver<Stage>,
    resign: CancellationToken,
    release: CancellationToken,
    end: oneshot::Receiver<Result<()>>,
}

/// A campaign that has resigned, and may still hold the Lease.
pub(super) struct Resignation(Campaign);

impl Campaign {
    pub fn start(
        kubeconfig: Option<PathBuf>,
        home: String,
        identity: String,
        options: ElectionOptions,
        leadership: Leadership,
    ) -> Result<Self> {
        let ((report, stage), (ended, end)) = (watch::channel(Stage::Waiting), oneshot::channel());
        let campaign = Self {
            stage,
            resign: CancellationToken::new(),
            release: CancellationToken::new(),
            end,
        };
        let (resign, release) = (campaign.resign.clone(), campaign.release.clone());
        let election = async move {
            let client = connect(kubeconfig.as_deref()).await?;
            let mut elector = Elector::new(client, &home, identity, options, leadership.clone());
            let term = async {
                elector.acquire().await;
                report.send_replace(Stage::Leading);
                elector.hold().await;
            };
            resign.run_until_cancelled(term).await;
            let was_leading = leadership.check().is_ok();
            leadership.resign();
            report.send_replace(Stage::Over);
            if was_leading {
                release.cancelled().await;
                elector.release().await;
            }
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        std::thread::Builder::new()
            .name("election".into())
            .spawn(move || ended.send(runtime.block_on(election)))?;
        Ok(campaign)
    }

    pub async fn won(&mut self) -> Result<()> {
        if self.reached(Stage::Leading).await {
            return Ok(());
        }
        let end = std::mem::replace(&mut self.end, oneshot::channel().1);
        end.await.context("the election failed")?
    }

    pub async fn lost(&mut self) {
        self.reached(Stage::Over).await;
    }

    /// Returns once this manager no longer leads.
    pub async fn resign(mut self) -> Resignation {
        self.resign.cancel();
        self.lost().await;
        Resignation(self)
    }

    /// `false` if the election has failed.
    async fn reached(&mut self, stage: Stage) -> bool {
        self.stage.wait_for(|now| *now >= stage).await.is_ok()
    }
}

impl Resignation {
    /// Lets the next leader start at once. Only for a manager that has stopped acting.
    pub async fn release(self) {
        self.0.release.cancel();
        drop(self.0.end.await);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, mpsc};
    use std::time::Duration;

    use axum::routing::any;
    use clap::{Args, Command, FromArgMatches};
    use http::{Method, StatusCode};
    use serde_json::json;

    use super::*;

    /// Wins the election on an API server that replies as `answer` does to a method and a body.
    async fn win(
        answer: impl Fn(Method, String) -> (StatusCode, String) + Clone + Send + Sync + 'static,
        leadership: Leadership,
    ) -> Result<Campaign> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let answer = any(move |method, body| async move { answer(method, body) });
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let server =
            async { axum::serve(tokio::net::TcpListener::from_std(listener)?, answer).await };
        std::thread::spawn(move || runtime.block_on(server));

        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": url}}],
        });
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("kubeconfig");
        std::fs::write(&path, kubeconfig.to_string())?;
        let flags = ElectionOptions::augment_args(Command::new("capve"))
            .try_get_matches_from(["capve", "--leader-elect-retry-period=20ms"])?;
        let options = ElectionOptions::from_arg_matches(&flags)?;
        let mut campaign =
            Campaign::start(Some(path), "home".into(), "me".into(), options, leadership)?;
        campaign.won().await?;
        Ok(campaign)
    }

    fn failure(code: StatusCode, reason: &str) -> (StatusCode, String) {
        let status = json!({"status": "Failure", "reason": reason, "code": code.as_u16()});
        (code, status.to_string())
    }

    #[tokio::test]
    async fn the_lease_is_released_although_a_last_renewal_gets_in_between() -> Result<()> {
        let (sender, releases) = mpsc::channel();
        let is_first = Arc::new(AtomicBool::new(true));
        let answer = move |method, body: String| {
            if method == Method::GET {
                let lease = json!({"metadata": {}, "spec": {"holderIdentity": "me"}});
                return (StatusCode::OK, lease.to_string());
            }
            if !body.contains("holderIdentity") {
                if is_first.swap(false, Ordering::Relaxed) {
                    return failure(StatusCode::CONFLICT, "Conflict");
                }
                drop(sender.send(body.clone()));
            }
            (StatusCode::OK, body)
        };
        let campaign = win(answer, Leadership::default()).await?;
        campaign.resign().await.release().await;
        assert_eq!(releases.try_iter().count(), 1);
        Ok(())
    }

    #[tokio::test]
    async fn the_lease_is_renewed_while_the_controllers_runtime_is_blocked() -> Result<()> {
        let ((sender, writes), leadership) = (mpsc::channel(), Leadership::default());
        let answer = move |method, body: String| {
            if method == Method::GET {
                return failure(StatusCode::NOT_FOUND, "NotFound");
            }
            drop(sender.send(body.clone()));
            (StatusCode::OK, body)
        };
        let campaign = win(answer, leadership.clone()).await?;

        // The test's runtime has one thread, which this holds.
        for _ in 0..writes.try_iter().count() + 5 {
            assert!(
                writes
                    .recv_timeout(Duration::from_secs(10))?
                    .contains(r#""holderIdentity":"me""#)
            );
        }
        assert_eq!(leadership.check(), Ok(()));

        let resignation = campaign.resign().await;
        assert!(leadership.check().is_err());
        resignation.release().await;
        Ok(())
    }
}
