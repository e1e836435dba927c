//! A world as a person's shell sees it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;
use capve_sim::{Download, TOKEN_ID, TOKEN_SECRET};

use super::World;

/// The image that the docs and the sample `clusterctl.yaml` name, and the bytes that have its checksum.
const IMAGE_URL: &str = "https://images.example.com/kubernetes-v1.34.3.qcow2";
const IMAGE: &str = "a simulated image";

impl World {
    /// Serves the example image, and returns the commands that set a shell up for this world: kubectl,
    /// capve, and with `config` clusterctl.
    pub fn rehearsal(&self, config: Option<&Path>) -> Result<String> {
        self.sim.add_download(IMAGE_URL, Download::new(IMAGE));
        let (bed, bin) = (&self.bed, self.sandbox.dir().join("bin"));
        fs::create_dir(&bin)?;
        symlink(&bed.programs().kubectl, bin.join("kubectl"))?;
        symlink(&self.program, bin.join("capve"))?;
        if let Some(config) = config {
            let (program, config) = (quoted(bed.clusterctl_program()?), quoted(config));
            let script = format!("#!/bin/sh\nexec {program} --config {config} \"$@\"\n");
            let path = self.sandbox.write("bin/clusterctl", script)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
        }
        let variables = [
            ("KUBECONFIG", quoted(bed.kubeconfig())),
            ("PATH", format!("{}:\"$PATH\"", quoted(bin))),
            ("PROXMOX_URL", quoted(self.sim.url())),
            ("PROXMOX_TOKEN", quoted(TOKEN_ID)),
            ("PROXMOX_SECRET", quoted(TOKEN_SECRET)),
            ("PROXMOX_ROOT_CA", quoted(self.sim.ca_pem())),
            ("CAPVE_BED_PID", std::process::id().to_string()),
        ];
        Ok(variables
            .map(|(name, value)| format!("export {name}={value}\n"))
            .concat())
    }
}

/// One word for a POSIX shell.
fn quoted(text: impl AsRef<OsStr>) -> String {
    format!(
        "'{}'",
        text.as_ref().to_string_lossy().replace('\'', r"'\''")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_value_back_unchanged() {
        let value = "it's a $PATH; `with` \"all\" sorts!\n";
        let script = format!("printf %s {}", quoted(value));
        let output = std::process::Command::new("sh")
            .args(["-c", &script])
            .output();
        assert_eq!(output.unwrap().stdout, value.as_bytes());
    }
}
