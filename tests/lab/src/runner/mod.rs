//! Runs a program in the lab's root, cut off from the machine's network and processes.
//!
//! The machine's own kernel is used if it has what the lab needs, and otherwise a User-Mode Linux
//! guest. Either way everything lives in one process namespace, which dies with its caller.

mod cache;
mod kernel;
mod root;
mod stage;

use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::command::Run;
pub use cache::{FIRST_RELEASE, build_first_release, install_packages, promtool};
pub use root::{PYTHON_PATH, Stack};
pub use stage::serve_stage;
pub(crate) use stage::{ensure_inside, job_here, mount_fresh};

/// Where [`Job::share`] puts things. It is on the lab's `PATH`.
pub const SHARED: &str = "/mnt/shared";

const KERNEL_PROBE: &str = "ip link add a type dummy; ip link add b type vrf table 1
    ip link add c link a type vlan id 1; ip link add d type geneve external; ovs-dpctl add-dp e";
const COMPACT_PROBE: &str = "ip tuntap add a mode tap; ip link add type veth; ip rule; ip -6 rule";

/// A command to run in the lab, and what it may see of the machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    command: Vec<String>,
    shared: Vec<(PathBuf, String)>,
    limit: Option<Duration>,
    guest_memory_gib: u32,
    pub(crate) userspace_datapath: bool,
}

impl Job {
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self {
            command,
            shared: Vec::new(),
            limit: None,
            guest_memory_gib: 3,
            userspace_datapath: false,
        }
    }

    /// Makes a file or directory of the machine appear under this name in [`SHARED`].
    pub fn share(mut self, path: impl AsRef<Path>, name: &str) -> Self {
        self.shared.push((path.as_ref().to_owned(), name.to_owned()));
        self
    }

    /// Ends the job, as a failure, if it takes longer.
    pub fn limit(self, limit: Duration) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// The most that a guest kernel may use; it takes only what it touches.
    pub fn guest_memory_gib(self, guest_memory_gib: u32) -> Self {
        Self { guest_memory_gib, ..self }
    }

    /// Has the nodes' Open vSwitch forward in userspace, which needs no kernel module.
    pub fn userspace_datapath(self, userspace_datapath: bool) -> Self {
        Self { userspace_datapath, ..self }
    }
}

/// A root file system and a kernel to run jobs on, any number at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runner {
    root: PathBuf,
    guest_kernel: Option<PathBuf>,
}

impl Runner {
    /// Builds whatever is not cached yet. The program must call [`serve_stage`] first in `main`.
    pub fn new() -> Result<Self> {
        let mut runner = Self::on_host_kernel()?;
        if !runner.passes(KERNEL_PROBE)? {
            runner.guest_kernel = Some(kernel::kernel(&runner.root)?);
        }
        Ok(runner)
    }

    /// For the compact layout on a [userspace datapath](Job::userspace_datapath), without VLANs.
    /// Nearly any machine's kernel will do.
    pub fn for_compact_layout() -> Result<Self> {
        let runner = Self::on_host_kernel()?;
        if runner.passes(COMPACT_PROBE)? { Ok(runner) } else { Self::new() }
    }

    fn passes(&self, probe: &str) -> Result<bool> {
        let mut trial = self.command(&Job::new(["true"]))?;
        trial.read().context("this machine does not allow the namespaces and mounts of the lab")?;
        Ok(self.command(&Job::new(["sh", "-ec", probe]))?.read().is_ok())
    }

    /// Uses the machine's kernel, whatever it lacks.
    pub fn on_host_kernel() -> Result<Self> {
        ensure!(
            geteuid().is_root(),
            "the lab needs root, to create namespaces, mounts and network links (it changes none \
             of this machine's own). Try: sudo -E env \"PATH=$PATH\" cargo xtask ..."
        );
        Ok(Self { root: Stack::Current.root()?, guest_kernel: None })
    }

    /// The same kernel under another root.
    pub fn with_stack(self, stack: Stack) -> Result<Self> {
        Ok(Self { root: stack.root()?, ..self })
    }

    /// Which kernel jobs run on, in words.
    pub fn kernel(&self) -> &'static str {
        match self.guest_kernel {
            Some(_) => "a User-Mode Linux guest",
            None => "this machine's kernel",
        }
    }

    /// The command that runs the job and ends with its exit code. The job is killed when the
    /// thread that spawned it ends. It has no input unless the caller gives it the terminal's.
    pub fn command(&self, job: &Job) -> Result<Command> {
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig", "KILL", "unshare", "--kill-child"])
            .args(["--mount", "--net", "--pid", "--uts", "--ipc"])
            // Unlike its path, this outlives a rebuild of the program.
            .arg(format!("/proc/{}/exe", process::id()))
            .args([stage::ISOLATED, &serde_json::to_string(&(self, job))?])
            .stdin(Stdio::null());
        Ok(command)
    }
}
