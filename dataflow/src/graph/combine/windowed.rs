use std::ops::RangeInclusive;

use inorder_stm::{Access, Array, Hints, Queues, Schema, State, StateKey, StateValue};

use super::{JoinKey, span};
use crate::graph::agenda::{Agenda, Late};
use crate::graph::time::{
    Cadence, Date, Emitter, Footprint, Foresight, Moment, NO_TIME, Pace, Paced, Side, Timely, Turn,
    erased, period_at,
};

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

    /// Holds the watermark this far behind, for values that are out of order.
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

    /// The first pane that is still open.
    fn mark_at(&self, frontier: i64) -> i64 {
        period_at(frontier, self.lateness, self.length.max(1))
    }

    /// How many panes away a partner may be.
    fn reach(&self) -> i64 {
        i64::from(!self.tumbles)
    }
}

/// One side's events, by key and pane.
type Panes<K, T> = Queues<(K, i64), (i64, T)>;

/// Pairs the events of two sides. Time is cut into panes as long as the window, which are
/// forgotten whole, so the events between two boundaries conflict only within their key.
pub(crate) struct WindowJoin<L, R, K> {
    window: JoinWindow,
    keys: (JoinKey<L, K>, JoinKey<R, K>),
    left: Panes<K, L>,
    right: Panes<K, R>,
    /// The first pane that is still open. It is unset while the join follows the input's time.
    own_mark: Array<i64>,
    late: Late,
    /// The mark at which no event can reach a key's pane any more.
    expiries: Agenda<(K, i64)>,
}

impl<L: StateValue, R: StateValue, K: StateKey + Ord> WindowJoin<L, R, K> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        window: JoinWindow,
        keys: (JoinKey<L, K>, JoinKey<R, K>),
    ) -> Self {
        let named = |part| format!("{name}.{part}");
        Self {
            window,
            keys,
            left: schema.in_lanes(|schema| Queues::new(schema, &named("left"))),
            right: schema.in_lanes(|schema| Queues::new(schema, &named("right"))),
            own_mark: schema.array(&named("watermark"), 1, NO_TIME),
            late: Late::new(schema, name),
            expiries: schema.in_lanes(|schema| Agenda::new(schema, &named("expiries"))),
        }
    }

    fn expire(&self, cx: &mut impl Access, mark: i64) {
        while let Some((_, queues)) = self.expiries.pop_due(cx, mark) {
            for queue in queues {
                while self.left.pop_front(cx, &queue).is_some() {}
                while self.right.pop_front(cx, &queue).is_some() {}
            }
        }
    }

    /// The mark that a value at `time` meets, unless it is sure not to be behind it.
    fn mark(&self, time: i64, turn: Turn<'_>, cx: &mut impl Access) -> Option<i64> {
        let (own, reached) = (*self.own_mark.get(cx, 0), self.window.mark_at(time));
        if turn.follows(time) && own == NO_TIME {
            return turn
                .behind(time)
                .map(|frontier| self.window.mark_at(frontier));
        } else if (!turn.follows(time) || turn.moment.timing.is_tick) && reached > own {
            self.own_mark.put(cx, 0, reached);
            self.expiries.collect(cx, turn.moment);
            self.expire(cx, reached);
        }
        Some(own)
    }

    fn meet<A: StateValue, B: StateValue>(
        &self,
        (event, keys): (&A, &JoinKey<A, K>),
        (own, other): (&Panes<K, A>, &Panes<K, B>),
        turn: Turn<'_>,
        cx: &mut impl Access,
        mut emit: impl FnMut(A, B, Date),
    ) {
        let (key, time) = keys.of(event);
        let (pane, reach) = (self.window.pane(time), self.window.reach());
        let expiry = pane.saturating_add(reach + 1);
        let mark = self.mark(time, turn, cx).unwrap_or(NO_TIME);
        let inbox = |key: &K| {
            turn.follows(time)
                .then(|| turn.inbox(own.owner(&(key.clone(), pane))))?
        };
        if pane < mark {
            self.late.count(cx, inbox(&key));
        }
        let mut has_partners = false;
        for near in pane.saturating_sub(reach)..=pane.saturating_add(reach) {
            let queue = (key.clone(), near);
            for index in 0..other.len(cx, &queue) {
                has_partners |= near == pane;
                if let Some(partner) = other.get(cx, &queue, index)
                    && partner.0.abs_diff(time) <= self.window.length.unsigned_abs()
                {
                    // A pair is dated by its later half.
                    let date = Date {
                        time: partner.0.max(turn.date.time),
                        follows: turn.follows(time),
                        ..turn.date
                    };
                    emit(event.clone(), partner.1.clone(), date);
                }
            }
        }
        if expiry > mark {
            let queue = (key, pane);
            let is_new = !has_partners && own.len(cx, &queue) == 0;
            own.push_back(cx, &queue, (time, event.clone()));
            if is_new {
                self.expiries.post(cx, inbox(&queue.0), expiry, queue);
            }
        }
    }
}

