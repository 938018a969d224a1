use std::ops::RangeInclusive;

use inorder_stm::drive::DynContext;
use inorder_stm::{
    Access, Array, Hints, Map, OrderedMap, Ref, Schema, State, StateKey, StateValue,
};

use super::held::Held;
use super::{JoinKey, span};
use crate::graph::agenda::{Agenda, Late};
use crate::graph::time::{
    Cadence, Date, Emitter, Footprint, Foresight, MAX_TIME, Moment, NO_TIME, Pace, Paced, Side,
    Timely, Turn, erased, period_at,
};

/// A floor before any value has shown how the two sides are dated.
const UNKNOWN: i64 = NO_TIME;
/// Left values follow the input's time.
const FOLLOWS: i64 = NO_TIME + 1;
/// Some value had a time of its own, and left values may have any.
const ANY: i64 = NO_TIME + 2;
/// Of one key. Without a limit, a left side that stays silent on a time of its own would make the
/// join keep the whole stream.
const MOST_EARLIER: u32 = 1_000_000;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Latest<R> {
    time: i64,
    value: R,
    /// What the key had before this time is forgotten.
    known_from: i64,
    /// How many earlier values it has.
    earlier: u32,
}

impl<R> Latest<R> {
    fn first(time: i64, value: R) -> Self {
        Self {
            time,
            value,
            known_from: NO_TIME,
            earlier: 0,
        }
    }
}

/// Pairs each left value with the right value that its key had at its time.
///
/// Where both sides keep step with the watermark, that is simply the latest. Otherwise earlier
/// ones are kept for a left side that lags, and left values wait for a right side that does.
pub(crate) struct LatestJoin<L, R, K> {
    keys: (JoinKey<L, K>, JoinKey<R, K>),
    max_age: i64,
    latest: Map<K, Latest<R>>,
    /// One for each key in `latest`, due no later than its value. A new value leaves it alone.
    expiries: Agenda<K>,
    earlier: OrderedMap<K, i64, R>,
    held: Held<L>,
    late: Late,
    /// The least time that left values are still expected to have, or one of the constants.
    floor: Array<i64>,
}

/// An earlier release stored only the first table.
fn declare_latest<K: StateKey, R: StateValue>(
    schema: &mut Schema,
    name: &str,
) -> Map<K, Latest<R>> {
    let known = &format!("{name}.known");
    schema.stored_as(
        &[name, known],
        |schema| schema.added_later(|schema| schema.map::<K, Latest<R>>(known)),
        |map, state, saver| {
            map.for_each(state, |key, latest| {
                saver.entry(0, key, &(latest.time, &latest.value));
                saver.entry(1, key, &(latest.known_from, latest.earlier));
            });
        },
        |map, saved, cx| {
            for (key, (time, value)) in saved.entries::<K, _>(0)? {
                map.put(cx, &key, Latest::first(time, value));
            }
            for (key, known) in saved.entries::<K, _>(1)? {
                map.update(cx, &key, |latest| {
                    (latest.known_from, latest.earlier) = known
                });
            }
            Ok(())
        },
    )
}

