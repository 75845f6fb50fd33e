//! How each exposing method shows to the world: where its routes arrive, and who can reach them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use lab::{
    Agent, Client, Lab, LocalOvn, Routes, Vtep, in_parallel, wait_until, wait_until_with_timeout,
};

use super::method::{Domain, Method};
use super::model::{Entry, MOST_NETWORKS, addresses};

/// A neighbour cache can hold a reused address's old MAC for nearly a minute.
const PACKET_TIMEOUT: Duration = Duration::from_secs(120);
const POOL: &str = "198.18.0.0/16,2001:db8:100::/48";

pub struct Outside<'a> {
    lab: &'a Lab,
    vtep: Option<Vtep>,
    clients: BTreeMap<Domain, Client>,
    /// Each node's own OVN, under the method that has one.
    pub local: Vec<Arc<LocalOvn>>,
}

impl<'a> Outside<'a> {
    pub fn new(lab: &'a Lab, method: Method) -> Result<Self> {
        let vtep = method.is_evpn().then(|| crate::evpn::far_end(lab)).transpose()?;
        let mut clients = BTreeMap::from([(Domain::Underlay, Client::from((*lab.client).clone()))]);
        for network in (0..).take(MOST_NETWORKS) {
            let (domain, [v4, v6]) = (method.domain(network), addresses(network, 254));
            let client = match (domain, &vtep) {
                _ if clients.contains_key(&domain) => continue,
                (Domain::Routed(vni), Some(vtep)) => vtep.route(vni)?,
                (Domain::Bridged(vni), Some(vtep)) => {
                    vtep.bridge(vni, &[&format!("{v4}/24"), &format!("{v6}/64")])?
                }
                _ => continue,
            };
            clients.insert(domain, client);
        }
        let with_own_ovn = lab.nodes.iter().zip(1..).filter(|_| method == Method::Ovn);
        let local = in_parallel(with_own_ovn, |(node, number)| {
            LocalOvn::start(&lab.leaf, node, number, "system").map(Arc::new)
        })?;
        Ok(Self { lab, vtep, clients, local })
    }

    /// `agent` with the options that differ between nodes, for the one at this position.
    pub fn configure(&self, agent: &Agent, at: usize) -> Agent {
        match (self.local.get(at), &self.vtep) {
            (Some(local), _) => local.configure(agent).set_in(
                "local_ovn_cluster",
                "provider_networks_pool_prefixes",
                POOL,
            ),
            (_, Some(_)) => agent.set("evpn_local_ip", &self.lab.nodes[at].address),
            _ => agent.clone(),
        }
    }

    /// Waits until every domain has exactly the true routes, and each guest answers.
    pub fn expect(&self, truth: &[Entry]) -> Result<()> {
        for (&domain, client) in &self.clients {
            let here: Vec<_> = truth.iter().filter(|entry| entry.domain == domain).collect();
            let announced =
                here.iter().filter(|entry| entry.has_mac || !matches!(domain, Domain::Bridged(_)));
            let expected: Routes =
                announced.map(|it| (it.address.clone(), [it.node.name.clone()].into())).collect();
            wait_until(|| {
                let learned = self.routes(domain)?;
                ensure!(
                    learned == expected,
                    "{domain:?} differs:\n  expected {expected:?}\n learned {learned:?}"
                );
                Ok(())
            })?;
            if let Domain::Bridged(_) = domain {
                client.ip("neighbour flush dev eth0")?;
            }
            in_parallel(here, |Entry { address, service, .. }| {
                let Some((port, guest)) = service else { return Ok(()) };
                wait_until_with_timeout(PACKET_TIMEOUT, || {
                    let answered = client.udp(address, *port)?;
                    ensure!(answered == *guest, "{answered} answered at {address}, not {guest}");
                    Ok(())
                })
            })?;
        }
        Ok(())
    }

    fn routes(&self, domain: Domain) -> Result<Routes> {
        let routes = match (domain, &self.vtep) {
            (Domain::Routed(vni) | Domain::Bridged(vni), Some(vtep)) => vtep.routes(vni)?,
            _ => self.lab.leaf.routes()?,
        };
        // The leaf names each of a node's uplinks after it.
        let node = |link: &String| link.split('-').next().unwrap_or_default().to_owned();
        // Every node that routes a provider has its router's address.
        let of_guests = routes.iter().filter(|(prefix, _)| !prefix.ends_with(".1"));
        Ok(of_guests
            .map(|(prefix, links)| (prefix.clone(), links.iter().map(node).collect()))
            .collect())
    }
}
