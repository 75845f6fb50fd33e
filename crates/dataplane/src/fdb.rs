//! The static entries of Open vSwitch bridges for their own links, through `ovs-appctl`.

use std::{fs, io, path::PathBuf, process::Command, time::Duration};

use ipc::process;
use model::net::LinkName;
use planner::object::{Change, FdbEntry, Object};

const TIMEOUT: Duration = Duration::from_secs(3);

pub struct BridgeFdb {
    /// Where ovs-vswitchd may keep its sockets, the likeliest first.
    pub run_directories: Vec<PathBuf>,
}

impl BridgeFdb {
    pub fn dump(&self, link: LinkName) -> io::Result<Vec<FdbEntry>> {
        let table = self.appctl(&["fdb/show", link.as_str()])?;
        let entry = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["LOCAL", "0", mac, "static"] => Some(FdbEntry { link, mac: mac.parse().ok()? }),
            _ => None,
        };
        Ok(table.lines().filter_map(entry).collect())
    }

    pub fn apply(&self, change: &Change) -> io::Result<()> {
        let Object::FdbEntry(FdbEntry { link, mac }) = change.object() else {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "this is not a forwarding entry",
            ));
        };
        let (bridge, mac) = (link.as_str(), mac.to_string());
        match change {
            Change::Remove(_) => self.appctl(&["fdb/del", bridge, "0", &mac]).map(drop),
            _ => self.appctl(&["fdb/add", bridge, bridge, "0", &mac]).map(drop),
        }
    }

    /// It is given the socket, which it cannot find by itself from another process namespace.
    fn appctl(&self, words: &[&str]) -> io::Result<String> {
        let socket = self.run_directories.iter().find_map(|run| {
            let pid: u32 =
                fs::read_to_string(run.join("ovs-vswitchd.pid")).ok()?.trim().parse().ok()?;
            Some(run.join(format!("ovs-vswitchd.{pid}.ctl")))
        });
        let mut command = Command::new("ovs-appctl");
        command
            .arg("--target")
            .arg(socket.ok_or(io::Error::other("there is no ovs-vswitchd.pid"))?)
            .args(words);
        process::run(command, "", TIMEOUT)
    }
}
