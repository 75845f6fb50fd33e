//! One event, reduced to text that is safe to print.

use std::fmt::{self, Write};

use chrono::{DateTime, Local};
use tracing::{Event, Level, field::Field};

/// Small enough for one datagram, even after JSON's escapes.
pub const MAX_MESSAGE_BYTES: usize = 8 << 10;
const PACKAGE: &str = env!("CARGO_CRATE_NAME");

pub struct Record {
    pub time: DateTime<Local>,
    pub level: Level,
    /// Dotted and under the package's name, like a Python logger's.
    pub module: String,
    pub file: &'static str,
    pub line: u32,
    /// One line of bounded length, whatever the event held.
    pub message: String,
}

impl Record {
    pub fn of(event: &Event<'_>) -> Self {
        let mut message = OneLine::default();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let separator = if message.text.is_empty() { "" } else { " " };
            // An error means that the line is full.
            let _ = match field.name() {
                "message" => write!(message, "{separator}{value:?}"),
                name => write!(message, "{separator}{name}={value:?}"),
            };
        });
        let metadata = event.metadata();
        Self {
            time: Local::now(),
            level: *metadata.level(),
            module: module(metadata.target()),
            file: metadata.file().unwrap_or_default(),
            line: metadata.line().unwrap_or_default(),
            message: message.text,
        }
    }

    /// A warning from the logger itself.
    pub fn notice(text: &str) -> Self {
        Self {
            time: Local::now(),
            level: Level::WARN,
            module: format!("{PACKAGE}.logging"),
            file: file!(),
            line: line!(),
            message: one_line(text),
        }
    }
}

fn module(target: &str) -> String {
    let dotted = target.replace("::", ".");
    if dotted.starts_with(PACKAGE) { dotted } else { format!("{PACKAGE}.{dotted}") }
}

pub fn one_line(text: &str) -> String {
    let mut line = OneLine::default();
    let _ = line.write_str(text);
    line.text
}

#[derive(Default)]
struct OneLine {
    text: String,
    full: bool,
}

impl Write for OneLine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            if self.text.len() >= MAX_MESSAGE_BYTES {
                if !std::mem::replace(&mut self.full, true) {
                    self.text += " [cut]";
                }
                return Err(fmt::Error);
            }
            // Unicode's line separators and direction overrides mislead as control characters do.
            if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                self.text.extend(c.escape_default());
            } else {
                self.text.push(c);
            }
        }
        Ok(())
    }
}
