//! Several ways into Proxmox, and the ones that must not be believed.

use std::collections::BTreeSet;

use capve_sim::{Config, Fault, Gate, Rule, Sim, TOKEN_ID, Timings, Token};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::prelude::*;
use crate::support::*;

const SECRET: &str = "pve";

fn reference(secret: &str) -> Value {
    json!({"credentialsRef": {"name": secret}})
}

async fn start() -> Result<World> {
    World::setup().cluster(reference(SECRET)).start().await
}

async fn another_proxmox(world: &World) -> Result<Sim> {
    let mut config = Config::default().time_scale(world.sim.time_scale());
    config.name = "another".into();
    Ok(Sim::start(config).await?)
}

/// Checks that a machine which is being deleted is held, for this reason, with its VM and address.
async fn assert_held(world: &World, name: &str, reason: &str) -> Result<()> {
    world.reason(name, reason).await?;
    let before = world.reconciles("proxmoxmachine").await?;
    world.pass_time(40).await;
    world.until_reconciles("proxmoxmachine", before + 2).await?;
    assert!(world.vm(name).await?.running);
    assert_eq!(world.kube.list(kind::ADDRESS).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn the_next_endpoint_takes_over_in_the_middle_of_a_life() -> Result<()> {
    let world = start().await?;
    let urls = ["pve3", "pve2"].map(|host| world.sim.url_of(host).unwrap());
    let both = json!({"url": urls.join(", ")});
    world.credentials(SECRET, both).await?;
    let gate = Gate::new();
    let held = capve_sim::Rule::on("POST", CLONE, Fault::HoldAfter(gate.clone()));
    world.sim.inject(held)?;
    world.machine("a").spec(on("pve1")).await?;
    world.until_sim("it is sent", |_| gate.is_reached()).await?;

    world.sim.host_down("pve3")?;
    gate.release();
    only_booted(&world, &["a"]).await?;
    assert_eq!(sent(&world, "POST", CLONE)[0].endpoint, "pve3");
    assert_eq!(sent(&world, "POST", START)[0].endpoint, "pve2");
    clean_end(&world).await
}

#[tokio::test]
async fn a_host_without_quorum_is_not_believed_that_a_vm_is_gone() -> Result<()> {
    let world = start().await?;
    world.credentials(SECRET, json!({})).await?;
    // It never learns of the VM, so it calls that VMID free.
    world.sim.cut_off("pve3")?;
    world.machine("a").await?;
    booted(&world, "a").await?;

    let cut_off = world.sim.url_of("pve3")?;
    world.credentials(SECRET, json!({"url": cut_off})).await?;
    world.reason("a", "NoQuorum").await?;
    world.kube.delete(kind::MACHINE, "a").await?;
    assert_held(&world, "a", "NoQuorum").await?;

    let both = json!({"url": format!("{cut_off},{}", world.sim.url())});
    world.credentials(SECRET, both).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_host_whose_corosync_has_stopped_is_not_believed_either() -> Result<()> {
    let world = start().await?;
    world.credentials(SECRET, json!({})).await?;
    // It goes on claiming quorum, and never learns of the VM.
    world.sim.stop_corosync("pve3")?;
    world.machine("a").spec(on("pve1")).await?;
    booted(&world, "a").await?;

    let stale = world.sim.url_of("pve3")?;
    let unread = Rule::on("GET", CONFIG, Fault::refuse(500, "got timeout"));
    world.sim.inject(unread.always())?;
    world.credentials(SECRET, json!({"url": stale})).await?;
    says(&world, "a", "NoQuorum", "`systemctl status corosync`").await?;
    world.kube.delete(kind::MACHINE, "a").await?;
    assert_held(&world, "a", "NoQuorum").await?;

    world.sim.clear_faults();
    let both = json!({"url": format!("{stale},{}", world.sim.url())});
    world.credentials(SECRET, both).await?;
    clean_end(&world).await
}

/// Passes each connection on to the next of `urls`, and cuts it after a second.
async fn load_balancer(urls: Vec<String>) -> Result<(String, JoinHandle<()>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("https://{}", listener.local_addr()?);
    let server = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        for url in urls.iter().cycle() {
            let (mut client, _) = listener.accept().await.unwrap();
            let mut host = TcpStream::connect(url.trim_start_matches("https://"))
                .await
                .unwrap();
            connections.spawn(async move {
                let copy = tokio::io::copy_bidirectional(&mut client, &mut host);
                tokio::time::timeout(std::time::Duration::from_secs(1), copy).await
            });
        }
    });
    Ok((url, server))
}

#[tokio::test]
async fn behind_a_load_balancer_every_host_must_confirm_that_a_vm_is_gone() -> Result<()> {
    const NEXT_ID: &str = "/cluster/nextid";
    let world = start().await?;
    world.credentials(SECRET, json!({})).await?;
    world.machine("a").spec(on("pve1")).await?;
    let vmid = booted(&world, "a").await?.vmid;

    let (url, _server) = load_balancer(world.sim.urls()).await?;
    world.credentials(SECRET, json!({"url": url})).await?;
    let has_met_all = |sim: &Sim| {
        let polls = sim
            .requests()
            .into_iter()
            .filter(|r| r.route == "/cluster/status");
        BTreeSet::from_iter(polls.map(|poll| poll.endpoint)).len() == 3
    };
    world
        .until_sim("each host has answered", has_met_all)
        .await?;
    // The question about the VMID reaches a host that has never heard of it.
    let free = Fault::Reply(capve_sim::BadReply::Body(json!({"data": vmid}).to_string()));
    world.sim.inject(Rule::on("GET", NEXT_ID, free).always())?;
    let unread = Rule::on("GET", CONFIG, Fault::refuse(500, "got timeout"));
    world.sim.inject(unread.node("pve1").always())?;
    world.kube.delete(kind::MACHINE, "a").await?;
    assert_held(&world, "a", "ProxmoxError").await?;

    world.sim.clear_faults();
    clean_end(&world).await
}

#[tokio::test]
async fn work_waits_while_the_whole_cluster_has_no_quorum() -> Result<()> {
    let world = World::start().await?;
    world.machine("old").await?;
    booted(&world, "old").await?;
    world.sim.set_quorum(false);
    world.machine("new").await?;
    world.kube.delete(kind::MACHINE, "old").await?;
    world.reason("new", "NoQuorum").await?;
    world.reason("old", "NoQuorum").await?;

    world.sim.set_quorum(true);
    world.gone(kind::MACHINE, "old").await?;
    only_booted(&world, &["new"]).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn another_proxmox_cluster_is_neither_believed_nor_written_to() -> Result<()> {
    let world = start().await?;
    let another = another_proxmox(&world).await?;
    world.credentials(SECRET, json!({})).await?;
    world.machine("a").await?;
    booted(&world, "a").await?;

    let authorities = format!("{}{}", world.sim.ca_pem(), another.ca_pem());
    let leading_to = |url: String| json!({"url": url, "root_ca": authorities});
    world.credentials(SECRET, leading_to(another.url())).await?;
    says(&world, "a", "WrongProxmoxCluster", "another").await?;
    world.kube.delete(kind::MACHINE, "a").await?;
    assert_held(&world, "a", "WrongProxmoxCluster").await?;

    let both = format!("{} {}", another.url(), world.sim.url());
    world.credentials(SECRET, leading_to(both)).await?;
    clean_end(&world).await?;
    assert!(!another.requests().iter().any(|request| request.is_write()));
    Ok(())
}

#[tokio::test]
async fn a_proxmox_that_hangs_or_a_bad_secret_delays_no_other_cluster() -> Result<()> {
    // As many machines hang as the manager has workers. In real time, a call hangs for 40 s.
    let setup = World::setup().sim(|sim| sim.time_scale(1.0));
    let world = setup.flag("concurrency", "4").start().await?;
    let quick = |timings: &mut Timings| (timings.full_copy, timings.start) = (0.1, 0.1);
    world.sim.set_timings(quick);
    let hanging = another_proxmox(&world).await?;
    hanging.set_timings(quick);
    let way = json!({"url": hanging.url(), "root_ca": hanging.ca_pem()});
    world.credentials("hanging", way).await?;
    world.credentials("bad", json!({"token": "x"})).await?;
    let range = json!({"ipv4Config": {"addresses": ["192.0.2.100-192.0.2.110"]}});
    let spec = capve_testbed::merged(reference("hanging"), &range);
    world.cluster("hanging", spec).await?;
    world.cluster("bad", reference("bad")).await?;
    world.cluster_ready("hanging").await?;

    let gate = Gate::new();
    let held = Fault::HoldBefore(gate.clone());
    // The hosts still answer their probes, or capve would soon stop waiting for them.
    hanging.set_hook(move |request| {
        (request.node.is_some() && request.route != "/nodes/{node}/status").then(|| held.clone())
    });
    let stuck = ["h1", "h2", "h3", "h4"];
    for name in stuck {
        world.machine(name).cluster("hanging").await?;
    }
    world.machine("b").cluster("bad").await?;
    world.until_sim("it hangs", |_| gate.is_reached()).await?;

    world.machine("a").await?;
    booted(&world, "a").await?;
    // No call has run into its deadline yet, so no worker was freed that way. A first pass may have
    // come before the manager saw the machine's owners.
    let before_any_call = ["", "WaitingForOwner", "WaitingForClusterInfrastructure"];
    for name in stuck {
        let machine = world.kube.get(kind::PROXMOX_MACHINE, name).await?;
        let ready = machine.condition("Ready");
        assert!(before_any_call.contains(&ready.text("/reason")), "{ready}");
    }
    gate.release();
    for name in stuck {
        world.provisioned(name).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_token_that_is_rotated_during_a_clone_carries_on_with_it() -> Result<()> {
    let world = start().await?;
    world.credentials(SECRET, json!({})).await?;
    let gate = Gate::new();
    let held = Fault::Task(capve_sim::TaskFault::Hold(gate.clone()));
    world.sim.inject(capve_sim::Rule::on("POST", CLONE, held))?;
    world.machine("a").await?;
    world.reason("a", "Cloning").await?;

    let id = rotate_token(&world).await?;
    gate.release();

    only_booted(&world, &["a"]).await?;
    assert_eq!(sent(&world, "POST", CLONE).len(), 1);
    assert_eq!(sent(&world, "POST", START)[0].user.as_deref(), Some(id));
    clean_end(&world).await
}

#[tokio::test]
async fn the_managers_own_secret_is_awaited_and_rotated_without_a_restart() -> Result<()> {
    let setup = World::setup().flag("credentials-secret", SECRET);
    let setup = setup.env("PROXMOX_TOKEN", None).env("PROXMOX_SECRET", None);
    let world = setup.start().await?;
    let missing = world.reason_of(kind::PROXMOX_CLUSTER, CLUSTER, "InvalidCredentials");
    assert!(missing.await?.contains("/pve does not exist"));
    // The variable PROXMOX_URL and the flag with the root certificate fill these in.
    let partial = json!({"url": "", "root_ca": ""});
    world.credentials(SECRET, partial).await?;
    world.machine("a").await?;
    booted(&world, "a").await?;

    let id = rotate_token(&world).await?;
    world.machine("b").await?;
    only_booted(&world, &["a", "b"]).await?;
    assert_eq!(sent(&world, "POST", START)[1].user.as_deref(), Some(id));
    clean_end(&world).await
}

/// Puts a new token into the Secret, revokes the old one, and returns the new one's ID.
async fn rotate_token(world: &World) -> Result<&'static str> {
    let (id, secret) = ("capve@pve!next", "5157a7ed-0000-4000-8000-5ec2e7000002");
    let next = Token::new(id, secret).grant("/", &["Administrator"]);
    world.sim.add_token(next);
    let rotated = json!({"token": id, "secret": secret});
    world.credentials(SECRET, rotated).await?;
    world.sim.remove_token(TOKEN_ID);
    Ok(id)
}
