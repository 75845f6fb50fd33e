//! Brings the whole lab up.

use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};

use crate::runner::{Stack, job_here};
use crate::wait::join;
use crate::{Agent, Central, Client, Cloud, Driver, Leaf, Node, in_parallel};

/// The shape of a lab.
pub struct Options<'a> {
    /// Each node's `ovn-bridge-mappings`.
    pub nodes: &'a [&'a str],
    /// No ovn-northd and no ovn-controller: the cloud writes the Northbound columns and the patch
    /// ports that they would. It starts sooner and carries no packets. For the Southbound drivers
    /// it needs [`Cloud::serve_southbound`].
    pub light: bool,
}

pub struct Lab {
    pub nodes: Vec<Arc<Node>>,
    pub cloud: Cloud,
    pub central: Arc<Central>,
    pub client: Client,
    pub leaf: Leaf,
}

impl Lab {
    /// A lab whose nodes, `cmp1` and up, each map `physnet1` to `br-ex`.
    pub fn with_nodes(count: usize) -> Result<Self> {
        Self::start(&Options { nodes: &vec!["physnet1:br-ex"; count], light: false })
    }

    /// A light lab of one such node.
    pub fn light() -> Result<Self> {
        Self::start(&Options { nodes: &["physnet1:br-ex"], light: true })
    }

    /// The same, with what this agent's driver reads.
    pub fn light_for(agent: &Agent) -> Result<Self> {
        let lab = Self::light()?;
        if agent.driver != Driver::Northbound {
            lab.cloud.serve_southbound()?;
        }
        Ok(lab)
    }

    /// Returns when every daemon runs and every node has its BGP session.
    pub fn start(options: &Options) -> Result<Self> {
        ensure!(options.nodes.len() < 15, "the lab has addresses for 14 nodes");
        if Stack::here() == Stack::Old {
            // Open vSwitch 3.1, started in a kernel's first seconds, never handles a packet.
            let uptime: f32 = fs::read_to_string("/proc/uptime")?
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse()?;
            thread::sleep(Duration::from_secs_f32((11.0 - uptime).max(0.0)));
        }
        let leaf = Leaf::new()?;
        let (central, nodes) = thread::scope(|scope| {
            let central = scope.spawn(|| {
                leaf.frr.start()?;
                Central::start(&leaf, options.light)
            });
            let nodes = in_parallel(options.nodes.iter().zip(1..), |(mappings, number)| {
                let node = Node::new(&leaf, number, mappings)?;
                if !options.light && job_here()?.0.userspace_datapath {
                    node.bridge_uplink(number)?;
                }
                node.frr.start()?;
                Ok(Arc::new(node))
            });
            (join(central), nodes)
        });
        let (central, nodes) = (Arc::new(central?), nodes?);
        in_parallel(&nodes, |node| {
            match options.light {
                true => node.simulate_controller()?,
                false => node.controller.start()?,
            }
            node.expect_session()
        })?;
        let cloud = Cloud::new(&central, &nodes, options.light);
        Ok(Self { client: Client::new(&leaf)?, nodes, cloud, central, leaf })
    }

    /// Starts this agent on every node, in place of one that runs.
    pub fn start_agents(&self, agent: &Agent) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.start_agent(agent))
    }
}
