//! The config file, and what `ovs-ofctl` and FRR print.

use std::{net::Ipv4Addr, sync::OnceLock};

use anyhow::{Result, ensure};
use config::{Args, Environment, Errors, Loaded};
use model::settings::{BgpSettings, Layout, Layouts, Settings};
use planner::{
    object::Flow,
    ownership::Ownership,
    routing::{RoutingConfig, UnderlayRouting},
};
use speaker::frr::config::{FrrState, RunningConfig};

use crate::ensure_one_line;

fn load(file: &[u8]) -> Result<Result<Loaded, Errors>> {
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("bgp-agent.conf"), file)?;
    let environment = Environment {
        variables: Default::default(),
        home: None,
        etc: directory.path().into(),
        program: "ovn-bgp-agent".into(),
    };
    Ok(config::load(&Args::default(), &environment))
}

pub fn default_settings() -> Result<Settings> {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    if let Some(settings) = SETTINGS.get() {
        return Ok(settings.clone());
    }
    let settings = load(b"")??.config.settings;
    Ok(SETTINGS.get_or_init(|| settings).clone())
}

pub fn config(input: &[u8]) -> Result<bool> {
    match load(input)? {
        Ok(loaded) => {
            loaded.warnings.iter().try_for_each(|warning| ensure_one_line(&warning.to_string()))?;
            // These two are written into FRR's commands.
            let BgpSettings { nic, vrf, .. } = loaded.config.settings.bgp;
            ensure!(
                format!("{nic}{vrf}").bytes().all(|byte| byte.is_ascii_graphic()),
                "{nic} {vrf}"
            );
            Ok(true)
        }
        Err(errors) => errors.to_string().lines().try_for_each(ensure_one_line).map(|()| false),
    }
}

/// A flow that was read is deleted by one command, which names the same place.
pub fn flows(input: &[u8]) -> Result<bool> {
    let bridge = "br-ex".parse()?;
    let Some(flow) = Flow::parse(bridge, String::from_utf8_lossy(input).trim_end()) else {
        return Ok(false);
    };
    for command in [flow.add_command(), flow.delete_command()] {
        ensure!(!command.contains('\n'), "two commands in {command:?}");
    }
    let again = Flow::parse(bridge, &format!("{} actions=drop", flow.match_key()));
    ensure!(
        again.is_some_and(|again| again.match_key() == flow.match_key()),
        "{flow} has no fixed place"
    );
    Ok(true)
}

/// Whatever FRR holds, what we write is made of our own words.
pub fn frr(input: &[u8]) -> Result<bool> {
    const VERBS: &str = "router route-map address-family exit-address-family exit bgp redistribute \
                         import match set call on-match description no";
    let settings = default_settings()?;
    let bgp = RunningConfig::parse(&String::from_utf8_lossy(input));
    let running =
        FrrState { bgp, router_id: Some(Ipv4Addr::new(192, 0, 2, 1)), ..FrrState::default() };
    let ownership = Ownership::from_observed(&settings, &Default::default(), &Default::default());
    let mut wrote = false;
    for layouts in [Layouts::One(Layout::Classic), Layouts::One(Layout::Compact)] {
        let underlay = UnderlayRouting::new(&settings, layouts, &ownership);
        let routing = RoutingConfig {
            bgp: settings.bgp,
            preference: None,
            underlay,
            evpn: None,
            ra_prefixes: None,
        };
        for line in
            speaker::frr::config::compute_diff(&routing, &running).script.to_string().lines()
        {
            let verb = line.split_whitespace().next();
            ensure!(VERBS.split(' ').any(|ours| Some(ours) == verb), "sent {line:?}");
            wrote = true;
        }
    }
    Ok(wrote)
}
