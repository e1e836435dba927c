//! Gives the seed to the real programs that read it.

use std::{fs, path::Path};

use capve_seed::{Format, MAX_BOOTSTRAP_BYTES, Seed};
use tempfile::tempdir;

use crate::{
    fixtures::*,
    tools::{succeed, text, tool},
};

/// Warnings about what cloud-init does: its file's mode, and its translation of version 1.
const NOT_OURS: [&str; 3] = [
    "are too open",
    "use default routes instead",
    "See the 'Default routes' section",
];

/// Runs `netplan generate` on the tree in `root`. Any other warning is a fault too.
pub fn netplan_generate(root: &Path) -> Result<(), String> {
    let output = tool("generate", root)
        .arg("--root-dir")
        .arg(root)
        .output()
        .unwrap();
    let said = text(&output.stderr);
    let is_clean = said
        .lines()
        .all(|line| line.is_empty() || NOT_OURS.iter().any(|text| line.contains(text)));
    if output.status.success() && is_clean {
        Ok(())
    } else {
        Err(format!("{}: {said}", output.status))
    }
}

/// Runs `netplan generate` on a version 2 `network-config`.
pub fn netplan_accepts(network_config: &str) -> Result<(), String> {
    let root = tempdir().unwrap();
    let folder = root.path().join("etc/netplan");
    fs::create_dir_all(&folder).unwrap();
    let nested = format!("network:\n  {}", network_config.replace('\n', "\n  "));
    fs::write(folder.join("seed.yaml"), nested).unwrap();
    netplan_generate(root.path())
}

/// Has cloud-init write netplan's files, and returns the networkd units that netplan makes of them.
fn through_cloud_init(network_config: &str) -> String {
    let folder = tempdir().unwrap();
    let root = folder.path();
    fs::write(root.join("network-config"), network_config).unwrap();
    succeed(
        tool("cloud-init", root)
            .args(["devel", "net-convert", "--network-data", "network-config"])
            .args([
                "--kind",
                "yaml",
                "--distro",
                "debian",
                "--output-kind",
                "netplan",
            ])
            .arg("--directory")
            .arg(root),
    );
    netplan_generate(root).unwrap_or_else(|said| panic!("{said}\n{network_config}"));
    let units = fs::read_dir(root.join("run/systemd/network")).unwrap();
    units
        .map(|unit| fs::read_to_string(unit.unwrap().path()).unwrap())
        .collect()
}

#[test]
fn blkid_xorriso_and_bsdtar_read_the_iso() {
    let largest = (0..=250).cycle().take(MAX_BOOTSTRAP_BYTES).collect();
    for seed in [
        seed(Format::Ignition, elaborate()),
        Seed::scrubbed(Format::CloudConfig, metadata(), simple()),
        Seed::new(largest, Format::CloudConfig, metadata(), simple()),
    ] {
        let folder = tempdir().unwrap();
        let folder = folder.path();
        let iso = seed.iso().unwrap();
        assert!(iso == seed.iso().unwrap(), "the image is not reproducible");
        fs::write(folder.join("seed.iso"), iso).unwrap();

        let probe = succeed(tool("blkid", folder).args(["--probe", "seed.iso"]));
        let probe = text(&probe.stdout);
        assert!(
            probe.contains(" LABEL=\"cidata\"") && probe.contains("TYPE=\"iso9660\""),
            "{probe}"
        );

        let readers = [
            ("xorriso", "-osirrox on -indev ../seed.iso -extract / ."),
            ("bsdtar", "-xf ../seed.iso --options !joliet"),
            ("bsdtar", "-xf ../seed.iso --options !rockridge"),
        ];
        for (program, arguments) in readers {
            let out = tempfile::tempdir_in(folder).unwrap();
            succeed(tool(program, out.path()).args(arguments.split(' ')));
            assert_eq!(fs::read_dir(out.path()).unwrap().count(), 4);
            for (name, content) in seed.files().unwrap().entries() {
                let read = fs::read(out.path().join(name)).unwrap();
                assert!(
                    read == content,
                    "{program} {arguments} reads another {name}"
                );
            }
        }
    }
}

#[test]
fn every_network_shape_passes_cloud_init_and_netplan() {
    for (shape, network) in shapes() {
        let units = through_cloud_init(&files(Format::CloudConfig, network.clone()).network_config);
        for nic in &network.interfaces {
            let mut expected = vec![format!("MACAddress={}", nic.mac)];
            for address in &nic.addresses {
                expected.push(format!("Address={}", address.address));
                expected.extend(address.gateway.map(|gateway| format!("Gateway={gateway}")));
            }
            for line in expected {
                assert!(units.contains(&line), "{shape}: no {line} in\n{units}");
            }
        }
        assert_eq!(
            units.contains("Kind=vrf"),
            !network.vrfs.is_empty(),
            "{shape}"
        );
        assert_eq!(
            netplan_accepts(&files(Format::Talos, network).network_config),
            Ok(())
        );
    }
}

#[test]
fn cloud_init_understands_the_version_1_config() {
    let units = through_cloud_init(&files(Format::Ignition, elaborate()).network_config);
    for line in [
        "Address=2001:db8::10/64",
        "Gateway=192.0.2.1",
        "DNS=192.0.2.53",
    ] {
        assert!(units.contains(line), "no {line} in\n{units}");
    }
}

#[test]
fn netplan_notices_the_faults_that_the_seed_avoids() {
    let config = files(
        Format::CloudConfig,
        network([nic(0, &[V4]), nic(1, &[SECOND_V4])]),
    )
    .network_config;
    assert_eq!(netplan_accepts(&config), Ok(()));
    assert!(netplan_accepts(&config.replace("metric: 101", "metric: 100")).is_err());
    assert!(netplan_accepts(&config.replace("/24", "")).is_err());
}

#[test]
fn version_3_output_passes_ignition_validate() {
    let folder = tempdir().unwrap();
    let is_valid = |config: &[u8]| {
        fs::write(folder.path().join("config.ign"), config).unwrap();
        let output = tool("ignition-validate", folder.path())
            .arg("config.ign")
            .output()
            .unwrap();
        output.status.success() && output.stdout.is_empty() && output.stderr.is_empty()
    };
    for (shape, network) in shapes() {
        assert!(
            is_valid(&files(Format::Ignition, network).user_data),
            "{shape}"
        );
    }
    let scrubbed = Seed::scrubbed(Format::Ignition, metadata(), simple());
    assert!(is_valid(&scrubbed.files().unwrap().user_data));

    let merged = text(&files(Format::Ignition, simple()).user_data);
    assert!(!is_valid(
        merged.replace("/token", "/etc/hostname").as_bytes()
    ));
}
