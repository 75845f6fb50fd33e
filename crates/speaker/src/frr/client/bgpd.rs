//! A connection to bgpd that is opened on demand.

use std::os::unix::prelude::{AsFd, BorrowedFd};

use crate::{
    frr::client::vty::{CommandError, Vty},
    io,
};

#[derive(Default)]
pub struct Bgpd(Option<Vty>);

impl Bgpd {
    /// Becomes readable when bgpd exits.
    pub fn get_fd(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }

    /// A connection that fails is dropped, and the next call opens another.
    pub fn call<T>(&mut self, request: impl FnOnce(&mut Vty) -> io::Result<T>) -> io::Result<T> {
        // Between commands, the socket is readable only if bgpd has exited.
        let is_open = |vty: &Vty| {
            ipc::wake::wait_for_readable([vty.as_fd()], std::time::Duration::ZERO)
                .is_ok_and(|it| !it[0])
        };
        let mut vty = self.0.take().filter(is_open).map_or_else(|| Vty::connect("bgpd"), Ok)?;
        let response = request(&mut vty)?;
        self.0 = Some(vty);
        Ok(response)
    }

    pub fn show(&mut self, what: &str) -> io::Result<String> {
        self.call(|vty| vty.command(&format!("show bgp {what}")))
    }

    /// Without a BGP instance, bgpd answers with nothing at all.
    pub fn show_json<T: serde::de::DeserializeOwned>(&mut self, what: &str) -> io::Result<T> {
        let reply = self.show(&format!("{what} json"));
        let reply = match reply {
            Err(error)
                if CommandError::from_io_error(&error)
                    .is_some_and(CommandError::is_missing_instance) =>
            {
                String::new()
            }
            reply => reply?,
        };
        Ok(serde_json::from_str(if reply.trim().is_empty() { "{}" } else { &reply })?)
    }
}