impl<L: StateValue, R: StateValue, K: StateKey + Ord> LatestJoin<L, R, K> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        max_age: u64,
        keys: (JoinKey<L, K>, JoinKey<R, K>),
    ) -> Self {
        let named = |part| format!("{name}.{part}");
        let floor = schema.added_later(|schema| schema.array(&named("floor"), 1, UNKNOWN));
        schema.in_lanes(|schema| Self {
            keys,
            max_age: span(max_age),
            latest: declare_latest(schema, name),
            expiries: Agenda::new(schema, &named("expiries")),
            earlier: schema.added_later(|schema| OrderedMap::new(schema, &named("earlier"))),
            held: Held::new(schema, name),
            late: schema.added_later(|schema| Late::new(schema, name)),
            floor,
        })
    }

    /// The start of the period that holds the time `before` before `time`.
    fn round(&self, time: i64, before: i64) -> i64 {
        let period = self.max_age.max(1);
        period_at(time, before, period).saturating_mul(period)
    }

    /// The first boundary at which a value of this time is too old.
    fn expiry(&self, time: i64) -> i64 {
        (self.round(time, 0).saturating_add(self.max_age)).saturating_add(self.max_age.max(1))
    }

    /// The least time of a left value to come, unless the join has left the input's time. Until the
    /// first has come, a window's result may yet be dated by anything from its start on.
    fn least_left(floor: i64, frontier: impl FnOnce() -> i64, moment: &Moment<'_>) -> Option<i64> {
        let reach = if floor == UNKNOWN {
            moment.ports[0].reach
        } else {
            0
        };
        (floor <= FOLLOWS).then(|| frontier().saturating_sub(reach))
    }

    /// Forgets the values that are too old for any left value from `floor` on.
    fn expire(&self, cx: &mut DynContext<'_, ()>, floor: i64) {
        let is_old = |time: &i64| self.expiry(*time) <= floor;
        while let Some((_, keys)) = self.expiries.pop_due(cx, floor) {
            for key in keys {
                while let Some(oldest) = self.earlier.first_key(cx, &key).filter(is_old) {
                    self.forget(cx, &key, oldest, NO_TIME);
                }
                match self.latest.read(cx, &key, |latest| latest.time) {
                    Some(time) if !is_old(&time) => {
                        // Earlier values must go even while the latest lies far ahead.
                        let oldest = self.earlier.first_key(cx, &key).unwrap_or(time);
                        self.expiries.post(cx, None, self.expiry(oldest), key);
                    }
                    _ => self.latest.remove(cx, &key),
                }
            }
        }
    }

    /// Forgets the values that a key had replaced before this time, however young they are.
    fn forget_before(&self, cx: &mut DynContext<'_, ()>, key: &K, time: i64) {
        let Some((kept, _)) = self.earlier.range(key, ..time).next_back(cx) else {
            return;
        };
        while let Some(oldest) = self
            .earlier
            .first_key(cx, key)
            .filter(|&oldest| oldest < kept)
        {
            self.forget(cx, key, oldest, kept);
        }
    }

    fn forget(&self, cx: &mut DynContext<'_, ()>, key: &K, time: i64, known_from: i64) {
        self.earlier.remove(cx, key, &time);
        self.latest.update(cx, key, |latest| {
            latest.known_from = latest.known_from.max(known_from);
            latest.earlier -= 1;
        });
    }

    fn remember(&self, cx: &mut DynContext<'_, ()>, key: &K, time: i64, value: R) {
        let is_new = self.earlier.read(cx, key, &time, |_| ()).is_none();
        self.earlier.put(cx, key, &time, value);
        let count = self.latest.update(cx, key, |latest| {
            latest.earlier += u32::from(is_new);
            latest.earlier
        });
        if count > Some(MOST_EARLIER)
            && let Some(oldest) = self.earlier.first_key(cx, key)
            && let Some((next, _)) = self.earlier.range(key, oldest + 1..).next(cx)
        {
            self.forget(cx, key, oldest, next);
        }
    }

    /// A left value with a time of its own sets the clock. Those may be `max_age` out of order or,
    /// with no limit to the age, in any order but within their key.
    fn set_clock(&self, (key, time): (&K, i64), moment: &Moment<'_>, cx: &mut DynContext<'_, ()>) {
        let floor = self.round(time, self.max_age).max(ANY + 1);
        if floor > *self.floor.get(cx, 0) {
            self.floor.put(cx, 0, floor);
            self.expiries.collect(cx, moment);
            self.expire(cx, floor);
        }
        if self.max_age > MAX_TIME {
            self.forget_before(cx, key, time);
        }
    }

    fn keep(&self, (key, time): (K, i64), right: &R, turn: Turn<'_>, cx: &mut impl Access) {
        let (moment, follows, mut floor) =
            (turn.moment, turn.follows(time), *self.floor.get(cx, 0));
        if !follows && floor == UNKNOWN {
            floor = ANY;
            self.floor.put(cx, 0, floor);
        }
        let may_lag = floor >= ANY || floor == UNKNOWN && moment.ports[0].reach > 0;
        let keeps_earlier = may_lag || !follows || moment.is_irregular();
        let replace = |latest: &mut Latest<R>| {
            let mut other = (time, right.clone());
            if time >= latest.time {
                other.0 = std::mem::replace(&mut latest.time, time);
                std::mem::swap(&mut other.1, &mut latest.value);
            }
            if !keeps_earlier {
                latest.known_from = latest.known_from.max(time);
            }
            keeps_earlier.then_some(other)
        };
        match self.latest.update(cx, &key, replace) {
            Some(None) => {}
            Some(Some((time, value))) => {
                let cx = &mut erased(cx);
                self.remember(cx, &key, time, value);
                Self::least_left(floor, || moment.before(), moment)
                    .inspect(|&least| self.forget_before(cx, &key, least));
            }
            None => {
                (self.latest).put(&mut erased(cx), &key, Latest::first(time, right.clone()));
                let inbox = turn.inbox(self.latest.owner(&key)).filter(|_| follows);
                self.expiries.post(cx, inbox, self.expiry(time), key);
            }
        }
    }

    /// The error says that the value which the key had then is forgotten.
    fn find(
        &self,
        (key, time): (&K, i64),
        date: Date,
        moment: &Moment<'_>,
        cx: &mut impl Access,
    ) -> Result<Option<R>, ()> {
        let is_before = date.is_end && date.time == time && !moment.ports[1].has_ends;
        let times = time.saturating_sub(self.max_age)..=time.saturating_sub(is_before.into());
        let look = |latest: &Latest<R>| match latest.time > *times.end() {
            true => Err(latest.known_from),
            false => Ok(times.contains(&latest.time).then(|| latest.value.clone())),
        };
        match self.latest.read(cx, key, look).unwrap_or(Ok(None)) {
            Ok(found) => Ok(found),
            Err(known_from) if known_from > *times.end() => Err(()),
            Err(_) => {
                let found = self.earlier.range(key, times).next_back(&mut erased(cx));
                Ok(found.map(|(_, right)| Ref::into_owned(right)))
            }
        }
    }
}

