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

static ROOT: LazyLock<Result<PathBuf, String>> = LazyLock::new(unpack);

fn unpack() -> Result<PathBuf, String> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .ok_or("HOME is not set")?
        .join("capve");
    let root = cache.join("seed-readers");
    if root.is_dir() {
        return Ok(root);
    }
    fs::create_dir_all(&cache).unwrap();
    let work = tempfile::tempdir_in(&cache).unwrap();
    let run = |program: &str, fixed: &[&str], args: &[&str]| {
        let mut command = Command::new(program);
        command.args(fixed).args(args).current_dir(work.path());
        match command.output() {
            Ok(output) if output.status.success() => Ok(text(&output.stdout)),
            Ok(output) => Err(text(&output.stderr).replace('\n', " ")),
            Err(error) => Err(format!("{program}: {error}")),
        }
    };

    let simulate = [
        "--simulate",
        "--reinstall",
        "--no-install-recommends",
        "install",
    ];
    let plan = run("apt-get", &simulate, &PACKAGES)?;
    let needed: Vec<_> = (plan.lines())
        .filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next())
        .collect();
    run("apt-get", &["download"], &needed)?;
    let archives: Vec<_> = fs::read_dir(work.path()).unwrap().flatten().collect();
    for archive in archives {
        let name = archive.file_name();
        run(
            "dpkg-deb",
            &["--extract"],
            &[name.to_str().unwrap(), "root"],
        )?;
    }
    match fs::rename(work.path().join("root"), &root) {
        // Another test process may have finished first.
        Err(error) if !root.is_dir() => Err(error.to_string()),
        _ => Ok(root),
    }
}

fn root() -> &'static Path {
    ROOT.as_deref().unwrap_or_else(|cause| {
        panic!("run `apt-get update` on Debian 12, so that {PACKAGES:?} can be unpacked: {cause}")
    })
}

/// A command that runs in `folder` and prefers the unpacked programs and libraries.
pub fn tool(program: &str, folder: &Path) -> Command {
    let within =
        |folders: &[&str]| env::join_paths(folders.iter().map(|f| root().join(f))).unwrap();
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
