//! Running one of the agent's commands on a node.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{Agent, Host};

/// Apart from the daemon's, so that a command can be given other options.
const CONFIG: &str = "/run/command.conf";

#[derive(Debug)]
pub struct CommandOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Host {
    /// Runs `agent` with its configuration and `args`, to its end.
    pub fn command(&self, agent: &Agent, args: &[&str]) -> Result<CommandOutput> {
        let line = self.command_line(agent, args)?;
        let output = self.enter(|| {
            Ok(Command::new(&line[0]).args(&line[1..]).stdin(Stdio::null()).output()?)
        })?;
        Ok(CommandOutput {
            code: output.status.code().with_context(|| format!("{args:?}: {}", output.status))?,
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        })
    }

    /// What [`Self::command`] runs, for a [`Process`](crate::Process).
    pub fn command_line(&self, agent: &Agent, args: &[&str]) -> Result<Vec<String>> {
        self.write(CONFIG, &agent.config)?;
        let flags = ["--config-file", CONFIG].iter().chain(args).map(|&word| word.to_owned());
        Ok(agent.program.iter().cloned().chain(flags).collect())
    }
}

impl CommandOutput {
    /// Checks the exit code, and that each text was printed. Runs of blanks count as one.
    pub fn expect(self, code: i32, texts: &[&str]) -> Result<Self> {
        let all = format!("{}{}", self.stdout, self.stderr);
        ensure!(self.code == code, "it exited with {}, not {code}:\n{all}", self.code);
        let squeezed = all.split_whitespace().collect::<Vec<_>>().join(" ");
        for text in texts {
            ensure!(squeezed.contains(text), "it did not print {text:?}:\n{all}");
        }
        Ok(self)
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("not JSON: {self:?}"))
    }
}
