//! Talks to FRR's daemons.

pub mod advertised;
pub mod bgpd;
pub mod configurator;
pub mod peers;
pub mod table;
pub mod vty;
pub mod vtysh_watch;
pub mod zebra;
