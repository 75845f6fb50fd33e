//! Configuration as an operator meets it: files, variables and flags in, values or messages out.
#![cfg(test)]

mod deployments;
mod generated;
mod grammar;
mod layering;
mod properties;
mod reloading;
mod validation;

use std::{fs, path::PathBuf};

use config::{Args, Config, Environment, Errors, Loaded};
use tempfile::TempDir;

/// A file system of its own, with `home` and `etc`. In arguments, `@` stands for its root.
struct Host {
    root: TempDir,
    environment: Environment,
}

impl Host {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let environment = Environment {
            variables: Default::default(),
            home: Some(root.path().join("home")),
            etc: root.path().join("etc"),
            program: "ovn-bgp-agent".into(),
        };
        Self { root, environment }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn variable(mut self, name: &str, value: &str) -> Self {
        let value = self.absolute(value);
        self.environment.variables.insert(name.into(), value);
        self
    }

    fn absolute(&self, text: &str) -> String {
        text.replace('@', self.path("").to_str().unwrap())
    }

    fn relative(&self, text: impl ToString) -> String {
        text.to_string().replace(self.path("").to_str().unwrap(), "")
    }

    fn load(&self, command_line: &str) -> Result<Loaded, Errors> {
        let words = command_line.split_whitespace().map(|word| self.absolute(word));
        config::load(&Args::parse_from(words).unwrap(), &self.environment)
    }

    fn config(&self, command_line: &str) -> Config {
        self.load(command_line).unwrap().config
    }

    fn errors(&self, command_line: &str) -> Vec<String> {
        self.load(command_line).unwrap_err().0.iter().map(|error| self.relative(error)).collect()
    }

    fn warnings(&self, command_line: &str) -> Vec<String> {
        self.load(command_line)
            .unwrap()
            .warnings
            .iter()
            .map(|warning| self.relative(warning))
            .collect()
    }
}

const ONE_FILE: &str = "--config-file @f";

fn read(content: impl AsRef<[u8]>) -> Config {
    Host::new().file("f", content).config(ONE_FILE)
}

/// The lines under a `[DEFAULT]` header, so that the first of them is line 2.
fn in_default(lines: &str) -> String {
    format!("[DEFAULT]\n{lines}\n")
}

fn defaults() -> Config {
    Host::new().config("")
}

fn asn(config: &Config) -> String {
    config.settings.bgp.asn.to_string()
}

fn spelled(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// Each message must start with its place and mention its cause, and there must be no others.
#[track_caller]
fn assert_messages(messages: &[String], expected: &[(&str, &str)]) {
    let fits = |(message, (location, cause)): (&String, &(&str, &str))| {
        message.starts_with(&format!("{location}: ")) && message.contains(cause)
    };
    assert!(
        messages.len() == expected.len() && messages.iter().zip(expected).all(fits),
        "expected {expected:#?}, got {messages:#?}"
    );
}

#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, expected: &[(&str, &str)]) {
    assert_messages(&Host::new().file("f", content).errors(ONE_FILE), expected);
}

#[track_caller]
fn assert_warned(content: impl AsRef<[u8]>, expected: &[(&str, &str)]) {
    assert_messages(&Host::new().file("f", content).warnings(ONE_FILE), expected);
}
