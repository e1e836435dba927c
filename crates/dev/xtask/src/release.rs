//! `cargo xtask release`: writes the image, and the manifests for each installer, under `target/dist`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use capve_release::image::{self, Compression};
use capve_release::{Reference, VERSION, binary, chart, gitops, operator, repository};
use capve_testbed::programs::{self, Kubernetes};

/// What every node may have to pull, in bytes.
const IMAGE_LIMIT: usize = 15_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// The name under which the management cluster will find the image.
    #[arg(long, value_name = "REGISTRY/NAME:TAG", default_value_t)]
    image: Reference,
    /// Pack this static capve, such as one for another architecture, and build none.
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let kubectl = Kubernetes::kubectl()?;
    let dist = programs::repository().join("target/dist");
    fs::create_dir_all(dist.join("operator"))
        .with_context(|| format!("creating {}", dist.display()))?;
    let program = match options.binary {
        Some(program) => program,
        None => {
            let program = dist.join("capve");
            binary::link(programs::cargo(), "release", &program)?;
            program
        }
    };
    let program = fs::read(&program).with_context(|| format!("reading {}", program.display()))?;
    let packed = image::pack(&program, &options.image, Compression::default())?;
    let size = packed.len();
    ensure!(
        size < IMAGE_LIMIT,
        "the image has {size} bytes, and the limit is {IMAGE_LIMIT}: pack a stripped release build"
    );
    let image = &options.image;
    println!("Image       {image} ({:.1} MB)", size as f64 / 1e6);
    let version = VERSION.trim_start_matches('v');
    for (what, name, contents) in [
        ("Archive", format!("capve-{VERSION}.tar"), packed),
        (
            "Helm",
            format!("capve-{version}.tgz"),
            chart::pack(&kubectl, version, image)?,
        ),
        (
            "GitOps",
            "install.yaml".into(),
            gitops::manifest(&kubectl, image)?.into(),
        ),
        (
            "Operator",
            "operator/components.yaml".into(),
            operator::components(&kubectl, VERSION, image)?.into(),
        ),
        (
            "",
            "operator/provider.yaml".into(),
            operator::provider(VERSION)?.into(),
        ),
    ] {
        let path = dist.join(name);
        fs::write(&path, contents).with_context(|| format!("writing {}", path.display()))?;
        println!("{what:<11} {}", path.display());
    }
    let components = repository::write(&kubectl, &dist, VERSION, image)?;
    println!("clusterctl  {}", components.display());
    Ok(())
}
