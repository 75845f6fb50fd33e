//! The effective value of each option, checked against its type.

use crate::{
    declaration::{Declaration, Effect, Typed},
    feature::Feature,
    layers::{Assigned, Text},
    options,
    problem::{Diagnostics, Location, Problem, quoted},
    substitute::Expander,
    syntax::has_trailing_comment,
    types::Value,
};

const NO_TRAILING_COMMENTS: &str = "a comment needs a line of its own";

/// The options that were set, after substitution.
pub(crate) struct Values(Assigned);

impl Values {
    /// Reports every bad value. A tolerated one is dropped, which leaves the default.
    pub fn check(assigned: Assigned, diagnostics: &mut Diagnostics) -> Self {
        let mut values = Self(assigned.clone());
        let mut expander = Expander::new(&assigned);
        let mut refused = Vec::new();
        for option in options::ALL.iter().filter(|option| option.effect == Effect::Read) {
            let Some(Text { text, origin }) = values.0.get_mut(&option.key()) else {
                continue;
            };
            let checked = expander.value(option).and_then(|expanded| {
                *text = expanded;
                (option.check)(text)
            });
            match checked {
                Err(cause) => refused.push((option, bad_value(option, text, origin, &cause))),
                Ok(()) if has_trailing_comment(text) => {
                    let cause = format!(
                        "all of {} is the value of {option}; {NO_TRAILING_COMMENTS}",
                        quoted(text)
                    );
                    diagnostics.warn(Problem::new(origin, cause));
                }
                Ok(()) => {}
            }
        }
        for (option, mut problem) in refused {
            if option.tolerant && !option.read_by.iter().any(|&feature| values.uses(feature)) {
                values.0.remove(&option.key());
                problem.cause += "; the value is ignored";
                diagnostics.warn(problem);
            } else {
                diagnostics.error(problem);
            }
        }
        values
    }

    pub fn get<T: Value>(&self, option: &Typed<T>) -> Result<T, Problem> {
        let option = &option.0;
        let text = self.text(option).or(option.default).unwrap_or_default();
        T::parse(text).map_err(|cause| bad_value(option, text, self.origin(option), &cause))
    }

    /// For an option without a default, whose type has no empty value.
    pub fn get_if_set<T: Value>(&self, option: &Typed<T>) -> Result<Option<T>, Problem> {
        self.text(&option.0).map(|_| self.get(option)).transpose()
    }

    pub fn text(&self, option: &Declaration) -> Option<&str> {
        self.0.get(&option.key()).map(|set| set.text.as_str())
    }

    pub fn origin(&self, option: &Declaration) -> &Location {
        self.0.get(&option.key()).map_or(&Location::Default, |set| &set.origin)
    }

    fn uses(&self, feature: Feature) -> bool {
        match feature {
            Feature::Driver(driver) => self.get(&options::DRIVER) == Ok(driver),
            Feature::Method(method) => self.get(&options::METHOD) == Ok(method),
        }
    }
}

fn bad_value(option: &Declaration, text: &str, origin: &Location, cause: &str) -> Problem {
    let mut message = format!("{option} = {}: {cause}", quoted(text));
    if has_trailing_comment(text) {
        message = format!("{message}; {NO_TRAILING_COMMENTS}");
    } else if text.contains('\n') {
        message += "; an indented line continues the value above it";
    }
    Problem::new(origin, message)
}
