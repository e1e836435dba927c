//! The printed role is enough, and the loss of any part of it is noticed.

use std::collections::{BTreeMap, BTreeSet};

use capve_sim::{Agent, Download, Version};
use capve_testbed::parse_yaml;
use futures::future::try_join_all;

use super::*;

const VERSIONS: [(Version, &str); 2] = [(Version::Pve8, "8"), (Version::Pve9, "9")];

/// Does to `token` what the `pveum` commands in `script` would. As in Proxmox, a new entry on a path
/// adds to the others there, and replaces what is inherited.
pub(super) fn obey(script: &str, mut token: Token) -> Token {
    let mut roles = BTreeMap::new();
    for command in script.lines().flat_map(|line| line.split(" && ")) {
        match command.split(' ').collect::<Vec<_>>()[..] {
            [
                "pveum",
                "role",
                "add",
                role,
                "--privs",
                privileges,
                ref otherwise @ ..,
            ] => {
                let widen = format!("|| pveum role modify {role} --privs {privileges} --append 1");
                assert!(
                    otherwise.is_empty() || otherwise.join(" ") == widen,
                    "{command}"
                );
                assert_eq!(roles.insert(role, privileges), None, "{role} is made twice");
            }
            ["pveum", "acl", "modify", path, "--roles", role, ..] => {
                let entry = token.acl.entry(path.into()).or_default();
                entry.extend(roles[role].split(',').map(String::from));
            }
            _ => assert!(
                ["pveum user ", "pveum pool add ", "#"]
                    .iter()
                    .any(|start| command.starts_with(start)),
                "{command}"
            ),
        }
    }
    token
}

async fn printed(mut doctor: Command, version: &str) -> Result<Token> {
    doctor
        .args(["--print-role", "--pve", version])
        .env_remove("PROXMOX_URL");
    let printed = output(doctor).await?;
    let script = String::from_utf8(printed.stdout)?;
    assert!(printed.status.success(), "{script}");
    Ok(obey(&script, Token::new(TOKEN_ID, TOKEN_SECRET)))
}

/// A site on which a machine takes the longest route, and has a cloud-init drive to replace.
fn demanding(sim: Config, version: Version) -> Config {
    let template = VmSpec::template(9000, "pve1", "local-lvm").set("ide2", "local-lvm:cloudinit");
    let sim = sim.version(version).vm(template.set("protection", "1"));
    sim.pool("k8s").pci_mapping("gpu", &["pve2"; 4])
}

