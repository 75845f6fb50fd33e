//! The input and the results of `explain`.

use std::{fmt, net::IpAddr};

use ipnet::IpNet;

use crate::{
    advertisement::Announcement,
    evpn::Domain,
    exposure::{ProviderAddress, Reason, RoutedHost, RoutedSubnet, Source, StretchedSubnet},
    name::Name,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Address(IpAddr),
    /// A port's id, which also finds its floating IPs and load balancers. A router's port may have
    /// OVN's `lrp-` or `cr-lrp-` in front, and the name in any [`Source`] works as well.
    Port(Name),
}

/// An address may have a length, as `status` prints it. Anything else is a name.
impl From<&str> for Subject {
    fn from(text: &str) -> Self {
        text.parse()
            .or_else(|_| text.parse::<IpNet>().map(|it| it.addr()))
            .map_or_else(|_| Self::Port(text.into()), Self::Address)
    }
}

/// What becomes of one address or subnet of one row on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub source: Source,
    /// `None` if the row has no address that parses.
    pub prefix: Option<IpNet>,
    pub result: Result<Exposure, Reason>,
}

/// The entry of the exposures that serves it. Where several rows agree, it names one of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposure {
    ProviderAddress(ProviderAddress),
    Host(RoutedHost),
    Subnet(RoutedSubnet),
    Stretched(StretchedSubnet),
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(prefix) = self.prefix {
            write!(f, "{prefix} of ")?;
        }
        write!(f, "{} is ", self.source)?;
        match &self.result {
            Ok(Exposure::ProviderAddress(direct)) => {
                write!(f, "exposed directly ({})", direct.domain)
            }
            Ok(Exposure::Host(RoutedHost { subnet, domain, .. })) => {
                write!(f, "exposed as a host of {subnet} ({domain})")
            }
            Ok(Exposure::Subnet(RoutedSubnet { prefix, next_hop, domain, .. })) => {
                write!(f, "routed as {prefix} via {next_hop} ({domain})")
            }
            Ok(Exposure::Stretched(StretchedSubnet { prefix, gateway, .. })) => {
                write!(f, "announced as {prefix} via {}", gateway.addr())
            }
            Err(reason) => write!(f, "not exposed: {reason}"),
        }
    }
}

/// Sorts exposed findings first, and removes duplicates.
pub fn sort_findings(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_cached_key(|Finding { source, prefix, result }| {
        let exposure = result.as_ref().ok().map(|exposure| match exposure {
            Exposure::ProviderAddress(it) => (Some(it.domain), 0),
            Exposure::Host(it) => (Some(it.domain), 1),
            Exposure::Subnet(it) => (Some(it.domain), 2),
            Exposure::Stretched(_) => (None, 3),
        });
        (result.is_err(), source.clone(), *prefix, exposure, result.clone().err())
    });
    findings.dedup();
    findings
}

impl Exposure {
    /// The prefix under which the fabric would know it.
    pub fn announcement(&self) -> Announcement {
        match self {
            Self::ProviderAddress(it) => Announcement::new(it.domain, it.address),
            Self::Host(it) => Announcement::new(it.domain, it.address),
            Self::Subnet(it) => Announcement::new(it.domain, it.prefix),
            Self::Stretched(it) => Announcement::new(Domain::Underlay, it.prefix),
        }
    }
}
