//! Packs a static binary into an OCI image archive, without a daemon.
//!
//! The same binary and reference give the same bytes: no time, owner or file of the building
//! machine goes in. The CA bundle is Mozilla's, since the machine's may hold private authorities.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
pub use flate2::Compression;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::archive::{archive, gzip};
use crate::{Reference, VERSION, binary, checkout};

/// The Deployment runs as the same user and group.
const USER: &str = "65532:65532";
const PEM_LINE_BYTES: usize = 48;

/// The archive, in OCI's layout. It also has the `manifest.json` that `docker load` reads.
pub fn pack(binary: &[u8], reference: &Reference, compression: Compression) -> Result<Vec<u8>> {
    let architecture = binary::architecture(binary)?;
    let files = file_system(binary)?;
    let layer = Blob::new("layer.v1.tar+gzip", gzip(&files, compression)?);
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {
            "User": USER,
            "Entrypoint": ["/capve"],
            "Labels": {
                "org.opencontainers.image.title": "capve",
                "org.opencontainers.image.version": VERSION,
            },
        },
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&files))]},
    });
    let config = Blob::new("config.v1+json", serde_json::to_vec(&config)?);
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": media_type("manifest.v1+json"),
        "config": config.descriptor,
        "layers": [layer.descriptor],
    });
    let mut manifest = Blob::new("manifest.v1+json", serde_json::to_vec(&manifest)?);
    manifest.descriptor["annotations"] = json!({
        "io.containerd.image.name": reference.to_string(),
        "org.opencontainers.image.ref.name": reference.tag(),
    });
    let index = json!({
        "schemaVersion": 2,
        "mediaType": media_type("index.v1+json"),
        "manifests": [manifest.descriptor],
    });
    let for_docker = json!([{
        "Config": config.path,
        "RepoTags": [reference.to_string()],
        "Layers": [layer.path],
    }]);

    archive(&[
        ("oci-layout", 0o644, br#"{"imageLayoutVersion":"1.0.0"}"#),
        ("index.json", 0o644, &serde_json::to_vec(&index)?),
        ("manifest.json", 0o644, &serde_json::to_vec(&for_docker)?),
        ("blobs/", 0o755, &[]),
        ("blobs/sha256/", 0o755, &[]),
        (&manifest.path, 0o644, &manifest.bytes),
        (&config.path, 0o644, &config.bytes),
        (&layer.path, 0o644, &layer.bytes),
    ])
}

/// A file that is named after its contents.
struct Blob {
    path: String,
    descriptor: Value,
    bytes: Vec<u8>,
}

impl Blob {
    fn new(kind: &str, bytes: Vec<u8>) -> Self {
        let hash = sha256(&bytes);
        Self {
            path: format!("blobs/sha256/{hash}"),
            descriptor: json!({
                "mediaType": media_type(kind),
                "digest": format!("sha256:{hash}"),
                "size": bytes.len(),
            }),
            bytes,
        }
    }
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn file_system(binary: &[u8]) -> Result<Vec<u8>> {
    let (licence, roots) = (fs::read(checkout().join("LICENSE"))?, ca_bundle());
    archive(&[
        ("LICENSE", 0o644, &licence),
        ("capve", 0o755, binary),
        ("etc/", 0o755, &[]),
        // A static glibc can load no other name service.
        ("etc/nsswitch.conf", 0o644, b"hosts: files dns\n"),
        ("etc/ssl/", 0o755, &[]),
        ("etc/ssl/certs/", 0o755, &[]),
        ("etc/ssl/certs/ca-certificates.crt", 0o644, roots.as_bytes()),
    ])
}

fn ca_bundle() -> String {
    let mut pem = String::new();
    for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem.push_str("-----BEGIN CERTIFICATE-----\n");
        for line in root.chunks(PEM_LINE_BYTES) {
            BASE64_STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem.push_str("-----END CERTIFICATE-----\n");
    }
    pem
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::io::Read;

    use flate2::read::GzDecoder;

    use super::*;
    use crate::binary::tests::elf;

    fn read(mut source: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn every_digest_and_size_holds_and_packing_again_gives_the_same_bytes() {
        let image = || pack(&elf(183, 1), &Reference::default(), Compression::fast()).unwrap();
        let packed = image();
        assert!(packed == image());

        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(packed.as_slice()).entries().unwrap() {
            let entry = entry.unwrap();
            let path = entry.path().unwrap().display().to_string();
            files.insert(path, read(entry));
        }
        let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        let blob = |descriptor: &Value| {
            let digest = descriptor["digest"].as_str().unwrap();
            let bytes = files[&format!("blobs/{}", digest.replace(':', "/"))].clone();
            assert_eq!(digest, format!("sha256:{}", sha256(&bytes)));
            assert_eq!(descriptor["size"], bytes.len());
            bytes
        };
        let manifest = parse(&blob(&parse(&files["index.json"])["manifests"][0]));
        let config = parse(&blob(&manifest["config"]));
        let layer = read(GzDecoder::new(blob(&manifest["layers"][0]).as_slice()));
        let diff_id = format!("sha256:{}", sha256(&layer));
        assert_eq!(config["rootfs"]["diff_ids"], json!([diff_id]));
        assert_eq!(config["architecture"], "arm64");
    }
}
