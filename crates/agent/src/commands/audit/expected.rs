//! What each chassis should announce, by the drivers' and the planner's own rules.

use std::{collections::BTreeSet, sync::Arc};

use config::Config;
use ipnet::IpNet;
use model::advertisement::Announcement;
use serde::Serialize;

use crate::{
    commands::cloud::{Cloud, simulate_node},
    control::responses::PrefixOrigin,
};

#[derive(Serialize)]
pub struct ExpectedPrefix {
    #[serde(flatten)]
    pub origin: PrefixOrigin,
    /// The host name, or the id where only that is known.
    pub chassis: String,
    #[serde(skip)]
    pub announcement: Announcement,
    /// The index in [`Cloud::chassis`].
    #[serde(skip)]
    pub chassis_index: usize,
}

#[derive(Default)]
pub struct Expectation {
    /// Sorted by announcement.
    pub prefixes: Vec<ExpectedPrefix>,
    /// The ranges in which only the cloud's own routes belong.
    pub ranges: BTreeSet<IpNet>,
    /// The rows that a chassis skips for a fault.
    pub skipped: BTreeSet<String>,
}

pub fn compute_expectation(cloud: &mut Cloud, config: &Config) -> Expectation {
    let (mut expectation, mut networks) = (Expectation::default(), BTreeSet::new());
    for (chassis_index, record) in cloud.chassis.iter().enumerate() {
        let (mut planner, observed) = simulate_node(
            config,
            &record.id,
            &record.hostname,
            record.bridge_mappings.as_deref().unwrap_or_default(),
        );
        let exposures =
            planner.chassis.as_ref().map(|it| cloud.rows.driver.expose(it, &planner.settings));
        let exposures = Arc::new(exposures.unwrap_or_default());
        planner.exposures = Some(Arc::clone(&exposures));
        networks.extend(exposures.providers.iter().map(|it| it.network.clone()));
        expectation.ranges.extend(exposures.subnets.iter().map(|it| it.prefix));
        let faults = exposures.skipped.iter().filter(|it| it.reason.is_fault());
        expectation.skipped.extend(faults.map(|skip| format!("on {}: {skip}", record.hostname)));
        expectation.prefixes.extend(
            planner.build_plan(&observed).list_announcements().into_iter().map(|announcement| {
                let origin = PrefixOrigin::new(announcement, Some(&exposures));
                ExpectedPrefix {
                    origin,
                    chassis: record.hostname.clone(),
                    announcement,
                    chassis_index,
                }
            }),
        );
    }
    let subnets = cloud.inventory.subnets.iter().filter(|(network, _)| networks.contains(network));
    expectation.ranges.extend(subnets.map(|(_, subnet)| *subnet));
    expectation.prefixes.sort_by_key(|it| it.announcement);
    expectation
}