impl<L: StateValue, R: StateValue, K: StateKey + Ord> Timely for LatestJoin<L, R, K> {
    type Left = L;
    type Right = R;
    type Output = (L, Option<R>);

    const RIGHT_FIRST: bool = true;

    fn take(
        &self,
        value: Side<'_, L, R>,
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Emitter<'_, Self::Output>,
    ) {
        let (key, time) = JoinKey::either(&self.keys, &value);
        let (moment, follows) = (turn.moment, turn.follows(time));
        let mut is_late = follows && turn.behind(time).is_some();
        let mut inbox = None;
        match value {
            Side::Right(right) => self.keep((key, time), right, turn, cx),
            Side::Left(left) => {
                if !follows {
                    self.set_clock((&key, time), moment, &mut erased(cx));
                } else if moment.timing.is_tick && [UNKNOWN, ANY].contains(&self.floor.get(cx, 0)) {
                    self.floor.put(cx, 0, FOLLOWS);
                }
                if follows && moment.is_irregular() {
                    self.held.add(cx, left.clone(), time, turn);
                } else {
                    let found = self.find((&key, time), turn.date, moment, cx);
                    if found.is_err() && turn.is_plain(time) {
                        // It has an owner, and so may not count where barriers do.
                        inbox = turn.inbox(self.latest.owner(&key));
                    }
                    is_late |= found.is_err()
                        || !follows && matches!(found, Ok(None)) && time < *self.floor.get(cx, 0);
                    let date = Date {
                        follows,
                        ..turn.date
                    };
                    out.push_dated((left.clone(), found.unwrap_or(None)), date);
                }
            }
        }
        if is_late {
            self.late.count(cx, inbox);
        }
    }

    fn advance(
        &self,
        moment: &Moment<'_>,
        cx: &mut impl Access,
        out: &mut Emitter<'_, Self::Output>,
    ) {
        if moment.is_irregular() {
            let last = if moment.is_end {
                i64::MAX
            } else {
                moment.passed(1)
            };
            while let Some((date, lefts)) = self.held.pop(cx, last) {
                for left in lefts {
                    let (key, time) = self.keys.0.of(&left);
                    let found = self.find((&key, time), date, moment, cx);
                    if found.is_err() {
                        self.late.count(cx, None);
                    }
                    out.push_dated((left, found.unwrap_or(None)), date);
                }
            }
        }
        if moment.timing.is_tick {
            self.expiries.collect(cx, moment);
            if let Some(least) = Self::least_left(*self.floor.get(cx, 0), || moment.after(), moment)
            {
                self.expire(&mut erased(cx), self.round(least, 0));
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
        if !turn.follows(time) {
            return Foresight::Barrier;
        } else if turn.behind(time).is_some() {
            return Foresight::Late;
        } else if turn.moment.is_irregular() {
            return Foresight::Barrier;
        }
        let (owner, is_left) = (self.latest.owner(&key), turn.port == 0);
        footprint.touch(Some(owner), |hints| match is_left {
            true => {
                self.latest.hint_read(hints, &key);
                self.late.hint(hints, turn.inbox(owner));
            }
            false => {
                self.latest.hint_write(hints, &key);
                self.floor.hint_read(hints, 0);
                self.expiries.hint(hints, turn.inbox(owner));
            }
        });
        if is_left {
            Foresight::Emits
        } else {
            Foresight::Silent
        }
    }

    fn filed_under(&self, value: Side<'_, L, R>) -> Option<(u64, i64)> {
        Some(JoinKey::filed(&self.keys, value))
    }

    fn made_of(&self, (left, right): &Self::Output) -> [Option<(u64, RangeInclusive<i64>)>; 2] {
        [Some(Side::Left(left)), right.as_ref().map(Side::Right)].map(|side| {
            self.filed_under(side?)
                .map(|(key, time)| (key, time..=time))
        })
    }
}

impl<L, R, K> Paced for LatestJoin<L, R, K> {
    fn hint_clock(&self, hints: &mut Hints) {
        self.floor.hint_write(hints, 0);
    }

    fn cadence(&self, ports: &[Pace]) -> Option<Cadence> {
        let (period, lateness) = (self.max_age.max(1), 0);
        Cadence::of_holding(ports).or(Cadence { period, lateness }.unless_stepped(ports))
    }

    fn late(&self, state: &State) -> u64 {
        self.late.total(state)
    }
}
