//! Whether a server is fit to read from, by what its `_Server` database says.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{Atom, Error, Remote, Replica, RowChange, Table, Uuid, failure::Failure};

/// The databases that one server has.
#[derive(Default)]
pub(crate) struct Databases(HashMap<Uuid, Database>);

#[derive(Default)]
struct Database {
    name: String,
    is_relay: bool,
    connected: bool,
    leader: bool,
    cluster: Option<Uuid>,
    index: Option<i64>,
}

impl Replica for Databases {
    const DATABASE: &'static str = "_Server";
    const TABLES: &'static [Table] = &[Table {
        name: "Database",
        columns: &["name", "model", "connected", "leader", "cid", "index"],
    }];
    const MAX_ROWS: u64 = 1000;

    fn apply(&mut self, _: &'static str, row: Uuid, change: RowChange<'_>) -> bool {
        let (RowChange::Insert(columns) | RowChange::Modify(columns)) = change else {
            return self.0.remove(&row).is_some();
        };
        let database = self.0.entry(row).or_default();
        for column in columns {
            let value = column.value.scalar();
            let text = value.and_then(Atom::as_str);
            match column.name {
                "name" => database.name = text.unwrap_or_default().to_owned(),
                "model" => database.is_relay = text == Some("relay"),
                "connected" => database.connected = value == Some(&Atom::Boolean(true)),
                "leader" => database.leader = value == Some(&Atom::Boolean(true)),
                "cid" => database.cluster = value.and_then(Atom::as_uuid),
                "index" => database.index = value.and_then(Atom::as_integer),
                _ => {}
            }
        }
        true
    }

    fn is_populated(&self) -> bool {
        !self.0.is_empty()
    }
}

/// Fails if `remote` names a cluster, and the server reports another `cluster_id` or none.
pub(crate) fn check_cluster_id(remote: &Remote, cluster_id: Option<Uuid>) -> Result<(), Failure> {
    match remote.cluster_id {
        Some(expected) if cluster_id != Some(expected) => Err(Failure::OtherCluster(expected)),
        _ => Ok(()),
    }
}

/// How far each cluster is known to have come. It outlives connections.
pub(crate) struct Progress {
    clusters: HashMap<Uuid, Cluster>,
    grace: Duration,
}

#[derive(Default)]
struct Cluster {
    index: i64,
    /// Since when the leader has been behind, with no member found that is not.
    behind_since: Option<Instant>,
}

impl Progress {
    /// A leader that was just elected, or just deposed, is behind for a moment. One that stays
    /// behind for `grace` leads a cluster whose files were restored, and its index is accepted.
    pub fn new(grace: Duration) -> Self {
        let clusters = HashMap::new();
        Self { clusters, grace }
    }

    pub fn check(
        &mut self,
        server: &Databases,
        name: &'static str,
        remote: &Remote,
    ) -> Result<(), Failure> {
        Error::check("_Server", server.0.len() as u64, Databases::MAX_ROWS, "databases")?;
        let database = server.0.values().find(|database| database.name == name);
        let database = database.ok_or_else(|| Failure::NoDatabase(name.to_owned()))?;
        check_cluster_id(remote, database.cluster)?;
        match (database.connected, database.is_relay) {
            (true, _) => {}
            (false, true) => return Err(Failure::NoUpstream),
            (false, false) => return Err(Failure::OutOfCluster),
        }
        let (Some(id), Some(index)) = (database.cluster, database.index) else {
            return Ok(());
        };
        let cluster = self.clusters.entry(id).or_default();
        if index < cluster.index {
            let restored = database.leader
                && cluster.behind_since.get_or_insert_with(Instant::now).elapsed() >= self.grace;
            if !restored {
                return Err(Failure::Behind(cluster.index));
            }
            tracing::warn!(
                "{name}: the leader stays at index {index}, behind {}; taking the cluster as \
                 restored from a backup",
                cluster.index
            );
        }
        cluster.index = index;
        cluster.behind_since = None;
        Ok(())
    }
}
