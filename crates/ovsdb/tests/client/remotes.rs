use ovsdb::Remote;

const CLUSTER_ID: &str = "11111111-1111-4111-8111-111111111111";

#[test]
fn a_cluster_id_applies_to_every_remote_of_its_list() {
    let remotes = Remote::parse_list(&format!("tcp:a:1,cid:{CLUSTER_ID},tcp:b:1")).unwrap();
    let cluster_ids = Vec::from_iter(remotes.iter().map(|remote| remote.cluster_id));
    assert_eq!(cluster_ids, [CLUSTER_ID.parse().ok(); 2]);
}

#[test]
fn only_a_host_name_is_a_dns_name() {
    let remotes =
        Remote::parse_list("ssl:nb.example.net ssl:192.0.2.1 ssl:[fe80::1%eth0] unix:/a").unwrap();
    let names = Vec::from_iter(remotes.iter().map(Remote::get_dns_name));
    assert_eq!(names, [Some("nb.example.net"), None, None, None]);
}

#[test]
fn remotes_are_read_as_ovn_writes_them() {
    let list = "unix:/run/a.sock, tcp:db-1.example.net ,ssl:[fe80::1%eth0]:6641,tcp:192.0.2.1:1,";
    let remotes = Remote::parse_list(list).unwrap();
    assert_eq!(
        remotes.iter().map(Remote::to_string).collect::<Vec<_>>(),
        [
            "unix:/run/a.sock",
            "tcp:db-1.example.net:6640",
            "ssl:[fe80::1%eth0]:6641",
            "tcp:192.0.2.1:1"
        ]
    );
    assert_eq!(remotes[0].unix_path(), Some("/run/a.sock".as_ref()));
    assert!(remotes.iter().map(Remote::is_ssl).eq([false, false, true, false]));
}

#[test]
fn a_bad_remote_is_refused_with_its_cause() {
    for (text, cause) in [
        (" , ", "empty"),
        (&format!("cid:{CLUSTER_ID}"), "names no server"),
        ("tcp:a,cid:1234", "not a UUID"),
        (
            &format!("tcp:a,cid:{CLUSTER_ID},cid:{}", CLUSTER_ID.replace('1', "2")),
            "another cluster id",
        ),
        ("ptcp:6641", "expected unix:PATH"),
        ("unix:", "path is missing"),
        ("unix:a\0", "control character"),
        ("tcp:2001:db8::1:6641", "needs brackets"),
        ("tcp:[::1", "] is missing"),
        ("tcp:[:::]", "do not hold an address"),
        ("tcp::6641", "host"),
        ("ssl:a:0", "port"),
        ("ssl:a:65536", "port"),
        ("ssl:[::1]6641", "port"),
    ] {
        let error = Remote::parse_list(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
