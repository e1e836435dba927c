use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::{ProxmoxCluster, ProxmoxClusterTemplate, ProxmoxMachine, ProxmoxMachineTemplate, capi};

fn parse<T: DeserializeOwned>(yaml: &str) -> T {
    serde_json::from_value(serde_saphyr::from_str::<Value>(yaml).unwrap()).unwrap()
}

fn paths(faults: &[Fault]) -> String {
    let paths: Vec<_> = faults
        .iter()
        .map(|fault| fault.path.trim_start_matches("spec."))
        .collect();
    paths.join(" ")
}

fn ipv4(addresses: &str, prefix: u8, gateway: &str) -> String {
    format!("ipv4Config: {{addresses: [{addresses}], prefix: {prefix}, gateway: '{gateway}'}}")
}

fn network(yaml: &str) -> Vec<Fault> {
    let mut faults = machine(&parse(&format!(
        "{{templateID: 9000, network: {{{yaml}}}}}"
    )));
    faults
        .iter_mut()
        .for_each(|fault| fault.path = fault.path.replace("spec.network.", ""));
    faults
}

#[test]
fn ranges_are_held_against_prefix_and_gateway() {
    for (addresses, prefix, gateway, expected) in [
        (
            "192.0.2.10 - 192.0.2.50, 192.0.2.64/26, 192.0.2.200",
            24,
            "192.0.2.1",
            "",
        ),
        ("192.0.2.0/24", 24, "192.0.2.1", ""),
        ("192.0.2.7, 198.51.100.7", 32, "203.0.113.1", ""),
        (
            "192.0.2.10-192.0.3.5",
            24,
            "192.0.2.1",
            "ipv4Config.addresses[0]",
        ),
        (
            "192.0.2.10, 192.0.3.5",
            24,
            "192.0.2.1",
            "ipv4Config.addresses[1]",
        ),
        (
            "192.0.2.50-192.0.2.10, nonsense, '2001:db8::1'",
            24,
            "192.0.2.1",
            "ipv4Config.addresses[0] ipv4Config.addresses[1] ipv4Config.addresses[2]",
        ),
        ("", 24, "192.0.2.1", "ipv4Config.addresses"),
        ("192.0.2.10", 33, "192.0.2.1", "ipv4Config.prefix"),
        ("192.0.2.10", 24, "198.51.100.1", "ipv4Config.gateway"),
        ("192.0.2.10", 24, "192.0.2.1/24", "ipv4Config.gateway"),
        ("192.0.2.10", 24, "2001:db8::1", "ipv4Config.gateway"),
        ("192.0.2.10", 24, "", "ipv4Config.gateway"),
    ] {
        let yaml = ipv4(addresses, prefix, gateway);
        assert_eq!(paths(&cluster(&parse(&yaml))), expected, "{yaml}");
    }
}

#[test]
fn cluster_faults_name_their_field() {
    for (yaml, expected) in [
        ("{}", ""),
        (
            "ipv6Config: {addresses: ['2001:DB8::/64'], prefix: 64, gateway: 'FE80::1'}",
            "",
        ),
        (
            "controlPlaneEndpoint: {host: api.example.com, port: 6443}",
            "",
        ),
        (
            "controlPlaneEndpoint: {host: 'https://api.example.com', port: 6443}",
            "controlPlaneEndpoint.host",
        ),
        (
            "controlPlaneEndpoint: {host: 192.0.2.256, port: 6443}",
            "controlPlaneEndpoint.host",
        ),
        ("controlPlaneEndpointClaim: {}", "controlPlaneEndpointClaim"),
        ("abandonAfter: 1h30m", ""),
        ("abandonAfter: -5m", "abandonAfter"),
        ("abandonAfter: soon", "abandonAfter"),
        ("credentialsRef: {namespace: other}", "credentialsRef.name"),
        (
            "{allowedNodes: ['pve1,pve2'], dnsServers: [dns.example.com]}",
            "allowedNodes[0] dnsServers[0]",
        ),
        ("zoneConfig: [{zone: default}]", "zoneConfig[0].zone"),
        (
            "zoneConfig: [{zone: a, ipv6Config: {addresses: [x], prefix: 64, gateway: '::1'}}]",
            "zoneConfig[0].ipv6Config.addresses[0]",
        ),
        (
            "{zoneConfig: [{zone: a}], failureDomains: [{name: r, nodes: [pve1], zone: a}]}",
            "",
        ),
        (
            "failureDomains: [{name: r, nodes: [pve1], zone: a}]",
            "failureDomains[0].zone",
        ),
    ] {
        assert_eq!(paths(&cluster(&parse(yaml))), expected, "{yaml}");
    }
}

