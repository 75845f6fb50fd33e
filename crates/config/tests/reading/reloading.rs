//! What a running agent takes from a changed file.

use super::{Host, defaults, in_default, read};

const LIVE: &str = "denied_prefixes = 10.0.0.0/8
allowed_networks = a
provider_vlan_ranges = physnet1:100
guest_allowed_prefixes = 192.0.2.53/32
expose_tenant_networks = true
address_scopes = b
reconcile_interval = 7
frr_reconcile_interval = 8
demote_routes_after = 9
debug = true";

#[test]
fn live_options_are_taken_and_each_other_is_named_and_left() {
    let live = read(in_default(LIVE));
    for (line, named) in [
        ("", ""),
        ("bgp_AS = 65000", "bgp_*"),
        ("kernel_layout = compact", "kernel_layout"),
        ("ovsdb_connection_timeout = 5", "ovsdb_connection_timeout"),
        ("http_listen = off", "http_listen"),
        ("sysctl_directory = /host", "sysctl_directory"),
        ("use_json = true", "the log's"),
        ("[ovn]\novn_sb_connection = tcp:192.0.2.1:6642", "[ovn]"),
    ] {
        let mut running = defaults();
        let left = config::reload::apply_reloadable_options(
            &mut running,
            &read(in_default(&format!("{LIVE}\n{line}"))),
        );
        assert_eq!(running, live, "{line}");
        assert_eq!(left.len(), usize::from(!line.is_empty()), "{line}: {left:?}");
        assert!(left.concat().contains(named), "{line}: {left:?}");
    }
}

#[test]
fn tenant_options_that_were_meant_for_another_driver_wait_for_it() {
    let (mut running, new) =
        (defaults(), read(in_default(&format!("{LIVE}\ndriver = nb_ovn_bgp_driver"))));
    assert_eq!(
        config::reload::apply_reloadable_options(&mut running, &new),
        ["driver", "the tenant network options, with driver or exposing_method,"]
    );
    assert_eq!(running.settings.tenants, defaults().settings.tenants);
    assert_eq!(running.settings.filter, new.settings.filter);
}

#[test]
fn a_reload_is_refused_if_a_file_has_been_emptied() {
    let (main, lists) = (in_default("bgp_AS = 1"), in_default("denied_prefixes = 10.0.0.0/8"));
    for (new_main, new_lists, is_refused) in [
        (main.as_str(), "", true),
        ("\u{feff}\r\n", lists.as_str(), true),
        ("[DEFAULT]\n", "# nothing\n", true),
        (main.as_str(), "[DEFAULT]\n# denied_prefixes = 10.0.0.0/8\n", false),
    ] {
        let host =
            Host::new().file("f", &main).file("d/lists.conf", &lists).file("d/blank.conf", "");
        let running = host.load("--config-file @f --config-dir @d").unwrap();
        let host = host.file("f", new_main).file("d/lists.conf", new_lists);
        let next = host.load("--config-file @f --config-dir @d").unwrap();
        assert_eq!(
            config::reload::check_successor(&running, &next).is_err(),
            is_refused,
            "{new_main:?}, {new_lists:?}"
        );
    }
}
