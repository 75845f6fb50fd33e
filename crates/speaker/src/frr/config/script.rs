//! Input for `vtysh -f`.

use std::{collections::BTreeSet, fmt};

use model::net::{Family, LinkName};

use super::running::{Context, RunningConfig, after};

/// Commands, each in its context. They are made of typed values and of what FRR itself printed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Script(Vec<(Context, String)>);

impl Script {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the commands that remove the BGP instance of `vrf` with its imports, and those that
    /// restore all of it.
    pub fn recreate_instance(running: &RunningConfig, vrf: LinkName) -> Option<[Self; 2]> {
        let default = Context::instance(running.asn(None)?, None);
        let instance = Context::instance(running.asn(Some(vrf.as_str()))?, Some(vrf.as_str()));
        let (mut removal, mut addition) = (Self::default(), Self::default());
        let families = Family::BOTH.map(|family| instance.unicast(family));
        for context in [instance.clone()].iter().chain(&families) {
            running.lines(context).for_each(|line| addition.push(context, line));
        }
        let import = format!("import vrf {vrf}");
        for context in Family::BOTH.map(|family| default.unicast(family)) {
            if running.arguments(&context, &import).is_some() {
                removal.push(&context, format!("no {import}"));
                // FRR prints the route-map first, so no route is imported without it.
                let lines = running.lines(&context).filter(|it| it.starts_with("import vrf "));
                lines.for_each(|line| addition.push(&context, line));
            }
        }
        removal.remove_block(&instance);
        Some([removal, addition])
    }

    /// The blocks that it changes, and its top-level commands.
    pub fn subjects(&self) -> BTreeSet<&str> {
        let subjects = self
            .0
            .iter()
            .map(|(at, command)| if at.block.is_empty() { command } else { &at.block });
        subjects.map(String::as_str).collect()
    }

    /// Returns the commands that bgpd and zebra each take on their own socket, before FRR 10.
    pub fn split_by_daemon(&self) -> [(&'static str, Self); 2] {
        let select = |blocks: &[&str]| {
            let is_selected = |(context, command): &&(Context, String)| {
                let subject = if context.block.is_empty() {
                    command.trim_start_matches("no ")
                } else {
                    &context.block
                };
                blocks.iter().any(|it| after(subject, it).is_some())
            };
            Self(self.0.iter().filter(is_selected).cloned().collect())
        };
        [
            ("bgpd", select(&["router bgp", "route-map"])),
            ("zebra", select(&["vrf", "interface", "route-map"])),
        ]
    }

    pub(super) fn push(&mut self, context: &Context, command: impl Into<String>) {
        self.0.push((context.clone(), command.into()));
    }

    pub(super) fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Does to `running` what FRR would do with the commands that start with `no`.
    pub(super) fn remove_from(&self, running: &mut RunningConfig) {
        for (context, command) in &self.0 {
            after(command, "no").into_iter().for_each(|words| running.remove(context, words));
        }
    }

    pub(super) fn remove_block(&mut self, context: &Context) {
        self.push(&Context::default(), format!("no {}", context.block));
    }

    /// Adds a line unless one starts with it. An operator's route-map thus stays on it.
    pub(super) fn ensure(&mut self, running: &RunningConfig, context: &Context, line: &str) {
        if running.arguments(context, line).is_none() {
            self.push(context, line);
        }
    }

    /// Adds a line, which takes the place of any like it.
    pub(super) fn set(&mut self, running: &RunningConfig, context: &Context, line: &str) {
        if !running.lines(context).any(|held| held == line) {
            self.push(context, line);
        }
    }

    /// Leaves exactly these `arguments` after `words`. The new ones come first, so that there is
    /// never none. An argument's first word says which one it is.
    pub(super) fn set_all(
        &mut self,
        running: &RunningConfig,
        context: &Context,
        words: &str,
        arguments: &[String],
    ) {
        for argument in arguments {
            self.set(running, context, &format!("{words} {argument}"));
        }
        let name = |argument: &str| argument.split(' ').next().map(str::to_owned);
        let expected: BTreeSet<_> = arguments.iter().map(|argument| name(argument)).collect();
        let held = running.lines(context).filter_map(|line| after(line, words));
        for stale in held.filter(|held| !expected.contains(&name(held))) {
            self.push(context, format!("no {words} {stale}"));
        }
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for block in self.0.chunk_by(|a, b| a.0.block == b.0.block) {
            let opening = &block[0].0.block;
            if opening.is_empty() {
                block.iter().try_for_each(|(_, command)| writeln!(f, "{command}"))?;
                continue;
            }
            writeln!(f, "{opening}")?;
            for section in block.chunk_by(|a, b| a.0 == b.0) {
                let mut commands = section.iter().map(|(_, command)| command);
                let Some(family) = &section[0].0.family else {
                    commands.try_for_each(|command| writeln!(f, " {command}"))?;
                    continue;
                };
                writeln!(f, " address-family {family}")?;
                commands.try_for_each(|command| writeln!(f, "  {command}"))?;
                writeln!(f, " exit-address-family")?;
            }
            writeln!(f, "exit")?;
        }
        Ok(())
    }
}
