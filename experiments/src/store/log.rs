//! `runs.jsonl`, the record from which every other file is made, and `runs.csv` beside it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indexmap::IndexSet;

use super::{LOG, MANIFEST, Manifest, RUNS, make_folder, table, write_atomically};
use crate::error::{At, Result};
use crate::row::{BUILD, Row};

/// A row is synced with the first that comes this long after the last sync, or at the end.
const SYNC_PERIOD: Duration = Duration::from_secs(1);

/// An experiment's rows, open for more. Its owner holds the [`Folder`](super::Folder).
pub struct RowWriter {
    folder: PathBuf,
    file: File,
    synced: Instant,
    columns: IndexSet<String>,
    rows: Vec<Row>,
}

impl RowWriter {
    /// Makes `manifest` and `rows` the record in `folder`, and makes that if need be.
    pub(super) fn write(folder: &Path, manifest: &Manifest, rows: Vec<Row>) -> Result<Self> {
        make_folder(folder)?;
        let path = folder.join(LOG);
        let open = || {
            File::options()
                .append(true)
                .create(true)
                .open(&path)
                .at(&path)
        };
        let write_manifest = || {
            let text = serde_json::to_string_pretty(manifest).at(folder)? + "\n";
            write_atomically(&folder.join(MANIFEST), text)
        };
        let file = open()?;
        // Rows need some manifest. But where one exists the rows go first, since those that
        // name no build would pass for the new manifest's.
        if !folder.join(MANIFEST).exists() {
            write_manifest()?;
        }
        let (stored, whole_length) = read(folder, manifest)?;
        if stored == rows {
            // Windows cuts no file that is open for appending.
            let cut = File::options().write(true).open(&path);
            cut.and_then(|file| file.set_len(whole_length)).at(&path)?;
        } else {
            let lines = rows
                .iter()
                .map(|row| serde_json::to_string(row).map(|line| line + "\n"));
            write_atomically(&path, lines.collect::<Result<String, _>>().at(&path)?)?;
        }
        drop(file);
        write_manifest()?;
        Ok(Self {
            folder: folder.to_owned(),
            file: open()?,
            synced: Instant::now(),
            columns: IndexSet::new(),
            rows,
        })
    }

    pub fn append(&mut self, row: Row) -> Result<()> {
        let (log, runs) = (self.folder.join(LOG), self.folder.join(RUNS));
        let line = serde_json::to_string(&row).at(&log)? + "\n";
        self.file.write_all(line.as_bytes()).at(&log)?;
        if self.synced.elapsed() >= SYNC_PERIOD {
            self.file.sync_data().at(&log)?;
            self.synced = Instant::now();
        }
        let flat = row.flat();
        self.rows.push(row);
        if !flat.names().all(|name| self.columns.contains(name)) {
            return self.write_table();
        }
        let line = table::encode([table::cells(&flat, self.columns.iter().map(String::as_str))]);
        (File::options().append(true).open(&runs))
            .and_then(|mut file| file.write_all(&line))
            .at(&runs)
    }

    pub(super) fn write_table(&mut self) -> Result<()> {
        let lines: Vec<_> = self.rows.iter().map(Row::flat).collect();
        self.columns = (lines.iter())
            .flat_map(|line| line.names().map(str::to_owned))
            .collect();
        write_atomically(&self.folder.join(RUNS), table::csv(&lines))
    }

    /// Syncs the log, and gives all its rows.
    pub fn close(self) -> Result<Vec<Row>> {
        self.file.sync_data().at(&self.folder.join(LOG))?;
        Ok(self.rows)
    }
}

/// The whole rows, and the bytes that they take. An interruption may have torn the last line.
/// A row that names no build is of the manifest's.
pub fn read(folder: &Path, manifest: &Manifest) -> Result<(Vec<Row>, u64)> {
    let path = folder.join(LOG);
    let bytes = fs::read(&path).at(&path)?;
    let whole = bytes
        .iter()
        .rposition(|&byte| byte == b'\n')
        .map_or(0, |last| last + 1);
    let mut rows: Vec<Row> = serde_json::Deserializer::from_slice(&bytes[..whole])
        .into_iter()
        .collect::<Result<_, _>>()
        .at(&path)?;
    for row in rows
        .iter_mut()
        .filter(|row| row.outcome.fields.get(BUILD).is_none())
    {
        row.outcome
            .fields
            .set(BUILD, manifest.provenance.build.id.as_str());
    }
    Ok((rows, whole as u64))
}
