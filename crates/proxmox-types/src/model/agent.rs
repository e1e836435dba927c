//! What the QEMU guest agent reports. What a guest says is not to be trusted.

use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestInterface {
    pub name: String,
    /// In upper case, like [`crate::Nic::mac`].
    pub mac: Option<String>,
    pub addresses: Vec<GuestAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GuestAddress {
    pub address: IpAddr,
    pub prefix: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestFile {
    pub content: String,
    pub truncated: bool,
}
