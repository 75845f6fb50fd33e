//! Takes the node out of gateway service and back, in Open vSwitch's database. ovn-controller copies
//! `ovn-cms-options` to its chassis row, and Neutron then reschedules the gateways.

use std::collections::BTreeMap;

use ovsdb::TransactError;
use planner::vswitch::DRAIN_KEY;
use serde_json::json;

use crate::LocalDatabase;

const OPTIONS_KEY: &str = "ovn-cms-options";
const GATEWAY_OPTION: &str = "enable-chassis-as-gw";

type ExternalIds = BTreeMap<String, String>;

/// Calling it again changes nothing. It fails if `external_ids` changes meanwhile.
pub fn set_drained(database: &LocalDatabase, is_drained: bool) -> Result<(), TransactError> {
    let transact = |operations| database.transact("Open_vSwitch", operations);
    let select =
        json!({"op": "select", "table": "Open_vSwitch", "where": [], "columns": ["external_ids"]});
    let rows = transact(vec![select])?.swap_remove(0)["rows"].take();
    let pairs: Vec<(String, String)> =
        serde_json::from_value(rows[0]["external_ids"][1].clone())
            .map_err(|_| TransactError::Rejected("the database is not initialized".to_owned()))?;
    let mut ids = ExternalIds::from_iter(pairs);
    if is_drained {
        drain(&mut ids)
    } else {
        undrain(&mut ids)
    }
    transact(vec![
        json!({"op": "wait", "table": "Open_vSwitch", "where": [], "columns": ["external_ids"],
            "until": "==", "rows": rows, "timeout": 0}),
        json!({"op": "update", "table": "Open_vSwitch", "where": [],
            "row": {"external_ids": ["map", Vec::from_iter(ids)]}}),
    ])
    .map(drop)
}

/// As in ovn-controller, a key with the system id as its suffix overrides the plain one.
fn get_options_key(ids: &ExternalIds) -> String {
    let suffixed = ids.get("system-id").map(|id| format!("{OPTIONS_KEY}-{id}"));
    suffixed.filter(|it| ids.contains_key(it)).unwrap_or_else(|| OPTIONS_KEY.to_owned())
}

fn remove_gateway_option(options: &str) -> String {
    Vec::from_iter(options.split(',').filter(|it| it.trim() != GATEWAY_OPTION)).join(",")
}

fn has_gateway_option(options: &str) -> bool {
    remove_gateway_option(options) != options
}

fn drain(ids: &mut ExternalIds) {
    let key = get_options_key(ids);
    match ids.get(&key).filter(|it| has_gateway_option(it)).cloned() {
        Some(options) => {
            ids.insert(key, remove_gateway_option(&options));
            ids.insert(DRAIN_KEY.to_owned(), options);
        }
        None => _ = ids.entry(DRAIN_KEY.to_owned()).or_default(),
    }
}

/// An operator's edit since the drain is kept.
fn undrain(ids: &mut ExternalIds) {
    let Some(earlier) = ids.remove(DRAIN_KEY).filter(|it| has_gateway_option(it)) else { return };
    let options = ids.entry(get_options_key(ids)).or_default();
    if *options == remove_gateway_option(&earlier) {
        *options = earlier;
    } else if !has_gateway_option(options) {
        *options = format!("{options},{GATEWAY_OPTION}").trim_start_matches(',').to_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_ids(pairs: &[(&str, &str)]) -> ExternalIds {
        pairs
            .iter()
            .chain(&[("system-id", "id")])
            .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
            .collect()
    }

    #[test]
    fn undrain_restores_exactly_what_was_there() {
        for (key, options, drained) in [
            ("ovn-cms-options", "enable-chassis-as-gw", ""),
            (
                "ovn-cms-options",
                "a=1, enable-chassis-as-gw,availability-zones=x:y",
                "a=1,availability-zones=x:y",
            ),
            ("ovn-cms-options", "enable-chassis-as-gw-2", "enable-chassis-as-gw-2"),
            ("ovn-cms-options-id", "enable-chassis-as-gw,a", "a"),
            ("other", "enable-chassis-as-gw", "enable-chassis-as-gw"),
        ] {
            let before = build_ids(&[(key, options)]);
            let mut ids = before.clone();
            (0..2).for_each(|_| drain(&mut ids));
            assert!(ids[key] == drained && ids.contains_key(DRAIN_KEY), "{ids:?}");
            (0..2).for_each(|_| undrain(&mut ids));
            assert_eq!(ids, before);
        }
    }

    #[test]
    fn an_edit_during_the_drain_is_kept() {
        let mut ids = build_ids(&[(OPTIONS_KEY, "enable-chassis-as-gw,a")]);
        drain(&mut ids);
        ids.insert(OPTIONS_KEY.to_owned(), "b".to_owned());
        undrain(&mut ids);
        assert_eq!(ids, build_ids(&[(OPTIONS_KEY, "b,enable-chassis-as-gw")]));
    }
}
