use std::{io, path::PathBuf, time::Duration};

use crate::{Error, Uuid};

/// Why a connection could not be made, or ended.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub(crate) enum Failure {
    #[error("cannot resolve the name: {0}")]
    #[strum(serialize = "name_unresolved")]
    Resolve(io::Error),
    #[error("cannot connect: {0}")]
    #[strum(serialize = "connect_failed")]
    Connect(io::Error),
    #[error(
        "no permission to open the socket; run as root, or as a member of the group that may \
         write to it"
    )]
    #[strum(serialize = "socket_denied")]
    SocketDenied,
    #[error("an ssl remote needs a private key, a certificate and a CA certificate")]
    #[strum(serialize = "no_tls_files")]
    NoTlsFiles,
    #[error("cannot use {path:?} for TLS: {cause}")]
    #[strum(serialize = "tls_file_unusable")]
    TlsFile { path: PathBuf, cause: String },
    #[error("TLS failed: {0}")]
    #[strum(serialize = "tls_failed")]
    Tls(String),
    #[error("{0}")]
    #[strum(serialize = "io_error")]
    Io(#[from] io::Error),
    #[error("the server closed the connection")]
    #[strum(serialize = "connection_closed")]
    Closed,
    #[error("no reply to {method} within {timeout:?}")]
    #[strum(serialize = "no_reply")]
    NoReply { method: &'static str, timeout: Duration },
    #[error(transparent)]
    #[strum(serialize = "invalid_data")]
    Data(#[from] Error),
    #[error("the server refused {method}: {error}")]
    #[strum(serialize = "request_refused")]
    Refused { method: &'static str, error: String },
    #[error("the server canceled the monitor, as it does when a database is converted or removed")]
    #[strum(serialize = "monitor_canceled")]
    Canceled,
    #[error("the server does not have the database {0}")]
    #[strum(serialize = "no_database")]
    NoDatabase(String),
    #[error("the server is not the leader of its cluster")]
    #[strum(serialize = "not_leader")]
    NotLeader,
    #[error("the server is not connected to its cluster")]
    #[strum(serialize = "out_of_cluster")]
    OutOfCluster,
    #[error("the server is not a member of the cluster cid:{0}")]
    #[strum(serialize = "other_cluster")]
    OtherCluster(Uuid),
    #[error("the relay is not connected to its upstream server")]
    #[strum(serialize = "no_upstream")]
    NoUpstream,
    #[error("the server is behind index {0} of its cluster, which was already seen")]
    #[strum(serialize = "server_behind")]
    Behind(i64),
    #[error("the database is empty; waiting for it to be populated")]
    #[strum(serialize = "database_empty")]
    Unpopulated,
    #[error(transparent)]
    #[strum(serialize = "interrupted")]
    Interrupted(#[from] Interruption),
}

/// Why a monitor's handle has ended its connection.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Interruption {
    #[error("the remotes were changed")]
    NewRemotes,
    #[error("the server has been silent since a link lost its carrier, which is back")]
    NetworkIsBack,
    #[error("the monitor was dropped")]
    Stopped,
}

impl From<openssl::error::ErrorStack> for Failure {
    fn from(errors: openssl::error::ErrorStack) -> Self {
        Self::Tls(errors.to_string())
    }
}
