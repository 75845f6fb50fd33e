//! The manual's examples, so that the lab runs what the reader sees.

use anyhow::{Context, Result};

/// The fenced block of a page whose first line is a comment that starts with these words.
pub fn example<'a>(page: &'a str, comment: &str) -> Result<&'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    let mut examples = blocks.filter_map(|block| Some(block.split_once('\n')?.1));
    let found = examples.find(|text| text.trim_start_matches(['#', '!', ' ']).starts_with(comment));
    found.with_context(|| format!("the manual has no example {comment:?}"))
}
