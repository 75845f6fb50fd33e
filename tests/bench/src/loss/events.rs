//! Sets up each event, and makes it happen.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use lab::cloud::{Gateway, Migration, Mode, Network, Segment};
use lab::manual::example;
use lab::{Agent, Driver, Frr, Lab, Layout, Node, Signal, Traffic};

use super::meter::Meter;
use super::{Circumstance, Event, Loss, LossTrial};
use crate::cloud::Schema;
use crate::testbed::{STAND_IN_ROUTING, STAND_INS};
use crate::trial::Implementation;

const INSTALL: &str = include_str!("../../../../docs/guides/install.md");
const OPERATING: &str = include_str!("../../../../docs/guides/operating.md");
/// Outside a VRF, the announced addresses are the node's own. Their packets must still be forwarded.
const STAND_IN_FORWARDING: &str =
    "ip rule add priority 32500 lookup local; ip rule delete priority 0
    sysctl -w net.ipv4.conf.all.accept_local=1";
const GATEWAY: &str = "198.18.0.2";
const PUBLIC: &str = "198.18.0.10";
const FLOATING_IP: &str = "198.18.0.20";
const FIXED: &str = "10.0.0.11";
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(30);

/// Things move between the first two nodes. The third has the guests that stay, and OVN's own sender.
pub struct Site {
    trial: LossTrial,
    lab: Lab,
    agent: Agent,
    public: Network,
    private: Network,
}

impl Site {
    pub fn new(trial: LossTrial) -> Result<Self> {
        let lab = Lab::with_nodes(3)?;
        lab.leaf.spread_flows()?;
        lab.leaf.sh(example(OPERATING, "Detect a dead chassis")?)?;
        let is_distributed = if trial.event == Event::FloatingIpMove { "True" } else { "False" };
        lab.leaf.sh(&format!(
            "ovn-nbctl set NB_Global . 'external_ids:\"neutron:fip-distributed\"={is_distributed}'"
        ))?;
        let driver = match trial.schema {
            Schema::Northbound => Driver::Northbound,
            Schema::Southbound => Driver::Southbound,
        };
        let agent = match trial.implementation {
            Implementation::Ours => Agent::ours().layout(Layout::Compact),
            Implementation::Python => {
                for node in &lab.nodes {
                    node.ip(STAND_INS)?;
                    node.frr.vtysh(STAND_IN_ROUTING)?;
                    node.sh(STAND_IN_FORWARDING)?;
                }
                Agent::python()
            }
        };
        let public = lab.cloud.provider_network(
            "public",
            &[Segment::Flat("physnet1")],
            &["198.18.0.0/16"],
        )?;
        let private = lab.cloud.tenant_network("private", &["10.0.0.0/16"])?;
        Ok(Self { trial, agent: agent.driver(driver), lab, public, private })
    }

    pub fn repeat_event(&self) -> Result<Vec<Loss>> {
        match self.trial.event {
            Event::GatewayMove(count) => self.move_gateway(count),
            Event::GatewayCrash(circumstance) => self.crash_gateway(circumstance),
            Event::Migration | Event::AbortedMigration => self.migrate(),
            Event::VipFailover => self.fail_vip_over(),
            Event::FloatingIpMove => self.move_floating_ip(),
            Event::Reload | Event::GracefulRestart | Event::BareReload | Event::AgentRestart => {
                self.maintain_node()
            }
        }
    }

    /// Calls `run` with the run's index. It stops at flows that stay dead.
    fn repeat(
        &self,
        meter: &Meter,
        mut run: impl FnMut(usize) -> Result<Loss>,
    ) -> Result<Vec<Loss>> {
        let mut losses = Vec::new();
        for index in 0..self.trial.run_count {
            match meter.expect_flowing(RECOVERY_TIMEOUT) {
                Err(_) if self.trial.implementation == Implementation::Python => break,
                result => result?,
            }
            losses.push(run(index)?);
            if self.trial.implementation == Implementation::Python
                && losses[index].from_fabric.is_none()
            {
                break;
            }
        }
        Ok(losses)
    }

