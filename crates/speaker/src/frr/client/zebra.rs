//! What zebra has taken in of the kernel's routes.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::Path,
};

use ipnet::IpNet;
use model::net::TableId;
use planner::object::{Precedence, Route};
use serde::Deserialize;

use super::vty::Vty;
use crate::frr::client::vty::RUN_DIRECTORY;

/// Returns false only if nothing listens on its socket. A hung zebra counts as running.
pub fn is_running() -> bool {
    let socket = ipc::socket::connect_nonblocking(&Path::new(RUN_DIRECTORY).join("zebra.vty"));
    !socket.is_err_and(|error| {
        matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
    })
}

/// Returns the prefixes for which zebra has one of the agent's routes in the announcement `table`.
pub fn list_marker_prefixes(table: TableId) -> io::Result<BTreeSet<IpNet>> {
    let is_marker = |metric: u32| {
        metric == Route::MARKER_METRIC || Precedence::from_metric(metric) != Precedence::Normal
    };
    let routes = list_metrics(&format!("table {table}"))?.into_iter();
    Ok(routes.filter(|(_, metric)| is_marker(*metric)).map(|(prefix, _)| prefix).collect())
}

/// Returns the prefix and the metric of each route in `scope`, which is `table N` or `vrf NAME`.
pub fn list_metrics(scope: &str) -> io::Result<Vec<(IpNet, u32)>> {
    #[derive(Deserialize)]
    struct Entry {
        metric: Option<u32>,
    }

    let (mut zebra, mut metrics) = (Vty::connect("zebra")?, Vec::new());
    for family in ["ip", "ipv6"] {
        let reply = zebra.command(&format!("show {family} route {scope} json"));
        // zebra rejects the command for a table that it does not know.
        let routes: HashMap<String, Vec<Entry>> =
            serde_json::from_str(&reply.unwrap_or_default()).unwrap_or_default();
        for (prefix, entries) in routes {
            metrics.extend(
                entries.iter().filter_map(|it| prefix.parse::<IpNet>().ok().zip(it.metric)),
            );
        }
    }
    Ok(metrics)
}
