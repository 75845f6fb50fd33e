//! `routing-config`: the lines for the BGP speaker's own configuration file.

use config::Config;
use model::settings::Layouts;
use planner::{
    Planner,
    routing::{Preference, RoutingConfig, UnderlayRouting},
};
use serde_json::json;

use super::{Exit, output::Output};

pub fn run(config: &Config, output: Output) -> anyhow::Result<Exit> {
    let (settings, planner) = (&config.settings, Planner::new(config.settings.clone(), false));
    let underlay =
        UnderlayRouting::new(settings, Layouts::One(settings.bgp.layout), &planner.ownership);
    let routing =
        RoutingConfig { underlay, ..planner.build_routing_config(Some(Preference::Normal)) };
    let lines =
        speaker::create_client().list_startup_lines(&routing).map_err(anyhow::Error::msg)?;
    output
        .show(&json!({ "lines": lines }), |page| lines.iter().for_each(|line| page.line(line)))?;
    Ok(Exit::Success)
}
