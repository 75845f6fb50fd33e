//! The text formats of OVN's columns, parsed into few bytes.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use model::{exposure::Reason, net::Mac};
use ovsdb::{Atom, Datum, patch};
use smallvec::SmallVec;

use crate::store::Key;

/// A value with the fingerprint of its text, because differences refer to the exact text.
#[derive(Clone, PartialEq)]
pub struct Parsed<T> {
    text: Key,
    /// `None` if the text is malformed.
    pub value: Option<T>,
}

impl<T> Parsed<T> {
    pub fn new(text: &str, parse: impl FnOnce(&str) -> Option<T>) -> Self {
        Self { text: Key::text(text), value: parse(text) }
    }

    pub fn get_text_key(&self) -> Key {
        self.text
    }
}

/// Fails for the `None` of a malformed value.
pub fn require_parsed<T>(value: Option<T>, field: &'static str) -> Result<T, Reason> {
    value.ok_or(Reason::Malformed { field })
}

/// The text of a column that holds at most one string.
pub fn string<'a>(value: &'a Datum<'_>) -> &'a str {
    value.scalar().and_then(Atom::as_str).unwrap_or_default()
}

pub fn optional_string<'a>(value: &'a Datum<'_>) -> Option<&'a str> {
    Some(string(value)).filter(|text| !text.is_empty())
}

pub fn boolean(value: &Datum<'_>) -> Option<bool> {
    value.scalar().and_then(Atom::as_boolean)
}

pub fn integer(value: &Datum<'_>) -> Option<i64> {
    value.scalar().and_then(Atom::as_integer)
}

pub fn reference(value: &Datum<'_>) -> Option<Key> {
    value.scalar().and_then(Atom::as_uuid).map(Key::row)
}

