//! Has cloud-init 25 render the ordinary networks for guests without netplan.

use std::{fs, path::Path};

use capve_seed::{Format, Interface, Network};
use tempfile::tempdir;

use crate::{
    fixtures::*,
    tools::{later_cloud_init, succeed},
};

fn all_text(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|it| all_text(&it.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

fn rendered(network: &Network, renderer: &str) -> String {
    let folder = tempdir().unwrap();
    let config = files(Format::CloudConfig, network.clone()).network_config;
    fs::write(folder.path().join("config"), config).unwrap();
    let mut convert = later_cloud_init(folder.path());
    convert.args([
        "devel",
        "net-convert",
        "-p",
        "config",
        "-k",
        "yaml",
        "-D",
        "rhel",
        "-d",
        "out",
    ]);
    for nic in &network.interfaces {
        convert.args(["--mac", &format!("{},{}", nic.name, nic.mac)]);
    }
    succeed(convert.args(["--output-kind", renderer]));
    all_text(&folder.path().join("out"))
}

#[test]
fn ordinary_networks_render_for_network_manager_and_sysconfig() {
    let with_routes = Interface {
        routes: vec![
            route("10.0.0.0/8", "192.0.2.2", Some(50)),
            route("172.16.0.0/12", "", None),
            route("2001:db8:3::/64", "", None),
        ],
        ..nic(0, &[V4, V6])
    };
    let dynamic = |dhcp4, dhcp6, address| Interface {
        dhcp4,
        dhcp6,
        ..nic(0, &[address])
    };
    for network in [
        network([nic(0, &[V4, V6]), nic(1, &[SECOND_V4]), nic(2, &[])]),
        network([nic(0, &[V6, V4])]),
        network([nic(0, &[V6]), dhcp(1, true, true)]),
        network([dynamic(true, false, V6)]),
        network([dynamic(false, true, V4)]),
        network([with_routes]),
    ] {
        for renderer in ["network-manager", "sysconfig"] {
            let text = rendered(&network, renderer);
            for nic in &network.interfaces {
                let own = nic
                    .addresses
                    .iter()
                    .flat_map(|it| [Some(it.address.addr()), it.gateway]);
                let routed = nic
                    .routes
                    .iter()
                    .flat_map(|it| [Some(it.to.addr()), it.via]);
                for address in own.chain(routed).flatten() {
                    assert!(
                        text.contains(&address.to_string()),
                        "{renderer}: no {address} in\n{text}"
                    );
                }
            }
        }
    }
}
