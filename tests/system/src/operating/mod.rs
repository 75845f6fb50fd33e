//! What the running daemon shows of itself, and what an operator can ask of it.

mod commands;
mod health;
mod http;
mod idle;
mod modes;
mod monitoring;
mod public_names;
mod reload;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lab::{Agent, CommandOutput, Driver, Node, wait_until};

use crate::harness::{Test, each_driver, once, with_drivers};
use {
    commands::*, health::*, http::*, idle::*, modes::*, monitoring::*, public_names::*, reload::*,
};

pub const TESTS: &[Test] = &[
    once!(health_follows_the_switch_and_the_kernel),
    each_driver!(health_follows_the_speaker_and_the_cloud),
    each_driver!(check_fails_on_a_node_that_does_not_find_its_rows),
    once!(an_aggregate_and_a_filter_for_one_peer_are_no_problem).in_each_layout(),
    once!(a_node_without_ipv6_is_ready),
    each_driver!(status_and_explain_name_each_broken_link),
    once!(watch_follows_a_node_that_is_emptied),
    once!(json_keys_metrics_and_exit_codes_match_the_golden_file),
    each_driver!(sighup_applies_the_lists_and_a_bad_file_changes_nothing),
    once!(probes_and_metrics_follow_the_node_and_suit_prometheus),
    once!(bad_clients_a_busy_port_and_read_only_sysctls_stop_nothing),
    once!(the_commands_follow_bridged_and_routed_vnis),
    with_drivers!(&[Driver::StretchedL2], the_commands_follow_the_stretched_and_evpn_drivers),
    once!(the_commands_follow_the_compact_layout_and_the_dynamic_method).thorough(),
    once!(the_commands_follow_the_ovn_method).thorough(),
    once!(a_stuck_loop_fails_the_probes_and_starves_the_watchdog).thorough(),
    once!(nothing_serves_or_is_started_while_nobody_asks).thorough(),
];

const HTTP: &str = "127.0.0.1:9750";

/// A node's daemon, as seen from outside.
#[derive(Clone, Copy)]
struct Operator<'a> {
    node: &'a Node,
    agent: &'a Agent,
}

impl Operator<'_> {
    /// Waits until the command ends with this code and prints these texts.
    fn expect(self, args: &[&str], code: i32, texts: &[&str]) -> Result<CommandOutput> {
        wait_until(|| self.node.command(self.agent, args)?.expect(code, texts))
            .with_context(|| args.join(" "))
    }

    /// Waits until `explain` marks the link that starts with `link`, and gives this cause.
    fn expect_broken(self, subject: &str, link: &str, cause: &str) -> Result<()> {
        let texts = ["is not announced", &format!("BROKEN {link}"), cause];
        let said = self.expect(&["explain", subject], 3, &texts)?.stdout;
        ensure!(said.matches("BROKEN").count() == 1, "more than one link is marked:\n{said}");
        Ok(())
    }

    fn connect(self) -> Result<TcpStream> {
        let stream = self.node.enter(|| Ok(TcpStream::connect(HTTP)?))?;
        stream.set_read_timeout(Some(Duration::from_secs(45)))?;
        Ok(stream)
    }

    /// Returns the status code and the body.
    fn send(self, request: &str) -> Result<(u16, String)> {
        let (mut stream, mut response) = (self.connect()?, String::new());
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut response)?;
        let (head, body) = response.split_once("\r\n\r\n").context("the response has no head")?;
        Ok((head.split(' ').nth(1).context("no status")?.parse()?, body.to_owned()))
    }

    fn get(self, path: &str) -> Result<(u16, String)> {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: {HTTP}\r\n\r\n"))
    }

    /// Waits for a page with this status and these texts.
    fn expect_page(self, path: &str, status: u16, texts: &[&str]) -> Result<String> {
        wait_until(|| {
            let (got, body) = self.get(path)?;
            let fits = got == status && texts.iter().all(|text| body.contains(text));
            ensure!(fits, "{path} is not {status} with {texts:?}, but {got}:\n{body}");
            Ok(body)
        })
    }

    /// Each sample is a whole line, less the common start of the names.
    fn expect_metrics(self, samples: &[&str]) -> Result<String> {
        let lines: Vec<_> = samples.iter().map(|it| format!("\novn_bgp_agent_{it}\n")).collect();
        self.expect_page("/metrics", 200, &Vec::from_iter(lines.iter().map(String::as_str)))
    }
}
