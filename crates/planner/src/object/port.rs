use derive_more::Display;
use model::net::LinkName;
use ovsdb::Uuid;

/// A port of an Open vSwitch bridge, with one interface of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("port {name} of {bridge}")]
pub struct Port {
    pub bridge: LinkName,
    pub name: LinkName,
    /// The one VLAN that it carries, where 0 is the untagged one. With none it carries all.
    pub tag: Option<u16>,
    /// Whether Open vSwitch makes its link.
    pub internal: bool,
    /// Known once the database has shown it.
    pub row: Option<Uuid>,
}

impl Port {
    pub(super) fn satisfies(&self, desired: &Self) -> bool {
        Self { row: desired.row, ..*self } == *desired
    }
}
