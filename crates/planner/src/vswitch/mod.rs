//! What the local Open vSwitch database says about this node.

mod rows;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use model::{
    chassis::{Mapping, TunnelState},
    net::LinkName,
    problem::Problem,
    settings::Settings,
};

use self::rows::Row;
pub use self::rows::VswitchRows;
use crate::object::Port;

const DEFAULT_INTEGRATION_BRIDGE: &str = "br-int";
/// The key of `external_ids` in which `drain` keeps the earlier `ovn-cms-options`.
pub const DRAIN_KEY: &str = "ovn-bgp-agent-drained";

/// It leaves out guests' ports, so it stays equal while they come and go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vswitch {
    pub system_id: Option<String>,
    pub hostname: Option<String>,
    pub northbound: Option<String>,
    pub southbound: Option<String>,
    /// `ovn-bridge`, if it is set.
    pub integration_bridge: Option<String>,
    /// The sources of OVN's tunnels.
    pub encap_addresses: BTreeSet<IpAddr>,
    /// Those whose bridge exists.
    pub mappings: Vec<Mapping>,
    /// Those of each other ovn-controller on this node, by its chassis.
    pub other_mappings: BTreeMap<String, Vec<Mapping>>,
    pub problems: Vec<BadMapping>,
    pub bridges: BTreeMap<LinkName, Bridge>,
    /// Named by a mapping, whether or not they exist.
    pub named_bridges: BTreeSet<LinkName>,
    pub tunnel_ends: BTreeSet<IpAddr>,
    /// By the far chassis's id.
    pub tunnels: Arc<BTreeMap<String, TunnelState>>,
    /// The longest time in which BFD on a tunnel detects a failure. `None` if no tunnel has BFD.
    pub bfd_detection_time: Option<Duration>,
    /// Whether `drain` has taken the node out of gateway service.
    pub is_drained: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bridge {
    pub protocols: Vec<OpenFlow>,
    /// Empty for the integration bridge, as are the numbers.
    pub ports: Vec<Port>,
    /// The number of each interface that is ready.
    pub ofports: BTreeMap<String, u16>,
}

/// By its number on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OpenFlow {
    V10 = 1,
    V11,
    V12,
    V13,
    V14,
    V15,
}

impl OpenFlow {
    const ALL: [Self; 6] = [Self::V10, Self::V11, Self::V12, Self::V13, Self::V14, Self::V15];

    /// Open vSwitch has no extended matches in version 1.1.
    pub fn has_registers(self) -> bool {
        self != Self::V11
    }

