//! Runs each VM that the simulator starts as a QEMU process.
//!
//! A guest has its VM's CPUs, memory, SMBIOS UUID, MAC addresses, bridges and CD drives. Its disk
//! is a copy of the [`Image`] that lasts as long as the VM. QEMU loads the kernel itself, so the
//! boot order is the simulator's to check. A stop is a power cut, as in Proxmox.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{PipeWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use capve_sim::{AgentCall, AgentError, Boot, Hypervisor};
use capve_testbed::{Object, Process, Sandbox, programs};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Image;
use crate::agent::Agent;
use crate::network::BRIDGES;

/// On a busy machine the kernel's checks of its timers fail. It would fall back to a clock that is
/// very slow to emulate, and Go programs read the clock all the time.
const KERNEL_ARGUMENTS: &str =
    "root=/dev/vda rw console=ttyS0 quiet mitigations=off no_timer_check tsc=reliable";
const POLL: Duration = Duration::from_secs(1);
/// Each call wakes udev in the guest, so a long command is asked after less often.
const SLOWEST_POLL: Duration = Duration::from_secs(16);

/// A hypervisor for the simulator. Dropping it ends every guest and removes their disks.
pub struct Qemu {
    guests: Mutex<BTreeMap<u32, Guest>>,
    /// For each bridge, the script that plugs a tap device into it.
    plugs: BTreeMap<&'static str, PathBuf>,
    emulator: PathBuf,
    disk_tool: PathBuf,
    pub(crate) image: Image,
    sandbox: Sandbox,
}

struct Guest {
    /// Names its files.
    name: String,
    process: Process,
    /// QEMU's monitor. The replies go to the process's log.
    monitor: PipeWriter,
    agent: Arc<Agent>,
}

impl Qemu {
    /// Makes the bridges. This works once in a network namespace of the bed's, and nowhere else.
    pub fn new(image: Image) -> Result<Arc<Self>> {
        let sandbox = Sandbox::new()?;
        let plugs = BRIDGES
            .iter()
            .map(|bridge| Ok((bridge.name, bridge.create(&sandbox)?)));
        Ok(Arc::new(Self {
            guests: Mutex::default(),
            plugs: plugs.collect::<Result<_>>()?,
            emulator: programs::require("qemu-system-x86_64", "install qemu-system-x86")?,
            disk_tool: programs::require("qemu-img", "install qemu-utils")?,
            image,
            sandbox,
        }))
    }

