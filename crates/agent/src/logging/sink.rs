//! What happens to records while their destination is slow or broken.

use std::{
    io, mem,
    time::{Duration, Instant},
};

use super::{
    format::{Envelope, Format},
    outlet::Outlet,
    record::Record,
};

/// A burst may outrun a healthy reader for a moment. This much waiting is allowed per `PERIOD`.
const TIMEOUT: Duration = Duration::from_millis(100);
const PERIOD: Duration = Duration::from_secs(1);

pub struct Sink {
    outlet: Outlet,
    envelope: Envelope,
    timeout: Duration,
    period_start: Instant,
    /// Records dropped since the last one that was written.
    lost: u64,
    /// The last write stopped inside a line.
    torn: bool,
    complained: bool,
}

impl Sink {
    pub fn new(outlet: Outlet, envelope: Envelope) -> Self {
        Self {
            outlet,
            envelope,
            timeout: TIMEOUT,
            period_start: Instant::now(),
            lost: 0,
            torn: false,
            complained: false,
        }
    }

    pub fn deliver(&mut self, format: &Format, record: &Record) {
        // A destination that is failing gets no more waiting until it has taken a record.
        if self.lost == 0 && self.period_start.elapsed() >= PERIOD {
            (self.timeout, self.period_start) = (TIMEOUT, Instant::now());
        }
        let Err(error) = self.admit_loss(format).and_then(|()| self.write(format, record)) else {
            return;
        };
        self.lost += 1;
        if !mem::replace(&mut self.complained, true) && !matches!(self.outlet, Outlet::Stderr) {
            let notice = Record::notice(&format!("cannot log to {}: {error}", self.outlet));
            let mut stderr =
                Self { timeout: Duration::ZERO, ..Self::new(Outlet::Stderr, Envelope::Line) };
            stderr.deliver(format, &notice);
        }
    }

    fn admit_loss(&mut self, format: &Format) -> io::Result<()> {
        if self.lost > 0 {
            let text = format!("log records lost while this destination took none: {}", self.lost);
            self.write(format, &Record::notice(&text))?;
            self.lost = 0;
        }
        Ok(())
    }

    fn write(&mut self, format: &Format, record: &Record) -> io::Result<()> {
        let mut text = format.render(record, self.envelope);
        if self.torn {
            text.insert(0, '\n');
        }
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let count = self.outlet.write(rest, &mut self.timeout)?;
            let (written, unwritten) = rest.split_at(count);
            let last = written.last().ok_or(io::ErrorKind::WriteZero)?;
            self.torn = !unwritten.is_empty() && *last != b'\n';
            rest = unwritten;
        }
        Ok(())
    }
}