#[test]
fn machine_faults_name_their_field() {
    assert_eq!(paths(&machine(&parse("{}"))), "spec");
    assert_eq!(paths(&machine(&parse("templateID: 99"))), "templateID");
    for (yaml, expected) in [
        (
            "virtualMachineID: -1, memoryMiB: 0, pool: '', storage: local-lvm",
            "",
        ),
        ("templateName: ubuntu", "spec"),
        ("virtualMachineID: 7", "virtualMachineID"),
        (
            "storage: 'a,size=1', cpuType: 'host,flags=+aes'",
            "storage cpuType",
        ),
        ("memoryMiB: 8", "memoryMiB"),
        ("memoryMiB: 1024, balloonMiB: 2048", "balloonMiB"),
        (
            "bootOrder: [scsi0, net0, scsi0, ide4]",
            "bootOrder[2] bootOrder[3]",
        ),
        (
            "disks: {bootVolume: {disk: /dev/sda, sizeGb: 20}}",
            "disks.bootVolume.disk",
        ),
        (
            "disks: {bootVolume: {disk: scsi0, sizeGb: 20}, additionalVolumes: [{disk: scsi0, sizeGb: 1}]}",
            "disks.additionalVolumes[0].disk",
        ),
        (
            "pciDevices: [{mapping: aa, primaryGpu: true}, {mapping: bb, primaryGpu: true, mdev: 'x,y'}]",
            "pciDevices[1].mdev pciDevices[1].primaryGpu",
        ),
        (
            "pciDevices: [{mapping: gpu.0, mdev: i915-GVTg_V5_4}, {mapping: gpu, mdev: 'nvidia:63'}]",
            "pciDevices[0].mapping pciDevices[1].mdev",
        ),
    ] {
        assert_eq!(
            paths(&machine(&parse(&format!("{{templateID: 9000, {yaml}}}")))),
            expected,
            "{yaml}"
        );
    }
}

#[test]
fn device_faults_name_their_field() {
    for (yaml, expected) in [
        (
            "name: net31, routes: [{to: default, via: '2001:db8::1'}, {to: 10.0.0.0/8}]",
            "",
        ),
        ("routingPolicy: [{from: all, to: 10.0.0.1, table: 5}]", ""),
        ("name: net32", "name"),
        ("name: net01", "name"),
        ("bridge: 'vmbr0,tag=5'", "bridge"),
        ("queues: 65", "queues"),
        (
            "ipPoolRef: [{kind: AnyPool, name: a}]",
            "ipPoolRef[0].apiGroup",
        ),
        ("routes: [{via: 192.0.2.1}]", "routes[0].to"),
        ("routes: [{to: 10.0.0.0/33}]", "routes[0].to"),
        (
            "routes: [{to: 10.0.0.0/8, via: '2001:db8::1'}]",
            "routes[0].via",
        ),
        ("routes: [{to: default, table: -1}]", "routes[0].table"),
        (
            "routingPolicy: [{from: 10.0.0.0/8}]",
            "routingPolicy[0].table",
        ),
        ("routingPolicy: [{table: 5}]", "routingPolicy[0]"),
        (
            "routingPolicy: [{from: 10.0.0.0/8, to: '::/0', table: 5}]",
            "routingPolicy[0].to",
        ),
    ] {
        let found = paths(&network(&format!("networkDevices: [{{{yaml}}}]")));
        assert_eq!(found.replace("networkDevices[0].", ""), expected, "{yaml}");
    }
    let twice = "networkDevices: [{name: net0, defaultIPv4: true}, {name: net1, defaultIPv4: true, defaultIPv6: true}]";
    assert_eq!(paths(&network(twice)), "networkDevices[1].defaultIPv4");
}

