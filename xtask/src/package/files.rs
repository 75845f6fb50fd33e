//! What the packages install, and where.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use lab::command::Run;

use crate::workspace::{self, AGENT, cargo};

pub const UNIT: &str = "usr/lib/systemd/system/ovn-bgp-agent.service";
const CONFIG: &str = "etc/ovn-bgp-agent/bgp-agent.conf";

/// From the checkout, to the installed tree.
const SHIPPED: [(&str, &str); 9] = [
    ("etc/bgp-agent.conf", CONFIG),
    ("deploy/systemd/ovn-bgp-agent.service", UNIT),
    ("deploy/systemd/sysusers.conf", "usr/lib/sysusers.d/ovn-bgp-agent.conf"),
    ("deploy/monitoring", "usr/share/ovn-bgp-agent/monitoring"),
    ("etc/sample", "usr/share/ovn-bgp-agent/sample"),
    ("docs", "usr/share/doc/ovn-bgp-agent/docs"),
    ("README.md", "usr/share/doc/ovn-bgp-agent/README.md"),
    ("CHANGELOG.md", "usr/share/doc/ovn-bgp-agent/CHANGELOG.md"),
    ("LICENSE", "usr/share/doc/ovn-bgp-agent/copyright"),
];

#[derive(Clone, Copy, Debug)]
pub enum Family {
    Debian,
    RedHat,
}

/// The files that have to be compiled or generated.
pub struct Built {
    binary: PathBuf,
    manuals: PathBuf,
    work: PathBuf,
}

impl Built {
    pub fn new(work: &Path) -> Result<Self> {
        let (binary, manuals) = (workspace::build(AGENT, "release")?, work.join("manuals"));
        cargo("run --quiet --locked --example manuals").arg(&manuals).run()?;
        Command::new("gzip").arg("-9n").args(with_extension(&manuals, "1")?).run()?;
        Ok(Self { binary, manuals, work: work.to_owned() })
    }

    /// Lays the files out as they are installed, and returns the tree's root.
    pub fn stage(&self, family: Family) -> Result<PathBuf> {
        let root = self.work.join(format!("{family:?}"));
        let binary = root.join("usr/bin").join(AGENT);
        install(&self.binary, &binary, 0o755)?;
        Command::new("strip").arg(binary).run()?;
        for (from, to) in SHIPPED {
            install(&workspace::root().join(from), &root.join(to), 0o644)?;
        }
        use_packaged_vswitch(&root.join(CONFIG))?;
        // The unit can make this writable only if it exists.
        fs::create_dir(root.join("etc/iproute2"))?;

        let zsh = match family {
            Family::Debian => "zsh/vendor-completions/_ovn-bgp-agent",
            Family::RedHat => "zsh/site-functions/_ovn-bgp-agent",
        };
        for (from, to) in [
            ("ovn-bgp-agent.bash", "bash-completion/completions/ovn-bgp-agent"),
            ("ovn-bgp-agent.fish", "fish/vendor_completions.d/ovn-bgp-agent.fish"),
            ("_ovn-bgp-agent", zsh),
        ] {
            install(&self.manuals.join(from), &root.join("usr/share").join(to), 0o644)?;
        }
        for page in with_extension(&self.manuals, "gz")? {
            let name = page.strip_prefix(&self.manuals)?;
            install(&page, &root.join("usr/share/man/man1").join(name), 0o644)?;
        }
        // Whatever the builder's umask.
        Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(&root).run()?;
        Ok(root)
    }
}

/// The option's default is the Python agent's, which suits only an Open vSwitch built from source.
fn use_packaged_vswitch(config: &Path) -> Result<()> {
    let sample = fs::read_to_string(config)?;
    let default = sample.lines().find(|line| line.starts_with("#ovsdb_connection ="));
    let default = default.context("the sample lacks ovsdb_connection")?;
    let active = format!("{default}\novsdb_connection = unix:/run/openvswitch/db.sock");
    Ok(fs::write(config, sample.replace(default, &active))?)
}

fn with_extension(directory: &Path, expected: &str) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
    Ok(paths
        .filter(|path| path.extension().is_some_and(|extension| extension == expected))
        .collect())
}

/// Copies a file, or a directory's files, and makes the directories on the way.
pub fn install(from: &Path, to: &Path, mode: u32) -> Result<()> {
    if from.is_dir() {
        return fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            install(&from.join(&name), &to.join(&name), mode)
        });
    }
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(fs::set_permissions(to, Permissions::from_mode(mode))?)
}
