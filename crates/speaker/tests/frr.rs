//! What FRR is told, given what it prints.
#![allow(clippy::unwrap_used)]

#[path = "../../model/tests/settings/mod.rs"]
mod settings;

use std::net::Ipv4Addr;

use model::settings::{Layout, Layouts, Settings};
use planner::{
    ownership::Ownership,
    routing::{Preference, RoutingConfig, UnderlayRouting},
};
use speaker::frr::config::{ConfigDiff, ConfigError, FrrState, RunningConfig};

const OPERATORS: &str =
    "frr version 10.3\n!\nrouter bgp 64999\n neighbor up remote-as external\nexit\n";
const CLASSIC: Layouts = Layouts::One(Layout::Classic);
const COMPACT: Layouts = Layouts::One(Layout::Compact);

fn build_underlay(settings: &Settings, layouts: Layouts) -> Option<UnderlayRouting> {
    let ownership = Ownership::from_observed(settings, &Default::default(), &Default::default());
    UnderlayRouting::new(settings, layouts, &ownership)
}

fn compute_diff_as(layouts: Layouts, preference: Option<Preference>, running: &str) -> ConfigDiff {
    let settings = settings::defaults();
    let underlay = build_underlay(&settings, layouts);
    let routing =
        RoutingConfig { bgp: settings.bgp, preference, underlay, evpn: None, ra_prefixes: None };
    let router_id = Some(Ipv4Addr::new(192, 0, 2, 1));
    speaker::frr::config::compute_diff(
        &routing,
        &FrrState { bgp: RunningConfig::parse(running), router_id, ..FrrState::default() },
    )
}

fn compute_diff(running: &str) -> ConfigDiff {
    compute_diff_as(CLASSIC, Some(Preference::Normal), running)
}

fn configured(layouts: Layouts, preference: Preference) -> String {
    format!("{OPERATORS}{}", compute_diff_as(layouts, Some(preference), OPERATORS).script)
}

fn demoted(running: &str) -> String {
    compute_diff_as(CLASSIC, Some(Preference::Stale), running).script.to_string()
}

#[test]
fn a_fresh_frr_gets_the_vrf_instance_and_the_route_map_before_the_import() {
    let expected = "\
router bgp 64999 vrf bgp-vrf
 bgp router-id 192.0.2.1
 address-family ipv4 unicast
  redistribute connected
 exit-address-family
 address-family ipv6 unicast
  redistribute connected
 exit-address-family
exit
route-map ovn-bgp-agent-precedence permit 10
 match metric 7000000
 set origin incomplete
 set metric 65535
 set local-preference 0
 set as-path prepend 64999 64999 64999 64999 64999
exit
route-map ovn-bgp-agent-precedence permit 20
 set metric -8000000
 on-match next
exit
route-map ovn-bgp-agent-precedence permit 30
 set metric +1
 on-match next
exit
route-map ovn-bgp-agent-precedence permit 40
 match metric 1
 set origin egp
 set metric 0
exit
route-map ovn-bgp-agent-precedence permit 50
 set origin igp
exit
route-map ovn-bgp-agent-classic permit 10
 match source-vrf bgp-vrf
 call ovn-bgp-agent-precedence
exit
route-map ovn-bgp-agent-classic permit 20
 description routes that are not the agent's
exit
router bgp 64999
 address-family ipv4 unicast
  import vrf bgp-vrf
  import vrf route-map ovn-bgp-agent-classic
 exit-address-family
 address-family ipv6 unicast
  import vrf bgp-vrf
  import vrf route-map ovn-bgp-agent-classic
 exit-address-family
exit
";
    assert_eq!(compute_diff(OPERATORS).script.to_string(), expected);
}

#[test]
fn nothing_is_written_while_nothing_is_missing() {
    for layouts in [CLASSIC, COMPACT, Layouts::Both] {
        for preference in [Preference::Normal, Preference::Stale] {
            let running = configured(layouts, preference);
            assert_eq!(compute_diff_as(layouts, Some(preference), &running), ConfigDiff::default());
            assert_eq!(compute_diff_as(layouts, None, &running), ConfigDiff::default());
        }
    }
}

#[test]
fn an_outline_has_the_removals_that_a_review_puts_off() {
    let settings = settings::defaults();
    let underlay = build_underlay(&settings, COMPACT);
    let routing = RoutingConfig {
        bgp: settings.bgp,
        preference: None,
        underlay,
        evpn: None,
        ra_prefixes: None,
    };
    let holding = |text: &str| FrrState { bgp: RunningConfig::parse(text), ..FrrState::default() };
    let before = configured(CLASSIC, Preference::Normal);
    let additions =
        speaker::frr::config::compute_diff(&routing, &holding(&before)).script.to_string();
    let removals =
        speaker::frr::config::compute_diff(&routing, &holding(&format!("{before}{additions}")))
            .script
            .to_string();
    assert!(additions.contains("table-direct") && removals.contains("no import vrf"));

    let commands = |script: &str| {
        let is_command = |line: &&str| !line.contains("exit") && *line != "router bgp 64999";
        script.lines().filter(is_command).map(str::to_owned).collect::<Vec<_>>()
    };
    let outline =
        speaker::frr::config::compute_full_diff(&routing, &holding(&before)).script.to_string();
    assert_eq!(commands(&outline), commands(&format!("{additions}{removals}")));
}

