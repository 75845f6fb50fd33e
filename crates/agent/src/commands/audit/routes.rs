//! A router's BGP table, from FRR's JSON or an MRT dump.

use std::{collections::BTreeSet, fmt, fs::File, io::Read, net::IpAddr, path::Path};

use anyhow::{Context, bail, ensure};
use bgpkit_parser::BgpkitParser;
use ipnet::IpNet;
use serde::{
    Deserialize,
    de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use speaker::AddressFamily;

const MAX_FILE_BYTES: u64 = 4 << 30;

/// A prefix in one of the router's tables. EVPN routes are not told apart by VNI.
pub type RouteKey = (AddressFamily, IpNet);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BgpPath {
    /// The next hops, and the peer that sent it.
    pub addresses: Vec<IpAddr>,
    /// That of the peer, if it sends one.
    pub hostname: Option<String>,
    pub origin_as: Option<String>,
    /// Whether the peer originates it. Otherwise the next hop is only another router.
    pub is_direct: bool,
}

#[derive(Default)]
pub struct RouteTable {
    pub paths: Vec<(RouteKey, BgpPath)>,
    /// Those that the file is known to cover. Empty if it has no route and does not say.
    pub families: BTreeSet<AddressFamily>,
    is_recognized: bool,
}

pub fn read_table(path: &Path) -> anyhow::Result<RouteTable> {
    let read = || {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        ensure!(file.metadata()?.len() <= MAX_FILE_BYTES, "it is larger than 4 GiB");
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        repair_empty_evpn_table(&mut bytes);
        parse_table(&bytes)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

/// In `show bgp all json`, FRR prints a stray comma at the start of an empty EVPN table.
fn repair_empty_evpn_table(bytes: &mut [u8]) {
    for index in Vec::from_iter(memchr::memmem::find_iter(bytes, b",\"numPrefix\"")) {
        if bytes[..index].trim_ascii_end().ends_with(b"{") {
            bytes[index] = b' ';
        }
    }
}

fn parse_table(bytes: &[u8]) -> anyhow::Result<RouteTable> {
    let mut table = RouteTable::default();
    match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => bail!("it is empty"),
        [0x1f, 0x8b, ..] | [b'B', b'Z', b'h', ..] => bail!("it is compressed; unpack it first"),
        // The type field of an MRT record: TABLE_DUMP or TABLE_DUMP_V2.
        _ if matches!(bytes.get(4..6), Some([0, 12 | 13])) => parse_mrt(bytes, &mut table)?,
        json @ [b'{', ..] => {
            // One `vtysh` with several commands prints several documents.
            for document in serde_json::Deserializer::from_slice(json)
                .into_iter::<&serde_json::value::RawValue>()
            {
                let document = document.context("it is not valid JSON")?.get();
                table.is_recognized |= document.split_whitespace().collect::<String>() == "{}";
                Tables(&mut table)
                    .deserialize(&mut serde_json::Deserializer::from_str(document))?;
            }
            ensure!(
                table.is_recognized,
                "its JSON has no BGP table; save the output of `show bgp all json`"
            );
        }
        _ => bail!("it is neither the output of `show bgp ... json` nor an MRT table dump"),
    }
    table.families.extend(table.paths.iter().map(|((family, _), _)| *family));
    Ok(table)
}

fn get_unicast_key(prefix: IpNet) -> RouteKey {
    (
        if prefix.addr().is_ipv4() { AddressFamily::Ipv4 } else { AddressFamily::Ipv6 },
        prefix.trunc(),
    )
}

fn parse_mrt(bytes: &[u8], table: &mut RouteTable) -> anyhow::Result<()> {
    for element in BgpkitParser::from_reader(bytes).into_fallible_elem_iter() {
        let element = element.map_err(|error| {
            anyhow::anyhow!("its MRT records are damaged or truncated: {error}")
        })?;
        let as_path = element.as_path.map(|it| it.to_string()).unwrap_or_default();
        let addresses = element.next_hop.into_iter().chain([element.peer_ip]).collect();
        table.paths.push((
            get_unicast_key(element.prefix.prefix),
            BgpPath::new(addresses, None, &as_path),
        ));
    }
    Ok(())
}

impl BgpPath {
    fn new(mut addresses: Vec<IpAddr>, hostname: Option<String>, as_path: &str) -> Self {
        addresses.retain(|it| !it.is_unspecified());
        let origin_as = as_path.split_whitespace().last();
        let is_direct = as_path.split_whitespace().all(|it| Some(it) == origin_as);
        Self { addresses, hostname, origin_as: origin_as.map(str::to_owned), is_direct }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FrrPath {
    #[serde(default)]
    valid: bool,
    peer_id: Option<String>,
    #[serde(default)]
    path: String,
    #[serde(default)]
    nexthops: Vec<FrrNextHop>,
}

#[derive(Deserialize)]
struct FrrNextHop {
    ip: Option<IpAddr>,
    hostname: Option<String>,
}

/// An EVPN route nests its paths once or twice, depending on FRR's release and on the command.
#[derive(Deserialize)]
#[serde(untagged)]
enum EvpnPaths {
    Nested(Vec<EvpnPaths>),
    Route { paths: Vec<EvpnPaths> },
    Path(FrrPath),
}

impl EvpnPaths {
    fn flatten(self) -> Vec<FrrPath> {
        match self {
            Self::Nested(paths) | Self::Route { paths } => {
                paths.into_iter().flat_map(Self::flatten).collect()
            }
            Self::Path(path) => vec![path],
        }
    }
}

/// Finds the routes at any depth: FRR nests its tables by VRF, by family and by distinguisher.
struct Tables<'a>(&'a mut RouteTable);

impl<'de> DeserializeSeed<'de> for Tables<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! ignore_scalars {
    ($($method:ident($type:ty)),*) => { $(fn $method<E>(self, _: $type) -> Result<(), E> { Ok(()) })* };
}

impl<'de> Visitor<'de> for Tables<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a BGP table")
    }

    ignore_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        IgnoredAny.visit_seq(items).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            let (key, paths) = match speaker::frr::parse_route_key(&name) {
                Some(prefix) if name.starts_with('[') => {
                    ((AddressFamily::Evpn, prefix), fields.next_value::<EvpnPaths>()?.flatten())
                }
                Some(prefix) => (get_unicast_key(prefix), fields.next_value()?),
                None => {
                    self.0.is_recognized |= ["routes", "numPrefix"].contains(&name.as_str());
                    let families = [
                        ("ipv4Unicast", AddressFamily::Ipv4),
                        ("ipv6Unicast", AddressFamily::Ipv6),
                        ("numPrefix", AddressFamily::Evpn),
                    ];
                    self.0.families.extend(
                        families.iter().find(|(key, _)| *key == name).map(|(_, family)| *family),
                    );
                    fields.next_value_seed(Tables(self.0))?;
                    continue;
                }
            };
            self.0.paths.extend(paths.into_iter().filter(|it| it.valid).map(
                |FrrPath { peer_id, path, nexthops, .. }| {
                    let addresses = nexthops
                        .iter()
                        .filter_map(|it| it.ip)
                        .chain(peer_id.and_then(|it| it.parse().ok()))
                        .collect();
                    (
                        key,
                        BgpPath::new(
                            addresses,
                            nexthops.into_iter().find_map(|it| it.hostname),
                            &path,
                        ),
                    )
                },
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const TABLE: &str = r#"{"vrfName": "default", "routes": {"203.0.113.1/32": [
        {"valid": true, "peerId": "192.0.2.2", "path": "65001 65001", "nexthops": [{"ip": "192.0.2.3", "hostname": "cmp1"}]},
        {"peerId": "192.0.2.4", "path": "65002"}]}}"#;

    #[test]
    fn a_saved_file_parses_like_a_clean_one() {
        let expected = parse_table(TABLE.as_bytes()).unwrap().paths;
        std::assert_matches!(&expected[..], [(_, BgpPath { is_direct: true, addresses, .. })] if addresses.len() == 2);
        for text in [
            format!("\u{feff}{}\r\n", TABLE.replace('\n', "\r\n")),
            format!("{{}}\n{TABLE}"),
            format!(r#"{{"ipv4Unicast": {TABLE}}}"#),
        ] {
            assert_eq!(parse_table(text.as_bytes()).unwrap().paths, expected, "{text}");
        }
    }

    #[test]
    fn other_files_are_refused() {
        let nested = format!("{}1{}", r#"{"a":"#.repeat(100_000), "}".repeat(100_000));
        for text in [
            "",
            "BGP table version is 3",
            r#"{"peers": {}}"#,
            &TABLE[..60],
            &nested,
            "\0\0\0\0\0\x0d\0\x02\0\0\0\x20\0",
        ] {
            assert!(parse_table(text.as_bytes()).is_err(), "{text:.40}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_mrt_record_never_panics(subtype in 1..7u8, body in prop::collection::vec(any::<u8>(), 0..60)) {
            parse_table(&[&[0, 0, 0, 0, 0, 13, 0, subtype, 0, 0, 0, body.len() as u8][..], &body].concat()).ok();
        }
    }
}
