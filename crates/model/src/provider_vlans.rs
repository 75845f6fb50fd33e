//! `provider_vlan_ranges`: which tagged networks are provider networks.
//!
//! No row distinguishes an administrator's VLAN network from a tenant's.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use crate::net::VlanId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProviderVlans {
    All,
    Ranges(Vec<VlanRange>),
}

impl ProviderVlans {
    pub fn contains(&self, physnet: &str, vlan: VlanId) -> bool {
        match self {
            Self::All => true,
            Self::Ranges(ranges) => {
                ranges.iter().any(|range| range.physnet == physnet && range.vlans.contains(&vlan))
            }
        }
    }
}

/// `PHYSNET:VLAN` or `PHYSNET:FIRST:LAST`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VlanRange {
    physnet: String,
    vlans: RangeInclusive<VlanId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseVlanRangeError {
    #[error("expected PHYSNET:VLAN or PHYSNET:FIRST:LAST")]
    Syntax,
    #[error("a VLAN id is a number from 1 to 4094")]
    VlanId,
    #[error("the first VLAN id is greater than the last")]
    Reversed,
}

impl VlanRange {
    /// Returns the fewest ranges that contain exactly `vlans`.
    pub fn merge<'a>(vlans: impl IntoIterator<Item = (&'a str, VlanId)>) -> Vec<Self> {
        let mut vlans = Vec::from_iter(vlans);
        vlans.sort_unstable();
        let runs = vlans.chunk_by(|a, b| a.0 == b.0 && b.1.get() - a.1.get() <= 1);
        let to_range = |run: &[(&str, VlanId)]| Self {
            physnet: run[0].0.to_owned(),
            vlans: run[0].1..=run[run.len() - 1].1,
        };
        runs.map(to_range).collect()
    }
}

impl FromStr for VlanRange {
    type Err = ParseVlanRangeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (physnet, first, last) = match Vec::from_iter(text.split(':').map(str::trim))[..] {
            [physnet, vlan] if !physnet.is_empty() => (physnet, vlan, vlan),
            [physnet, first, last] if !physnet.is_empty() => (physnet, first, last),
            _ => return Err(ParseVlanRangeError::Syntax),
        };
        // A quote or a bracket is list syntax from another language, and would match no network.
        if physnet.contains(|c: char| c.is_control() || "\"'[]".contains(c)) {
            return Err(ParseVlanRangeError::Syntax);
        }
        let parse_id =
            |id: &str| id.parse().ok().and_then(VlanId::new).ok_or(ParseVlanRangeError::VlanId);
        let vlans = parse_id(first)?..=parse_id(last)?;
        if vlans.is_empty() {
            return Err(ParseVlanRangeError::Reversed);
        }
        Ok(Self { physnet: physnet.to_owned(), vlans })
    }
}

impl fmt::Display for VlanRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (self.vlans.start(), self.vlans.end());
        write!(f, "{}:{first}", self.physnet.escape_debug())?;
        if first == last { Ok(()) } else { write!(f, ":{last}") }
    }
}