    /// Starts the agents, and traffic to `address` from the client and to `inner` from a guest on `network`.
    fn start_traffic(
        &self,
        address: &str,
        (network, source, inner): (&Network, &str, &str),
    ) -> Result<Meter> {
        let peer = network.vm("peer", &[source], &self.lab.nodes[2])?;
        self.lab.start_agents(&self.agent)?;
        Meter::start((&self.lab.client, address), (&peer.guest, inner))
    }

    /// Returns the node that has the address in this run, and the other one.
    fn get_pair(&self, index: usize) -> (&Node, &Node) {
        (&self.lab.nodes[index % 2], &self.lab.nodes[1 - index % 2])
    }

    fn maintain_node(&self) -> Result<Vec<Loss>> {
        let (node, event) = (&self.lab.nodes[0], self.trial.event);
        Traffic::reflect(&self.public.vm("web", &[PUBLIC], node)?.guest, PUBLIC)?;
        Traffic::reflect(&self.private.vm("app", &[FIXED], node)?.guest, FIXED)?;
        if matches!(event, Event::Reload | Event::GracefulRestart) {
            node.add_routing_config(&self.agent)?;
            node.write(
                Frr::CONFIG,
                node.read(Frr::CONFIG)? + example(INSTALL, "Graceful restart")?,
            )?;
            node.frr.restart()?;
        }
        let meter = self.start_traffic(PUBLIC, (&self.private, "10.0.0.3", FIXED))?;
        self.repeat(&meter, |_| {
            meter.measure(|| match event {
                Event::AgentRestart => node.start_agent(&self.agent),
                Event::GracefulRestart => {
                    node.frr.bgpd.kill()?;
                    node.frr.start()?;
                    node.expect_session()?;
                    // The peer drops the stale routes at the end-of-RIB marker.
                    thread::sleep(Duration::from_secs(1));
                    Ok(())
                }
                _ => node.frr.reload(),
            })
        })
    }

    /// The gateway has `count` centralized floating IPs. OVN's own stream passes it too.
    fn create_gateway(&self, count: u16) -> Result<(Gateway, Meter)> {
        let nodes = &self.lab.nodes;
        let router = self.lab.cloud.router("router", &[&self.private])?;
        let gateway = router.gateway(&self.public, &[GATEWAY], &[&nodes[0], &nodes[1]])?;
        gateway.enable_snat()?;
        let vm = self.private.vm("app", &[FIXED], &nodes[2])?;
        Traffic::reflect(&vm.guest, FIXED)?;
        gateway.floating_ip(FLOATING_IP, &vm.port, Mode::Centralized)?;
        gateway.add_unused_floating_ips((1..count).map(|index| {
            let [high, low] = (index + 256).to_be_bytes();
            (format!("198.18.{high}.{low}"), format!("10.0.{high}.{low}"))
        }))?;
        let meter = self.start_traffic(FLOATING_IP, (&self.private, "10.0.0.3", FLOATING_IP))?;
        self.lab.expect_bfd_up()?;
        Ok((gateway, meter))
    }

    fn move_gateway(&self, count: u16) -> Result<Vec<Loss>> {
        let (gateway, meter) = self.create_gateway(count)?;
        self.repeat(&meter, |index| {
            let (old, new) = self.get_pair(index);
            meter.measure(|| {
                gateway.schedule(&[new, old])?;
                gateway.expect_on(new)
            })
        })
    }

    fn crash_gateway(&self, circumstance: Circumstance) -> Result<Vec<Loss>> {
        let (gateway, meter) = self.create_gateway(1)?;
        let Lab { nodes, leaf, central, .. } = &self.lab;
        let stopped = match circumstance {
            Circumstance::NorthdStopped => vec![&central.northd],
            Circumstance::DatabasesStopped => vec![&central.nb.server, &central.sb.server],
            Circumstance::LinkUp | Circumstance::LinkDown => Vec::new(),
        };
        self.repeat(&meter, |_| {
            stopped.iter().try_for_each(|it| it.signal(Signal::SIGSTOP))?;
            let loss = meter.measure(|| {
                nodes[0].crash()?;
                if circumstance == Circumstance::LinkDown { leaf.unplug(&nodes[0]) } else { Ok(()) }
            })?;
            stopped.iter().try_for_each(|it| it.signal(Signal::SIGCONT))?;
            gateway.expect_on(&nodes[1])?;
            leaf.plug(&nodes[0])?;
            nodes[0].recover()?;
            self.lab.expect_bfd_up()?;
            gateway.expect_on(&nodes[0])?;
            Ok(loss)
        })
    }

