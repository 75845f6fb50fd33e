//! Subprocesses, local sockets, wake-ups and retries, none of which blocks indefinitely.

pub mod backoff;
pub mod process;
pub mod socket;
pub mod wake;
