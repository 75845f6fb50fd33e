//! What a real server cannot be made to do. The rest of writing is in the system tests.

use std::{thread, time::Duration};

use serde_json::json;

use crate::server::Server;

#[test]
fn a_transaction_whose_fate_is_unknown_is_not_sent_again() {
    let servers = [Server::new(), Server::new()];
    let remotes = servers.each_ref().map(|server| server.remote.clone());
    let operations = vec![json!({"op": "insert", "table": "Box", "row": {}})];
    let writer = thread::spawn(move || {
        ovsdb::transact(&remotes, None, "Shelf", operations, Duration::from_secs(30))
    });
    let mut peer = servers[0].accept();
    assert_eq!(peer.expect("transact")[0], "_Server");
    peer.reply(json!([{"rows": [{"model": "standalone", "connected": true, "leader": true}]}]));
    assert_eq!(peer.expect("transact")[0], "Shelf");
    peer.echo();
    drop(peer);
    let error = writer.join().unwrap().unwrap_err().to_string();
    assert!(error.ends_with("the server closed the connection"), "{error}");
    assert!(servers[1].try_accept().is_none());
}
