//! The webhooks' certificate, kept in step with its files.
//!
//! The files are polled, because the kubelet renews a mounted Secret by swapping symbolic links. A
//! pair that is unreadable or does not match never replaces one that works.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum_server::tls_rustls::RustlsConfig;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tracing::{info, warn};

use crate::tls::Tls;

pub(super) struct Certificate {
    folder: PathBuf,
    tls: Tls,
    serving: Pair,
    config: RustlsConfig,
}

impl Certificate {
    pub async fn load(folder: PathBuf, tls: Tls) -> Result<Self> {
        let load = async {
            let pair = Pair::read(&folder).await?;
            anyhow::Ok((pair.server_config(&tls)?, pair))
        };
        let (config, serving) = load.await.with_context(|| {
            format!(
                "the webhooks need tls.crt and tls.key in {}: put them there, or set --webhook-cert-dir",
                folder.display()
            )
        })?;
        Ok(Self {
            folder,
            tls,
            serving,
            config: RustlsConfig::from_config(config),
        })
    }

    /// The server's configuration. It follows each reload.
    pub fn config(&self) -> RustlsConfig {
        self.config.clone()
    }

    pub async fn follow(&mut self, poll: Duration) -> Infallible {
        let mut last_problem = None;
        loop {
            tokio::time::sleep(poll).await;
            let problem = self.reload().await.err().map(|error| format!("{error:#}"));
            if let Some(error) = problem.as_ref().filter(|_| problem != last_problem) {
                warn!(error, "keeping the webhooks' previous certificate");
            }
            last_problem = problem;
        }
    }

    pub async fn reload(&mut self) -> Result<()> {
        let pair = Pair::read(&self.folder).await?;
        if pair != self.serving {
            self.config
                .reload_from_config(pair.server_config(&self.tls)?);
            self.serving = pair;
            info!("reloaded the webhooks' certificate");
        }
        Ok(())
    }
}

/// The contents of the two files.
#[derive(PartialEq)]
struct Pair {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Pair {
    async fn read(folder: &Path) -> Result<Self> {
        let read = |name| tokio::fs::read(folder.join(name));
        Ok(Self {
            chain: read("tls.crt").await.context("reading tls.crt")?,
            key: read("tls.key").await.context("reading tls.key")?,
        })
    }

    fn server_config(&self, tls: &Tls) -> Result<Arc<ServerConfig>> {
        let chain = CertificateDer::pem_slice_iter(&self.chain)
            .collect::<Result<_, _>>()
            .context("tls.crt is not PEM")?;
        // The parser's error can quote a line of the file, so it is left out.
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .ok()
            .context("tls.key holds no PEM private key")?;
        (tls.server_config(chain, key)).context("tls.crt and tls.key are not a usable pair")
    }
}
