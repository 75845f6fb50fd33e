//! Where a server listens, in the notation of ovsdb(7).

use std::{
    env, fmt,
    net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    str::FromStr,
};

use crate::Uuid;

const DEFAULT_PORT: u16 = 6640;
const DEFAULT_RUN_DIRECTORY: &str = "/var/run/openvswitch";

/// One server of a database.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Remote {
    pub endpoint: Endpoint,
    /// From the list's `cid:UUID` item. A server that is not in this cluster is refused.
    pub cluster_id: Option<Uuid>,
}

/// `unix:PATH`, `tcp:HOST[:PORT]` or `ssl:HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Endpoint {
    Unix(PathBuf),
    Tcp { host: String, port: u16 },
    Ssl { host: String, port: u16 },
}

/// PEM files for `ssl:` remotes. They are read again at each connect.
#[derive(Clone, Debug, PartialEq, Eq, Default)]
pub struct TlsFiles {
    pub private_key: PathBuf,
    pub certificate: PathBuf,
    pub ca_cert: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not an OVSDB remote: {reason}")]
pub struct BadRemote {
    text: String,
    reason: &'static str,
}

impl Remote {
    /// Parses one or more remotes and an optional `cid:UUID`, separated by commas or spaces.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, BadRemote> {
        let (mut endpoints, mut cluster_id) = (Vec::new(), None);
        for item in text.split([',', ' ', '\t', '\n']).filter(|item| !item.is_empty()) {
            let invalid = |reason| BadRemote { text: item.to_owned(), reason };
            match item.strip_prefix("cid:").map(str::parse) {
                None => endpoints.push(item.parse()?),
                Some(Ok(id)) if cluster_id.is_none_or(|earlier| earlier == id) => {
                    cluster_id = Some(id);
                }
                Some(Ok(_)) => return Err(invalid("the list already has another cluster id")),
                Some(Err(_)) => return Err(invalid("the cluster id is not a UUID")),
            }
        }
        if endpoints.is_empty() {
            let reason = if cluster_id.is_some() { "it names no server" } else { "it is empty" };
            return Err(BadRemote { text: text.to_owned(), reason });
        }
        Ok(endpoints.into_iter().map(|endpoint| Self { endpoint, cluster_id }).collect())
    }

    pub fn unix_path(&self) -> Option<&Path> {
        match &self.endpoint {
            Endpoint::Unix(path) => Some(path),
            _ => None,
        }
    }

    pub fn is_ssl(&self) -> bool {
        matches!(self.endpoint, Endpoint::Ssl { .. })
    }

    /// Returns `None` for a unix socket.
    pub fn get_host_and_port(&self) -> Option<(&str, u16)> {
        match &self.endpoint {
            Endpoint::Unix(_) => None,
            Endpoint::Tcp { host, port } | Endpoint::Ssl { host, port } => Some((host, *port)),
        }
    }

    /// Returns the host if it is a DNS name and not an IP address.
    pub fn get_dns_name(&self) -> Option<&str> {
        let (host, _) = self.get_host_and_port()?;
        Some(host).filter(|host| !host.contains(':') && host.parse::<IpAddr>().is_err())
    }

    /// Blocks during a DNS lookup. A unix socket has no addresses.
    pub fn resolve_addresses(&self) -> std::io::Result<Vec<SocketAddr>> {
        self.get_host_and_port().map_or(Ok(Vec::new()), |it| Ok(it.to_socket_addrs()?.collect()))
    }
}

impl From<Endpoint> for Remote {
    fn from(endpoint: Endpoint) -> Self {
        Self { endpoint, cluster_id: None }
    }
}

impl FromStr for Endpoint {
    type Err = BadRemote;

    fn from_str(text: &str) -> Result<Self, BadRemote> {
        match text.split_once(':') {
            _ if text.contains(char::is_control) => Err("it contains a control character"),
            Some(("unix", "")) => Err("the path is missing"),
            Some(("unix", path)) => Ok(Self::Unix(get_run_directory().join(path))),
            Some(("tcp", rest)) => host_and_port(rest).map(|(host, port)| Self::Tcp { host, port }),
            Some(("ssl", rest)) => host_and_port(rest).map(|(host, port)| Self::Ssl { host, port }),
            _ => Err("expected unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT"),
        }
        .map_err(|reason| BadRemote { text: text.to_owned(), reason })
    }
}

/// Returns the directory against which Open vSwitch resolves a relative socket path.
fn get_run_directory() -> PathBuf {
    let configured = env::var_os("OVS_RUNDIR").filter(|directory| !directory.is_empty());
    configured.map_or(DEFAULT_RUN_DIRECTORY.into(), PathBuf::from)
}

fn host_and_port(text: &str) -> Result<(String, u16), &'static str> {
    let (host, rest) = if let Some(bracketed) = text.strip_prefix('[') {
        let (host, rest) = bracketed.split_once(']').ok_or("the ] is missing")?;
        let (address, zone) = host.split_once('%').unwrap_or((host, "0"));
        if !(address.parse::<Ipv6Addr>().is_ok() && is_name(zone) || is_name(host)) {
            return Err("the brackets do not hold an address");
        }
        (host, rest)
    } else if text.matches(':').count() > 1 {
        return Err("an IPv6 address needs brackets, as in tcp:[2001:db8::1]:6641");
    } else {
        let (host, rest) = text.split_at(text.find(':').unwrap_or(text.len()));
        if !is_name(host) {
            return Err("the host is neither an address nor a name");
        }
        (host, rest)
    };
    let port = match rest {
        "" => DEFAULT_PORT,
        _ => rest
            .strip_prefix(':')
            .and_then(|port| port.parse().ok())
            .filter(|&port| port != 0)
            .ok_or("the port is not a number from 1 to 65535")?,
    };
    Ok((host.to_owned(), port))
}

fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    !text.is_empty() && text.bytes().all(allowed)
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host, port) = match &self.endpoint {
            Endpoint::Unix(path) => return write!(f, "unix:{}", path.display()),
            Endpoint::Tcp { host, port } => ("tcp", host, port),
            Endpoint::Ssl { host, port } => ("ssl", host, port),
        };
        if host.contains(':') {
            write!(f, "{scheme}:[{host}]:{port}")
        } else {
            write!(f, "{scheme}:{host}:{port}")
        }
    }
}
