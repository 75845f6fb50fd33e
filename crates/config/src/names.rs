//! Which option a section and key refer to, or were probably meant to.

use crate::{
    declaration::{DEFAULT, Declaration, Effect, Key},
    options,
    problem::quoted,
    syntax::Assignment,
};

#[derive(Clone, Copy)]
pub(crate) struct Match {
    pub option: &'static Declaration,
    /// The current or deprecated place that matched.
    pub location: Key,
    /// Whether oslo.config would have matched it too.
    pub exact: bool,
}

fn same_section(written: &str, section: &str) -> bool {
    written.trim().eq_ignore_ascii_case(section)
}

pub(crate) fn is_known_section(written: &str) -> bool {
    options::ALL.iter().any(|option| same_section(written, option.section))
}

/// The option that has this name today.
pub(crate) fn current(section: &str, key: &str) -> Option<&'static Declaration> {
    find(section, key)
        .filter(|found| found.location == found.option.key())
        .map(|found| found.option)
}

pub(crate) fn find(section: &str, key: &str) -> Option<Match> {
    options::ALL.iter().find_map(|option| {
        let mut places = std::iter::once(option.key()).chain(option.list_deprecated_keys());
        let location = places.find(|location| {
            key.eq_ignore_ascii_case(location.1) && same_section(section, location.0)
        })?;
        let exact_section = match location.0 {
            DEFAULT => section == DEFAULT,
            named => section.eq_ignore_ascii_case(named),
        };
        Some(Match { option, location, exact: exact_section && key == location.1 })
    })
}

/// A warning for an unknown key that looks like a slip, and not like another program's option.
pub(crate) fn suggest_option(assignment: &Assignment) -> Option<String> {
    let Assignment { section, key, .. } = *assignment;
    let read = || options::ALL.iter().filter(|option| option.effect == Effect::Read);
    let ours = is_known_section(section);
    // Other programs have a `driver` too. In their sections, only a value of ours is suspect.
    let misplaced = read().find(|option| {
        option.name.eq_ignore_ascii_case(key)
            && (ours || (option.check)(&assignment.value()).is_ok())
    });
    if let Some(option) = misplaced {
        return Some(format!(
            "{} is ignored in section {}; it belongs in [{}]",
            option.name,
            quoted(section),
            option.section
        ));
    }
    // `ovn_sb_connection tcp:HOST:PORT` splits at the colon, into a key that nobody reads.
    if let Some((word, _)) = key.split_once([' ', '\t'])
        && let Some(Match { option, .. }) = find(section, word)
    {
        return Some(format!(
            "this line is ignored, because the '=' is missing after {}",
            option.name
        ));
    }
    let (_, nearest) = read()
        .filter(|_| ours)
        .filter_map(|option| Some((near(key, option.name)?, option)))
        .min_by_key(|&(distance, _)| distance)?;
    Some(format!("unknown key {} is ignored; did you mean {nearest}?", quoted(key)))
}

/// The number of slips that turn `name` into `key`, if they are few.
fn near(key: &str, name: &str) -> Option<usize> {
    let allowed = if name.len() < 8 { 1 } else { 2 };
    if key.len().abs_diff(name.len()) > allowed + 2 {
        return None;
    }
    let key = key.to_lowercase().replace(['-', ' '], "_");
    Some(strsim::osa_distance(&key, &name.to_lowercase())).filter(|&distance| distance <= allowed)
}
