/// Why a message or a file was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("malformed OVSDB data: {0}")]
    Malformed(String),
    #[error("{what} exceeds the limit of {limit} {unit}")]
    Limit { what: &'static str, limit: u64, unit: &'static str },
    #[error("not a standalone OVSDB file; make one with `ovsdb-client backup`")]
    NotStandalone,
    #[error("the file is compressed with gzip; decompress it with `gunzip --keep FILE`")]
    Gzip,
    #[error(
        "the file is a RAFT cluster member's; convert it with `ovsdb-tool cluster-to-standalone NEW_FILE FILE`"
    )]
    Clustered,
    #[error(
        "the file is cut short in record {number}, as a copy taken during a write is; drop that \
         record with `ovsdb-tool compact FILE`, or make a whole copy with `ovsdb-client backup`"
    )]
    Truncated { number: usize },
    #[error(
        "the file is cut short in its first transaction, so it holds no rows; make a whole copy with `ovsdb-client backup`"
    )]
    TruncatedSnapshot,
    #[error("the file holds the database {found:?}, not {expected}")]
    WrongDatabase { found: String, expected: &'static str },
    #[error("record {number} of the file: {cause}")]
    Record { number: usize, cause: Box<Error> },
}

impl Error {
    pub(crate) fn check(
        what: &'static str,
        amount: u64,
        limit: u64,
        unit: &'static str,
    ) -> Result<(), Self> {
        if amount > limit {
            return Err(Self::Limit { what, limit, unit });
        }
        Ok(())
    }

    pub(crate) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(excerpt(&cause.to_string()))
    }
}

/// Makes text that a server chose fit for one line of a log.
pub(crate) fn excerpt(text: &str) -> String {
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    text.chars().take(300).map(printable).collect()
}
