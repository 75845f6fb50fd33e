//! The rows that Neutron writes, and the drivers that read them.

pub mod annotation;
pub mod attachment;
mod election;
pub mod northbound;
pub mod router_advertisements;
pub mod rows;
pub mod southbound;
pub mod values;
