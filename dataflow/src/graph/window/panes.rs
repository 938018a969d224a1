//! The finished panes of a sliding window, as a queue made of two stacks.
//!
//! Each older pane holds the aggregate of itself and the older panes after it, and the newer panes
//! share one running aggregate. When the older run out, the newer become the older. So a pane is
//! combined three times at most.

use std::sync::Arc;

use foldhash::HashMap;
use inorder_stm::{Error, Loader, Map, Saved, Saver, State, StateKey, StateValue};
use serde::{Deserialize, Serialize};

const PAGE: usize = 32;

/// A speculating event copies what it changes, so all but the top page is shared between copies.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<T>", into = "Vec<T>", bound = "T: StateValue")]
struct Stack<T: Clone> {
    /// It is empty only if the stack is.
    top: Vec<T>,
    below: Option<Arc<Vec<Arc<Vec<T>>>>>,
}

impl<T: Clone> Stack<T> {
    const EMPTY: Self = Self {
        top: Vec::new(),
        below: None,
    };

    fn push(&mut self, item: T) {
        // Half stays, so that a push and a pop in turn don't move a page each.
        if self.top.len() == 2 * PAGE {
            let page = Arc::new(self.top.drain(..PAGE).collect());
            Arc::make_mut(self.below.get_or_insert_default()).push(page);
        }
        self.top.push(item);
    }

    fn pop(&mut self) -> Option<T> {
        let item = self.top.pop();
        if let (Some(below), []) = (&mut self.below, &self.top[..]) {
            self.top = (Arc::make_mut(below).pop()).map_or(Vec::new(), Arc::unwrap_or_clone);
        }
        item
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        let pages = self.below.iter().flat_map(|below| &**below);
        pages.flat_map(|page| &**page).chain(&self.top)
    }
}

impl<T: Clone> From<Vec<T>> for Stack<T> {
    fn from(items: Vec<T>) -> Self {
        let mut stack = Self::EMPTY;
        items.into_iter().for_each(|item| stack.push(item));
        stack
    }
}

impl<T: Clone> From<Stack<T>> for Vec<T> {
    fn from(stack: Stack<T>) -> Self {
        stack.iter().cloned().collect()
    }
}

/// One key's panes, each with its number.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "P: StateValue")]
pub(super) struct Panes<P: Clone> {
    /// The oldest is on top. Last comes the pane alone, which an earlier release did not keep.
    older: Stack<(i64, P, Option<P>)>,
    newer: Stack<(i64, P)>,
    /// The number of the first newer pane, and the aggregate of them all.
    running: Option<(i64, P)>,
}

/// As stored. The older panes are at `head..split`, the newer at `split..tail`, and then each older one alone.
type Ends<P> = (u64, u64, u64, Option<P>);

impl<P: StateValue> Panes<P> {
    pub fn new() -> Self {
        Self {
            older: Stack::EMPTY,
            newer: Stack::EMPTY,
            running: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.older.top.is_empty() && self.running.is_none()
    }

    /// Adds the newest pane.
    pub fn push(&mut self, (pane, partial): (i64, P), combine: impl Fn(&P, &P) -> P) {
        match &mut self.running {
            Some((_, running)) => *running = combine(running, &partial),
            None => self.running = Some((pane, partial.clone())),
        }
        self.newer.push((pane, partial));
    }

    #[inline]
    pub fn drop_before(&mut self, first: i64, combine: impl Fn(&P, &P) -> P) {
        while self.older.top.last().is_some_and(|oldest| oldest.0 < first) {
            self.older.pop();
        }
        if self.running.take_if(|newer| newer.0 < first).is_some() {
            while let Some((pane, own)) = self.newer.pop() {
                if pane >= first {
                    let later = self.older.top.last();
                    let whole = later.map_or_else(|| own.clone(), |later| combine(&own, &later.1));
                    self.older.push((pane, whole, Some(own)));
                }
            }
        }
    }

    #[inline]
    pub fn total(&self, combine: impl Fn(&P, &P) -> P) -> Option<P> {
        match (self.older.top.last(), &self.running) {
            (Some((_, older, _)), Some((_, newer))) => Some(combine(older, newer)),
            (Some((_, only, _)), None) | (None, Some((_, only))) => Some(only.clone()),
            (None, None) => None,
        }
    }

    /// Each pane alone, oldest first.
    pub fn apart(&self) -> Option<Vec<(i64, P)>> {
        let older = (self.older.iter().rev()).map(|(pane, _, own)| Some((*pane, own.clone()?)));
        older.chain(self.newer.iter().cloned().map(Some)).collect()
    }

    /// Fills the first two tables from `table` on, with the ends and with a cell for each pane.
    pub fn save<K: StateKey>(
        map: &Map<K, Self>,
        state: &State,
        saver: &mut Saver<'_>,
        table: usize,
    ) {
        map.for_each(state, |key, panes| {
            let older = || panes.older.iter().rev();
            let split = older().count() as u64;
            let tail = split + panes.newer.iter().count() as u64;
            let running = panes.running.as_ref().map(|running| &running.1);
            saver.entry(table, key, &(0_u64, split, tail, running));
            let cells = (older().map(|(pane, whole, _)| Some((pane, whole))))
                .chain(panes.newer.iter().map(|(pane, own)| Some((pane, own))))
                .chain(older().map(|(pane, _, own)| Some((pane, own.as_ref()?))));
            for (place, cell) in (0_u64..).zip(cells) {
                cell.inspect(|cell| saver.entry(table + 1, &(key, place), cell));
            }
        });
    }

    /// Returns the keys.
    pub fn restore<K: StateKey>(
        map: &Map<K, Self>,
        saved: &Saved<'_>,
        cx: &mut Loader<'_>,
        table: usize,
    ) -> Result<Vec<K>, Error> {
        let mut cells = HashMap::from_iter(saved.entries::<(K, u64), (i64, P)>(table + 1)?);
        let mut restore = |(key, (head, split, tail, running)): (K, Ends<P>)| {
            let (mut panes, mut cell) = (Self::new(), |place| cells.remove(&(key.clone(), place)));
            for place in (head..split).rev() {
                let ((pane, whole), own) = (cell(place)?, cell(tail.checked_add(place - head)?));
                panes.older.push((pane, whole, own.map(|own| own.1)));
            }
            let newer = (split..tail).map(cell).collect::<Option<Vec<_>>>()?;
            (panes.running, panes.newer) = (
                newer.first().map(|first| first.0).zip(running),
                newer.into(),
            );
            map.put(cx, &key, panes);
            Some(key)
        };
        let keys: Option<_> = saved
            .entries(table)?
            .into_iter()
            .map(&mut restore)
            .collect();
        keys.ok_or_else(|| Error::Checkpoint("a window lacks one of its panes".to_owned()))
    }
}
