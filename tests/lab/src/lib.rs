//! A routed cloud in network namespaces, with real OVN, Open vSwitch and FRR.
//!
//! ```text
//! client --- leaf (FRR; OVN's databases and northd) --- cmp1, cmp2, ... --- guests
//! ```
//!
//! [`runner`] starts a program inside the lab's root and kernel. Everything else is for that
//! program: [`Lab`] brings up the fabric, and [`Cloud`] plays Neutron and Nova on it.

mod agent;
mod central;
mod client;
pub mod cloud;
mod cluster;
pub mod command;
mod command_output;
mod database;
mod fabric;
mod frr;
mod host;
mod leaf;
mod local_ovn;
pub mod manual;
mod node;
mod outage;
mod process;
pub mod runner;
mod state;
mod traffic;
mod vtep;
mod wait;

pub use agent::{Agent, Driver, Layout};
pub use central::Central;
pub use client::{Client, ECHO_PORT, Pings};
pub use cloud::Cloud;
pub use cluster::{Cluster, Server};
pub use command_output::CommandOutput;
pub use database::{Database, ovsdb_map};
pub use fabric::{Lab, Options};
pub use frr::Frr;
pub use host::Host;
pub use leaf::{Leaf, Routes, Withdrawals};
pub use local_ovn::LocalOvn;
pub use nix::sys::signal::Signal;
pub use node::Node;
pub use process::{Process, log_tails};
pub use state::NodeState;
pub use traffic::Traffic;
pub use vtep::Vtep;
pub use wait::{in_parallel, raise_default_timeout, wait_until, wait_until_with_timeout};
