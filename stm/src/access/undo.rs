//! What an event overwrote, kept until it can no longer be rejected.

use std::any::Any;

use crate::state::{Part, Table};
use crate::sync::{AtomicU64, Ordering};

#[derive(Default)]
pub(crate) struct UndoLog {
    pub(super) words: Vec<(u32, u64)>,
    /// By table. Each is made at the table's first write, when its types are known.
    tables: Vec<Option<Box<dyn AnyUndos>>>,
    /// Records of an earlier round are void. They go at their table's next write, which knows
    /// their type and so needs no call to drop them.
    round: u64,
}

struct Undos<P: Part> {
    round: u64,
    records: Vec<(u64, P::Undo)>,
}

trait AnyUndos: Any + Send {
    fn undo(&mut self, round: u64, table: &Table);
}

impl<P: Part> AnyUndos for Undos<P> {
    fn undo(&mut self, round: u64, table: &Table) {
        if self.round == round {
            for (hash, undo) in self.records.drain(..).rev() {
                table.part::<P>(hash).lock().undo(hash, undo);
            }
        }
    }
}

impl UndoLog {
    /// Where the record of the next write to `table` goes. The caller builds it in place, since
    /// copying a fresh record stalls the processor for longer than the write takes.
    #[inline]
    pub(super) fn next<P: Part>(&mut self, table: u32) -> &mut Vec<(u64, P::Undo)> {
        let (table, round) = (table as usize, self.round);
        if table >= self.tables.len() {
            self.tables.resize_with(table + 1, || None);
        }
        let undos = self.tables[table].get_or_insert_with(|| {
            let records = Vec::new();
            Box::new(Undos::<P> { round, records })
        });
        let undos: Option<&mut Undos<P>> = (&mut **undos as &mut dyn Any).downcast_mut();
        let undos = undos.expect("a worker serves one state");
        if std::mem::replace(&mut undos.round, round) != round {
            undos.records.clear();
        }
        &mut undos.records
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
