use std::io;

use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{Atom, RowChange, Table, apply_updates};

#[derive(Default)]
struct Names(Vec<String>);

impl Replica for Names {
    const DATABASE: &'static str = "Names";
    const TABLES: &'static [Table] = &[Table { name: "T", columns: &["name"] }];

    fn apply(&mut self, _: &'static str, _: Uuid, change: RowChange<'_>) -> bool {
        if let RowChange::Insert([column]) = change {
            self.0.extend(column.value.scalar().and_then(Atom::as_str).map(String::from));
        }
        true
    }

    fn is_populated(&self) -> bool {
        true
    }
}

/// Gives out bytes in pieces of the given sizes, over and over.
struct Pieces<'a, I>(&'a [u8], I);

impl<I: Iterator<Item = usize>> Read for Pieces<'_, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.1.next().unwrap().min(buffer.len());
        self.0.read(&mut buffer[..size])
    }
}

/// The names in all snapshots and updates, and what ended the stream.
fn read_all(bytes: &[u8], sizes: &[usize]) -> (Vec<String>, String) {
    let mut stream = Stream::new(Pieces(bytes, sizes.iter().copied().cycle()));
    let mut names = Names::default();
    let mut read_one = || {
        let message = Message::<Names>::read(&mut stream)?;
        if let Some(Reply::Snapshot(_, snapshot)) = message.result {
            names.0.extend(snapshot.replica.0);
        }
        if let Some([_, _, Some(changes)]) = message.params.map(|params| params.leading) {
            apply_updates(&mut names, stream.bytes(&changes)?)?;
        }
        Ok::<_, Failure>(())
    };
    let failure = loop {
        if let Err(failure) = read_one() {
            break failure;
        }
    };
    (names.0, failure.to_string())
}

/// A snapshot and an update that each carry `names`, with their members in the given order.
fn conversation(names: &[String], order: &[usize], pretty: bool) -> Vec<u8> {
    let zero = Uuid::default().to_string();
    let mut tables = json!({"T": {}, "Unknown": {&zero: {"initial": {}}}});
    for (number, name) in (0..).zip(names) {
        let row = json!({"initial": {"name": name, "unknown": ["set", [-1.5e30]]}});
        tables["T"][Uuid([number; 16]).to_string()] = row;
    }
    let messages = [
        [("id", json!(12)), ("error", json!(null)), ("result", json!([false, zero, tables]))],
        [
            ("id", json!(null)),
            ("method", json!("update3")),
            ("params", json!(["data", zero, tables])),
        ],
    ];
    let text = messages.map(|members| {
        let member = |&at: &usize| match &members[at] {
            (name, value) if pretty => format!("\n\"{name}\" : {value:#} "),
            (name, value) => format!("\"{name}\":{value}"),
        };
        format!("{{{}}}", order.iter().map(member).collect::<Vec<_>>().join(","))
    });
    text.join(if pretty { "\r\n" } else { "" }).into_bytes()
}

fn names() -> impl Strategy<Value = Vec<String>> {
    vec("[\\[\\]{},:\"\\\\\n aé😀]{0,6}", 0..4)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_split_and_any_order_of_members_give_the_same_rows(
        names in names(),
        order in Just(vec![0, 1, 2]).prop_shuffle(),
        pretty: bool,
        sizes in vec(1..40usize, 1..5),
    ) {
        let read = read_all(&conversation(&names, &order, pretty), &sizes);
        prop_assert_eq!(read, ([names.clone(), names].concat(), Failure::Closed.to_string()));
    }

    #[test]
    fn damage_ends_the_same_way_at_any_split(
        names in names(),
        damage in vec((any::<Index>(), prop_oneof![any::<u8>(), prop::sample::select(&b"[]{},:\"\\"[..])]), 1..6),
        sizes in vec(1..40usize, 1..5),
    ) {
        let mut bytes = conversation(&names, &[0, 1, 2], false);
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        prop_assert_eq!(read_all(&bytes, &sizes), read_all(&bytes, &[usize::MAX]));
    }
}
