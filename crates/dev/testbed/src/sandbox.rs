//! A scratch directory and the processes that run in it.
//!
//! Neither outlives the process that made them, even if that is killed or never drops the
//! sandbox. Children join the process group of a small shell, which kills the group when the
//! pipe from us closes; its own end then lets a second shell remove the directory.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

// An orphaned group with a frozen member is sent SIGHUP, which must not end the watch.
const KILL_GROUP: &str = "trap '' HUP; read -r _; kill -KILL 0";
// A process that is dying may still create one file.
const REMOVE_DIRECTORY: &str =
    r#"read -r _; [ -n "$CAPVE_KEEP" ] || rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

const STARTUP_LIMIT: Duration = Duration::from_secs(180);

/// Owns a temporary directory and every process started through it.
pub struct Sandbox {
    dir: PathBuf,
    group: i32,
    killer: Child,
    sweeper: Child,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("capve-").tempdir()?;
        let mut killer = Command::new("sh")
            .args(["-c", KILL_GROUP])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("starting sh")?;
        let sweeper = Command::new("sh")
            .args(["-c", REMOVE_DIRECTORY, "sh"])
            .arg(dir.path())
            .process_group(0)
            .stdin(killer.stdout.take().context("sh has no output")?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("starting sh")?;
        Ok(Self {
            dir: dir.keep(),
            group: killer.id().try_into()?,
            killer,
            sweeper,
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Writes a file below the directory and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.dir.join(name);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent)?;
        }
        fs::write(&path, contents).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// A command that sees none of the user's environment: no kubeconfig, proxy or credentials.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        self.adopt(&mut command)
            .env_clear()
            .env("HOME", &self.dir)
            .env("TMPDIR", &self.dir)
            // Go programs start faster if they collect garbage less often.
            .env("GOGC", "300")
            .current_dir(&self.dir);
        command
    }

    /// Makes a command's process end with the sandbox.
    pub fn adopt<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.process_group(self.group).stdin(Stdio::null())
    }

    /// Starts a [`Self::command`], appending its output to `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.dir.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        let child = command
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("starting {}", command.get_program().display()))?;
        Ok(Process {
            name: name.to_owned(),
            log,
            child: Mutex::new(child),
        })
    }

    /// Runs a [`Self::command`] to its end and returns what it printed.
    pub async fn run(&self, command: Command, input: &str) -> Result<String> {
        let description = format!("{:?}", command.get_args().collect::<Vec<_>>());
        let stdin = tempfile::NamedTempFile::new_in(&self.dir)?;
        fs::write(&stdin, input)?;
        let output = tokio::process::Command::from(command)
            .stdin(stdin.reopen()?)
            .kill_on_drop(true)
            .output()
            .await?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{description} failed: {errors}");
        Ok(String::from_utf8(output.stdout)?)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the killer's input.
        let _ = self.killer.wait();
        let _ = self.sweeper.wait();
    }
}

/// A running program. Dropping it kills the program.
pub struct Process {
    name: String,
    log: PathBuf,
    child: Mutex<Child>,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// How the program ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        // The id of a child that has been waited for may be someone else's by now.
        let mut child = self.child.lock();
        ensure!(child.try_wait()?.is_none(), "{} has ended", self.name);
        Ok(kill(Pid::from_raw(child.id().try_into()?), signal)?)
    }

    /// `kill -9`, returning once the program is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last lines of the log, under a heading.
    pub fn report(&self, lines: usize) -> String {
        let state = self
            .exit_status()
            .map_or("running".to_owned(), |status| status.to_string());
        let log = self.log();
        let skipped = log.lines().count().saturating_sub(lines);
        let tail: Vec<_> = log.lines().skip(skipped).collect();
        format!("--- {} ({state})\n{}\n", self.name, tail.join("\n"))
    }

    /// Polls `probe` until it succeeds. Fails with the log as soon as the program ends.
    pub async fn ready<T, F>(&self, probe: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let start = Instant::now();
        loop {
            let has_ended = self.exit_status().is_some();
            match tokio::time::timeout(STARTUP_LIMIT, probe()).await? {
                Ok(value) => return Ok(value),
                Err(error) if has_ended || start.elapsed() > STARTUP_LIMIT => {
                    bail!("waiting for {}: {error:#}\n{}", self.name, self.report(30))
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::process::ExitStatusExt;

    #[test]
    fn closing_the_pipe_kills_even_frozen_children_and_removes_the_directory() {
        let sandbox = Sandbox::new().unwrap();
        let dir = sandbox.dir().to_owned();
        let mut command = sandbox.command(Path::new("/bin/sleep"));
        let sleeper = sandbox.spawn("sleep", command.arg("600")).unwrap();
        sleeper.signal(Signal::SIGSTOP).unwrap();
        drop(sandbox);
        assert_eq!(sleeper.child.lock().wait().unwrap().signal(), Some(9));
        assert_eq!(dir.exists(), std::env::var_os("CAPVE_KEEP").is_some());
    }

    #[tokio::test]
    async fn a_program_that_ends_early_is_reported_with_its_log() {
        let sandbox = Sandbox::new().unwrap();
        let mut command = sandbox.command(Path::new("/bin/sh"));
        command.args(["-c", "echo bad flag; exit 2"]);
        let process = sandbox.spawn("server", &mut command).unwrap();
        let outcome: Result<()> = process.ready(|| async { bail!("refused") }).await;
        assert!(outcome.unwrap_err().to_string().contains("bad flag"));
    }
}