    pub fn name(self) -> String {
        format!("OpenFlow1{}", self as u8 - 1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("ovn-bridge-mappings entry {entry:?} is ignored: {cause}")]
pub struct BadMapping {
    entry: String,
    cause: &'static str,
}

impl Vswitch {
    pub fn new(rows: &VswitchRows) -> Self {
        let root = rows.root.values().next();
        let system_id =
            root.and_then(|root| root.keys.get("system-id")).filter(|id| !id.is_empty());
        // As in ovn-controller, a key with the system id as its suffix overrides the plain one.
        let key = |key: &str| {
            let keys = &root?.keys;
            let suffixed = system_id.and_then(|id| keys.get(&format!("{key}-{id}")));
            suffixed.or(keys.get(key)).filter(|value| !value.is_empty()).cloned()
        };
        let integration =
            key("ovn-bridge").unwrap_or_else(|| DEFAULT_INTEGRATION_BRIDGE.to_owned());
        let encap_addresses = key("ovn-encap-ip").unwrap_or_default();
        let named = |row: &Row| {
            let name = row.name.parse().ok()?;
            Some((name, Bridge::new(name, row, rows, row.name != integration)))
        };
        let tunnel_end = |row: &Row| row.keys.get("remote_ip")?.parse().ok();
        let mut vswitch = Self {
            system_id: system_id.cloned(),
            integration_bridge: key("ovn-bridge"),
            encap_addresses: encap_addresses
                .split(',')
                .filter_map(|it| it.trim().parse().ok())
                .collect(),
            hostname: key("hostname"),
            northbound: key("ovn-nb-remote"),
            southbound: key("ovn-remote"),
            bridges: rows.bridges.values().filter_map(named).collect(),
            tunnel_ends: rows.interfaces.values().filter_map(tunnel_end).collect(),
            is_drained: root.is_some_and(|it| it.keys.contains_key(DRAIN_KEY)),
            ..Self::default()
        };
        vswitch.read_tunnels(rows);
        vswitch.mappings = vswitch.read_mappings(&key("ovn-bridge-mappings").unwrap_or_default());
        for (key, text) in root.iter().flat_map(|root| &root.keys) {
            if let Some(chassis) = key.strip_prefix("ovn-bridge-mappings-")
                && system_id.is_none_or(|id| id != chassis)
            {
                let mappings = vswitch.read_mappings(text);
                vswitch.other_mappings.insert(chassis.to_owned(), mappings);
            }
        }
        vswitch
    }

    fn read_tunnels(&mut self, rows: &VswitchRows) {
        let tunnels = Arc::make_mut(&mut self.tunnels);
        for (id, interface) in rows.list_tunnels() {
            let state = match interface.keys.get("state").map(String::as_str) {
                None => TunnelState::Unmonitored,
                Some("up") => TunnelState::Up,
                Some(_) => TunnelState::Down,
            };
            let best = tunnels.entry(id.to_owned()).or_insert(state);
            *best = state.max(*best);
            // The defaults are Open vSwitch's. OVN gives both ends the same values.
            let get = |key, default: u32| {
                interface.keys.get(key).and_then(|it| it.parse().ok()).unwrap_or(default)
            };
            let millis =
                u64::from(get("min_rx", 1000).max(get("min_tx", 100))) * u64::from(get("mult", 3));
            let time = (state != TunnelState::Unmonitored).then(|| Duration::from_millis(millis));
            self.bfd_detection_time = self.bfd_detection_time.max(time);
        }
    }

    /// Takes these mappings as if each of their bridges were there, with no ports.
    pub(crate) fn simulate_mappings(&mut self, text: &str) -> Vec<Mapping> {
        let mut first_reading = Self::default();
        first_reading.read_mappings(text);
        for name in first_reading.named_bridges {
            self.bridges.entry(name).or_default();
        }
        self.read_mappings(text)
    }

    fn read_mappings(&mut self, text: &str) -> Vec<Mapping> {
        let mut mappings = Vec::new();
        // An entry that is skipped still counts, as it does for the Python agent.
        let entries = text.split(',').map(str::trim).zip(1..=u16::MAX);
        for (entry, index) in entries.filter(|(entry, _)| !entry.is_empty()) {
            match self.map(entry, index, &mappings) {
                Ok(mapping) => mappings.push(mapping),
                Err(cause) => self.problems.push(BadMapping { entry: entry.to_owned(), cause }),
            }
        }
        mappings
    }

    fn map(
        &mut self,
        entry: &str,
        index: u16,
        earlier: &[Mapping],
    ) -> Result<Mapping, &'static str> {
        let fields = entry.split_once(':').map(|(physnet, bridge)| (physnet.trim(), bridge.trim()));
        let (physnet, bridge) =
            fields.filter(|(physnet, _)| !physnet.is_empty()).ok_or("it is not physnet:bridge")?;
        let bridge = bridge.parse().map_err(|_| "its bridge's name cannot be a link's")?;
        self.named_bridges.insert(bridge);
        if earlier.iter().any(|mapping| mapping.physnet == physnet) {
            return Err("its physical network is already mapped");
        } else if !self.bridges.contains_key(&bridge) {
            return Err("Open vSwitch has no such bridge");
        }
        Ok(Mapping { index, physnet: physnet.to_owned(), bridge })
    }

    /// The mappings of the node's own OVN: those onto OpenStack's bridges, and the others.
    pub(crate) fn local_mappings(&self, settings: &Settings) -> (Vec<&Mapping>, Vec<&Mapping>) {
        let all = self
            .other_mappings
            .get(&settings.local_ovn.chassis)
            .filter(|_| settings.method.uses_local_ovn());
        let is_internal =
            |local: &&Mapping| self.mappings.iter().any(|it| it.bridge == local.bridge);
        all.into_iter().flatten().partition(is_internal)
    }

    /// Returns the name of the port that ovn-controller puts on a provider bridge for `localnet`.
    pub fn get_patch_port_name(&self, localnet: &str) -> String {
        format!("patch-{localnet}-to-{}", self.get_integration_bridge())
    }

    pub fn get_integration_bridge(&self) -> &str {
        self.integration_bridge.as_deref().unwrap_or(DEFAULT_INTEGRATION_BRIDGE)
    }

    pub fn protocols(&self, bridge: LinkName) -> Option<&[OpenFlow]> {
        Some(&self.bridges.get(&bridge)?.protocols)
    }

    /// Returns what the operator has to correct in Open vSwitch's database.
    pub fn list_config_errors(&self) -> impl Iterator<Item = Problem> {
        let no_system_id = self
            .system_id
            .is_none()
            .then(|| Problem::new("no_system_id", "Open vSwitch has no external_ids:system-id"));
        let mappings = self.problems.iter().map(|it| Problem::new("bad_bridge_mapping", it));
        let unfiltered = self.list_unfilterable_bridges().into_iter().map(|bridge| {
            let message = format!(
                "guests on {bridge} can reach the node, because OpenFlow 1.1 cannot express the guest filter"
            );
            let remedy = format!("run `ovs-vsctl add Bridge {bridge} protocols OpenFlow13`");
            Problem::new("guest_filter_unsupported", message).with_remedy(remedy)
        });
        no_system_id.into_iter().chain(mappings).chain(unfiltered)
    }

    /// Returns the mapped bridges whose OpenFlow versions cannot express the guest filter.
    pub fn list_unfilterable_bridges(&self) -> BTreeSet<LinkName> {
        let bridges = self.mappings.iter().map(|mapping| mapping.bridge);
        bridges.filter(|it| self.protocols(*it) == Some(&[OpenFlow::V11])).collect()
    }

    pub(crate) fn has_bridge(&self, name: LinkName) -> bool {
        self.bridges.contains_key(&name) || self.named_bridges.contains(&name)
    }

    pub fn ports(&self) -> impl Iterator<Item = Port> {
        self.bridges.values().flat_map(|bridge| &bridge.ports).copied()
    }

    pub(crate) fn ofports(&self, bridge: LinkName) -> impl Iterator<Item = (&str, u16)> {
        let ports = self.bridges.get(&bridge).into_iter().flat_map(|bridge| &bridge.ofports);
        ports.map(|(name, ofport)| (name.as_str(), *ofport))
    }

    pub fn ofport(&self, bridge: LinkName, interface: &str) -> Option<u16> {
        self.bridges.get(&bridge)?.ofports.get(interface).copied()
    }
}

impl Bridge {
    fn new(name: LinkName, row: &Row, rows: &VswitchRows, with_ports: bool) -> Self {
        // A bridge that lists no protocol speaks them all.
        let speaks = |it: &OpenFlow| row.protocols.is_empty() || row.protocols.contains(&it.name());
        let protocols = OpenFlow::ALL.into_iter().filter(speaks).collect();
        let mut bridge = Self { protocols, ..Self::default() };
        let ports = row.members.iter().filter(|_| with_ports);
        for (uuid, port) in ports.filter_map(|uuid| rows.ports.get_key_value(uuid)) {
            for interface in port.members.iter().filter_map(|it| rows.interfaces.get(it)) {
                let ofport =
                    interface.ofport.and_then(|it| u16::try_from(it).ok()).filter(|it| *it > 0);
                bridge.ofports.extend(ofport.map(|ofport| (interface.name.clone(), ofport)));
                bridge.ports.extend(interface.name.parse().ok().map(|link| Port {
                    bridge: name,
                    name: link,
                    tag: port.tag.and_then(|tag| tag.try_into().ok()),
                    internal: interface.internal,
                    row: Some(*uuid),
                }));
            }
        }
        bridge
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uuid(n: u8) -> String {
        ovsdb::Uuid([n; 16]).to_string()
    }

    fn rows(mappings: &str, ofport: &str) -> VswitchRows {
        build_rows(&format!(r#"["ovn-bridge-mappings", "{mappings}"]"#), ofport)
    }

    fn build_rows(external_ids: &str, ofport: &str) -> VswitchRows {
        let [root, bridge, port, interface] = [1, 2, 3, 4].map(uuid);
        let snapshot = format!(
            r#"{{"Open_vSwitch": {{"{root}": {{"initial": {{"external_ids":
                  ["map", [["system-id", "id"], {external_ids}]]}}}}}},
                "Bridge": {{"{bridge}": {{"initial": {{"name": "br-ex", "ports": ["uuid", "{port}"]}}}}}},
                "Port": {{"{port}": {{"initial": {{"interfaces": ["uuid", "{interface}"]}}}}}},
                "Interface": {{"{interface}": {{"initial": {{"name": "patch-a", "ofport": {ofport}}}}}}}}}"#
        );
        let mut rows = VswitchRows::default();
        ovsdb::apply_updates(&mut rows, snapshot.as_bytes()).unwrap();
        rows
    }

    #[test]
    fn a_bad_mapping_is_reported_and_still_uses_up_its_index() {
        let vswitch = Vswitch::new(&rows("junk, a:br-none,b:x:y,, c:br-ex ,c:br-ex,d:br-ex", "1"));
        let mapped: Vec<_> = vswitch.mappings.iter().map(|it| (it.index, &*it.physnet)).collect();
        assert_eq!(mapped, [(5, "c"), (7, "d")]);
        let reported: Vec<_> = vswitch.problems.iter().map(|it| &*it.entry).collect();
        assert_eq!(reported, ["junk", "a:br-none", "b:x:y", "c:br-ex"]);
    }

    #[test]
    fn keys_with_the_system_id_as_their_suffix_override_the_plain_ones() {
        let keys = [
            ("ovn-bridge-mappings", "plain:br-ex", "own:br-ex"),
            ("ovn-bridge", "br-plain", "br-own"),
            ("hostname", "plain", "own"),
            ("ovn-remote", "tcp:plain", "tcp:own"),
            ("ovn-encap-ip", "192.0.2.1", "192.0.2.2, 192.0.2.3"),
        ];
        let pairs = keys.map(|(key, plain, own)| {
            format!(r#"["{key}", "{plain}"], ["{key}-id", "{own}"], ["{key}-other", "{plain}"]"#)
        });
        let vswitch = Vswitch::new(&build_rows(&pairs.join(","), "1"));
        assert_eq!(vswitch.mappings[0].physnet, "own");
        assert_eq!(Vec::from_iter(vswitch.other_mappings.keys()), ["other"]);
        assert_eq!(vswitch.get_patch_port_name("provnet-1"), "patch-provnet-1-to-br-own");
        assert_eq!(vswitch.hostname.as_deref(), Some("own"));
        assert_eq!(vswitch.southbound.as_deref(), Some("tcp:own"));
        assert_eq!(vswitch.encap_addresses.len(), 2);
    }

    #[test]
    fn a_patch_port_is_ready_only_with_a_positive_number() {
        for (ofport, ready) in [("10", Some(10)), ("-1", None), (r#"["set", []]"#, None)] {
            let vswitch = Vswitch::new(&rows("", ofport));
            assert_eq!(vswitch.ofport("br-ex".parse().unwrap(), "patch-a"), ready);
        }
    }
}
