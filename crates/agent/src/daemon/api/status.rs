//! The answer to `status`.

use crate::{
    control::responses::{Connection, ErrorCount, Peer, Prefix, PrefixOrigin, Status},
    daemon::api::{server::Server, snapshot::collect_snapshot},
};

pub fn get_status(server: &Server) -> Result<Status, String> {
    let snapshot = collect_snapshot(server)?;
    let exposures = snapshot.exposures.as_deref();
    let undeliverable = snapshot.list_undeliverable();
    let prefixes = snapshot.prefixes.iter().map(|&(announcement, state, ref cause)| {
        let (mut origin, fault) =
            (PrefixOrigin::new(announcement, exposures), undeliverable.get(&announcement));
        if let Ok(index) =
            snapshot.floating_ips.binary_search_by_key(&announcement.prefix, |it| it.address.into())
        {
            let fip = &snapshot.floating_ips[index];
            (origin.port, origin.fixed_ip) =
                (Some(fip.port.to_string()), fip.fixed_ip.map(|it| it.to_string()));
        }
        let cause = cause.as_deref().or(fault.map(|it| it.code)).map(str::to_owned);
        Prefix { origin, state, undeliverable: fault.is_some(), cause }
    });
    let prefixes = prefixes.collect();
    let databases = snapshot.databases.map(|(name, status)| Connection {
        name: name.to_owned(),
        remote: status.remote.map(|remote| remote.to_string()),
        seconds: status.since.elapsed().as_secs(),
        snapshots: status.counters.snapshots,
        resumes: status.counters.resumes,
        errors: (status.errors.into_iter())
            .map(|(code, (count, last_message))| {
                (code.to_owned(), ErrorCount { count, last_message })
            })
            .collect(),
    });
    let peer = |peer: speaker::Peer| Peer {
        prefixes_sent: peer
            .prefixes_sent
            .iter()
            .map(|(family, count)| (family.to_string(), *count))
            .collect(),
        name: peer.name,
        hostname: peer.hostname,
        asn: peer.asn,
        state: peer.state,
        last_error: peer.last_error,
    };
    let skipped = exposures.into_iter().flat_map(|it| &it.skipped);
    let (chassis, hostname) = snapshot.chassis.unzip();
    Ok(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        driver: snapshot.config.driver.to_string(),
        method: snapshot.config.method_name(),
        layout: snapshot.config.settings.bgp.layout.to_string(),
        chassis,
        hostname,
        ready: snapshot.ready,
        knows_cloud: exposures.is_some(),
        demoted: snapshot.demoted,
        drained: snapshot.drained,
        local_ports: snapshot.local_ports,
        databases: databases.into(),
        frr_configured: snapshot.frr_configured,
        peers: snapshot.peers.map(|peers| peers.into_iter().map(peer).collect()),
        prefixes,
        skipped: skipped.filter(|it| !it.reason.is_fault()).map(ToString::to_string).collect(),
        problems: snapshot.problems.iter().map(ToString::to_string).collect(),
        problem_details: snapshot.problems.iter().map(Into::into).collect(),
        counters: snapshot.totals.counters,
    })
}
