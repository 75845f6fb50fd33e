//! A compute or gateway node: Open vSwitch, ovn-controller, FRR and the agent.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Deref;

use anyhow::{Context, Result, ensure};

use crate::central::{NB_PORT, SB_PORT};
use crate::leaf::LEAF_ADDRESS;
use crate::runner::job_here;
use crate::{Agent, Database, Frr, Host, NodeState, Process, wait_until};

pub struct Node {
    /// The name by which Neutron knows it.
    pub hostname: String,
    /// The name by which OVN knows it.
    pub chassis: String,
    /// Its end of the link to the leaf, and of its tunnels.
    pub address: String,
    /// The leaf's end of that link.
    pub peer: String,
    pub agent: Process,
    /// Not started in a light lab.
    pub controller: Process,
    pub vswitchd: Process,
    pub ovs: Database,
    pub frr: Frr,
    mappings: String,
    host: Host,
}

impl Node {
    /// Cables node `number` to the leaf and starts its Open vSwitch.
    pub(crate) fn new(leaf: &Host, number: u8, mappings: &str) -> Result<Self> {
        let host = Host::new(&format!("cmp{number}"))?;
        let (v4, v6) = uplink_subnets(number);
        let (address, peer, name) = (format!("{v4}.2"), format!("{v4}.1"), &host.name);
        host.forward()?;
        leaf.cable(name, &host, "eth0")?;
        leaf.ip(&format!("address add {peer}/30 dev {name}\naddress add {v6}:1/64 dev {name}"))?;
        host.ip(&format!("link set lo up\n{}", uplink_lines(number, "eth0")))?;
        host.write("/etc/iproute2/rt_tables", host.read("/usr/share/iproute2/rt_tables")?)?;
        let schema = "/usr/share/openvswitch/vswitch.ovsschema";
        let node = Self {
            hostname: format!("{name}.example.org"),
            chassis: format!("00000000-0000-4000-8000-{number:012}"),
            agent: Process::new(&host, "agent", Agent::ours().program),
            controller: Process::new(&host, "ovn-controller", ["ovn-controller", "--pidfile"]),
            vswitchd: Process::new(&host, "ovs-vswitchd", ["ovs-vswitchd", "--pidfile"])
                .ready_at("/run/openvswitch/br-int.mgmt"),
            ovs: Database::start(&host, "Open_vSwitch", schema, "/run/openvswitch/db", None)?,
            frr: Frr::new(&host, &frr_config(&address, &peer))?,
            mappings: mappings.to_owned(),
            address,
            peer,
            host,
        };
        node.configure_ovs(number)?;
        node.vswitchd.start()?;
        Ok(node)
    }

    fn configure_ovs(&self, number: u8) -> Result<()> {
        let Self { chassis, hostname, address, mappings, .. } = self;
        let mut command = format!(
            "ovs-vsctl --no-wait init -- set Open_vSwitch . external_ids:system-id={chassis} \
             external_ids:hostname={hostname} external_ids:ovn-bridge-mappings='\"{mappings}\"' \
             external_ids:ovn-remote=tcp:{LEAF_ADDRESS}:{SB_PORT} \
             external_ids:ovn-nb-remote=tcp:{LEAF_ADDRESS}:{NB_PORT} \
             external_ids:ovn-encap-type=geneve external_ids:ovn-encap-ip={address} \
             -- add-br br-int -- set Bridge br-int fail_mode=secure other_config:disable-in-band=true"
        );
        // Fixed addresses, so that two labs can be compared.
        for (index, bridge) in self.provider_bridges().into_iter().enumerate() {
            command += &format!(
                " -- add-br {bridge} -- set Bridge {bridge} other_config:hwaddr=02:00:00:00:{number:02x}:{index:02x}"
            );
        }
        if job_here()?.0.userspace_datapath {
            command += " -- set Open_vSwitch . external_ids:ovn-bridge-datapath-type=netdev";
            for bridge in self.provider_bridges().into_iter().chain(["br-int"]) {
                command += &format!(" -- set Bridge {bridge} datapath_type=netdev");
            }
        }
        self.sh(&command)?;
        Ok(())
    }

    /// Gives the integration bridge a flow that returns after a restart, as ovn-controller's would.
    /// Its patch ports are protected, so that flow forwards nothing between them.
    pub(crate) fn simulate_controller(&self) -> Result<()> {
        self.sh("ovs-vsctl set Bridge br-int fail_mode=standalone; ovs-ofctl add-flow br-int priority=0,actions=NORMAL").map(drop)
    }

    /// Moves the uplink's addresses to a bridge. In userspace, Open vSwitch sends Geneve out of
    /// nothing else.
    pub(crate) fn bridge_uplink(&self, number: u8) -> Result<()> {
        self.sh(&format!(
            "ip address flush dev eth0; ip -6 route flush default; ip link set eth0 arp off
            ovs-vsctl add-br br-phy -- add-port br-phy eth0 \
              -- set Bridge br-phy datapath_type=netdev other_config:hwaddr=02:00:00:01:{number:02x}:00"
        ))?;
        self.ip(&uplink_lines(number, "br-phy")).map(drop)
    }

    /// Writes the agent's configuration and starts it, after stopping one that runs.
    pub fn start_agent(&self, agent: &Agent) -> Result<()> {
        if self.agent.is_running() {
            self.agent.stop()?;
        }
        self.write(Agent::CONFIG, &agent.config)?;
        let flags = ["--config-file", Agent::CONFIG].map(String::from);
        self.agent.set_command([agent.program.as_slice(), &flags].concat());
        self.agent.start()
    }

