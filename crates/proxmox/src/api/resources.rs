//! The cluster's inventory in one call.

use crate::{
    Client, Guest, GuestKind, Host, HostStatus, Power, Resources, Result, StorageResource, Tags,
    client::{FromJson, Json, Malformed, Parsed, Request, each_row, path},
};

impl FromJson for Power {
    fn read(row: Json<'_>) -> Parsed<Self> {
        // The inventory passes on QEMU's own states, such as `paused` and `io-error`.
        Ok(match row.optional::<String>("status")?.as_deref() {
            None | Some("unknown") => Self::Unknown,
            Some("stopped") => Self::Stopped,
            Some("running") => Self::Running,
            Some(_) => Self::Halted,
        })
    }
}

fn read_resources(body: &str) -> Parsed<Resources> {
    let mut all = Resources::default();
    each_row(body, |row| {
        match row.required::<String>("type")?.as_str() {
            "node" => all.hosts.push(read_host(row)?),
            "qemu" => all.guests.push(read_guest(row, GuestKind::Qemu)?),
            "lxc" => all.guests.push(read_guest(row, GuestKind::Lxc)?),
            "storage" => all.storages.push(read_storage(row)?),
            _ => {}
        }
        Ok(())
    })?;
    // Every token sees the hosts.
    if all.hosts.is_empty() {
        return Err(Malformed("it lists no host".into()));
    }
    // Proxmox's order changes from call to call.
    all.hosts.sort_by(|a, b| a.name.cmp(&b.name));
    all.guests.sort_by_key(|guest| guest.vmid);
    all.storages
        .sort_by(|a, b| (&a.node, &a.storage).cmp(&(&b.node, &b.storage)));
    Ok(all)
}

fn read_host(row: Json<'_>) -> Parsed<Host> {
    Ok(Host {
        name: row.required("node")?,
        status: match row.or_default::<String>("status")?.as_str() {
            "online" => HostStatus::Online,
            "offline" => HostStatus::Offline,
            _ => HostStatus::Unknown,
        },
        maxcpu: row.cpus("maxcpu")?,
        maxmem: row.bytes("maxmem")?,
        mem: row.bytes("mem")?,
    })
}

fn read_guest(row: Json<'_>, kind: GuestKind) -> Parsed<Guest> {
    Ok(Guest {
        vmid: row.required("vmid")?,
        kind,
        node: row.required("node")?,
        name: row.optional("name")?,
        status: Power::read(row)?,
        lock: row.optional("lock")?,
        pool: row.optional("pool")?,
        tags: Tags::read(&row.or_default::<String>("tags")?),
        template: row.flag("template")?,
        maxcpu: row.cpus("maxcpu")?,
        maxmem: row.bytes("maxmem")?,
        maxdisk: row.bytes("maxdisk")?,
        hastate: row.optional("hastate")?,
    })
}

fn read_storage(row: Json<'_>) -> Parsed<StorageResource> {
    Ok(StorageResource {
        storage: row.required("storage")?,
        node: row.required("node")?,
        available: row.or_default::<String>("status")? == "available",
        shared: row.flag("shared")?,
        content: row.words("content")?,
        plugintype: row.or_default("plugintype")?,
        maxdisk: row.bytes("maxdisk")?,
        disk: row.bytes("disk")?,
    })
}

impl Client {
    pub async fn resources(&self) -> Result<Resources> {
        let request = Request::get("resources", path!["cluster", "resources"]);
        self.call_for_text(request, read_resources).await
    }
}
