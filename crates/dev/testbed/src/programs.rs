//! Finds the programs that the bed runs, and installs missing ones into a per-user cache.
//!
//! An installation happens under a file lock and counts only once it is complete. These
//! functions block, for minutes if they have to build.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
pub use capve_release::checkout as repository;
use serde_json::Value;

/// The version that is installed when the machine has none of its own.
pub const KUBERNETES_VERSION: &str = "1.34.3";

const CLUSTER_API_MODULE: &str = "sigs.k8s.io/cluster-api";
const GO_MODULE: &str = "crates/dev/testbed/capi";
const OPERATOR_MODULE: &str = "crates/dev/testbed/operator";
const GO_MOD: &str = include_str!("../capi/go.mod");

/// One of Cluster API's own providers.
pub struct Provider {
    /// clusterctl's label for it.
    pub label: &'static str,
    /// Its `name` and `type` in clusterctl's configuration.
    pub name: &'static str,
    pub role: &'static str,
    pub program: &'static str,
    /// The name of its manifest in a Cluster API release.
    pub components: &'static str,
    /// Its namespace is `<prefix>-system`, its Deployment `<prefix>-controller-manager`.
    pub prefix: &'static str,
    package: &'static str,
}

pub const PROVIDERS: [Provider; 3] = [
    Provider {
        label: "cluster-api",
        name: "cluster-api",
        role: "CoreProvider",
        program: "core",
        components: "core-components.yaml",
        prefix: "capi",
        package: "core",
    },
    Provider {
        label: "bootstrap-kubeadm",
        name: "kubeadm",
        role: "BootstrapProvider",
        program: "kubeadm-bootstrap",
        components: "bootstrap-components.yaml",
        prefix: "capi-kubeadm-bootstrap",
        package: "bootstrap/kubeadm",
    },
    Provider {
        label: "control-plane-kubeadm",
        name: "kubeadm",
        role: "ControlPlaneProvider",
        program: "kubeadm-control-plane",
        components: "control-plane-components.yaml",
        prefix: "capi-kubeadm-control-plane",
        package: "controlplane/kubeadm",
    },
];

/// Kubernetes' programs.
#[derive(Clone)]
pub struct Kubernetes {
    pub etcd: PathBuf,
    pub apiserver: PathBuf,
    pub controller_manager: PathBuf,
    pub kubectl: PathBuf,
}

impl Kubernetes {
    /// Looks in `KUBEBUILDER_ASSETS` and on `PATH`, and takes the rest from conda-forge.
    pub fn find() -> Result<Self> {
        Ok(Self {
            etcd: find("etcd")?,
            apiserver: find("kube-apiserver")?,
            controller_manager: find("kube-controller-manager")?,
            kubectl: Self::kubectl()?,
        })
    }

    /// kubectl alone, for work that needs no server.
    pub fn kubectl() -> Result<PathBuf> {
        find("kubectl")
    }
}

fn find(name: &str) -> Result<PathBuf> {
    let asset = env::var_os("KUBEBUILDER_ASSETS").map(|dir| Path::new(&dir).join(name));
    match asset.filter(|path| path.is_file()).or(on_path(name)) {
        Some(path) => Ok(std::path::absolute(path)?),
        None => Ok(conda_environment()?.join("bin").join(name)),
    }
}

/// conda-forge's Kubernetes, kubeadm and the kubelet included, and etcd, all under `bin`.
pub fn conda_environment() -> Result<PathBuf> {
    let [server, client] =
        ["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}"));
    let name = format!("kubernetes-{KUBERNETES_VERSION}");
    from_conda(
        &name,
        &[&server, &client, "etcd"],
        "point KUBEBUILDER_ASSETS at them",
    )
}

/// A program on `PATH`, or else from conda-forge's `package`, which is written `name=version`.
pub fn tool(program: &str, package: &str) -> Result<PathBuf> {
    let install = || from_conda(&package.replace('=', "-"), &[package], "put it on PATH");
    on_path(program).map_or_else(|| Ok(install()?.join("bin").join(program)), Ok)
}

fn from_conda(name: &str, packages: &[&str], otherwise: &str) -> Result<PathBuf> {
    cached(name, |dir| {
        let listed = packages.join(", ");
        let conda = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(on_path);
        let conda = conda.with_context(|| {
            format!("the bed needs {listed}: install micromamba, mamba or conda, or {otherwise}")
        })?;
        eprintln!("Installing {listed} from conda-forge");
        output(
            Command::new(conda)
                .args(["create", "--yes", "--quiet", "--override-channels"])
                .args(["--channel", "conda-forge", "--prefix"])
                .arg(dir)
                .args(packages),
        )
        .map(drop)
    })
}

/// Installs and builds all that the full level runs, side by side.
pub fn prepare_full_level() -> Result<()> {
    std::thread::scope(|scope| {
        let steps = [
            scope.spawn(|| cluster_api_manifests(&Kubernetes::find()?.kubectl)),
            scope.spawn(cluster_api_programs),
            scope.spawn(capve),
        ];
        let outcomes = steps.map(|step| {
            step.join()
                .unwrap_or_else(|_| Err(anyhow!("a build panicked")))
        });
        outcomes
            .into_iter()
            .try_for_each(|outcome| outcome.map(drop))
    })
}

