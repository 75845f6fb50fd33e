//! How long an operator or a probe waits for the running agent.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Testbed;
use crate::trial::{Measure, Query};

/// Longer than the agent keeps a page of metrics.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(2100);

impl Testbed {
    pub(super) fn questions(&mut self, rounds: usize) -> Result<()> {
        let address = self.local_addresses().pop().context("no local address")?.to_string();
        lab::wait_until(|| self.ask(&["status"]))?;
        self.settle()?;
        for round in 0..rounds {
            thread::sleep(if round == 0 { Duration::ZERO } else { BETWEEN_ROUNDS });
            for question in Query::ALL {
                let start = Instant::now();
                match question {
                    Query::Status => self.ask(&["status"]),
                    Query::StatusAsJson => self.ask(&["status", "--json"]),
                    Query::Explain => self.ask(&["explain", &address]),
                    Query::Health => self.fetch("/healthz"),
                    Query::Readiness => self.fetch("/readyz"),
                    Query::Metrics => self.fetch("/metrics"),
                }?;
                self.samples.add(Measure::Query(question), start.elapsed().as_secs_f64());
            }
        }
        Ok(())
    }

    fn ask(&self, args: &[&str]) -> Result<()> {
        let answer = self.node().command(&self.agent, args)?;
        ensure!(answer.code == 0, "{args:?} found fault: {answer:?}");
        Ok(())
    }

    fn fetch(&self, path: &str) -> Result<()> {
        let mut stream = self.node().enter(|| Ok(TcpStream::connect("127.0.0.1:9750")?))?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut page = String::new();
        stream.read_to_string(&mut page)?;
        ensure!(page.starts_with("HTTP/1.1 200"), "{path} is {page}");
        Ok(())
    }
}