    /// Rewrites the running agent's configuration, and sends it SIGHUP.
    pub fn reload_agent(&self, agent: &Agent) -> Result<()> {
        self.write(Agent::CONFIG, &agent.config)?;
        self.agent.signal(crate::Signal::SIGHUP)
    }

    /// Appends to `frr.conf` what `routing-config` prints, and returns that.
    pub fn add_routing_config(&self, agent: &Agent) -> Result<String> {
        let lines = self.command(agent, &["routing-config"])?.expect(0, &[])?.stdout;
        self.write(Frr::CONFIG, self.read(Frr::CONFIG)? + &lines)?;
        Ok(lines)
    }

    /// Returns what `status --json` prints.
    pub fn get_status(&self) -> Result<serde_json::Value> {
        self.command(&Agent::ours(), &["status", "--json"])?.json()
    }

    /// Waits until the status has `expected` at the JSON pointer `path`.
    pub fn expect_status(&self, path: &str, expected: impl Into<serde_json::Value>) -> Result<()> {
        let expected = expected.into();
        wait_until(|| {
            let status = self.get_status()?;
            ensure!(
                status.pointer(path) == Some(&expected),
                "{path} is not {expected}: {status:#}"
            );
            Ok(())
        })
    }

    /// Waits until the status has a problem with this `code` that names `subject`.
    pub fn expect_problem(&self, code: &str, subject: &str) -> Result<()> {
        wait_until(|| {
            let problems = self.get_status()?["problem_details"].take();
            let is_match = |it: &serde_json::Value| {
                it["code"] == code && it["message"].as_str().is_some_and(|it| it.contains(subject))
            };
            ensure!(
                problems.as_array().into_iter().flatten().any(is_match),
                "no {code} for {subject:?}: {problems:#}"
            );
            Ok(())
        })
    }

    pub fn get_counter(&self, name: &str) -> Result<u64> {
        self.get_status()?["counters"][name].as_u64().with_context(|| format!("no counter {name}"))
    }

    /// Runs `damage`, and waits until the agent has counted a repair.
    pub fn expect_repair_after<T>(&self, damage: impl FnOnce() -> Result<T>) -> Result<T> {
        let count = self.get_counter("repairs")?;
        let result = damage()?;
        wait_until(|| {
            ensure!(self.get_counter("repairs")? > count, "no repair was counted");
            Ok(())
        })?;
        Ok(result)
    }

    /// Waits for the BGP session with the leaf.
    pub fn expect_session(&self) -> Result<()> {
        wait_until(|| {
            let summary = self.frr.show_bgp("ipv4 unicast summary json")?;
            ensure!(summary.contains("\"Established\""), "{} has no BGP session", self.name);
            Ok(())
        })
    }

    /// Everything on the node that an agent may write.
    pub fn state(&self) -> Result<NodeState> {
        NodeState::of(self)
    }

    pub(crate) fn provider_bridges(&self) -> BTreeSet<&str> {
        self.mappings().map(|(_, bridge)| bridge).collect()
    }

    fn mappings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.mappings.split(',').filter_map(|mapping| mapping.split_once(':'))
    }

    /// Makes the patch ports that ovn-controller would, if the physical network is mapped here.
    pub fn patch_localnet(&self, localnet: &str, physnet: &str) -> Result<()> {
        self.patch_localnets(&[localnet], physnet)
    }

    /// The same for several, in one transaction.
    pub fn patch_localnets(&self, localnets: &[impl Display], physnet: &str) -> Result<()> {
        if let Some((_, bridge)) = self.mappings().find(|(name, _)| *name == physnet) {
            let mut command = String::from("ovs-vsctl");
            for localnet in localnets {
                let (near, far) =
                    (format!("patch-{localnet}-to-br-int"), format!("patch-br-int-to-{localnet}"));
                command += &format!(
                    " -- add-port {bridge} {near} -- set Interface {near} type=patch options:peer={far} \
                     -- add-port br-int {far} -- set Port {far} protected=true -- set Interface {far} type=patch options:peer={near}"
                );
            }
            self.run(&Vec::from_iter(command.split(' ')))?;
        }
        Ok(())
    }
}

impl Deref for Node {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

/// How the addresses on a node's link to the leaf begin.
fn uplink_subnets(number: u8) -> (String, String) {
    (format!("198.19.{}", 240 + number), format!("2001:db8:f:{number}:"))
}

fn uplink_lines(number: u8, link: &str) -> String {
    let (v4, v6) = uplink_subnets(number);
    format!(
        "link set {link} up
        address add {v4}.2/30 dev {link}
        address add {v6}:2/64 dev {link}
        route add default via {v4}.1
        route add default via {v6}:1"
    )
}

/// The operator's part. A node takes no routes, having a default route to the leaf.
fn frr_config(address: &str, peer: &str) -> String {
    format!(
        "frr defaults datacenter
bgp route-map delay-timer 1
route-map nothing deny 10
router bgp 64999
 bgp router-id {address}
 coalesce-time 10
 neighbor {peer} remote-as external
 neighbor {peer} timers 60 180
 neighbor {peer} timers connect 1
 neighbor {peer} capability extended-nexthop
 address-family ipv4 unicast
  neighbor {peer} route-map nothing in
 address-family ipv6 unicast
  neighbor {peer} activate
  neighbor {peer} route-map nothing in
 address-family l2vpn evpn
  neighbor {peer} activate
  advertise-all-vni
"
    )
}
