//! Runs Debian's guest-side programs without installing them.
//!
//! Installing cloud-init would let it reconfigure this machine, so the packages and whatever they
//! lack are only unpacked, into the per-user cache.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::LazyLock,
};

const PACKAGES: [&str; 6] = [
    "cloud-init",
    "ignition",
    "libarchive-tools",
    "netplan.io",
    "util-linux",
    "xorriso",
];

/// The first Debian release whose cloud-init has schemas for `network-config`.
const SCHEMA_RELEASE: &str = "trixie";

static ROOT: LazyLock<Result<PathBuf, String>> =
    LazyLock::new(|| unpack("seed-readers", download_readers));
static SCHEMA_ROOT: LazyLock<Result<PathBuf, String>> =
    LazyLock::new(|| unpack("cloud-init-schemas", download_later_cloud_init));

fn run(folder: &Path, program: &str, fixed: &[&str], args: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    command.args(fixed).args(args).current_dir(folder);
    match command.output() {
        Ok(output) if output.status.success() => Ok(text(&output.stdout)),
        Ok(output) => Err(text(&output.stderr).replace('\n', " ")),
        Err(error) => Err(format!("{program}: {error}")),
    }
}

/// apt with package lists of its own, so that it needs neither root nor an earlier update.
struct Apt<'a> {
    folder: &'a Path,
    options: Vec<String>,
}

impl<'a> Apt<'a> {
    /// Reads this machine's sources, unless `overrides` name others.
    fn updated(folder: &'a Path, overrides: &[String]) -> Result<Self, String> {
        fs::create_dir_all(folder.join("lists/partial")).unwrap();
        let mut options = overrides.to_vec();
        options.push(format!("-oDir::State::Lists={}/lists", folder.display()));
        options.push(format!("-oDir::Cache={}", folder.display()));
        let apt = Self { folder, options };
        apt.get(&["update"], &[])?;
        Ok(apt)
    }

    fn get(&self, command: &[&str], args: &[&str]) -> Result<String, String> {
        let options = self.options.iter().map(String::as_str);
        let fixed: Vec<_> = options.chain(command.iter().copied()).collect();
        run(self.folder, "apt-get", &fixed, args)
    }
}

fn download_readers(folder: &Path) -> Result<(), String> {
    let apt = Apt::updated(folder, &[])?;
    let simulate = [
        "--simulate",
        "--reinstall",
        "--no-install-recommends",
        "install",
    ];
    let plan = apt.get(&simulate, &PACKAGES)?;
    let needed: Vec<_> = (plan.lines())
        .filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next())
        .collect();
    apt.get(&["download"], &needed).map(drop)
}

/// Asks this machine's mirror for a later release.
fn download_later_cloud_init(folder: &Path) -> Result<(), String> {
    let list = ["indextargets", "--format", "$(REPO_URI)"];
    let mirrors = Apt::updated(folder, &[])?.get(&list, &["Label: Debian"])?;
    let mirror = mirrors.lines().next().ok_or("apt knows no Debian mirror")?;
    let sources = folder.join("sources.list");
    fs::write(&sources, format!("deb {mirror} {SCHEMA_RELEASE} main\n")).unwrap();
    let overrides = [
        format!("-oDir::Etc::SourceList={}", sources.display()),
        "-oDir::Etc::SourceParts=/dev/null".into(),
    ];
    let apt = Apt::updated(folder, &overrides)?;
    apt.get(&["download"], &["cloud-init"]).map(drop)
}

fn unpack(name: &str, download: fn(&Path) -> Result<(), String>) -> Result<PathBuf, String> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .ok_or("HOME is not set")?
        .join("capve");
    let root = cache.join(name);
    if root.is_dir() {
        return Ok(root);
    }
    fs::create_dir_all(&cache).unwrap();
    let work = tempfile::tempdir_in(&cache).unwrap();
    download(work.path())?;
    let files: Vec<_> = fs::read_dir(work.path()).unwrap().flatten().collect();
    for file in files {
        let name = file.file_name().into_string().unwrap();
        if name.ends_with(".deb") {
            run(work.path(), "dpkg-deb", &["--extract"], &[&name, "root"])?;
        }
    }
    match fs::rename(work.path().join("root"), &root) {
        // Another test process may have finished first.
        Err(error) if !root.is_dir() => Err(error.to_string()),
        _ => Ok(root),
    }
}

fn unpacked(root: &Result<PathBuf, String>) -> &Path {
    root.as_deref().unwrap_or_else(|cause| {
        panic!("the seed's tests need Debian 12 and its mirror, to unpack {PACKAGES:?}: {cause}")
    })
}

/// One of cloud-init's JSON schemas, such as `network-config-v2`.
pub fn cloud_init_schema(name: &str) -> PathBuf {
    let schemas = "usr/lib/python3/dist-packages/cloudinit/config/schemas";
    unpacked(&SCHEMA_ROOT).join(format!("{schemas}/schema-{name}.json"))
}

/// The later cloud-init, on the libraries of the earlier one.
pub fn later_cloud_init(folder: &Path) -> Command {
    let libraries =
        [&SCHEMA_ROOT, &ROOT].map(|root| unpacked(root).join("usr/lib/python3/dist-packages"));
    let mut command = tool("python3", folder);
    command
        .env("PYTHONPATH", env::join_paths(libraries).unwrap())
        .arg(unpacked(&SCHEMA_ROOT).join("usr/bin/cloud-init"));
    command
}

/// A command that runs in `folder` and prefers the unpacked programs and libraries.
pub fn tool(program: &str, folder: &Path) -> Command {
    let within = |folders: &[&str]| {
        env::join_paths(folders.iter().map(|f| unpacked(&ROOT).join(f))).unwrap()
    };
    let mut path = within(&["usr/bin", "usr/sbin", "sbin", "usr/libexec/netplan"]);
    path.push(":/usr/bin:/usr/sbin:/bin:/sbin");
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let mut command = Command::new(program);
    command
        .current_dir(folder)
        .env_clear()
        .env("PATH", path)
        .env(
            "LD_LIBRARY_PATH",
            within(&[&multiarch, &format!("usr/{multiarch}")]),
        )
        .env("PYTHONPATH", within(&["usr/lib/python3/dist-packages"]))
        .env("LANG", "C.UTF-8")
        // netplan calls systemctl and udevadm, which must leave this machine alone.
        .env("SYSTEMD_OFFLINE", "1")
        .env("SYSTEMD_IN_CHROOT", "1");
    command
}

/// Runs a command that must succeed.
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{:?} failed: {}{}",
        command.get_program(),
        text(&output.stdout),
        text(&output.stderr)
    );
    output
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
