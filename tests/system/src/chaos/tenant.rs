//! The model's routers: a gateway, with floating IPs and load balancers in front of two guests.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use lab::cloud::{Balancer, FloatingIp, Gateway, Mode, Port, Router};
use lab::{Cloud, ECHO_PORT, Node};

use super::method::{Domain, Method};
use super::model::{Entry, Guest, Provider};

const LISTENER: u16 = 80;
const MOST_BALANCERS: usize = 2;

pub struct Tenant {
    name: String,
    router: Router,
    method: Method,
    domain: Domain,
    /// The first one hosts the gateway.
    candidates: Vec<Arc<Node>>,
    guests: [Guest; 2],
    uplink: Option<Uplink>,
}

/// All that comes and goes with a gateway.
struct Uplink {
    gateway: Gateway,
    addresses: [String; 2],
    floating: Option<Floating>,
    balancers: Vec<Balanced>,
}

struct Floating {
    ip: FloatingIp,
    address: String,
    mode: Mode,
    guest: usize,
}

struct Balanced {
    balancer: Balancer,
    /// Port forwarding has none.
    vip: Option<Port>,
    address: String,
    guest: usize,
}

impl Balanced {
    fn delete(&self) -> Result<()> {
        self.balancer.delete()?;
        self.vip.iter().try_for_each(Port::delete)
    }
}

impl Tenant {
    pub fn new(
        cloud: &Cloud,
        nodes: &[Arc<Node>],
        number: usize,
        method: Method,
        rng: &mut Rng,
    ) -> Result<Self> {
        let name = format!("tenant{number}");
        let network = cloud.tenant_network(&name, &["10.0.0.0/24", "fd00::/64"])?;
        let mut candidates = nodes.to_vec();
        rng.shuffle(&mut candidates);
        let boot = |at: usize| {
            let addresses = [format!("10.0.0.1{at}"), format!("fd00::1{at}")];
            Guest::boot(&network, &format!("{name}-{at}"), &addresses, &candidates[at])
        };
        let (guests, router) = ([boot(0)?, boot(1)?], cloud.router(&name, &[&network])?);
        let domain = method.domain(number.try_into()?);
        Ok(Self { name, router, method, domain, candidates, guests, uplink: None })
    }

    /// Makes one change, and says which.
    pub fn change(&mut self, on: &mut Provider, taken: &[String], rng: &mut Rng) -> Result<String> {
        let (fresh, guest) = (on.allocate(taken), rng.usize(..self.guests.len()));
        let Some(mut uplink) = self.uplink.take() else {
            let (addresses, nodes) = (fresh.each_ref().map(String::as_str), self.schedule(rng));
            let nodes: Vec<&Node> = nodes.iter().map(Arc::as_ref).collect();
            let gateway = self.router.gateway(&on.network, &addresses, &nodes)?;
            if let (Method::RouterVrf, Domain::Routed(vni)) = (self.method, self.domain) {
                self.router.annotate(&[("vni", &vni.to_string()), ("as", "64999")])?;
            }
            self.uplink =
                Some(Uplink { gateway, addresses: fresh, floating: None, balancers: Vec::new() });
            return Ok(format!("{} gets a gateway on {}", self.name, nodes[0].name));
        };
        let what = match rng.u8(..12) {
            0 => {
                uplink.floating.iter().try_for_each(|floating| floating.ip.delete())?;
                uplink.balancers.iter().try_for_each(Balanced::delete)?;
                self.router.detach(&on.network)?;
                return Ok(format!("{} loses its gateway", self.name));
            }
            1..=3 => {
                let nodes = self.schedule(rng);
                uplink.gateway.schedule(&nodes.iter().map(Arc::as_ref).collect::<Vec<_>>())?;
                format!("the gateway goes to {}", nodes[0].name)
            }
            // That driver announces neither floating IPs nor balancers.
            kind if kind == 4 || self.method == Method::RouterVrf => self.guests[guest].toggle()?,
            5..=8 => self.change_floating_ip(&mut uplink, fresh, guest, rng)?,
            _ => self.change_balancers(&mut uplink, on, fresh, guest, rng)?,
        };
        self.uplink = Some(uplink);
        Ok(format!("{}: {what}", self.name))
    }

