//! Names the tests, and runs one of them.

use std::env;

use anyhow::{Context, Error, Result, bail};
use lab::{Agent, Driver, Layout, log_tails};

/// The drivers that [`each_driver`] tests run with.
pub const DRIVERS: &[Driver] = &[Driver::Northbound, Driver::Southbound];

pub struct Test {
    pub path: &'static str,
    pub drivers: &'static [Driver],
    /// It is handed the agent under test, set to one of the drivers.
    pub run: fn(&Agent) -> Result<()>,
    pub in_ci: bool,
    pub layouts: &'static [Layout],
}

/// A test that runs once for each of the given drivers.
macro_rules! with_drivers {
    ($drivers:expr, $test:ident) => {
        $crate::harness::Test {
            path: concat!(module_path!(), "::", stringify!($test)),
            drivers: $drivers,
            run: $test,
            in_ci: true,
            layouts: &[lab::Layout::Classic],
        }
    };
}

/// A test of what every driver must do.
macro_rules! each_driver {
    ($test:ident) => {
        $crate::harness::with_drivers!($crate::harness::DRIVERS, $test)
    };
}

/// A test that runs once, with the Northbound driver.
macro_rules! once {
    ($test:ident) => {
        $crate::harness::with_drivers!(&[lab::Driver::Northbound], $test)
    };
}

pub(crate) use {each_driver, once, with_drivers};

impl Test {
    /// Leaves the test out of CI, for being slow.
    pub const fn thorough(self) -> Self {
        Self { in_ci: false, ..self }
    }

    /// For a test that holds in the compact layout too.
    pub const fn in_each_layout(self) -> Self {
        Self { layouts: &Layout::BOTH, ..self }
    }

    fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        self.layouts.iter().flat_map(move |&layout| {
            self.drivers.iter().map(move |&driver| Case { test: self, driver, layout })
        })
    }
}

struct Case<'a> {
    test: &'a Test,
    driver: Driver,
    layout: Layout,
}

impl Case<'_> {
    fn name(&self) -> String {
        let path = self.test.path.trim_start_matches("system_tests::");
        format!("{path}::{:?}::{}", self.driver, self.layout.name()).to_lowercase()
    }
}

fn tests<'a>(topics: &[&'a [Test]]) -> impl Iterator<Item = &'a Test> {
    topics.iter().copied().flatten()
}

/// CI has time for each test once. Its name selects the driver and the layout, so that adding a test
/// changes no other's.
fn select_ci_cases<'a>(
    topics: &[&'a [Test]],
    is_selected: impl Fn(&Case) -> bool,
) -> Vec<Case<'a>> {
    let select = |test: &'a Test| {
        let index: usize = test.path.bytes().map(usize::from).sum();
        let count = test.cases().filter(&is_selected).count();
        test.cases().filter(&is_selected).nth(index.checked_rem(count)?)
    };
    tests(topics).filter(|test| test.in_ci).filter_map(select).collect()
}

fn list(which: &str, layout: Option<Layout>, topics: &[&[Test]], on_old_stack: &[&[Test]]) {
    let expected = |case: &Case| layout.is_none_or(|layout| case.layout == layout);
    let cases = match which {
        "--list-all" => tests(topics).flat_map(Test::cases).filter(expected).collect(),
        // The old stack's FRR has no compact layout.
        "--list-old" => tests(on_old_stack)
            .flat_map(Test::cases)
            .filter(|case| case.driver != Driver::Northbound && case.layout == Layout::Classic)
            .collect(),
        _ => select_ci_cases(topics, expected),
    };
    cases.iter().for_each(|case| println!("{}", case.name()));
}

pub fn main(topics: &[&[Test]], on_old_stack: &[&[Test]]) -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let (name, agent) = match args.as_slice() {
        [which, layout @ ..] if which.starts_with("--list") => {
            let layout = layout.first().map(|it| it.parse()).transpose().map_err(Error::msg)?;
            list(which, layout, topics, on_old_stack);
            return Ok(());
        }
        [name] => (name, Agent::ours()),
        [name, flag] if flag == "--python" => (name, Agent::python()),
        _ => bail!("run these tests with: cargo xtask system"),
    };
    let mut cases = tests(topics).chain(tests(on_old_stack)).flat_map(Test::cases);
    let case = cases.find(|case| case.name() == *name);
    let Case { test, driver, layout } = case.with_context(|| format!("there is no test {name}"))?;
    // The default goes unsaid, so that the tests also hold it to be the default.
    let agent = if layout == agent.layout { agent } else { agent.layout(layout) };
    (test.run)(&agent.driver(driver)).inspect_err(|_| print!("{}", log_tails().unwrap_or_default()))
}
