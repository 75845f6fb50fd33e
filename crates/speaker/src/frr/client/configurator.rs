//! Reads FRR's running configuration, and changes it with `vtysh`.

use std::{io, process::Command, time::Duration};

use ipc::process;
use model::problem::Problem;
use planner::routing::RoutingConfig;

use crate::frr::{
    client::{
        bgpd::Bgpd,
        vty::{CommandError, RUN_DIRECTORY, Vty},
    },
    config::{ConfigDiff, ConfigError, FrrState, RunningConfig, Script, compute_diff},
};

const TIMEOUT: Duration = Duration::from_secs(120);

/// How long a configuration that we have not seen must stand still before we add to it. The end of
/// our file would look to bgpd like the end of the operator's, and start sessions before their filters.
const SETTLE_DELAY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
pub enum Error {
    #[error("FRR cannot be reached: {0}")]
    #[strum(serialize = "frr_unreachable")]
    Unreachable(#[from] io::Error),
    #[error("FRR is loading its configuration")]
    #[strum(serialize = "frr_loading")]
    Loading,
    #[error("FRR did not take our configuration: {0}")]
    #[strum(serialize = "frr_config_rejected")]
    Refused(io::Error),
}

impl Error {
    pub fn to_problem(&self) -> Problem {
        Problem::new(self.into(), self)
    }
}

#[derive(Default)]
pub struct Configurator {
    pub bgpd: Bgpd,
    /// The running configuration at the last read.
    known: RunningConfig,
}

impl Configurator {
    /// Takes one step towards `routing`, and returns it. FRR is there when its script is empty.
    pub fn step(&mut self, routing: &RoutingConfig) -> Result<ConfigDiff, Error> {
        let known = std::mem::take(&mut self.known);
        let diff = self.read_diff(routing, compute_diff)?;
        if diff.script.is_empty() {
            return Ok(diff);
        }
        if self.known != known {
            std::thread::sleep(SETTLE_DELAY);
            if self.bgpd.call(Vty::running_config)? != self.known {
                self.known = RunningConfig::default();
                return Err(Error::Loading);
            }
        }
        let written = run_script(&self.known, &diff.script);
        // vtysh reports success for a daemon that it could not reach, so see for ourselves.
        if self.read_diff(routing, compute_diff)?.script == diff.script {
            return Err(Error::Refused(
                written.err().unwrap_or(io::Error::other("vtysh had no effect")),
            ));
        }
        Ok(diff)
    }

    pub fn read_diff(
        &mut self,
        routing: &RoutingConfig,
        compare: fn(&RoutingConfig, &FrrState) -> ConfigDiff,
    ) -> io::Result<ConfigDiff> {
        let mut running =
            FrrState { bgp: self.bgpd.call(Vty::running_config)?, ..FrrState::default() };
        let read_zebra = || {
            Vty::connect(if has_mgmtd(&running.bgp) { "mgmtd" } else { "zebra" })?.running_config()
        };
        let sends_advertisements =
            routing.ra_prefixes.iter().flatten().any(|(_, it)| !it.is_empty());
        if routing.evpn.is_some() || sends_advertisements {
            running.zebra = read_zebra()?;
        } else if routing.ra_prefixes.is_some() {
            // It could only have lines to remove, so a failure must not delay bgpd's.
            running.zebra = read_zebra().unwrap_or_default();
        }
        let mut diff = compare(routing, &running);
        if diff.errors.contains(&ConfigError::NoRouterId) {
            running.router_id = self.bgpd.call(Vty::router_id)?;
            diff = compare(routing, &running);
        }
        self.known = running.bgp;
        Ok(diff)
    }
}

/// From FRR 10, mgmtd holds zebra's configuration.
fn has_mgmtd(bgp: &RunningConfig) -> bool {
    bgp.version().is_none_or(|(major, _)| major >= 10)
}

fn run_vtysh(script: &Script) -> io::Result<()> {
    let mut vtysh = Command::new("vtysh");
    vtysh.args(["--vty_socket", RUN_DIRECTORY, "-f", "/proc/self/fd/0"]);
    process::run(vtysh, &script.to_string(), TIMEOUT).map(drop)
}

/// A newer vtysh, such as the image's, cannot configure these releases. Like vtysh, this goes on
/// after a rejected command, and returns the first error.
fn send_to_daemons(script: &Script) -> io::Result<()> {
    let mut result = Ok(());
    for (daemon, script) in script.split_by_daemon().into_iter().filter(|(_, it)| !it.is_empty()) {
        let mut vty = Vty::connect(daemon)?;
        vty.command("configure terminal")?;
        for line in script.to_string().lines().chain(["end"]) {
            match vty.command(line.trim()) {
                Err(error) if CommandError::from_io_error(&error).is_none() => return Err(error),
                reply => result = result.and(reply.map(drop)),
            }
        }
    }
    result
}

pub fn run_script(bgp: &RunningConfig, script: &Script) -> io::Result<()> {
    if has_mgmtd(bgp) { run_vtysh(script) } else { send_to_daemons(script) }
}
