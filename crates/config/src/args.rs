//! The command-line flags of oslo.config and oslo.log, built from the declarations.

use std::{ffi::OsString, path::PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::{
    declaration::{Declaration, Effect, Flag},
    options,
};

const CONFIG_FILE: &str = "config-file";
const CONFIG_DIR: &str = "config-dir";

/// The flags that choose config files or set options. Flatten this into a parser.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Args {
    pub(crate) sources: Vec<Source>,
    pub(crate) options: Vec<(&'static Declaration, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    File(PathBuf),
    Directory(PathBuf),
}

impl Args {
    /// Parses a command line of these flags alone, without a program name in front.
    pub fn parse_from(
        words: impl IntoIterator<Item: Into<OsString> + Clone>,
    ) -> Result<Self, clap::Error> {
        let command = <Self as clap::Args>::augment_args(Command::new("ovn-bgp-agent"));
        let matches = command.no_binary_name(true).try_get_matches_from(words)?;
        clap::FromArgMatches::from_arg_matches(&matches)
    }
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        let path = |name: &'static str| {
            Arg::new(name).long(name).action(ArgAction::Append).value_parser(value_parser!(PathBuf))
        };
        command
            // Python's argparse takes any unambiguous prefix of a flag.
            .infer_long_args(true)
            .arg(
                path(CONFIG_FILE)
                    .value_name("PATH")
                    .help("Read this file; repeatable, and later files win"),
            )
            .arg(
                path(CONFIG_DIR)
                    .value_name("DIR")
                    .help("Read this directory's *.conf files, sorted by name; repeatable"),
            )
            .args(options::ALL.iter().flat_map(flags))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn flags(option: &Declaration) -> Vec<Arg> {
    let name = option.flag_name();
    let flag = Arg::new(&name)
        .long(&name)
        .overrides_with(&name)
        .aliases(option.aliases.iter().map(|&(_, alias)| alias))
        .help(option.summary())
        .help_heading("Logging")
        .hide(option.effect != Effect::Read);
    match option.flag {
        None => Vec::new(),
        Some(Flag::Value(placeholder)) => vec![flag.value_name(placeholder)],
        Some(Flag::Switch(short)) => {
            let off = negated(option);
            let inverse = Arg::new(&off).long(&off).overrides_with_all([&off, &name]).hide(true);
            vec![flag.short(short).action(ArgAction::SetTrue), inverse.action(ArgAction::SetTrue)]
        }
    }
}

fn negated(option: &Declaration) -> String {
    format!("no{}", option.flag_name())
}

impl clap::FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let placed = |name, source: fn(PathBuf) -> Source| {
            let paths = matches.get_many::<PathBuf>(name).into_iter().flatten().cloned();
            matches.indices_of(name).into_iter().flatten().zip(paths.map(source))
        };
        let mut sources: Vec<_> = placed(CONFIG_FILE, Source::File)
            .chain(placed(CONFIG_DIR, Source::Directory))
            .collect();
        sources.sort_by_key(|&(position, _)| position);

        let given = |option: &'static Declaration| {
            let text = match option.flag? {
                Flag::Value(_) => matches.get_one::<String>(&option.flag_name())?,
                Flag::Switch(_) if matches.get_flag(&option.flag_name()) => "true",
                Flag::Switch(_) if matches.get_flag(&negated(option)) => "false",
                Flag::Switch(_) => return None,
            };
            Some((option, text.to_owned()))
        };
        Ok(Self {
            sources: sources.into_iter().map(|(_, source)| source).collect(),
            options: options::ALL.iter().filter_map(given).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        let later = Self::from_arg_matches(matches)?;
        self.sources.extend(later.sources);
        self.options.extend(later.options);
        Ok(())
    }
}
