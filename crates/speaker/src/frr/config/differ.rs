//! The inputs and the result of one comparison with FRR's running configuration.

use std::{collections::BTreeSet, net::Ipv4Addr};

use model::settings::Settings;
use planner::routing::RoutingConfig;

use crate::{
    ConfigPlan, ConfigProblem,
    frr::config::{ConfigError, RunningConfig, Script, running::Context},
};

/// What FRR's daemons hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FrrState {
    pub bgp: RunningConfig,
    /// VRFs and interfaces. Only EVPN needs them read.
    pub zebra: RunningConfig,
    /// That of the default instance. It is only needed after [`ConfigError::NoRouterId`].
    pub router_id: Option<Ipv4Addr>,
}

impl FrrState {
    /// Returns the FRR of a node that an operator has set up and on which no agent has run.
    pub fn simulate(settings: &Settings) -> Self {
        let asn = settings.bgp.asn;
        let own = format!("router bgp {asn}\n address-family l2vpn evpn\n  advertise-all-vni\n");
        let router_id = Some(Ipv4Addr::UNSPECIFIED);
        Self { bgp: RunningConfig::parse(&own), router_id, ..Self::default() }
    }
}

/// The next step from [`FrrState`] towards [`RoutingConfig`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConfigDiff {
    /// Compare again after running it: FRR accepts some changes only after others have taken
    /// effect.
    pub script: Script,
    pub errors: BTreeSet<ConfigError>,
}

impl ConfigDiff {
    pub fn to_plan(&self) -> ConfigPlan {
        let (missing, errors): (Vec<_>, Vec<_>) =
            self.errors.iter().partition(|it| matches!(it, ConfigError::NoInstance(_)));
        let convert = |it: &ConfigError| ConfigProblem {
            problem: it.to_problem(),
            is_blocking: it.is_blocking(),
        };
        ConfigPlan {
            lines: self.script.to_string().lines().map(str::to_owned).collect(),
            problems: errors.into_iter().map(convert).collect(),
            missing_instance: missing.first().map(|it| it.to_problem()),
            is_underlay_accepted: !self.errors.iter().any(ConfigError::blocks_underlay),
        }
    }
}

pub(super) struct ConfigDiffer<'a> {
    pub routing: &'a RoutingConfig,
    pub running: &'a FrrState,
    /// The operator's BGP instance.
    pub default: Context,
    pub diff: ConfigDiff,
    pub has_precedence_map: bool,
}

impl<'a> ConfigDiffer<'a> {
    pub fn new(routing: &'a RoutingConfig, running: &'a FrrState) -> Self {
        let default = Context::instance(routing.bgp.asn, None);
        Self { routing, running, default, diff: ConfigDiff::default(), has_precedence_map: false }
    }

    /// Whether the operator's instance is there, with our AS.
    pub fn has_instance(&mut self) -> bool {
        if self.running.bgp.asn(None).is_none() {
            self.diff.errors.insert(ConfigError::NoInstance(self.routing.bgp.asn));
            return false;
        }
        self.has_our_as(None)
    }

    /// Whether an instance has our AS, or is not there yet.
    pub fn has_our_as(&mut self, vrf: Option<&str>) -> bool {
        let ours = self.routing.bgp.asn;
        let theirs = self.running.bgp.asn(vrf).filter(|theirs| *theirs != ours);
        let error = theirs
            .map(|asn| ConfigError::OtherAs { ours, theirs: Context::instance(asn, vrf).block });
        self.diff.errors.extend(error);
        theirs.is_none()
    }

    /// Gives one of our instances a router id, and returns whether there was one to give.
    pub fn set_router_id(&mut self, instance: &Context) -> bool {
        let held =
            self.running.bgp.arguments(instance, "bgp router-id").and_then(|id| id.parse().ok());
        let id = self.routing.bgp.router_id.or(held).or(self.running.router_id);
        match id {
            Some(id) => {
                self.diff.script.set(&self.running.bgp, instance, &format!("bgp router-id {id}"))
            }
            None => _ = self.diff.errors.insert(ConfigError::NoRouterId),
        }
        id.is_some()
    }
}
