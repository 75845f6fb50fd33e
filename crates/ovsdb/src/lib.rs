//! An OVSDB client (RFC 7047 and ovsdb-server(7)) that keeps a typed replica of a database.

// The client shares these private helpers with the parsers.
#![cfg_attr(not(feature = "client"), allow(dead_code))]

mod datum;
mod decode;
#[cfg(feature = "client")]
mod diff;
mod error;
#[cfg(feature = "client")]
mod failure;
#[cfg(feature = "client")]
pub mod file;
#[cfg(feature = "client")]
mod link;
#[cfg(feature = "client")]
mod member;
#[cfg(feature = "client")]
mod message;
#[cfg(feature = "client")]
mod monitor;
pub mod patch;
#[cfg(feature = "client")]
mod reconnect;
mod remote;
mod replica;
#[cfg(feature = "client")]
mod schema;
#[cfg(feature = "client")]
mod session;
#[cfg(feature = "client")]
mod shared;
#[cfg(feature = "client")]
mod status;
#[cfg(feature = "client")]
mod stream;
#[cfg(feature = "client")]
mod tls;
#[cfg(feature = "client")]
mod transact;
mod update;
mod uuid;

pub use datum::{Atom, Datum};
pub use error::Error;
#[cfg(feature = "client")]
pub use monitor::Monitor;
pub use remote::{BadRemote, Endpoint, Remote, TlsFiles};
pub use replica::{Column, Replica, RowChange, Table};
#[cfg(feature = "client")]
pub use status::{Counters, Event, Options, Status};
#[cfg(feature = "client")]
pub use transact::{TransactError, transact};
pub use update::apply_updates;
pub use uuid::Uuid;

#[cfg(feature = "client")]
pub use tls::read_validity_days;
