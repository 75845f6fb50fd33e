//! Passes on a node that exists only in memory: exposures in, ordered changes out.

#![cfg(test)]

mod cases;
mod clouds;
mod evpn;
mod evpn_cases;
mod guest_filter;
mod model;
mod options;
mod ovn;
mod precedence;
mod properties;
#[path = "../../../model/tests/settings/mod.rs"]
mod settings;
