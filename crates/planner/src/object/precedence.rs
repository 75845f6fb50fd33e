//! The precedence of an announcement, as its metric encodes it.

use std::net::{IpAddr, Ipv4Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precedence {
    /// The prefix has just come to this node. The value is the Unix time, modulo the range of metrics.
    Takeover(u32),
    Normal,
    Demoted,
}

impl Precedence {
    pub const DEMOTED_METRIC: u32 = 7_000_000;
    /// The metrics of takeovers lie above this. A later one is lower, and so is its MED.
    pub const TAKEOVER_BASE_METRIC: u32 = 8_000_000;
    /// zebra keeps 24 bits of a metric.
    const TAKEOVER_RANGE: u32 = 8_000_000;
    const MAX_METRIC: u32 = Self::TAKEOVER_BASE_METRIC + Self::TAKEOVER_RANGE;
    /// zebra redistributes no loopback address.
    pub const PLACEHOLDER_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 179));

    pub fn new_takeover(unix_time: u64) -> Self {
        Self::Takeover((unix_time % u64::from(Self::TAKEOVER_RANGE)) as u32)
    }

    pub fn from_metric(metric: u32) -> Self {
        match metric {
            Self::DEMOTED_METRIC => Self::Demoted,
            _ if (Self::TAKEOVER_BASE_METRIC + 1..=Self::MAX_METRIC).contains(&metric) => {
                Self::Takeover(Self::MAX_METRIC - metric)
            }
            _ => Self::Normal,
        }
    }

    /// `None` stands for the object's usual metric.
    pub fn get_metric(self) -> Option<u32> {
        match self {
            Self::Takeover(time) => Some(Self::MAX_METRIC - time),
            Self::Normal => None,
            Self::Demoted => Some(Self::DEMOTED_METRIC),
        }
    }

    /// Returns the seconds since a takeover. After the clock was set back, that is very many.
    pub fn get_age(self, unix_time: u64) -> Option<u64> {
        let Self::Takeover(time) = self else { return None };
        let range = u64::from(Self::TAKEOVER_RANGE);
        Some((unix_time + range - u64::from(time)) % range)
    }
}
