//! What checkpoints and digests hold of tables whose layout in memory is their own affair.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::checkpoint::{SavedTable, misfit};
use super::{Schema, State};
use crate::access::Loader;
use crate::error::Error;

#[derive(Clone)]
pub(super) struct StoredForm {
    /// The tables in memory.
    pub(super) tables: Range<usize>,
    /// The names of the tables that are stored in their place.
    pub(super) names: Vec<Arc<str>>,
    pub(super) save: Arc<Save>,
    pub(super) restore: Arc<Restore>,
}

type Save = dyn Fn(&State, &mut Saver<'_>) + Send + Sync;
type Restore = dyn Fn(&Saved<'_>, &mut Loader<'_>) -> Result<(), Error> + Send + Sync;

/// Takes the entries of a [stored form](Schema::stored_as), in any order.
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

/// What a checkpoint holds of a [stored form](Schema::stored_as).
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

impl Schema {
    /// Declares tables that checkpoints and digests see as other tables, with the given names.
    /// `save` lists those tables' entries, and `restore` fills the real ones from them.
    ///
    /// So an operator can change how it keeps its state and still open its older checkpoints, and
    /// equal contents have one digest however they are laid out.
    ///
    /// ```
    /// use inorder_stm::{Map, Schema};
    ///
    /// let mut before = Schema::new();
    /// let ages: Map<u32, u64> = before.map("ages");
    /// before.load(move |cx| ages.put(cx, &7, 36));
    /// let checkpoint = before.state().checkpoint()?;
    ///
    /// let mut schema = Schema::new();
    /// let ages: Map<u32, u8> = schema.stored_as(
    ///     &["ages"],
    ///     |schema| schema.map("ages"),
    ///     |ages, state, saver| ages.for_each(state, |id, &age| saver.entry(0, id, &u64::from(age))),
    ///     |ages, saved, cx| {
    ///         for (id, age) in saved.entries::<u32, u64>(0)? {
    ///             ages.put(cx, &id, age as u8);
    ///         }
    ///         Ok(())
    ///     },
    /// );
    /// let state = schema.restore(&checkpoint)?;
    /// assert_eq!(ages.peek(&state, &7).as_deref(), Some(&36));
    /// assert_eq!(state.checkpoint()?, checkpoint);
    /// # Ok::<(), inorder_stm::Error>(())
    /// ```
    pub fn stored_as<T: Clone + Send + Sync + 'static>(
        &mut self,
        names: &[&str],
        declare: impl FnOnce(&mut Self) -> T,
        save: fn(&T, &State, &mut Saver<'_>),
        restore: fn(&T, &Saved<'_>, &mut Loader<'_>) -> Result<(), Error>,
    ) -> T {
        let first_table = self.tables.len();
        let first_form = self.forms.len();
        let handles = declare(self);
        let [saving, restoring] = [handles.clone(), handles.clone()];
        // This form speaks for all that it encloses.
        self.forms.truncate(first_form);
        self.forms.push(StoredForm {
            tables: first_table..self.tables.len(),
            names: names.iter().map(|&name| name.into()).collect(),
            save: Arc::new(move |state, saver| save(&saving, state, saver)),
            restore: Arc::new(move |saved, cx| restore(&restoring, saved, cx)),
        });
        handles
    }

    /// Drops every stored form, so that a checkpoint brings back the layout in memory too.
    pub(crate) fn store_tables_as_they_are(&mut self) {
        self.forms.clear();
    }

    /// What is stored, in order.
    pub(super) fn stored(&self) -> Vec<Stored<'_>> {
        let mut stored = Vec::new();
        let mut next = 0;
        for form in &self.forms {
            stored.extend((next..form.tables.start).map(Stored::Table));
            stored.push(Stored::Form(form));
            next = form.tables.end;
        }
        stored.extend((next..self.tables.len()).map(Stored::Table));
        stored
    }

    pub(super) fn stored_names(&self) -> impl Iterator<Item = &str> {
        let names = self.stored().into_iter().flat_map(|stored| match stored {
            Stored::Table(table) => std::slice::from_ref(&self.tables[table].0),
            Stored::Form(form) => &form.names,
        });
        names.map(|name| &**name)
    }
}

pub(super) enum Stored<'a> {
    /// The table of this number, as it is.
    Table(usize),
    Form(&'a StoredForm),
}

impl Stored<'_> {
    /// How many tables a checkpoint has for it.
    pub(super) fn tables(&self) -> usize {
        match self {
            Self::Table(_) => 1,
            Self::Form(form) => form.names.len(),
        }
    }
}
