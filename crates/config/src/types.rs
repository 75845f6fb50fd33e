//! How text becomes each type of value.

use std::{
    fmt::Display,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use ipnet::IpNet;
use model::{
    net::{Asn, LinkName, TableId},
    provider_vlans::{ProviderVlans, VlanRange},
    settings::{Layout, TenantAdvertisement},
};
use ovsdb::Remote;

use crate::problem::quoted;

pub(crate) trait Value: Sized {
    /// What a value looks like, for the reference and for errors.
    fn expected() -> String;

    /// The error is the cause alone: the caller adds the place, the option and the text.
    fn parse(text: &str) -> Result<Self, String>;
}

fn mismatch<T: Value>() -> String {
    format!("expected {}", T::expected())
}

/// One of a few words, in any letter case.
pub(crate) trait Choice: Copy + PartialEq + 'static {
    const CHOICES: &[(&str, Self)];
}

pub(crate) fn spelling<T: Choice>(value: &T) -> &'static str {
    T::CHOICES.iter().find(|(_, choice)| choice == value).map_or("", |(word, _)| word)
}

fn choose<T: Copy>(choices: &[(&str, T)], text: &str) -> Option<T> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    found.map(|&(_, choice)| choice)
}

impl<T: Choice> Value for T {
    fn expected() -> String {
        let words: Vec<_> = T::CHOICES.iter().map(|&(word, _)| word).collect();
        format!("one of {}", words.join(", "))
    }

    fn parse(text: &str) -> Result<Self, String> {
        choose(T::CHOICES, text).ok_or_else(mismatch::<T>)
    }
}

impl Choice for TenantAdvertisement {
    const CHOICES: &[(&str, Self)] = &[("host", Self::Host), ("subnet", Self::Subnet)];
}

impl Choice for Layout {
    const CHOICES: &[(&str, Self)] = &[("classic", Self::Classic), ("compact", Self::Compact)];
}

impl Value for bool {
    fn expected() -> String {
        "true or false".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "1" | "on" | "yes" => Ok(true),
            "false" | "0" | "off" | "no" => Ok(false),
            _ => Err(mismatch::<Self>()),
        }
    }
}

/// Decimal as Python reads it, with single underscores allowed between digits.
fn integer<T: FromStr>(text: &str) -> Option<T> {
    let text = text.trim();
    let digits = |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    let groups = text.strip_prefix('+').unwrap_or(text).split('_');
    groups.map(|group| digits(group).then_some(group)).collect::<Option<String>>()?.parse().ok()
}

impl Value for u16 {
    fn expected() -> String {
        "a whole number from 0 to 65535".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        integer(text).ok_or_else(mismatch::<Self>)
    }
}

impl Value for Duration {
    fn expected() -> String {
        format!("whole seconds, from 1 to {}", u32::MAX)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let seconds = integer::<u32>(text).filter(|&seconds| seconds > 0);
        seconds.map(|seconds| Self::from_secs(seconds.into())).ok_or_else(mismatch::<Self>)
    }
}

impl Value for TableId {
    fn expected() -> String {
        format!("a table number from 1 to {}, except 253 to 255", u32::MAX)
    }

    fn parse(text: &str) -> Result<Self, String> {
        match integer(text).map(Self) {
            Some(table) if table.is_reserved() => {
                Err(format!("the kernel reserves this table; {}", mismatch::<Self>()))
            }
            table => table.ok_or_else(mismatch::<Self>),
        }
    }
}

fn explained<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|error: T::Err| error.to_string())
}

impl Value for Asn {
    fn expected() -> String {
        "an AS number, plain or dotted".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        explained(text)
    }
}

impl Value for LinkName {
    fn expected() -> String {
        "a link name".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        explained(text)
    }
}

impl Value for Ipv4Addr {
    fn expected() -> String {
        "an IPv4 address".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| mismatch::<Self>())
    }
}

impl Value for IpAddr {
    fn expected() -> String {
        "an IP address".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| mismatch::<Self>())
    }
}

impl Value for IpNet {
    fn expected() -> String {
        "an IP prefix".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| mismatch::<Self>())
    }
}

impl Value for VlanRange {
    fn expected() -> String {
        "PHYSNET:VLAN or PHYSNET:FIRST:LAST".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        require_utf8(text)?;
        explained(text)
    }
}

