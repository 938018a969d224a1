//! What an event overwrote, kept until it can no longer be rejected.

use std::any::Any;

use crate::state::{Part, Table};
use crate::sync::{AtomicU64, Ordering};

#[derive(Default)]
pub(crate) struct UndoLog {
    pub(super) words: Vec<(u32, u64)>,
    /// By table. Each is made at the table's first write, when its types are known.
    tables: Vec<Option<Box<dyn AnyUndos>>>,
    /// The table of each record in `tables`.
    written: Vec<u32>,
}

struct Undos<P: Part>(Vec<(u64, P::Undo)>);

trait AnyUndos: Any + Send {
    fn forget(&mut self);
    fn undo_last(&mut self, table: &Table);
}

impl<P: Part> AnyUndos for Undos<P> {
    fn forget(&mut self) {
        self.0.clear();
    }

    fn undo_last(&mut self, table: &Table) {
        if let Some((hash, undo)) = self.0.pop() {
            table.part::<P>(hash).lock().undo(hash, undo);
        }
    }
}

impl UndoLog {
    /// Where the record of the next write to `table` goes. The caller builds it in place, since
    /// copying a fresh record stalls the processor for longer than the write takes.
    #[inline]
    pub(super) fn next<P: Part>(&mut self, table: u32) -> &mut Vec<(u64, P::Undo)> {
        self.written.push(table);
        let table = table as usize;
        if table >= self.tables.len() {
            self.tables.resize_with(table + 1, || None);
        }
        let undos = self.tables[table].get_or_insert_with(|| Box::new(Undos::<P>(Vec::new())));
        let undos: Option<&mut Undos<P>> = (&mut **undos as &mut dyn Any).downcast_mut();
        &mut undos.expect("a worker serves one state").0
    }

    #[inline]
    pub(super) fn forget_tables(&mut self) {
        for table in self.written.drain(..) {
            if let Some(undos) = &mut self.tables[table as usize] {
                undos.forget();
            }
        }
    }

    #[cold]
    pub(super) fn undo(&mut self, words: &[AtomicU64], tables: &[Table]) {
        for (word, old) in self.words.drain(..).rev() {
            words[word as usize].store(old, Ordering::Relaxed);
        }
        for table in self.written.drain(..).rev() {
            if let Some(undos) = &mut self.tables[table as usize] {
                undos.undo_last(&tables[table as usize]);
            }
        }
    }
}
