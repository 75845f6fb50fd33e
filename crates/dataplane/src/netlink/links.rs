//! Netlink names links by index, and the planner by name.

use std::io;

use hashbrown::HashMap;
use model::net::LinkName;

#[derive(Default)]
pub struct LinkIndexes {
    names: HashMap<u32, LinkName>,
    indexes: HashMap<LinkName, u32>,
}

impl LinkIndexes {
    pub fn insert(&mut self, index: u32, name: LinkName) {
        self.remove(index);
        self.names.insert(index, name);
        self.indexes.insert(name, index);
    }

    pub fn remove(&mut self, index: u32) {
        if let Some(name) = self.names.remove(&index) {
            self.indexes.remove(&name);
        }
    }

    pub fn known_name(&self, index: u32) -> Option<LinkName> {
        self.names.get(&index).copied()
    }

    /// A link whose name we could never write is not ours, but its addresses are still the
    /// node's. It goes by its number.
    pub fn name(&self, index: u32) -> io::Result<LinkName> {
        let by_number = || format!("_link{index}").parse().map_err(io::Error::other);
        self.known_name(index).map_or_else(by_number, Ok)
    }

    pub fn index(&self, name: LinkName) -> io::Result<u32> {
        let missing =
            || io::Error::new(io::ErrorKind::NotFound, format!("there is no link {name}"));
        self.indexes.get(&name).copied().ok_or_else(missing)
    }
}
