//! A connection to a daemon's vty socket. We read through it, and it closes when the daemon dies.

use std::{
    io::{self, Read, Write},
    net::Ipv4Addr,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    path::Path,
    time::Duration,
};

use crate::frr::config::RunningConfig;

pub const RUN_DIRECTORY: &str = "/run/frr";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: usize = 256 << 20;

pub struct Vty {
    stream: UnixStream,
    daemon: &'static str,
}

impl Vty {
    pub fn connect(daemon: &'static str) -> io::Result<Self> {
        let stream = ipc::socket::connect_nonblocking(
            &Path::new(RUN_DIRECTORY).join(format!("{daemon}.vty")),
        )?;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let mut vty = Self { stream, daemon };
        vty.command("enable")?;
        Ok(vty)
    }

    pub fn running_config(&mut self) -> io::Result<RunningConfig> {
        Ok(RunningConfig::parse(&self.command("show running-config")?))
    }

    /// The default instance's router id, whichever kinds of peer it has.
    pub fn router_id(&mut self) -> io::Result<Option<Ipv4Addr>> {
        let reply = self.command("show bgp vrfs json")?;
        // Without any instance the reply is empty.
        let vrfs: serde_json::Value = serde_json::from_str(&reply).unwrap_or_default();
        let id = vrfs["vrfs"]["default"]["routerId"].as_str().and_then(|id| id.parse().ok());
        Ok(id.filter(|id: &Ipv4Addr| !id.is_unspecified()))
    }

    /// A command ends in a zero byte, and its reply in three and a status.
    pub fn command(&mut self, command: &str) -> io::Result<String> {
        self.stream.write_all(format!("{command}\0").as_bytes())?;
        let daemon = self.daemon;
        let (mut reply, mut chunk) = (Vec::new(), [0; 16 << 10]);
        loop {
            if let [text @ .., 0, 0, 0, status] = &reply[..] {
                let text = String::from_utf8_lossy(text).into_owned();
                return match status {
                    0 => Ok(text),
                    _ => Err(io::Error::other(CommandError {
                        daemon,
                        command: command.to_owned(),
                        reply: text.trim().to_owned(),
                    })),
                };
            }
            match self.stream.read(&mut chunk) {
                Ok(0) => return Err(io::Error::other(format!("{daemon} closed the connection"))),
                Ok(_) if reply.len() > MAX_REPLY => {
                    return Err(io::Error::other(format!(
                        "{daemon} sent more than {MAX_REPLY} bytes"
                    )));
                }
                Ok(length) => reply.extend(&chunk[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(io::Error::other(format!("{daemon} was silent for {TIMEOUT:?}")));
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// The daemon is running, and rejected a [command](Vty::command).
#[derive(Debug, thiserror::Error)]
#[error("{daemon} refused `{command}`: {reply}")]
pub struct CommandError {
    daemon: &'static str,
    command: String,
    reply: String,
}

impl CommandError {
    pub fn from_io_error(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    /// bgpd reports a missing instance in JSON, and a command that it lacks in text.
    pub fn is_missing_instance(&self) -> bool {
        self.reply.is_empty() || self.reply.starts_with('{')
    }
}

impl AsFd for Vty {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
