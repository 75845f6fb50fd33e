//! The EVPN methods. They share the links of a VNI, and differ in how OVN is joined to those.

mod pairs;
mod providers;
mod routers;
mod tunnels;

pub use self::{
    pairs::list_provider_veths, providers::add_objects as add_provider_objects,
    routers::add_objects as add_router_objects,
};
