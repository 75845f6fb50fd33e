//! Fuzz targets. Each takes any bytes, and fails if what must hold for all input does not.
//!
//! With the feature `libfuzzer-sys`, `FUZZ_TARGET` chooses the one to fuzz. Without it, the program
//! runs files through a target: `cargo run --bin fuzz TARGET FILE...`.
#![cfg_attr(feature = "libfuzzer-sys", no_main)]

mod database;
mod rows;
mod text;

use anyhow::{Context, Result};

/// Returns whether the input came through as something usable, which every seed must.
type Target = fn(&[u8]) -> Result<bool>;

/// Each has a directory of the same name in `seeds`.
const TARGETS: [(&str, Target); 6] = [
    ("config", text::config),
    ("diffs", database::diffs),
    ("flows", text::flows),
    ("frr", text::frr),
    ("rows", rows::rows),
    ("session", database::session),
];

fn target(name: &str) -> Result<Target> {
    let found = TARGETS.iter().find(|(known, _)| *known == name);
    Ok(found.with_context(|| format!("there is no target {name:?}"))?.1)
}

/// Text that is bound for a log must not be able to end its line.
fn ensure_one_line(text: &str) -> Result<()> {
    anyhow::ensure!(!text.contains(char::is_control), "a control character in {text:?}");
    Ok(())
}

#[cfg(feature = "libfuzzer-sys")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    if let Err(error) = target(&name).and_then(|target| target(input)) {
        eprintln!("error: {error:#}");
        std::process::abort();
    }
});

#[cfg(not(feature = "libfuzzer-sys"))]
fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let target = target(&args.next().context("usage: fuzz TARGET FILE...")?)?;
    for path in args {
        let input = std::fs::read(&path).with_context(|| format!("cannot read {path}"))?;
        target(&input).context(path)?;
    }
    Ok(())
}

/// A seed that is turned away at the door would leave the fuzzer outside too.
#[test]
fn every_seed_gets_through_its_target() {
    let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
    for (name, target) in TARGETS {
        for seed in seeds.join(name).read_dir().unwrap() {
            let path = seed.unwrap().path();
            assert!(target(&std::fs::read(&path).unwrap()).unwrap(), "{path:?} is of no use");
        }
    }
}
