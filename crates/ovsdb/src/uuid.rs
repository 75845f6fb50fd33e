use std::{fmt, str::FromStr};

/// The identity of a row.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

#[derive(Debug, thiserror::Error)]
#[error("not a UUID")]
pub struct NotAUuid;

const HYPHENS: [usize; 4] = [8, 13, 18, 23];

impl FromStr for Uuid {
    type Err = NotAUuid;

    fn from_str(text: &str) -> Result<Self, NotAUuid> {
        let text: &[u8; 36] = text.as_bytes().try_into().map_err(|_| NotAUuid)?;
        let mut bits = 0u128;
        for (at, &byte) in text.iter().enumerate() {
            if !HYPHENS.contains(&at) {
                bits = bits << 4 | u128::from(char::from(byte).to_digit(16).ok_or(NotAUuid)?);
            } else if byte != b'-' {
                return Err(NotAUuid);
            }
        }
        Ok(Self(bits.to_be_bytes()))
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, byte) in self.0.iter().enumerate() {
            let hyphen = if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" };
            write!(f, "{hyphen}{byte:02x}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
