//! What takes minutes to build is built once per recipe, outside the checkout.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;

use crate::command::Run;

/// The directory that `build` fills for this recipe. Concurrent callers wait for one build.
pub(super) fn cached(
    name: &str,
    recipe: &str,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let cache = directory()?;
    let done = cache.join(format!("{name}-{:016x}", fingerprint(recipe)));
    if done.exists() {
        return Ok(done);
    }
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(done.with_extension("lock"))?;
    if lock.try_lock().is_err() {
        eprintln!("lab: waiting for another process to build the {name}");
        lock.lock()?;
    }
    if !done.exists() {
        eprintln!("lab: building the {name}, once, in {}", done.display());
        let (start, partial) = (Instant::now(), done.with_extension("partial"));
        // A killed build may have left mounts inside, which must not be followed.
        Command::new("rm").args(["-rf", "--one-file-system"]).arg(&partial).run()?;
        fs::create_dir(&partial)?;
        build(&partial).with_context(|| format!("cannot build the lab's {name}"))?;
        fs::rename(&partial, &done)?;
        eprintln!("lab: built the {name} in {} s", start.elapsed().as_secs());
    }
    Ok(done)
}

fn directory() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("neither XDG_CACHE_HOME nor HOME is set")?.join("ovn-bgp-agent-lab"))
}

/// FNV-1a, because the standard library's hash may change between releases.
fn fingerprint(recipe: &str) -> u64 {
    recipe.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// Debian's `promtool`. It is only unpacked, since installing its package may start a server.
pub fn promtool() -> Result<PathBuf> {
    const UNPACK: &str = "apt-get update -qq
        apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus
        dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
        rm ./*.deb";
    let unpack = |into: &Path| Command::new("sh").args(["-ec", UNPACK]).current_dir(into).run();
    Ok(cached("promtool", UNPACK, unpack)?.join("usr/bin/promtool"))
}

pub const FIRST_RELEASE: &str = "ovn-bgp-agent-0.1.0";

/// Builds release 0.1.0 from the history of `repository`, and returns the binary's path.
pub fn build_first_release(repository: &Path) -> Result<PathBuf> {
    const BUILD: &str = r#"mkdir source
        git -c safe.directory='*' -C "$REPOSITORY" archive --output="$PWD/source.tar" f41dc31
        tar -xf source.tar -C source
        cd source
        CARGO_PROFILE_DEV_DEBUG=0 "${CARGO:-cargo}" build --quiet --locked --bin ovn-bgp-agent --target-dir target
        mv target/debug/ovn-bgp-agent ..
        cd ..
        rm -r source source.tar"#;
    let build = |directory: &Path| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", BUILD]).env("REPOSITORY", repository).current_dir(directory);
        shell
            .run()
            .context("this needs a clone with its whole history; try `git fetch --unshallow`")
    };
    Ok(cached("release-0.1.0", BUILD, build)?.join("ovn-bgp-agent"))
}

/// Installs those of the Debian packages that the machine lacks.
pub fn install_packages(packages: &[&str]) -> Result<()> {
    let known = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status} ${Package}\n"])
        .read()
        .context("this set-up is for Debian and its relatives")?;
    let installed =
        |name: &str| known.lines().any(|line| line.strip_prefix("installed ") == Some(name));
    let missing: Vec<&str> = packages.iter().copied().filter(|name| !installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(geteuid().is_root(), "packages are missing; as root, run: apt-get install {names}");
    eprintln!("lab: installing {names}");
    Command::new("apt-get").args(["update", "-qq"]).run()?;
    Command::new("apt-get")
        .args(["install", "-qq", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"])
        .args(missing)
        .env("DEBIAN_FRONTEND", "noninteractive")
        .run()
}
