//! Privileges, after `RPCEnvironment.pm`: the deepest ACL entry counts, plus the pool's.

use std::collections::BTreeSet;

use super::World;
use crate::error::error;
use crate::grammar::Nic;
use crate::{Error, Result, Version};

/// The one user who passes every check. Its tokens are not root.
pub const ROOT: &str = "root@pam";
const ALL: &str = "Administrator";

const COMMON: &str = "Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate \
    Datastore.Audit Group.Allocate Mapping.Audit Mapping.Modify Mapping.Use Permissions.Modify \
    Pool.Allocate Pool.Audit Realm.Allocate Realm.AllocateUser SDN.Allocate SDN.Audit SDN.Use \
    Sys.AccessNetwork Sys.Audit Sys.Console Sys.Incoming Sys.Modify Sys.PowerMgmt Sys.Syslog \
    User.Modify VM.Allocate VM.Audit VM.Backup VM.Clone VM.Config.CDROM VM.Config.CPU \
    VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network \
    VM.Config.Options VM.Console VM.Migrate VM.PowerMgmt VM.Snapshot VM.Snapshot.Rollback";
const ONLY_8: &str = "VM.Monitor";
const ONLY_9: &str = "VM.GuestAgent.Audit VM.GuestAgent.FileRead VM.GuestAgent.FileSystemMgmt \
    VM.GuestAgent.FileWrite VM.GuestAgent.Unrestricted VM.Replicate";

impl World {
    /// Every privilege of this release.
    pub fn privileges(&self) -> impl Iterator<Item = &'static str> + use<> {
        let own = if self.version == Version::Pve8 {
            ONLY_8
        } else {
            ONLY_9
        };
        COMMON.split(' ').chain(own.split(' '))
    }

    /// Whether the ACL grants a privilege on a path, leaving pools aside.
    pub fn acl_grants(&self, user: &str, mut path: &str, privilege: &str) -> bool {
        let Some(token) = self.tokens.get(user) else {
            return false;
        };
        loop {
            if let Some(entry) = token.acl.get(if path.is_empty() { "/" } else { path }) {
                return user == ROOT || entry.contains(privilege) || entry.contains(ALL);
            }
            match path.rsplit_once('/') {
                Some((parent, _)) => path = parent,
                None => return user == ROOT,
            }
        }
    }

    pub fn can(&self, user: &str, path: &str, privilege: &str) -> bool {
        let pool = || {
            self.vms
                .get(&path.strip_prefix("/vms/")?.parse().ok()?)?
                .pool
                .as_ref()
        };
        self.acl_grants(user, path, privilege)
            || pool().is_some_and(|pool| self.acl_grants(user, &format!("/pool/{pool}"), privilege))
    }

    pub fn can_any(&self, user: &str, path: &str, privileges: &[&str]) -> bool {
        privileges
            .iter()
            .any(|privilege| self.can(user, path, privilege))
    }

    /// Fails with 403 unless the user has at least one of the privileges.
    pub fn require(&self, user: &str, path: &str, privileges: &[&str]) -> Result<()> {
        if self.can_any(user, path, privileges) {
            return Ok(());
        }
        Err(Error::forbidden(&format!(
            "{path}, {}",
            privileges.join("|")
        )))
    }

    pub fn bridge_path(&self, bridge: &str) -> String {
        let zone = self
            .vnets
            .get(bridge)
            .map_or("localnetwork", String::as_str);
        format!("/sdn/zones/{zone}/{bridge}")
    }

    pub fn require_bridge(&self, user: &str, nic: &Nic) -> Result<()> {
        let Some(bridge) = nic.bridge() else {
            return Ok(());
        };
        let tag = nic
            .options
            .get("tag")
            .map(|tag| format!("/{tag}"))
            .unwrap_or_default();
        self.require(user, &(self.bridge_path(bridge) + &tag), &["SDN.Use"])
    }

    /// Grants or revokes privileges on a path, keeping the others that apply there.
    pub fn edit_acl(&mut self, user: &str, path: &str, names: &[&str], grant: bool) -> Result<()> {
        let known = |name: &&str| *name == ALL || self.privileges().any(|known| known == *name);
        if let Some(name) = names.iter().find(|name| !known(name)) {
            return Err(error!("invalid privilege '{name}'"));
        }
        let held = |privilege: &&str| {
            let named = names.contains(privilege) || names.contains(&ALL);
            if named {
                grant
            } else {
                self.acl_grants(user, path, privilege)
            }
        };
        let entry: BTreeSet<_> = self.privileges().filter(held).map(String::from).collect();
        let token = self
            .tokens
            .get_mut(user)
            .ok_or_else(|| error!("no such token '{user}'"))?;
        token.acl.insert(path.into(), entry);
        Ok(())
    }
}
