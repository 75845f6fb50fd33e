use std::{
    sync::mpsc::TryRecvError,
    time::{Duration, Instant},
};

use ovsdb::Event::{Changed, Disconnected, Resumed, Snapshot};
use serde_json::{Value, json};

use crate::{
    replica::{boxes, schema, uuid},
    server::{Client, Server, connected, wait_until},
};

fn member(cluster: u8, index: i64, leader: bool) -> Value {
    json!({"model": "clustered", "cid": ["uuid", uuid(cluster)], "index": index, "leader": leader})
}

fn serve_as(server: &Server, member: Value, names: &str) -> crate::server::Peer {
    let mut peer = server.accept();
    peer.introduce(member);
    peer.give_schema(schema());
    peer.snapshot(1, names);
    peer
}

#[test]
fn only_a_change_that_matters_wakes_the_reader() {
    let (_server, client, mut peer) = connected();
    let labels = json!({"modify": {"labels": ["map", [["k", "v"]]]}});
    peer.update(2, json!({"Box": {uuid(b'a'): labels}}));
    peer.echo();
    assert_eq!(client.events.try_recv(), Err(TryRecvError::Empty));
    peer.update(3, boxes("b"));
    client.expect(Changed, "ab");
    assert_eq!(client.monitor.status().counters.updates, 2);
}

#[test]
fn a_reconnect_resumes_from_the_last_transaction() {
    let (server, client, mut peer) = connected();
    peer.update(2, boxes("b"));
    client.expect(Changed, "ab");
    drop(peer);
    client.expect(Disconnected, "ab");
    assert_eq!(client.monitor.status().remote, None);
    let (mut peer, since) = server.accept_with_handshake();
    assert_eq!(since, uuid(2));
    peer.reply(json!([true, uuid(3), boxes("c")]));
    client.expect(Resumed, "abc");
    client.expect(Changed, "abc");
    let status = client.monitor.status();
    assert_eq!((status.remote, status.error), (Some(server.remote), None));
}

