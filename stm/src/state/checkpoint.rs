//! A state's digest and its serialised form.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Contents, Schema, State, Table, Tokens};
use crate::error::Error;
use crate::sync::Ordering;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct SavedTable {
    name: String,
    /// Sorted, so that equal states give equal bytes.
    entries: Vec<Vec<u8>>,
}

fn bad(cause: impl ToString) -> Error {
    Error::Checkpoint(cause.to_string())
}

impl State {
    fn save(&self, table: &Table, visit: &mut dyn FnMut(&[u8])) -> postcard::Result<()> {
        match &table.contents {
            Contents::Store(store) => store.save(visit),
            Contents::Words(cells) => {
                let mut buffer = [0; 20];
                for (index, word) in self.words[cells.clone()].iter().enumerate() {
                    let entry = (index, word.load(Ordering::Relaxed));
                    visit(postcard::to_slice(&entry, &mut buffer)?);
                }
                Ok(())
            }
        }
    }

    /// A hash of all contents: equal for equal states, on every platform and in any order of
    /// insertion.
    ///
    /// # Panics
    /// If a key or value fails to serialise.
    pub fn digest(&self) -> u64 {
        let mut digest = 0u64;
        for (seed, table) in (0..).zip(&self.tables) {
            let mut add = |entry: &[u8]| {
                digest = digest.wrapping_add(xxh3_64_with_seed(entry, seed));
            };
            if let Err(error) = self.save(table, &mut add) {
                panic!("table `{}` cannot be serialised: {error}", table.name);
            }
        }
        digest
    }

    /// All contents as bytes, for [`Schema::restore`].
    pub fn checkpoint(&self) -> Result<Vec<u8>, Error> {
        let mut tables = Vec::new();
        for table in &self.tables {
            let mut entries = Vec::new();
            (self.save(table, &mut |entry| entries.push(entry.to_vec()))).map_err(bad)?;
            entries.sort_unstable();
            let name = table.name.to_string();
            tables.push(SavedTable { name, entries });
        }
        postcard::to_stdvec(&(FORMAT_VERSION, tables)).map_err(bad)
    }
}

impl Schema {
    /// The state that [`State::checkpoint`] saved.
    pub fn restore(&self, checkpoint: &[u8]) -> Result<State, Error> {
        let (version, rest) = postcard::take_from_bytes::<u32>(checkpoint).map_err(bad)?;
        if version != FORMAT_VERSION {
            return Err(bad(format!("its format version {version} is unknown")));
        }
        let saved: Vec<SavedTable> = postcard::from_bytes(rest).map_err(bad)?;
        let mut state = self.unloaded_state();
        let names = state.tables.iter().map(|table| &*table.name);
        if !names.eq(saved.iter().map(|table| &*table.name)) {
            return Err(bad("its tables are not this schema's"));
        }
        let mut tokens = Tokens::default();
        for (table, saved) in state.tables.iter_mut().zip(saved) {
            let fits = |entry: &Vec<u8>| match &mut table.contents {
                Contents::Store(store) => store.restore(entry, &mut tokens),
                Contents::Words(cells) => postcard::from_bytes::<(usize, u64)>(entry)
                    .ok()
                    .filter(|_| cells.len() == saved.entries.len())
                    .and_then(|(index, bits)| Some((state.words[cells.clone()].get(index)?, bits)))
                    .map(|(word, bits)| word.store(bits, Ordering::Relaxed))
                    .is_some(),
            };
            if !saved.entries.iter().all(fits) {
                return Err(bad(format!("table `{}` does not fit", saved.name)));
            }
        }
        Ok(state)
    }
}
