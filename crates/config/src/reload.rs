//! Which options can change while the agent runs.

use model::settings::Settings;

use crate::{Config, Errors, Loaded, Location, Problem};

/// Refuses a reload from files that look truncated: their lists would silently stop applying.
pub fn check_successor(current: &Loaded, next: &Loaded) -> Result<(), Errors> {
    let is_all_lost = next.files.values().all(|file| file.assignment_count == 0);
    let populated = current.files.iter().filter(|(_, file)| file.assignment_count > 0);
    let emptied = populated
        .filter(|(path, _)| is_all_lost || next.files.get(*path).is_some_and(|file| file.is_blank));
    let cause = "it set options at the last load and now sets none; restore it, or if that is \
                 intended, delete it or restart the agent";
    let problems = emptied.map(|(path, _)| Problem::new(&Location::Path(path.clone()), cause));
    let problems: Vec<_> = problems.collect();
    if problems.is_empty() { Ok(()) } else { Err(Errors(problems)) }
}

/// Takes those options from `new`. Returns which others differ, and are left as they were.
pub fn apply_reloadable_options(running: &mut Config, new: &Config) -> Vec<&'static str> {
    // Every field is named, so that a new one cannot be forgotten.
    let Config {
        driver,
        method,
        settings:
            Settings {
                method: _,
                tenants,
                filter,
                guest_allowed_prefixes,
                return_path_addresses,
                takeover_duration,
                bgp,
                evpn,
                local_ovn,
            },
        reconcile_interval,
        frr_reconcile_interval,
        demote_after,
        ovsdb_timeout,
        ovsdb_connection,
        northbound,
        southbound,
        clear_vrf_routes_on_startup: _,
        local_northbound,
        http_listen,
        sysctl_directory,
        logging,
    } = new.clone();
    // These were judged together, and may not suit the driver that runs.
    let same_mode = (running.driver, running.method) == (driver, method);
    if same_mode {
        running.settings.tenants = tenants.clone();
    }
    running.settings.filter = filter;
    running.settings.guest_allowed_prefixes = guest_allowed_prefixes;
    running.settings.return_path_addresses = return_path_addresses;
    running.settings.takeover_duration = takeover_duration;
    running.reconcile_interval = reconcile_interval;
    running.frr_reconcile_interval = frr_reconcile_interval;
    running.demote_after = demote_after;
    running.logging.debug = logging.debug;

    let ours = &running.settings;
    let fixed = [
        ("driver", running.driver == driver),
        ("exposing_method", running.method == method),
        ("the tenant network options, with driver or exposing_method,", ours.tenants == tenants),
        ("bgp_*, kernel_layout or announcement_table_id", ours.bgp == bgp),
        ("evpn_* or delete_vrf_on_disconnect", ours.evpn == evpn),
        ("ovsdb_connection", running.ovsdb_connection == ovsdb_connection),
        ("ovsdb_connection_timeout", running.ovsdb_timeout == ovsdb_timeout),
        ("[ovn]", running.northbound == northbound && running.southbound == southbound),
        (
            "[local_ovn_cluster]",
            ours.local_ovn == local_ovn && running.local_northbound == local_northbound,
        ),
        ("http_listen", running.http_listen == http_listen),
        ("sysctl_directory", running.sysctl_directory == sysctl_directory),
        ("the log's format or destination", running.logging == logging),
    ];
    fixed.into_iter().filter(|(_, same)| !same).map(|(name, _)| name).collect()
}
