//! What a port says about the network and the subnets that it is on.

use ipnet::IpNet;
use model::{
    filter::{Filter, FilterDenial, UnmatchedEntry},
    net::Family,
};
use ovsdb::patch;

use crate::store::{IndexEntries, Interner, Key, KeySet, Row, Shared, Table};

/// A position in the [`KeySet`].
#[derive(Clone, Copy)]
pub enum Fact {
    Scope4,
    Scope6,
    NetworkName,
    /// Set where Neutron gives each segment of a routed network a switch of its own.
    Segment,
    Dhcp4,
    Dhcp6,
}

/// The ports of a network nearly all say the same, so they share one copy.
#[derive(Clone, Default, PartialEq)]
pub struct Attachment(Option<Shared<KeySet>>);

impl Attachment {
    fn get(&self, fact: Fact) -> Option<Key> {
        self.0.as_ref()?[fact as usize]
    }

    fn edit(&mut self, interner: &mut Interner, edit: impl FnOnce(&mut KeySet)) {
        let old = self.0.as_deref().copied().unwrap_or_default();
        let mut new = old;
        edit(&mut new);
        if new != old {
            self.0 = (new != KeySet::default()).then(|| interner.intern_keys(new));
        }
    }

    pub fn set(&mut self, fact: Fact, value: Option<Key>, interner: &mut Interner) {
        self.edit(interner, |facts| facts[fact as usize] = value);
    }

    /// Applies the listed entries of `external_ids`.
    pub fn update<'a>(
        &mut self,
        entries: impl Iterator<Item = (&'a str, &'a str)>,
        interner: &mut Interner,
    ) {
        self.edit(interner, |facts| {
            for (key, listed) in entries {
                let fact = match key {
                    "neutron:subnet_pool_addr_scope4" => Fact::Scope4,
                    "neutron:subnet_pool_addr_scope6" => Fact::Scope6,
                    "neutron:network_name" => Fact::NetworkName,
                    "neutron:port_segment_id" => Fact::Segment,
                    _ => continue,
                };
                patch::text(&mut facts[fact as usize], listed, Key::text);
            }
        });
    }

    /// The address scope of its subnets in the family of `cidr`.
    pub fn scope(&self, cidr: IpNet) -> Option<Key> {
        self.get(match Family::of(cidr.addr()) {
            Family::V4 => Fact::Scope4,
            Family::V6 => Fact::Scope6,
        })
    }

    pub fn network_name(&self) -> Option<Key> {
        self.get(Fact::NetworkName)
    }

    /// Indexes the routed network and the DHCP rows of `switch`, which only its ports name.
    pub fn add_index_entries(&self, switch: Key, index_entries: &mut IndexEntries) {
        if let Some(name) = self.get(Fact::Segment).and(self.network_name()) {
            index_entries.references.push((networks_of_segment(switch), name));
            index_network_name(name, index_entries);
        }
        for row in [Fact::Dhcp4, Fact::Dhcp6].into_iter().filter_map(|fact| self.get(fact)) {
            index_entries.references.push((dhcp_rows(switch), row));
        }
    }
}

/// Returns the index key for the name of the routed network that contains the segment `switch`.
pub fn networks_of_segment(switch: Key) -> Key {
    Key::of(("networks of segment", switch))
}

/// Returns the index key for the `DHCP_Options` rows of the ports on `switch`.
pub fn dhcp_rows(switch: Key) -> Key {
    Key::of(("DHCP rows", switch))
}

/// Applies the network lists to the network that goes by `names`, as OVN's rows spell them.
pub fn check_network(filter: &Filter, names: &[Key]) -> Result<(), FilterDenial> {
    filter.check_network(|id| get_name_keys(id).iter().any(|key| names.contains(key)))
}

/// Returns the keys of both spellings of the network `id` in OVN's rows.
fn get_name_keys(id: &str) -> [Key; 2] {
    let id = id.to_ascii_lowercase();
    [Key::text(&id), Key::text(&format!("neutron-{id}"))]
}

fn get_network_name_index(name: Key) -> Key {
    Key::of(("network name", name))
}

/// Records that a network is called `name`, for [`has_network_name`].
pub fn index_network_name(name: Key, index_entries: &mut IndexEntries) {
    index_entries.references.push((get_network_name_index(name), name));
}

pub fn has_network_name<R: Row>(table: &Table<R>, name: Key) -> bool {
    table.references(get_network_name_index(name)).next().is_some()
}

/// Returns the entries of the network lists for which `is_network_name` accepts neither spelling.
pub fn list_unmatched_entries(
    filter: &Filter,
    is_network_name: impl Fn(Key) -> bool,
) -> Vec<UnmatchedEntry> {
    let lists = [
        ("allowed_networks", &filter.allowed_networks),
        ("denied_networks", &filter.denied_networks),
    ];
    let entries =
        lists.into_iter().flat_map(|(option, ids)| ids.iter().map(move |id| (option, id)));
    let unmatched = entries.filter(|(_, id)| !get_name_keys(id).into_iter().any(&is_network_name));
    unmatched.map(|(option, id)| UnmatchedEntry { option, entry: id.clone() }).collect()
}
