//! What tells one Proxmox installation from another, and what the ways into one of them share.

use std::collections::BTreeSet;

use capve_sim::{
    Config, Fault, Gate, Host, Request, Rule, Sim, Storage, StorageKind, TOKEN_SECRET, TaskFault,
    Token, VmSpec,
};
use capve_testbed::merged;
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const NOTE: &str = "capve.cluster.x-k8s.io/proxmox-cluster";
const CERTIFICATES: &str = "/nodes/{node}/certificates/info";
const PERMISSIONS: &str = "/access/permissions";
const RESOURCES: &str = "/cluster/resources";
const TASKS: &str = "/cluster/tasks";
/// The simulated seconds between two polls of the inventory.
const PERIOD: f64 = 10.0;

fn lone_pve(config: Config) -> Config {
    config.lone_host(Host::new("pve").memory_gib(8))
}

/// Starts a second lone host `pve`, and returns it with the credentials that lead there.
async fn namesake(world: &World) -> Result<(Sim, Value)> {
    let sim = Sim::start(lone_pve(Config::default()).time_scale(world.sim.time_scale())).await?;
    let way = json!({"url": sim.url(), "root_ca": sim.ca_pem()});
    Ok((sim, way))
}

/// Creates or replaces the credentials of a cluster.
async fn set_credentials(world: &World, cluster: &str, credentials: Value) -> Result<()> {
    let secret = format!("{cluster}-pve");
    world.credentials(&secret, credentials).await.map(drop)
}

/// Makes a cluster with credentials of its own, and waits until it is ready.
async fn cluster(world: &World, name: &str, credentials: Value) -> Result<()> {
    let first = 10 * (1 + world.kube.list(kind::PROXMOX_CLUSTER).await?.len());
    let spec = json!({
        "credentialsRef": {"name": format!("{name}-pve")},
        "allowedNodes": null,
        "ipv4Config": {"addresses": [format!("192.0.2.{first}-192.0.2.{}", first + 9)]},
    });
    set_credentials(world, name, credentials).await?;
    world.cluster(name, spec).await?;
    world.cluster_ready(name).await.map(drop)
}

fn token_id(tenant: &str) -> String {
    format!("{tenant}@pve!capve")
}

/// A [`cluster`] with a token of its own, which may do all but see the `hidden` paths.
async fn tenant(world: &World, name: &str, hidden: &[&str], credentials: Value) -> Result<()> {
    let token = Token::new(&token_id(name), TOKEN_SECRET).grant("/", &["Administrator"]);
    let token = (hidden.iter()).fold(token, |token, path| token.grant(path, &[]));
    world.sim.add_token(token);
    let credentials = merged(credentials, &json!({"token": token_id(name)}));
    cluster(world, name, credentials).await
}

async fn equal_tenants(names: &[&str]) -> Result<World> {
    let world = World::setup().no_cluster().start().await?;
    for name in names {
        tenant(&world, name, &[], json!({})).await?;
    }
    Ok(world)
}

/// Waits for the next `count` reads of `route`.
async fn next(world: &World, count: usize, route: &str) -> Result<Vec<Request>> {
    let before = sent(world, "GET", route).len();
    let have_come = |_: &Sim| sent(world, "GET", route).len() >= before + count;
    let what = format!("{route} is read {count} more times");
    world.until_sim(&what, have_come).await?;
    Ok(sent(world, "GET", route).split_off(before))
}

fn tenants_of(requests: &[Request]) -> BTreeSet<String> {
    let users = requests.iter().filter_map(|r| r.user.as_ref());
    let tenants = users.filter_map(|user| user.split('@').next());
    tenants.map(String::from).collect()
}

/// The tenants whose tokens poll the inventory, once each token's rights have been read again.
async fn pollers(world: &World) -> Result<BTreeSet<String>> {
    next(world, 8, RESOURCES).await?;
    Ok(tenants_of(&next(world, 8, RESOURCES).await?))
}

