//! A machine in the lab: its own network, host name, `/run` and configuration directories.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::process::{self, Command};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{gettid, sethostname};

use crate::command::Run;
use crate::runner::{ensure_inside, job_here, mount_fresh};
use crate::wait::join;

const PRIVATE_DIRECTORIES: [&str; 7] = [
    "/run",
    "/etc/frr",
    "/etc/iproute2",
    "/etc/openvswitch",
    "/var/lib/frr",
    "/var/tmp",
    "/var/log",
];

/// A handle on a set of namespaces. `/tmp` is common to all hosts.
#[derive(Clone)]
pub struct Host {
    pub name: String,
    namespaces: Arc<[File; 3]>,
}

impl Host {
    pub fn new(name: &str) -> Result<Self> {
        ensure_inside()?;
        let namespaces: Result<_> = on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS)?;
            sethostname(name)?;
            for directory in PRIVATE_DIRECTORIES {
                mount_fresh("tmpfs", directory)?;
            }
            mount_fresh("sysfs", "/sys")?;
            for links in ["all", "default"] {
                fs::write(format!("/proc/sys/net/ipv6/conf/{links}/accept_dad"), "0")?;
                fs::write(format!("/proc/sys/net/ipv4/conf/{links}/rp_filter"), "0")?;
            }
            let open = |kind: &str| File::open(format!("/proc/thread-self/ns/{kind}"));
            Ok([open("net")?, open("mnt")?, open("uts")?])
        });
        let namespaces = Arc::new(namespaces.with_context(|| format!("cannot create {name}"))?);
        Ok(Self { name: name.to_owned(), namespaces })
    }

    /// Runs `work` on this host: the files, sockets, threads and processes that it opens are there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let result = on_own_thread(|| {
            // A thread that shares its working directory cannot change its mount namespace.
            unshare(CloneFlags::CLONE_FS)?;
            for namespace in self.namespaces.iter() {
                setns(namespace, CloneFlags::empty())?;
            }
            work()
        });
        result.with_context(|| format!("on {}", self.name))
    }

    /// Runs a script that stops at its first failure, and returns its output.
    pub fn sh(&self, script: &str) -> Result<String> {
        self.run(&["sh", "-ec", script])
    }

    /// Runs a program without a shell, and returns its output.
    pub fn run(&self, command: &[&str]) -> Result<String> {
        let (program, args) = command.split_first().context("empty command")?;
        self.enter(|| Command::new(program).args(args).read())
    }

    /// Runs `ip` commands, one a line, in one process.
    pub fn ip(&self, lines: &str) -> Result<String> {
        let batch = format!("/run/ip-batch-{}", gettid());
        self.write(&batch, format!("{lines}\n"))?;
        self.run(&["ip", "-batch", &batch]).with_context(|| format!("in these lines:\n{lines}"))
    }

    pub fn read(&self, path: &str) -> Result<String> {
        self.enter(|| fs::read_to_string(path).with_context(|| format!("cannot read {path}")))
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let contents = contents.as_ref();
        self.enter(|| fs::write(path, contents).with_context(|| format!("cannot write {path}")))
    }

    /// Makes this host a router, in both families.
    pub fn forward(&self) -> Result<()> {
        self.write("/proc/sys/net/ipv4/ip_forward", "1")?;
        self.write("/proc/sys/net/ipv6/conf/all/forwarding", "1")
    }

    /// Joins two hosts with a veth pair. The near end is up; the far end is left to its owner.
    pub fn cable(&self, near: &str, other: &Host, far: &str) -> Result<()> {
        let [network, ..] = other.namespace_paths();
        self.ip(&format!("link add {near} up type veth peer name {far} netns {network}"))?;
        // Open vSwitch in userspace would pass on checksums that a veth leaves unfinished.
        if job_here()?.0.userspace_datapath {
            self.run(&["ethtool", "-K", near, "tx", "off"])?;
            other.run(&["ethtool", "-K", far, "tx", "off"])?;
        }
        Ok(())
    }

    /// The network, mount and host-name namespaces, as `ip` and `nsenter` take them.
    pub fn namespace_paths(&self) -> [String; 3] {
        let path = |file: &File| format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
        (*self.namespaces).each_ref().map(path)
    }
}

/// Namespaces belong to a thread, so a short-lived one takes them on.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| join(scope.spawn(work)))
}
