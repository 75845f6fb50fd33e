//! What the daemon tells. `--json` prints these as they are, so a field is a promise.

use model::{advertisement::Announcement, exposure::Exposures, problem::Problem};

use model::explain::Finding;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub driver: String,
    pub method: String,
    pub layout: String,
    pub chassis: Option<String>,
    pub hostname: Option<String>,
    pub ready: bool,
    /// Whether OVN's database has been read since the start.
    pub knows_cloud: bool,
    pub demoted: bool,
    #[serde(default)]
    pub drained: bool,
    /// The logical ports that have a guest's interface on the node.
    #[serde(default)]
    pub local_ports: Vec<String>,
    pub databases: Vec<Connection>,
    pub frr_configured: bool,
    /// `None` if bgpd cannot be asked.
    pub peers: Option<Vec<Peer>>,
    pub prefixes: Vec<Prefix>,
    /// What is skipped by design. What is skipped for a fault is among the problems.
    pub skipped: Vec<String>,
    pub problems: Vec<String>,
    /// The same problems in the same order. A daemon of release 0.1.0 sends none.
    #[serde(default)]
    pub problem_details: Vec<ProblemDetail>,
    #[serde(default)]
    pub counters: Counters,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProblemDetail {
    pub code: String,
    pub message: String,
    pub remedy: Option<String>,
}