#[test]
fn only_a_complete_snapshot_replaces_the_copy() {
    let (server, client, peer) = connected();
    drop(peer);
    client.expect(Disconnected, "a");
    let (mut peer, _) = server.accept_with_handshake();
    peer.send(format!(r#"{{"id":{},"result":[false,"{}",{}]"#, peer.id, uuid(2), boxes("x")));
    drop(peer);
    let (mut peer, since) = server.accept_with_handshake();
    assert_eq!((client.names(), since), ("a".into(), uuid(1).into()));
    peer.snapshot(3, "yz");
    client.expect(Snapshot, "yz");
}

#[test]
fn an_empty_database_is_taken_over_only_once_populated() {
    let (server, client, peer) = connected();
    drop(peer);
    client.expect(Disconnected, "a");
    let (mut peer, _) = server.accept_with_handshake();
    peer.snapshot(2, "");
    peer.update(3, json!({}));
    peer.echo();
    client.expect_error("the database is empty");
    assert_eq!((client.names(), client.monitor.status().remote), ("a".into(), None));
    peer.update(4, boxes("n"));
    client.expect(Snapshot, "n");
    drop(peer);
    assert_eq!(server.accept_with_handshake().1, uuid(4));
}

#[test]
fn an_empty_database_is_left_for_another_server() {
    let servers = [Server::new(), Server::new()];
    let client = Client::with(&servers[0], |options| {
        options.remotes.push(servers[1].remote.clone());
        options.timeout = Duration::from_secs(1);
    });
    let (first, mut peer) =
        wait_until(|| (0..2).find_map(|at| Some((at, servers[at].try_accept()?))));
    peer.introduce(json!({}));
    peer.give_schema(schema());
    peer.snapshot(1, "");
    let mut other = wait_until(|| {
        peer.update(2, json!({}));
        servers[1 - first].try_accept()
    });
    other.introduce(json!({}));
    other.give_schema(schema());
    other.snapshot(1, "a");
    client.expect(Snapshot, "a");
}

#[test]
fn a_malformed_transaction_changes_nothing_and_is_not_asked_for_again() {
    let (server, client, mut peer) = connected();
    let mut changes = boxes("b");
    changes["Box"][uuid(b'c')] = json!({"insert": {"name": ["bag", []]}});
    peer.update(2, changes);
    client.expect(Disconnected, "a");
    client.expect_error("malformed");
    assert_eq!(server.accept_with_handshake().1, uuid(0));
}

#[test]
fn the_request_fits_the_schema_and_new_columns_need_a_snapshot() {
    let server = Server::new();
    let client = Client::new(&server);
    let mut peer = server.accept();
    peer.introduce(json!({}));
    let columns = json!({"name": {"type": "string"}, "other": {"type": "real"}});
    let request =
        peer.give_schema(json!({"name": "Shelf", "tables": {"Box": {"columns": columns}}}));
    assert_eq!(request[2], json!({"Box": [{"columns": ["name"]}]}));
    peer.snapshot(1, "a");
    client.expect(Snapshot, "a");
    assert_eq!(client.monitor.status().missing, [("Box", "items"), ("Box", "labels")]);

    peer.notify("monitor_canceled", json!(["data"]));
    client.expect(Disconnected, "a");
    let (mut peer, since) = server.accept_with_handshake();
    assert_eq!(since, uuid(0));
    peer.snapshot(1, "a");
    client.expect(Snapshot, "a");
    assert_eq!(client.monitor.status().missing, []);
}

#[test]
fn a_member_that_is_behind_is_left_but_a_new_cluster_is_accepted() {
    let server = Server::new();
    let client = Client::new(&server);
    let mut peer = serve_as(&server, member(1, 10, false), "a");
    client.expect(Snapshot, "a");
    peer.update_member(json!({"index": 20}));
    peer.echo();
    drop(peer);
    client.expect(Disconnected, "a");
    for leader in [false, true] {
        let mut peer = server.accept();
        peer.introduce(member(1, 19, leader));
        assert_eq!(peer.read(), None);
        client.expect_error("behind index 20");
    }
    let _peer = serve_as(&server, member(2, 1, false), "b");
    client.expect(Snapshot, "b");
}

#[test]
fn a_leader_that_stays_behind_was_restored() {
    let server = Server::new();
    let grace = Duration::from_secs(1);
    let client = Client::with(&server, |options| options.timeout = grace);
    drop(serve_as(&server, member(1, 10, true), "a"));
    client.expect(Snapshot, "a");
    client.expect(Disconnected, "a");
    let mut refusals = 0;
    let mut peer = wait_until(|| {
        let mut peer = server.accept();
        peer.introduce(member(1, 3, true));
        let request = peer.read();
        refusals += u32::from(request.is_none());
        peer.id = request?["id"].take();
        Some(peer)
    });
    assert!(refusals > 0);
    peer.reply(schema());
    peer.expect("monitor_cond_since");
    peer.snapshot(2, "b");
    client.expect(Snapshot, "b");
}

#[test]
fn a_server_that_loses_its_source_is_left() {
    for (model, cause) in [("clustered", "its cluster"), ("relay", "its upstream")] {
        let server = Server::new();
        let client = Client::new(&server);
        let mut peer = serve_as(&server, json!({"model": model}), "a");
        client.expect(Snapshot, "a");
        peer.update_member(json!({"connected": false}));
        client.expect(Disconnected, "a");
        client.expect_error(cause);
    }
}

#[test]
fn a_slow_snapshot_is_awaited_and_a_silent_server_is_left() {
    let server = Server::new();
    let client = Client::with(&server, |options| options.probe = Duration::from_millis(400));
    let (mut peer, _) = server.accept_with_handshake();
    let request = peer.id.clone();
    for _ in 0..3 {
        peer.expect("echo");
    }
    peer.reply(json!([]));
    peer.id = request;
    peer.snapshot(1, "a");
    client.expect(Snapshot, "a");
    for _ in 0..2 {
        peer.expect("echo");
        peer.reply(json!([]));
    }
    peer.expect("echo");
    client.expect(Disconnected, "a");
    client.expect_error("silent");
}

#[test]
fn a_lost_replica_dates_from_the_last_message_of_a_fit_server() {
    let (server, client, mut peer) = connected();
    let before = Instant::now();
    peer.echo();
    // The client notes the time just after it has answered.
    std::thread::sleep(Duration::from_millis(300));
    let unfit = Instant::now();
    peer.update_member(json!({"connected": false}));
    client.expect(Disconnected, "a");
    let since = client.monitor.status().since;
    assert!((before..unfit).contains(&since));

    let (mut peer, _) = server.accept_with_handshake();
    peer.snapshot(2, "");
    peer.echo();
    drop(peer);
    server.accept_with_handshake();
    assert_eq!(client.monitor.status().since, since);
}

#[test]
fn a_server_that_talks_but_never_answers_is_left() {
    let server = Server::new();
    let client = Client::with(&server, |options| options.timeout = Duration::from_millis(500));
    let mut peer = server.accept();
    wait_until(|| {
        peer.notify("stolen", json!(["lock"]));
        client.monitor.status().error.filter(|error| error.contains("no reply"))
    });
}

#[test]
fn a_refusal_is_reported_in_the_servers_words_on_one_line() {
    let server = Server::new();
    let client = Client::new(&server);
    let (mut peer, _) = server.accept_with_handshake();
    peer.send(format!("{{\"result\":null,\"error\":[\n\"no\"],\"id\":{}}}", peer.id));
    client.expect_error(r#"refused monitor_cond_since: [ "no"]"#);
}

#[test]
fn new_remotes_keep_the_replica() {
    let (server, client, mut peer) = connected();
    client.monitor.set_remotes(vec![server.remote.clone()]);
    peer.echo();
    let other = Server::new();
    client.monitor.set_remotes(vec![other.remote.clone()]);
    client.expect(Disconnected, "a");
    let (mut peer, since) = other.accept_with_handshake();
    peer.reply(json!([true, since, {}]));
    client.expect(Resumed, "a");
    assert_eq!(client.monitor.status().remote, Some(other.remote));
}

#[test]
fn the_networks_return_ends_no_local_connection_and_no_snapshot_on_its_way() {
    let server = Server::new();
    let client = Client::new(&server);
    let (mut peer, _) = server.accept_with_handshake();
    client.monitor.network_is_back(Instant::now());
    peer.snapshot(1, "a");
    client.expect(Snapshot, "a");
    client.monitor.network_is_back(Instant::now());
    peer.update(2, boxes("b"));
    client.expect(Changed, "ab");
}

#[test]
fn dropping_the_monitor_ends_its_thread() {
    let (_server, client, mut peer) = connected();
    drop(client.monitor);
    peer.wait_for_close();
    wait_until(|| (client.events.try_recv() == Err(TryRecvError::Disconnected)).then_some(()));
}
