//! The command line. Its help texts are also the man page.

use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand};

/// Announces over BGP the addresses of an OVN cloud that are reached through this node.
///
/// Without a command it runs as the daemon. SIGHUP reloads the configuration, and SIGTERM stops it
/// and withdraws nothing.
#[derive(Parser)]
#[command(name = "ovn-bgp-agent", version, after_long_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print the command's answer as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub config: config::Args,
}

const EXIT_CODES: &str = "\
A command exits with:
  0  all is well
  1  it could not answer
  2  the command line is wrong
  3  it answered, and something is not as it should be, or would change
  4  it needs the daemon, and none is running";

#[derive(Subcommand)]
pub enum Command {
    /// Show the running daemon's connections, FRR's peers, each exposed address, and what is failing
    Status(Status),
    /// Follow an address or a port from OVN's row to FRR's peers, or say why it is not here
    Explain(Explain),
    /// Show what the agent would change on this node, and change nothing
    Plan(Plan),
    /// Check the configuration and the node, and name a remedy for each finding
    Check,
    /// List which chassis should announce each address of the cloud, and compare that with routers' tables
    Audit(Audit),
    /// Print the lines that frr.conf needs, so that a reload or a restart of FRR withdraws nothing
    RoutingConfig,
    /// Have Neutron move the gateways away, and wait until the node can be rebooted
    Drain(Drain),
    /// Return a drained node to gateway service
    Undrain,
    /// Withdraw and remove everything that the agent owns on this node
    Cleanup(Cleanup),
}

#[derive(Args)]
pub struct Status {
    /// Go on, and print each change
    #[arg(long, conflicts_with = "wait_empty")]
    pub watch: bool,
    /// Return once no guest runs here, nothing is exposed, and FRR holds none of the agent's prefixes
    #[arg(long)]
    pub wait_empty: bool,
    /// Give up waiting after this long
    #[arg(long, value_name = "SECONDS", requires = "wait_empty")]
    pub timeout: Option<u32>,
}

#[derive(Args)]
pub struct Drain {
    /// Give up waiting after this long; the node stays drained
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u32>,
}

#[derive(Args)]
pub struct Explain {
    /// An IP address, or the id of a Neutron port
    #[arg(value_name = "ADDRESS|PORT")]
    pub subject: String,
    /// Answer from this `ovsdb-client backup` of OVN's database, for the whole cloud; needs no daemon
    #[arg(long, value_name = "FILE")]
    pub backup: Vec<PathBuf>,
    /// Answer only for the chassis with this system-id or host name
    #[arg(long, value_name = "NAME", requires = "backup")]
    pub chassis: Option<String>,
}

#[derive(Args)]
pub struct Audit {
    /// Read this `ovsdb-client backup` instead of the live database; repeat it to add the Southbound one
    #[arg(long, value_name = "FILE")]
    pub backup: Vec<PathBuf>,
    /// Compare with a router's table: FRR's `show bgp ... json`, or an MRT dump; may be repeated
    #[arg(long, value_name = "FILE")]
    pub routes: Vec<PathBuf>,
    /// A next hop or peer address of a chassis, besides its tunnel address; may be repeated
    #[arg(long, value_name = "CHASSIS=ADDRESS", requires = "routes", value_parser = parse_next_hop)]
    pub next_hop: Vec<(String, std::net::IpAddr)>,
    /// Print the counts in Prometheus's text format
    #[arg(long)]
    pub prometheus: bool,
}

#[derive(Args)]
pub struct Plan {
    /// Plan for an empty node from this `ovsdb-client backup` of OVN's database; needs no root
    #[arg(long, value_name = "FILE", requires = "chassis")]
    pub backup: Option<PathBuf>,
    /// That node's system-id
    #[arg(long, value_name = "NAME", requires = "backup")]
    pub chassis: Option<String>,
    /// Its host name, if that differs
    #[arg(long, value_name = "NAME", requires = "backup")]
    pub hostname: Option<String>,
    /// Its ovn-bridge-mappings [default: a bridge for each physical network that it needs]
    #[arg(long, value_name = "PHYSNET:BRIDGE,...", requires = "backup")]
    pub bridge_mappings: Option<String>,
}

#[derive(Args)]
pub struct Cleanup {
    /// Do not ask first; with --json, only this removes anything
    #[arg(long, short)]
    pub yes: bool,
}

fn parse_next_hop(text: &str) -> Result<(String, std::net::IpAddr), String> {
    let (chassis, address) = text.split_once('=').ok_or("expected CHASSIS=ADDRESS")?;
    Ok((
        chassis.to_owned(),
        address.parse().map_err(|_| format!("{address:?} is not an IP address"))?,
    ))
}

/// For the man page and the shells' completions.
pub fn definition() -> clap::Command {
    Cli::command()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::definition().debug_assert();
    }
}
