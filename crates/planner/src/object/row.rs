//! Rows of the node-local OVN's Northbound database.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use ovsdb::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RowKind {
    Bfd,
    Router,
    RouterPort,
    GatewayChassis,
    Policy,
    StaticRoute,
    Switch,
    SwitchPort,
    MacBinding,
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Text,
    Integer,
    Boolean,
    Texts,
    /// Each entry is kept as `key=value`.
    Map,
    /// A reference to a BFD row, which is kept as that row's name.
    Session,
    Sessions,
    /// References to the rows that live only as long as this one.
    Children,
}

impl ColumnType {
    pub fn of(column: &str) -> Self {
        match column {
            "priority" | "tag_request" => Self::Integer,
            "override_dynamic_mac" => Self::Boolean,
            "networks" | "addresses" | "nexthops" => Self::Texts,
            "options" | "external_ids" => Self::Map,
            "bfd" => Self::Session,
            "bfd_sessions" => Self::Sessions,
            "ports" | "policies" | "static_routes" | "gateway_chassis" => Self::Children,
            _ => Self::Text,
        }
    }
}

impl RowKind {
    pub const ALL: [Self; 9] = [
        Self::Bfd,
        Self::Router,
        Self::RouterPort,
        Self::GatewayChassis,
        Self::Policy,
        Self::StaticRoute,
        Self::Switch,
        Self::SwitchPort,
        Self::MacBinding,
    ];

    pub const fn table(self) -> ovsdb::Table {
        let (name, columns): (_, &[_]) = match self {
            Self::Bfd => ("BFD", &["logical_port", "dst_ip", "status"]),
            Self::Router => ("Logical_Router", &["name", "ports", "policies", "static_routes"]),
            Self::RouterPort => {
                ("Logical_Router_Port", &["name", "mac", "networks", "gateway_chassis"])
            }
            Self::GatewayChassis => ("Gateway_Chassis", &["name", "chassis_name", "priority"]),
            Self::Policy => (
                "Logical_Router_Policy",
                &["priority", "match", "action", "nexthop", "nexthops", "bfd_sessions"],
            ),
            Self::StaticRoute => (
                "Logical_Router_Static_Route",
                &["policy", "ip_prefix", "nexthop", "output_port", "bfd"],
            ),
            Self::Switch => ("Logical_Switch", &["name", "ports"]),
            Self::SwitchPort => {
                ("Logical_Switch_Port", &["name", "type", "addresses", "options", "tag_request"])
            }
            Self::MacBinding => {
                ("Static_MAC_Binding", &["logical_port", "ip", "mac", "override_dynamic_mac"])
            }
        };
        ovsdb::Table { name, columns }
    }

    /// The kind of row that lists rows of this kind, and the column in which it does.
    pub fn parent(self) -> Option<(Self, &'static str)> {
        match self {
            Self::RouterPort => Some((Self::Router, "ports")),
            Self::Policy => Some((Self::Router, "policies")),
            Self::StaticRoute => Some((Self::Router, "static_routes")),
            Self::GatewayChassis => Some((Self::RouterPort, "gateway_chassis")),
            Self::SwitchPort => Some((Self::Switch, "ports")),
            Self::Bfd | Self::Router | Self::Switch | Self::MacBinding => None,
        }
    }

    /// The columns that tell one row from another.
    fn identity(self) -> &'static [&'static str] {
        match self {
            Self::Bfd => &["logical_port", "dst_ip"],
            Self::Policy => &["priority", "match"],
            Self::StaticRoute => &["ip_prefix", "nexthop", "policy"],
            Self::MacBinding => &["logical_port", "ip"],
            _ => &["name"],
        }
    }
}

/// A column's values as text. One that holds its default has none.
pub type Columns = BTreeMap<&'static str, BTreeSet<String>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub kind: RowKind,
    /// The values that identify it, joined by spaces.
    pub name: String,
    pub parent: Option<String>,
    /// A desired row has those that we care about, and an observed one all that the schema has.
    pub columns: Columns,
    /// Only on an observed row.
    pub uuid: Option<Uuid>,
    pub ours: bool,
}

impl Row {
    pub fn new(kind: RowKind, parent: Option<&str>, columns: Columns) -> Self {
        let values = kind.identity().iter().filter_map(|column| columns.get(column)).flatten();
        let name = values.map(String::as_str).collect::<Vec<_>>().join(" ");
        Self { kind, name, parent: parent.map(str::to_owned), columns, uuid: None, ours: true }
    }

    pub fn has(&self, column: &str, value: &str) -> bool {
        self.columns.get(column).is_some_and(|values| values.contains(value))
    }

    pub fn satisfies(&self, desired: &Self) -> bool {
        let holds = |(column, expected): (&&str, &BTreeSet<String>)| match self.columns.get(column)
        {
            Some(held) if ColumnType::of(column) == ColumnType::Map => held.is_superset(expected),
            Some(held) => held == expected,
            None => true,
        };
        self.parent == desired.parent && desired.columns.iter().all(holds)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} in the local OVN", self.kind.table().name, self.name)
    }
}
