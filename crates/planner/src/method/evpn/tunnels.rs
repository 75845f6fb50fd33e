//! The links of a VNI: its tunnel on a bridge, and that in a VRF.
//!
//! A bridged VNI has the VRF too. Its guests can send to the bridge's own link, and outside a VRF
//! the node would hand their packets to its sockets.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use model::{
    evpn::{Domain, Vni},
    exposure::Exposures,
    net::{Family, LinkName, TableId},
};

use crate::{
    desired::{BlockReason, Desired, GroupId},
    method::PlanContext,
    naming::VniLink,
    object::{Isolation, Link, LinkKind, Route, Sysctl, SysctlKey},
};

#[derive(Clone, Copy)]
pub struct Tunnel {
    pub vni: Vni,
    /// What a link joins to be part of the VNI.
    pub master: LinkName,
    pub master_up: GroupId,
    /// For each family, what an announcement needs.
    pub open: [GroupId; 2],
}

pub struct Tunnels<'a> {
    context: PlanContext<'a>,
    source: Option<IpAddr>,
    /// For each VNI, the largest MTU of its networks.
    mtus: BTreeMap<Domain, Option<u32>>,
    programmed: BTreeMap<Domain, Result<Tunnel, Arc<BlockReason>>>,
    /// The table of each VRF on the node. Only a new VNI needs them.
    vrf_tables: OnceCell<BTreeSet<TableId>>,
}

impl<'a> Tunnels<'a> {
    pub fn new(context: PlanContext<'a>, exposures: &Exposures) -> Self {
        let networks = exposures.providers.iter().map(|it| (it.domain, it));
        let gateways =
            exposures.addresses.iter().filter(|_| context.settings.method.has_vrf_per_router());
        let mut mtus = BTreeMap::<_, Option<u32>>::new();
        for (domain, provider) in networks
            .chain(gateways.map(|it| (it.domain, &exposures.providers[it.provider.0 as usize])))
        {
            let mtu = mtus.entry(domain).or_default();
            *mtu = (*mtu).max(context.get_mtu(provider));
        }
        Self {
            mtus,
            context,
            source: context.tunnel_source(),
            programmed: BTreeMap::new(),
            vrf_tables: OnceCell::new(),
        }
    }

    /// Programs a VNI the first time that it is asked for. One that is refused gets no object at all.
    pub fn of(
        &mut self,
        desired: &mut Desired,
        domain: Domain,
        vni: Vni,
    ) -> Result<Tunnel, Arc<BlockReason>> {
        if let Some(known) = self.programmed.get(&domain) {
            return known.clone();
        }
        let programmed = self.admit(vni).map(|source| {
            add_objects(
                desired,
                domain,
                vni,
                (source, self.mtus.get(&domain).copied().flatten()),
                self.context,
            )
        });
        self.programmed.entry(domain).or_insert(programmed).clone()
    }

    /// Returns the address that its tunnel sends from.
    fn admit(&self, vni: Vni) -> Result<IpAddr, Arc<BlockReason>> {
        let PlanContext { ownership, observed, .. } = self.context;
        if let Some(name) = ownership.evpn.foreign_link(vni, observed) {
            return Err(BlockReason::VniLinkTaken(vni, name).into());
        }
        if !self.has_table_for(vni) {
            return Err(BlockReason::VniTableTaken(vni).into());
        }
        Ok(self.source.ok_or(BlockReason::NoTunnelSource)?)
    }

    fn has_table_for(&self, vni: Vni) -> bool {
        let (PlanContext { ownership, observed, .. }, table) = (self.context, vni.table());
        let get_bridge_table = |link: &Link| match link.kind {
            LinkKind::Vrf { table } => Some(table),
            _ => None,
        };
        let has_it =
            observed.link(VniLink::Vrf.name(vni)).and_then(get_bridge_table) == Some(table);
        let of_vrfs = || {
            self.vrf_tables.get_or_init(|| observed.links().filter_map(get_bridge_table).collect())
        };
        !ownership.reserves(table)
            && (has_it || !observed.tables_in_use.contains(&table) && !of_vrfs().contains(&table))
    }
}

fn add_objects(
    desired: &mut Desired,
    domain: Domain,
    vni: Vni,
    (source, mtu): (IpAddr, Option<u32>),
    context: PlanContext<'_>,
) -> Tunnel {
    let (vrf, bridge) = (VniLink::Vrf.name(vni), VniLink::Bridge.name(vni));
    let vrf_up =
        desired.add_group_with(Link::ours(vrf, LinkKind::Vrf { table: vni.table() }, None), &[]);
    let bridge_up = desired
        .add_group_with(Link { mtu, ..Link::ours(bridge, LinkKind::Bridge, Some(vrf)) }, &[vrf_up]);
    let tunnel_up =
        desired.add_group_with(Link { mtu, ..tunnel(vni, source, context) }, &[bridge_up]);
    let routed = matches!(domain, Domain::Routed(_));
    let open = Family::BOTH.map(|family| {
        if context.settings.method.has_vrf_per_router() {
            // FRR does not announce it, since this driver has it take only addresses.
            return desired.add_group_with(Route::last_resort(vni.table(), family), &[tunnel_up]);
        }
        let isolated = isolate(desired, &[vrf, bridge], family);
        let forwarding = desired.group(&[tunnel_up, isolated]);
        // Where nothing is routed, it keeps the bridge from accepting router advertisements.
        for link in routed.then_some(LinkName::ALL).into_iter().chain([bridge]) {
            desired.add(forwarding, Sysctl { link, family, key: SysctlKey::Forwarding });
        }
        forwarding
    });
    let (master, master_up) = if routed { (vrf, vrf_up) } else { (bridge, bridge_up) };
    Tunnel { vni, master, master_up, open }
}

fn tunnel(vni: Vni, source: IpAddr, context: PlanContext<'_>) -> Link {
    let port = context.settings.evpn.udp_port;
    let kind = LinkKind::Vxlan { id: vni.get(), local: Some(source), port, learning: false };
    let link = Link::ours(VniLink::Vxlan.name(vni), kind, Some(VniLink::Bridge.name(vni)));
    Link { suppressing: !context.settings.method.has_vrf_per_router(), ..link }
}

/// Keeps what these links receive out of the underlay. Whether a rule sees a VRF or its member as
/// the link depends on the family and the kernel's version, so callers name both.
pub fn isolate(desired: &mut Desired, links: &[LinkName], family: Family) -> GroupId {
    let group = desired.group(&[]);
    links.iter().for_each(|&link| desired.add(group, Isolation { link, family }));
    group
}

/// A pair with one end in a VNI. Returns that end's group, and one that holds both.
pub fn veth(desired: &mut Desired, inside: Link, needs: GroupId) -> (GroupId, GroupId) {
    let inside_up = desired.add_group_with(inside, &[needs]);
    let LinkKind::Veth { peer } = inside.kind else { return (inside_up, inside_up) };
    let outside =
        Link { mtu: inside.mtu, ..Link::ours(peer, LinkKind::Veth { peer: inside.name }, None) };
    (inside_up, desired.add_group_with(outside, &[inside_up]))
}