#[tokio::test]
async fn the_printed_token_makes_a_vm_and_each_privilege_taken_from_it_is_missed() -> Result<()> {
    let extras = "numCores: 4\n      pool: k8s\n      highAvailability: {}\n      pciDevices: [{mapping: gpu}]";
    let manifest = edited(&[("numCores: 2", extras), ("name: net0", "dhcp6: true")]);
    let manifest = manifest.replace("sourceNode: pve1", "pool: k8s");
    let image = with_image("node.qcow2");
    let image = image.lines().last().unwrap_or_default();
    let manifest = &format!(
        "{manifest}---\n{}",
        image.replace(r#""storage""#, r#""pool":"k8s","storage""#)
    );
    let proof = async |(version, major)| {
        let clinic = Clinic::start(|sim| demanding(sim, version)).await?;
        let token = printed(clinic.reading(manifest, &[])?, major).await?;
        assert_eq!(token.acl["/vms"], ["VM.Audit".to_owned()].into());
        clinic.sim.add_token(token.clone());
        let found = diagnose(clinic.reading(manifest, &["--smoke"])?).await?;
        found.assert_problems(&[]);
        found.assert_has("ok", "migrate:");
        let refused = clinic
            .sim
            .requests()
            .into_iter()
            .find(|request| request.status == Some(403));
        assert!(refused.is_none(), "{refused:?}");

        let privileges: BTreeSet<_> = token.acl.values().flatten().collect();
        assert_eq!(privileges.len(), 24, "{privileges:?}");
        assert!(privileges.iter().all(|name| !name.ends_with("FileRead")));
        for privilege in privileges {
            let mut weaker = token.clone();
            weaker
                .acl
                .values_mut()
                .for_each(|held| held.retain(|name| name != privilege));
            clinic.sim.add_token(weaker);
            clinic
                .check(manifest)
                .await?
                .assert_has("problem", &format!("{privilege} (to "));
        }
        anyhow::Ok(())
    };
    try_join_all(VERSIONS.map(proof)).await.map(drop)
}

#[tokio::test]
async fn the_printed_commands_make_a_pool_and_their_token_finds_it_missing() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let manifest = with_image("node.qcow2")
        .replacen("numCores: 2", "pool: k8s", 1)
        .replace(r#""storage""#, r#""pool":"images","storage""#);
    let script = output(clinic.reading(&manifest, &["--print-role"])?).await?;
    let script = String::from_utf8(script.stdout)?;
    assert!(
        script.contains("\npveum pool add images\npveum pool add k8s\n"),
        "{script}"
    );
    clinic
        .sim
        .add_token(obey(&script, Token::new(TOKEN_ID, TOKEN_SECRET)));
    clinic.check(&manifest).await?.assert_problems(&[
        (line(&manifest, "pool: k8s"), "pveum pool add k8s"),
        (line(&manifest, r#""pool""#), "pveum pool add images"),
    ]);
    let found = diagnose(clinic.doctor(&["--pool", "k8s"])?).await?;
    found.assert_has("problem", "pveum pool add k8s");

    clinic.sim.add_pool("k8s");
    clinic.sim.add_pool("images");
    clinic.check(&manifest).await?.assert_problems(&[]);
    Ok(())
}

#[tokio::test]
async fn the_storage_on_which_a_clone_stops_over_is_granted_and_checked() -> Result<()> {
    let fast = Storage::new("fast", StorageKind::LvmThin).hosts(&["pve2"]);
    let clinic = Clinic::start(|sim| demanding(sim, Version::Pve9).storage(fast)).await?;
    let manifest = MANIFEST.replace("full: true", "full: true\n      storage: fast");
    let token = printed(clinic.reading(&manifest, &[])?, "9").await?;
    clinic.sim.add_token(token);
    let found = diagnose(clinic.reading(&manifest, &["--smoke"])?).await?;
    found.assert_problems(&[]);
    found.assert_has("ok", "migrate:");

    let (path, privilege) = ("/storage/local-lvm", "Datastore.AllocateSpace");
    clinic.sim.revoke(TOKEN_ID, path, privilege)?;
    let lack = format!("{privilege} (to hold a clone until it moves) on {path}");
    clinic
        .check(&manifest)
        .await?
        .assert_problems(&[(0, &lack)]);
    Ok(())
}

#[tokio::test]
async fn the_commands_in_the_fixes_lead_from_no_privileges_to_a_vm() -> Result<()> {
    let mut token = Token::new(TOKEN_ID, TOKEN_SECRET);
    let clinic = Clinic::start(|sim| sim.token(token.clone())).await?;
    // The template's storage and bridge show only once the token may see the template.
    for _ in 0..2 {
        for finding in clinic.check(MANIFEST).await?.0.items("/findings") {
            if finding["check"] == "privileges" && finding["level"] == "problem" {
                assert!(
                    finding
                        .text("/fix")
                        .contains("--users capve@pve --tokens 'capve@pve!sim'")
                );
                token = obey(finding.text("/fix"), token);
            }
        }
        clinic.sim.add_token(token.clone());
    }
    diagnose(clinic.reading(MANIFEST, &["--smoke"])?)
        .await?
        .assert_problems(&[]);

    clinic
        .sim
        .add_token(printed(clinic.doctor(&[])?, "9").await?);
    diagnose(clinic.doctor(&[])?).await?.assert_problems(&[]);
    let smoke = clinic.doctor(&["--smoke", "--template", "9000"])?;
    diagnose(smoke).await?.assert_has("ok", "running:");
    let found = diagnose(clinic.doctor(&["--with", "ha,agent"])?).await?;
    found.assert_problems(&[(0, "Sys.Console"), (0, "VM.GuestAgent.FileRead")]);
    Ok(())
}

#[tokio::test]
async fn the_fixes_for_a_persons_token_take_nothing_from_it_or_from_them() -> Result<()> {
    let mut token = Token::new("alice@pve!ci", TOKEN_SECRET).grant("/", &["VM.Backup"]);
    let clinic = Clinic::start(|sim| sim.token(token.clone())).await?;
    let check = async || {
        let mut doctor = clinic.doctor(&[])?;
        doctor.env("PROXMOX_TOKEN", "alice@pve!ci");
        diagnose(doctor).await
    };
    let found = check().await?;
    found.assert_has("problem", "if alice@pve lacks this too");
    for finding in found.0.items("/findings") {
        if finding["check"] == "privileges" {
            let fix = finding.text("/fix");
            assert!(
                fix.contains("--tokens 'alice@pve!ci'") && !fix.contains("--users"),
                "{fix}"
            );
            token = obey(fix, token);
        }
    }
    assert!(token.acl.values().all(|held| held.contains("VM.Backup")));
    clinic.sim.add_token(token);
    check().await?.assert_problems(&[]);
    Ok(())
}

#[tokio::test]
async fn the_printed_token_serves_the_manager_for_images_ha_and_the_agent() -> Result<()> {
    let life = async |(version, major)| {
        let clinic = Clinic::start(|sim| sim).await?;
        let token = printed(clinic.doctor(&["--with", "images,ha,agent"])?, major).await?;
        let reads_files = token.acl["/vms"].contains("VM.GuestAgent.FileRead");
        assert_eq!(reads_files, version == Version::Pve9);
        let site = |sim: Config| sim.version(version).token(token).agent(Agent::running());
        let world = World::setup().sim(site).start().await?;
        world
            .sim
            .add_download("https://images.example/node.qcow2", Download::new("abc"));
        let manifest = with_image("node.qcow2").replace("local-lvm", "ceph");
        let image = parse_yaml(&manifest)?.pop().unwrap_or_default();
        world.kube.create(&image).await?;
        let spec = json!({
            "templateID": null,
            "imageRef": {"name": "node"},
            "highAvailability": {},
            "network": {"networkDevices": [{"name": "net0", "bridge": "vmbr0", "dhcp6": true}]},
        });
        world.machine("a").spec(spec).await?;
        world.join("a").await?;
        world.reason("a", "Registered").await?;
        let asked = |sim: &Sim| {
            sim.requests()
                .iter()
                .any(|request| request.path.contains("/agent/") && request.status.is_some())
        };
        world.until_sim("the agent was asked", asked).await?;
        world.delete_cluster(CLUSTER).await?;
        world.assert_nothing_left().await?;
        let refused = crate::support::needed_but_refused(&world);
        assert!(refused.is_none(), "{refused:?}");
        anyhow::Ok(())
    };
    try_join_all(VERSIONS.map(life)).await.map(drop)
}

#[tokio::test]
async fn each_tenant_gets_its_own_user_and_clones_only_its_own_templates() -> Result<()> {
    let site = |sim: Config| {
        let own = VmSpec::template(9001, "pve1", "ceph").pool("a-templates");
        sim.pool("a").pool("a-templates").vm(own)
    };
    let clinic = Clinic::start(site).await?;
    let script = async |options: &[&str]| {
        let printed = output(clinic.doctor(&[&["--print-role"], options].concat())?).await?;
        anyhow::Ok(String::from_utf8(printed.stdout)?)
    };
    let confined = ["--pool", "a", "--template-pool", "a-templates"];
    let own = script(&[&confined[..], &["--user", "a@pve"]].concat()).await?;
    assert!(
        own.contains("pveum user token add a@pve capve") && !own.contains("capve@pve"),
        "{own}"
    );
    for other in [script(&[]).await?, script(&["--user", "b@pve"]).await?] {
        let roles = other
            .lines()
            .filter_map(|line| line.strip_prefix("pveum role add "));
        let mut roles = roles.filter_map(|rest| rest.split(' ').next()).peekable();
        assert!(roles.peek().is_some() && roles.all(|role| !own.contains(&format!(" {role} "))));
    }
    for user in ["a", "root@pam", "a@pve; reboot", "a@pve!token"] {
        assert_eq!(script(&["--user", user]).await?, "", "{user}");
    }

    // The token that every doctor starts with may clone anything.
    let found = diagnose(clinic.doctor(&confined)?).await?;
    found.assert_has("warning", "may clone every guest");

    let token = obey(&own, Token::new(TOKEN_ID, TOKEN_SECRET));
    let cloning = token
        .acl
        .iter()
        .filter(|(_, held)| held.contains("VM.Clone"));
    assert_eq!(
        Vec::from_iter(cloning.map(|(path, _)| path)),
        ["/pool/a-templates"]
    );
    clinic.sim.add_token(token);
    let check = async |options: &[&str]| {
        diagnose(clinic.doctor(&[&["--pool", "a"], options].concat())?).await
    };
    check(&[]).await?.assert_problems(&[]);
    let unaware = diagnose(clinic.doctor(&[])?).await?;
    unaware.assert_problems(&[(0, "confined to the pool a: ")]);
    check(&["--template", "9001", "--smoke"])
        .await?
        .assert_has("ok", "running:");
    let outside = check(&["--template", "9000"]).await?;
    outside.assert_problems(&[(0, "pveum pool modify a-templates --vms 9000")]);
    Ok(())
}
