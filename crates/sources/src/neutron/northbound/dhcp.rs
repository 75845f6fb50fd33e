//! `DHCP_Options`: what guests expect of their router, which in a VRF is the node.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, Ipv6Addr},
};

use ipnet::{IpNet, Ipv6Net};
use model::{
    evpn::{Dhcp, Domain, RaPrefix},
    exposure::{ProviderId, Reason, SourceKind},
};
use ovsdb::{Column, patch};

use super::port::Port;
use crate::{
    neutron::{
        attachment::dhcp_rows,
        values,
        values::{Parsed, require_parsed},
    },
    resolve::{builder::ExposureBuilder, protection},
    store::{Interner, Key, Row, Table},
};

#[derive(Clone, Default, PartialEq)]
pub struct DhcpRow {
    cidr: Option<IpNet>,
    router: Option<Parsed<Ipv4Addr>>,
    name_servers: Option<Parsed<BTreeSet<Ipv6Addr>>>,
    stateless: Option<()>,
    /// Set in a row for one port, whose options a tenant may have chosen.
    port: Option<Parsed<()>>,
}

/// One address, or `{a, b}`.
fn name_servers(text: &str) -> Option<BTreeSet<Ipv6Addr>> {
    let braced = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
    values::comma_separated(braced.unwrap_or(text)).map(|server| server.parse().ok()).collect()
}

impl Row for DhcpRow {
    fn update(&mut self, Column { name, value }: &Column<'_>, _: &mut Interner) {
        if *name == "cidr" {
            self.cidr = values::cidr(values::string(value));
        }
        for (key, listed) in value.pairs() {
            match (*name, key) {
                ("options", "router") => patch::text(&mut self.router, listed, |text| {
                    Parsed::new(text, |text| text.parse().ok())
                }),
                ("options", "dns_server") => patch::text(&mut self.name_servers, listed, |text| {
                    Parsed::new(text, name_servers)
                }),
                ("options", "dhcpv6_stateless") => {
                    patch::entry(&mut self.stateless, (listed == "true").then_some(()));
                }
                ("external_ids", "port_id") => {
                    patch::entry(&mut self.port, Some(Parsed::new(listed, |_| None)));
                }
                _ => {}
            }
        }
    }
}

impl DhcpRow {
    fn add_to(&self, dhcp: &mut Dhcp) -> Result<(), Reason> {
        match (require_parsed(self.cidr, "cidr")?.trunc(), &self.router) {
            (IpNet::V4(_), None) => {}
            (IpNet::V4(_), Some(router)) => {
                let router = require_parsed(router.value, "router option")?;
                protection::check_unicast(IpNet::V4(router.into()))?;
                dhcp.routers.insert(router);
            }
            (IpNet::V6(prefix), _) => {
                protection::check_unicast(prefix.into())?;
                let name_servers = match &self.name_servers {
                    Some(servers) => require_parsed(servers.value.clone(), "dns_server option")?,
                    None => BTreeSet::new(),
                };
                let stateless = self.stateless.is_some();
                dhcp.ra_prefixes.push(RaPrefix { prefix, stateless, name_servers });
            }
        }
        Ok(())
    }
}

/// Needs the provider addresses resolved.
pub fn record_dhcp(
    builder: &mut ExposureBuilder<'_>,
    ports: &Table<Port>,
    options: &Table<DhcpRow>,
    id: ProviderId,
) {
    let provider = &builder.providers.list[id.0 as usize];
    let (domain @ Domain::Routed(_), true) = (provider.domain, provider.in_use) else {
        return;
    };
    let switch = builder.providers.network(id);
    let rows = ports.references(dhcp_rows(switch)).filter_map(|row| options.get(row));
    let mut dhcp = Dhcp::default();
    for row in rows.filter(|row| row.port.is_none()) {
        let source = SourceKind::DhcpOptions.named(&row.uuid().into());
        builder.or_skip(&source, row.add_to(&mut dhcp));
    }
    // The node would answer for a guest or an OVN router that has the address itself.
    let is_free =
        |&router: &Ipv4Addr| builder.direct_in(domain, IpNet::V4(router.into())).is_empty();
    dhcp.routers.retain(is_free);
    dhcp.ra_prefixes.sort_unstable();
    dhcp.ra_prefixes.dedup_by_key(|prefix| prefix.prefix);
    builder.providers.list[id.0 as usize].dhcp = dhcp;
}

/// Returns the DHCPv6 options that the ports of `switch` have for `subnet`.
pub fn find_ra_prefix(
    ports: &Table<Port>,
    options: &Table<DhcpRow>,
    switch: Key,
    subnet: Ipv6Net,
) -> Option<RaPrefix> {
    let rows = ports.references(dhcp_rows(switch)).filter_map(|row| options.get(row));
    let mut dhcp = Dhcp::default();
    for row in rows
        .filter(|row| row.port.is_none() && row.cidr.map(|it| it.trunc()) == Some(subnet.into()))
    {
        row.add_to(&mut dhcp).ok();
    }
    dhcp.ra_prefixes.into_iter().min()
}
