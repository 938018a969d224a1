use inorder_stm::{
    Access, Array, Context, Operator, Queues, Reject, Schema, State, StateKey, StateValue, Timers,
};

use super::{JoinKey, Side, span};

/// Which times a join pairs.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct JoinWindow {
    length: i64,
    tumbles: bool,
    lateness: i64,
}

impl JoinWindow {
    /// Times that differ by at most `distance`.
    pub fn within(distance: u64) -> Self {
        Self {
            length: span(distance),
            tumbles: false,
            lateness: 0,
        }
    }

    /// Times in the same window of `size`. Windows start at multiples of their size.
    pub fn tumbling(size: u64) -> Self {
        Self {
            tumbles: true,
            ..Self::within(size)
        }
    }

    /// Holds the watermark this far behind the latest time of either side.
    pub fn lateness(self, lateness: u64) -> Self {
        Self {
            lateness: span(lateness),
            ..self
        }
    }

    pub(crate) fn mistake(&self) -> Option<&'static str> {
        (self.tumbles && self.length == 0).then_some("a tumbling join needs a size of at least 1")
    }

    /// Stored jobs hold this text, so it never changes.
    pub(crate) fn outline(&self) -> String {
        let kind = if self.tumbles { "tumbling" } else { "within" };
        format!("{kind} {}, lateness {}", self.length, self.lateness)
    }

    fn pane(&self, time: i64) -> i64 {
        time.div_euclid(self.length.max(1))
    }

    /// How many panes away a partner may be.
    fn reach(&self) -> i64 {
        i64::from(!self.tumbles)
    }
}

/// One side's events, by key and pane.
type Panes<K, T> = Queues<(K, i64), (i64, T)>;

/// Pairs the events of two sides. Time is cut into panes as long as the window, and the watermark
/// counts whole panes, so most events only read it and conflict only within their key.
pub(crate) struct WindowJoin<L, R, K> {
    window: JoinWindow,
    keys: (JoinKey<L, K>, JoinKey<R, K>),
    left: Panes<K, L>,
    right: Panes<K, R>,
    /// The first pane that still takes events.
    watermark: Array<i64>,
    late: Array<u64>,
    /// The watermark at which no event can reach a key's pane any more.
    expiries: Timers<i64, (K, i64)>,
}

impl<L: StateValue, R: StateValue, K: StateKey + Ord> WindowJoin<L, R, K> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        window: JoinWindow,
        keys: (JoinKey<L, K>, JoinKey<R, K>),
    ) -> Self {
        Self {
            window,
            keys,
            left: Queues::new(schema, &format!("{name}.left")),
            right: Queues::new(schema, &format!("{name}.right")),
            watermark: schema.array(&format!("{name}.watermark"), 1, i64::MIN),
            late: schema.array(&format!("{name}.late"), 1, 0),
            expiries: Timers::new(schema, &format!("{name}.expiries")),
        }
    }

    pub fn late(&self, state: &State) -> u64 {
        *self.late.peek(state, 0)
    }

    /// Moves the watermark, and returns whether an event at `time` is still welcome.
    fn admit(&self, cx: &mut impl Access, time: i64) -> bool {
        let watermark = *self.watermark.get(cx, 0);
        let reached = self.window.pane(time.saturating_sub(self.window.lateness));
        if reached > watermark {
            self.watermark.put(cx, 0, reached);
            while let Some(timer) = self.expiries.pop_due(cx, &reached) {
                while self.left.pop_front(cx, &timer.1).is_some() {}
                while self.right.pop_front(cx, &timer.1).is_some() {}
            }
        }
        let welcome = self.window.pane(time) >= watermark;
        if !welcome {
            self.late.add(cx, 0, 1);
        }
        welcome
    }

    fn meet<A: StateValue, B: StateValue>(
        &self,
        cx: &mut impl Context<(L, R)>,
        (event, keys): (&A, &JoinKey<A, K>),
        (own, other): (&Panes<K, A>, &Panes<K, B>),
        pair: impl Fn(A, B) -> (L, R),
    ) {
        let (key, time) = keys.of(event);
        if !self.admit(cx, time) {
            return;
        }
        let pane = self.window.pane(time);
        let reach = self.window.reach();
        for near in pane.saturating_sub(reach)..=pane.saturating_add(reach) {
            let queue = (key.clone(), near);
            for index in 0..other.len(cx, &queue) {
                if let Some(partner) = other.get(cx, &queue, index)
                    && partner.0.abs_diff(time) <= self.window.length.unsigned_abs()
                {
                    cx.emit(pair(event.clone(), partner.1.clone()));
                }
            }
        }
        let queue = (key, pane);
        let is_new = own.len(cx, &queue) == 0 && other.len(cx, &queue) == 0;
        own.push_back(cx, &queue, (time, event.clone()));
        if is_new {
            self.expiries.set(cx, pane.saturating_add(reach + 1), queue);
        }
    }
}

impl<L: StateValue, R: StateValue, K: StateKey + Ord> Operator for WindowJoin<L, R, K> {
    type Event = Side<L, R>;
    type Output = (L, R);

    fn process(&self, event: &Side<L, R>, cx: &mut impl Context<(L, R)>) -> Result<(), Reject> {
        match event {
            Side::Left(left) => {
                let sides = (&self.left, &self.right);
                self.meet(cx, (left, &self.keys.0), sides, |left, right| (left, right));
            }
            Side::Right(right) => {
                let sides = (&self.right, &self.left);
                self.meet(cx, (right, &self.keys.1), sides, |right, left| {
                    (left, right)
                });
            }
        }
        Ok(())
    }
}
