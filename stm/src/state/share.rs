//! What it takes to keep the tables of one schema in several states.

use std::ops::Range;

use super::{Contents, Schema, State};
use crate::sync::Ordering;

impl Schema {
    /// How many tables are declared. They are numbered from 0 in the order of declaration.
    pub fn table_count(&self) -> usize {
        self.tables.len()
    }
}

impl State {
    /// Exchanges the contents of these tables with those in another state of the same schema.
    pub fn swap_tables(&mut self, other: &mut Self, tables: Range<usize>) {
        for table in tables {
            match (&self.tables[table].contents, &other.tables[table].contents) {
                (Contents::Words(cells), Contents::Words(_)) => {
                    for cell in cells.clone() {
                        let own = self.words[cell].load(Ordering::Relaxed);
                        let others = other.words[cell].swap(own, Ordering::Relaxed);
                        self.words[cell].store(others, Ordering::Relaxed);
                    }
                }
                _ => std::mem::swap(&mut self.tables[table], &mut other.tables[table]),
            }
        }
    }
}
