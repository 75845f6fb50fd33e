//! A localnet port, in the same form for every driver.

use std::sync::Arc;

use model::{exposure::NetworkAttributes, name::Name};
use ovsdb::Uuid;

use crate::{neutron::annotation::Annotation, store::Key};

pub struct Localnet<'a> {
    pub name: &'a Name,
    pub row: Uuid,
    /// Its switch or datapath.
    pub network: Key,
    pub network_name: Arc<str>,
    /// If the switch is a segment of a routed network, the name of that network.
    pub segment_of: Vec<Key>,
    pub annotation: &'a Annotation,
    pub physnet: &'a str,
    pub attributes: NetworkAttributes,
    pub tag: Option<i64>,
}

impl Localnet<'_> {
    /// Returns the keys of its switch's name and, for a segment, of its routed network's.
    pub fn list_names(&self) -> Vec<Key> {
        [&self.segment_of[..], &[Key::text(&self.network_name)]].concat()
    }
}
