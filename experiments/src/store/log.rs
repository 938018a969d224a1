//! `runs.jsonl`, the record from which every other file is made, and `runs.csv` beside it.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::{LOG, MANIFEST, Manifest, RUNS, table, write_atomically};
use crate::error::{At, Error, Result};
use crate::row::Row;

/// An experiment's rows, open for more. It locks out other runs until it is dropped.
pub struct Log {
    folder: PathBuf,
    file: File,
    columns: IndexSet<String>,
    pub rows: Vec<Row>,
}

impl Log {
    /// Makes the folder if need be, and writes `manifest` there.
    pub fn open(folder: &Path, manifest: &Manifest) -> Result<Self> {
        fs::create_dir_all(folder).at(folder)?;
        let path = folder.join(LOG);
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)
            .at(&path)?;
        lock(&file, folder)?;
        let (rows, whole_length) = read(folder)?;
        file.set_len(whole_length).at(&path)?;
        write_atomically(
            &folder.join(MANIFEST),
            serde_json::to_string_pretty(manifest).at(folder)? + "\n",
        )?;
        Ok(Self {
            folder: folder.to_owned(),
            file,
            columns: IndexSet::new(),
            rows,
        })
    }

    /// Makes `rows`, which include those stored, the whole log.
    pub fn replace(self, rows: &[Row]) -> Result<()> {
        let path = self.folder.join(LOG);
        let lines = rows
            .iter()
            .map(|row| serde_json::to_string(row).map(|line| line + "\n"));
        write_atomically(&path, lines.collect::<Result<String, _>>().at(&path)?)
    }

    pub fn append(&mut self, row: Row) -> Result<()> {
        let (log, runs) = (self.folder.join(LOG), self.folder.join(RUNS));
        let line = serde_json::to_string(&row).at(&log)? + "\n";
        self.file.write_all(line.as_bytes()).at(&log)?;
        let flat = row.flat();
        self.rows.push(row);
        if flat.names().all(|name| self.columns.contains(name)) {
            let line =
                table::encode([table::cells(&flat, self.columns.iter().map(String::as_str))]);
            return File::options()
                .append(true)
                .open(&runs)
                .and_then(|mut file| file.write_all(&line))
                .at(&runs);
        }
        let lines: Vec<_> = self.rows.iter().map(Row::flat).collect();
        self.columns = lines
            .iter()
            .flat_map(|line| line.names().map(str::to_owned))
            .collect();
        write_atomically(&runs, table::csv(&lines))
    }
}

fn lock(file: &File, folder: &Path) -> Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::input(
            folder.display(),
            "another run is writing here; give each its own --out",
        )),
        // Some cluster file systems have no locks, and must still be usable.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}

/// Refuses a folder that a run is writing to.
pub fn check_idle(folder: &Path) -> Result<()> {
    File::open(folder.join(LOG)).map_or(Ok(()), |file| lock(&file, folder))
}

/// The whole rows, and the bytes that they take. An interruption may have torn the last line.
pub fn read(folder: &Path) -> Result<(Vec<Row>, u64)> {
    let path = folder.join(LOG);
    let bytes = fs::read(&path).at(&path)?;
    let whole = &bytes[..bytes
        .iter()
        .rposition(|&byte| byte == b'\n')
        .map_or(0, |last| last + 1)];
    let rows = serde_json::Deserializer::from_slice(whole)
        .into_iter()
        .collect::<Result<_, _>>()
        .at(&path)?;
    Ok((rows, whole.len() as u64))
}