#[test]
fn vrf_faults_name_their_field() {
    for (yaml, expected) in [
        (
            "{name: blue, table: 5, interfaces: [net1], routingPolicy: [{from: 10.0.0.0/8}]}",
            "",
        ),
        (
            "{name: blue, table: 5, interfaces: [net2]}",
            "vrfs[0].interfaces[0]",
        ),
        ("{name: a-name-that-is-too-long, table: 5}", "vrfs[0].name"),
        (
            "{name: blue, table: 5, routingPolicy: [{from: all, table: 6}]}",
            "vrfs[0].routingPolicy[0].table",
        ),
        (
            "{name: blue, table: 5, interfaces: [net1]}, {name: red, table: 5, interfaces: [net1]}",
            "vrfs[1].table vrfs[1].interfaces[0]",
        ),
    ] {
        assert_eq!(
            paths(&network(&format!(
                "networkDevices: [{{name: net1}}], vrfs: [{yaml}]"
            ))),
            expected,
            "{yaml}"
        );
    }
}

#[test]
fn a_list_past_its_limit_is_one_fault() {
    let ranges = |count| {
        cluster(&parse(&ipv4(
            &vec!["192.0.2.10"; count].join(","),
            24,
            "192.0.2.1",
        )))
    };
    assert_eq!(ranges(limits::RANGES), []);
    assert_eq!(
        ranges(limits::RANGES + 1)[0].to_string(),
        "spec.ipv4Config.addresses: has 1025 entries: list at most 1024"
    );

    let devices = |count| {
        let names: Vec<_> = (0..count)
            .map(|number| format!("{{name: net{number}}}"))
            .collect();
        paths(&network(&format!("networkDevices: [{}]", names.join(","))))
    };
    assert_eq!(
        (devices(32), devices(33)),
        ("".into(), "networkDevices".into())
    );
}

fn object<K: DeserializeOwned>(spec: &str, provisioned: bool) -> K {
    let status = json!({ "initialization": { "provisioned": provisioned } });
    serde_json::from_value(
        json!({ "metadata": {}, "spec": parse::<Value>(spec), "status": status }),
    )
    .unwrap()
}

fn update<K: Admit + DeserializeOwned>(old: &str, new: &str, provisioned: bool) -> Verdict {
    admit(
        &object::<K>(new, provisioned),
        Some(&object(old, provisioned)),
        false,
    )
}

#[test]
fn an_endpoint_inside_the_ranges_is_refused_unless_it_was_claimed_or_is_a_placeholder() {
    let fields = format!(
        "{}, controlPlaneEndpoint: {{host: 192.0.2.9, port: 6443}}",
        ipv4("192.0.2.0/28", 24, "192.0.2.1")
    );
    let faults = |more| object::<ProxmoxCluster>(&format!("{{{fields}{more}}}"), false).faults();
    assert_eq!(paths(&faults("")), "controlPlaneEndpoint.host");
    assert_eq!(faults(", controlPlaneEndpointClaim: {}"), []);
    assert_eq!(
        object::<ProxmoxClusterTemplate>(&format!("template: {{spec: {{{fields}}}}}"), false)
            .faults(),
        []
    );
}