impl Value for ProviderVlans {
    fn expected() -> String {
        format!("all, none, or {}", Vec::<VlanRange>::expected())
    }

    fn parse(text: &str) -> Result<Self, String> {
        if choose(&[("all", ())], text).is_some() {
            return Ok(Self::All);
        } else if choose(&[("none", ())], text).is_some() {
            return Ok(Self::Ranges(Vec::new()));
        }
        let ranges: Vec<_> = Value::parse(text)?;
        if ranges.is_empty() { Err(mismatch::<Self>()) } else { Ok(Self::Ranges(ranges)) }
    }
}

/// Reading has replaced each undecodable byte, so a path that had one now names another file.
fn require_utf8(text: &str) -> Result<(), String> {
    if text.contains(char::REPLACEMENT_CHARACTER) { Err("it is not UTF-8".into()) } else { Ok(()) }
}

impl Value for PathBuf {
    fn expected() -> String {
        "a path".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        require_utf8(text)?;
        if text.contains(char::is_control) {
            Err("a path is one line without control characters".into())
        } else {
            Ok(text.into())
        }
    }
}

/// An id, such as a UUID or a chassis name.
pub(crate) struct Identifier(pub String);

impl Value for Identifier {
    fn expected() -> String {
        "an id".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !text.is_empty() && text.chars().all(plain) {
            Ok(Self(text.into()))
        } else {
            Err("an id is made of letters, digits, '-', '_' and '.'".into())
        }
    }
}

/// The value of an option that has no effect.
pub(crate) struct Anything;

impl Value for Anything {
    fn expected() -> String {
        "anything".into()
    }

    fn parse(_: &str) -> Result<Self, String> {
        Ok(Self)
    }
}

/// The only BGP daemon that the agent configures.
pub(crate) struct Frr;

impl Value for Frr {
    fn expected() -> String {
        "frr".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        choose(&[("frr", ()), ("", ())], text).map(|()| Self).ok_or_else(|| {
            "this agent configures FRR through vtysh only, and would announce nothing through another backend".into()
        })
    }
}

/// The members of one database, at least one.
pub(crate) struct Remotes(pub Vec<Remote>);

impl Value for Remotes {
    fn expected() -> String {
        "comma-separated remotes: unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        require_utf8(text)?;
        Remote::parse_list(text).map(Self).map_err(|error| error.to_string())
    }
}

/// A server's address, unless it is turned off.
pub(crate) struct Listen(pub Option<SocketAddr>);

impl Value for Listen {
    fn expected() -> String {
        "IP:PORT, with an IPv6 address in brackets, or off".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let address = text.trim().parse().ok().filter(|it: &SocketAddr| it.port() != 0);
        let choice = choose(&[("off", None), ("", None)], text).or(address.map(Some));
        choice.map(Self).ok_or_else(mismatch::<Self>)
    }
}

/// A syslog facility.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facility(u8);

impl Facility {
    /// The number that syslog gives it: 1 for `LOG_USER`.
    pub fn code(self) -> u8 {
        self.0
    }
}

impl Value for Facility {
    fn expected() -> String {
        "a syslog facility, such as LOG_DAEMON or local0".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        const NAMED: [&str; 11] = [
            "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv",
            "ftp",
        ];
        let text = text.trim().to_ascii_lowercase();
        let name = text.strip_prefix("log_").unwrap_or(&text);
        let named = (1..).zip(NAMED).find(|&(_, known)| known == name).map(|(code, _)| code);
        let local = || (16..24).find(|code| format!("local{}", code - 16) == name);
        named.or_else(local).map(Self).ok_or_else(mismatch::<Self>)
    }
}

/// Empty text means unset.
impl<T: Value> Value for Option<T> {
    fn expected() -> String {
        T::expected()
    }

    fn parse(text: &str) -> Result<Self, String> {
        (!text.trim().is_empty()).then(|| T::parse(text)).transpose()
    }
}

/// No list option has a use for an empty item, so those are dropped.
impl<T: Value> Value for Vec<T> {
    fn expected() -> String {
        format!("a comma-separated list, each item {}", T::expected())
    }

    fn parse(text: &str) -> Result<Self, String> {
        let parse = |item| {
            T::parse(item).map_err(|cause| {
                format!(
                    "item {}: {cause}; items are separated by commas, without brackets or quotes",
                    quoted(item)
                )
            })
        };
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
    }
}
