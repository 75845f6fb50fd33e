//! The daemon, and what it shows of itself.

pub mod cli;
pub mod commands;
pub mod control;
pub mod daemon;
mod health;
pub mod logging;
pub mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the process, so poison needs no handling.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
