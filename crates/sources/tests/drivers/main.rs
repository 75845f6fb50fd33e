//! The drivers, on recorded clouds and on rows written for one case.

// Without `cfg(test)`, clippy would not count the helpers in these modules as test code.
#![cfg(test)]

mod answer_key;
mod database;
mod edited;
mod explain;
mod history;
mod isolation;
mod lists;
mod neutron;
mod node;
mod northbound;
mod properties;
mod recordings;
#[path = "../../../model/tests/settings/mod.rs"]
mod settings;
mod southbound;
mod vlans;
