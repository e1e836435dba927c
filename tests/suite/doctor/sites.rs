//! Manifests with several sites, and with a ProxmoxIdentity.

use capve_sweep::tenant;
use capve_testbed::{merged, yaml_stream};

use super::*;

const DOMAINS: &str = "  failureDomains:
  - {name: near, nodes: [pve1]}
  - name: far
    nodes: [pve1, pve2]
    zone: far
    credentialsRef: {name: far}
    overrides: {templateID: 9100}
  zoneConfig:
  - zone: far
    ipv4Config: {addresses: [198.51.100.10-198.51.100.20], gateway: 198.51.100.1, prefix: 24}
  dnsServers:";

#[tokio::test]
async fn each_site_is_checked_with_its_own_credentials_and_overrides() -> Result<()> {
    let (clinic, far) = (
        Clinic::start(|sim| sim).await?,
        Clinic::start(Config::without_vms).await?,
    );
    let manifest = edited(&[("  dnsServers:", DOMAINS)]);
    let found = clinic.check(&manifest).await?;
    found.assert_problems(&[]);
    found.assert_has("warning", "add the Secret far with -f");
    assert_eq!(found.hosts().len(), 4);

    let data = json!({"url": far.sim.urls().join(","), "token": TOKEN_ID, "secret": TOKEN_SECRET, "root_ca": far.sim.ca_pem()});
    let secret = yaml_stream(&[kind::SECRET.object("far", json!({"stringData": data}))]);
    let found = clinic.check(format!("{manifest}{secret}")).await?;
    found.assert_problems(&[(line(&manifest, "templateID: 9000"), "9100")]);
    found.assert_has("warning", "sites default, far: all have the region");

    far.sim
        .add_vm(VmSpec::template(9100, "pve2", "ceph").set("cpu", "host"))?;
    let manifest = manifest.replace("    zone: far\n", "    zone: far\n    region: north\n");
    let found = diagnose(clinic.reading(format!("{manifest}{secret}"), &["--smoke"])?).await?;
    assert_eq!([found.at("problem"), found.at("warning")], [[""; 0]; 2]);
    assert_eq!(
        [
            &found.0["machines"][4]["site"],
            &found.0["machines"][4]["template"]
        ],
        ["far", "9100"]
    );
    assert_eq!(far.sim.snapshot().destroyed[0].cloned_from, Some(9100));

    assert_eq!(
        diagnose(far.reading(&manifest, &["--site", "far"])?)
            .await?
            .hosts()
            .len(),
        1
    );
    let unknown = diagnose(far.reading(&manifest, &["--site", "fra"])?).await?;
    unknown.assert_problems(&[(0, "the domains are: near, far")]);
    Ok(())
}

#[tokio::test]
async fn arp_is_warned_of_only_across_subnets() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let kube_vip = (
        "echo \"${HOSTNAME:-nobody}\"",
        "- name: vip_arp\n          value: \"true\"",
    );
    let stretched = edited(&[("  dnsServers:", DOMAINS), kube_vip]);
    for (manifest, is_warned) in [
        (stretched.replace("    zone: far\n", ""), false),
        (stretched.replace("\"true\"", "\"false\""), false),
        (stretched, true),
    ] {
        let warnings = clinic.check(&manifest).await?.at("warning");
        let words = "does not cross its subnets 192.0.2.0/24, 198.51.100.0/24";
        assert_eq!(
            warnings.iter().any(|it| it.contains(words)),
            is_warned,
            "{warnings:?}"
        );
    }
    Ok(())
}

fn identity(more: Value) -> String {
    let usual = json!({"secretName": "team", "allowedNamespaces": {"list": ["team"]}});
    let spec = merged(merged(tenant::fence(50), &usual), &more);
    yaml_stream(&[kind::PROXMOX_IDENTITY.object("team", json!({"spec": spec}))])
}

fn lent(edits: &[(&str, &str)]) -> String {
    edited(
        &[
            &[(
                "  dnsServers:",
                "  identityRef: {name: team}\n  dnsServers:",
            )],
            edits,
        ]
        .concat(),
    )
}

#[tokio::test]
async fn a_manifest_is_held_against_its_identity() -> Result<()> {
    let clinic = Clinic::start(tenant::configure).await?;
    let manifest = lent(&[]);
    clinic
        .check(&manifest)
        .await?
        .assert_has("warning", "its fence and limits are not checked");
    let found = clinic
        .check(manifest.clone() + &identity(json!({"limits": {"machines": 5}})))
        .await?;
    found.assert_problems(&[]);
    found.assert_has(
        "warning",
        "would have to wait: the ProxmoxIdentity team has no room",
    );
    assert!(!found.hosts().contains(&"pve3"));
    for (more, words) in [
        (
            json!({"limits": {"memory": "16Gi"}}),
            "only 1 of the 2 machines of demo-workers",
        ),
        (json!({"allowedNamespaces": null}), "does not admit"),
        (
            json!({"addresses": ["192.0.2.0/28"]}),
            "does not allow the address 192.0.2.10-192.0.2.20",
        ),
        (json!({"networks": []}), "does not allow the bridge vmbr0"),
        (json!({"limits": {"memory": "lots"}}), "spec.limits.memory"),
    ] {
        clinic
            .check(manifest.clone() + &identity(more))
            .await?
            .assert_has("problem", words);
    }
    Ok(())
}

#[tokio::test]
async fn the_role_of_an_identity_suffices_and_proxmox_refuses_what_the_fence_does() -> Result<()> {
    let clinic = Clinic::start(tenant::configure).await?;
    let fence = identity(json!({}));
    let script = String::from_utf8(
        output(clinic.reading(&fence, &["--print-role"])?)
            .await?
            .stdout,
    )?;
    assert!(
        script.contains("pveum user token add team@pve capve"),
        "{script}"
    );
    let is_untagged =
        |line: &str| line.contains("localnetwork/vmbr0 ") && line.ends_with("--propagate 0");
    assert!(script.lines().any(is_untagged), "{script}");
    clinic
        .sim
        .add_token(role::obey(&script, Token::new(TOKEN_ID, TOKEN_SECRET)));
    clinic.check(&fence).await?.assert_problems(&[]);
    let found = diagnose(clinic.reading(lent(&[]) + &fence, &["--smoke"])?).await?;
    found.assert_problems(&[]);
    found.assert_has("ok", "running:");

    // With the token alone, and no identity to stop it first.
    let world = World::setup().sim(tenant::configure).start().await?;
    world
        .sim
        .add_token(role::obey(&script, Token::new(TOKEN_ID, TOKEN_SECRET)));
    let enforced = ["pool", "storage", "disk", "template"];
    for (name, spec, _) in tenant::trespasses()
        .into_iter()
        .filter(|it| enforced.contains(&it.0))
    {
        world
            .machine(name)
            .spec(merged(json!({"pool": "team"}), &spec))
            .await?;
        world.reason(name, "MissingPrivilege").await?;
    }

    let no_seeds = identity(json!({"storages": ["ceph"]}));
    let found = diagnose(clinic.reading(no_seeds, &["--print-role"])?).await?;
    found.assert_problems(&[(0, "--seed-storage")]);
    Ok(())
}
