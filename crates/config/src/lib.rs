//! The agent's options, read as oslo.config reads them.
//!
//! Text travels one way: `sources` finds the files, `syntax` splits each into assignments, `layers`
//! picks the one that counts for each option, `substitute` expands `$name`, `values` gives the
//! result a type, and `rules` judges the options together. `options` declares them all.

mod args;
mod config;
mod declaration;
mod feature;
mod layers;
pub mod manual;
mod names;
mod options;
mod problem;
pub mod reload;
mod rules;
mod sources;
mod substitute;
mod syntax;
mod types;
mod values;

pub use args::Args;
pub use config::{Config, Database, Logging};
pub use feature::{DriverKind, Method};
pub use problem::{Errors, Location, Problem};
pub use sources::Environment;
pub use types::Facility;

use problem::Diagnostics;
use values::Values;

#[derive(Clone, Debug)]
pub struct Loaded {
    pub config: Config,
    /// To be logged once logging is set up.
    pub warnings: Vec<Problem>,
    files: layers::FileSummaries,
}

/// Reads and validates every source of options.
pub fn load(args: &Args, environment: &Environment) -> Result<Loaded, Errors> {
    let mut diagnostics = Diagnostics::default();
    let (assigned, files) = layers::merge(args, environment, &mut diagnostics);
    let values = Values::check(assigned, &mut diagnostics);
    rules::check(&values, &mut diagnostics);
    let warnings = diagnostics.finish()?;
    let config = Config::new(&values, &environment.program)?;
    Ok(Loaded { config, warnings, files })
}