    fn migrate(&self) -> Result<Vec<Loss>> {
        let vm = self.public.vm("web", &[PUBLIC], &self.lab.nodes[0])?;
        Traffic::reflect(&vm.guest, PUBLIC)?;
        let twin = self.private.vm("app", &[FIXED], &self.lab.nodes[0])?;
        Traffic::reflect(&twin.guest, FIXED)?;
        let mut migrations =
            [vm.migratable_to(&self.lab.nodes[1])?, twin.migratable_to(&self.lab.nodes[1])?];
        let meter = self.start_traffic(PUBLIC, (&self.private, "10.0.0.3", FIXED))?;
        let steps: &[fn(&Migration) -> Result<()>] = match self.trial.event {
            Event::Migration => &[
                Migration::begin,
                Migration::resume,
                Migration::activate,
                Migration::clean_up_source,
            ],
            _ => &[Migration::begin, Migration::abort],
        };
        self.repeat(&meter, |_| {
            let loss = meter.measure(|| {
                steps.iter().try_for_each(|step| {
                    lab::in_parallel(&migrations, step)?;
                    thread::sleep(Duration::from_millis(400));
                    Ok(())
                })
            })?;
            if self.trial.event == Event::Migration {
                migrations.iter_mut().for_each(Migration::reverse);
            }
            Ok(loss)
        })
    }

    fn fail_vip_over(&self) -> Result<Vec<Loss>> {
        let mut vips = Vec::new();
        for (network, vip, prefix) in
            [(&self.public, PUBLIC, "198.18.0.3"), (&self.private, FIXED, "10.0.0.3")]
        {
            let boot = |index: usize| {
                let address = format!("{prefix}{index}");
                let vm = network.vm(&address, &[&address], &self.lab.nodes[index])?;
                Traffic::reflect(&vm.guest, vip).map(|()| vm)
            };
            let parents = [boot(0)?, boot(1)?];
            let port = network.virtual_port(vip, &[&parents[0], &parents[1]])?;
            parents[0].claim(&port)?;
            vips.push((vip, port, parents));
        }
        let meter = self.start_traffic(PUBLIC, (&self.private, "10.0.0.3", FIXED))?;
        self.repeat(&meter, |index| {
            meter.measure(|| {
                lab::in_parallel(&vips, |(vip, port, parents)| {
                    parents[index % 2].guest.ip(&format!("address delete {vip}/32 dev eth0"))?;
                    parents[1 - index % 2].claim(port)
                })
                .map(drop)
            })
        })
    }

    fn move_floating_ip(&self) -> Result<Vec<Loss>> {
        let router = self.lab.cloud.router("router", &[&self.private])?;
        let gateway = router.gateway(&self.public, &[GATEWAY], &[&self.lab.nodes[2]])?;
        gateway.enable_snat()?;
        let boot = |index: usize| {
            let address = format!("10.0.0.1{index}");
            let vm = self.private.vm(&address, &[&address], &self.lab.nodes[index])?;
            Traffic::reflect(&vm.guest, &address).map(|()| vm)
        };
        let vms = [boot(0)?, boot(1)?];
        let floating_ip = gateway.floating_ip(FLOATING_IP, &vms[0].port, Mode::Distributed)?;
        let meter = self.start_traffic(FLOATING_IP, (&self.private, "10.0.0.3", FLOATING_IP))?;
        self.repeat(&meter, |index| meter.measure(|| floating_ip.move_to(&vms[1 - index % 2].port)))
    }
}
