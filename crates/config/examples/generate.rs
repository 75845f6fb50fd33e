//! Rewrites the option reference and the sample file.

use std::{fs, io, path::Path};

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for (path, content) in config::manual::files() {
        fs::write(root.join(path), content)?;
        println!("wrote {path}");
    }
    Ok(())
}
