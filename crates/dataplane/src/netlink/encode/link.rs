//! The requests that make, correct and delete a link.

use std::{io, net::IpAddr};

use model::net::LinkName;
use model::net::VlanProtocol;
use netlink_packet_route::{
    RouteNetlinkMessage as Rtnl,
    link::{
        AfSpecInet6, AfSpecUnspec, In6AddrGenMode, InfoBridgePort, InfoData, InfoKind,
        InfoPortData, InfoPortKind, InfoVeth, InfoVlan, InfoVrf, InfoVxlan, LinkAttribute,
        LinkFlags, LinkInfo, LinkMessage,
    },
};
use planner::{
    naming::{ProviderVeth, VniLink},
    object::{Alias, Change, Link, LinkKind, Object},
    observed::Observed,
};

use super::NEW;
use crate::netlink::{links::LinkIndexes, socket::Request};

pub fn requests(
    change: &Change,
    link: &Link,
    links: &LinkIndexes,
    observed: &Observed,
) -> io::Result<Vec<Request>> {
    let set =
        |attributes| Request { message: Rtnl::SetLink(named(link.name, attributes)), flags: 0 };
    let mut requests = Vec::new();
    let held = match change {
        Change::Remove(_) => {
            return Ok(vec![Request {
                message: Rtnl::DelLink(named(link.name, Vec::new())),
                flags: 0,
            }]);
        }
        // The rest comes in a second step, because the kernel ignores an alias on a new link.
        Change::Add(_) => {
            let message = Rtnl::NewLink(named(link.name, kind_attributes(link.kind, links)?));
            requests.push(Request { message, flags: NEW });
            None
        }
        Change::Update(_) => observed.link(link.name),
    };
    let held = held.copied().unwrap_or(Link { up: false, ..Link::new(link.name, link.kind) });
    let desired = held.with_updates(link);

    // These carry guests' frames, and the node must not show up among those with an address of its own.
    let carries_guests =
        matches!(link.kind, LinkKind::Bridge | LinkKind::Vxlan { .. } | LinkKind::Veth { .. });
    if carries_guests && !held.up && std::path::Path::new("/proc/sys/net/ipv6").exists() {
        let silent = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)]);
        requests.push(set(vec![LinkAttribute::AfSpecUnspec(vec![silent])]));
    }
    // Only what differs: setting even the same MAC flushes a link's neighbours.
    let mut attributes = Vec::new();
    if desired.master != held.master {
        let master = desired.master.map(|master| links.index(master)).transpose()?;
        attributes.push(LinkAttribute::Controller(master.unwrap_or(0)));
    }
    if desired.alias != held.alias {
        attributes.extend(desired.alias.get_text().map(|it| LinkAttribute::IfAlias(it.to_owned())));
    }
    attributes.extend(
        desired
            .mac
            .filter(|_| desired.mac != held.mac)
            .map(|mac| LinkAttribute::Address(mac.0.into())),
    );
    attributes.extend(desired.mtu.filter(|_| desired.mtu != held.mtu).map(LinkAttribute::Mtu));
    requests.push(set(attributes));

    if link.suppressing {
        let quiet = vec![InfoBridgePort::NeighSuppress(true), InfoBridgePort::Learning(false)];
        let info = vec![
            LinkInfo::PortKind(InfoPortKind::Bridge),
            LinkInfo::PortData(InfoPortData::BridgePort(quiet)),
        ];
        requests.push(Request {
            message: Rtnl::NewLink(named(link.name, vec![LinkAttribute::LinkInfo(info)])),
            flags: 0,
        });
    }
    let mut up = named(link.name, Vec::new());
    (up.header.flags, up.header.change_mask) = (LinkFlags::Up, LinkFlags::Up);
    requests.push(Request { message: Rtnl::SetLink(up), flags: 0 });
    Ok(requests)
}

/// If the change puts a provider's link on a VNI's bridge, a notification about that VNI's tunnel.
///
/// zebra is notified of links and of forwarding entries on two threads, and drops an entry that overtakes
/// its link. Any notification about the tunnel has it read them all again.
pub fn build_tunnel_refresh(change: &Change, observed: &Observed) -> Option<Request> {
    let (Change::Add(Object::Link(link)) | Change::Update(Object::Link(link))) = change else {
        return None;
    };
    let vni =
        VniLink::Bridge.vni_of(link.master.filter(|_| ProviderVeth::is_inside(link.name))?)?;
    let (tunnel, alias) =
        (VniLink::Vxlan.name(vni), LinkAttribute::IfAlias(Alias::OURS.to_owned()));
    let is_ours = observed.link(tunnel).is_none_or(|held| held.alias != Alias::Foreign);
    is_ours.then(|| Request { message: Rtnl::SetLink(named(tunnel, vec![alias])), flags: 0 })
}

fn named(name: LinkName, attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.attributes = [vec![LinkAttribute::IfName(name.to_string())], attributes].concat();
    message
}

fn kind_attributes(kind: LinkKind, links: &LinkIndexes) -> io::Result<Vec<LinkAttribute>> {
    let info = |kind, data: Option<InfoData>| {
        let parts = [Some(LinkInfo::Kind(kind)), data.map(LinkInfo::Data)];
        LinkAttribute::LinkInfo(parts.into_iter().flatten().collect())
    };
    Ok(match kind {
        LinkKind::Dummy => vec![info(InfoKind::Dummy, None)],
        LinkKind::Bridge => vec![info(InfoKind::Bridge, None)],
        LinkKind::Vrf { table } => {
            vec![info(InfoKind::Vrf, Some(InfoData::Vrf(vec![InfoVrf::TableId(table.0)])))]
        }
        LinkKind::Vlan { parent, id, protocol } => vec![
            LinkAttribute::Link(links.index(parent)?),
            info(
                InfoKind::Vlan,
                Some(InfoData::Vlan(vec![
                    InfoVlan::Id(id.get()),
                    InfoVlan::Protocol(match protocol {
                        VlanProtocol::Dot1q => netlink_packet_route::link::VlanProtocol::Ieee8021Q,
                        VlanProtocol::Dot1ad => {
                            netlink_packet_route::link::VlanProtocol::Ieee8021Ad
                        }
                    }),
                ])),
            ),
        ],
        LinkKind::Veth { peer } => {
            vec![info(
                InfoKind::Veth,
                Some(InfoData::Veth(vec![InfoVeth::Peer(named(peer, Vec::new()))])),
            )]
        }
        LinkKind::Vxlan { id, local, port, learning } => {
            let mut data =
                vec![InfoVxlan::Id(id), InfoVxlan::Port(port), InfoVxlan::Learning(learning)];
            data.extend(local.map(|local| match local {
                IpAddr::V4(address) => InfoVxlan::Local(address),
                IpAddr::V6(address) => InfoVxlan::Local6(address),
            }));
            vec![info(InfoKind::Vxlan, Some(InfoData::Vxlan(data)))]
        }
        LinkKind::Other => return Err(io::Error::new(io::ErrorKind::NotFound, "the link is gone")),
    })
}
