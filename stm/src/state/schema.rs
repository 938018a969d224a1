use std::sync::Arc;

use super::part::{Cell, SHARDS, Shard};
use super::store::{AnyStore, Store};
use super::stored_form::StoredForm;
use super::value::{Ref, Stamped, StateKey, StateValue, is_word, to_word};
use super::{Array, Contents, Locate, Map, State, Table, Tagged, hash_key};
use crate::access::Loader;
use crate::hints::Location;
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
    pub(super) tables: Vec<(Arc<str>, Recipe)>,
    words: usize,
    loads: Vec<Load>,
    pub(super) forms: Vec<StoredForm>,
}

type Load = Arc<dyn Fn(&mut Loader<'_>) + Send + Sync>;

#[derive(Clone)]
pub(super) enum Recipe {
    Words { len: usize, initial: u64 },
    Store(Arc<dyn Fn() -> Box<dyn AnyStore> + Send + Sync>),
}

impl Schema {
    /// A schema with no tables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a dense table of `len` cells, each holding `initial`.
    ///
    /// # Panics
    /// If the schema's arrays of numbers would exceed 2³² − 1 cells in all.
    pub fn array<V: StateValue>(&mut self, name: &str, len: usize, initial: V) -> Array<V> {
        let first_word = self.words as u32;
        let initial = Ref::new(initial);
        let table = if is_word::<V>() {
            self.words = self.words.saturating_add(len);
            assert!(self.words < u32::MAX as usize, "too many array cells");
            let initial = to_word(&*initial);
            self.declare(name, Recipe::Words { len, initial })
        } else {
            // Writes draw tokens far above 1.
            let value = initial.clone();
            let cell = Stamped { token: 1, value };
            let make = move || Box::new(Store::new(len, None, || Cell(cell.clone()))) as _;
            self.declare(name, Recipe::Store(Arc::new(make)))
        };
        Array::new(table, first_word, len, initial)
    }

    /// Declares a keyed table, empty at first.
    pub fn map<K: StateKey, V: StateValue>(&mut self, name: &str) -> Map<K, V> {
        self.located_map(name, None)
    }

    /// Declares a map whose keys are hinted where `locate` says.
    pub(crate) fn located_map<K: StateKey, V: StateValue>(
        &mut self,
        name: &str,
        locate: Option<Locate<K>>,
    ) -> Map<K, V> {
        let make = move || Box::new(Store::new(SHARDS, locate, Shard::<K, V>::default)) as _;
        Map::new(self.declare(name, Recipe::Store(Arc::new(make))), locate)
    }

    /// Declares a table keyed by pairs, where a hint on one pair covers all with the same first
    /// half. An event can then hint keys that depend on the state, such as a symbol's orders.
    pub fn grouped_map<G: StateKey, K: StateKey, V: StateValue>(
        &mut self,
        name: &str,
    ) -> Map<(G, K), V> {
        let locate: Locate<(G, K)> = |table, (group, _)| Location {
            table,
            hash: hash_key(group),
        };
        self.located_map(name, Some(locate))
    }

    fn declare(&mut self, name: &str, recipe: Recipe) -> u32 {
        self.tables.push((name.into(), recipe));
        self.tables.len() as u32 - 1
    }

    /// Adds a load phase: `fill` runs on every fresh state, before any event and any clock. It must
    /// do the same each time. It does not run on a restored checkpoint, which holds its writes.
    ///
    /// ```
    /// use inorder_stm::{Map, Schema};
    ///
    /// let mut schema = Schema::new();
    /// let prices: Map<u32, u64> = schema.map("prices");
    /// let loaded = prices.clone();
    /// schema.load(move |cx| (0..1000).for_each(|item| loaded.put(cx, &item, 250)));
    /// assert_eq!(prices.peek(&schema.state(), &7).as_deref(), Some(&250));
    /// ```
    pub fn load(&mut self, fill: impl Fn(&mut Loader<'_>) + Send + Sync + 'static) {
        self.loads.push(Arc::new(fill));
    }

    /// A state with every table as declared and [loaded](Schema::load).
    pub fn state(&self) -> State {
        let mut state = self.unloaded_state();
        state.fill(|cx| self.loads.iter().for_each(|load| load(cx)));
        state
    }

    pub(super) fn unloaded_state(&self) -> State {
        let mut words = Vec::with_capacity(self.words);
        let tables = self.tables.iter().map(|(name, recipe)| Table {
            name: Arc::clone(name),
            contents: match *recipe {
                Recipe::Words { len, initial } => {
                    words.extend((0..len).map(|_| AtomicU64::new(initial)));
                    Contents::Words(words.len() - len..words.len())
                }
                Recipe::Store(ref make) => Contents::Store(Tagged::new(make())),
            },
        });
        State {
            tables: tables.collect(),
            words: words.into(),
            schema: self.clone(),
        }
    }
}
