//! Running a program to its end, with an error that shows what it said.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The two ways in which the lab waits for a program.
pub trait Run {
    /// Runs it with its output on the terminal.
    fn run(&mut self) -> Result<()>;
    /// Runs it and returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run {self:?}"))?;
        ensure!(status.success(), "{self:?} ended with {status}");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot run {self:?}"))?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        ensure!(
            output.status.success(),
            "{self:?} ended with {}:\n{stdout}{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(stdout)
    }
}