/// A directory with cluster-api-operator's program `operator`, and its CRDs in `crds.yaml`.
pub fn operator() -> Result<PathBuf> {
    const MODULE: &str = "sigs.k8s.io/cluster-api-operator";
    let version = required(include_str!("../operator/go.mod"), MODULE)?;
    cached(&format!("cluster-api-operator-{version}"), |dir| {
        eprintln!(
            "Building cluster-api-operator {version}. This happens once, and takes some minutes"
        );
        let mut build = go(OPERATOR_MODULE)?;
        build
            .env("CGO_ENABLED", "0")
            .args(["build", "-buildvcs=false", "-gcflags=all=-l", "-o"]);
        output(build.arg(dir.join("operator")).arg(format!("{MODULE}/cmd")))?;
        let mut crds = Vec::new();
        for file in fs::read_dir(source_of(OPERATOR_MODULE, MODULE)?.join("config/crd/bases"))? {
            crds.extend(fs::read(file?.path())?);
        }
        Ok(fs::write(dir.join("crds.yaml"), crds)?)
    })
}

/// The version of Cluster API that `capi/go.mod` pins.
pub fn cluster_api_version() -> Result<&'static str> {
    required(GO_MOD, CLUSTER_API_MODULE)
}

fn required(go_mod: &'static str, module: &str) -> Result<&'static str> {
    let version = go_mod.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == module).then(|| words.next())?
    });
    version.with_context(|| format!("go.mod does not require {module}"))
}

/// Where Go has unpacked `module`, at the version that the go.mod in `folder` pins.
fn source_of(folder: &str, module: &str) -> Result<PathBuf> {
    let found = output(go(folder)?.args(["mod", "download", "-json", module]))?;
    let found: Value = serde_json::from_slice(&found)?;
    Ok(found["Dir"]
        .as_str()
        .context("go named no directory")?
        .into())
}

/// A directory with each provider's components and `metadata.yaml`, as a release has them.
pub fn cluster_api_manifests(kubectl: &Path) -> Result<PathBuf> {
    if let Some(dir) = capi_bin_dir()?.filter(|dir| dir.join("metadata.yaml").is_file()) {
        return Ok(dir);
    }
    let name = format!("cluster-api-manifests-{}", cluster_api_version()?);
    cached(&name, |dir| {
        let source = source_of(GO_MODULE, CLUSTER_API_MODULE)?;
        fs::create_dir_all(dir)?;
        for provider in &PROVIDERS {
            let config = source.join(provider.package).join("config/default");
            let components = output(Command::new(kubectl).arg("kustomize").arg(config))?;
            fs::write(dir.join(provider.components), components)?;
        }
        let metadata = fs::read(source.join("metadata.yaml"))?;
        Ok(fs::write(dir.join("metadata.yaml"), metadata)?)
    })
}

/// A directory with each provider's program and `clusterctl`.
pub fn cluster_api_programs() -> Result<PathBuf> {
    if let Some(dir) = capi_bin_dir()? {
        let managers = PROVIDERS.iter().map(|provider| provider.program);
        for name in managers.chain(["clusterctl"]) {
            ensure!(dir.join(name).is_file(), "CAPI_BIN_DIR holds no `{name}`");
        }
        return Ok(dir);
    }
    let version = cluster_api_version()?;
    cached(&format!("cluster-api-{version}"), |dir| {
        go(GO_MODULE)?;
        eprintln!("Building Cluster API {version}. This happens once, and takes some minutes");
        let status = Command::new(repository().join(GO_MODULE).join("build"))
            .arg(dir)
            .status()?;
        ensure!(status.success(), "Cluster API did not build");
        Ok(())
    })
}

fn capi_bin_dir() -> Result<Option<PathBuf>> {
    let dir = env::var_os("CAPI_BIN_DIR").map(std::path::absolute);
    dir.transpose().context("reading CAPI_BIN_DIR")
}

fn go(folder: &str) -> Result<Command> {
    let mut go = Command::new(require(
        "go",
        "install Go 1.26 or later, or point CAPI_BIN_DIR at Cluster API's programs and manifests",
    )?);
    go.current_dir(repository().join(folder));
    Ok(go)
}

/// The capve binary: `CAPVE_BIN`, or else the one beside this executable.
///
/// Under cargo it is built first, since `cargo test` would not, or would leave a stale one.
pub fn capve() -> Result<PathBuf> {
    static FOUND: OnceLock<Result<PathBuf>> = OnceLock::new();
    let found = FOUND.get_or_init(|| {
        if let Some(path) = env::var_os("CAPVE_BIN") {
            return Ok(std::path::absolute(path)?);
        }
        let executable = env::current_exe()?;
        let mut dirs = executable.ancestors().skip(1);
        let dir = dirs.find(|dir| !dir.ends_with("deps") && !dir.ends_with("examples"));
        let dir = dir.context("this executable is in no directory")?;
        if env::var_os("CARGO").is_some() {
            let mut build = cargo();
            build.args(["build", "--bin", "capve"]);
            let status = build
                .args(dir.ends_with("release").then_some("--release"))
                .status()?;
            ensure!(status.success(), "capve did not build");
        }
        let path = dir.join("capve");
        ensure!(path.is_file(), "capve is not built: run `cargo build`");
        Ok(path)
    });
    found.as_ref().cloned().map_err(|e| anyhow!("{e:#}"))
}

/// Cargo in the checkout, without the variables that an outer cargo set for this process:
/// build scripts watch some of them, and would run again.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(repository());
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// A program on `PATH`, or an error of one line that ends in `remedy`.
pub fn require(name: &str, remedy: &str) -> Result<PathBuf> {
    on_path(name).with_context(|| format!("`{name}` is needed: {remedy}"))
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

/// The cache entry `name`, which `install` creates if it is not complete.
pub fn cached(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("set HOME or XDG_CACHE_HOME, for the cache of programs")?
        .join("capve");
    let dir = root.join(name);
    let complete = dir.join(".complete");
    fs::create_dir_all(&root).with_context(|| format!("creating {}", root.display()))?;
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !complete.exists() {
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        install(&dir)?;
        fs::write(complete, "")?;
    }
    Ok(dir)
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("starting {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}
