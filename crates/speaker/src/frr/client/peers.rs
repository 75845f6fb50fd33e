//! The peers of the operator's instance.

use std::{collections::BTreeMap, hash::BuildHasher, io, net::IpAddr, time::Duration};

use model::control_plane::BgpAddresses;
use serde_json::Value;

use crate::{
    AddressFamily, Peer,
    frr::{
        client::{bgpd::Bgpd, vty::CommandError},
        config::outbound::Outbound,
    },
};

/// A peer, with the outbound policy of each activated family.
pub type Neighbor = (Peer, BTreeMap<AddressFamily, Outbound>);

const FAMILY_KEYS: [(AddressFamily, &str); 3] = [
    (AddressFamily::Ipv4, "ipv4Unicast"),
    (AddressFamily::Ipv6, "ipv6Unicast"),
    (AddressFamily::Evpn, "l2VpnEvpn"),
];

pub fn list_neighbors(bgpd: &mut Bgpd) -> io::Result<Vec<Neighbor>> {
    let peers: BTreeMap<String, Value> = bgpd.show_json("neighbors")?;
    Ok(peers.iter().filter_map(|(name, details)| parse_neighbor(name, details)).collect())
}

fn parse_neighbor(name: &str, details: &Value) -> Option<Neighbor> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let (mut prefixes_sent, mut policies) = (BTreeMap::new(), BTreeMap::new());
    for (family, key) in FAMILY_KEYS {
        let Some(info) = details["addressFamilyInfo"].get(key) else { continue };
        prefixes_sent.insert(family, info["sentPrefixCounter"].as_u64().unwrap_or(0));
        let outbound = Outbound {
            prefix_list: text(&info["outgoingUpdatePrefixFilterList"]),
            route_map: text(&info["routeMapForOutgoingAdvertisements"]),
            lacks_policy: info.get("outboundEbgpRequiresPolicy").is_some(),
            is_refused_by_peer: details["neighborCapabilities"]["multiprotocolExtensions"][key]["advertised"]
                == true,
            peer_group: text(&details["peerGroup"]),
        };
        policies.insert(family, outbound);
    }
    let bfd = &details["peerBfdInfo"];
    let get_bfd_millis = || {
        let interval = bfd["rxMinInterval"].as_u64()?.max(bfd["txMinInterval"].as_u64()?);
        (bfd["status"] == "Up").then_some(interval * bfd["detectMultiplier"].as_u64()?)
    };
    let peer = Peer {
        hold_time: details["bgpTimerHoldTimeMsecs"].as_u64().map(Duration::from_millis),
        bfd_detection_time: get_bfd_millis().map(Duration::from_millis),
        name: name.to_owned(),
        hostname: text(&details["hostname"]),
        asn: details["remoteAs"].as_u64().filter(|asn| *asn != 0),
        state: text(&details["bgpState"])?,
        last_error: text(&details["lastNotificationReason"])
            .or_else(|| text(&details["lastResetDueTo"]))
            .filter(|_| details["bgpState"] != "Established" || details["connectionsDropped"] != 0),
        prefixes_sent,
    };
    Some((peer, policies))
}

/// Includes the peers that are down. Link-local addresses are left out: no guest can have one.
/// Returns `None` if there is no peer, as before bgpd has loaded its configuration.
pub fn read_bgp_addresses(bgpd: &mut Bgpd) -> io::Result<Option<BgpAddresses>> {
    let parse = |text: &str| {
        let is_link_local =
            |it: &IpAddr| matches!(it, IpAddr::V6(it) if it.is_unicast_link_local());
        text.parse().ok().filter(|it: &IpAddr| !it.is_unspecified() && !is_link_local(it))
    };
    let peers: BTreeMap<String, Value> = bgpd.show_json("neighbors")?;
    let mut addresses = BgpAddresses::default();
    for (name, details) in &peers {
        let get = |key| parse(details[key].as_str()?);
        addresses.peers.extend([parse(name), get("bgpNeighborAddr")].into_iter().flatten());
        addresses
            .local
            .extend(["localRouterId", "updateSource", "hostLocal"].map(get).into_iter().flatten());
    }
    Ok((!peers.is_empty()).then_some(addresses))
}

/// Returns a hash of the table versions, the sessions' states and the numbers of prefixes sent.
pub fn read_version(bgpd: &mut Bgpd) -> io::Result<Option<u64>> {
    #[derive(serde::Deserialize, Hash)]
    #[serde(rename_all = "camelCase")]
    struct Summary {
        table_version: Option<u64>,
        rib_count: Option<u64>,
        #[serde(default)]
        peers: BTreeMap<String, Session>,
    }
    #[derive(serde::Deserialize, Hash)]
    #[serde(rename_all = "camelCase")]
    struct Session {
        state: Option<String>,
        pfx_snt: Option<u64>,
        connections_established: Option<u64>,
    }

    let families: BTreeMap<String, Summary> = match bgpd.show("summary json") {
        Err(error) if CommandError::from_io_error(&error).is_none() => return Err(error),
        reply => serde_json::from_str(&reply.unwrap_or_default()).unwrap_or_default(),
    };
    Ok((!families.is_empty()).then(|| {
        std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(&families)
    }))
}
