//! Free TCP ports for programs that must be told their port.
//!
//! Ports lie below the ephemeral range, so the kernel hands them to nobody. Holding the UDP port
//! of the same number is the claim against other beds, and ends with the process.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

const PORTS: Range<u16> = 12_000..32_000;

/// A TCP port that no other bed takes while this value lives.
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Result<Self> {
        let first = rand::random_range(PORTS);
        (first..PORTS.end)
            .chain(PORTS.start..first)
            .find_map(|number| {
                let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                Some(Self {
                    number,
                    _claim: claim,
                })
            })
            .context("no port is free on 127.0.0.1")
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
