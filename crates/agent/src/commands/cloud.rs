//! The whole cloud's rows, for the commands that look at no node.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use config::{Config, DriverKind};
use model::inventory::{ChassisRecord, Inventory};
use ovsdb::{Options, Remote, Replica};
use planner::{
    Planner,
    observed::Observed,
    simulation,
    vswitch::{Vswitch, VswitchRows},
};
use sources::ChassisTable;

use crate::daemon::{Backup, fetch_backup, fetch_snapshot, read_backup};

pub struct Cloud {
    pub rows: Backup,
    pub inventory: Inventory,
    /// Each with bridge mappings. Without the Southbound database, a node that Northbound rows name
    /// both by host name and by id appears twice.
    pub chassis: Vec<ChassisRecord>,
}

impl Cloud {
    /// Reads `backups`, or the live databases if there are none.
    pub fn load(backups: &[PathBuf], config: &Config) -> anyhow::Result<Self> {
        let (mut rows, table) = if backups.is_empty() {
            fetch_databases(config)?
        } else {
            read_files(backups, config)?
        };
        let inventory = rows.driver.take_inventory();
        let mut chassis = table.list_chassis();
        let known =
            BTreeSet::from_iter(chassis.iter().flat_map(|it| [it.id.clone(), it.hostname.clone()]));
        let mut others = &inventory.chassis_names - &known;
        if !config.settings.method.is_in_datapath() {
            (chassis, others) = (Vec::new(), [ANY_CHASSIS.to_owned()].into());
        }
        chassis.extend(others.into_iter().map(|name| ChassisRecord {
            id: name.clone(),
            hostname: name,
            ..Default::default()
        }));
        let every_physnet = Vec::from_iter(
            inventory
                .physnets
                .iter()
                .zip(1..)
                .map(|(physnet, number)| format!("{physnet}:br-ex{number}")),
        )
        .join(",");
        for chassis in &mut chassis {
            chassis.bridge_mappings.get_or_insert_with(|| every_physnet.clone());
            if chassis.hostname.is_empty() {
                chassis.hostname.clone_from(&chassis.id);
            }
        }
        chassis.sort_by(|a, b| (&a.hostname, &a.id).cmp(&(&b.hostname, &b.id)));
        Ok(Self { rows, inventory, chassis })
    }
}

/// With the stretched-L2 driver, every node announces the same prefixes.
pub const ANY_CHASSIS: &str = "any";

/// Returns the planner of a node on which no agent has run, and that node.
pub fn simulate_node(
    config: &Config,
    id: &str,
    hostname: &str,
    mappings: &str,
) -> (Planner, Observed) {
    let mut planner = Planner::new(config.settings.clone(), config.clear_vrf_routes_on_startup);
    let (mut vswitch, observed) = simulation::node(&config.settings, mappings);
    (vswitch.system_id, vswitch.hostname) = (Some(id.into()), Some(hostname.into()));
    planner.vswitch = Some(vswitch);
    planner.update_ownership(&observed);
    planner.update_chassis(hostname);
    (planner, observed)
}

pub fn load_backup(path: &Path, config: &Config) -> anyhow::Result<Backup> {
    let load = || parse_backup(&ovsdb::file::read(path)?, config);
    load().with_context(|| format!("cannot use {}", path.display()))
}

fn parse_backup(bytes: &[u8], config: &Config) -> anyhow::Result<Backup> {
    match read_backup(config, bytes) {
        Err(error @ ovsdb::Error::WrongDatabase { .. }) => {
            bail!("{error}, which driver = {} reads", config.driver)
        }
        backup => backup?.context("the database in it is empty"),
    }
}

fn read_files(paths: &[PathBuf], config: &Config) -> anyhow::Result<(Backup, ChassisTable)> {
    let (mut rows, mut table) = (None, None);
    for path in paths {
        let mut read_file = || {
            let bytes = ovsdb::file::read(path)?;
            let is_southbound = match ovsdb::file::load::<ChassisTable>(&bytes) {
                Err(ovsdb::Error::WrongDatabase { .. }) => false,
                chassis => table.replace(chassis?).map_or(Ok(true), |_| {
                    Err(anyhow::anyhow!("a Southbound database was given already"))
                })?,
            };
            let is_extra =
                is_southbound && config.driver == DriverKind::Northbound && paths.len() > 1;
            if !is_extra && rows.replace(parse_backup(&bytes, config)?).is_some() {
                bail!("a Northbound database was given already");
            }
            Ok(())
        };
        read_file().with_context(|| format!("cannot use {}", path.display()))?;
    }
    Ok((rows.context("no file has the driver's database")?, table.unwrap_or_default()))
}

/// The remotes are those of the configuration, or else those of the local Open vSwitch.
fn fetch_databases(config: &Config) -> anyhow::Result<(Backup, ChassisTable)> {
    let build_options = |remotes: Vec<Remote>, tls: &ovsdb::TlsFiles| Options {
        remotes,
        tls: Some(tls.clone()),
        timeout: config.ovsdb_timeout,
        probe: Duration::from_secs(20),
    };
    let vswitch = std::cell::LazyCell::new(|| {
        let rows = fetch_snapshot::<VswitchRows>(build_options(
            config.ovsdb_connection.clone(),
            &config.cloud_database().tls,
        ));
        rows.map(|(rows, _)| Vswitch::new(&rows)).unwrap_or_default()
    });
    let find_options = |is_northbound: bool| {
        let database = if is_northbound { &config.northbound } else { &config.southbound };
        let find_local = || {
            Remote::parse_list(
                if is_northbound { &vswitch.northbound } else { &vswitch.southbound }.as_ref()?,
            )
            .ok()
        };
        let remotes =
            Some(database.remotes.clone()).filter(|it| !it.is_empty()).or_else(find_local)?;
        Some(build_options(remotes, &database.tls))
    };
    let is_northbound = config.driver == DriverKind::Northbound;
    let option = if is_northbound { "ovn_nb_connection" } else { "ovn_sb_connection" };
    let options = find_options(is_northbound).with_context(|| format!("[ovn] {option} is not set, and no local Open vSwitch names the database; set it, or use --backup"))?;
    let rows = fetch_backup(config, options)?;
    // With the Northbound driver this only improves the names, and may not be permitted.
    let table = match find_options(false).map(fetch_snapshot::<ChassisTable>) {
        Some(Err(error)) if !is_northbound => return Err(error.context(ChassisTable::DATABASE)),
        table => table.and_then(Result::ok).map(|(table, _)| table).unwrap_or_default(),
    };
    Ok((rows, table))
}