async fn note(world: &World) -> Result<Value> {
    let cluster = world.kube.get(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    let note = cluster["metadata"]["annotations"][NOTE].as_str();
    Ok(serde_json::from_str(note.unwrap_or_default())?)
}

/// Holds the first clone halfway, so that only its machine's reservation tells of it.
fn hold_a_clone(world: &World) -> Result<Gate> {
    let gate = Gate::new();
    let held = Fault::Task(TaskFault::Hold(gate.clone()));
    world.sim.inject(Rule::on("POST", CLONE, held))?;
    Ok(gate)
}

#[tokio::test]
async fn two_lone_hosts_with_one_name_are_not_charged_each_others_memory_or_vmids() -> Result<()> {
    let world = World::setup().sim(lone_pve).no_cluster().start().await?;
    let (namesake, way) = namesake(&world).await?;
    cluster(&world, CLUSTER, json!({})).await?;
    cluster(&world, "other", way).await?;
    let most_of_it = merged(at(200), &json!({"sourceNode": "pve", "memoryMiB": 6144}));
    let gate = hold_a_clone(&world)?;
    world.machine("a").spec(most_of_it.clone()).await?;
    world.reason("a", "Cloning").await?;

    world.machine("b").cluster("other").spec(most_of_it).await?;
    world.provisioned("b").await?;
    assert!(namesake.vm(200).is_some_and(|vm| vm.running));
    gate.release();
    assert_eq!(only_booted(&world, &["a"]).await?[0].vmid, 200);
    Ok(())
}

#[tokio::test]
async fn a_url_that_is_changed_to_a_namesake_is_refused_while_there_are_vms() -> Result<()> {
    let world = World::setup().sim(lone_pve).no_cluster().start().await?;
    let (namesake, way) = namesake(&world).await?;
    cluster(&world, CLUSTER, json!({})).await?;
    let on_pve = json!({"sourceNode": "pve"});
    world.machine("a").spec(on_pve.clone()).await?;
    booted(&world, "a").await?;
    let noted = note(&world).await?;

    set_credentials(&world, CLUSTER, way.clone()).await?;
    let refusal = world.reason_of(kind::PROXMOX_CLUSTER, CLUSTER, "WrongProxmoxCluster");
    let refusal = refusal.await?;
    assert!(refusal.contains("another standalone host pve: its certificate authority is"));
    assert!(refusal.contains(noted.text("/authority")) && refusal.contains("regenerated"));
    world.kube.delete(kind::MACHINE, "a").await?;
    world.reason("a", "WrongProxmoxCluster").await?;
    let asked = namesake.request_count();
    let has_retried = |_: &Sim| namesake.request_count() >= asked + 10;
    world.until_sim("it has tried again", has_retried).await?;
    assert!(world.vm("a").await?.running);
    assert_eq!(note(&world).await?, noted);
    let only_asks_who = |r: &Request| r.is("GET", "/cluster/status") || r.is("GET", CERTIFICATES);
    assert!(namesake.requests().iter().all(only_asks_who));

    set_credentials(&world, CLUSTER, json!({})).await?;
    world.gone(kind::PROXMOX_MACHINE, "a").await?;
    set_credentials(&world, CLUSTER, way).await?;
    let look = || async { Ok((note(&world).await? != noted).then_some(())) };
    world.eventually("the note is replaced", look).await?;
    world.machine("b").spec(on_pve).await?;
    world.provisioned("b").await?;
    assert_eq!(namesake.snapshot().created().len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_note_with_only_names_stays_valid_is_completed_and_keeps_the_region() -> Result<()> {
    // A site that is known by its names alone is under other tests' maintenances.
    let world = World::setup().on(&Bed::start().await?).start().await?;
    world.cluster_ready(CLUSTER).await?;
    let authority = note(&world).await?["authority"].clone();
    // As 0.10 wrote it for a lone host, which has since founded the cluster.
    let old = json!({"nodes": ["pve1"]});
    world.kill_managers();
    let patch = json!({"metadata": {"annotations": {NOTE: old.to_string()}}});
    (world.kube.patch(kind::PROXMOX_CLUSTER, CLUSTER, patch)).await?;
    let failing = Rule::on("GET", CERTIFICATES, Fault::refuse(500, "got timeout"));
    world.sim.inject(failing.always())?;
    world.start_manager().await?;
    world.machine("before").await?;
    booted(&world, "before").await?;
    next(&world, 2, CERTIFICATES).await?;
    assert_eq!(note(&world).await?, old);

    world.sim.clear_faults();
    let look = || async { Ok(Some(note(&world).await?).filter(|note| *note != old)) };
    let completed = world.eventually("the note is completed", look).await?;
    assert!(authority.is_string());
    assert_eq!(completed, merged(old, &json!({"authority": authority})));
    world.machine("after").await?;
    for vm in only_booted(&world, &["before", "after"]).await? {
        let metadata = vm.boots[0].seed_text("meta-data").unwrap_or_default();
        let region = metadata.lines().find(|line| line.contains("region"));
        assert!(region.is_some_and(|it| it.contains("pve1")), "{metadata}");
    }
    clean_end(&world).await
}

#[tokio::test]
async fn an_authority_that_a_proxy_hides_is_asked_for_once() -> Result<()> {
    // Known by its names alone, the site would be under the maintenances of other tests.
    let renamed = |sim| Config {
        name: "behind-a-proxy".into(),
        ..sim
    };
    let world = World::setup().sim(renamed).no_cluster().start().await?;
    let hidden = Rule::on("GET", CERTIFICATES, Fault::refuse(403, "Forbidden"));
    world.sim.inject(hidden.always())?;
    cluster(&world, CLUSTER, json!({})).await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    next(&world, 8, RESOURCES).await?;
    assert_eq!(sent(&world, "GET", CERTIFICATES).len(), 1);
    assert_eq!(note(&world).await?.get("authority"), Some(&Value::Null));
    Ok(())
}

#[tokio::test]
async fn tokens_that_see_the_same_share_one_poll_of_the_inventory_and_of_the_tasks() -> Result<()> {
    let names = ["a", "b", "c"];
    let world = equal_tenants(&names).await?;
    assert_eq!(pollers(&world).await?.len(), 1);
    let before = world.sim.request_count();
    let polls = next(&world, 8, RESOURCES).await?;
    // A starved manager only makes this longer.
    assert!(polls[7].at - polls[0].at > 6.0 * PERIOD, "{polls:#?}");
    let mut requests = world.sim.requests_since(before);
    assert!(!requests.iter().any(|r| r.route == CERTIFICATES));
    requests.retain(|request| request.route == PERMISSIONS);
    assert_eq!(tenants_of(&requests), names.map(String::from).into());

    let gate = Gate::new();
    let held = Fault::Task(TaskFault::Hold(gate.clone()));
    world.sim.inject(Rule::on("POST", START, held).always())?;
    for name in names {
        world.machine(name).cluster(name).await?;
    }
    let all_start = |_: &Sim| sent(&world, "POST", START).len() == names.len();
    world.until_sim("each VM is starting", all_start).await?;
    for name in names {
        world.reason(name, "Starting").await?;
    }
    // A lone task is asked for directly. Each tenant has one, so only a shared poller reads the list.
    next(&world, 24, TASKS).await?;
    assert_eq!(world.sim.running_tasks(), names.len());
    gate.release();
    only_booted(&world, &names).await?;
    // Each tenant's work is still done with its own token.
    let starts = tenants_of(&sent(&world, "POST", START));
    assert_eq!(starts, names.map(String::from).into());
    Ok(())
}

#[tokio::test]
async fn a_revoked_token_stops_only_its_own_cluster_even_if_it_was_the_one_to_poll() -> Result<()> {
    let mut names = vec!["a", "b", "c"];
    let world = equal_tenants(&names).await?;
    for is_the_poller in [false, true] {
        let pollers = pollers(&world).await?;
        let position = (names.iter()).position(|name| pollers.contains(*name) == is_the_poller);
        let Some(position) = position else {
            return world.fail(&format!("{pollers:?} poll")).await;
        };
        let revoked = names.remove(position);
        let before = world.sim.request_count();
        world.sim.remove_token(&token_id(revoked));
        (world.reason_of(kind::PROXMOX_CLUSTER, revoked, "Unauthorized")).await?;
        let requests = world.sim.requests_since(before);
        // Polls go on while the status is written, so those after the refusal do not count.
        let unaware = requests.iter().take_while(|r| r.status != Some(401));
        let polls = unaware.filter(|r| r.route == RESOURCES).count();
        assert!(polls <= 6, "{polls} polls until the token was tried");
    }
    let last = names[0];
    world.machine("m").cluster(last).await?;
    booted(&world, "m").await?;
    assert_eq!(pollers(&world).await?, [last.to_owned()].into());
    let is_its_warning =
        |event: &&Value| event["type"] == "Warning" && event.text("/involvedObject/name") == last;
    let events = world.kube.list(kind::EVENT).await?;
    assert_eq!(events.iter().find(is_its_warning), None);
    Ok(())
}

#[tokio::test]
async fn a_token_that_sees_less_is_polled_for_itself_and_told_of_no_more() -> Result<()> {
    let world = equal_tenants(&["a", "b"]).await?;
    (world.sim).add_storage(Storage::new("private", StorageKind::Rbd));
    let template = VmSpec::template(9001, "pve1", "ceph").set("tags", "golden");
    world.sim.add_vm(template)?;
    tenant(&world, "no-storage", &["/storage/private"], json!({})).await?;
    tenant(&world, "no-guest", &["/vms/9001"], json!({})).await?;
    let pollers = pollers(&world).await?;
    assert!(pollers.contains("no-storage") && pollers.contains("no-guest"));
    assert_eq!(pollers.len(), 3, "{pollers:?}");

    let mistyped = json!({"full": true, "storage": "mistyped"});
    for (name, sees_it) in [("a", true), ("no-storage", false)] {
        let machine = world.machine(name).cluster(name);
        machine.spec(mistyped.clone()).await?;
        let message = says(&world, name, "NoHostFits", "ceph").await?;
        assert_eq!(message.contains("private"), sees_it, "{message}");
    }
    let by_tag = json!({
        "sourceNode": null, "templateID": null, "templateSelector": {"matchTags": ["golden"]},
    });
    for name in ["b", "no-guest"] {
        let machine = world.machine(name).cluster(name);
        machine.spec(by_tag.clone()).await?;
    }
    assert_eq!(booted(&world, "b").await?.cloned_from, Some(9001));
    let message = world.reason("no-guest", "TemplateNotFound").await?;
    assert!(!message.contains("9001"), "{message}");
    Ok(())
}

#[tokio::test]
async fn other_urls_are_polled_apart_but_share_reservations() -> Result<()> {
    let world = equal_tenants(&["a", "b"]).await?;
    world.sim.resize_host("pve1", 8, 8)?;
    let by_pve2 = json!({"url": world.sim.url_of("pve2")?});
    tenant(&world, "apart", &[], by_pve2).await?;
    let pollers = pollers(&world).await?;
    assert!(pollers.contains("apart"));
    assert_eq!(pollers.len(), 2, "{pollers:?}");

    let most_of_it = merged(on("pve1"), &json!({"memoryMiB": 6144}));
    let gate = hold_a_clone(&world)?;
    (world.machine("a").cluster("a").spec(most_of_it.clone())).await?;
    world.reason("a", "Cloning").await?;
    world.machine("b").cluster("apart").spec(most_of_it).await?;
    says(&world, "b", "NoHostFits", "6144 are needed").await?;
    gate.release();
    only_booted(&world, &["a"]).await.map(drop)
}
