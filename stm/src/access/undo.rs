//! What an event overwrote, kept until it can no longer be rejected.

use std::any::Any;

use crate::state::{Part, Table, Tagged, Versioned};
use crate::sync::{AtomicU64, Ordering};

#[derive(Default)]
pub(crate) struct UndoLog {
    pub(super) words: Vec<(u32, u64)>,
    /// By table. Each is made at the table's first write, when its types are known.
    tables: Vec<Option<Tagged<dyn AnyUndos>>>,
    /// Records of an earlier round are void. They go at their table's next write, which knows
    /// their type and so needs no call to drop them.
    round: u64,
}

struct Undos<P: Part> {
    round: u64,
    records: Vec<(u64, Undo<P>)>,
}

/// How to take back one write. Its token finds the entry again, so no key is copied.
pub(super) enum Undo<P: Part> {
    Inserted {
        token: u64,
    },
    Replaced {
        token: u64,
        old: Versioned<P::Value>,
    },
    /// The event changed its own write, and the record of that one brings back the old value.
    Rewritten {
        token: u64,
        old_token: u64,
    },
    Removed(P::Key, Versioned<P::Value>),
}

impl<P: Part> Undo<P> {
    fn apply(self, hash: u64, part: &mut P) {
        let token = match self {
            Self::Removed(key, old) => return drop(part.replace(hash, &key, Some(old))),
            Self::Inserted { token } | Self::Replaced { token, .. } => token,
            Self::Rewritten { token, .. } => token,
        };
        // A token is gone only under an executor that fails to isolate events.
        match (part.find_token(hash, token), self) {
            (Some(place), Self::Inserted { .. }) => drop(part.remove(place)),
            (Some(place), Self::Replaced { old, .. }) => *part.at(place) = old,
            (Some(place), Self::Rewritten { old_token, .. }) => part.at(place).token = old_token,
            _ => {}
        }
    }
}

trait AnyUndos: Any + Send {
    fn undo(&mut self, round: u64, table: &Table);
}

impl<P: Part> AnyUndos for Undos<P> {
    /// Newest first, so that each record finds the token which its write left.
    fn undo(&mut self, round: u64, table: &Table) {
        if self.round == round {
            while let Some((hash, undo)) = self.records.pop() {
                undo.apply(hash, &mut table.part::<P>(hash).lock());
            }
        }
    }
}

impl UndoLog {
    /// Where the record of the next write to `table` goes. The caller builds it in place, since
    /// copying a fresh record stalls the processor for longer than the write takes.
    #[inline]
    pub(super) fn next<P: Part>(&mut self, table: u32) -> &mut Vec<(u64, Undo<P>)> {
        let (table, round) = (table as usize, self.round);
        if !matches!(self.tables.get(table), Some(Some(_))) {
            self.make_undos(table, || {
                let records = Vec::new();
                Box::new(Undos::<P> { round: 0, records })
            });
        }
        let undos = (self.tables[table].as_mut()).and_then(Tagged::downcast_mut::<Undos<P>>);
        let undos = undos.expect("a worker serves one state");
        if std::mem::replace(&mut undos.round, round) != round {
            undos.records.clear();
        }
        &mut undos.records
    }

    #[cold]
    fn make_undos(&mut self, table: usize, make: fn() -> Box<dyn AnyUndos>) {
        if table >= self.tables.len() {
            self.tables.resize_with(table + 1, || None);
        }
        self.tables[table] = Some(Tagged::new(make()));
    }

    #[inline]
    pub(super) fn forget(&mut self) {
        self.words.clear();
        self.round += 1;
    }

    #[cold]
    pub(super) fn undo(&mut self, words: &[AtomicU64], tables: &[Table]) {
        for (word, old) in self.words.drain(..).rev() {
            words[word as usize].store(old, Ordering::Relaxed);
        }
        for (undos, table) in self.tables.iter_mut().zip(tables) {
            if let Some(undos) = undos {
                undos.undo(self.round, table);
            }
        }
    }
}
