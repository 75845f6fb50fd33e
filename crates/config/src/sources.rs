//! Which files are read, in which order, and the process state that decides it.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    args::Source,
    problem::{Diagnostics, Location, Problem},
};

const PROJECT: &str = "bgp-agent";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DIRECTORY_FILES: usize = 256;

/// What, apart from the command line and the files, decides the configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub home: Option<PathBuf>,
    /// The system's configuration directory, `/etc`.
    pub etc: PathBuf,
    /// Names default files and the log file.
    pub program: String,
}

impl Environment {
    pub fn current() -> Self {
        let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
        let invoked = PathBuf::from(env::args_os().next().unwrap_or_default());
        Self {
            variables: env::vars_os().map(|(name, value)| (text(&name), text(&value))).collect(),
            home: env::home_dir(),
            etc: "/etc".into(),
            program: invoked.file_name().map_or_else(|| "ovn-bgp-agent".into(), text),
        }
    }

    fn search_directories(&self) -> Vec<PathBuf> {
        let home =
            self.home.iter().flat_map(|home| [home.join(format!(".{PROJECT}")), home.clone()]);
        let snaps = ["SNAP_COMMON", "SNAP"]
            .into_iter()
            .filter_map(|name| self.variables.get(name).filter(|root| !root.is_empty()))
            .map(|root| Path::new(root).join("etc").join(PROJECT));
        home.chain([self.etc.join(PROJECT), self.etc.clone()]).chain(snaps).collect()
    }

    /// The first match for the project's name, then the first for the program's.
    fn search(&self, extension: &str) -> Vec<PathBuf> {
        let directories = self.search_directories();
        let first = |stem| {
            let name = format!("{stem}.{extension}");
            directories.iter().map(|directory| directory.join(&name)).find(|path| path.exists())
        };
        [PROJECT, &self.program].into_iter().filter_map(first).collect()
    }

    fn expand_home(&self, path: &Path) -> PathBuf {
        match (&self.home, path.strip_prefix("~")) {
            (Some(home), Ok(rest)) => home.join(rest),
            _ => path.into(),
        }
    }
}

/// The files to read. A later one overrides an earlier one.
pub(crate) fn files(
    named: &[Source],
    environment: &Environment,
    diagnostics: &mut Diagnostics,
) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    if !named.iter().any(|source| matches!(source, Source::File(_))) {
        sources.extend(environment.search("conf").into_iter().map(Source::File));
    }
    if !named.iter().any(|source| matches!(source, Source::Directory(_))) {
        sources.extend(environment.search("conf.d").into_iter().map(Source::Directory));
    }
    let mut files = Vec::new();
    for source in sources.iter().chain(named) {
        let (Source::File(path) | Source::Directory(path)) = source;
        let path = environment.expand_home(path);
        if matches!(source, Source::File(_)) || path.is_file() {
            files.push(path);
            continue;
        }
        match list(&path) {
            Ok(listed) => files.extend(listed),
            Err(error) => diagnostics.error(unreadable(&path, "directory", &error)),
        }
    }
    files
}

fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.as_encoded_bytes();
        if name.ends_with(b".conf") && !name.starts_with(b".") {
            files.push(entry.path());
        }
        if files.len() > MAX_DIRECTORY_FILES {
            return Err(io::Error::other(format!(
                "it has more than {MAX_DIRECTORY_FILES} *.conf files"
            )));
        }
    }
    files.sort();
    Ok(files)
}

pub(crate) fn read(path: &Path) -> Result<String, Problem> {
    read_text(path).map_err(|error| unreadable(path, "file", &error))
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    let size = File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if size as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    if bytes.contains(&0) {
        return Err(io::Error::other("it holds NUL bytes, as UTF-16 does; save it as UTF-8"));
    }
    // Another encoding does no harm in a comment. In a value it is refused later.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn unreadable(path: &Path, what: &str, error: &io::Error) -> Problem {
    let denied = error.kind() == io::ErrorKind::PermissionDenied;
    let remedy = if denied { "; let the agent's user read it" } else { "" };
    Problem::new(
        &Location::Path(path.into()),
        format!("cannot read this config {what}: {error}{remedy}"),
    )
}