    /// `kvm`, or `tcg` for software emulation.
    pub fn accelerator() -> &'static str {
        // Some sandboxes offer a /dev/kvm that cannot run an ordinary kernel.
        let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let mut flags = cpu.split_whitespace();
        let device = File::options().read(true).write(true).open("/dev/kvm");
        if device.is_ok() && flags.any(|flag| flag == "vmx" || flag == "svm") {
            "kvm"
        } else {
            "tcg"
        }
    }

    /// The ID of each guest's process.
    pub fn processes(&self) -> Vec<u32> {
        let guests = self.guests.lock();
        guests.values().map(|guest| guest.process.id()).collect()
    }

    /// Runs a shell script in a guest and returns its output, trimmed.
    ///
    /// It waits for an agent that is not up yet, without limit, unless QEMU has ended.
    pub async fn shell(&self, vmid: u32, script: &str) -> Result<String> {
        let command = ["/bin/sh", "-ec", script].map(String::from).into();
        let input = None;
        let started = self
            .insist(vmid, AgentCall::Exec { command, input })
            .await?;
        let pid = started["pid"].as_u64().context("the agent named no pid")?;
        let mut pause = POLL / 4;
        loop {
            let status = self.insist(vmid, AgentCall::ExecStatus { pid }).await?;
            if status["exited"] == 1 {
                let (output, errors) = (status.text("/out-data"), status.text("/err-data"));
                ensure!(
                    status["exitcode"] == 0,
                    "`{script}` failed in VM {vmid}:\n{output}{errors}"
                );
                return Ok(output.trim().to_owned());
            }
            tokio::time::sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
        }
    }

    /// Asks a guest's agent again until it answers.
    pub(crate) async fn insist(&self, vmid: u32, call: AgentCall) -> Result<Value> {
        loop {
            match self.agent(vmid, call.clone()).await {
                Ok(answer) => return Ok(answer),
                Err(AgentError::Refused(reason)) => bail!("VM {vmid}'s agent refused: {reason}"),
                Err(AgentError::NotRunning) => ensure!(self.runs(vmid), "VM {vmid} does not run"),
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn runs(&self, vmid: u32) -> bool {
        let guests = self.guests.lock();
        let guest = guests.get(&vmid);
        guest.is_some_and(|guest| guest.process.exit_status().is_none())
    }

    /// The end of each guest's console and of its QEMU's output.
    pub fn report(&self) -> String {
        let report = |guest: &Guest| {
            let path = self.sandbox.dir().join(format!("{}.console", guest.name));
            let console = fs::read(&path).unwrap_or_default();
            let console = String::from_utf8_lossy(&console);
            let lines: Vec<_> = console.lines().collect();
            let tail = lines.rchunks(60).next().unwrap_or_default().join("\n");
            let output = guest.process.report(10);
            format!("{output}--- {}\n{tail}\n", path.display())
        };
        self.guests.lock().values().map(report).collect()
    }

    fn launch(&self, boot: &Boot, media: BTreeMap<String, Option<Bytes>>) -> Result<Guest> {
        let name = format!("vm-{}-{}", boot.vmid, boot.incarnation);
        let mut command = self.sandbox.command(&self.emulator);
        let mut option = |flag: &str, value: String| {
            command.arg(flag).arg(value);
        };
        let accelerator = Self::accelerator();
        option("-accel", accelerator.into());
        if accelerator == "kvm" {
            option("-cpu", "host".into());
        }
        option("-smp", boot.cpus().to_string());
        option("-m", boot.memory_mib().to_string());
        if let Some(uuid) = boot.uuid() {
            option("-smbios", format!("type=1,uuid={uuid}"));
        }
        let disk = self.disk(&name)?;
        option("-drive", format!("file={disk},if=virtio,cache=unsafe"));
        for (key, mac) in boot.macs() {
            let plug = boot.bridge(&key).and_then(|bridge| self.plugs.get(bridge));
            let plug = plug.with_context(|| format!("{key} is on no bridge of the namespace"))?;
            let script = plug.display();
            option(
                "-netdev",
                format!("tap,id={key},script={script},downscript=no"),
            );
            option(
                "-device",
                format!("virtio-net-pci,netdev={key},mac={mac},romfile="),
            );
        }
        for (key, medium) in &media {
            let file = match medium {
                Some(iso) => format!(",format=raw,file={}", self.store(&name, key, iso)?),
                None => String::new(),
            };
            option(
                "-drive",
                format!("if=none,id=drive-{key},media=cdrom{file}"),
            );
            option("-device", cd_drive(key)?);
        }
        option("-serial", format!("file:{name}.console"));
        let socket = format!("{name}.agent");
        option(
            "-chardev",
            format!("socket,id=agent,path={socket},server=on,wait=off"),
        );

        let (commands, monitor) = std::io::pipe()?;
        self.add_fixed_hardware(&mut command).stdin(commands);
        let mut guest = Guest {
            process: self.sandbox.spawn(&name, &mut command)?,
            agent: Arc::new(Agent::new(self.sandbox.dir().join(socket))),
            monitor,
            name,
        };
        guest.tell("qmp_capabilities", json!({}))?;
        Ok(guest)
    }

    fn add_fixed_hardware<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .args(["-nodefaults", "-display", "none", "-qmp", "stdio"])
            .args(["-device", "virtio-rng-pci", "-device", "virtio-serial"])
            .arg("-device")
            .arg("virtserialport,chardev=agent,name=org.qemu.guest_agent.0")
            .args(["-append", KERNEL_ARGUMENTS, "-kernel"])
            .arg(&self.image.kernel)
            .arg("-initrd")
            .arg(&self.image.initrd)
    }

    /// The name of a VM's disk, which its first start makes.
    fn disk(&self, name: &str) -> Result<String> {
        let file = format!("{name}.qcow2");
        if !self.sandbox.dir().join(&file).exists() {
            let mut create = self.sandbox.command(&self.disk_tool);
            create.args(["create", "-q", "-f", "qcow2", "-F", "raw", "-b"]);
            let status = create.arg(&self.image.disk).arg(&file).status()?;
            ensure!(status.success(), "qemu-img made no disk");
        }
        Ok(file)
    }

    /// Writes an ISO for a drive, and returns its name.
    fn store(&self, name: &str, drive: &str, iso: &[u8]) -> Result<String> {
        let file = format!("{name}-{drive}.iso");
        self.sandbox.write(&file, iso)?;
        Ok(file)
    }

    fn swap(&self, guest: &mut Guest, drive: &str, medium: Option<Bytes>) -> Result<()> {
        // A guest locks the tray; Proxmox forces it too.
        guest.tell("eject", json!({"id": drive, "force": true}))?;
        let Some(iso) = medium else { return Ok(()) };
        let file = self.store(&guest.name, drive, &iso)?;
        let medium = json!({"id": drive, "filename": file, "format": "raw"});
        guest.tell("blockdev-change-medium", medium)
    }
}

impl Guest {
    fn tell(&mut self, command: &str, arguments: Value) -> Result<()> {
        let request = json!({"execute": command, "arguments": arguments});
        Ok(self.monitor.write_all(format!("{request}\n").as_bytes())?)
    }
}

/// The device for a CD drive, at the place on the bus where Proxmox puts it.
fn cd_drive(key: &str) -> Result<String> {
    let index = key.strip_prefix("ide").and_then(|n| n.parse::<u8>().ok());
    let index = index.with_context(|| format!("real guests have only IDE CD drives, not {key}"))?;
    let (bus, unit) = (index / 2, index % 2);
    Ok(format!(
        "ide-cd,id={key},drive=drive-{key},bus=ide.{bus},unit={unit}"
    ))
}

impl Hypervisor for Qemu {
    fn start(&self, boot: &Boot, media: BTreeMap<String, Option<Bytes>>) -> Result<(), String> {
        let guest = self.launch(boot, media).map_err(|e| format!("{e:#}"))?;
        self.guests.lock().insert(boot.vmid, guest);
        Ok(())
    }

    fn stop(&self, vmid: u32) {
        self.guests.lock().remove(&vmid);
    }

    fn change_medium(&self, vmid: u32, drive: &str, medium: Option<Bytes>) {
        if let Some(guest) = self.guests.lock().get_mut(&vmid)
            && let Err(error) = self.swap(guest, drive, medium)
        {
            eprintln!("changing the medium in {drive} of VM {vmid}: {error:#}");
        }
    }

    fn agent(&self, vmid: u32, call: AgentCall) -> BoxFuture<'static, Result<Value, AgentError>> {
        let agent = self.guests.lock().get(&vmid).map(|g| g.agent.clone());
        Box::pin(async move { agent.ok_or(AgentError::NotRunning)?.ask(call).await })
    }
}
