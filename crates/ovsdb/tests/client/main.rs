//! The client through its public interface, against files and a scripted server.
#![cfg(test)]

mod files;
mod limits;
mod monitor;
mod properties;
mod remotes;
mod replica;
mod server;
mod transact;
