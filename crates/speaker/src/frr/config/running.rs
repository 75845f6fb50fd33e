//! A daemon's running configuration, as `show running-config` prints it.

use std::collections::BTreeMap;

use model::net::{Asn, Family, LinkName};

/// Where a line stands: under a top-level command, and perhaps in one of its address families.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Context {
    /// Empty at the top level.
    pub block: String,
    pub family: Option<String>,
}

impl Context {
    pub fn block(block: impl Into<String>) -> Self {
        Self { block: block.into(), family: None }
    }

    pub fn interface(link: LinkName) -> Self {
        Self::block(format!("interface {link}"))
    }

    pub fn instance(asn: Asn, vrf: Option<&str>) -> Self {
        Self::block(match vrf {
            Some(vrf) => format!("router bgp {asn} vrf {vrf}"),
            None => format!("router bgp {asn}"),
        })
    }

    pub fn unicast(&self, family: Family) -> Self {
        Self { block: self.block.clone(), family: Some(format!("{family} unicast")) }
    }

    pub fn evpn(&self) -> Self {
        Self { block: self.block.clone(), family: Some("l2vpn evpn".to_owned()) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunningConfig {
    /// Every top-level command is here, also one without lines.
    lines: BTreeMap<Context, Vec<String>>,
    /// Each BGP instance's AS, by VRF. The default instance has no VRF.
    instances: BTreeMap<Option<String>, Asn>,
}

impl RunningConfig {
    pub fn parse(text: &str) -> Self {
        let (mut config, mut context) = (Self::default(), Context::default());
        for line in text.lines() {
            let command = line.trim();
            if command.is_empty() || command.starts_with('!') {
                continue;
            }
            if !line.starts_with(' ') {
                context = config.open(command);
                config.lines.entry(context.clone()).or_default();
            } else if let Some(family) = command.strip_prefix("address-family ") {
                context.family = Some(family.to_owned());
            } else if command == "exit-address-family" {
                context.family = None;
            } else {
                config.lines.entry(context.clone()).or_default().push(command.to_owned());
            }
        }
        config
    }

    /// Records a top-level command, and returns it as we would write it.
    fn open(&mut self, command: &str) -> Context {
        let words: Vec<_> = command.split(' ').collect();
        let (asn, vrf) = match words[..] {
            ["router", "bgp", asn] | ["router", "bgp", asn, "as-notation", _] => (asn, None),
            ["router", "bgp", asn, "vrf", vrf, ..] => (asn, Some(vrf)),
            _ => return Context::block(command),
        };
        let Ok(asn) = asn.parse() else { return Context::block(command) };
        self.instances.insert(vrf.map(str::to_owned), asn);
        Context::instance(asn, vrf)
    }

    /// Takes out the lines, or at the top level the blocks, that start with these words.
    pub(super) fn remove(&mut self, context: &Context, words: &str) {
        if context.block.is_empty() {
            self.lines.retain(|held, _| after(&held.block, words).is_none());
            self.instances
                .retain(|vrf, asn| Context::instance(*asn, vrf.as_deref()).block != words);
        } else if let Some(lines) = self.lines.get_mut(context) {
            lines.retain(|line| after(line, words).is_none());
        }
    }

    pub(super) fn asn(&self, vrf: Option<&str>) -> Option<Asn> {
        self.instances.get(&vrf.map(str::to_owned)).copied()
    }

    pub(super) fn has(&self, context: &Context) -> bool {
        self.lines.contains_key(context)
    }

    pub(super) fn lines(&self, context: &Context) -> impl Iterator<Item = &str> + use<'_> {
        self.lines.get(context).into_iter().flatten().map(String::as_str)
    }

    /// The rest of the line in `context` that starts with these words.
    pub(super) fn arguments(&self, context: &Context, words: &str) -> Option<&str> {
        self.lines(context).find_map(|line| after(line, words))
    }

    /// The rest of each top-level command that starts with these words.
    pub(super) fn blocks(&self, words: &str) -> impl Iterator<Item = &str> {
        let blocks = self.lines.keys().filter(|context| context.family.is_none());
        blocks.filter_map(move |context| after(&context.block, words))
    }

    /// Returns the lines of the default BGP instance, or those of its unicast address `family`.
    pub fn list_instance_lines(&self, family: Option<Family>) -> impl Iterator<Item = &str> {
        let instance = self.asn(None).map(|asn| Context::instance(asn, None));
        instance
            .map(|it| family.map_or(it.clone(), |family| it.unicast(family)))
            .into_iter()
            .flat_map(|it| self.lines(&it))
    }

    pub fn has_command(&self, command: &str) -> bool {
        self.blocks(command).next().is_some()
            || self.list_instance_lines(None).any(|line| after(line, command).is_some())
    }

    /// The major and minor version.
    pub fn version(&self) -> Option<(u32, u32)> {
        let mut numbers = self.blocks("frr version").next()?.split(|c: char| !c.is_ascii_digit());
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }
}

pub(super) fn after<'a>(line: &'a str, words: &str) -> Option<&'a str> {
    let rest = line.strip_prefix(words)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix(' ') }
}
