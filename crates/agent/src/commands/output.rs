//! How a command prints. All text goes through a [`Cell`], so none of it can steer a terminal.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::Context;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::text::printable;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// As after `| head`, which is no reason for a message.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ReaderGone;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    colour: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never }
    }

    /// Prints `response` as one line of JSON, or else the page that `write` fills.
    pub fn show(
        self,
        response: &impl Serialize,
        write: impl FnOnce(&mut Page),
    ) -> anyhow::Result<()> {
        if !self.json {
            return self.print(write);
        }
        let mut line = serde_json::to_vec(response)?;
        line.push(b'\n');
        emit(&line)
    }

    /// Prints a page, also with `--json`.
    pub fn print(self, write: impl FnOnce(&mut Page)) -> anyhow::Result<()> {
        let mut page = Page { text: String::new(), colour: self.colour };
        write(&mut page);
        emit(&page.aligned()?)
    }
}

pub fn emit(bytes: &[u8]) -> anyhow::Result<()> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ReaderGone.into()),
        result => result.context("cannot print the answer"),
    }
}

pub struct Cell(Style, String);

impl Cell {
    pub fn new(style: Style, text: impl Into<String>) -> Self {
        Self(style, text.into())
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::new(PLAIN, text)
    }
}

/// Rows that follow each other are aligned as a table.
pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        for Cell(style, text) in cells.into_iter().map(Into::into) {
            if self.colour && style != PLAIN {
                self.text += &format!("{style}{}{style:#}", printable(&text));
            } else {
                self.text += &printable(&text);
            }
            self.text.push('\t');
        }
        self.text.truncate(self.text.trim_end_matches('\t').len());
        self.text.push('\n');
    }

    pub fn line(&mut self, text: impl Into<Cell>) {
        self.row([text]);
    }

    /// Starts a table or a list.
    pub fn headings<'a>(&mut self, headings: impl IntoIterator<Item = &'a str>) {
        self.gap();
        self.row(headings.into_iter().map(|heading| Cell::new(BOLD, heading)));
    }

    /// Nothing is printed for an empty one.
    pub fn list(&mut self, heading: &str, lines: impl IntoIterator<Item = impl Into<Cell>>) {
        let mut lines = lines.into_iter().peekable();
        if lines.peek().is_some() {
            self.headings([heading]);
        }
        lines.for_each(|line| self.line(line));
    }

    /// An empty line, unless the page starts here.
    pub fn gap(&mut self) {
        self.text.extend((!self.text.is_empty()).then_some('\n'));
    }

    fn aligned(&self) -> anyhow::Result<Vec<u8>> {
        let mut writer = TabWriter::new(Vec::new()).minwidth(0).ansi(self.colour);
        writer.write_all(self.text.as_bytes())?;
        Ok(writer.into_inner()?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn table(colour: bool, rows: &[[String; 2]]) -> String {
        let mut page = Page { text: String::new(), colour };
        for [first, second] in rows {
            page.row([Cell::new(BAD, first), second.into(), "|".into()]);
        }
        String::from_utf8(page.aligned().unwrap()).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn any_text_stays_in_its_cell_and_colour_moves_nothing(
            rows in prop::collection::vec(["[\\x00-\\x9f]{0,8}", "[\\x00-\\x9f]{0,8}"], 1..5)
        ) {
            let (plain, coloured) = (table(false, &rows), table(true, &rows));
            prop_assert_eq!(plain.lines().count(), rows.len());
            prop_assert!(plain.chars().all(|it| it == '\n' || !it.is_control()));
            prop_assert!(plain.lines().all(|line| Some(line.len()) == plain.find('\n')));
            prop_assert_ne!(&coloured, &plain);
            prop_assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
        }
    }
}
