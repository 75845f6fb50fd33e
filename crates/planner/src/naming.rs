//! The names and helper addresses that the Python agent gives to its links.
//!
//! They are how a node is taken over in place, and how we tell what is ours.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use model::{
    evpn::Vni,
    net::{Family, LinkName, Mac, VlanId},
};
use ovsdb::Uuid;

pub const IPV6_HELPER_PREFIX: IpNet =
    IpNet::new_assert(IpAddr::V6(get_ipv6_helper_address(0, 0)), 64);

const fn get_ipv6_helper_address(index: u16, last: u16) -> Ipv6Addr {
    Ipv6Addr::new(0xfd53, 0xd91e, 0x400, 0x7f17, 0, 0, index, last)
}

/// The kernel proxies ARP and NDP only on a link that has an address. `index` is the position of
/// the bridge's mapping.
pub fn helper_address(family: Family, index: u16, vlan: Option<VlanId>) -> IpAddr {
    let last = vlan.map_or(index, VlanId::get);
    match family {
        Family::V4 => Ipv4Addr::new(169, 254, index as u8, last as u8).into(),
        Family::V6 => get_ipv6_helper_address(index, last).into(),
    }
}

/// Whether `address` is the helper address of a mapping at any position.
pub fn is_helper_address(address: IpAddr, vlan: Option<VlanId>) -> bool {
    let index = match address {
        IpAddr::V4(address) => address.octets()[2].into(),
        IpAddr::V6(address) => address.segments()[6],
    };
    address == helper_address(Family::of(address), index, vlan)
}

/// Whether a patch port belongs to one of Neutron's provider networks.
pub fn is_neutron_patch_port(name: &str) -> bool {
    name.starts_with("patch-provnet-")
}

/// The links that are named after a VNI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VniLink {
    Vrf,
    Bridge,
    Vxlan,
    Loopback,
    Vlan,
    VethInside,
    VethOutside,
}

impl VniLink {
    /// In the order of the variants.
    const PREFIXES: [(Self, &str); 7] = [
        (Self::Vrf, "vrf-"),
        (Self::Bridge, "br-"),
        (Self::Vxlan, "vxlan-"),
        (Self::Loopback, "lo-"),
        (Self::Vlan, "vlan-"),
        (Self::VethInside, "veth-vrf-"),
        (Self::VethOutside, "veth-ovs-"),
    ];

    /// Only the veth pair's names can be too long, and then they lose their first digits. So a
    /// caller that needs them asks [`Self::fits`] first.
    pub fn name(self, vni: Vni) -> LinkName {
        let (prefix, digits) = (Self::PREFIXES[self as usize].1, vni.to_string());
        let excess = (prefix.len() + digits.len()).saturating_sub(LinkName::MAX_LEN);
        plain(&format!("{prefix}{}", &digits[excess..]))
    }

    pub fn fits(self, vni: Vni) -> bool {
        Self::parse(self.name(vni)) == Some((self, vni))
    }

    /// The VNI of a link that is named for this role.
    pub fn vni_of(self, name: LinkName) -> Option<Vni> {
        Self::parse(name).and_then(|(role, vni)| (role == self).then_some(vni))
    }

    pub fn parse(name: LinkName) -> Option<(Self, Vni)> {
        Self::PREFIXES.into_iter().find_map(|(link, prefix)| {
            let digits = name.as_str().strip_prefix(prefix)?;
            Some((link, digits.parse().ok().filter(|_| !digits.starts_with(['0', '+']))?))
        })
    }
}

/// The pair that joins a provider's bridge to its VNI.
#[derive(Clone, Copy, Debug)]
pub struct ProviderVeth {
    /// In the VRF, or on the VNI's bridge.
    pub inside: LinkName,
    /// A port of the provider's bridge.
    pub outside: LinkName,
}

impl ProviderVeth {
    pub fn of(localnet_row: Uuid) -> Self {
        let name = |prefix| plain(&format!("{prefix}{:.11}", localnet_row.to_string()));
        Self { inside: name("vrf"), outside: name("ovs") }
    }

    pub fn is_inside(name: LinkName) -> bool {
        name.as_str().strip_prefix("vrf").is_some_and(begins_a_uuid)
    }

    pub fn is_outside(name: LinkName) -> bool {
        name.as_str().strip_prefix("ovs").is_some_and(begins_a_uuid)
    }
}

fn begins_a_uuid(text: &str) -> bool {
    let fits = |(at, c): (usize, char)| if at == 8 { c == '-' } else { c.is_ascii_hexdigit() };
    text.len() == 11 && text.char_indices().all(fits)
}

/// For text that is a valid name by construction.
fn plain(name: &str) -> LinkName {
    name.parse().unwrap_or(LinkName::ALL)
}

/// A provider's router has this MAC on every node, so that a guest can move.
pub fn anycast_mac(vni: Vni, vlan: Option<VlanId>) -> Mac {
    let ([_, a, b, c], [d, e]) =
        (vni.get().to_be_bytes(), vlan.map_or(0, VlanId::get).to_be_bytes());
    Mac([2, a, b, c, d, e])
}

pub fn anycast_link_local(Mac(mac): Mac) -> IpAddr {
    let group = |at: usize| u16::from_be_bytes([mac[at], mac[at + 1]]);
    Ipv6Addr::new(0xfe80, 0, 0, 0, 0, group(0), group(2), group(4)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_bridge_name_is_cut_and_the_vlan_id_is_not() {
        let name = model::net::format_vlan_link_name(
            "br-provider-one".parse().unwrap(),
            VlanId::new(1002).unwrap(),
        );
        assert_eq!(name.as_str(), "br-provide.1002");
    }

    #[test]
    fn helper_addresses_wrap_in_ipv4_and_are_hexadecimal_in_ipv6() {
        let vlan = VlanId::new(300);
        assert_eq!(helper_address(Family::V4, 2, vlan).to_string(), "169.254.2.44");
        assert_eq!(helper_address(Family::V6, 2, vlan).to_string(), "fd53:d91e:400:7f17::2:12c");
        assert_eq!(helper_address(Family::V4, 3, None).to_string(), "169.254.3.3");
    }

    #[test]
    fn only_a_plain_number_names_a_vni() {
        let parse = |name: &str| VniLink::parse(name.parse().unwrap());
        assert_eq!(parse("vxlan-100"), Some((VniLink::Vxlan, Vni::new(100).unwrap())));
        for foreign in ["br-ex", "br-0100", "br-+100", "vrf-254", "br-123456789012", "vrf-1a"] {
            assert_eq!(parse(foreign), None, "{foreign}");
        }
    }

    #[test]
    fn the_veth_pair_has_room_for_six_digits() {
        assert!(VniLink::VethInside.fits(Vni::new(999_999).unwrap()));
        assert!(!VniLink::VethInside.fits(Vni::new(1_100_000).unwrap()));
        assert!(VniLink::Vxlan.fits(Vni::new(16_777_215).unwrap()));
    }

    #[test]
    fn the_metadata_address_on_a_bridge_is_no_helper_address() {
        assert!(!is_helper_address("169.254.169.254".parse().unwrap(), None));
        assert!(is_helper_address("169.254.7.7".parse().unwrap(), None));
    }
}
