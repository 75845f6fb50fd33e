//! What a node holds, ours and foreign alike.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    net::IpAddr,
    sync::Arc,
};

use hashbrown::{DefaultHashBuilder, HashTable};
use model::net::{Address, LinkName, TableId};

use crate::{
    local_ovn::LocalOvn,
    naming::ProviderVeth,
    object::{Change, FdbEntry, Flow, Key, Link, LinkKind, Object, Port, Row},
};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The kernel lets several rules or routes share a key, so this is a multimap.
    objects: HashTable<Object>,
    /// Apart from those, so that listing them costs nothing for each address.
    links: HashTable<Object>,
    hasher: DefaultHashBuilder,
    /// Tables that anything on the node refers to, also what is not kept as an object.
    pub tables_in_use: BTreeSet<TableId>,
    /// The next hops of the main table's routes, each with its link.
    pub gateways: BTreeSet<(IpAddr, LinkName)>,
    /// The links on which IPv6 is disabled. [`LinkName::ALL`] means that the kernel has no IPv6.
    pub links_without_ipv6: BTreeSet<LinkName>,
    /// The helper addresses that lack `noprefixroute`, which `redistribute connected` would announce.
    pub connected_helpers: BTreeSet<Address>,
    /// The priority and table of each rule of others that the kernel consults before the agent's.
    pub earlier_rules: BTreeSet<(u32, TableId)>,
    /// Bridges whose flows are known. Of any other, they are not absent but unknown.
    flows: BTreeMap<LinkName, Vec<Flow>>,
    local_ovn: LocalOvn,
}

impl Observed {
    /// Every object, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.links.iter().chain(&self.objects)
    }

    pub fn at<'a>(&'a self, key: Key<'a>) -> impl Iterator<Item = &'a Object> {
        let table = if matches!(key, Key::Link(_)) { &self.links } else { &self.objects };
        let candidates = table.iter_hash(self.hasher.hash_one(key));
        candidates.filter(move |object| object.key() == key)
    }

    pub fn satisfies(&self, desired: &Object) -> bool {
        !matches!(desired, Object::Address(it) if self.connected_helpers.contains(it))
            && self.at(desired.key()).any(|object| object.satisfies(desired))
    }

    pub fn contains(&self, object: &Object) -> bool {
        self.at(object.key()).any(|held| held == object)
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.links.iter().filter_map(|object| match object {
            Object::Link(link) => Some(link),
            _ => None,
        })
    }

    pub fn link(&self, name: LinkName) -> Option<&Link> {
        self.at(Key::Link(name)).find_map(|object| match object {
            Object::Link(link) => Some(link),
            _ => None,
        })
    }

    pub fn insert(&mut self, object: Object) {
        let hash = |object: &Object| self.hasher.hash_one(object.key());
        let table =
            if matches!(object, Object::Link(_)) { &mut self.links } else { &mut self.objects };
        table.insert_unique(hash(&object), object, hash);
    }

    /// Takes out one object with this key for which `is_it` holds.
    pub fn take(&mut self, key: Key<'_>, is_it: impl Fn(&Object) -> bool) -> Option<Object> {
        let hash = self.hasher.hash_one(key);
        let table = if matches!(key, Key::Link(_)) { &mut self.links } else { &mut self.objects };
        let entry = table.find_entry(hash, |object| object.key() == key && is_it(object));
        entry.ok().map(|entry| entry.remove().0)
    }

    pub fn get_flows(&self, bridge: LinkName) -> Option<&[Flow]> {
        self.flows.get(&bridge).map(Vec::as_slice)
    }

    pub fn has_flow_dump(&self, bridge: LinkName) -> bool {
        self.flows.contains_key(&bridge)
    }

    /// Replaces all flows.
    pub fn set_flows(&mut self, flows: BTreeMap<LinkName, Vec<Flow>>) {
        if flows != self.flows {
            self.objects.retain(|object| !matches!(object, Object::Flow(_)));
            self.extend(flows.values().flatten().cloned());
            self.flows = flows;
        }
    }

    pub fn ports(&self) -> impl Iterator<Item = Port> {
        self.iter().filter_map(|object| match object {
            Object::Port(port) => Some(*port),
            _ => None,
        })
    }

    /// Replaces all ports.
    pub fn set_ports(&mut self, ports: impl Iterator<Item = Port>) {
        self.objects.retain(|object| !matches!(object, Object::Port(_)));
        self.extend(ports);
    }

    /// The bridges whose flows are known.
    pub fn list_dumped_bridges(&self) -> Vec<LinkName> {
        self.flows.keys().copied().collect()
    }

    /// Replaces the static entries of all Open vSwitch bridges.
    pub fn set_bridge_fdb(&mut self, entries: impl IntoIterator<Item = FdbEntry>) {
        self.objects.retain(
            |it| !matches!(it, Object::FdbEntry(entry) if !ProviderVeth::is_inside(entry.link)),
        );
        self.extend(entries);
    }

    pub fn local_ovn(&self) -> LocalOvn {
        self.local_ovn
    }

    /// Replaces all rows, and returns whether any differs.
    pub fn set_rows(&mut self, state: LocalOvn, rows: Vec<Row>) -> bool {
        let rows: Vec<_> = rows.into_iter().map(|row| Object::Row(Arc::new(row))).collect();
        let held = self.iter().filter(|object| matches!(object, Object::Row(_))).count();
        let same = state == self.local_ovn
            && held == rows.len()
            && rows.iter().all(|row| self.contains(row));
        if !same {
            self.objects.retain(|object| !matches!(object, Object::Row(_)));
            self.extend(rows);
            self.local_ovn = state;
        }
        !same
    }

    /// Records that a change was made, with what the kernel does as a consequence.
    pub fn record(&mut self, change: &Change) {
        match change {
            Change::Add(object) => {
                self.insert(object.clone());
                if let Object::Link(Link { name, kind: LinkKind::Veth { peer }, .. }) = *object {
                    let other_end = Link::new(peer, LinkKind::Veth { peer: name });
                    self.insert(Link { up: false, ..other_end }.into());
                }
            }
            Change::Update(object) => {
                let corrected = match (self.take(object.key(), |_| true), object) {
                    (Some(Object::Link(link)), Object::Link(desired)) => {
                        link.with_updates(desired).into()
                    }
                    _ => object.clone(),
                };
                self.insert(corrected);
            }
            Change::Remove(object) => {
                if let Object::Address(address) = object {
                    self.connected_helpers.remove(address);
                }
                self.take(object.key(), |held| held == object);
                if let Object::Link(link) = object {
                    self.remove_dependents(link.name);
                }
            }
        }
    }

    fn remove_dependents(&mut self, gone: LinkName) {
        self.objects.retain(|object| object.link() != Some(gone));
        self.links.retain(|object| {
            if let Object::Link(link) = object {
                link.master.take_if(|master| *master == gone);
            }
            object.link() != Some(gone)
        });
    }
}

impl<O: Into<Object>> Extend<O> for Observed {
    fn extend<I: IntoIterator<Item = O>>(&mut self, objects: I) {
        objects.into_iter().for_each(|object| self.insert(object.into()));
    }
}

impl FromIterator<Object> for Observed {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut observed = Self::default();
        observed.extend(objects);
        observed
    }
}
