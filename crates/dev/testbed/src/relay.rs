//! Forwards connections. A Unix socket carries them into a network namespace.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::io::{self, AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::task::JoinSet;

/// A set of forwarded ports, open until it is dropped.
#[derive(Default)]
pub struct Relays(JoinSet<()>);

impl Relays {
    pub async fn tcp_to_tcp(&mut self, from: SocketAddr, to: SocketAddr) -> Result<()> {
        let listener = listen(from).await?;
        self.0.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let _ = client.set_nodelay(true);
                tokio::spawn(join(client, connect(to)));
            }
        });
        Ok(())
    }

    pub async fn tcp_to_unix(&mut self, from: SocketAddr, to: PathBuf) -> Result<()> {
        let listener = listen(from).await?;
        self.0.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let _ = client.set_nodelay(true);
                tokio::spawn(join(client, UnixStream::connect(to.clone())));
            }
        });
        Ok(())
    }

    pub fn unix_to_tcp(&mut self, from: &Path, to: SocketAddr) -> Result<()> {
        let listener =
            UnixListener::bind(from).with_context(|| format!("listening on {}", from.display()))?;
        self.0.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(join(client, connect(to)));
            }
        });
        Ok(())
    }
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("listening on {address}"))
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn join<S: AsyncRead + AsyncWrite + Unpin>(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    server: impl Future<Output = io::Result<S>>,
) -> io::Result<(u64, u64)> {
    io::copy_bidirectional(&mut client, &mut server.await?).await
}
