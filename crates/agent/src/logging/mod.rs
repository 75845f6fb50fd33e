//! A `tracing` subscriber that writes oslo.log's lines to oslo.log's destinations.
//!
//! A record is written before the call that made it returns, so there is nothing to flush at exit.
//! A destination that cannot keep up loses records; it never holds up the agent.

mod format;
mod outlet;
mod record;
mod sink;
#[cfg(test)]
mod tests;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use tracing::{
    Event, Metadata, Subscriber,
    level_filters::LevelFilter,
    span::{Attributes, Id},
    subscriber::SetGlobalDefaultError,
};

use crate::lock;
use format::{Envelope, Format};
use outlet::Outlet;
use record::Record;
use sink::Sink;

const SYSLOG_SOCKET: &str = "/dev/log";
const JOURNAL_SOCKET: &str = "/run/systemd/journal/socket";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open the log file {}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("logging is set up already")]
    Twice(#[from] SetGlobalDefaultError),
}

/// Sends this process's `tracing` events where the configuration says.
pub fn init(config: &config::Logging) -> Result<(), Error> {
    let logger = Logger::new(config, SYSLOG_SOCKET.as_ref(), JOURNAL_SOCKET.as_ref())?;
    Ok(tracing::subscriber::set_global_default(logger)?)
}

/// Changes the `debug` option of the logger that [`init`] set up.
pub fn set_debug(debug: bool) {
    tracing::dispatcher::get_default(|current| {
        if let Some(logger) = current.downcast_ref::<Logger>() {
            logger.debug.store(debug, Ordering::Relaxed);
        }
    });
    tracing_core::callsite::rebuild_interest_cache();
}

struct Logger {
    debug: AtomicBool,
    format: Format,
    sinks: Mutex<Vec<Sink>>,
}

impl Logger {
    fn new(config: &config::Logging, syslog: &Path, journal: &Path) -> Result<Self, Error> {
        let mut sinks = Vec::new();
        if let Some(path) = &config.file {
            let file =
                Outlet::file(path).map_err(|source| Error::File { path: path.clone(), source })?;
            sinks.push(Sink::new(file, Envelope::Line));
        }
        let others = [
            (config.stdout(), Outlet::Stdout, Envelope::Line),
            (config.stderr, Outlet::Stderr, Envelope::Line),
            (config.syslog, Outlet::socket(syslog), Envelope::Syslog),
            (config.journal, Outlet::socket(journal), Envelope::Journal),
        ];
        for (expected, outlet, envelope) in others {
            sinks.extend(expected.then(|| Sink::new(outlet, envelope)));
        }
        Ok(Self {
            debug: config.debug.into(),
            format: Format::new(config),
            sinks: Mutex::new(sinks),
        })
    }

    fn level(&self) -> LevelFilter {
        if self.debug.load(Ordering::Relaxed) { LevelFilter::DEBUG } else { LevelFilter::INFO }
    }
}

impl Subscriber for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.level()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level())
    }

    fn event(&self, event: &Event<'_>) {
        // Outside the lock, because displaying a field may itself log.
        let record = Record::of(event);
        let mut sinks = lock(&self.sinks);
        for sink in sinks.iter_mut() {
            sink.deliver(&self.format, &record);
        }
    }

    // Spans are never enabled: the line has no place for them.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &tracing::span::Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
