//! Calls about the cluster.

use capve_proxmox::{
    Client, Content, Endpoint, ErrorKind::*, GuestKind, HaGroup, HaName, HaNodes, HaRule,
    HaSeparation, NodeName, Power, Settings,
};
use capve_sim::{Config, Sim, Token, Version, VmSpec};

use super::{Bed, CONTAINER, RUNNING, TEMPLATE, TOKEN_ID, TOKEN_SECRET, eventually, id, settings};
use crate::parse;

const REPLICATED: u32 = 502;

pub async fn inventory(bed: &Bed, version: Version) {
    let (client, pve2) = (&bed.client, parse::<NodeName>("pve2"));
    let major = if version == Version::Pve8 { 8 } else { 9 };
    assert_eq!(client.version().await.unwrap().major, major);
    let status = client.cluster_status().await.unwrap();
    assert!(status.quorate);
    assert_eq!(
        status.identity().to_string(),
        "cluster sim (pve1, pve2, pve3)"
    );
    assert_eq!(client.vmid_range().await.unwrap(), id(100)..=id(999_999));

    let resources = client.resources().await.unwrap();
    let host = resources.host(&pve2).unwrap();
    assert_eq!(
        (host.status, host.maxcpu, host.maxmem),
        (capve_proxmox::HostStatus::Online, 64, 2 << 40)
    );
    let guest = |vmid| resources.guest(id(vmid)).unwrap();
    assert!(guest(TEMPLATE).template);
    assert_eq!(
        (guest(RUNNING).status, guest(RUNNING).maxmem),
        (Power::Running, 2 << 30)
    );
    assert_eq!(guest(CONTAINER).kind, GuestKind::Lxc);
    let ceph = resources.storage(&pve2, &parse("ceph")).unwrap();
    assert!(ceph.shared && ceph.available && ceph.holds(Content::Images) && ceph.free_bytes() > 0);

    assert_eq!(client.node_status(&pve2).await.unwrap().cpus, 64);
    let mut storages = client.node_storages(&pve2).await.unwrap();
    storages.retain(|storage| storage.enabled && storage.active && storage.holds(Content::Iso));
    assert_eq!((storages.len(), storages[0].storage.as_str()), (1, "local"));
    let bridges = client.bridges(&pve2).await.unwrap();
    let mut names: Vec<&str> = bridges.iter().map(|bridge| bridge.name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["tenant", "vmbr0"]);
    assert!(!client.raises_an_mtu(&pve2).await.unwrap());
    // It is observed under the name of what it reads.
    bed.succeeded.lock().insert("raises_an_mtu");
    let storages = client.disk_storages(&pve2).await.unwrap();
    let ceph = storages.iter().find(|(s, _)| s.storage.as_str() == "ceph");
    assert_eq!(ceph.unwrap().1, ["raw".to_owned()].into());
    assert_eq!(
        client.pci_mappings().await.unwrap()[0].devices,
        [(pve2, 2)].into()
    );
    assert_eq!(client.pools().await.unwrap()[0].id, parse("k8s"));
}

/// The shared schema files do not have these calls.
pub async fn beyond_the_schema(bed: &Bed) {
    let client = &bed.client;
    let models = client.cpu_models(&parse("pve2")).await.unwrap();
    assert!(models.contains("x86-64-v2-AES") && models.contains("host"));
    let mappings = client.mappings("usb").await.unwrap();
    assert_eq!(mappings["dongle"], [(parse("pve3"), 1)].into());

    let replicated = VmSpec::new(REPLICATED, "pve1", "local-zfs");
    bed.sim.add_vm(replicated).unwrap();
    bed.sim.replicate(REPLICATED, "pve2").unwrap();
    let job = client.replication_jobs().await.unwrap().remove(0);
    assert_eq!((job.guest, &job.target), (id(REPLICATED), &parse("pve2")));
    assert!(!job.is_being_removed);
    client.remove_replication_job(&job).await.unwrap();
    eventually(async || client.replication_jobs().await.unwrap().is_empty()).await;
    bed.sim.remove_vm(REPLICATED).unwrap();
}