    fn schedule(&mut self, rng: &mut Rng) -> Vec<Arc<Node>> {
        rng.shuffle(&mut self.candidates);
        self.candidates.clone()
    }

    fn change_floating_ip(
        &self,
        uplink: &mut Uplink,
        [address, _]: [String; 2],
        guest: usize,
        rng: &mut Rng,
    ) -> Result<String> {
        let port = &self.guests[guest].vm.port;
        let what;
        (what, uplink.floating) = match uplink.floating.take() {
            None => {
                let (mode, kind) = match rng.bool() {
                    true => (Mode::Distributed, "distributed"),
                    false => (Mode::Centralized, "centralized"),
                };
                let ip = uplink.gateway.floating_ip(&address, port, mode)?;
                (
                    format!("{address} is a {kind} floating IP"),
                    Some(Floating { ip, address, mode, guest }),
                )
            }
            Some(floating) if floating.guest != guest => {
                floating.ip.move_to(port)?;
                (format!("{} moves", floating.address), Some(Floating { guest, ..floating }))
            }
            Some(floating) => {
                floating.ip.delete()?;
                (format!("{} is deleted", floating.address), None)
            }
        };
        Ok(what)
    }

    fn change_balancers(
        &self,
        uplink: &mut Uplink,
        on: &Provider,
        fresh: [String; 2],
        guest: usize,
        rng: &mut Rng,
    ) -> Result<String> {
        let at = rng.usize(..MOST_BALANCERS);
        if at < uplink.balancers.len() {
            let gone = uplink.balancers.swap_remove(at);
            gone.delete()?;
            return Ok(format!("the balancer at {} is deleted", gone.address));
        }
        let (member, kind) = (&self.guests[guest].vm.port, rng.usize(..3));
        let address = fresh[kind % 2].clone();
        let (balancer, vip) = if kind == 2 {
            (self.router.port_forwarding(&address, LISTENER, member)?, None)
        } else {
            let (balancer, vip) =
                self.router.load_balancer(&on.network, &address, LISTENER, member)?;
            (balancer, Some(vip))
        };
        let what = format!("{address} is {}", if vip.is_some() { "balanced" } else { "forwarded" });
        uplink.balancers.push(Balanced { balancer, vip, address, guest });
        Ok(what)
    }

    pub fn truth(&self) -> Vec<Entry> {
        let Some(uplink) = &self.uplink else { return Vec::new() };
        let at_gateway = |address: &String, service| Entry {
            domain: self.domain,
            has_mac: true,
            address: address.clone(),
            node: self.candidates[0].clone(),
            service,
        };
        let mut truth: Vec<_> = uplink.addresses.iter().map(|it| at_gateway(it, None)).collect();
        for Balanced { address, guest, .. } in &uplink.balancers {
            let entry = at_gateway(address, self.guests[*guest].service(LISTENER));
            truth.push(Entry { has_mac: false, ..entry });
        }
        if let Some(Floating { address, mode, guest, .. }) = &uplink.floating {
            // OVN sends all that a member's port says to the gateway, past the node that could undo
            // a distributed NAT.
            let is_member = |it: &Balanced| it.guest == *guest && !it.address.contains(':');
            let diverted = *mode == Mode::Distributed && uplink.balancers.iter().any(is_member);
            let guest = &self.guests[*guest];
            let entry = at_gateway(address, guest.service(ECHO_PORT).filter(|_| !diverted));
            truth.extend(match mode {
                Mode::Centralized => Some(entry),
                Mode::Distributed => {
                    guest.running.then(|| Entry { node: guest.node.clone(), ..entry })
                }
            });
        }
        truth
    }

    /// The truth for the Southbound EVPN driver.
    pub fn guests_at_gateway(&self) -> impl Iterator<Item = Entry> {
        let guests = self.guests.iter().filter(|_| self.uplink.is_some());
        let entries = guests.flat_map(|guest| guest.entries(self.domain));
        entries.map(|entry| Entry { node: self.candidates[0].clone(), ..entry })
    }

    /// Those that it holds on the provider network, announced or not.
    pub fn addresses(&self) -> Vec<String> {
        let floating = self.uplink.iter().flat_map(|it| &it.floating).map(|it| it.address.clone());
        self.truth().into_iter().map(|entry| entry.address).chain(floating).collect()
    }
}
