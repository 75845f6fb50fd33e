//! The two interfaces of a BGP speaker: one for the daemon's loop, and one for queries.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ipnet::IpNet;
use model::{
    advertisement::{Advertisement, AdvertisementChanges, Announcement},
    control_plane::BgpAddresses,
    evpn::Domain,
    net::LinkName,
    problem::Problem,
    settings::BgpSettings,
};
use planner::{repair::HeldMetrics, routing::RoutingConfig};

use crate::Peer;

/// No method blocks: a speaker applies its configuration in the background, and notifies the loop
/// when its status changes.
pub trait BgpSpeaker {
    fn set_config(&self, config: SpeakerConfig);

    fn update_advertisements(&self, changes: AdvertisementChanges);

    /// Has the configuration compared now, because routes are missing.
    fn request_check(&self);

    fn get_status(&self) -> SpeakerStatus;

    /// Returns whether the status is about the last configuration that was set.
    fn is_current(&self) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpeakerConfig {
    pub routing: RoutingConfig,
    /// Whether the node is changing its layout, and waits for [`SpeakerStatus::handed_over`].
    pub awaits_handover: bool,
    /// The time between two checks of the configuration.
    pub interval: Duration,
}

/// The result of the last check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SpeakerStatus {
    /// Whether the speaker has all our lines.
    pub configured: bool,
    /// Whether it has those of the underlay, whatever is wrong with a VNI.
    pub is_underlay_configured: bool,
    /// The last known ones while the speaker is down.
    pub bgp_addresses: Option<BgpAddresses>,
    pub problems: Vec<Problem>,
    /// Whether it has had every advertisement from the configured layout.
    pub handed_over: bool,
    /// The links that it has released.
    pub unused: BTreeSet<LinkName>,
    /// How often it had lost our lines, and has got them back.
    pub repair_count: u64,
}

/// Every method may block.
pub trait SpeakerClient: Send {
    /// Returns `None` if there is no peer, as before the speaker has loaded its configuration.
    fn read_bgp_addresses(&mut self) -> Result<Option<BgpAddresses>, Problem>;

    fn list_peers(&mut self) -> Result<Vec<Peer>, Problem>;

    /// Returns the prefixes that the node originates in `domain`, the operator's included.
    fn list_originated_prefixes(&mut self, domain: Domain) -> Result<Vec<IpNet>, Problem>;

    /// Returns a value that changes with the speaker's table and with what it has sent. It is cheap
    /// enough to poll. `None` means that nothing shows a change.
    fn read_version(&mut self) -> Result<Option<u64>, Problem>;

    fn read_rib(&mut self, domains: &[Domain]) -> Result<Rib, Problem>;

    /// Returns those of the originated `candidates` that come from the agent's VRFs or table.
    fn filter_agent_routes(
        &mut self,
        bgp: &BgpSettings,
        candidates: &[Announcement],
    ) -> Result<Vec<Announcement>, Problem>;

    /// Returns the metrics of the kernel routes that the speaker has for `announcements`, as far as it answers.
    fn read_metrics(&mut self, bgp: &BgpSettings, announcements: &[Announcement]) -> HeldMetrics;

    /// Restarts a redistribution of the underlay that is configured, and has no effect at all.
    fn repair_redistribution(&mut self, bgp: &BgpSettings) -> Result<(), Problem>;

    fn trace_advertisement(&mut self, advertisement: Advertisement) -> Result<Progress, Problem>;

    /// Returns which of the operator's filters would keep `announcements` from a peer.
    fn check_outbound_policy(
        &mut self,
        announcements: &[Announcement],
    ) -> Result<Vec<ConfigProblem>, Problem>;

    fn plan_config(&mut self, routing: &RoutingConfig) -> Result<ConfigPlan, Problem>;

    /// Returns the lines that the speaker's own configuration file needs for `routing`.
    fn list_startup_lines(&mut self, routing: &RoutingConfig) -> Result<Vec<String>, Problem>;

    /// Returns whether that file has them, or `None` if it cannot be read.
    fn check_startup_file(&mut self, routing: &RoutingConfig) -> Option<Result<(), Problem>>;

    /// Applies a configuration that only removes, and returns what remains to be corrected.
    fn remove_config(&mut self, routing: &RoutingConfig) -> Result<Vec<Problem>, Problem>;

    /// Returns whether deleting a link that it has not released could crash the speaker.
    fn may_use_links(&self) -> bool;
}

/// What the speaker would be told.
#[derive(Clone, Debug, Default)]
pub struct ConfigPlan {
    pub lines: Vec<String>,
    pub problems: Vec<ConfigProblem>,
    /// Set if the speaker runs no BGP instance, and so has nothing of the agent's.
    pub missing_instance: Option<Problem>,
    pub is_underlay_accepted: bool,
}

#[derive(Clone, Debug)]
pub struct ConfigProblem {
    pub problem: Problem,
    /// Whether a prefix reaches no peer because of it.
    pub is_blocking: bool,
}

/// How far one advertisement has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The speaker has no path to send, for this cause.
    Absent(&'static str),
    /// Another path is the best one, and only that is sent.
    Outranked,
    /// `peers` has each peer, with the cause if it was not sent the route.
    Selected {
        /// The path's attributes, before any outbound policy.
        attributes: String,
        /// The aggregate that is sent in its place.
        aggregate: Option<IpNet>,
        peers: Vec<(Peer, Option<String>)>,
    },
}

/// The routes that the node originates, the operator's included.
#[derive(Clone, Debug, Default)]
pub struct Rib {
    pub peers: Vec<Peer>,
    pub routes: BTreeMap<Announcement, RouteState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RouteState {
    /// At least one peer has been sent it.
    Sent,
    /// This aggregate is sent in its place.
    Aggregated(IpNet),
    NotSent,
}
