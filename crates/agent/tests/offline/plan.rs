//! `plan --backup`, as a user runs it.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::Value;
use tempfile::TempDir;

use crate::{NORTHBOUND, ROOT, SAMPLE, run, run_with_options, unpack_recordings};

fn run_with(options: &str, backup: &str, args: &[&str]) -> (i32, String) {
    run_with_options(options, &[&["plan", "--backup", backup], args].concat())
}

fn plan(options: &str, backup: &str, args: &[&str]) -> Value {
    let (code, text) = run_with(options, backup, &[args, &["--json"]].concat());
    std::assert_matches!(code, 0 | 3, "{text}");
    serde_json::from_str(&text).unwrap()
}

fn prefixes(list: &Value) -> BTreeSet<&str> {
    list.as_array().unwrap().iter().map(|it| it["prefix"].as_str().unwrap()).collect()
}

#[test]
fn the_manuals_examples_print_what_the_manual_shows() {
    let manual = include_str!("../../../../docs/reference/commands.md");
    let examples = Vec::from_iter(manual.split("```console\n$ ovn-bgp-agent ").skip(1));
    assert!(!examples.is_empty());
    for example in examples {
        let example = example.split("```").next().unwrap().replace("\\\n", "");
        let (command, shown) = example.split_once('\n').unwrap();
        let (code, text) = run(&Vec::from_iter(command.split_whitespace()));
        assert_eq!(code, if command.contains(" plan ") { 3 } else { 0 }, "{text}");
        let mut printed = text.lines();
        for line in shown.lines().filter(|line| *line != "...") {
            assert!(printed.any(|it| it == line), "{line:?} is not in:\n{text}");
        }
        assert!(!text.contains('\u{1b}'), "colour in a pipe");
    }
}

#[test]
fn each_driver_announces_what_the_answer_key_puts_on_each_node() {
    let directory = unpack_recordings();
    let file = |name: &str| directory.path().join("cloud").join(name).display().to_string();
    let read = |name| serde_json::from_slice::<Vec<Value>>(&fs::read(file(name)).unwrap()).unwrap();
    let steps = read("steps.json");
    let step = steps.iter().find(|it| it["step"] == "36-lb-member-fip").unwrap();
    for chassis in read("chassis.json") {
        let [id, host, mappings] =
            ["system_id", "hostname", "bridge_mappings"].map(|key| chassis[key].as_str().unwrap());
        let addresses = step["addresses"].as_array().unwrap().iter();
        let here = addresses.filter(|it| it["host"] == host && !it["physnet"].is_null());
        let expected: BTreeSet<_> = here.map(|it| it["address"].as_str().unwrap()).collect();
        assert!(!expected.is_empty());
        for (options, database) in [(NORTHBOUND, "nb"), ("", "sb")] {
            let backup = file(&format!("36-lb-member-fip.{database}.db"));
            let args = ["--chassis", id, "--hostname", host, "--bridge-mappings", mappings];
            for args in [&args[..], &args[..4]] {
                let plan = plan(&format!("{options}provider_vlan_ranges = all"), &backup, args);
                let bare =
                    prefixes(&plan["announce"]).into_iter().filter_map(|it| it.split('/').next());
                assert_eq!(bare.collect::<BTreeSet<_>>(), expected, "{database} with {args:?}");
            }
        }
        let backup = file("36-lb-member-fip.sb.db");
        let stretched = plan("driver = ovn_stretched_l2_bgp_driver", &backup, &["--chassis", id]);
        assert!(prefixes(&stretched["announce"]).contains("192.0.2.0/26"), "{stretched:#}");
    }
}

#[test]
fn every_way_into_the_underlay_announces_the_same() {
    let by_ovn = "exposing_method = ovn\n[local_ovn_cluster]\nexternal_nics = eth1,eth2\n\
        peer_ips = 100.64.0.1,100.64.0.5,2001:db8:f::1\n\
        provider_networks_pool_prefixes = 198.0.0.0/8,203.0.113.0/24,2001:db8:100::/40";
    let plan = |options| plan(&format!("{NORTHBOUND}{options}"), SAMPLE, &["--chassis", "cmp1"]);
    let classic = plan("");
    assert!(prefixes(&classic["announce"]).contains("203.0.113.201/32"), "{classic:#}");
    for (options, sign) in [
        ("kernel_layout = compact", "redistribute table-direct"),
        ("exposing_method = dynamic\nevpn_local_ip = 100.64.0.2", "import vrf"),
        (by_ovn, "Static_MAC_Binding"),
    ] {
        let other = plan(options);
        assert_eq!(other["announce"], classic["announce"], "{other:#}");
        assert_eq!(other["problems"], Value::Array(Vec::new()));
        assert!(other.to_string().contains(sign), "{other:#}");
    }
}

