//! A held OpenFlow connection to a bridge. It tells us when flows change and when the switch goes.
//!
//! What changed is not read from it: `ovs-ofctl` dumps the flows afterwards.

use std::{io, path::Path};

use planner::{object::Flow, vswitch::OpenFlow};

use super::openflow::Connection;

/// Flows that are added, deleted or modified, but not those already there.
const CHANGES: [u8; 2] = [0, 2 | 4 | 8];

pub struct FlowMonitor {
    pub connection: Connection,
    answered: bool,
}

impl FlowMonitor {
    pub fn connect(socket: &Path, protocols: &[OpenFlow]) -> io::Result<Self> {
        let mut connection = Connection::open(socket, protocols)?;
        Flow::TABLES.into_iter().try_for_each(|table| request_monitor(&mut connection, table))?;
        Ok(Self { connection, answered: false })
    }

    /// Returns whether the switch has answered a request, which shows that it is running.
    pub fn is_answered(&self) -> bool {
        self.answered
    }

    /// Reads the pending messages, and returns whether the flows must be dumped.
    pub fn read(&mut self) -> io::Result<bool> {
        // An error counts too: the connection still shows when the switch restarts.
        let mut has_events = false;
        self.connection.read_messages(|_, _| has_events = true)?;
        self.answered |= has_events;
        Ok(has_events)
    }
}

fn request_monitor(connection: &mut Connection, table: u8) -> io::Result<()> {
    const ANY_PORT: &[u8] = &[0xff; 4];
    const EMPTY_MATCH: &[u8] = &[0, 1, 0, 4, 0, 0, 0, 0];
    const EXTENSION: &[u8] = &[0xff, 0xff, 0, 0];
    let id: &[u8] = &[0, 0, 0, table];
    match connection.version {
        // NXST_FLOW_MONITOR
        version @ (OpenFlow::V10 | OpenFlow::V11 | OpenFlow::V12) => {
            let (nicira, padding): (&[u8], &[u8]) = (&[0, 0, 0x23, 0x20, 0, 0, 0, 2], &[0; 4]);
            let head = if version == OpenFlow::V10 { [nicira, padding] } else { [padding, nicira] };
            let any_flow: &[u8] = &[0xff, 0xff, 0, 0, table, 0, 0, 0, 0, 0];
            connection.send_statistics_request(&[EXTENSION, &head.concat(), id, &CHANGES, any_flow])
        }
        // ONFST_FLOW_MONITOR
        OpenFlow::V13 => {
            let onf: &[u8] = &[0, 0, 0, 0, 0x4f, 0x4e, 0x46, 0, 0, 0, 0x07, 0x4e];
            connection.send_statistics_request(&[
                EXTENSION,
                onf,
                id,
                &CHANGES,
                &[0, 0],
                ANY_PORT,
                &[table, 0, 0, 0],
                EMPTY_MATCH,
            ])
        }
        // OFPMP_FLOW_MONITOR
        OpenFlow::V14 | OpenFlow::V15 => {
            let multipart: &[u8] = &[0, 16, 0, 0, 0, 0, 0, 0];
            connection.send_statistics_request(&[
                multipart,
                id,
                ANY_PORT,
                ANY_PORT,
                &CHANGES,
                &[table, 0],
                EMPTY_MATCH,
            ])
        }
    }
}
