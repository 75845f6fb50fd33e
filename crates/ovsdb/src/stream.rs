//! Finds JSON values in a byte stream. Messages have no delimiter, and one may be a whole
//! database, so the caller walks the outer structure and takes the inner values one at a time.

use std::{io::Read, ops::Range};

use crate::{Error, decode::parse, failure::Failure};

const CHUNK: usize = 64 << 10;
/// These bound what is held at once: a message, or one row of a snapshot. A switch that lists a
/// million ports takes 48 MB and two million values.
const MAX_BYTES: u64 = 128 << 20;
const MAX_VALUES: u64 = 5_000_000;
const MAX_NESTING: u64 = 32;
const HELD: &str = "a message or row";

/// Offsets from the start of the stream.
pub(crate) type Span = Range<u64>;

pub(crate) struct Stream<S> {
    pub source: S,
    buffer: Vec<u8>,
    /// The stream offset of `buffer[0]`.
    origin: u64,
    /// `buffer[held..next]` was scanned and is still needed; `buffer[next..end]` is unscanned.
    held: usize,
    next: usize,
    end: usize,
    values: u64,
}

/// An open object or array.
pub(crate) struct Nest {
    close: u8,
    is_first: bool,
}

impl<S: Read> Stream<S> {
    pub fn new(source: S) -> Self {
        Self { source, buffer: vec![0; 2 * CHUNK], origin: 0, held: 0, next: 0, end: 0, values: 0 }
    }

    pub fn position(&self) -> u64 {
        self.origin + self.next as u64
    }

    /// The text of a value found since the last `release`.
    pub fn bytes(&self, span: &Span) -> Result<&[u8], Error> {
        if span.start < self.origin + self.held as u64 {
            return Err(Error::malformed("a snapshot shares its message"));
        }
        Ok(&self.buffer[(span.start - self.origin) as usize..(span.end - self.origin) as usize])
    }

    /// Lets go of everything scanned so far, and of the room that a large value took.
    pub fn release(&mut self) {
        self.held = self.next;
        self.values = 0;
        if self.buffer.len() > 2 * CHUNK {
            self.compact();
            self.buffer.truncate(2 * CHUNK);
            self.buffer.shrink_to_fit();
        }
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Result<u8, Failure> {
        loop {
            while let Some(&byte) = self.buffer[..self.end].get(self.next) {
                if !byte.is_ascii_whitespace() {
                    return Ok(byte);
                }
                self.next += 1;
            }
            self.fill()?;
        }
    }

    pub fn object(&mut self) -> Result<Nest, Failure> {
        self.open(b'{', b'}')
    }

    pub fn array(&mut self) -> Result<Nest, Failure> {
        self.open(b'[', b']')
    }

    /// Moves to the next element and returns true, or past the end and returns false.
    pub fn more(&mut self, nest: &mut Nest) -> Result<bool, Failure> {
        if self.peek()? == nest.close {
            self.next += 1;
            return Ok(false);
        }
        if !std::mem::take(&mut nest.is_first) {
            self.expect(b',')?;
        }
        Ok(true)
    }

    /// Parses a member's name, and moves to its value.
    pub fn name<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let name = self.parsed()?;
        self.expect(b':')?;
        Ok(name)
    }

    pub fn parsed<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let span = self.value()?;
        Ok(parse(self.bytes(&span)?)?)
    }

    /// Finds the end of the next value. Whether it is valid is for its parser to say.
    pub fn value(&mut self) -> Result<Span, Failure> {
        let first = self.peek()?;
        let start = self.position();
        match first {
            b'{' | b'[' | b'"' => self.scan_nested()?,
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => self.scan_word()?,
            _ => return Err(unexpected(first, "a value")),
        }
        Ok(start..self.position())
    }

    fn scan_word(&mut self) -> Result<(), Failure> {
        loop {
            let ends = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte);
            if let Some(length) = self.buffer[self.next..self.end].iter().position(ends) {
                self.next += length;
                return Ok(());
            }
            self.next = self.end;
            self.fill()?;
        }
    }

    fn scan_nested(&mut self) -> Result<(), Failure> {
        let (mut depth, mut in_string, mut escaped) = (0, false, false);
        loop {
            let bytes = &self.buffer[..self.end];
            let mut at = self.next;
            while let Some(&byte) = bytes.get(at) {
                if escaped {
                    escaped = false;
                    at += 1;
                } else if in_string {
                    let Some(length) = memchr::memchr2(b'"', b'\\', &bytes[at..]) else {
                        break;
                    };
                    escaped = bytes[at + length] == b'\\';
                    in_string = escaped;
                    at += length + 1;
                } else {
                    at += 1;
                    match byte {
                        b'"' => in_string = true,
                        b',' => self.values += 1,
                        b'{' | b'[' => {
                            depth += 1;
                            Error::check("nesting", depth, MAX_NESTING, "levels")?;
                        }
                        b'}' | b']' => depth -= 1,
                        _ => {}
                    }
                }
                if depth == 0 && !in_string {
                    self.next = at;
                    return Ok(self.check_limits()?);
                }
            }
            self.next = self.end;
            self.fill()?;
        }
    }

    fn open(&mut self, open: u8, close: u8) -> Result<Nest, Failure> {
        self.expect(open)?;
        let is_first = true;
        Ok(Nest { close, is_first })
    }

    fn expect(&mut self, expected: u8) -> Result<(), Failure> {
        let found = self.peek()?;
        if found != expected {
            return Err(unexpected(found, &format!("'{}'", char::from(expected))));
        }
        self.next += 1;
        Ok(())
    }

    fn check_limits(&self) -> Result<(), Error> {
        Error::check(HELD, (self.next - self.held) as u64, MAX_BYTES, "bytes")?;
        Error::check(HELD, self.values, MAX_VALUES, "values")
    }

    fn compact(&mut self) {
        if self.held > 0 {
            self.buffer.copy_within(self.held..self.end, 0);
            self.origin += self.held as u64;
            self.next -= self.held;
            self.end -= self.held;
            self.held = 0;
        }
    }

    /// Reads once, and at most a chunk: `release` relies on what is unscanned being small.
    fn fill(&mut self) -> Result<(), Failure> {
        self.check_limits()?;
        self.compact();
        let room = self.end..self.end + CHUNK;
        if self.buffer.len() < room.end {
            self.buffer.resize(room.end, 0);
        }
        match self.source.read(&mut self.buffer[room])? {
            0 => return Err(Failure::Closed),
            count => self.end += count,
        }
        Ok(())
    }
}

fn unexpected(found: u8, expected: &str) -> Failure {
    let found = found.escape_ascii();
    Error::malformed(format!("expected {expected}, found '{found}'")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buffer_shrinks_after_a_large_value_and_loses_nothing() {
        let text = format!("\"{}\"[1]", "x".repeat(20 * CHUNK));
        let mut stream = Stream::new(text.as_bytes());
        assert_eq!(stream.parsed::<String>().unwrap().len(), 20 * CHUNK);
        stream.release();
        assert_eq!(stream.buffer.capacity(), 2 * CHUNK);
        assert_eq!(stream.parsed::<[u8; 1]>().unwrap(), [1]);
    }
}
