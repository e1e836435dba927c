//! Format detection, limits, and keeping secrets where they belong.

use capve_seed::{Error, Format, MAX_BOOTSTRAP_BYTES, MAX_UNPACKED_BYTES, Metadata, Seed};

use crate::fixtures::*;

#[test]
fn each_format_is_detected_from_its_content_gzipped_or_not() {
    for format in FORMATS {
        for key in [None, Some("cloud-config")] {
            assert_eq!(Format::detect(&bootstrap(format), key), format);
            assert_eq!(Format::detect(&gzip(&bootstrap(format)), key), format);
        }
    }
    assert_eq!(Format::detect(b"{", Some("ignition")), Format::Ignition);
    let several =
        b"# generated\nkind: HostnameConfig\n---\nmachine: {}\r\nversion: \"v1alpha1\"\r\n";
    assert_eq!(Format::detect(several, None), Format::Talos);
}

#[test]
fn anything_else_is_for_cloud_init() {
    let script = b"#!/bin/sh\ncat <<EOF\nversion: v1alpha1\nmachine:\nEOF\n";
    for data in [
        &script[..],
        b"",
        b"{}",
        b"machine: 1",
        b"\x1f\x8b\x00",
        b"\xff\xfe",
    ] {
        assert_eq!(Format::detect(data, None), Format::CloudConfig);
    }
}

#[test]
fn user_data_is_passed_on_byte_for_byte() {
    for format in [Format::CloudConfig, Format::Talos] {
        for data in [
            bootstrap(format),
            gzip(&bootstrap(format)),
            b"\xff\r\n\0".to_vec(),
        ] {
            let seed = Seed::new(data.clone(), format, metadata(), simple());
            assert_eq!(seed.files().unwrap().user_data, data);
        }
    }
}

#[test]
fn empty_oversized_and_damaged_data_is_refused() {
    let build = |data, format| {
        Seed::new(data, format, metadata(), simple())
            .files()
            .map(drop)
    };
    assert_eq!(build(Vec::new(), Format::Talos), Err(Error::BootstrapEmpty));

    let size = MAX_BOOTSTRAP_BYTES + 1;
    assert_eq!(build(vec![b'#'; size - 1], Format::CloudConfig), Ok(()));
    assert_eq!(
        build(vec![b'#'; size], Format::CloudConfig),
        Err(Error::BootstrapTooLarge { size })
    );

    let bomb = gzip(&vec![b' '; MAX_UNPACKED_BYTES / 64]).repeat(65);
    assert_eq!(build(bomb, Format::Ignition), Err(Error::UnpackedTooLarge));
    let cut_short = gzip(&bootstrap(Format::Ignition))[..30].to_vec();
    assert_eq!(build(cut_short, Format::Ignition), Err(Error::DamagedGzip));
}

#[test]
fn a_scrubbed_seed_keeps_the_instance_and_the_network_but_no_secret() {
    let holds_secret = |seed: &Seed| String::from_utf8_lossy(&seed.iso().unwrap()).contains(SECRET);
    for format in FORMATS {
        let (full, scrubbed) = (
            seed(format, elaborate()),
            Seed::scrubbed(format, metadata(), elaborate()),
        );
        assert!(holds_secret(&full) && !holds_secret(&scrubbed), "{format}");
        let (full, scrubbed) = (full.files().unwrap(), scrubbed.files().unwrap());
        assert_eq!(full.entries()[1..], scrubbed.entries()[1..]);
    }
}

#[test]
fn debug_output_and_errors_never_show_bootstrap_data() {
    let as_bytes = format!("{:?}", SECRET.as_bytes()).replace(['[', ']'], "");
    let mut shown = Vec::new();
    for format in FORMATS {
        shown.push(format!(
            "{:?} {:?}",
            seed(format, simple()),
            files(format, simple())
        ));
    }
    for broken in [
        SECRET.to_owned(),
        format!("\"{SECRET}\""),
        format!(r#"{{"ignition":{{"version":"{SECRET}"}}}}"#),
        format!(r#"{{"ignition":{{"version":"3.0.0"}},"storage":"{SECRET}"}}"#),
    ] {
        let seed = Seed::new(broken.into(), Format::Ignition, metadata(), simple());
        let error = seed.iso().unwrap_err();
        assert!(matches!(error, Error::Ignition(_)), "{error}");
        shown.push(format!("{error} {error:?}"));
    }
    for text in shown {
        assert!(
            !text.contains(SECRET) && !text.contains(&as_bytes),
            "{text}"
        );
    }
}

#[test]
fn only_cloud_init_gets_the_boothook() {
    let hook = files(Format::CloudConfig, simple()).vendor_data;
    assert!(hook.starts_with("#cloud-boothook\n#!/bin/sh\n") && hook.contains("manual-clean"));
    for format in [Format::Ignition, Format::Talos] {
        assert_eq!(files(format, simple()).vendor_data, "{}\n");
    }
}

#[test]
fn meta_data_has_the_keys_that_guests_and_add_ons_read() {
    let expected = serde_json::json!({
        "instance-id": UUID,
        "local-hostname": "demo-worker-x7k2p",
        "hostname": "demo-worker-x7k2p",
        "provider-id": format!("proxmox://{UUID}"),
        "region": "lab",
        "zone": "pve2",
        "proxmox_node": "pve2",
        "instance-type": "4VCPU-8GB",
        "kubernetes-version": "v1.34.3",
        "ipv4-address": "192.0.2.10",
        "ipv6-address": "2001:db8::10",
        "control-plane-endpoint-host": "192.0.2.4",
        "control-plane-endpoint-port": "6443",
    });
    assert_eq!(yaml(&files(Format::Talos, simple()).meta_data), expected);

    let nameless = Seed::scrubbed(Format::Talos, Metadata::default(), simple());
    assert_eq!(
        nameless.iso().unwrap_err().to_string(),
        "instance-id: must not be empty"
    );
}
