//! Reads and writes one bridge's flows with `ovs-ofctl`.

use std::{ffi::OsString, io, path::Path, process::Command, time::Duration};

use ipc::process;
use model::net::LinkName;
use planner::{object::Flow, vswitch::OpenFlow};

/// The loop waits for this, so a hung switch must not take long.
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Ofctl<'a> {
    pub bridge: LinkName,
    pub socket: &'a Path,
    pub version: OpenFlow,
}

impl Ofctl<'_> {
    pub fn dump(&self) -> io::Result<Vec<Flow>> {
        let command = self.command(&["--no-stats", "--no-names", "dump-flows"]);
        let output = process::run(command, "", TIMEOUT)?;
        Ok(output
            .lines()
            .filter_map(|line| Flow::parse(self.bridge, line))
            .filter(|it| it.table != Flow::LEARNING_TABLE)
            .collect())
    }

    /// Runs the commands as one transaction, where the bridge's OpenFlow version has those.
    pub fn write(&self, commands: &[String]) -> io::Result<()> {
        let bundle = (self.version >= OpenFlow::V13).then_some("--bundle");
        let words: Vec<_> = bundle.into_iter().chain(["--no-names", "add-flows"]).collect();
        let mut command = self.command(&words);
        command.arg("-");
        process::run(command, &commands.join("\n"), TIMEOUT).map(drop)
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut target = OsString::from("unix:");
        target.push(self.socket);
        let mut command = Command::new("ovs-ofctl");
        command.args(["-O", &self.version.name()]).args(words).arg(target);
        command
    }
}
