//! Session windows. They end at any time, and are closed at the next boundary of a pane, so that
//! the events in between touch only their own keys.

use serde::{Deserialize, Serialize};

/// A session is emitted at most this share of its gap after its end.
pub(super) const PANES_IN_A_GAP: u64 = 10;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session<P> {
    pub start: i64,
    /// Its last time, plus the gap.
    pub end: i64,
    pub partial: P,
}

impl<P> Session<P> {
    /// Joins a key's sessions, which are in order of time, and returns whether it is a new first one.
    pub fn join(self, sessions: &mut Vec<Self>, combine: impl Fn(&P, &P) -> P) -> bool {
        let (start, end) = (self.start, self.end);
        let at = sessions.partition_point(|session| session.end < start);
        let Some(met) = sessions.get_mut(at).filter(|session| session.start <= end) else {
            sessions.insert(at, self);
            return at == 0;
        };
        met.partial = match start < met.start {
            true => combine(&self.partial, &met.partial),
            false => combine(&met.partial, &self.partial),
        };
        (met.start, met.end) = (met.start.min(start), met.end.max(end));
        if sessions.get(at + 1).is_some_and(|next| next.start <= end) {
            let (next, met) = (sessions.remove(at + 1), &mut sessions[at]);
            (met.partial, met.end) = (combine(&met.partial, &next.partial), next.end);
        }
        false
    }
}