#[test]
fn an_update_answers_only_for_the_faults_that_it_adds() {
    let verdict = update::<ProxmoxCluster>(
        "abandonAfter: soon",
        "{abandonAfter: soon, dnsServers: [x]}",
        false,
    );
    assert_eq!(paths(&verdict.faults), "dnsServers[0]");
}

#[test]
fn an_endpoint_is_fixed_once_cluster_api_has_it() {
    let at = |host: &str, more: &str| {
        format!("{{controlPlaneEndpoint: {{host: {host}, port: 6443}}, {more}}}")
    };
    let faults = |more, provisioned| {
        paths(&update::<ProxmoxCluster>(&at("a", ""), &at("b", more), provisioned).faults)
    };
    assert_eq!(faults("", false), "");
    assert_eq!(faults("", true), "controlPlaneEndpoint");
    assert_eq!(faults("externalManagedControlPlane: true", true), "");

    let claim = format!(
        "controlPlaneEndpointClaim: {{}}, {}",
        ipv4("192.0.2.10", 24, "192.0.2.1")
    );
    assert_eq!(faults(&claim, false), "controlPlaneEndpointClaim");
    assert_eq!(
        update::<ProxmoxCluster>(&format!("{{{claim}}}"), &at("192.0.2.10", &claim), false).faults,
        []
    );
}

#[test]
fn a_machine_can_be_corrected_until_it_is_provisioned() {
    let spec = |vmid, size, cores| {
        format!(
            "{{templateID: 9000, virtualMachineID: {vmid}, numCores: {cores}, disks: {{bootVolume: {{disk: scsi0, sizeGb: {size}}}}}}}"
        )
    };
    assert_eq!(
        update::<ProxmoxMachine>(&spec(100, 20, 2), &spec(101, 30, 4), false),
        Verdict::default()
    );
    let refused = update::<ProxmoxMachine>(&spec(100, 20, 2), &spec(101, 30, 2), true);
    assert_eq!(paths(&refused.faults), "virtualMachineID disks.bootVolume");
    let warned = update::<ProxmoxMachine>(&spec(100, 20, 2), &spec(100, 20, 4), true);
    assert_eq!(
        (paths(&warned.faults), paths(&warned.warnings)),
        ("".into(), "numCores".into())
    );
}

#[test]
fn a_provider_id_is_set_once() {
    let (without, with) = (
        "templateID: 9000",
        "{templateID: 9000, providerID: 'proxmox://a'}",
    );
    assert_eq!(update::<ProxmoxMachine>(without, with, false).faults, []);
    assert_eq!(
        paths(&update::<ProxmoxMachine>(with, without, false).faults),
        "providerID"
    );
}

#[test]
fn only_a_topology_dry_run_may_change_a_machine_template() {
    let template = |id| {
        object::<ProxmoxMachineTemplate>(
            &format!("template: {{spec: {{templateID: {id}}}}}"),
            false,
        )
    };
    let (old, plain, mut marked) = (template(100), template(101), template(101));
    marked.metadata.annotations =
        Some([(capi::TOPOLOGY_DRY_RUN_ANNOTATION.into(), String::new())].into());
    assert_eq!(
        paths(&admit(&plain, Some(&old), true).faults),
        "template.spec"
    );
    assert_eq!(
        paths(&admit(&marked, Some(&old), false).faults),
        "template.spec"
    );
    assert_eq!(admit(&marked, Some(&old), true).faults, []);
}

#[test]
fn dropping_the_defaults_that_capmox_wrote_is_no_change() {
    let template = |fields| {
        format!("template: {{spec: {{network: {{networkDevices: [{{name: net0, {fields}}}]}}}}}}")
    };
    let stored = template("defaultIPv4: true, defaultIPv6: true");
    assert_eq!(
        update::<ProxmoxMachineTemplate>(&stored, &template(""), false).faults,
        []
    );
    assert_eq!(
        paths(
            &update::<ProxmoxMachineTemplate>(&stored, &template("defaultIPv4: false"), false)
                .faults
        ),
        "template.spec"
    );
}
