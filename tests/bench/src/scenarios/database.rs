//! What one agent asks of the database, and from that on paper what 5,000 do.

use anyhow::Result;

use super::driver;
use crate::cloud::{Cloud, Schema};
use crate::launch::Bench;
use crate::report::{Section, Unit, count};
use crate::trial::Measure::*;
use crate::trial::{Implementation, Kernel, Step};

const NODES: f64 = 5000.0;
const TRANSACTIONS_PER_SECOND: f64 = 50.0;
/// The part of its one thread that a relay may spend on updates.
const HEADROOM: f64 = 0.5;
/// The default of `ovsdb_connection_timeout`, in seconds.
const TIMEOUT: f64 = 180.0;

pub fn load(bench: &Bench, section: &mut Section) -> Result<()> {
    let (ports, followers) = bench.size((1000, 20), (100_000, 100));
    let mut columns = Vec::new();
    for schema in Schema::BOTH {
        let run = |ports, step| {
            bench.run(Implementation::Ours, Kernel::Host, Cloud::new(schema, ports, 10), &[step])
        };
        let (snapshot, updates) =
            (run(ports, Step::Snapshot)?, run(100, Step::Followers(followers))?);
        let (snapshot_bytes, snapshot_cpu) =
            (snapshot.of(SnapshotBytes)?, snapshot.of(SnapshotServerCpu)?);
        let (update_bytes, update_cpu) = (updates.of(UpdateBytes)?, updates.of(UpdateServerCpu)?);
        let deliveries = NODES * TRANSACTIONS_PER_SECOND;
        let (cores, same_cpu) = (deliveries * update_cpu, snapshot.of(SameSnapshotServerCpu)?);
        let relays = |cpu: f64| (NODES * cpu / TIMEOUT).ceil();
        columns.push([
            ("Measured: a snapshot", Unit::Bytes, snapshot_bytes),
            ("Measured: server CPU for it", Unit::Seconds, snapshot_cpu),
            ("Measured: for the same one again", Unit::Seconds, same_cpu),
            ("Measured: an update, per client", Unit::Bytes, update_bytes),
            ("Measured: server CPU for it", Unit::Seconds, update_cpu),
            ("Updates to all nodes, each second", Unit::Bytes, deliveries * update_bytes),
            ("Cores that send them", Unit::Count, cores),
            ("**Relays for the updates**, each half busy", Unit::Count, (cores / HEADROOM).ceil()),
            ("Snapshots for all nodes", Unit::Bytes, NODES * snapshot_bytes),
            ("**Relays to serve them** in 180 s, if all share one", Unit::Count, relays(same_cpu)),
            ("**Relays to serve them** in 180 s, if none do", Unit::Count, relays(snapshot_cpu)),
        ]);
    }
    section.text(format!(
        "{} ports, {} nodes and {TRANSACTIONS_PER_SECOND} transactions a second; updates measured \
         with {followers} clients; on {}.",
        count(ports),
        Unit::Count.show(NODES),
        bench.kernel(Kernel::Host)?
    ));
    let rows =
        columns[0].iter().zip(&columns[1]).map(|(&(title, unit, first), &(_, _, second))| {
            vec![title.to_owned(), unit.show(first), unit.show(second)]
        });
    let [first, second] = Schema::BOTH.map(driver);
    section.table(&["", first, second], &Vec::from_iter(rows));
    Ok(())
}
