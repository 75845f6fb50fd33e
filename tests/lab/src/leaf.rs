//! The top-of-rack router: the outside's view of what the nodes announce.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::{Frr, Host, Node, Process, wait_until};

pub(crate) const LEAF_ADDRESS: &str = "198.19.240.1";

/// The nodes that are next hops for each prefix. A host route is a bare address.
pub type Routes = BTreeMap<String, BTreeSet<String>>;

/// Its link to each node bears that node's name.
pub struct Leaf {
    pub frr: Frr,
    host: Host,
}

#[derive(Deserialize)]
struct KernelRoute {
    #[serde(default)]
    dst: String,
    table: Option<String>,
    dev: Option<String>,
    #[serde(default)]
    nexthops: Vec<KernelRoute>,
}

impl Leaf {
    pub(crate) fn new() -> Result<Self> {
        let host = Host::new("leaf")?;
        host.forward()?;
        host.ip(&format!("link set lo up\naddress add {LEAF_ADDRESS}/32 dev lo"))?;
        let config = format!(
            "frr defaults datacenter
router bgp 64998
 bgp router-id {LEAF_ADDRESS}
 coalesce-time 10
 neighbor nodes peer-group
 neighbor nodes remote-as external
 neighbor nodes timers 60 180
 neighbor nodes capability extended-nexthop
 bgp listen range 198.19.240.0/20 peer-group nodes
 address-family ipv6 unicast
  neighbor nodes activate
 address-family l2vpn evpn
  neighbor nodes activate
"
        );
        Ok(Self { frr: Frr::new(&host, &config)?, host })
    }

    /// What BGP has put into this router's main table.
    pub fn routes(&self) -> Result<Routes> {
        let mut routes = Routes::new();
        // Asking for all tables gets both families from one process.
        let json =
            self.run(&["ip", "-json", "route", "show", "table", "all", "protocol", "bgp"])?;
        for route in serde_json::from_str::<Vec<KernelRoute>>(&json)? {
            if route.table.is_none() {
                let links = route.nexthops.into_iter().filter_map(|hop| hop.dev).chain(route.dev);
                routes.entry(route.dst).or_default().extend(links);
            }
        }
        Ok(routes)
    }

    /// Waits until the leaf has these routes through these nodes, and no other route.
    pub fn expect_routes(&self, expected: &[(&Node, &[&str])]) -> Result<()> {
        expect_routes("the leaf's routes", expected, || self.routes())
    }

    /// Takes the link to a node down.
    pub fn unplug(&self, node: &Node) -> Result<()> {
        self.write(&format!("/proc/sys/net/ipv6/conf/{}/keep_addr_on_down", node.name), "1")?;
        self.run(&["ip", "link", "set", &node.name, "down"])?;
        Ok(())
    }

    pub fn plug(&self, node: &Node) -> Result<()> {
        self.run(&["ip", "link", "set", &node.name, "up"])?;
        Ok(())
    }

    /// Starts to record withdrawals, however brief.
    pub fn record_withdrawals(&self) -> Result<Withdrawals<'_>> {
        Withdrawals::record(self, &self.frr)
    }
}

pub(crate) fn expect_routes(
    what: &str,
    expected_by_node: &[(&Node, &[&str])],
    read: impl Fn() -> Result<Routes>,
) -> Result<()> {
    let mut expected = Routes::new();
    for (node, prefixes) in expected_by_node {
        for &prefix in *prefixes {
            expected.entry(prefix.to_owned()).or_default().insert(node.name.clone());
        }
    }
    wait_until(|| {
        let learned = read()?;
        ensure!(
            learned == expected,
            "{what} differ:\n  expected {expected:?}\n learned {learned:?}"
        );
        Ok(())
    })
}

impl Deref for Leaf {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

/// Two records, because the kernel misses a withdrawal that is undone at once or that leaves
/// another path, and BGP's log misses the routes that go with a lost session.
pub struct Withdrawals<'a> {
    router: &'a Host,
    frr: &'a Frr,
    monitor: Process,
    kernel_from: usize,
    bgp_from: usize,
}

impl<'a> Withdrawals<'a> {
    pub(crate) fn record(router: &'a Host, frr: &'a Frr) -> Result<Self> {
        frr.vtysh("debug bgp updates in")?;
        let monitor = Process::new(router, "route-monitor", ["ip", "monitor", "route"]);
        monitor.start()?;
        let mut recording = Self { router, frr, monitor, kernel_from: 0, bgp_from: 0 };
        recording.kernel_from = recording.kernel_log()?.len();
        recording.bgp_from = frr.bgpd.log()?.len();
        Ok(recording)
    }

    /// Every prefix that a node has withdrawn, or that has left the leaf, since the start.
    pub fn seen(&self) -> Result<BTreeSet<String>> {
        let (kernel, bgp) = (self.kernel_log()?, self.frr.bgpd.log()?);
        let deleted = kernel[self.kernel_from..]
            .lines()
            .filter(|line| line.contains(" proto bgp "))
            .filter_map(|line| line.strip_prefix("Deleted "));
        let withdrawn = bgp[self.bgp_from..]
            .lines()
            .filter(|line| line.ends_with("-- withdrawn"))
            .filter_map(|line| Some(line.split_once(" UPDATE about ")?.1));
        // An EVPN route follows its distinguisher.
        let prefixes = deleted
            .chain(withdrawn)
            .filter_map(|rest| rest.split(' ').nth(if rest.starts_with("RD ") { 2 } else { 0 }));
        let bare = |prefix: &str| {
            let host = if prefix.contains(':') { "/128" } else { "/32" };
            prefix.trim_end_matches(host).to_owned()
        };
        Ok(prefixes.map(bare).collect())
    }

    /// The monitor's log, once a marker route shows that it is listening and has caught up.
    fn kernel_log(&self) -> Result<String> {
        const MARKER: &str = "blackhole 198.19.255.255";
        let before = self.monitor.log()?.len();
        wait_until(|| {
            self.router.ip(&format!("route add {MARKER}\nroute delete {MARKER}"))?;
            let log = self.monitor.log()?;
            ensure!(log[before..].contains(MARKER), "the route monitor is silent");
            Ok(log)
        })
    }
}
