//! Which IPv6 subnets of the underlay need the node's router advertisements.

use ipnet::Ipv6Net;
use model::{
    evpn::{Domain, RaPrefix},
    exposure::SourceKind,
};

use crate::{
    neutron::rows::{get_interface_subnets_index, get_slaac_subnets_index},
    resolve::builder::ExposureBuilder,
    store::{Key, Row, Table},
};

/// Sets `dhcp.ra_prefixes` of each provider in the underlay that has guests here and no OVN router
/// interface. `find_dhcp` returns the DHCPv6 options of a subnet, given its switch.
pub fn add_underlay_ra_prefixes<R: Row>(
    builder: &mut ExposureBuilder<'_>,
    ports: &Table<R>,
    find_dhcp: impl Fn(Key, Ipv6Net) -> Option<RaPrefix>,
) {
    if !builder.settings.method.uses_bridge_tables() {
        return;
    }
    for id in builder.providers.ids() {
        let (provider, switch) =
            (&builder.providers.list[id.0 as usize], builder.providers.network(id));
        let is_served = || ports.subnets(get_interface_subnets_index(switch)).next().is_some();
        if provider.domain != Domain::Underlay || provider.proxied.is_empty() || is_served() {
            continue;
        }
        let build_prefix = |&prefix: &Ipv6Net| {
            let addresses = builder.direct_in(Domain::Underlay, prefix.into());
            addresses.iter().find(|it| it.source.kind == SourceKind::ProviderPort)?;
            // Neutron writes no DHCP row for a SLAAC subnet, so only its ports' addresses show the mode.
            let stateless =
                ports.subnets(get_slaac_subnets_index(switch)).any(|it| it == prefix.into());
            let slaac = || {
                stateless.then(|| RaPrefix { prefix, stateless, name_servers: Default::default() })
            };
            find_dhcp(switch, prefix)
                .or_else(slaac)
                .map(|it| RaPrefix { stateless: it.stateless || stateless, ..it })
        };
        let prefixes = provider.proxied.iter().filter_map(build_prefix).collect();
        builder.providers.list[id.0 as usize].dhcp.ra_prefixes = prefixes;
    }
}
