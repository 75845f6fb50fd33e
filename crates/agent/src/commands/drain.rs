//! `drain` and `undrain`.

use super::{Exit, output::Output, status};
use crate::{
    cli,
    control::{self, Request},
};

pub fn run_drain(args: &cli::Drain, output: Output) -> anyhow::Result<Exit> {
    control::send_request::<()>(&Request::SetDrained(true))?;
    status::wait_until_empty(args.timeout, output)
}

pub fn run_undrain(output: Output) -> anyhow::Result<Exit> {
    control::send_request::<()>(&Request::SetDrained(false))?;
    output.show(&serde_json::json!({ "drained": false }), |page| {
        page.line("The node is not drained.")
    })?;
    Ok(Exit::Success)
}
