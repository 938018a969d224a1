//! What checkpoints and digests hold of tables whose layout in memory is their own affair.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Error;

#[derive(Serialize, Deserialize)]
pub(super) struct SavedTable {
    pub(super) name: String,
    /// Sorted, so that equal states give equal bytes.
    pub(super) entries: Vec<Vec<u8>>,
}

pub(super) fn bad(cause: impl ToString) -> Error {
    Error::Checkpoint(cause.to_string())
}

pub(super) fn misfit(table: &str) -> Error {
    bad(format!("table `{table}` does not fit"))
}

/// Takes the entries of a [stored form](crate::Schema::stored_as), in any order.
pub struct Saver<'a> {
    pub(super) visit: &'a mut dyn FnMut(usize, &[u8]),
    /// A buffer for one entry, or the first failure.
    pub(super) buffer: postcard::Result<Vec<u8>>,
}

impl Saver<'_> {
    /// Adds an entry to the table at `index` in the list of names.
    pub fn entry(&mut self, index: usize, key: &impl Serialize, value: &impl Serialize) {
        if let Ok(bytes) = &mut self.buffer {
            bytes.clear();
            self.buffer = postcard::to_extend(&(key, value), std::mem::take(bytes))
                .inspect(|bytes| (self.visit)(index, bytes));
        }
    }
}

/// What a checkpoint holds of a [stored form](crate::Schema::stored_as).
pub struct Saved<'a>(pub(super) &'a [SavedTable]);

impl Saved<'_> {
    /// The keys and values of the table at `index` in the list of names, in no set order.
    pub fn entries<K: DeserializeOwned, V: DeserializeOwned>(
        &self,
        index: usize,
    ) -> Result<Vec<(K, V)>, Error> {
        let table = &self.0[index];
        let decode = |entry: &Vec<u8>| match postcard::take_from_bytes(entry) {
            Ok((entry, [])) => Ok(entry),
            _ => Err(misfit(&table.name)),
        };
        table.entries.iter().map(decode).collect()
    }
}