impl<L: StateValue, R: StateValue, K: StateKey + Ord> Timely for WindowJoin<L, R, K> {
    type Left = L;
    type Right = R;
    type Output = (L, R);

    fn take(
        &self,
        value: Side<'_, L, R>,
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Emitter<'_, (L, R)>,
    ) {
        let cx = &mut erased(cx);
        match value {
            Side::Left(left) => {
                let emit = |left, right, date| out.push_dated((left, right), date);
                self.meet(
                    (left, &self.keys.0),
                    (&self.left, &self.right),
                    turn,
                    cx,
                    emit,
                );
            }
            Side::Right(right) => {
                let emit = |right, left, date| out.push_dated((left, right), date);
                self.meet(
                    (right, &self.keys.1),
                    (&self.right, &self.left),
                    turn,
                    cx,
                    emit,
                );
            }
        }
    }

    fn advance(&self, moment: &Moment<'_>, cx: &mut impl Access, _: &mut Emitter<'_, (L, R)>) {
        if moment.timing.is_tick {
            self.expiries.collect(cx, moment);
            if *self.own_mark.get(cx, 0) == NO_TIME {
                self.expire(&mut erased(cx), self.window.mark_at(moment.after()));
            }
        }
    }

    fn foresee<'s>(
        &'s self,
        value: Side<'_, L, R>,
        turn: Turn<'_>,
        footprint: &mut Footprint<'s, '_>,
    ) -> Foresight {
        let (key, time) = JoinKey::either(&self.keys, &value);
        let (pane, reach) = (self.window.pane(time), self.window.reach());
        for near in pane.saturating_sub(reach)..=pane.saturating_add(reach) {
            let queue = (key.clone(), near);
            let owner = self.left.owner(&queue);
            footprint.touch(Some(owner), |hints| {
                self.own_mark.hint_read(hints, 0);
                self.left.hint_write(hints, &queue);
                self.expiries
                    .hint(hints, turn.inbox(owner).filter(|_| near == pane));
            });
        }
        match turn.behind(time) {
            _ if !turn.follows(time) => Foresight::Barrier,
            Some(frontier) if pane < self.window.mark_at(frontier) => Foresight::Late,
            Some(_) => Foresight::Barrier,
            None => Foresight::Emits,
        }
    }

    fn filed_under(&self, value: Side<'_, L, R>) -> Option<(u64, i64)> {
        Some(JoinKey::filed(&self.keys, value))
    }

    fn made_of(&self, (left, right): &Self::Output) -> [Option<(u64, RangeInclusive<i64>)>; 2] {
        [Some(Side::Left(left)), Some(Side::Right(right))].map(|side| {
            self.filed_under(side?)
                .map(|(key, time)| (key, time..=time))
        })
    }
}

impl<L, R, K> Paced for WindowJoin<L, R, K> {
    fn hint_clock(&self, hints: &mut Hints) {
        self.own_mark.hint_write(hints, 0);
    }

    fn cadence(&self, ports: &[Pace]) -> Option<Cadence> {
        let (period, lateness) = (self.window.length.max(1), self.window.lateness);
        Cadence { period, lateness }.unless_stepped(ports)
    }

    fn pace(&self, input: Pace) -> Pace {
        Pace {
            is_derived: true,
            is_stepped: true,
            is_irregular: true,
            slack: input.slack.saturating_add(self.window.length),
            reach: input.reach.saturating_add(self.window.length),
            ..input
        }
    }

    fn frontier(&self, input: i64) -> i64 {
        let first_kept = self
            .window
            .mark_at(input)
            .saturating_sub(self.window.reach());
        first_kept.saturating_mul(self.window.length.max(1))
    }

    fn late(&self, state: &State) -> u64 {
        self.late.total(state)
    }
}
