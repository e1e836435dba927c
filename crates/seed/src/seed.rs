//! Puts the four files of a seed together.

use std::fmt;

use crate::{
    Error, Format, MAX_BOOTSTRAP_BYTES, Metadata, Network, afterburn, ignition, iso,
    layout::Layout, netplan, talos,
};

/// Keeps cloud-init from taking the first boot without the seed for a new instance, which would
/// reset the network and the host keys. It is a boothook because the user's own `bootcmd` or
/// `write_files` would replace a vendor's.
const KEEP_INSTANCE: &str = "\
#cloud-boothook
#!/bin/sh
echo 'manual_cache_clean: true' > /etc/cloud/cloud.cfg.d/90-keep-instance.cfg
touch /var/lib/cloud/instance/manual-clean
";

/// Afterburn fails unless `vendor-data` exists and is a YAML mapping.
const NO_VENDOR_DATA: &str = "{}\n";

/// Everything that one guest needs for its first boot.
#[derive(Clone)]
pub struct Seed {
    /// Absent from a scrubbed seed.
    bootstrap: Option<Vec<u8>>,
    format: Format,
    metadata: Metadata,
    network: Network,
}

/// The files on the ISO.
#[derive(Clone, PartialEq, Eq)]
pub struct Files {
    pub user_data: Vec<u8>,
    pub meta_data: String,
    pub network_config: String,
    pub vendor_data: String,
}

impl Seed {
    /// A seed with bootstrap data of at most [`MAX_BOOTSTRAP_BYTES`].
    pub fn new(bootstrap: Vec<u8>, format: Format, metadata: Metadata, network: Network) -> Self {
        Self {
            bootstrap: Some(bootstrap),
            ..Self::scrubbed(format, metadata, network)
        }
    }

    /// A seed without secrets, for a guest that has joined: the same instance and network.
    pub fn scrubbed(format: Format, metadata: Metadata, network: Network) -> Self {
        Self {
            bootstrap: None,
            format,
            metadata,
            network,
        }
    }

    /// Checks the inputs and renders the files.
    pub fn files(&self) -> Result<Files, Error> {
        let layout = Layout::of(&self.network)?;
        let meta_data = self.metadata.render()?;
        let user_data = self.user_data(&layout)?;
        let (network_config, vendor_data) = match self.format {
            Format::CloudConfig => (
                netplan::render(&crate::renderers::accommodate(layout))?,
                KEEP_INSTANCE,
            ),
            Format::Ignition => (afterburn::render(&layout)?, NO_VENDOR_DATA),
            Format::Talos => (netplan::render(&talos::restrict(layout))?, NO_VENDOR_DATA),
        };
        Ok(Files {
            user_data,
            meta_data,
            network_config,
            vendor_data: vendor_data.to_owned(),
        })
    }

    /// The files as an ISO image labelled `cidata`.
    pub fn iso(&self) -> Result<Vec<u8>, Error> {
        iso::pack(&self.files()?.entries())
    }

    fn user_data(&self, layout: &Layout) -> Result<Vec<u8>, Error> {
        match (self.bootstrap.as_deref(), self.format) {
            (None, Format::Ignition) => Ok(ignition::EMPTY.into()),
            (None, Format::CloudConfig | Format::Talos) => Ok(Vec::new()),
            (Some([]), _) => Err(Error::BootstrapEmpty),
            (Some(data), _) if data.len() > MAX_BOOTSTRAP_BYTES => {
                Err(Error::BootstrapTooLarge { size: data.len() })
            }
            (Some(data), Format::Ignition) => ignition::merge(data, &self.metadata, layout),
            (Some(data), Format::CloudConfig | Format::Talos) => Ok(data.to_vec()),
        }
    }
}

impl Files {
    /// Each file's name on the ISO, and its content.
    pub fn entries(&self) -> [(&'static str, &[u8]); 4] {
        [
            ("user-data", &self.user_data),
            ("meta-data", self.meta_data.as_bytes()),
            ("network-config", self.network_config.as_bytes()),
            ("vendor-data", self.vendor_data.as_bytes()),
        ]
    }
}

/// Names each network setting that a guest of this format will not apply.
pub fn ignored_settings(format: Format, network: &Network) -> Vec<String> {
    match format {
        Format::Talos => talos::ignored(network),
        // netplan and networkd units can express all of them.
        Format::CloudConfig | Format::Ignition => Vec::new(),
    }
}

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Seed")
            .field("bootstrap_bytes", &self.bootstrap.as_ref().map(Vec::len))
            .field("format", &self.format)
            .field("metadata", &self.metadata)
            .field("network", &self.network)
            .finish()
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files")
            .field("user_data_bytes", &self.user_data.len())
            .field("meta_data", &self.meta_data)
            .field("network_config", &self.network_config)
            .field("vendor_data", &self.vendor_data)
            .finish()
    }
}
