//! The finished panes of a sliding window, as a queue made of two stacks.
//!
//! Each older pane holds the aggregate of itself and the older panes after it, and the newer panes
//! share one running aggregate. When the older run out, the newer become the older. So a pane is
//! combined three times at most, and since each is a key of its own, no step copies the window.

use inorder_stm::{Access, Hints, Map, Schema, StateKey, StateValue};
use serde::{Deserialize, Serialize};

/// Queues are named by a group, which is what a hint covers, and a key within it.
pub(super) struct Panes<G, K, P> {
    ends: Map<(G, K), Ends<P>>,
    /// A pane's number, and its aggregate.
    cells: Map<(G, (K, u64)), (i64, P)>,
}

/// The older panes are at `head..split`, and the newer at `split..tail`.
#[derive(Clone, Serialize, Deserialize)]
struct Ends<P> {
    head: u64,
    split: u64,
    tail: u64,
    newer: Option<P>,
}

impl<G: StateKey, K: StateKey, P: StateValue> Panes<G, K, P> {
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        Self {
            ends: schema.grouped_map(&format!("{name}.ends")),
            cells: schema.grouped_map(&format!("{name}.panes")),
        }
    }

    pub fn hint(&self, hints: &mut Hints, queue: &(G, K)) {
        self.ends.hint_write(hints, queue);
        self.cells.hint_write(hints, &cell(queue, 0));
    }

    /// Adds the newest pane, and returns whether it is the only one.
    pub fn push(
        &self,
        cx: &mut impl Access,
        queue: &(G, K),
        (pane, partial): (i64, P),
        combine: impl Fn(&P, &P) -> P,
    ) -> bool {
        let old = self.ends.get(cx, queue);
        let (head, split, tail) = old
            .as_ref()
            .map_or((0, 0, 0), |old| (old.head, old.split, old.tail));
        let newer = old.as_ref().and_then(|old| old.newer.as_ref());
        let newer = Some(newer.map_or_else(|| partial.clone(), |newer| combine(newer, &partial)));
        self.cells.put(cx, &cell(queue, tail), (pane, partial));
        self.ends.put(
            cx,
            queue,
            Ends {
                head,
                split,
                tail: tail + 1,
                newer,
            },
        );
        old.is_none()
    }

    /// Drops the panes before `first`, and returns whether any are left.
    pub fn drop_before(
        &self,
        cx: &mut impl Access,
        queue: &(G, K),
        first: i64,
        combine: impl Fn(&P, &P) -> P,
    ) -> bool {
        let Some(old) = self.ends.get(cx, queue) else {
            return false;
        };
        let (mut head, mut split, tail) = (old.head, old.split, old.tail);
        while (self.cells.get(cx, &cell(queue, head))).is_some_and(|oldest| oldest.0 < first) {
            self.cells.remove(cx, &cell(queue, head));
            head += 1;
        }
        if head == old.head {
            return true;
        } else if head >= tail {
            self.ends.remove(cx, queue);
            return false;
        }
        let mut newer = old.newer.clone();
        if head > split {
            let mut later: Option<P> = None;
            for place in (head..tail).rev().map(|index| cell(queue, index)) {
                let own = self.cells.get(cx, &place).expect("a queue has no gaps");
                let rest = later.map_or_else(|| own.1.clone(), |later| combine(&own.1, &later));
                self.cells.put(cx, &place, (own.0, rest.clone()));
                later = Some(rest);
            }
            (split, newer) = (tail, None);
        }
        self.ends.put(
            cx,
            queue,
            Ends {
                head,
                split,
                tail,
                newer,
            },
        );
        true
    }

    /// The aggregate of all the panes.
    pub fn total(
        &self,
        cx: &mut impl Access,
        queue: &(G, K),
        combine: impl Fn(&P, &P) -> P,
    ) -> Option<P> {
        let ends = self.ends.get(cx, queue)?;
        if ends.head == ends.split {
            return ends.newer.clone();
        }
        let older = &self.cells.get(cx, &cell(queue, ends.head))?.1;
        Some((ends.newer.as_ref()).map_or_else(|| older.clone(), |newer| combine(older, newer)))
    }
}

fn cell<G: Clone, K: Clone>((group, key): &(G, K), index: u64) -> (G, (K, u64)) {
    (group.clone(), (key.clone(), index))
}
