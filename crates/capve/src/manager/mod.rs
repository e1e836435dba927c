//! `capve manager`: starts the servers, wins the election, and runs the controllers.
//!
//! The caches are filled only after the election, so a new leader starts from all that the old one
//! wrote. A manager that loses its Lease exits. Every step can be interrupted safely, so
//! shutdown cancels the work under way and does not wait for it.

mod campaign;
mod diagnostics;
mod fleet;
mod logging;
mod probes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};

use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::controllers::{
    address, cluster, identity, image, machine, maintenance, template, tombstone, warm_pool,
};

use self::campaign::Campaign;
use crate::k8s::connect;

pub use crate::k8s::{Leadership, NotLeading};
pub use crate::options::Options;
use crate::webhook;

/// How long the election, and then webhook calls under way, get to finish.
const GRACE: Duration = Duration::from_secs(3);

/// Runs until a signal asks it to stop, or something fails that only a restart can mend.
pub async fn run(options: Options) -> anyhow::Result<()> {
    logging::start(options.verbosity, options.logging_format);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    options.election.check()?;
    for flag in options.idle_flags()? {
        tracing::warn!("{flag} has no effect on capve");
    }

    let client = connect(options.kubeconfig.as_deref()).await?;
    let host = std::env::var("POD_NAME").or_else(|_| std::env::var("HOSTNAME"));
    let host = host.as_deref().unwrap_or("capve");
    let identity = format!("{host}_{}", uuid::Uuid::new_v4());
    let ctx = Arc::new(Context::new(options, client, &identity));
    let (kubeconfig, election) = (ctx.options.kubeconfig.clone(), ctx.options.election);
    let (home, leadership) = (
        ctx.keyring.manager_namespace().into(),
        ctx.leadership.clone(),
    );
    let campaign = || Campaign::start(kubeconfig, home, identity, election, leadership);
    let mut campaign = election.leader_elect.then(campaign).transpose()?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        namespace = ctx.options.namespace(),
        "starting"
    );

    let stopping = CancellationToken::new();
    let mut servers = start_servers(&ctx, &stopping);
    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        Some(ended) = servers.join_next() => ended?.and(Err(anyhow!("a server stopped"))),
        failure = lead(&ctx, campaign.as_mut()) => Err(failure),
    };

    tracing::info!("stopping");
    let resignation = match campaign {
        // A kubeconfig's exec plugin can hold up the election's thread.
        Some(campaign) => tokio::time::timeout(GRACE, campaign.resign()).await.ok(),
        None => None,
    };
    ctx.leadership.resign();
    stopping.cancel();
    let _ = tokio::time::timeout(GRACE, async {
        while servers.join_next().await.is_some() {}
    })
    .await;
    if let Some(resignation) = resignation {
        resignation.release().await;
    }
    outcome
}

fn start_servers(ctx: &Arc<Context>, stopping: &CancellationToken) -> JoinSet<anyhow::Result<()>> {
    let options = &ctx.options;
    let mut servers = JoinSet::new();
    let webhooks = options.enable_webhooks.then(|| options.webhook_address());
    if let Some(address) = webhooks {
        let (folder, tls) = (options.webhook_cert_dir.clone(), options.tls.clone());
        let serving = webhook::serve_with(address, folder, tls, stopping.clone());
        servers.spawn(async {
            serving.await.context(
                "cannot serve the webhooks; outside a cluster, pass --enable-webhooks=false",
            )
        });
    }
    if let Some(address) = options.health_probe_bind_address.0 {
        let serving = probes::serve(address, webhooks, ctx.clone());
        servers.spawn(until(stopping.clone(), serving));
    }
    if let Some(address) = options.diagnostics_address.0 {
        let serving = diagnostics::serve(address, ctx.clone());
        servers.spawn(until(stopping.clone(), serving));
    }
    servers
}

async fn until(
    stopping: CancellationToken,
    server: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    stopping.run_until_cancelled(server).await.unwrap_or(Ok(()))
}

/// Runs the controllers for one term, and returns why it ended.
async fn lead(ctx: &Arc<Context>, campaign: Option<&mut Campaign>) -> anyhow::Error {
    let Some(campaign) = campaign else {
        ctx.leadership.lead_unopposed();
        return control(ctx).await;
    };
    if let Err(failure) = campaign.won().await {
        return failure;
    }
    tokio::select! {
        () = campaign.lost() => anyhow!("lost the Lease; exiting, so that another manager can lead"),
        failure = control(ctx) => failure,
    }
}

async fn control(ctx: &Arc<Context>) -> anyhow::Error {
    let mut tasks = JoinSet::new();
    let watcher = ctx.clone();
    tasks.spawn(async move {
        watcher
            .caches
            .watch(watcher.options.namespace(), &watcher.events)
            .await
    });
    let watcher = ctx.clone();
    tasks.spawn(async move { watcher.keyring.secrets.watch().await });
    ctx.caches.synced().await;
    tasks.spawn(warm_pool::run(ctx.clone()));
    tasks.spawn(address::run(ctx.clone()));
    tasks.spawn(cluster::run(ctx.clone()));
    tasks.spawn(identity::run(ctx.clone()));
    tasks.spawn(machine::run(ctx.clone()));
    tasks.spawn(maintenance::run(ctx.clone()));
    tasks.spawn(image::run(ctx.clone()));
    tasks.spawn(template::run(ctx.clone()));
    tasks.spawn(tombstone::run(ctx.clone()));
    tracing::info!("the controllers are running");
    match tasks.join_next().await {
        Some(Err(panic)) => anyhow!("a controller failed: {panic}"),
        _ => anyhow!("a controller stopped"),
    }
}
