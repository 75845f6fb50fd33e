//! FRR on one host.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use nix::unistd::{User, chown};

use crate::runner::Stack;
use crate::wait::get_default_timeout;
use crate::{Host, Process, in_parallel};

pub struct Frr {
    pub mgmtd: Process,
    pub zebra: Process,
    pub bgpd: Process,
    host: Host,
}

impl Frr {
    /// The operator's configuration, which every start loads.
    pub const CONFIG: &str = "/etc/frr/frr.conf";

    /// Writes the configuration, and starts nothing.
    pub fn new(host: &Host, config: &str) -> Result<Self> {
        host.write(Self::CONFIG, config)?;
        host.write("/etc/frr/vtysh.conf", "")?;
        let user = User::from_name("frr")?.context("there is no user frr")?;
        host.enter(|| {
            fs::create_dir("/run/frr")?;
            Ok(chown("/run/frr", Some(user.uid), Some(user.gid))?)
        })?;
        let daemon = |name: &str, flags: &str| {
            let command =
                format!("/usr/lib/frr/{name} --vty_port 0 --log stdout --log-level debug{flags}");
            Process::new(host, name, command.split(' ')).ready_at(&format!("/run/frr/{name}.vty"))
        };
        Ok(Self {
            mgmtd: daemon("mgmtd", ""),
            // As FRR's own `daemons` file has it. With less, a burst of routes is partly lost.
            zebra: daemon("zebra", " -s 90000000"),
            bgpd: daemon("bgpd", ""),
            host: host.clone(),
        })
    }

    /// Starts the daemons that are not running, and loads the configuration.
    pub fn start(&self) -> Result<()> {
        self.daemons().filter(|daemon| !daemon.is_running()).try_for_each(Process::start)?;
        // Older releases never fork, and lack the flag.
        let serially = (Stack::here() == Stack::Current).then_some("--no-fork");
        self.host.run(&Vec::from_iter(["vtysh", "--boot"].into_iter().chain(serially)))?;
        Ok(())
    }

    pub fn stop(&self) -> Result<()> {
        in_parallel(self.daemons(), Process::stop)?;
        Ok(())
    }

    pub fn restart(&self) -> Result<()> {
        self.stop()?;
        self.start()
    }

    /// Does what `systemctl reload frr` does. That cannot remove the block of a link that exists, and
    /// reports a failure after it has done all the rest.
    pub fn reload(&self) -> Result<()> {
        self.host.write("/etc/frr/vtysh.conf", "service integrated-vtysh-config\n")?;
        self.host.sh(&format!(
            "mkdir -p /var/log/frr
            /usr/lib/frr/frr-reload.py --reload {} >/run/reload.log 2>&1 ||
              grep -q 'only inactive interfaces' /run/reload.log || {{ cat /run/reload.log >&2; false; }}",
            Self::CONFIG
        ))?;
        Ok(())
    }

    /// Runs commands, one a line, and returns their output.
    pub fn vtysh(&self, commands: &str) -> Result<String> {
        self.host.run(&["vtysh", "-c", commands])
    }

    /// Asks bgpd one `show` command on its socket: cheap enough to poll, which vtysh is not.
    pub fn show_bgp(&self, what: &str) -> Result<String> {
        let mut socket = self.host.enter(|| Ok(UnixStream::connect("/run/frr/bgpd.vty")?))?;
        socket.set_read_timeout(Some(get_default_timeout()))?;
        socket.write_all(format!("show bgp {what}\0").as_bytes())?;
        let mut answer = Vec::new();
        BufReader::new(socket).read_until(0, &mut answer)?;
        answer.pop();
        Ok(String::from_utf8(answer)?)
    }

    pub fn running_config(&self) -> Result<String> {
        self.vtysh("show running-config")
    }

    fn daemons(&self) -> impl Iterator<Item = &Process> {
        let mgmtd = (Stack::here() == Stack::Current).then_some(&self.mgmtd);
        mgmtd.into_iter().chain([&self.zebra, &self.bgpd])
    }
}