#[test]
fn an_operators_route_maps_stay_where_they_are() {
    let running = configured(CLASSIC, Preference::Normal);
    assert_eq!(
        compute_diff(&running.replace("connected", "connected route-map mine")),
        ConfigDiff::default()
    );

    let theirs = running.replace("vrf route-map ovn-bgp-agent-classic", "vrf route-map mine");
    let ConfigDiff { script, errors } = compute_diff(&theirs);
    assert!(script.is_empty());
    assert!(
        matches!(errors.first(), Some(error @ ConfigError::ForeignRouteMap { .. }) if !error.is_blocking())
    );
    let calling = format!("{theirs}route-map mine permit 5\n call ovn-bgp-agent-classic\n");
    assert_eq!(compute_diff(&calling), ConfigDiff::default());
}

#[test]
fn the_import_of_a_vrf_with_a_longer_name_is_not_ours() {
    let other = configured(CLASSIC, Preference::Normal).replacen(
        "import vrf bgp-vrf",
        "import vrf bgp-vrf2",
        1,
    );
    assert!(compute_diff(&other).script.to_string().contains("  import vrf bgp-vrf\n"));
}

#[test]
fn an_as_number_matches_in_either_notation() {
    let running = configured(CLASSIC, Preference::Normal);
    let dotted = running.replace("router bgp 64999\n", "router bgp 0.64999 as-notation dot+\n");
    assert_eq!(compute_diff(&dotted), ConfigDiff::default());
}

#[test]
fn the_default_instance_is_never_created_and_another_as_is_named() {
    for (running, message) in [
        ("router bgp 64999 view lab\nexit\n", "FRR has no `router bgp 64999`"),
        ("router bgp 65001\nexit\n", "bgp_AS is 64999, but FRR runs `router bgp 65001`"),
    ] {
        let ConfigDiff { script, errors } = compute_diff(running);
        assert!(script.is_empty());
        assert!(errors.first().unwrap().to_string().starts_with(message), "{errors:?}");
    }
}

#[test]
fn the_path_is_lengthened_only_where_no_peer_or_filter_would_drop_it() {
    assert!(demoted(OPERATORS).contains("set as-path prepend 64999 64999"));
    for running in [
        OPERATORS.replace("external", "internal"),
        OPERATORS.replace("external", "64999"),
        OPERATORS.replace("external", "auto"),
        format!("{OPERATORS}bgp as-path access-list local seq 5 permit ^$\n"),
    ] {
        let script = demoted(&running);
        assert!(
            script.contains("set origin incomplete") && !script.contains("prepend"),
            "{script}"
        );
    }
}

#[test]
fn a_demotion_by_release_0_1_0_stays_until_the_preference_is_known() {
    let demotion = " set origin incomplete\n set metric 65535\n set local-preference 0\n";
    let running = configured(CLASSIC, Preference::Normal)
        .replace(" call ovn-bgp-agent-precedence\n", demotion);
    assert_eq!(compute_diff_as(CLASSIC, None, &running), ConfigDiff::default());
    let expected = "\
route-map ovn-bgp-agent-classic permit 10
 call ovn-bgp-agent-precedence
 no set origin
 no set metric
 no set local-preference
exit
";
    assert_eq!(compute_diff(&running).script.to_string(), expected);
}

#[test]
fn an_frr_without_table_direct_is_named_and_keeps_the_classic_lines() {
    let old = configured(CLASSIC, Preference::Normal).replace("10.3", "8.4.4");
    let ConfigDiff { script, errors } = compute_diff_as(Layouts::Both, None, &old);
    assert!(script.is_empty());
    assert_eq!(errors, [ConfigError::NoTableDirect(8, 4)].into());
}

#[test]
fn table_direct_is_used_for_ipv4_from_frr_10_0_and_for_ipv6_from_10_1() {
    for (version, line_count, is_supported) in
        [("9.1", 0, false), ("10.0.1", 1, false), ("10.1", 2, true)]
    {
        let ConfigDiff { script, errors } =
            compute_diff_as(COMPACT, None, &OPERATORS.replace("10.3", version));
        assert_eq!(script.to_string().matches("table-direct").count(), line_count, "{version}");
        assert_eq!(errors.is_empty(), is_supported, "{version}");
    }
}

#[test]
fn the_lines_of_an_earlier_vrf_or_announcement_table_are_removed() {
    let earlier = configured(CLASSIC, Preference::Normal).replace("bgp-vrf", "old-vrf");
    let script = compute_diff(&earlier).script.to_string();
    assert_eq!(script.matches("no import vrf old-vrf").count(), 2, "{script}");
    assert!(script.contains("no router bgp 64999 vrf old-vrf"), "{script}");

    let current = configured(COMPACT, Preference::Normal);
    let both = format!("{current}{}", current.replace("4179", "5000"));
    let script = compute_diff_as(COMPACT, None, &both).script.to_string();
    assert_eq!(script.matches("no redistribute table-direct 5000").count(), 2, "{script}");
    assert!(!script.contains("4179"), "{script}");
}
