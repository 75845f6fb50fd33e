use ovsdb::Event::{Changed, Disconnected, Snapshot};
use serde_json::json;

use crate::{
    replica::{boxes, uuid},
    server::connected,
};

fn refused(start: &str, filler: &str, times: usize, cause: &str) {
    let (server, client, mut peer) = connected();
    peer.send(format!(r#"{{"method":"update3","params":["data","{}",{start}"#, uuid(2)));
    for _ in 0..times {
        peer.send(filler);
    }
    client.expect(Disconnected, "a");
    client.expect_error(cause);
    assert_eq!(server.accept_with_handshake().1, uuid(0));
}

#[test]
fn deep_nesting_is_refused() {
    refused("", "[", 33, "nesting exceeds the limit of 32");
}

#[test]
fn an_endless_string_is_refused() {
    refused("\"", &"x".repeat(1 << 20), 129, "limit of 134217728 bytes");
}

#[test]
fn too_many_values_are_refused() {
    refused("[", &"0,".repeat(100_000), 51, "limit of 5000000 values");
}

#[test]
fn too_many_rows_are_refused_however_they_arrive() {
    let (server, client, mut peer) = connected();
    peer.update(2, boxes("bcdefghijklmnopqrst"));
    client.expect(Changed, "abcdefghijklmnopqrst");
    let mut swap = boxes("u");
    swap["Box"][uuid(b'a')] = json!({"delete": null});
    peer.update(3, swap);
    let full = "bcdefghijklmnopqrstu";
    client.expect(Changed, full);
    peer.update(4, boxes("v"));
    client.expect(Disconnected, full);
    client.expect_error("the database exceeds the limit of 20 rows");

    let (mut peer, _) = server.accept_with_handshake();
    peer.snapshot(4, "bcdefghijklmnopqrstuv");
    peer.wait_for_close();
    assert_eq!(client.names(), full);
}

#[test]
fn rows_and_updates_may_be_larger_than_the_buffer() {
    let (server, client, peer) = connected();
    drop(peer);
    client.expect(Disconnected, "a");
    let (mut peer, _) = server.accept_with_handshake();
    let items: Vec<i64> = (0..100_000).collect();
    let row = json!({"name": "b", "items": ["set", items]});
    peer.reply(
        json!([false, uuid(2), {"Box": {uuid(1): {"initial": row}, uuid(2): {"initial": row}}}]),
    );
    client.expect(Snapshot, "bb");
    peer.update(3, json!({"Box": {uuid(1): {"modify": row}}}));
    client.expect(Changed, "bb");
    peer.echo();
    let replica = client.monitor.lock().clone().unwrap();
    assert!(replica.0.values().map(|row| row.items.len()).eq([0, 100_000]));
}
