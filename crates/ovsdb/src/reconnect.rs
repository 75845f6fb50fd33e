//! The monitor's thread: which server to try next, and when.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use crate::{
    Error, Event, Remote, Replica, Uuid,
    failure::{Failure, Interruption},
    session::Client,
    shared::lock,
};

/// A connection that stayed current this long starts the backoff again. A shorter one does not,
/// or a server that drops each client after its snapshot would do nothing but build snapshots.
const STABLE: Duration = Duration::from_secs(10);

pub(crate) fn run<R: Replica>(client: Client<R>) {
    let mut worker =
        Worker { client, known: HashMap::new(), last_used: None, retries: 0, flaps: 0 };
    while let Some(remotes) = worker.client.shared.control.take_remotes() {
        let pause = worker.round(remotes);
        if worker.client.shared.control.sleep(pause) {
            worker.retries = 0;
        }
    }
}

struct Worker<R> {
    client: Client<R>,
    known: HashMap<Remote, Known>,
    last_used: Option<Remote>,
    retries: u32,
    /// Connections in a row that were lost before they were stable.
    flaps: u32,
}

#[derive(Default)]
struct Known {
    /// Kept through a failed lookup, so that the status does not flap with the name service.
    addresses: Vec<IpAddr>,
    logged_failure: String,
}

impl<R: Replica> Worker<R> {
    /// Tries each remote until one has served, and returns the pause before the next round.
    fn round(&mut self, mut remotes: Vec<Remote>) -> Duration {
        fastrand::shuffle(&mut remotes);
        remotes.sort_by_key(|remote| Some(remote) == self.last_used.as_ref());
        let lookups = self.resolve(&remotes);
        let mut slowest = None;
        for (remote, lookup) in remotes.iter().zip(lookups) {
            let Err(failure) = lookup
                .map_err(Failure::Resolve)
                .and_then(|addresses| self.client.follow(remote, &addresses, remotes.len() > 1));
            let control = &self.client.shared.control;
            control.forget_socket();
            if let Some(cause) = control.interruption() {
                if !matches!(cause, Interruption::Stopped) {
                    self.report(remote, &cause.into());
                }
                self.retries = 0;
                break;
            }
            if matches!(failure, Failure::Data(_)) {
                // Resuming would bring the same message again. A snapshot gets past it.
                self.client.transaction = Uuid::default();
            }
            slowest = slowest.max(Some(BackoffPolicy::after(remote, &failure)));
            if let Some(served) = self.report(remote, &failure) {
                self.last_used = Some(remote.clone());
                self.flaps = if served >= STABLE { 0 } else { self.flaps.saturating_add(1) };
                self.retries = self.flaps;
                break;
            }
        }
        let Some(backoff_policy) = slowest else {
            return Duration::MAX;
        };
        let pause = backoff_policy.pause(self.retries, fastrand::f64());
        if backoff_policy > BackoffPolicy::Local {
            tracing::debug!("{}: trying again in {} ms", R::DATABASE, pause.as_millis());
        }
        self.retries = self.retries.saturating_add(1);
        pause
    }

    fn resolve(&mut self, remotes: &[Remote]) -> Vec<io::Result<Vec<SocketAddr>>> {
        let lookups: Vec<_> = remotes.iter().map(Remote::resolve_addresses).collect();
        self.known.retain(|remote, _| remotes.contains(remote));
        let mut all = Vec::<IpAddr>::new();
        for (remote, lookup) in remotes.iter().zip(&lookups) {
            let known = self.known.entry(remote.clone()).or_default();
            if let Ok(addresses) = lookup {
                known.addresses = addresses.iter().map(SocketAddr::ip).collect();
            }
            all.extend(&known.addresses);
        }
        all.sort_unstable();
        all.dedup();
        self.client.status().addresses = all;
        lookups
    }

    /// Returns for how long the remote had kept the replica current, if it had.
    fn report(&mut self, remote: &Remote, failure: &Failure) -> Option<Duration> {
        let error = format!("{remote}: {failure}");
        let last_message_time = *lock(&self.client.shared.last_message_time);
        let served = {
            let mut status = self.client.status();
            status.record_error(failure.into(), error.clone());
            status.counters.failures += 1;
            let was_current = status.remote.take().is_some();
            was_current.then(|| std::mem::replace(&mut status.since, last_message_time).elapsed())
        };
        if served.is_some() {
            tracing::warn!("{}: disconnected from {error}", R::DATABASE);
            for known in self.known.values_mut() {
                known.logged_failure.clear();
            }
            (self.client.notify)(Event::Disconnected);
        } else if let Some(known) = self.known.get_mut(remote)
            && known.logged_failure != error
        {
            tracing::warn!("{}: {error}", R::DATABASE);
            known.logged_failure = error;
        }
        served
    }
}

/// How soon to retry, by what a retry costs the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum BackoffPolicy {
    /// A server on this machine is restarting. Nobody else is in the queue.
    Local,
    Network,
    /// Each try may have the server build a snapshot, only for us to refuse it.
    Oversized,
}

impl BackoffPolicy {
    fn after(remote: &Remote, failure: &Failure) -> Self {
        match failure {
            Failure::Data(Error::Limit { .. }) => Self::Oversized,
            Failure::Data(_) | Failure::Refused { .. } => Self::Network,
            _ if remote.unix_path().is_some() => Self::Local,
            _ => Self::Network,
        }
    }

    /// `chance`, from 0 to 1, spreads the clients that lost the same server at the same moment.
    fn pause(self, retries: u32, chance: f64) -> Duration {
        let (first, longest) = match self {
            Self::Local => (20, 200),
            Self::Network => (500, 8_000),
            Self::Oversized => (1_000, 120_000),
        };
        let ceiling = Duration::from_millis(u64::min(first << retries.min(16), longest));
        ceiling.mul_f64(0.25 + 0.75 * chance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_ceiling_and_are_spread_below_it() {
        let millis = |backoff_policy: BackoffPolicy, retries, chance| {
            backoff_policy.pause(retries, chance).as_millis()
        };
        let ceilings =
            [0, 1, 2, 4, 5, u32::MAX].map(|retries| millis(BackoffPolicy::Network, retries, 1.0));
        assert_eq!(ceilings, [500, 1000, 2000, 8000, 8000, 8000]);
        assert_eq!(millis(BackoffPolicy::Network, 4, 0.0), 2000);
        assert_eq!(millis(BackoffPolicy::Local, u32::MAX, 1.0), 200);
    }
}
