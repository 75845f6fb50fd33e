use std::path::Path;

use config::manual::{REGENERATE, files};

use super::*;

fn committed(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

#[test]
fn the_reference_and_the_sample_are_current() {
    for (path, content) in files() {
        assert!(committed(path) == content, "{path} is stale; run `{REGENERATE}`");
    }
}

#[test]
fn the_sample_shows_the_real_defaults() {
    let sample = committed("etc/bgp-agent.conf");
    assert_eq!(read(&sample), defaults());
    let uncommented = sample.lines().map(|line| match line.strip_prefix('#') {
        Some(assignment) if !assignment.starts_with(' ') && !assignment.ends_with('=') => {
            assignment
        }
        _ => line,
    });
    let active = uncommented.collect::<Vec<_>>().join("\n");
    assert!(active.contains("\nbgp_AS = 64999\n"));
    assert_eq!(read(&active), defaults());
    assert_warned(&active, &[]);
}

#[test]
fn the_manual_s_example_is_read_as_written() {
    let page = committed("docs/reference/configuration.md");
    let example = page.split("```").find_map(|block| block.strip_prefix("ini")).unwrap();
    assert_eq!(read(example).northbound.remotes.len(), 3);
    assert_warned(example, &[]);
}
