//! Counts the flows in table 0 of a bridge, without a subprocess.

use std::{
    io,
    os::fd::AsFd,
    path::PathBuf,
    time::{Duration, Instant},
};

use model::net::LinkName;
use planner::vswitch::OpenFlow;

use super::openflow::{Connection, find_socket};

/// How long one call waits for the reply.
const REPLY_WAIT: Duration = Duration::from_millis(200);
/// How long a request may stay unanswered, over several calls.
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);

pub struct FlowCounter {
    run_directories: Vec<PathBuf>,
    connection: Option<(LinkName, Connection)>,
    request_time: Option<Instant>,
    last_count: Option<u32>,
}

impl FlowCounter {
    pub fn new(run_directories: Vec<PathBuf>) -> Self {
        Self { run_directories, connection: None, request_time: None, last_count: None }
    }

    /// Returns the last count while the switch is slow, and `None` if there is none yet.
    pub fn count_flows(
        &mut self,
        bridge: LinkName,
        protocols: &[OpenFlow],
    ) -> io::Result<Option<u32>> {
        // A switch that has restarted since the last call has closed the connection.
        let kept = self.connection.take().filter(|(name, _)| *name == bridge);
        let kept = kept.and_then(|(_, mut connection)| {
            self.exchange(&mut connection).is_ok().then_some(connection)
        });
        let connection = match kept {
            Some(connection) => connection,
            None => {
                (self.request_time, self.last_count) = (None, None);
                let socket =
                    find_socket(&self.run_directories, bridge).ok_or(io::ErrorKind::NotFound)?;
                let mut connection = Connection::open(&socket, protocols)?;
                self.exchange(&mut connection)?;
                connection
            }
        };
        self.connection = Some((bridge, connection));
        match self.request_time {
            Some(time) if time.elapsed() > REPLY_TIMEOUT => Err(io::Error::new(
                io::ErrorKind::TimedOut,
                format!("no reply within {REPLY_TIMEOUT:?}"),
            )),
            _ => Ok(self.last_count),
        }
    }

    fn exchange(&mut self, connection: &mut Connection) -> io::Result<()> {
        self.read_reply(connection)?;
        if self.request_time.is_none() {
            request_aggregate(connection)?;
            self.request_time = Some(Instant::now());
        }
        while let Some(wait) = self.request_time.and_then(|it| REPLY_WAIT.checked_sub(it.elapsed()))
        {
            ipc::wake::wait_for_readable([connection.as_fd()], wait)?;
            self.read_reply(connection)?;
        }
        Ok(())
    }

    fn read_reply(&mut self, connection: &mut Connection) -> io::Result<()> {
        const ERROR: u8 = 1;
        let version = connection.version;
        let reply_type = if version == OpenFlow::V10 { 17 } else { 19 };
        connection.read_messages(|kind, body| {
            if kind == reply_type || kind == ERROR {
                (self.request_time, self.last_count) =
                    (None, parse_flow_count(version, body).filter(|_| kind != ERROR));
            }
        })
    }
}

fn request_aggregate(connection: &mut Connection) -> io::Result<()> {
    const AGGREGATE: &[u8] = &[0, 2, 0, 0];
    match connection.version {
        OpenFlow::V10 => connection.send_statistics_request(&[
            AGGREGATE,
            &[0, 0x3f, 0xff, 0xff],
            &[0; 36],
            &[0, 0, 0xff, 0xff],
        ]),
        // Table 0, any port and group, any cookie, and an empty match.
        _ => connection.send_statistics_request(&[
            AGGREGATE,
            &[0; 8],
            &[0xff; 8],
            &[0; 20],
            &[0, 1, 0, 4, 0, 0, 0, 0],
        ]),
    }
}

fn parse_flow_count(version: OpenFlow, body: &[u8]) -> Option<u32> {
    const OXS_FLOW_COUNT: [u8; 4] = [0x80, 0x02, 0x06, 0x04];
    let offset = match version {
        // After the reply's header and two 64-bit counters.
        OpenFlow::V10 => 20,
        OpenFlow::V15 => body.chunks(4).position(|word| word == OXS_FLOW_COUNT)? * 4 + 4,
        _ => 24,
    };
    Some(u32::from_be_bytes(*body.get(offset..)?.first_chunk()?))
}
