//! The addresses that a row would expose, before filters and conflict resolution.

use std::net::IpAddr;

use ipnet::IpNet;
use model::{
    evpn::Domain,
    exposure::{Claim, ProviderId, Reason},
    name::Name,
    net::Mac,
};

use crate::{
    neutron::values::{PortAddress, PortAddresses},
    store::Key,
};

/// The addresses of one row on a provider network.
#[derive(Clone)]
pub struct Candidate {
    pub provider: ProviderId,
    pub addresses: PortAddresses,
    /// A set column of the row with a malformed element, which `addresses` leaves out.
    pub malformed_field: Option<&'static str>,
    pub claim: Claim,
}

impl Candidate {
    /// For addresses whose subnet the row does not tell.
    pub fn bare(
        provider: ProviderId,
        addresses: impl IntoIterator<Item = IpAddr>,
        mac: Option<Mac>,
    ) -> Self {
        let cidrs = addresses.into_iter().map(IpNet::from);
        let addresses = cidrs.map(|cidr| PortAddress { cidr, mac }).collect();
        Self { provider, addresses, malformed_field: None, claim: Claim::Port }
    }

    /// Returns it as served by `gateway`.
    pub fn behind(self, gateway: &Name) -> Self {
        Self { claim: Claim::Gateway(gateway.clone()), ..self }
    }
}

/// A router gateway on this node.
pub struct Gateway {
    pub name: Name,
    pub router: Key,
    pub domain: Domain,
    pub candidate: Candidate,
    /// The router's other gateways, on any node.
    pub siblings: Vec<Sibling>,
}

/// Another gateway of the same router.
pub struct Sibling {
    pub name: Name,
    /// Whether it serves an address that both gateways could.
    pub has_precedence: bool,
    pub is_on_same_network: bool,
    pub cidrs: Vec<IpNet>,
}

impl Gateway {
    pub fn mac(&self) -> Option<Mac> {
        self.candidate.addresses.first()?.mac
    }

    /// Sorts gateways into routers. The first gateway of each carries its tenant subnets.
    pub fn by_router(gateways: &mut [Self]) -> impl Iterator<Item = &[Self]> {
        gateways.sort_unstable_by(|a, b| (a.router, &a.name).cmp(&(b.router, &b.name)));
        gateways.chunk_by(|a, b| a.router == b.router)
    }

    /// Returns the one among a router's local `gateways` that serves `address`, which is on
    /// `provider` if that is known. Exactly one gateway in the cloud does.
    pub fn find_serving(
        gateways: &[Self],
        provider: Option<ProviderId>,
        address: IpAddr,
    ) -> Result<&Self, Reason> {
        let mut reason = Reason::NoLocalGateway;
        for gateway in
            gateways.iter().filter(|it| provider.is_none_or(|id| it.candidate.provider == id))
        {
            let is_on_subnet =
                gateway.candidate.addresses.iter().any(|it| it.cidr.contains(&address));
            // As in ovn-northd, a gateway on the address's subnet wins, and then the first one.
            let is_preferred = |sibling: &&Sibling| {
                let sibling_is_on_subnet = sibling.cidrs.iter().any(|cidr| cidr.contains(&address));
                (provider.is_none() || sibling.is_on_same_network)
                    && (sibling_is_on_subnet, sibling.has_precedence) > (is_on_subnet, false)
            };
            match gateway.siblings.iter().find(is_preferred) {
                Some(sibling) => reason = Reason::OtherGateway { name: sibling.name.clone() },
                None => return Ok(gateway),
            }
        }
        Err(reason)
    }
}
