use ovsdb::{Uuid, apply_updates, file::Log};
use proptest::{
    collection::{btree_map, btree_set, vec},
    option,
    prelude::*,
    sample::Index,
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use crate::{
    files::file,
    replica::{Row, TestReplica, uuid},
};

fn row() -> impl Strategy<Value = Row> {
    let labels = btree_map("[a-c]", "[x\"]", 0..3);
    ("[aé\\\\]?", btree_set(-2..3i64, 0..4), labels).prop_map(|(name, items, labels)| Row {
        name,
        items,
        labels,
    })
}

/// The columns of `new` as a difference to `old`, which is the whole of them if `old` is empty.
fn columns(old: &Row, new: &Row) -> Value {
    let items: Vec<_> = old.items.symmetric_difference(&new.items).collect();
    let removed = old.labels.iter().filter(|(key, _)| !new.labels.contains_key(*key));
    let set = new.labels.iter().filter(|(key, value)| old.labels.get(*key) != Some(value));
    let labels: Vec<_> = removed.chain(set).collect();
    let items = if let [one] = items[..] { json!(one) } else { json!(["set", items]) };
    json!({"name": new.name, "items": items, "labels": ["map", labels]})
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whole_values_and_differences_mix_in_a_file(
        history in vec((0..2u8, option::weighted(0.85, row()), any::<bool>()), 1..12),
    ) {
        let (mut state, mut states, mut records) = (TestReplica::default(), Vec::new(), Vec::new());
        for (number, new, is_diff) in history {
            let key = Uuid([number; 16]);
            let old = state.0.remove(&key).filter(|_| is_diff).unwrap_or_default();
            let change = new.as_ref().map(|new| columns(&old, new));
            records.push(json!({"Box": {uuid(number): change}, "_is_diff": is_diff}));
            state.0.extend(new.map(|new| (key, new)));
            states.push(state.clone());
        }
        let file = file(&records);
        let (mut log, mut replica) = (Log::open(file.as_bytes()).unwrap(), TestReplica::default());
        for state in states {
            prop_assert!(log.step(&mut replica).unwrap().is_some());
            prop_assert_eq!(&replica, &state);
        }
    }

    #[test]
    fn a_damaged_update_is_applied_whole_or_not_at_all(
        rows in [row(), row()], at: Index, byte: u8,
    ) {
        let [first, second] = rows.map(|row| json!({"insert": columns(&Row::default(), &row)}));
        let update = json!({"Box": {uuid(1): first, uuid(2): second}});
        let mut update = update.to_string().into_bytes();
        *at.get_mut(&mut update) = byte;
        let mut replica = TestReplica::default();
        match apply_updates(&mut replica, &update) {
            Ok(matters) => prop_assert_eq!(replica.0.len(), if matters { 2 } else { 0 }),
            Err(_) => prop_assert_eq!(replica, TestReplica::default()),
        }
    }
}
