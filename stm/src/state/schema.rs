use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::store::AnyStore;
use super::stored_form::{Saved, Saver};
use super::{Contents, State, Table, Tagged};
use crate::error::Error;
use crate::hints::Hints;
use crate::sync::AtomicU64;

/// Declares an operator's tables, and makes fresh states of them.
///
/// A table's handle works only on states of the schema that it came from.
///
/// ```
/// use inorder_stm::{Array, Map, Schema};
///
/// let mut schema = Schema::new();
/// let balances: Array<u64> = schema.array("balances", 1000, 50);
/// let names: Map<String, Vec<u32>> = schema.map("names");
/// let state = schema.state();
/// assert_eq!(*balances.peek(&state, 7), 50);
/// assert!(names.peek(&state, &"ada".to_owned()).is_none());
/// ```
#[derive(Clone, Default)]
pub struct Schema {
    tables: Vec<(Arc<str>, Recipe)>,
    pub(crate) words: usize,
    pub(crate) loads: Vec<Load>,
    forms: Vec<StoredForm>,
    /// The most tables that it or a clone has. Handles share it, to give an owner's hints.
    pub(crate) declared: Arc<AtomicU32>,
    /// The numbers of the tables that are hinted by lane, in order.
    laned: Vec<u32>,
    /// The stored tables that a checkpoint may lack.
    pub(super) added_later: Vec<String>,
}

/// It also gets the count of random numbers that earlier loads have drawn.
type Load = Arc<dyn Fn(&mut State, &mut u64) + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Recipe {
    Words { len: usize, initial: u64 },
    Store(Arc<dyn Fn() -> Box<dyn AnyStore> + Send + Sync>),
}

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
type Restore = dyn Fn(&Saved<'_>, &mut State) -> Result<(), Error> + Send + Sync;

impl Schema {
    /// A schema with no tables.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many tables are declared. They are numbered from 0 in the order of declaration.
    pub fn table_count(&self) -> usize {
        self.tables.len()
    }

    pub(crate) fn declare(&mut self, name: &str, recipe: Recipe) -> u32 {
        self.tables.push((name.into(), recipe));
        (self.declared).fetch_max(self.tables.len() as u32, Ordering::Relaxed);
        self.tables.len() as u32 - 1
    }

    /// Declares tables that older checkpoints lack. Restored from one of those, they are empty.
    pub fn added_later<T>(&mut self, declare: impl FnOnce(&mut Self) -> T) -> T {
        let first = self.stored_names().count();
        let handles = declare(self);
        let names = Vec::from_iter(self.stored_names().skip(first).map(str::to_owned));
        self.added_later.extend(names);
        handles
    }

    /// Declares tables whose keys share a few hundred locations for hints, their *lanes*. An event
    /// that may touch any of their keys can then say so, with [`Hints::write_all_lanes`]. Other
    /// hints on them must go through [`Schema::fold_into_lanes`].
    pub fn in_lanes<T>(&mut self, declare: impl FnOnce(&mut Self) -> T) -> T {
        let (first, known) = (self.tables.len() as u32, self.laned.len());
        let handles = declare(self);
        self.laned.truncate(known);
        self.laned.extend(first..self.tables.len() as u32);
        handles
    }

    /// Turns each hint on a table that is [in lanes](Schema::in_lanes) into one on its lane.
    pub fn fold_into_lanes(&self, hints: &mut Hints) {
        for location in hints.locations() {
            if self.laned.binary_search(&location.table).is_ok() {
                *location = location.lane();
            }
        }
    }

    /// A state with every table as declared and [loaded](Schema::load).
    pub fn state(&self) -> State {
        let (mut state, mut drawn) = (self.unloaded_state(), 0);
        (self.loads.iter()).for_each(|load| load(&mut state, &mut drawn));
        state
    }

    pub(super) fn unloaded_state(&self) -> State {
        let mut words = Vec::with_capacity(self.words);
        let tables = (0..)
            .zip(&self.tables)
            .map(|(table, (name, recipe))| Table {
                name: Arc::clone(name),
                is_laned: self.laned.binary_search(&table).is_ok(),
                contents: match *recipe {
                    Recipe::Words { len, initial } => {
                        words.extend((0..len).map(|_| AtomicU64::new(initial)));
                        Contents::Words(words.len() - len..words.len())
                    }
                    Recipe::Store(ref make) => Contents::Store(Tagged::new(make())),
                },
            });
        State {
            runners: 0,
            tables: tables.collect(),
            words: words.into(),
            schema: self.clone(),
        }
    }
}

/// Stored forms.
impl Schema {
    /// How many tables and forms there are so far, for [`Schema::add_form`].
    pub(crate) fn mark(&self) -> (usize, usize) {
        (self.tables.len(), self.forms.len())
    }

    /// Has the tables since a mark stored under `names`. It speaks for any form among them.
    pub(crate) fn add_form(
        &mut self,
        (first_table, first_form): (usize, usize),
        names: &[&str],
        (save, restore): (Arc<Save>, Arc<Restore>),
    ) {
        self.forms.truncate(first_form);
        self.forms.push(StoredForm {
            tables: first_table..self.tables.len(),
            names: names.iter().map(|&name| name.into()).collect(),
            save,
            restore,
        });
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
