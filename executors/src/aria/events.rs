//! The two kinds of event in a batch.

use std::ops::Range;
use std::sync::Arc;

use inorder_stm::Location;
use inorder_stm::drive::Chunk;

/// An event that has run, and has not taken effect.
#[derive(Clone)]
pub(super) struct Loser<'j> {
    pub(super) chunk: Arc<Chunk<'j>>,
    pub(super) index: usize,
    pub(super) position: u64,
    /// Where it went, in the terms of hints, and whether it wrote there. Sorted, each place once.
    pub(super) footprint: Vec<(Location, bool)>,
}

/// Consecutive events that have not run yet.
pub(super) struct Fresh<'j> {
    pub(super) chunk: Arc<Chunk<'j>>,
    pub(super) indices: Range<usize>,
    /// That of the chunk's first event.
    pub(super) first_position: u64,
}