pub fn comma_separated(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Neutron writes the ids of routers and networks with or without this prefix.
pub fn neutron_id(name: &str) -> &str {
    name.strip_prefix("neutron-").unwrap_or(name)
}

pub fn unicast_mac(text: &str) -> Option<Mac> {
    let mac: Mac = text.parse().ok()?;
    (mac.0[0] & 1 == 0 && mac.0 != [0; 6]).then_some(mac)
}

/// `<ip>/<length>`, or a bare address as a host prefix. Host bits are kept.
pub fn cidr(text: &str) -> Option<IpNet> {
    match text.split_once('/') {
        Some((address, length)) if !length.starts_with('+') => {
            IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()
        }
        _ => text.parse::<IpAddr>().ok().map(IpNet::from),
    }
}

/// Addresses with their lengths. One of each family, as nearly all ports have, needs no allocation.
#[derive(Clone, PartialEq)]
pub enum Cidrs {
    Pair(Option<Ipv4Net>, Option<Ipv6Net>),
    Many(Box<[IpNet]>),
}

impl Cidrs {
    pub const NONE: Self = Self::Pair(None, None);

    pub fn parse<'a>(words: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut cidrs: SmallVec<IpNet, 2> = words.map(cidr).collect::<Option<_>>()?;
        cidrs.sort_unstable();
        Some(match cidrs[..] {
            [] => Self::NONE,
            [IpNet::V4(v4)] => Self::Pair(Some(v4), None),
            [IpNet::V6(v6)] => Self::Pair(None, Some(v6)),
            [IpNet::V4(v4), IpNet::V6(v6)] => Self::Pair(Some(v4), Some(v6)),
            _ => Self::Many(cidrs.into_boxed_slice()),
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = IpNet> + Clone {
        (0..).map_while(move |at| match *self {
            Self::Pair(Some(v4), _) if at == 0 => Some(v4.into()),
            Self::Pair(v4, v6) => v6.filter(|_| at == usize::from(v4.is_some())).map(IpNet::V6),
            Self::Many(ref cidrs) => cidrs.get(at).copied(),
        })
    }
}

/// `<mac> [<ip>...]`, or one of OVN's keywords, which holds neither.
#[derive(Clone, PartialEq)]
pub struct AddressEntry {
    pub mac: Option<Mac>,
    pub cidrs: Cidrs,
}

impl AddressEntry {
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_ascii_whitespace().filter(|&word| word != "dynamic");
        let mac = match words.next() {
            None | Some("unknown" | "router") => None,
            // Neutron lists the MAC of each address pair alone, and that may be a multicast MAC.
            Some(mac) if words.clone().next().is_none() => mac.parse::<Mac>().ok().map(|_| None)?,
            Some(mac) => Some(unicast_mac(mac)?),
        };
        let cidrs = Cidrs::parse(words)?;
        Some(Self { mac, cidrs })
    }
}

/// A port's `addresses` or `mac` column, and its `neutron:cidrs`.
#[derive(Clone, Default, PartialEq)]
pub struct Addressing {
    entries: SmallVec<Parsed<AddressEntry>, 1>,
    cidrs: Option<Parsed<Cidrs>>,
}

#[derive(Clone, Copy)]
pub struct PortAddress {
    /// With the length of its subnet, if that is known.
    pub cidr: IpNet,
    pub mac: Option<Mac>,
}

pub type PortAddresses = SmallVec<PortAddress, 4>;

impl Addressing {
    pub fn update_entries(&mut self, listed: &Datum<'_>) {
        for text in listed.atoms().iter().filter_map(Atom::as_str) {
            patch::toggle(&mut self.entries, Parsed::new(text, AddressEntry::parse));
        }
        self.entries.shrink_to_fit();
    }

    pub fn update_cidrs(&mut self, listed: &str) {
        patch::text(&mut self.cidrs, listed, |text| {
            Parsed::new(text, |text| Cidrs::parse(text.split_ascii_whitespace()))
        });
    }

    pub fn cidrs(&self) -> Result<&Cidrs, Reason> {
        match &self.cidrs {
            Some(cidrs) => require_parsed(cidrs.value.as_ref(), "neutron:cidrs"),
            None => Ok(&Cidrs::NONE),
        }
    }

    /// Like [`addresses`](Self::addresses), leaving out what does not parse.
    pub fn valid_addresses(&self) -> impl Iterator<Item = IpNet> {
        let entries = self.entries.iter().filter_map(|entry| entry.value.as_ref());
        let listed = entries.flat_map(|entry| entry.cidrs.iter());
        let fallback = self.cidrs().ok().filter(|_| listed.clone().next().is_none());
        listed.chain(fallback.into_iter().flat_map(Cidrs::iter))
    }

    pub fn list_macs(&self) -> impl Iterator<Item = Mac> {
        self.entries.iter().filter_map(|entry| entry.value.as_ref()?.mac)
    }

    /// Returns the field's name if an entry is malformed.
    pub fn get_malformed_field(&self) -> Option<&'static str> {
        self.entries.iter().any(|entry| entry.value.is_none()).then_some("address list")
    }

    /// The addresses of all entries or, if they hold none, those of `neutron:cidrs`. A malformed
    /// entry is an error only if no other entry has an address.
    pub fn addresses(&self) -> Result<PortAddresses, Reason> {
        let subnets = self.cidrs()?;
        let mut addresses = PortAddresses::new();
        for AddressEntry { mac, cidrs } in self.entries.iter().filter_map(|it| it.value.as_ref()) {
            for cidr in cidrs.iter() {
                let with_length = subnets.iter().find(|subnet| subnet.addr() == cidr.addr());
                let cidr = with_length.unwrap_or(cidr);
                addresses.push(PortAddress { cidr, mac: *mac });
            }
        }
        if addresses.is_empty() {
            if let Some(field) = self.get_malformed_field() {
                return Err(Reason::Malformed { field });
            }
            addresses.extend(subnets.iter().map(|cidr| PortAddress { cidr, mac: None }));
        }
        Ok(addresses)
    }
}
