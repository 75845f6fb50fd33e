//! The `neutron_bgpvpn:` keys that put a network or a router into a VNI.

use std::collections::BTreeSet;

use model::{
    evpn::{Domain, Vni, VpnIdentifier, VrfBgpConfig},
    exposure::Reason,
    method::Method,
    net::Asn,
};
use ovsdb::patch;

use super::{rows::edit_boxed, values::Parsed};

const PREFIX: &str = "neutron_bgpvpn:";

#[derive(Clone, Copy, PartialEq)]
enum VpnType {
    L2,
    L3,
}

type List = Option<Parsed<Vec<VpnIdentifier>>>;

#[derive(Clone, Default, PartialEq)]
struct Keys {
    vpn_type: Option<Parsed<VpnType>>,
    vni: Option<Parsed<Vni>>,
    asn: Option<Parsed<Asn>>,
    distinguishers: List,
    targets: List,
    import_targets: List,
    export_targets: List,
}

#[derive(Clone, Default, PartialEq)]
pub struct Annotation(Option<Box<Keys>>);

impl Annotation {
    pub const NONE: &Self = &Self(None);

    pub fn has_key(key: &str) -> bool {
        key.starts_with(PREFIX)
    }

    /// Applies an entry of `external_ids`, if it is one of these.
    pub fn update(&mut self, key: &str, listed: &str) {
        fn apply<T: PartialEq>(
            present: &mut Option<Parsed<T>>,
            listed: &str,
            parse: fn(&str) -> Option<T>,
        ) {
            patch::entry(present, Some(Parsed::new(listed, parse)));
        }
        let Some(key) = key.strip_prefix(PREFIX) else {
            return;
        };
        edit_boxed(&mut self.0, |keys| match key {
            "type" => apply(&mut keys.vpn_type, listed, vpn_type),
            "vni" => apply(&mut keys.vni, listed, |text| text.parse().ok()),
            "as" => apply(&mut keys.asn, listed, |text| text.parse().ok()),
            "rd" => apply(&mut keys.distinguishers, listed, parse_vpn_identifiers),
            "rt" => apply(&mut keys.targets, listed, parse_vpn_identifiers),
            "it" => apply(&mut keys.import_targets, listed, parse_vpn_identifiers),
            "et" => apply(&mut keys.export_targets, listed, parse_vpn_identifiers),
            _ => {}
        });
    }

    /// Where `method` puts a provider network with this annotation.
    ///
    /// Any key at all keeps it out of the underlay: it was meant to be isolated.
    pub fn of_provider(&self, method: Method) -> Result<(Domain, VrfBgpConfig), Reason> {
        let reads_annotations = method.serves_l2_networks() || method.serves_l3_networks();
        let keys = match &self.0 {
            Some(keys) if reads_annotations => keys,
            None if reads_annotations && !method.uses_underlay() => {
                return Err(Reason::NotAnnotated);
            }
            _ => return Ok((Domain::Underlay, VrfBgpConfig::default())),
        };
        let domain = match *required(&keys.vpn_type, "type", "l2 or l3")? {
            VpnType::L2 if method.serves_l2_networks() => Domain::Bridged(keys.vni()?),
            VpnType::L3 if method.serves_l3_networks() => Domain::Routed(keys.vni()?),
            VpnType::L2 => return Err(Reason::OtherMethod { vpn_type: "l2" }),
            VpnType::L3 => return Err(Reason::OtherMethod { vpn_type: "l3" }),
        };
        let both = list(&keys.targets, "rt")?;
        let with_both =
            |own: &[VpnIdentifier]| BTreeSet::from_iter(both.iter().chain(own).copied());
        let bgp_config = VrfBgpConfig {
            asn: None,
            distinguisher: list(&keys.distinguishers, "rd")?.first().copied(),
            import: with_both(list(&keys.import_targets, "it")?),
            export: with_both(list(&keys.export_targets, "et")?),
        };
        Ok((domain, bgp_config))
    }

    /// What the Southbound EVPN driver reads on a router's port.
    pub fn of_router_port(&self) -> Result<(Vni, Asn), Reason> {
        let keys = self.0.as_ref().ok_or(Reason::NotAnnotated)?;
        Ok((keys.vni()?, *required(&keys.asn, "as", "an AS number")?))
    }
}

impl Keys {
    fn vni(&self) -> Result<Vni, Reason> {
        required(&self.vni, "vni", "1 to 16777215, and not 253 to 255").copied()
    }
}

fn required<'a, T>(
    entry: &'a Option<Parsed<T>>,
    key: &'static str,
    expected: &'static str,
) -> Result<&'a T, Reason> {
    let entry = entry.as_ref().ok_or(Reason::AnnotationLacks { key })?;
    entry.value.as_ref().ok_or(Reason::BadAnnotation { key, expected })
}

fn list<'a>(entry: &'a List, key: &'static str) -> Result<&'a [VpnIdentifier], Reason> {
    if entry.is_none() {
        return Ok(&[]);
    }
    Ok(required(entry, key, "a list such as ['64512:1', '192.0.2.1:2']")?)
}

fn vpn_type(text: &str) -> Option<VpnType> {
    match text {
        "l2" => Some(VpnType::L2),
        "l3" => Some(VpnType::L3),
        _ => None,
    }
}

/// A Python list of strings on one line, or nothing.
fn parse_vpn_identifiers(text: &str) -> Option<Vec<VpnIdentifier>> {
    if text.is_empty() {
        return Some(Vec::new());
    }
    let items = text.trim_matches(' ').strip_prefix('[')?.strip_suffix(']')?.trim_matches(' ');
    let tag = |item: &str| {
        let unquoted = |quote| item.trim_matches(' ').strip_prefix(quote)?.strip_suffix(quote);
        unquoted('\'').or(unquoted('"'))?.parse().ok()
    };
    items.split_terminator(',').map(tag).collect()
}
