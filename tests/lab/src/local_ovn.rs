//! A node's own OVN and its two uplinks, set up with the commands of the operator's page.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{Agent, Database, Frr, Leaf, Node, Process, wait_until};

const PAGE: &str = include_str!("../../../docs/guides/ovn-method.md");
const UPLINKS: [u8; 2] = [1, 2];

/// The node peers only over the uplinks, which the leaf calls `cmp1-1` and `cmp1-2`, and does not
/// forward.
pub struct LocalOvn {
    pub nb: Database,
    pub sb: Database,
    /// ovn-northd and ovn-controller.
    pub daemons: Vec<Process>,
    number: u8,
}

/// The code blocks of the page in one language.
fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    PAGE.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn ipv4(number: u8) -> String {
    format!("198.19.{}", 240 + number)
}

impl LocalOvn {
    /// `number` is that in the node's name, and `datapath` is `system` or `netdev`.
    pub fn start(leaf: &Leaf, node: &Node, number: u8, datapath: &str) -> Result<Self> {
        let (v4, v6) = (ipv4(number), format!("2001:db8:f:{number}"));
        for n in UPLINKS {
            let near = format!("{}-{n}", node.name);
            leaf.cable(&near, node, &format!("eth{n}"))?;
            leaf.ip(&format!(
                "address add {v4}.{}/30 dev {near}\naddress add {v6}{n}::1/64 dev {near}",
                4 * n + 1
            ))?;
            leaf.write(&format!("/proc/sys/net/ipv6/conf/{near}/keep_addr_on_down"), "1")?;
            // A real wire has checksums filled in, and a NIC under DPDK has no kernel behind it.
            leaf.run(&["ethtool", "-K", &near, "tx", "off"])?;
            node.ip(&format!("link set eth{n} arp off"))?;
        }
        node.write("/proc/sys/net/ipv4/ip_forward", "0")?;
        node.write("/proc/sys/net/ipv6/conf/all/forwarding", "0")?;
        node.sh(&format!("ovs-vsctl set Bridge br-int datapath_type={datapath} -- set Bridge br-ex datapath_type={datapath}"))?;

        let mut commands = blocks("sh");
        let (set_up, daemons) =
            commands.next().zip(commands.next()).context("the page lacks its commands")?;
        node.sh(&format!("DATAPATH={datapath} IPV4={v4} IPV6={v6}\n{set_up}"))?;
        let serve = |name, short: &str| {
            let schema = format!("/usr/share/ovn/ovn-{short}.ovsschema");
            Database::start(node, name, &schema, &format!("/run/ovn/ovn{short}_db"), None)
        };
        let (nb, sb) = (serve("OVN_Northbound", "nb")?, serve("OVN_Southbound", "sb")?);
        let daemon = |line: &str| Process::new(node, &line.replace(' ', ""), line.split(' '));
        let daemons: Vec<_> = daemons.lines().map(daemon).collect();
        daemons.iter().try_for_each(Process::start)?;

        let peers =
            UPLINKS.map(|n| format!(" neighbor {v4}.{} peer-group up\n", 4 * n + 1)).concat();
        node.write(
            Frr::CONFIG,
            format!(
                "frr defaults datacenter
route-map nothing deny 10
router bgp 64999
 bgp router-id {}
 coalesce-time 10
 neighbor up peer-group
 neighbor up remote-as external
 neighbor up timers 60 180
 neighbor up timers connect 1
{peers} address-family ipv4 unicast
  neighbor up route-map nothing in
 address-family ipv6 unicast
  neighbor up activate
  neighbor up route-map nothing in
",
                node.address
            ),
        )?;
        node.frr.restart()?;
        // ovn-controller 25.03.0 now and then crashes as it starts. Its unit would start it again.
        wait_until(|| {
            let registered = sb.select("Chassis", &json!(["name", "!=", ""]), "name")?;
            let ended = Vec::from_iter(daemons.iter().filter(|daemon| !daemon.is_running()));
            ended.iter().try_for_each(|daemon| daemon.start())?;
            ensure!(ended.is_empty() && !registered.is_empty(), "the node's own OVN is not up");
            Ok(())
        })?;
        Ok(Self { nb, sb, daemons, number })
    }

    /// `agent` with the page's options, for this node.
    pub fn configure(&self, agent: &Agent) -> Agent {
        let options = blocks("ini").collect::<String>().replace(&ipv4(1), &ipv4(self.number));
        let mut agent = agent.clone();
        agent.config += &options.replace(":f:1", &format!(":f:{}", self.number));
        agent
    }

    /// Has the leaf run BFD towards this node's uplinks, for as long as the result lives.
    pub fn watch_from(&self, leaf: &Leaf) -> Result<Process> {
        let command = "/usr/lib/frr/bfdd --vty_port 0 --log stdout".split(' ');
        let bfdd = Process::new(leaf, "bfdd", command).ready_at("/run/frr/bfdd.vty");
        bfdd.start()?;
        let (v4, v6) = (ipv4(self.number), format!("2001:db8:f:{}", self.number));
        let peers = UPLINKS.map(|n| {
            format!(
                "peer {v4}.{}\nexit\npeer {v6}{n}::2 local-address {v6}{n}::1\nexit\n",
                4 * n + 2
            )
        });
        leaf.frr.vtysh(&format!("configure terminal\nbfd\n{}", peers.concat().trim_end()))?;
        Ok(bfdd)
    }
}
