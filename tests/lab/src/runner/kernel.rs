//! The guest kernel. Debian's own User-Mode Linux has no conntrack zones, which OVN's flows need.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::cache::{cached, install_packages};
use super::root::SUITE;
use crate::command::Run;

/// Everything else is off, which keeps the build to minutes.
const OPTIONS: &str = "\
    64BIT STATIC_LINK SMP NR_CPUS=4 HOSTFS STDERR_CONSOLE NULL_CHAN HIGH_RES_TIMERS NO_HZ_IDLE \
    SYSVIPC BINFMT_ELF BINFMT_SCRIPT DEVTMPFS DEVTMPFS_MOUNT TMPFS TMPFS_XATTR INOTIFY_USER \
    NAMESPACES UTS_NS PID_NS USER_NS NET_NS \
    NET UNIX PACKET INET INET_DIAG TCP_MD5SIG IP_MULTICAST IP_ADVANCED_ROUTER IP_MULTIPLE_TABLES \
    IP_ROUTE_MULTIPATH IPV6 IPV6_MULTIPLE_TABLES NET_L3_MASTER_DEV \
    NETFILTER NETFILTER_ADVANCED NF_CONNTRACK NF_CONNTRACK_MARK NF_CONNTRACK_ZONES \
    NF_CONNTRACK_LABELS NF_NAT NF_TABLES NF_TABLES_INET NFT_CT \
    BRIDGE BRIDGE_VLAN_FILTERING VLAN_8021Q OPENVSWITCH OPENVSWITCH_GENEVE OPENVSWITCH_VXLAN \
    NET_SCHED NET_SCH_NETEM NETDEVICES NET_CORE DUMMY VETH TUN VXLAN GENEVE NET_VRF";

/// The kernel's executable. `root` only tells where Debian's archive is, and holds its keys.
pub(super) fn kernel(root: &Path) -> Result<PathBuf> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "this machine's kernel lacks VRF, dummy, VLAN, Geneve or Open vSwitch support, and the \
         lab's guest kernel (User-Mode Linux) runs only on x86-64: load those modules and try again"
    );
    Ok(cached("kernel", OPTIONS, |directory| build(root, directory))?.join("linux"))
}

fn build(root: &Path, directory: &Path) -> Result<()> {
    install_packages(&["bc", "bison", "flex", "gcc", "libc6-dev", "make", "xz-utils"])?;
    let work = directory.join("work");
    let source = unpack_source(root, &work)?;
    let config: String = OPTIONS
        .split_whitespace()
        .map(|option| format!("CONFIG_{option}{}\n", if option.contains('=') { "" } else { "=y" }))
        .collect();
    fs::write(source.join("lab.config"), config)?;
    let make = || {
        let mut make = Command::new("make");
        make.current_dir(&source).args(["--silent", "ARCH=um"]);
        make
    };
    make().args(["allnoconfig", "KCONFIG_ALLCONFIG=lab.config"]).run()?;
    let jobs = format!("--jobs={}", thread::available_parallelism()?);
    with_progress(|| make().args([&jobs, "linux"]).run())?;
    fs::copy(source.join("linux"), directory.join("linux"))?;
    Ok(fs::remove_dir_all(work)?)
}

/// Backports keep only their latest kernels, so the newest is taken and none is pinned.
fn unpack_source(root: &Path, work: &Path) -> Result<PathBuf> {
    let source = work.join("source");
    for directory in [&source, &work.join("lists/partial")] {
        fs::create_dir_all(directory)?;
    }
    let sources = fs::read_to_string(root.join("etc/apt/sources.list"))?;
    let main = format!(" {SUITE} main");
    let archive = sources.lines().find_map(|line| line.strip_suffix(&main));
    let archive = archive.context("the root's sources.list does not name Debian's archive")?;
    fs::write(work.join("sources.list"), format!("{archive} {SUITE}-backports main\n"))?;

    let apt = |program: &str| {
        let mut apt = Command::new(program);
        apt.current_dir(work).args([
            "-qq",
            "-oAPT::Sandbox::User=root",
            "-oAcquire::Languages=none",
        ]);
        for (option, path) in [
            ("Etc::SourceList", work.join("sources.list")),
            ("Etc::SourceParts", work.join("lists/partial")),
            ("Etc::TrustedParts", root.join("etc/apt/trusted.gpg.d")),
            ("State::Lists", work.join("lists")),
            ("Cache", work.to_owned()),
        ] {
            apt.arg(format!("-oDir::{option}={}", path.display()));
        }
        apt
    };
    apt("apt-get").arg("update").run()?;
    let names = apt("apt-cache").args(["pkgnames", "linux-source-"]).read()?;
    let package = newest(&names).context("Debian's backports have no linux-source package")?;
    eprintln!("lab: fetching {package}");
    apt("apt-get").args(["download", package]).run()?;
    let mut files = fs::read_dir(work)?.flatten().map(|entry| entry.path());
    let deb = files.find(|path| path.extension().is_some_and(|extension| extension == "deb"));
    let deb = deb.context("apt-get downloaded nothing")?;
    Command::new("dpkg-deb").arg("--extract").args([&deb, work]).run()?;
    Command::new("tar")
        .current_dir(&source)
        .args(["--extract", "--strip-components=1", "--file"])
        .arg(work.join(format!("usr/src/{package}.tar.xz")))
        .run()?;
    Ok(source)
}

fn newest(packages: &str) -> Option<&str> {
    let version = |name: &str| -> Option<(u32, u32)> {
        let (major, minor) = name.strip_prefix("linux-source-")?.split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    };
    packages.lines().filter_map(|name| Some((version(name)?, name))).max().map(|(_, name)| name)
}

fn with_progress(compile: impl FnOnce() -> Result<()>) -> Result<()> {
    let (running, finished) = mpsc::channel::<()>();
    let start = Instant::now();
    thread::spawn(move || {
        loop {
            let seconds = start.elapsed().as_secs();
            eprintln!("lab: compiling the kernel, {seconds} s so far (about 300 s on two cores)");
            if finished.recv_timeout(Duration::from_secs(30)) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
    });
    let result = compile();
    drop(running);
    result
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_newest_source_is_chosen_by_number_not_by_spelling() {
        let names = "linux-source-6.9\nlinux-source-6.19\nlinux-source-doc\nlinux-source-6.12\n";
        assert_eq!(super::newest(names), Some("linux-source-6.19"));
    }
}
