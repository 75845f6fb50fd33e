//! Builds this node's [`Chassis`] from Open vSwitch and the kernel.

use std::sync::Arc;

use model::{
    chassis::{Chassis, Protected},
    control_plane::ControlPlane,
};

use crate::{ownership::Ownership, vswitch::Vswitch};

/// `None` without a `system-id`. `host` is the system's name.
pub fn build_chassis(
    vswitch: &Vswitch,
    host: &str,
    control_plane: &ControlPlane,
    ownership: &Ownership,
) -> Option<Chassis> {
    Some(Chassis {
        id: vswitch.system_id.clone()?,
        hostname: vswitch.hostname.as_deref().unwrap_or(host).to_owned(),
        mappings: vswitch.mappings.clone(),
        protected: Protected {
            own: ownership.own_addresses().to_vec(),
            peers: (vswitch.tunnel_ends.iter().chain(&control_plane.database_addresses).copied())
                .chain(control_plane.list_bgp_peers())
                .collect(),
            gateways: ownership.get_gateways().clone(),
        },
        tunnels: Arc::clone(&vswitch.tunnels),
        ..Chassis::default()
    })
}
