//! From the candidates that a driver finds to conflict-free exposures.

pub mod builder;
pub mod cache;
pub mod candidate;
pub mod explain;
pub mod localnet;
pub mod protection;
pub mod providers;
pub mod sorted_entries;
pub mod tenants;
pub mod vlans;
