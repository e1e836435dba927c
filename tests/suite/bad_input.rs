//! Input that is odd, too large or malformed, from people and from Proxmox; and what is never told.

use capve_sim::{BadReply, Fault, Rule, TOKEN_ID, TOKEN_SECRET};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

#[tokio::test]
async fn input_as_people_type_it_gives_the_same_machine() -> Result<()> {
    let cluster = json!({
        "credentialsRef": {"name": "pve"},
        "ipv4Config": {"addresses": [" 192.0.2.10 - 192.0.2.10 "]},
        "ipv6Config": {"addresses": ["2001:DB8:0::A"], "prefix": 64, "gateway": "2001:DB8::1"},
        "dnsServers": ["2001:DB8::53"],
    });
    let world = World::setup().cluster(cluster).start().await?;
    let typed = json!({
        "url": format!(" {}/\n", world.sim.url().trim_start_matches("https://")),
        "token": format!("{TOKEN_ID}\r\n"),
        "secret": format!("{TOKEN_SECRET}\n"),
    });
    world.credentials("pve", typed).await?;
    let spec = json!({"tags": ["Worker", "BLUE", "worker"], "pool": "", "snapName": ""});
    world.machine("a").spec(spec).await?;

    let vm = booted(&world, "a").await?;
    assert_eq!(vm.get("tags"), Some("blue;capve;worker"));
    let machine = world.ready("a").await?;
    assert_eq!(machine.addresses(), ["192.0.2.10", "2001:db8::a"]);
    let network = vm.boots[0].seed_text("network-config").unwrap();
    for clean in ["2001:db8::a/64", "2001:db8::1", "2001:db8::53"] {
        assert!(network.contains(clean), "{network}");
    }
    world.assert_quiet().await?;
    assert_nothing_refused(&world).await
}

#[tokio::test]
async fn a_value_with_separators_stays_one_value_or_is_refused_by_name() -> Result<()> {
    let world = World::start().await?;
    let nic = json!({"name": "net0", "bridge": "vmbr0,tag=5"});
    let refused = [
        ("bridge", json!({"network": {"networkDevices": [nic]}})),
        ("cpuType", json!({"cpuType": "host,hidden=1"})),
        ("storage", json!({"storage": "ceph/../local"})),
        ("pool", json!({"pool": "a;b=c"})),
        ("snapName", json!({"snapName": "a\nb"})),
    ];
    for (field, spec) in &refused {
        let name = field.to_lowercase();
        world.machine(&name).spec(spec.clone()).await?;
    }
    for (field, _) in &refused {
        says(&world, &field.to_lowercase(), "InvalidSpec", field).await?;
    }
    assert!(world.proxmox_writes().is_empty());

    let text = "a,b=c;full=0&name=x/../%41+\"é\"\nmemory: 16\n[snapshot]";
    world
        .machine("a")
        .spec(json!({"description": text}))
        .await?;
    let vm = booted(&world, "a").await?;
    assert!(vm.get("description").unwrap().starts_with(text));
    assert_eq!((vm.name(), vm.get("memory")), (Some("a"), Some("2048")));
    clean_end(&world).await
}

