use ovsdb::file::{Log, load};
use serde_json::{Value, json};

use crate::replica::{TestReplica, schema, uuid};

fn record(json: &Value) -> String {
    let text = format!("{json}\n");
    let checksum = openssl::sha::sha1(text.as_bytes()).map(|byte| format!("{byte:02x}"));
    format!("OVSDB JSON {} {}\n{text}", text.len(), checksum.concat())
}

pub fn file(records: &[Value]) -> String {
    [schema()].iter().chain(records).map(record).collect()
}

#[test]
fn each_step_says_whether_it_matters() {
    let file = file(&[
        json!({"Box": {uuid(1): {"name": "a", "unknown": 1}}, "_comment": "c"}),
        json!({"Box": {uuid(1): {"labels": ["map", [["k", "v"]]]}}, "_is_diff": true}),
        json!({"Other": {uuid(1): null}, "_date": 1}),
        json!({"Box": {uuid(1): null}}),
    ]);
    let (mut log, mut replica) = (Log::open(file.as_bytes()).unwrap(), TestReplica::default());
    let steps: Vec<_> = std::iter::from_fn(|| log.step(&mut replica).unwrap()).collect();
    assert_eq!(steps, [true, false, false, true]);
    assert_eq!(replica, TestReplica::default());
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let good = file(&[json!({"Box": {uuid(1): {"name": "first"}}})]);
    for (text, cause) in [
        ("SQLite format 3".to_owned(), "ovsdb-client backup"),
        (good.replace("OVSDB JSON", "OVSDB CLUSTER"), "ovsdb-tool cluster-to-standalone"),
        (good[..good.len() - 2].to_owned(), "cut short in its first transaction"),
        (good.replace("first", "worst"), "checksum"),
        (format!("{good}more"), "header"),
        (record(&json!({"name": "Other", "tables": {}})), "\"Other\", not Shelf"),
        (file(&[json!({"Box": {"1": {}}})]), "not a UUID"),
    ] {
        let error = load::<TestReplica>(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_file_cut_anywhere_in_a_later_record_is_reported_as_truncated() {
    let whole = file(&[json!({"Box": {uuid(1): {"name": "first"}}})]);
    let last = record(&json!({"Box": {uuid(1): null}}));
    for length in 1..last.len() {
        let error =
            load::<TestReplica>(format!("{whole}{}", &last[..length]).as_bytes()).unwrap_err();
        assert_eq!(error, ovsdb::Error::Truncated { number: 2 }, "after {length} bytes");
    }
}