#[test]
fn a_denied_prefix_is_passed_over_with_its_reason() {
    let options = format!("{NORTHBOUND}denied_prefixes = 203.0.113.200/29");
    let plan = plan(&options, SAMPLE, &["--chassis", "cmp1"]);
    assert!(!prefixes(&plan["announce"]).contains("203.0.113.201/32"));
    assert!(plan["skipped"].to_string().contains("203.0.113.200/29"), "{plan:#}");
}

#[test]
fn bad_input_is_named() {
    let directory = TempDir::new().unwrap();
    let cut = directory.path().join("cut.db");
    fs::write(&cut, &fs::read(Path::new(ROOT).join(SAMPLE)).unwrap()[..30_000]).unwrap();
    let gzip = directory.path().join("backup.db.gz");
    fs::write(&gzip, b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0").unwrap();
    let cmp1 = &["--chassis", "cmp1"][..];
    for (options, backup, args, code, cause) in [
        (NORTHBOUND, "missing.db", cmp1, 1, "cannot use missing.db: No such file"),
        (NORTHBOUND, "README.md", cmp1, 1, "make one with `ovsdb-client backup`"),
        (NORTHBOUND, "/dev/zero", cmp1, 1, "make one with `ovsdb-client backup`"),
        (NORTHBOUND, cut.to_str().unwrap(), cmp1, 1, "the file is cut short"),
        (NORTHBOUND, gzip.to_str().unwrap(), cmp1, 1, "gunzip"),
        ("", SAMPLE, cmp1, 1, "not OVN_Southbound, which driver = ovn_bgp_driver reads"),
        ("bgp_AS = x", SAMPLE, cmp1, 1, "agent.conf:2"),
        (NORTHBOUND, SAMPLE, &[], 2, "--chassis"),
        (
            NORTHBOUND,
            SAMPLE,
            &["--chassis", "a", "--bridge-mappings", "b"],
            1,
            "not physnet:bridge",
        ),
        (NORTHBOUND, SAMPLE, &["--chassis", "cmp9"], 3, "check --chassis"),
        (NORTHBOUND, SAMPLE, &["--chassis", "cmp1.example.org"], 3, "it is hosted on \"cmp1\""),
    ] {
        let (exit, text) = run_with(options, backup, args);
        assert!(exit == code && text.contains(cause), "{exit} for {cause:?}:\n{text}");
    }
}

#[test]
fn the_daemons_warnings_are_among_the_problems() {
    let directory = unpack_recordings();
    let old_schema = directory.path().join("legacy-2023.1/02-fips.nb.db");
    for (option, backup, expected) in [
        ("denied_prefixs = 10.0.0.0/8", SAMPLE, "denied_prefixs"),
        ("denied_networks = public", SAMPLE, "matches no network"),
        ("", old_schema.to_str().unwrap(), "Logical_Router_Port.status"),
    ] {
        let plan = plan(&format!("{NORTHBOUND}{option}"), backup, &["--chassis", "cmp1"]);
        assert!(plan["problems"].to_string().contains(expected), "{:#}", plan["problems"]);
    }
}

#[test]
fn the_line_for_an_undecided_vlan_makes_it_a_provider() {
    let undecided = plan(NORTHBOUND, SAMPLE, &["--chassis", "cmp1"]);
    let skips = undecided["skipped"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let line = skips.filter_map(|skip| skip.split_once(", set ")).next().unwrap().1;
    let decided = plan(&format!("{NORTHBOUND}{line}"), SAMPLE, &["--chassis", "cmp1"]);
    let (before, after) = (prefixes(&undecided["announce"]), prefixes(&decided["announce"]));
    assert!(before.is_subset(&after) && before != after, "{line}: {before:?}, {after:?}");
}
