//! Writes the man pages and the shells' completions into the directory that it is given.

use std::{env, fs, path::PathBuf};

use anyhow::Context;
use clap_complete::Shell;
use ovn_bgp_agent::cli;

fn main() -> anyhow::Result<()> {
    let directory = PathBuf::from(env::args_os().nth(1).context("name a directory")?);
    fs::create_dir_all(&directory)?;
    clap_mangen::generate_to(cli::definition(), &directory)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut cli::definition(), "ovn-bgp-agent", &directory)?;
    }
    Ok(())
}
