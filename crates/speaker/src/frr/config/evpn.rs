//! The blocks of each VRF, and the router advertisements of each provider in one.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    evpn::{Vni, VpnIdentifier, VrfBgpConfig},
    net::Family,
};
use planner::{
    naming::{ProviderVeth, VniLink},
    routing::EvpnRouting,
};

use super::{ConfigError, running::Context};
use crate::frr::config::{
    differ::ConfigDiffer,
    route_map::{EVPN_MAP, add_evpn_map, attach, remove_route_map},
    router_advertisements::set_ra_prefixes,
};

/// zebra frees a deleted link that has no configuration. Its VNI goes on using it, and it crashes.
const KEEPS_BRIDGE: &str = "description ovn-bgp-agent";

pub(super) fn add_evpn(differ: &mut ConfigDiffer<'_>, evpn: &EvpnRouting) {
    if evpn.in_use
        && differ.running.bgp.arguments(&differ.default.evpn(), "advertise-all-vni").is_none()
    {
        differ.diff.errors.insert(ConfigError::NoEvpn);
    }
    if !evpn.vrfs.is_empty() {
        add_evpn_map(differ);
    }
    let zebra = &differ.running.zebra;
    let holder = |name| {
        let line = zebra.arguments(&Context::block(format!("vrf {name}")), "vni")?;
        Some((line.split(' ').next()?.parse::<Vni>().ok()?, name))
    };
    let holders: BTreeMap<_, _> = zebra.blocks("vrf").filter_map(holder).collect();
    for (&vni, bgp_config) in &evpn.vrfs {
        // zebra would refuse the line, and with it those of the other VNIs.
        if let Some(vrf) = holders.get(&vni).filter(|it| **it != VniLink::Vrf.name(vni).as_str()) {
            differ.diff.errors.insert(ConfigError::VniInOtherVrf { vni, vrf: vrf.to_string() });
        } else if !has_other_as(differ, vni, bgp_config) {
            add_vrf(differ, vni, bgp_config, evpn.kernel);
        }
    }
    for (&link, ra_prefixes) in &evpn.ra_prefixes {
        set_ra_prefixes(differ, link, ra_prefixes, true);
    }
}

/// An instance cannot change its AS, so then it is retired and made again.
fn has_other_as(differ: &ConfigDiffer<'_>, vni: Vni, bgp_config: &VrfBgpConfig) -> bool {
    let held = differ.running.bgp.asn(Some(VniLink::Vrf.name(vni).as_str()));
    held.is_some_and(|held| held != bgp_config.asn.unwrap_or(differ.routing.bgp.asn))
}

fn add_vrf(differ: &mut ConfigDiffer<'_>, vni: Vni, bgp_config: &VrfBgpConfig, kernel: bool) {
    let (running, name) = (&differ.running.bgp, VniLink::Vrf.name(vni));
    let instance =
        Context::instance(bgp_config.asn.unwrap_or(differ.routing.bgp.asn), Some(name.as_str()));
    // FRR derives a missing distinguisher from the VRF's addresses, which every node shares.
    if bgp_config.distinguisher.is_none() && !differ.set_router_id(&instance) {
        return;
    }
    let (script, evpn) = (&mut differ.diff.script, instance.evpn());
    for inside in Family::BOTH.map(|family| instance.unicast(family)) {
        script.ensure(running, &inside, "redistribute connected");
        if kernel {
            script.ensure(running, &inside, "redistribute kernel");
        }
    }
    // The labels come first, so that no route goes out with the ones that FRR would derive.
    match bgp_config.distinguisher {
        Some(distinguisher) => script.set(running, &evpn, &format!("rd {distinguisher}")),
        None => script.set_all(running, &evpn, "rd", &[]),
    }
    for (words, tags) in
        [("route-target import", &bgp_config.import), ("route-target export", &bgp_config.export)]
    {
        script.set_all(
            running,
            &evpn,
            words,
            &tags.iter().map(VpnIdentifier::to_string).collect::<Vec<_>>(),
        );
    }
    for family in Family::BOTH {
        attach(differ, &evpn, &format!("advertise {family} unicast"), EVPN_MAP);
    }
    let (zebra, script) = (&differ.running.zebra, &mut differ.diff.script);
    let bridge = Context::interface(VniLink::Bridge.name(vni));
    if zebra.lines(&bridge).next().is_none() {
        script.push(&bridge, KEEPS_BRIDGE);
    }
    script.ensure(zebra, &Context::block(format!("vrf {name}")), &format!("vni {vni}"));
}

/// Returns whether zebra had it.
pub(super) fn release_vni(differ: &mut ConfigDiffer<'_>, vni: Vni) -> bool {
    let vrf = Context::block(format!("vrf {}", VniLink::Vrf.name(vni)));
    let held = differ.running.zebra.arguments(&vrf, &format!("vni {vni}")).is_some();
    if held {
        differ.diff.script.push(&vrf, format!("no vni {vni}"));
    }
    held
}

pub(super) fn remove_stale_evpn(differ: &mut ConfigDiffer<'_>, evpn: &EvpnRouting) {
    let (bgp, zebra) = (&differ.running.bgp, &differ.running.zebra);
    let instances = bgp.blocks("router bgp").filter_map(|rest| Some(rest.split_once(" vrf ")?.1));
    let named = zebra
        .blocks("vrf")
        .chain(instances)
        .filter_map(|name| VniLink::Vrf.vni_of(name.parse().ok()?));
    let mut map_in_use = false;
    for vni in named.collect::<BTreeSet<_>>() {
        let name = VniLink::Vrf.name(vni);
        let vrf = Context::block(format!("vrf {name}"));
        let instance =
            bgp.asn(Some(name.as_str())).map(|asn| Context::instance(asn, Some(name.as_str())));
        let marked = instance
            .as_ref()
            .is_some_and(|it| bgp.lines(&it.evpn()).any(|line| line.ends_with(EVPN_MAP)));
        map_in_use |= marked;
        let empty = instance.is_none() && zebra.lines(&vrf).next().is_none();
        let gone = !evpn.linked.contains(&vni) && (marked || empty || evpn.claimed.contains(&vni));
        let unfit = evpn.bridged.contains(&vni)
            || evpn.vrfs.get(&vni).is_some_and(|bgp_config| has_other_as(differ, vni, bgp_config));
        if !gone && !unfit {
            if evpn.idle.contains(&vni) {
                release_vni(differ, vni);
            }
            continue;
        }
        // Each step is refused until bgpd has been notified of the one before.
        if !release_vni(differ, vni)
            && let Some(block) = instance.or(gone.then_some(vrf))
        {
            differ.diff.script.remove_block(&block);
        }
    }
    for name in zebra.blocks("interface").filter_map(|name| name.parse().ok()) {
        if let Some(vni) = VniLink::Bridge.vni_of(name) {
            let vrf = Context::block(format!("vrf {}", VniLink::Vrf.name(vni)));
            if zebra.lines(&Context::interface(name)).eq([KEEPS_BRIDGE])
                && !evpn.linked.contains(&vni)
                && zebra.arguments(&vrf, "vni").is_none()
            {
                differ.diff.script.remove_block(&Context::interface(name));
            }
        } else if ProviderVeth::is_inside(name) && !evpn.ra_prefixes.contains_key(&name) {
            // The block itself stays: if somebody ever deleted the link while it advertised,
            // zebra 10.3 still has a timer on it, and would crash.
            set_ra_prefixes(differ, name, &[], true);
        }
    }
    if !map_in_use && evpn.vrfs.is_empty() {
        remove_route_map(differ, EVPN_MAP);
    }
}
