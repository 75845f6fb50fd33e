//! A record as oslo.log's text or JSON, wrapped for its destination.

use std::process;

use tracing::Level;

use super::record::{Record, one_line};

#[derive(Clone, Copy)]
pub enum Envelope {
    Line,
    /// The datagram that syslog(3) sends.
    Syslog,
    /// The journal's native protocol.
    Journal,
}

pub struct Format {
    json: bool,
    facility: u8,
    program: String,
    hostname: String,
}

/// A level in the terms of Python and of syslog.
struct Severity {
    name: &'static str,
    python: u8,
    syslog: u8,
}

fn severity(level: Level) -> Severity {
    let (name, python, syslog) = match level {
        Level::ERROR => ("ERROR", 40, 3),
        Level::WARN => ("WARNING", 30, 4),
        Level::INFO => ("INFO", 20, 6),
        _ => ("DEBUG", 10, 7),
    };
    Severity { name, python, syslog }
}

impl Format {
    pub fn new(config: &config::Logging) -> Self {
        Self {
            json: config.json,
            facility: config.facility.code(),
            program: one_line(&config.program),
            hostname: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        }
    }

    pub fn render(&self, record: &Record, envelope: Envelope) -> String {
        let body = if self.json { self.object(record) } else { text(record) };
        let Self { facility, program, .. } = self;
        let Severity { name, syslog, .. } = severity(record.level);
        match envelope {
            Envelope::Line => body + "\n",
            Envelope::Syslog => {
                let time = record.time.format("%b %e %H:%M:%S");
                format!("<{}>{time} {program}: {body}", facility * 8 + syslog)
            }
            Envelope::Journal => format!(
                "MESSAGE={body}\nPRIORITY={syslog}\nSYSLOG_FACILITY={facility}\n\
                 SYSLOG_IDENTIFIER={program}\nLOGGER_NAME={}\nLOGGER_LEVEL={name}\n\
                 CODE_FILE={}\nCODE_LINE={}\n",
                record.module, record.file, record.line
            ),
        }
    }

    fn object(&self, record: &Record) -> String {
        let severity = severity(record.level);
        serde_json::json!({
            "asctime": record.time.format("%Y-%m-%d %H:%M:%S").to_string(),
            "created": record.time.timestamp_micros() as f64 / 1e6,
            "hostname": self.hostname,
            "levelname": severity.name,
            "levelno": severity.python,
            "lineno": record.line,
            "message": record.message,
            "msecs": record.time.timestamp_subsec_millis(),
            "name": record.module,
            "pathname": record.file,
            "process": process::id(),
            "process_name": self.program,
        })
        .to_string()
    }
}

fn text(record: &Record) -> String {
    format!(
        "{} {} {} {} [-] {}",
        record.time.format("%Y-%m-%d %H:%M:%S%.3f"),
        process::id(),
        severity(record.level).name,
        record.module,
        record.message
    )
}
