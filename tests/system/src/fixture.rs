//! Pieces of cloud that many tests start from.

use anyhow::Result;
use lab::cloud::{Network, Port, Segment};
use lab::{Agent, Lab};

/// Flat on `physnet1`: 203.0.113.0/24 and 2001:db8:1::/64.
pub fn public_network(lab: &Lab) -> Result<Network> {
    lab.cloud.provider_network(
        "public",
        &[Segment::Flat("physnet1")],
        &["203.0.113.0/24", "2001:db8:1::/64"],
    )
}

/// The addresses of [`OnePort`]'s port.
pub const WEB: [&str; 2] = ["203.0.113.10", "2001:db8:1::10"];

/// A light lab with one port that is up on the public network.
pub struct OnePort {
    pub lab: Lab,
    pub public: Network,
    pub port: Port,
}

impl OnePort {
    /// The address that comes and goes in [`Self::expect_agent_reacts`].
    pub const PROBE: &str = "203.0.113.250";

    /// For the Northbound driver.
    pub fn new() -> Result<Self> {
        Self::in_lab(Lab::light()?)
    }

    pub fn in_lab(lab: Lab) -> Result<Self> {
        let public = public_network(&lab)?;
        let port = public.port("web", &WEB)?;
        port.bind(&lab.nodes[0])?;
        Ok(Self { lab, public, port })
    }

    /// For this agent's driver, once it has announced the port.
    pub fn announced_by(agent: &Agent) -> Result<Self> {
        let this = Self::in_lab(Lab::light_for(agent)?)?;
        this.lab.start_agents(agent)?;
        this.expect_announced()?;
        Ok(this)
    }

    /// Waits until the leaf has the port's addresses and no other.
    pub fn expect_announced(&self) -> Result<()> {
        self.lab.leaf.expect_routes(&[(&self.lab.nodes[0], &WEB)])
    }

    /// Brings another port up and deletes it, so that the agent has surely seen all before it.
    pub fn expect_agent_reacts(&self) -> Result<()> {
        let (port, node) = (self.public.port("probe", &[Self::PROBE])?, &self.lab.nodes[0]);
        port.bind(node)?;
        self.lab.leaf.expect_routes(&[(node, &WEB), (node, &[Self::PROBE])])?;
        port.delete()?;
        self.expect_announced()
    }
}
