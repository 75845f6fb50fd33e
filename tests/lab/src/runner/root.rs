//! The root file system: Debian with OVN, Open vSwitch and FRR.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::cache::{cached, install_packages};
use crate::command::Run;

pub(super) const SUITE: &str = "trixie";
const OLD_SUITE: &str = "bookworm";

const PACKAGES: &str = "ovn-central,ovn-host,openvswitch-switch,frr,frr-pythontools,\
    iproute2,iputils-ping,ethtool,nftables,tcpdump,socat,openssl,procps,util-linux,strace,less";
const PYTHON_DEPENDENCIES: &str = "python3-ovn-bgp-agent,python3-oslo.config";

/// Debian's package supplies the other dependencies of the release that we compare with.
const PYTHON_PACKAGES: [&str; 3] = ["ovn-bgp-agent==7.0.0", "pyroute2==0.8.1", "ovsdbapp==2.19.0"];

/// Where those are inside the lab.
pub const PYTHON_PATH: &str = "/opt/python-agent";

/// The releases of OVN, Open vSwitch and FRR that a lab runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// Debian 13's, and the Python agent.
    Current,
    /// Debian 12's.
    Old,
}

impl Stack {
    /// That of the lab which this process is in.
    pub(crate) fn here() -> Self {
        let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
        if release.contains(OLD_SUITE) { Self::Old } else { Self::Current }
    }

    pub(super) fn root(self) -> Result<PathBuf> {
        match self {
            Self::Current => {
                let packages = format!("{PACKAGES},{PYTHON_DEPENDENCIES}");
                let recipe = format!("{SUITE} {packages} {PYTHON_PACKAGES:?} {PYTHON_PATH}");
                cached("root", &recipe, |root| {
                    bootstrap(root, SUITE, &packages)?;
                    add_python_agent(root)?;
                    Ok(fs::create_dir_all(root.join("etc/iproute2"))?)
                })
            }
            Self::Old => cached("old-root", &format!("{OLD_SUITE} {PACKAGES}"), |root| {
                bootstrap(root, OLD_SUITE, PACKAGES)?;
                fs::create_dir(root.join("var/lib/frr"))?;
                // Each host has a /etc/iproute2 of its own, and fills it from here.
                let shipped = root.join("usr/share/iproute2");
                Command::new("cp").arg("-rT").args([root.join("etc/iproute2"), shipped]).run()
            }),
        }
    }
}

fn bootstrap(root: &Path, suite: &str, packages: &str) -> Result<()> {
    install_packages(&["mmdebstrap", "debian-archive-keyring"])?;
    // Its own mount namespace, so that an interrupted build leaves nothing mounted.
    Command::new("unshare")
        .args(["--mount", "mmdebstrap", "--variant=apt", "--dpkgopt=force-unsafe-io"])
        .args(["--include", packages, suite])
        .arg(root)
        .run()
}

fn add_python_agent(root: &Path) -> Result<()> {
    install_packages(&["python3-pip"])?;
    Command::new("python3")
        .args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"])
        .args(["--ignore-requires-python", "--target"])
        .arg(root.join(PYTHON_PATH.trim_start_matches('/')))
        .args(PYTHON_PACKAGES)
        .run()?;
    Command::new("chroot")
        .arg(root)
        .args(["/usr/bin/python3", "-m", "compileall", "-q", PYTHON_PATH])
        .run()
}
