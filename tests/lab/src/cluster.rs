//! The Northbound database as a RAFT cluster of three, and a relay in front of it.

use std::fs;
use std::ops::Deref;

use anyhow::{Context, Result, ensure};

use crate::central::NB_PORT;
use crate::{Host, Lab, Process, in_parallel, wait_until};

const NAME: &str = "OVN_Northbound";
const RAFT_PORT: u16 = 6643;
/// Every server's link to the leaf is in it.
const NETWORK: &str = "198.19.8.0/24";
/// Where the standalone server, which the cluster replaces, has its file and its socket.
const STANDALONE: &str = "/run/ovn/ovnnb_db";
const BACKUP: &str = "/tmp/northbound.backup";

pub struct Cluster {
    pub members: Vec<Server>,
    election_ms: u32,
}

/// An ovsdb-server on a host of its own, behind the leaf.
pub struct Server {
    pub process: Process,
    pub address: String,
    /// In `/tmp`, so that its sockets can be used from any host.
    stem: String,
    leaf: Host,
    host: Host,
}

impl Cluster {
    /// Moves the database of a light lab into a cluster. The cloud writes through the first member.
    pub fn take_over(lab: &Lab, election_ms: u32) -> Result<Self> {
        lab.central.nb.server.stop()?;
        lab.leaf.enter(|| Ok(fs::copy(format!("{STANDALONE}.db"), BACKUP)?))?;
        let members = in_parallel(1..=3, |number| Server::new(&lab.leaf, number, None))?;
        let cluster = Self { members, election_ms };
        cluster.recreate(BACKUP)?;
        cluster.members[0].take_writes()?;
        Ok(cluster)
    }

    /// Kills the members and makes a new cluster of them, from a schema or a standalone file.
    pub fn recreate(&self, contents: &str) -> Result<()> {
        for member in self.members.iter().filter(|member| member.process.is_running()) {
            member.process.kill()?;
            fs::remove_file(member.file())?;
        }
        let (first, others) = self.members.split_first().context("no members")?;
        let (timer, seed) = (format!("--election-timer={}", self.election_ms), first.raft());
        first.run(&["ovsdb-tool", &timer, "create-cluster", &first.file(), contents, &seed])?;
        first.process.start()?;
        for member in others {
            member.run(&[
                "ovsdb-tool",
                "join-cluster",
                &member.file(),
                NAME,
                &member.raft(),
                &seed,
            ])?;
            member.process.start()?;
        }
        self.roles().map(drop)
    }

    /// Starts a relay of all the members.
    pub fn relay(&self) -> Result<Server> {
        let source = format!("relay:{NAME}:{}", self.remotes());
        let relay = Server::new(&self.members[0].leaf, 4, Some(source))?;
        relay.process.start()?;
        Ok(relay)
    }

    pub fn remotes(&self) -> String {
        self.members.iter().map(Server::remote).collect::<Vec<_>>().join(",")
    }

    /// Waits until all members have the same log, and returns the leader and then the followers.
    pub fn roles(&self) -> Result<[&Server; 3]> {
        wait_until(|| {
            let (mut members, mut log_ends) = (Vec::new(), Vec::new());
            for member in &self.members {
                let status = member.control(&["cluster/status", NAME])?;
                let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
                let settled = field("Status: ") == Some("cluster member")
                    && field("Leader: ") != Some("unknown");
                ensure!(settled, "{} is not settled:\n{status}", member.name);
                log_ends.push(
                    field("Log: ").and_then(|log| log.split(' ').next_back()).map(String::from),
                );
                members.push((field("Role: ") != Some("leader"), member));
            }
            members.sort_by_key(|&(follows, _)| follows);
            ensure!(log_ends.iter().all(|end| *end == log_ends[0]), "logs differ: {log_ends:?}");
            ensure!(!members[0].0 && members[1].0, "there is no single leader");
            Ok([0, 1, 2].map(|at| members[at].1))
        })
    }

    /// It can be lowered freely, but at most doubled.
    pub fn set_election_timer(&self, ms: u32) -> Result<()> {
        let [leader, ..] = self.roles()?;
        leader.control(&["cluster/change-election-timer", NAME, &ms.to_string()]).map(drop)
    }
}

impl Server {
    /// Serves `source`, or else its own file.
    fn new(leaf: &Host, number: u8, source: Option<String>) -> Result<Self> {
        let host = Host::new(&format!("db{number}"))?;
        let [gateway, address] = [1, 2].map(|last| format!("198.19.8.{}", 4 * number + last));
        let (name, stem) = (&host.name, format!("/tmp/{}", host.name));
        leaf.cable(name, &host, "eth0")?;
        leaf.ip(&format!("address add {gateway}/30 dev {name}"))?;
        host.ip(&format!(
            "link set lo up
            link set eth0 up
            address add {address}/30 dev eth0
            route add default via {gateway}"
        ))?;
        let source = source.unwrap_or(format!("{stem}.db"));
        let command = format!(
            "ovsdb-server --unixctl={stem}.ctl --remote=punix:{stem}.sock \
             --remote=ptcp:{NB_PORT}:{address} {source}"
        );
        let process = Process::new(&host, "ovsdb-server", command.split(' '))
            .ready_at(&format!("{stem}.sock"));
        Ok(Self { process, address, stem, leaf: leaf.clone(), host })
    }

    /// Where the nodes reach it.
    pub fn remote(&self) -> String {
        format!("tcp:{}:{NB_PORT}", self.address)
    }

    /// Where any host reaches it, whatever the state of the network.
    pub fn local_remote(&self) -> String {
        format!("unix:{}.sock", self.stem)
    }

    pub fn file(&self) -> String {
        format!("{}.db", self.stem)
    }

    fn raft(&self) -> String {
        format!("tcp:{}:{RAFT_PORT}", self.address)
    }

    /// Runs an `ovs-appctl` command.
    pub fn control(&self, command: &[&str]) -> Result<String> {
        self.run(&[&["ovs-appctl", "-t", &format!("{}.ctl", self.stem)], command].concat())
    }

    /// From now on the cloud, and `lab.central.nb`, write through this server.
    pub fn take_writes(&self) -> Result<()> {
        let (socket, usual) = (format!("{}.sock", self.stem), format!("{STANDALONE}.sock"));
        self.leaf.run(&["ln", "-sf", &socket, &usual]).map(drop)
    }

    /// Drops all packets between it and the other servers. The nodes still reach it.
    pub fn isolate(&self) -> Result<()> {
        self.partition("add")
    }

    pub fn rejoin(&self) -> Result<()> {
        self.partition("delete")
    }

    fn partition(&self, verb: &str) -> Result<()> {
        let address = &self.address;
        self.leaf.ip(&format!(
            "rule {verb} from {address} to {NETWORK} blackhole
            rule {verb} from {NETWORK} to {address} blackhole"
        ))?;
        Ok(())
    }
}

impl Deref for Server {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}
