//! Adds and removes ports, through Open vSwitch's database.

use std::{
    collections::BTreeMap,
    io,
    time::{Duration, Instant},
};

use model::net::LinkName;
use ovsdb::{Remote, TlsFiles, TransactError};
use planner::{
    object::{Change, Object, Port},
    observed::Observed,
};

use serde_json::{Value, json};

/// The loop waits for this, so a hung server must not take long.
const TIMEOUT: Duration = Duration::from_secs(5);

/// A database on this node.
#[derive(Clone, Debug)]
pub struct LocalDatabase {
    pub remotes: Vec<Remote>,
    pub tls: TlsFiles,
}

impl LocalDatabase {
    pub(crate) fn transact(
        &self,
        database: &str,
        operations: Vec<Value>,
    ) -> Result<Vec<Value>, TransactError> {
        ovsdb::transact(&self.remotes, Some(&self.tls), database, operations, TIMEOUT)
    }
}

/// Our copy of the database lags behind our writes, so those count until it shows them.
pub(crate) struct Ports {
    database: LocalDatabase,
    replica: BTreeMap<LinkName, Port>,
    /// What we have left under each name, and when.
    pending: BTreeMap<LinkName, (Option<Port>, Instant)>,
}

impl Ports {
    pub fn new(database: LocalDatabase) -> Self {
        Self { database, replica: BTreeMap::new(), pending: BTreeMap::new() }
    }

    pub fn show(&mut self, ports: impl Iterator<Item = Port>) {
        self.replica = ports.map(|port| (port.name, port)).collect();
    }

    pub fn observe(&mut self, observed: &mut Observed) {
        // Somebody may have undone a write before the copy was read, so none counts for long.
        self.pending.retain(|name, (left, at)| {
            self.replica.get(name).map(|port| port.row) != left.map(|port| port.row)
                && at.elapsed() < TIMEOUT
        });
        let replica = self.replica.values().filter(|port| !self.pending.contains_key(&port.name));
        observed
            .set_ports(replica.copied().chain(self.pending.values().filter_map(|(left, _)| *left)));
    }

    /// Makes the changes in one transaction. If the server rejects it, each is tried alone, so that
    /// one port with a name that is taken blocks no other. An unreachable server is tried once.
    pub fn change(&mut self, changes: &[Change]) -> Vec<io::Result<()>> {
        let mut result = self.commit(changes);
        let is_split = changes.len() > 1 && matches!(result, Err(TransactError::Rejected(_)));
        let get_result = |change: &[Change]| {
            if is_split && !matches!(result, Err(TransactError::Unreachable(_))) {
                result = self.commit(change);
            }
            result.clone().map_err(io::Error::other)
        };
        changes.chunks(1).map(get_result).collect()
    }

    fn commit(&mut self, changes: &[Change]) -> Result<(), TransactError> {
        let operations = changes.iter().enumerate().map(|(at, change)| operations(change, at));
        let operations = operations.collect::<Result<Vec<_>, _>>();
        let operations = operations.map_err(|cause| TransactError::Rejected(cause.to_owned()))?;
        self.record(changes, &self.database.transact("Open_vSwitch", operations.concat())?);
        Ok(())
    }

    fn record(&mut self, changes: &[Change], results: &[Value]) {
        // Each addition inserts an interface, and then its port.
        let inserted = results.iter().filter_map(|result| result["uuid"][1].as_str());
        let mut rows = inserted.skip(1).step_by(2).filter_map(|uuid| uuid.parse().ok());
        for change in changes {
            let Object::Port(port) = *change.object() else { continue };
            let left = matches!(change, Change::Add(_)).then(|| Port { row: rows.next(), ..port });
            self.pending.insert(port.name, (left, Instant::now()));
        }
    }
}

fn operations(change: &Change, at: usize) -> Result<Vec<Value>, &'static str> {
    let Object::Port(Port { bridge, name, tag, internal, row }) = change.object() else {
        return Err("this is not a port");
    };
    let on_bridge = |how, port| {
        json!({"op": "mutate", "table": "Bridge", "where": [["name", "==", bridge.as_str()]],
            "mutations": [["ports", how, port]]})
    };
    if let Change::Remove(_) = change {
        let row = row.ok_or("the database has not shown it yet")?;
        return Ok(vec![on_bridge("delete", json!(["uuid", row.to_string()]))]);
    }
    let (interface, port) = (format!("interface{at}"), format!("port{at}"));
    Ok(vec![
        json!({"op": "insert", "table": "Interface", "uuid-name": interface,
            "row": {"name": name.as_str(), "type": if *internal { "internal" } else { "" }}}),
        json!({"op": "insert", "table": "Port", "uuid-name": port, "row": {"name": name.as_str(),
            "interfaces": ["named-uuid", interface], "tag": ["set", tag.as_slice()]}}),
        on_bridge("insert", json!(["named-uuid", port])),
    ])
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_hung_server_is_tried_once_for_a_whole_batch() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("db.sock");
        let listener = UnixListener::bind(&path).unwrap();
        let remotes = vec![ovsdb::Endpoint::Unix(path).into()];
        let mut ports = Ports::new(LocalDatabase { remotes, tls: TlsFiles::default() });
        let add_port = |index| {
            let name = format!("ovs{index}").parse().unwrap();
            Change::Add(Port { bridge: name, name, tag: None, internal: false, row: None }.into())
        };

        let results = ports.change(&Vec::from_iter((0..12).map(add_port)));
        assert_eq!(results.iter().filter(|result| result.is_err()).count(), 12);
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
    }

    #[test]
    fn a_copy_that_lags_does_not_undo_our_writes() {
        let mut ports = Ports::new(LocalDatabase { remotes: Vec::new(), tls: TlsFiles::default() });
        let (name, row) = ("ovs0".parse().unwrap(), ovsdb::Uuid([7; 16]));
        let new = Port { bridge: name, name, tag: None, internal: false, row: None };
        let added = Port { row: Some(row), ..new };
        let with_copy = |ports: &mut Ports, copy: Option<Port>| {
            let mut observed = Observed::default();
            ports.show(copy.into_iter());
            ports.observe(&mut observed);
            observed.ports().next()
        };

        let inserted =
            [ovsdb::Uuid([1; 16]), row].map(|it| json!({"uuid": ["uuid", it.to_string()]}));
        ports.record(&[Change::Add(new.into())], &inserted);
        assert_eq!(with_copy(&mut ports, None), Some(added));
        assert_eq!(with_copy(&mut ports, Some(added)), Some(added));
        assert_eq!(with_copy(&mut ports, None), None, "once shown, the copy is believed");

        ports.record(&[Change::Remove(added.into())], &[]);
        assert_eq!(with_copy(&mut ports, Some(added)), None);
    }
}
