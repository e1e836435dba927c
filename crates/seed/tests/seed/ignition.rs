//! What is merged into an Ignition config.

use base64::{Engine, prelude::BASE64_STANDARD};
use capve_seed::{Format, Metadata, Seed, ignored_settings};
use serde_json::{Value, json};

use crate::fixtures::*;

fn merge(config: &Value) -> Value {
    let seed = Seed::new(
        config.to_string().into(),
        Format::Ignition,
        metadata(),
        elaborate(),
    );
    serde_json::from_slice(&seed.files().unwrap().user_data).unwrap()
}

fn entries<'a>(config: &'a Value, path: &str) -> Vec<&'a Value> {
    let files = config["storage"]["files"].as_array().unwrap();
    files.iter().filter(|file| file["path"] == path).collect()
}

fn content(config: &Value, path: &str) -> String {
    let source = entries(config, path)[0]["contents"]["source"]
        .as_str()
        .unwrap();
    let encoded = source.strip_prefix("data:;base64,").unwrap();
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

#[test]
fn both_specs_get_the_hostname_and_the_environment() {
    for (version, own, foreign) in [
        ("2.3.0", "filesystem", "overwrite"),
        ("3.3.0", "overwrite", "filesystem"),
    ] {
        let config = merge(&json!({"ignition": {"version": version}, "storage": {"files": null}}));
        assert_eq!(content(&config, "/etc/hostname"), "demo-worker-x7k2p\n");
        assert_eq!(
            content(&config, "/etc/proxmox-env"),
            format!(
                "COREOS_CUSTOM_HOSTNAME=demo-worker-x7k2p\n\
                 COREOS_CUSTOM_INSTANCE_ID={UUID}\n\
                 COREOS_CUSTOM_PROVIDER_ID=proxmox://{UUID}\n\
                 COREOS_CUSTOM_PRIVATE_IPV4=192.0.2.10/24\n\
                 COREOS_CUSTOM_PRIVATE_IPV6=2001:db8::10/64\n"
            )
        );
        let file = entries(&config, "/etc/hostname")[0];
        assert!(
            file.get(own).is_some() && file.get(foreign).is_none(),
            "{file}"
        );
    }
}

#[test]
fn networkd_units_carry_every_setting() {
    let config = merge(&json!({"ignition": {"version": "3.0.0"}}));
    let unit = |name: &str| {
        let text = content(&config, &format!("/etc/systemd/network/00-{name}"));
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        unit("eth0.network"),
        "[Match] MACAddress=52:54:00:00:00:00 Type=ether \
         [Link] RequiredForOnline=true MTUBytes=9000 \
         [Network] DHCP=no Address=192.0.2.10/24 Address=2001:db8::10/64 \
         DNS=192.0.2.53 DNS=2001:db8::53 \
         [Route] Destination=10.0.0.0/8 Gateway=192.0.2.2 Metric=50 \
         [Route] Destination=172.16.0.0/12 Scope=link \
         [Route] Destination=0.0.0.0/0 Gateway=192.0.2.1 Metric=100 \
         [Route] Destination=::/0 Gateway=2001:db8::1 Metric=100 \
         [RoutingPolicyRule] From=192.0.2.10/32 Table=7 Priority=10"
    );
    assert!(unit("eth1.network").ends_with(
        "VRF=vrf-ext [Route] Destination=203.0.113.0/24 Gateway=198.51.100.2 Table=500 \
         [Route] Destination=0.0.0.0/0 Gateway=198.51.100.1 Metric=100 Table=500"
    ));
    assert_eq!(
        unit("vrf-ext.netdev"),
        "[NetDev] Name=vrf-ext Kind=vrf [VRF] Table=500"
    );
    assert!(unit("vrf-ext.network").ends_with(
        "ConfigureWithoutCarrier=true [RoutingPolicyRule] From=203.0.113.0/24 Table=500"
    ));
    assert!(ignored_settings(Format::Ignition, &elaborate()).is_empty());
}

#[test]
fn what_the_user_wrote_is_kept_and_wins() {
    let own = json!({"filesystem": "root", "path": "/etc/hostname", "contents": {"source": "data:,mine"}});
    let original = json!({
        "ignition": {"version": "2.3.0"},
        "passwd": {"users": [{"name": "core"}]},
        "networkd": {"units": [{"name": "00-eth0.network", "contents": "[Match]"}]},
        "storage": {"files": [own], "links": [{"path": "/etc/proxmox-env", "target": "/x"}]},
    });
    let mut config = merge(&original);
    assert_eq!(entries(&config, "/etc/hostname"), [&own]);
    assert!(entries(&config, "/etc/proxmox-env").is_empty());
    assert!(entries(&config, "/etc/systemd/network/00-eth0.network").is_empty());
    config["storage"]["files"]
        .as_array_mut()
        .unwrap()
        .truncate(1);
    assert_eq!(config, original);
}

#[test]
fn a_gzipped_config_is_merged_and_written_as_text() {
    let packed = gzip(&bootstrap(Format::Ignition));
    let seed = Seed::new(packed, Format::Ignition, metadata(), simple());
    assert_eq!(seed.files().unwrap(), files(Format::Ignition, simple()));
}

#[test]
fn a_name_cannot_add_lines_to_the_environment() {
    let metadata = Metadata {
        hostname: "a\nPATH=$(id)".into(),
        ..metadata()
    };
    let seed = Seed::new(
        bootstrap(Format::Ignition),
        Format::Ignition,
        metadata,
        simple(),
    );
    assert!(
        seed.files()
            .unwrap_err()
            .to_string()
            .starts_with("hostname: may hold only")
    );
}

#[test]
fn afterburn_gets_version_1_with_one_nameserver_entry_and_no_vrf_member() {
    let expected = json!({"version": 1, "config": [
        {"type": "physical", "name": "eth0", "mac_address": "52:54:00:00:00:00", "subnets": [
            {"type": "static", "address": "192.0.2.10/24", "gateway": "192.0.2.1"},
            {"type": "static6", "address": "2001:db8::10/64", "gateway": "2001:db8::1"},
        ]},
        {"type": "nameserver", "address": ["192.0.2.53", "2001:db8::53"]},
    ]});
    assert_eq!(
        yaml(&files(Format::Ignition, elaborate()).network_config),
        expected
    );
}
