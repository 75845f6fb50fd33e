//! The commands that read a backup, as a user runs them.
#![allow(clippy::unwrap_used)]

mod audit;
mod plan;

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const SAMPLE: &str = "etc/sample/northbound.db";
const NORTHBOUND: &str = "driver = nb_ovn_bgp_driver\n";

/// The exit code, and all that was printed.
fn run(args: &[&str]) -> (i32, String) {
    let mut agent = Command::new(env!("CARGO_BIN_EXE_ovn-bgp-agent"));
    let output = agent.current_dir(ROOT).env_clear().args(args).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn unpack_recordings() -> TempDir {
    let (directory, packed) =
        (TempDir::new().unwrap(), Path::new(ROOT).join("testdata/recordings.tar.zst"));
    let unpacked = ruzstd::decoding::StreamingDecoder::new(fs::File::open(packed).unwrap());
    tar::Archive::new(unpacked.unwrap()).unpack(directory.path()).unwrap();
    directory
}

/// Runs with `options` as the whole of `[DEFAULT]`.
fn run_with_options(options: &str, args: &[&str]) -> (i32, String) {
    let directory = TempDir::new().unwrap();
    let config = directory.path().join("agent.conf");
    fs::write(&config, format!("[DEFAULT]\n{options}")).unwrap();
    let (config, directory) = (config.to_str().unwrap(), directory.path().to_str().unwrap());
    run(&[&["--config-dir", directory, "--config-file", config], args].concat())
}