pub async fn high_availability(bed: &Bed, version: Version) {
    let (client, pve1, vmid) = (&bed.client, parse("pve1"), id(RUNNING));
    client
        .add_ha_resource(vmid, None, Some(2), Some(3))
        .await
        .unwrap();
    assert_eq!(
        client
            .add_ha_resource(vmid, None, None, None)
            .await
            .unwrap_err()
            .kind(),
        &AlreadyExists
    );
    client.set_ha_limits(vmid, 4, 0).await.unwrap();
    let resource = client.ha_resources().await.unwrap().remove(0);
    let limits = (resource.max_restart, resource.max_relocate);
    assert_eq!((resource.vmid, limits), (vmid, (Some(4), Some(0))));
    assert_eq!(client.ha_guests().await.unwrap(), [vmid].into());
    assert!(client.vm_status(&pve1, vmid).await.unwrap().ha_managed);

    bed.sim.set_maintenance("pve3", true).unwrap();
    let status = client.ha_status().await.unwrap();
    assert_eq!(status.maintenance, [parse("pve3")].into());
    assert_eq!(status.services[0].vmid, vmid);

    bed.outcome(client.stop(&pve1, vmid).await).await.unwrap();
    eventually(async || !client.vm_status(&pve1, vmid).await.unwrap().is_running()).await;

    let nodes = HaNodes::from([(pve1, Some(2)), (parse("pve2"), None)]);
    match version {
        Version::Pve8 => groups(client, parse("capve-cp"), nodes).await,
        Version::Pve9 => rules(client, parse("capve-cp"), nodes).await,
    }
    assert_eq!(
        client.remove_ha_resource(vmid).await.unwrap_err().kind(),
        &UnknownHaEntry
    );
}

pub async fn moving_apart(bed: &Bed, version: Version) {
    let (client, vms) = (&bed.client, [510, 511, 512].map(id));
    for vmid in vms {
        bed.sim
            .add_vm(VmSpec::new(vmid.get(), "pve1", "local-lvm").running())
            .unwrap();
    }
    let (from, to) = (parse("pve1"), parse("pve2"));
    let moved = client.migrate_live(&from, vms[0], &to, version == Version::Pve9);
    bed.outcome(moved.await).await.unwrap();
    assert!(client.vm_status(&to, vms[0]).await.unwrap().is_running());
    if version == Version::Pve8 {
        return;
    }
    for vmid in vms {
        client
            .add_ha_resource(vmid, None, None, None)
            .await
            .unwrap();
    }
    let mut rule = HaSeparation {
        name: parse("apart"),
        vms: vms.into(),
        digest: None,
    };
    client.write_ha_separation_rule(&rule).await.unwrap();
    rule.digest = client.ha_separation_rules().await.unwrap().remove(0).digest;
    rule.vms.pop_last();
    client.write_ha_separation_rule(&rule).await.unwrap();
    assert_eq!(client.ha_separation_rules().await.unwrap()[0].vms, rule.vms);
    let stale = client.write_ha_separation_rule(&rule).await.unwrap_err();
    assert_eq!(stale.kind(), &DigestMismatch);
}

async fn groups(client: &Client, name: HaName, nodes: HaNodes) {
    let group = HaGroup {
        name: name.clone(),
        nodes,
        restricted: true,
        nofailback: false,
        comment: Some("a, b".into()),
        digest: None,
    };
    client.create_ha_group(&group).await.unwrap();
    let mut read = client.ha_groups().await.unwrap().remove(0);
    assert_eq!(
        HaGroup {
            digest: None,
            ..read.clone()
        },
        group
    );
    read.nodes.pop_last();
    client.update_ha_group(&read).await.unwrap();
    assert_eq!(client.ha_groups().await.unwrap()[0].nodes, read.nodes);

    client
        .set_ha_resource_group(id(RUNNING), &name)
        .await
        .unwrap();
    assert_eq!(
        client.ha_resources().await.unwrap()[0].group.as_ref(),
        Some(&name)
    );
    client.remove_ha_resource(id(RUNNING)).await.unwrap();
    client.delete_ha_group(&name).await.unwrap();
    assert_eq!(client.ha_groups().await.unwrap(), []);
}

