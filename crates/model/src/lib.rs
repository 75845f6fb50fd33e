//! The types that sources, the planner and the speaker share. Nothing here does I/O.

pub mod advertisement;
pub mod chassis;
pub mod control_plane;
pub mod evpn;
pub mod explain;
pub mod exposure;
pub mod filter;
pub mod inventory;
pub mod method;
pub mod name;
pub mod net;
pub mod problem;
pub mod provider_vlans;
pub mod settings;
