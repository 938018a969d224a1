//! The events in flight, and which of them wait for which.

use std::collections::VecDeque;

use smallvec::SmallVec;

/// An event is known by its position in the stream.
#[derive(Default)]
pub(super) struct Graph {
    /// The position of the first of `nodes`. Every event before it has finished.
    front: u64,
    nodes: VecDeque<Node>,
    /// The events that wait for none, and that no worker has taken.
    pub(super) ready: VecDeque<u64>,
}

#[derive(Default)]
struct Node {
    awaited: u32,
    finished: bool,
    successors: SmallVec<[u64; 2]>,
}

impl Graph {
    pub(super) fn in_flight(&self) -> std::ops::Range<u64> {
        self.front..self.front + self.nodes.len() as u64
    }

    fn node(&mut self, event: u64) -> &mut Node {
        &mut self.nodes[(event - self.front) as usize]
    }

    /// Adds the next `count` events. Each edge leads from an earlier event to one of them.
    pub(super) fn extend(&mut self, count: usize, edges: &[(u64, u64)]) {
        let first = self.in_flight().end;
        (self.nodes).resize_with(self.nodes.len() + count, Node::default);
        for &(earlier, later) in edges {
            if earlier >= self.front && !self.node(earlier).finished {
                self.node(earlier).successors.push(later);
                self.node(later).awaited += 1;
            }
        }
        for event in first..first + count as u64 {
            if self.node(event).awaited == 0 {
                self.ready.push_back(event);
            }
        }
    }

    pub(super) fn finish(&mut self, event: u64) {
        self.node(event).finished = true;
        let successors = std::mem::take(&mut self.node(event).successors);
        for &later in &successors {
            self.node(later).awaited -= 1;
            // It goes first, as a chain of events takes longer than any that wait for nothing.
            if self.node(later).awaited == 0 {
                self.ready.push_front(later);
            }
        }
        while self.nodes.pop_front_if(|node| node.finished).is_some() {
            self.front += 1;
        }
    }
}