impl From<&Problem> for ProblemDetail {
    fn from(Problem { message, remedy, code }: &Problem) -> Self {
        Self { code: (*code).to_owned(), message: message.clone(), remedy: remedy.clone() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connection {
    pub name: String,
    /// `None` while no server keeps our copy current.
    pub remote: Option<String>,
    /// For how long it has been connected, or not.
    pub seconds: u64,
    /// Connections that loaded the whole database.
    #[serde(default)]
    pub snapshots: u64,
    /// Connections that received only the missed transactions.
    #[serde(default)]
    pub resumes: u64,
    /// The failures since the daemon started, by code.
    #[serde(default)]
    pub errors: std::collections::BTreeMap<String, ErrorCount>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorCount {
    pub count: u64,
    pub last_message: String,
}

/// Totals since the daemon started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub changes: u64,
    pub change_failures: u64,
    /// Notifications that another program changed an object of the agent's.
    pub external_changes: u64,
    pub repairs: u64,
    /// Objects that were changed so often that their repair was slowed down.
    pub flaps: u64,
    /// Routes that were rewritten because the speaker had missed or kept them.
    pub rewritten_routes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub hostname: Option<String>,
    pub asn: Option<u64>,
    pub state: String,
    #[serde(default)]
    pub last_error: Option<String>,
    /// By family, ours and the operator's together.
    pub prefixes_sent: std::collections::BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prefix {
    #[serde(flatten)]
    pub origin: PrefixOrigin,
    pub state: State,
    /// Set if its packets are lost on this node. `cause` then says why.
    #[serde(default)]
    pub undeliverable: bool,
    pub cause: Option<String>,
}

/// An announcement, and what in the cloud is behind it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PrefixOrigin {
    pub prefix: String,
    pub vni: Option<u32>,
    pub kind: Option<String>,
    pub source: Option<String>,
    pub network: Option<String>,
    /// Neutron's name for `network`.
    #[serde(default)]
    pub network_name: Option<String>,
    /// The port behind a floating IP.
    #[serde(default)]
    pub port: Option<String>,
    #[serde(default)]
    pub fixed_ip: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    #[serde(rename = "announced")]
    Announced,
    /// For something that comes by itself in a healthy cloud.
    #[serde(rename = "waiting")]
    Waiting,
    #[serde(rename = "held_back")]
    HeldBack,
    #[serde(rename = "missing_from_frr")]
    MissingFromFrr,
    /// In the speaker's table, and sent to no peer.
    #[serde(rename = "not_sent")]
    NotSent,
    /// Programmed, while FRR's table cannot be read.
    #[serde(rename = "unverified")]
    Unverified,
    /// Withdrawn on the node, and still in FRR's table.
    #[serde(rename = "lingering")]
    StaleInRib,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub subject: String,
    /// Whether something is exposed here for it, and all of that has been sent to a peer.
    pub announced: bool,
    /// Whether a step on the node is broken, so that packets are lost whether or not it is announced.
    #[serde(default)]
    pub undeliverable: bool,
    /// One for each address of each row that holds the subject.
    pub chains: Vec<Vec<Step>>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub stage: Stage,
    pub ok: bool,
    #[serde(rename = "what")]
    pub message: String,
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    #[serde(rename = "ovn")]
    Ovn,
    #[serde(rename = "node")]
    Node,
    #[serde(rename = "frr")]
    Frr,
    #[serde(rename = "peer")]
    Peer,
}

impl Status {
    /// Whether the node can be taken away without the fabric or a guest noticing.
    pub fn is_empty(&self) -> bool {
        self.knows_cloud
            && self.peers.is_some()
            && self.prefixes.is_empty()
            && self.local_ports.is_empty()
    }
}

impl PrefixOrigin {
    pub fn new(announcement: Announcement, exposures: Option<&Exposures>) -> Self {
        let source = exposures.and_then(|it| it.find_source(announcement));
        let provider = exposures.and_then(|it| it.find_provider(announcement));
        Self {
            prefix: announcement.prefix.to_string(),
            vni: announcement.domain.vni().map(|vni| vni.get()),
            kind: source.map(|it| it.kind.to_string()),
            source: source.map(|it| it.name.to_string()),
            network: provider.map(|it| it.network.to_string()),
            network_name: provider.and_then(|it| it.attributes.name.as_deref()).map(str::to_owned),
            port: None,
            fixed_ip: None,
        }
    }

    pub const HEADINGS: [&str; 4] = ["PREFIX", "KIND", "SOURCE", "NETWORK"];

    pub fn cells(&self) -> [String; 4] {
        let prefix = match self.vni {
            Some(vni) => format!("{} in VNI {vni}", self.prefix),
            None => self.prefix.clone(),
        };
        let or_dash = |text: &Option<String>| text.as_deref().unwrap_or("-").to_owned();
        let source = match (&self.port, &self.fixed_ip) {
            (Some(port), Some(fixed_ip)) => format!("port {port} ({fixed_ip})"),
            _ => or_dash(&self.source),
        };
        [
            prefix,
            or_dash(&self.kind),
            source,
            or_dash(
                &self.network_name.clone().filter(|it| !it.is_empty()).or(self.network.clone()),
            ),
        ]
    }
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::Announced,
        Self::Waiting,
        Self::HeldBack,
        Self::MissingFromFrr,
        Self::NotSent,
        Self::Unverified,
        Self::StaleInRib,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Announced => "announced",
            Self::Waiting => "waiting",
            Self::HeldBack => "held_back",
            Self::MissingFromFrr => "missing_from_frr",
            Self::NotSent => "not_sent",
            Self::Unverified => "unverified",
            Self::StaleInRib => "lingering",
        }
    }
}

impl Stage {
    pub fn name(self) -> &'static str {
        ["ovn", "node", "frr", "peer"][self as usize]
    }
}

impl Step {
    pub fn new(stage: Stage, message: impl ToString, fault: Option<String>) -> Self {
        Self { stage, ok: fault.is_none(), message: message.to_string(), cause: fault }
    }
}

impl From<&Finding> for Step {
    fn from(finding: &Finding) -> Self {
        let Err(reason) = &finding.result else { return Self::new(Stage::Ovn, finding, None) };
        let prefix = finding.prefix.map(|it| format!("{it} of ")).unwrap_or_default();
        Self::new(
            Stage::Ovn,
            format!("{prefix}{} is not exposed here", finding.source),
            Some(reason.to_string()),
        )
    }
}
