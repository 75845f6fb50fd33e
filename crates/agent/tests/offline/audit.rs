//! `audit --backup` and `explain --backup`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{NORTHBOUND, SAMPLE, run_with_options, unpack_recordings};

fn read_list(path: &Path) -> Vec<Value> {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn list_items<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value[key].as_array().unwrap().iter()
}

fn get_text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap()
}

#[test]
fn the_audit_matches_the_answer_key_of_every_recording() {
    let directory = unpack_recordings();
    for recording in ["cloud", "centralized", "legacy", "legacy-2023.1", "vlan-kinds"] {
        let directory = directory.path().join(recording);
        let steps = read_list(&directory.join("steps.json"));
        let is_exposed = |it: &&Value| !it["physnet"].is_null() && it["self_service"] != true;
        let entries = steps.iter().flat_map(|it| list_items(it, "addresses")).filter(is_exposed);
        let vlans = BTreeSet::from_iter(
            entries
                .filter(|it| !it["vlan"].is_null())
                .map(|it| format!("{}:{}", get_text(it, "physnet"), it["vlan"])),
        );
        let ranges = format!("provider_vlan_ranges = {}", Vec::from_iter(vlans).join(","));
        // The Northbound schema of 2023.1 does not say where a gateway is.
        let drivers = [("", "sb"), (NORTHBOUND, "nb")];
        for (driver, database) in &drivers[..if recording == "legacy-2023.1" { 1 } else { 2 }] {
            for step in &steps {
                let backup = directory.join(format!("{}.{database}.db", get_text(step, "step")));
                let actual = list_announcers(&format!("{driver}{ranges}"), &backup, step);
                let expected = list_items(step, "addresses")
                    .filter(is_exposed)
                    .filter_map(|it| Some((get_text(it, "address"), it["host"].as_str()?)));
                let expected = BTreeMap::from_iter(expected);
                assert!(
                    actual.keys().eq(expected.keys()),
                    "{backup:?}: {actual:?} is not {expected:?}"
                );
                let is_migrating =
                    fs::read_to_string(backup.with_extension("").with_extension("nb.db"))
                        .unwrap()
                        .contains(".example.org,");
                for (address, host) in expected {
                    let hosts = &actual[address];
                    assert!(
                        hosts.contains(host) && (hosts.len() == 1 || is_migrating),
                        "{backup:?}: {address} on {hosts:?}"
                    );
                }
            }
        }
    }
}

/// Returns the live hosts by address.
fn list_announcers(
    options: &str,
    backup: &Path,
    step: &Value,
) -> BTreeMap<String, BTreeSet<String>> {
    let (code, text) =
        run_with_options(options, &["audit", "--json", "--backup", backup.to_str().unwrap()]);
    std::assert_matches!(code, 0 | 3, "{text}");
    let (report, chassis) =
        (serde_json::from_str(&text).unwrap(), read_list(&backup.with_file_name("chassis.json")));
    let mut announcers = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in list_items(&report, "prefixes") {
        let by_id = chassis.iter().find(|it| it["system_id"] == entry["chassis"]);
        let host = by_id.map_or(&entry["chassis"], |it| &it["hostname"]);
        if !list_items(step, "hosts_down").any(|it| it == host) {
            let address = get_text(entry, "prefix").split('/').next().unwrap();
            announcers
                .entry(address.to_owned())
                .or_default()
                .insert(host.as_str().unwrap().to_owned());
        }
    }
    announcers
}

#[test]
fn explain_names_the_chassis_or_the_reason() {
    let explain = |args: &[&str]| {
        run_with_options(NORTHBOUND, &[&["explain", "--backup", SAMPLE], args].concat())
    };
    for (args, expected_code, expected_text) in [
        (&["203.0.113.201"][..], 0, "should be announced by chassis cmp1"),
        (&["203.0.113.201", "--chassis", "cmp2"], 3, "cmp1"),
        (&["203.0.113.254"], 3, "not found in OVN's database"),
        (&["203.0.113.201", "--chassis", "cmp9"], 1, "no row names the chassis \"cmp9\""),
    ] {
        let (code, text) = explain(args);
        assert!(
            code == expected_code && text.contains(expected_text),
            "{args:?} gave {code}: {text}"
        );
    }
}

#[test]
fn a_routes_file_is_read_as_people_save_it_or_refused_with_its_cause() {
    let directory = TempDir::new().unwrap();
    let audit = |contents: &[u8]| {
        let path = directory.path().join("routes");
        fs::write(&path, contents).unwrap();
        run_with_options(
            NORTHBOUND,
            &["audit", "--backup", SAMPLE, "--routes", path.to_str().unwrap()],
        )
    };
    let path = json!([{"valid": true, "path": "64999", "nexthops": [{"hostname": "cmp2"}]}]);
    let table =
        format!("{:#}", json!({"vrfName": "default", "routes": {"203.0.113.201/32": path}}));
    let clean = audit(table.as_bytes());
    assert!(
        clean.0 == 3 && clean.1.contains("misplaced") && clean.1.contains("missing"),
        "{clean:?}"
    );
    for variant in [
        format!("\u{feff}{table}"),
        table.replace('\n', "\r\n"),
        format!("\n{table}\n{{\"routes\":{{\n,\"numPrefix\":0}}}}\n"),
    ] {
        assert_eq!(audit(variant.as_bytes()), clean, "{variant:?}");
    }
    for (contents, cause) in [
        (&b""[..], "it is empty"),
        (&table.as_bytes()[..60], "not valid JSON"),
        (b"{\"peers\": 3}", "no BGP table"),
        (b"BGP table version is 3", "neither"),
        (b"\x1f\x8b\x08\0", "compressed"),
        (b"\0\0\0\0\0\x0d\0\x02\0\0\0\x40\0\0", "damaged or truncated"),
    ] {
        let (code, text) = audit(contents);
        assert!(code == 1 && text.contains(cause), "{contents:?} gave {code}: {text}");
    }
}
