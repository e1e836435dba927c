//! The UUID that ties a VM to one object.
//!
//! Its first 32 bits are random. The rest is a SHA-256 over those bits and the object's namespace
//! and name, so a record or a providerID that was rewritten for another object proves nothing.
//! Stored UUIDs are checked against this, so the method never changes.

use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

const RANDOM_BYTES: usize = 4;
const DERIVED_VERSION: usize = 8;

/// The UUID for the object `namespace/name`. Only the start of `random` is used.
pub fn derived_uuid(namespace: &str, name: &str, random: Uuid) -> Uuid {
    let mut bytes = random.into_bytes();
    let (salt, rest) = bytes.split_at_mut(RANDOM_BYTES);
    let digest = Sha256::new()
        .chain_update(format!("capve\0{namespace}\0{name}\0"))
        .chain_update(salt)
        .finalize();
    for (byte, derived) in rest.iter_mut().zip(digest) {
        *byte = derived;
    }
    Builder::from_custom_bytes(bytes).into_uuid()
}

/// Whether `uuid` was derived for some object. Proxmox, CAPMOX and earlier capves make random ones.
pub(crate) fn is_derived(uuid: Uuid) -> bool {
    uuid.get_version_num() == DERIVED_VERSION
}

/// Whether `uuid` could be that of the object `namespace/name`. A random one could be anyone's.
pub(crate) fn could_belong_to(uuid: Uuid, namespace: &str, name: &str) -> bool {
    !is_derived(uuid) || derived_uuid(namespace, name, uuid) == uuid
}
