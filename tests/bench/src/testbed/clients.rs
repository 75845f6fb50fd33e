//! What one more agent asks of the database server. These clients send the drivers' own requests.

use std::marker::PhantomData;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use lab::wait_until;
use ovsdb::{Counters, Monitor, Options, Remote, Replica, RowChange, Table, Uuid};
use sources::{Northbound, Southbound};

use super::Testbed;
use crate::cloud::Schema;
use crate::trial::Measure;

const LIVES: usize = 50;

/// Asks for what `D` does, and keeps nothing.
#[derive(Default)]
struct Forgetful<D>(PhantomData<D>);

impl<D: Replica> Replica for Forgetful<D> {
    const DATABASE: &'static str = D::DATABASE;
    const TABLES: &'static [Table] = D::TABLES;

    fn apply(&mut self, _: &'static str, _: Uuid, _: RowChange<'_>) -> bool {
        false
    }

    fn is_populated(&self) -> bool {
        true
    }
}

/// Stays connected until it is dropped, and tells what it has received.
type Client = Box<dyn Fn() -> Counters + Send>;

fn connect<D: Replica>(options: Options) -> Result<Client> {
    let monitor = Monitor::<Forgetful<D>>::spawn(options, |_| {})?;
    Ok(Box::new(move || monitor.status().counters))
}

impl Testbed {
    /// Returns once each has its snapshot.
    fn clients(&self, count: usize) -> Result<Vec<Client>> {
        let options = Options {
            remotes: Remote::parse_list(&format!("tcp:{}", self.server))?,
            tls: None,
            timeout: Duration::from_secs(600),
            probe: Duration::ZERO,
        };
        let connect = match self.trial.cloud.schema {
            Schema::Northbound => connect::<Northbound>,
            Schema::Southbound => connect::<Southbound>,
        };
        let clients: Vec<_> =
            self.node().enter(|| (0..count).map(|_| connect(options.clone())).collect())?;
        wait_until(|| {
            ensure!(clients.iter().all(|client| client().snapshots > 0), "a snapshot is missing");
            Ok(())
        })?;
        self.settle()?;
        Ok(clients)
    }

    pub(super) fn snapshot(&mut self) -> Result<()> {
        let server = self.server_process()?;
        self.outdate_snapshot()?;
        for measure in [Measure::SnapshotServerCpu, Measure::SameSnapshotServerCpu] {
            let before = server.cpu();
            let clients = self.clients(1)?;
            self.samples.add(measure, server.cpu() - before);
            self.samples.add(Measure::SnapshotBytes, bytes(&clients));
        }
        Ok(())
    }

    pub(super) fn followers(&mut self, count: usize) -> Result<()> {
        let alone = self.serve_lives(0)?;
        let clients = self.clients(count)?;
        let (before, followed) = (bytes(&clients), self.serve_lives(1)?);
        let updates: f64 = clients.iter().map(|client| client().updates as f64).sum();
        ensure!(updates > 0.0, "the clients heard of no transaction");
        self.samples.add(Measure::UpdateServerCpu, (followed - alone) / updates);
        self.samples.add(Measure::UpdateBytes, (bytes(&clients) - before) / updates);
        Ok(())
    }

    /// Returns the server's CPU time. A server takes no UUID twice, so each round has its own.
    fn serve_lives(&mut self, round: usize) -> Result<f64> {
        let (cloud, server) = (self.trial.cloud, self.server_process()?);
        let (rows, neighbour) = (cloud.schema.rows(), cloud.tenant(0).vms.swap_remove(0));
        let before = server.cpu();
        for life in 0..LIVES {
            let port = neighbour.network.port(150 + round * LIVES + life, neighbour.chassis);
            let transactions = [
                cloud.create_vm(&port),
                vec![rows.set_running(&port, true)],
                vec![rows.set_running(&port, false)],
                vec![rows.delete_vm(&port)],
            ];
            for operations in transactions {
                self.writer()?.transact(operations)?;
                // The server merges the updates of transactions that follow each other closely.
                thread::sleep(Duration::from_millis(10));
            }
        }
        server.settle()?;
        Ok(server.cpu() - before)
    }
}

fn bytes(clients: &[Client]) -> f64 {
    clients.iter().map(|client| client().bytes as f64).sum()
}