async fn rules(client: &Client, name: HaName, nodes: HaNodes) {
    assert_eq!(client.ha_groups().await.unwrap_err().kind(), &Unsupported);
    let rule = HaRule {
        name: name.clone(),
        nodes,
        vms: [id(RUNNING)].into(),
        containers: [].into(),
        strict: true,
        comment: Some("a, b".into()),
        digest: None,
    };
    client.create_ha_rule(&rule).await.unwrap();
    let mut read = client.ha_rules().await.unwrap().remove(0);
    assert_eq!(
        HaRule {
            digest: None,
            ..read.clone()
        },
        rule
    );
    read.nodes.pop_last();
    client.update_ha_rule(&read).await.unwrap();
    assert_eq!(client.ha_rules().await.unwrap()[0].nodes, read.nodes);
    assert_eq!(
        client.update_ha_rule(&read).await.unwrap_err().kind(),
        &DigestMismatch
    );

    client.delete_ha_rule(&name).await.unwrap();
    assert_eq!(client.ha_rules().await.unwrap(), []);
    client.remove_ha_resource(id(RUNNING)).await.unwrap();
}

pub async fn credentials(bed: &Bed) {
    let wrong = Client::new(settings(&bed.sim, TOKEN_ID, "wrong")).unwrap();
    assert_eq!(wrong.version().await.unwrap_err().kind(), &Unauthorized);

    bed.sim
        .add_token(Token::new("audit@pve!ci", "right").grant("/vms", &["VM.Audit"]));
    let auditor = Client::new(settings(&bed.sim, "audit@pve!ci", "right")).unwrap();
    for path in [None, Some("/vms/500")] {
        let permissions = auditor.permissions(path).await.unwrap();
        assert!(permissions.allows("/vms/500", "VM.Audit"));
        assert!(!permissions.allows("/vms/500", "VM.PowerMgmt"));
    }
    let refusal = auditor
        .start(&parse("pve1"), id(RUNNING))
        .await
        .unwrap_err();
    let (path, privilege) = ("/vms/500".into(), "VM.PowerMgmt".into());
    assert_eq!(refusal.kind(), &Forbidden { path, privilege });
    assert!(
        bed.client
            .permissions(Some("/"))
            .await
            .unwrap()
            .allows("/", "Sys.Audit")
    );
}

/// Every host shows the same authority, which is not another installation's.
pub async fn identity(bed: &Bed) {
    let noted = bed.client.identity().await.unwrap();
    assert_eq!(noted.to_string(), "cluster sim (pve1, pve2, pve3)");
    assert!((noted.authority.as_ref()).is_some_and(|found| *found != bed.sim.fingerprint()));
    let last = Client::new(Settings {
        endpoints: Endpoint::parse_list(&bed.sim.url_of("pve3").unwrap()).unwrap(),
        ..settings(&bed.sim, TOKEN_ID, TOKEN_SECRET)
    });
    assert_eq!(last.unwrap().identity().await.unwrap(), noted);

    let namesake = Sim::start(Config::default()).await.unwrap();
    let misled = Client::new(Settings {
        cluster: Some(noted),
        ..settings(&namesake, TOKEN_ID, TOKEN_SECRET)
    });
    let error = misled.unwrap().version().await.unwrap_err();
    assert_eq!(error.kind(), &WrongCluster, "{error}");
}

pub async fn outages(bed: &Bed) {
    let client = Client::new(Settings {
        cluster: Some(bed.client.cluster_status().await.unwrap().identity()),
        ..settings(&bed.sim, TOKEN_ID, TOKEN_SECRET)
    })
    .unwrap();
    bed.sim.cut_off("pve1").unwrap();
    assert_eq!(
        client.trusted().await.unwrap().endpoint(),
        bed.sim.url_of("pve2").unwrap()
    );
    bed.sim.reconnect("pve1").unwrap();

    bed.sim.host_down("pve2").unwrap();
    let error = client
        .vm_status(&parse("pve2"), id(RUNNING))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), &HostUnreachable, "{error}");

    bed.sim.set_quorum(false);
    assert_eq!(client.trusted().await.unwrap_err().kind(), &NoQuorum);
}