#[tokio::test]
async fn what_is_past_a_limit_or_unreadable_stops_only_its_own_machine() -> Result<()> {
    let world = World::start().await?;
    let nics: Vec<_> = (0..33)
        .map(|index| json!({"name": format!("net{index}"), "bridge": "vmbr0"}))
        .collect();
    let many = json!({"network": {"networkDevices": nics}});
    world.machine("nics").spec(many).await?;
    let notes = json!({"description": "x".repeat(8001)});
    world.machine("notes").spec(notes).await?;
    world.machine("empty").bootstrap("cloud-config", "").await?;
    let record = "capve.cluster.x-k8s.io/record";
    let damaged = json!({"annotations": {record: "{\"version\": "}});
    world.machine("damaged").metadata(damaged).await?;
    says(&world, "nics", "InvalidSpec", "32").await?;
    says(&world, "notes", "InvalidSpec", "8000").await?;
    says(&world, "empty", "InvalidBootstrapData", "0 bytes").await?;
    says(&world, "damaged", "UnreadableRecord", record).await?;

    // The API server takes this for a time.
    let set_time = |time| {
        let status = json!({"retryAfter": time});
        (world.kube).patch_status(kind::PROXMOX_MACHINE, "empty", status)
    };
    set_time(json!("2030-01-01T00:00:00+99:99")).await?;
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| event["reason"] == "Malformed"))
    };
    let event = world.eventually("it is reported", look).await?;
    assert_eq!(event["involvedObject"]["name"], "empty");
    world.machine("watched").await?;
    booted(&world, "watched").await?;
    world.restart_manager().await?;
    world.machine("listed").await?;
    only_booted(&world, &["watched", "listed"]).await?;

    set_time(Value::Null).await?;
    world.bootstrap("empty").await?;
    booted(&world, "empty").await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_bad_reply_is_an_error_in_words_and_never_a_missing_vm() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    let replies = [
        BadReply::Html,
        BadReply::Garbage,
        BadReply::Empty,
        BadReply::Body(r#"{"data":null}"#.into()),
        BadReply::Body(r#"{"data":[]}"#.into()),
        BadReply::Endless,
        BadReply::Stalled,
    ];
    for reply in replies {
        let fault = Fault::Reply(reply.clone());
        world.sim.inject(Rule::any(fault).always())?;
        let unready = |machine: &Value| !machine.is_true("Ready");
        let what = format!("reports {reply:?}");
        let machine = (world.until(kind::PROXMOX_MACHINE, "a", &what, unready)).await?;
        let ready = machine.condition("Ready");
        assert_eq!(ready["status"], "Unknown", "{reply:?}: {ready}");
        let message = ready.text("/message");
        assert!((20..600).contains(&message.len()), "{reply:?}: {message}");
        world.sim.clear_faults();
        world.ready("a").await?;
    }
    clean_end(&world).await
}

#[tokio::test]
async fn a_write_whose_reply_is_unreadable_is_observed_and_not_repeated() -> Result<()> {
    let world = World::start().await?;
    for (method, route, reply) in [
        ("POST", CLONE, BadReply::Html),
        ("PUT", CONFIG, BadReply::Garbage),
        ("POST", UPLOAD, BadReply::Empty),
        ("POST", START, BadReply::Body(r#"{"data":"UPID:"}"#.into())),
        ("DELETE", VM, BadReply::Body(r#"{"data":7}"#.into())),
    ] {
        let rule = Rule::on(method, route, Fault::Reply(reply));
        world.sim.inject(rule)?;
    }
    world.machine("a").await?;
    assert_eq!(only_booted(&world, &["a"]).await?[0].boots.len(), 1);
    clean_end(&world).await?;
    assert_eq!(world.sim.fired().len(), 5);
    assert_eq!(world.sim.snapshot().destroyed.len(), 1);
    Ok(())
}

#[tokio::test]
async fn no_log_event_or_object_shows_the_token_or_the_bootstrap_data() -> Result<()> {
    const JOIN_TOKEN: &str = "j01n70.fedcba9876543210";
    let world = World::setup()
        .env("RUST_LOG", "trace")
        .cluster(json!({"credentialsRef": {"name": "pve"}}))
        .start()
        .await?;
    // People paste the secret into the wrong key, and proxies echo the headers that they got.
    let pasted = json!({"token": format!("{TOKEN_ID}={TOKEN_SECRET}")});
    world.credentials("pve", pasted).await?;
    let cluster = kind::PROXMOX_CLUSTER;
    let mut told = vec![
        world
            .reason_of(cluster, CLUSTER, "InvalidCredentials")
            .await?,
    ];
    world.credentials("pve", json!({})).await?;
    let echo = format!("bad header PVEAPIToken={TOKEN_ID}={TOKEN_SECRET}");
    let refusal = Rule::on("POST", UPLOAD, Fault::refuse(500, &echo));
    world.sim.inject(refusal.always())?;

    let data = format!("#cloud-config\nruncmd: [kubeadm join --token {JOIN_TOKEN}]\n");
    world.machine("a").bootstrap("cloud-config", &data).await?;
    let broken = format!(r#"{{"ignition": "{JOIN_TOKEN}", "storage": "{JOIN_TOKEN}"}}"#);
    world.machine("b").bootstrap("ignition", &broken).await?;
    told.push(says(&world, "a", "SeedFailed", "bad header").await?);
    told.push(world.reason("b", "InvalidBootstrapData").await?);
    world.sim.clear_faults();
    joined(&world, "a").await?;
    for kind in [kind::PROXMOX_MACHINE, cluster] {
        told.extend(world.kube.list(kind).await?.iter().map(Value::to_string));
    }
    clean_end(&world).await?;

    let events = world.kube.list(kind::EVENT).await?;
    assert!(events.iter().any(|event| event["reason"] == "SeedFailed"));
    told.extend(events.iter().map(Value::to_string));
    let logs = world.logs();
    assert!(logs.contains("DEBUG"), "the log is not verbose");
    told.extend(logs.lines().map(String::from));
    let mut secrets = vec![TOKEN_SECRET.to_owned(), JOIN_TOKEN.to_owned()];
    // As the API server sends them, and as Rust prints bytes.
    for plain in [TOKEN_SECRET, &data] {
        let probe = json!({"stringData": {"value": plain}});
        let probe = world
            .kube
            .apply(&kind::SECRET.object("probe", probe))
            .await?;
        secrets.push(probe.text("/data/value").to_owned());
        secrets.push(format!("{:?}", plain.as_bytes()));
    }
    for text in &told {
        assert!(
            !secrets.iter().any(|secret| text.contains(secret)),
            "{text}"
        );
    }
    Ok(())
}
