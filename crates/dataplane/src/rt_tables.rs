//! iproute2's names for routing tables. We only ever append.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use model::net::TableId;
use planner::{object::TableName, observed::Observed};

pub struct RtTables {
    /// Ours to append to.
    local: PathBuf,
    /// The distribution's, which iproute2 reads only while there is no local one.
    shipped: PathBuf,
}

impl Default for RtTables {
    fn default() -> Self {
        Self::under(Path::new("/"))
    }
}

/// The file that gets our lines.
pub fn rt_tables_path() -> PathBuf {
    RtTables::default().local
}

impl RtTables {
    fn under(root: &Path) -> Self {
        Self {
            local: root.join("etc/iproute2/rt_tables"),
            shipped: root.join("usr/share/iproute2/rt_tables"),
        }
    }

    pub fn observe(&self, observed: &mut Observed) -> io::Result<()> {
        let mut text = self.main_file()?;
        for directory in [&self.local, &self.shipped].map(|file| file.with_extension("d")) {
            let entries = if_present(fs::read_dir(&directory));
            let entries = entries.map_err(|error| explain(&directory, "read", &error))?;
            for entry in entries.into_iter().flatten() {
                let path = entry?.path();
                if path.extension().is_some_and(|extension| extension == "conf") {
                    text = format!("{text}\n{}", read(&path)?.unwrap_or_default());
                }
            }
        }
        for (table, name) in text.lines().filter_map(parse_line) {
            observed.tables_in_use.insert(table);
            observed.extend(name.parse().ok().map(|name| TableName { table, name }));
        }
        Ok(())
    }

    /// Writes in place, since a container may have this one file mounted.
    pub fn append(&self, line: &TableName) -> io::Result<()> {
        self.append_with(line, File::write_all)
            .map_err(|error| explain(&self.local, "write", &error))
    }

    /// Restores the file if `write` fails: a partial line would give the table another name.
    fn append_with(
        &self,
        line: &TableName,
        write: impl FnOnce(&mut File, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (exists, text) = (self.local.exists(), self.main_file()?);
        let inherited = if exists { "" } else { &text };
        let line = format!("{} {}\n", line.table, line.name);
        // A crash or an earlier release may have left the start of this line.
        let unterminated = text.rsplit('\n').next().unwrap_or_default();
        let addition = match line.strip_prefix(unterminated) {
            Some(remainder) => format!("{inherited}{remainder}"),
            None => format!("{inherited}\n{line}"),
        };
        self.local.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::options().create(true).append(true).open(&self.local)?;
        let length = file.metadata()?.len();
        write(&mut file, addition.as_bytes()).or_else(|error| {
            if exists { file.set_len(length) } else { fs::remove_file(&self.local) }.and(Err(error))
        })
    }

    fn main_file(&self) -> io::Result<String> {
        match read(&self.local)? {
            Some(text) => Ok(text),
            None => Ok(read(&self.shipped)?.unwrap_or_default()),
        }
    }
}

fn read(path: &Path) -> io::Result<Option<String>> {
    let bytes = if_present(fs::read(path)).map_err(|error| explain(path, "read", &error))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

fn explain(path: &Path, verb: &str, error: &io::Error) -> io::Error {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            format!("; let the agent's user {verb} it")
        }
        _ => String::new(),
    };
    io::Error::new(error.kind(), format!("{}: {error}{remedy}", path.display()))
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn parse_line(line: &str) -> Option<(TableId, &str)> {
    let mut words = line.split_whitespace();
    let (id, name) = (words.next()?, words.next()?);
    let id = match id.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => id.parse(),
    };
    Some((TableId(id.ok()?), name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_files(files: &[(&str, &str)]) -> (tempfile::TempDir, RtTables) {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let tables = RtTables::under(root.path());
        (root, tables)
    }

    fn after_append(files: &[(&str, &str)]) -> String {
        let (_root, tables) = with_files(files);
        tables.append(&TableName { table: TableId(1), name: "br-ex".parse().unwrap() }).unwrap();
        fs::read_to_string(&tables.local).unwrap()
    }

    #[test]
    fn hexadecimal_ids_and_drop_in_files_count_as_in_use() {
        let (_root, tables) = with_files(&[
            ("etc/iproute2/rt_tables", "# 1 no\r\n0x10\tstorage # ours\r\n 7 odd/name\n"),
            ("etc/iproute2/rt_tables.d/a.conf", "2 a"),
            ("etc/iproute2/rt_tables.d/README", "3 b\n"),
        ]);
        let mut observed = Observed::default();
        tables.observe(&mut observed).unwrap();
        assert_eq!(observed.tables_in_use, [2, 7, 16].map(TableId).into());
    }

    #[test]
    fn a_last_line_without_its_newline_stays_a_line() {
        assert_eq!(after_append(&[("etc/iproute2/rt_tables", "9 a")]), "9 a\n1 br-ex\n");
    }

    #[test]
    fn a_partial_line_of_the_same_table_is_completed() {
        for length in 1..="1 br-ex".len() {
            let text = format!("9 a\n{}", &"1 br-ex"[..length]);
            assert_eq!(after_append(&[("etc/iproute2/rt_tables", &text)]), "9 a\n1 br-ex\n");
        }
    }

    #[test]
    fn a_failed_write_leaves_the_files_as_they_were() {
        let line = TableName { table: TableId(1), name: "br-ex".parse().unwrap() };
        let fill_disk = |file: &mut File, bytes: &[u8]| {
            file.write_all(&bytes[..bytes.len() - 2]).and(Err(io::ErrorKind::StorageFull.into()))
        };
        for (path, expected) in [("etc", Some("9 a\n")), ("usr/share", None)] {
            let (_root, tables) = with_files(&[(&format!("{path}/iproute2/rt_tables"), "9 a\n")]);
            let error = tables.append_with(&line, fill_disk).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
            assert_eq!(read(&tables.local).unwrap().as_deref(), expected);
        }
    }

    #[test]
    fn a_new_file_starts_from_the_distributions() {
        let shipped = [("usr/share/iproute2/rt_tables", "254\tmain\n")];
        assert_eq!(after_append(&shipped), "254\tmain\n1 br-ex\n");
        assert_eq!(after_append(&[]), "1 br-ex\n");
    }
}
