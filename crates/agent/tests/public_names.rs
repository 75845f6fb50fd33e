//! The options, flags, alerts and enumerated values that users rely on, against `testdata/golden`.

use clap::CommandFactory;
use model::exposure::{Reason, SourceKind};
use ovn_bgp_agent::cli::Cli;

use strum::VariantNames;

fn list_flags(command: &clap::Command, path: &str) -> Vec<String> {
    let flags = command.get_arguments().filter_map(|argument| argument.get_long());
    let subcommands = command
        .get_subcommands()
        .flat_map(|it| list_flags(it, &format!("{path} {}", it.get_name())));
    let flags = flags.map(|flag| format!("{path} --{flag}"));
    [path.to_owned()].into_iter().chain(flags).chain(subcommands).collect()
}

fn list_options() -> Vec<String> {
    let (mut section, mut options) = ("", Vec::new());
    for line in include_str!("../../../etc/bgp-agent.conf").lines() {
        if line.starts_with('[') {
            section = line;
        } else if let Some(option) =
            line.strip_prefix('#').filter(|it| it.starts_with(char::is_alphabetic))
        {
            options.push(format!("option {section} {}", option.trim_end()));
        }
    }
    options
}

#[test]
fn public_names_match_the_golden_file() {
    let alerts = include_str!("../../../deploy/monitoring/alerts.yml").lines();
    let alerts = alerts.filter_map(|line| line.trim().strip_prefix("- alert: "));
    let mut names = [list_flags(&Cli::command(), "command"), list_options()].concat();
    names.extend(alerts.map(|name| format!("alert {name}")));
    names.extend(Reason::VARIANTS.iter().map(|name| format!("reason {name}")));
    names.extend(SourceKind::VARIANTS.iter().map(|name| format!("kind {name}")));
    names.sort();
    let (actual, expected) =
        (names.join("\n"), include_str!("../../../testdata/golden/static-names.txt"));
    assert!(actual == expected.trim_end(), "the public names are now:\n{actual}\n(end of names)");
}
