//! `cargo xtask package`: a .deb and an .rpm of one tree of files.

mod files;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use lab::command::Run;
use lab::runner::install_packages;

use self::files::{Family, install};
use crate::workspace::{self, AGENT};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// Also check the unit and the chart, and carry packets with installed binaries (needs root and helm)
    #[arg(long)]
    verify: bool,
}

pub fn run(args: &Args) -> Result<()> {
    install_packages(&["dpkg-dev", "rpm"])?;
    let (out, work) =
        (workspace::root().canonicalize()?.join("target/package"), tempfile::tempdir()?);
    fs::create_dir_all(&out)?;
    let built = files::Built::new(work.path())?;
    let deb = deb(&built.stage(Family::Debian)?, work.path(), &out)?;
    let rpm = rpm(&built.stage(Family::RedHat)?, work.path(), &out)?;
    println!("{}\n{}", deb.display(), rpm.display());
    if args.verify { verify::run(&deb, work.path()) } else { Ok(()) }
}

fn deb(staged: &Path, work: &Path, out: &Path) -> Result<PathBuf> {
    let (source, control) = (workspace::root().join("deploy/debian"), staged.join("DEBIAN"));
    for (file, mode) in [("conffiles", 0o644), ("postinst", 0o755), ("prerm", 0o755)] {
        install(&source.join(file), &control.join(file), mode)?;
    }
    let architecture = Command::new("dpkg").arg("--print-architecture").read()?.trim().to_owned();
    let fields = fs::read_to_string(source.join("control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", &architecture)
        .replace("@LIBRARIES@", &library_packages(&staged.join("usr/bin").join(AGENT), work)?);
    fs::write(control.join("control"), fields)?;
    let deb = out.join(format!("{AGENT}_{VERSION}_{architecture}.deb"));
    Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).args([staged, &deb]).read()?;
    Ok(deb)
}

fn library_packages(binary: &Path, work: &Path) -> Result<String> {
    // dpkg-shlibdeps insists on running in a source package.
    fs::create_dir(work.join("debian"))?;
    fs::write(work.join("debian/control"), "")?;
    let found = Command::new("dpkg-shlibdeps").current_dir(work).arg("-O").arg(binary).read()?;
    let packages = found.trim().strip_prefix("shlibs:Depends=");
    Ok(packages.with_context(|| format!("dpkg-shlibdeps said: {found}"))?.to_owned())
}

fn rpm(staged: &Path, work: &Path, out: &Path) -> Result<PathBuf> {
    let name = format!("{AGENT}-{VERSION}-1.{}.rpm", std::env::consts::ARCH);
    let macros = [
        format!("agent_version {VERSION}"),
        format!("staged {}", staged.display()),
        format!("_topdir {}", work.join("rpm").display()),
        format!("_rpmdir {}", out.display()),
        format!("_rpmfilename {name}"),
    ];
    Command::new("rpmbuild")
        .args(macros.iter().flat_map(|definition| ["--define", definition]))
        .arg("-bb")
        .arg(workspace::root().join("deploy/rpm/ovn-bgp-agent.spec"))
        .read()?;
    Ok(out.join(name))
}
