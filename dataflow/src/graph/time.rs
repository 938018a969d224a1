//! Event time, as a node sees it.
//!
//! The *watermark* is the latest time of any admitted event, and travels with each. A node's
//! *frontier* is the least time that its later values can have. That is a function of the watermark
//! alone, so no event writes it and no filter stops it. Only a *tick*, an event that takes the
//! watermark past a boundary of some node, touches other keys than its own.
//!
//! A node *follows* that time for as long as its values are dated by it. If they have none, or one
//! of their own such as another unit, the node keeps a clock in its state, which only they advance.

use std::cell::OnceCell;
use std::hash::{BuildHasher, Hash};
use std::ops::{Range, RangeInclusive};

use inorder_stm::drive::DynContext;
use inorder_stm::{Access, Hints, Owner, State, StateValue};
use serde::{Deserialize, Serialize};

pub(crate) const NO_TIME: i64 = i64::MIN;
/// With spans of at most 2⁶⁰, no sum overflows.
pub(crate) const MAX_TIME: i64 = 1 << 62;
/// In each half of an agenda: one for each shard of the state.
pub(crate) const INBOXES: usize = 64;

/// The number of the period that holds the time `lateness` before `frontier`.
#[inline]
pub(crate) fn period_at(frontier: i64, lateness: i64, period: i64) -> i64 {
    (frontier.clamp(-MAX_TIME, MAX_TIME).saturating_sub(lateness)).div_euclid(period)
}

#[inline]
pub(crate) fn hash_of(key: &impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

/// What admission fixes about an event's time.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timing {
    pub time: i64,
    /// The watermark before it.
    pub since: i64,
    pub is_tick: bool,
    /// Whether it is a tick straight after another, so that the inboxes are empty.
    pub is_after_tick: bool,
    /// Flips at each tick, and picks the half of the inboxes that events write to. So a tick
    /// empties one half while the events after it fill the other.
    pub half: bool,
    /// The number that its outputs go under, or 0 if that is its own: see [`Output::event`](crate::dataflow::Output::event).
    pub number: u64,
}

impl Timing {
    pub const NONE: Self = Self {
        time: NO_TIME,
        since: NO_TIME,
        is_tick: false,
        is_after_tick: false,
        half: false,
        number: 0,
    };

    pub fn watermark(self) -> i64 {
        self.time.max(self.since)
    }
}

/// Where a value came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// A hash of its way from the input event, which seeds the random numbers of its step.
    pub lineage: u64,
    pub date: Date,
    /// The place of that event among those that are evaluated together.
    pub row: u16,
    /// The last event that contributed to it, where that is being traced.
    pub cause: u32,
}

impl Origin {
    #[inline]
    pub fn new(date: Date, row: usize) -> Self {
        Self {
            lineage: 0,
            date,
            row: row as u16,
            cause: 0,
        }
    }
}

/// A value's place in time: its input event's time, or the end of the window that it came of.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Date {
    pub time: i64,
    /// A window's result stands just before its end.
    pub is_end: bool,
    /// Whether the frontiers speak for it.
    pub follows: bool,
}

impl Date {
    pub const NONE: Self = Self::at(NO_TIME);

    pub const fn at(time: i64) -> Self {
        Self {
            time,
            is_end: false,
            follows: time != NO_TIME,
        }
    }

    pub fn end(time: i64, follows: bool) -> Self {
        Self {
            time,
            is_end: true,
            follows,
        }
    }
}

/// Values of a column that one step made, with one date. Their lineages count up from the first's.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub origin: Origin,
    pub start: u32,
    pub end: u32,
}

impl Run {
    #[inline]
    pub fn places(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Of one of its values alone.
    pub fn at(&self, place: u32) -> Self {
        let lineage = (self.origin.lineage).wrapping_add((place - self.start).into());
        Self {
            origin: Origin {
                lineage,
                ..self.origin
            },
            start: place,
            end: place + 1,
        }
    }
}

/// Takes what a node emits. Values that it leaves unsealed get the date of those that it was handling.
pub(crate) struct Emitter<'c, T> {
    pub values: &'c mut Vec<T>,
    pub runs: &'c mut Vec<Run>,
    /// Of the next run.
    pub next: &'c mut Origin,
}

impl<T> Emitter<'_, T> {
    #[inline]
    pub fn begin(&mut self, origin: &Origin, lineage: u64) {
        *self.next = *origin;
        self.next.lineage = lineage;
    }

    #[inline]
    fn sealed(&self) -> usize {
        self.runs.last().map_or(0, |run| run.end as usize)
    }

    #[inline]
    fn seal_until(&mut self, end: usize, date: Date) {
        let start = self.sealed() as u32;
        let end = u32::try_from(end).expect("a node emits under 2^32 values at a time");
        if start < end {
            let origin = Origin { date, ..*self.next };
            self.runs.push(Run { origin, start, end });
            self.next.lineage = origin.lineage.wrapping_add((end - start).into());
        }
    }

    #[inline]
    pub fn seal(&mut self) {
        self.seal_until(self.values.len(), self.next.date);
    }

    /// The dates must not fall.
    pub fn seal_by(&mut self, date_of: impl Fn(&T) -> Date) {
        while let rest @ [first, ..] = &self.values[self.sealed()..] {
            let date = date_of(first);
            let count = rest.partition_point(|value| date_of(value).time == date.time);
            self.seal_until(self.sealed() + count, date);
        }
    }

    #[inline]
    pub fn push_dated(&mut self, value: T, date: Date) {
        self.values.push(value);
        self.seal_until(self.values.len(), date);
    }
}

/// How the times on an edge relate to the watermark.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    /// Whether a node before it has a frontier other than the watermark.
    pub is_derived: bool,
    /// Whether its frontier moves only at ticks.
    pub is_stepped: bool,
    /// Whether a value may come at another event than the first that reaches its time.
    pub is_irregular: bool,
    /// Whether a value may come before the watermark has reached its time.
    pub may_lead: bool,
    /// Whether all its values are results of windows.
    pub has_ends: bool,
    /// How far before its date a value's own time may be, as that of a pair's first half is.
    pub slack: i64,
    /// How far before its date the windows that a value came of may start.
    pub reach: i64,
}

/// A node has work to do whenever the watermark, less `lateness`, enters a new period.
#[derive(Clone, Copy)]
pub(crate) struct Cadence {
    pub period: i64,
    pub lateness: i64,
}

impl Cadence {
    /// Unless all ports move in steps, and so bring their own ticks.
    pub fn unless_stepped(self, ports: &[Pace]) -> Option<Self> {
        ports.iter().any(|port| !port.is_stepped).then_some(self)
    }

    /// Of a node that may hold values until the watermark itself moves. It must then hear of every
    /// move, or its frontier would pass them.
    pub fn of_holding(ports: &[Pace]) -> Option<Self> {
        let may_wait = |port: &Pace| port.may_lead || port.is_irregular && !port.is_stepped;
        let (period, lateness) = (1, 0);
        Self { period, lateness }
            .unless_stepped(ports)
            .filter(|_| ports.iter().any(may_wait))
    }
}

/// One input event, at one node.
pub(crate) struct Moment<'m> {
    pub timing: &'m Timing,
    pub is_end: bool,
    /// Whether no other event is running, so that each may do what a barrier may.
    pub is_alone: bool,
    pub ports: &'m [Pace],
    /// Of a port, at a watermark.
    frontier: &'m dyn Fn(usize, i64) -> i64,
    before: OnceCell<i64>,
}

impl<'m> Moment<'m> {
    #[inline]
    pub fn new(
        (timing, is_end, is_alone): (&'m Timing, bool, bool),
        ports: &'m [Pace],
        frontier: &'m dyn Fn(usize, i64) -> i64,
    ) -> Self {
        Self {
            timing,
            is_end,
            is_alone,
            ports,
            frontier,
            before: OnceCell::new(),
        }
    }

    fn least(&self, watermark: i64) -> i64 {
        let frontiers = (0..self.ports.len()).map(|port| (self.frontier)(port, watermark));
        frontiers.min().unwrap_or(NO_TIME)
    }

    /// The frontier of its inputs before this event.
    pub fn before(&self) -> i64 {
        *self.before.get_or_init(|| self.least(self.timing.since))
    }

    /// The frontier of its inputs once this event's values are in.
    pub fn after(&self) -> i64 {
        self.least(self.timing.watermark())
    }

    /// The latest time that a value may have which need not wait for this port any more.
    pub fn passed(&self, port: usize) -> i64 {
        let frontier = (self.frontier)(port, self.timing.watermark());
        // A frontier that moves in steps is the end of a window whose results are still to come.
        let pace = &self.ports[port];
        frontier.saturating_sub((pace.is_irregular || pace.is_stepped).into())
    }

    pub fn is_irregular(&self) -> bool {
        self.ports.iter().any(|port| port.is_irregular)
    }
}

/// One value, at one node.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'m> {
    pub moment: &'m Moment<'m>,
    pub port: usize,
    pub date: Date,
}

impl Turn<'_> {
    /// Whether `time`, which the node has read from the value, is in the input's time.
    #[inline]
    pub fn follows(&self, time: i64) -> bool {
        let date = self.date.time;
        self.date.follows
            && (time == date
                || time < date && date.abs_diff(time) <= self.moment.ports[self.port].slack as u64)
    }

    /// The frontier that a value of this time is behind, if it is.
    #[inline]
    pub fn behind(&self, time: i64) -> Option<i64> {
        let moment = self.moment;
        let may_be = moment.ports[self.port].is_derived || time < moment.timing.since;
        (may_be.then(|| moment.before())).filter(|&frontier| time < frontier)
    }

    /// The inbox for the notes of a value that follows the input's time. A tick needs none.
    pub fn inbox(&self, owner: Owner<'_>) -> Option<usize> {
        let Moment {
            timing,
            is_end,
            is_alone,
            ..
        } = self.moment;
        (!(timing.is_tick || *is_end || *is_alone))
            .then(|| usize::from(timing.half) * INBOXES + owner.shard())
    }

    /// Whether it is sure to touch only its own key and an inbox.
    pub fn is_plain(&self, time: i64) -> bool {
        self.follows(time) && self.behind(time).is_none()
    }
}

pub(crate) enum Side<'v, L: ?Sized, R: ?Sized> {
    Left(&'v L),
    /// Of any port but the first.
    Right(&'v R),
}

impl<L, R> Clone for Side<'_, L, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L, R> Copy for Side<'_, L, R> {}

impl<'v, L, R> Side<'v, [L], [R]> {
    pub fn each(self) -> impl Iterator<Item = Side<'v, L, R>> {
        let (lefts, rights) = match self {
            Self::Left(lefts) => (lefts, &[][..]),
            Self::Right(rights) => (&[][..], rights),
        };
        (lefts.iter().map(Side::Left)).chain(rights.iter().map(Side::Right))
    }
}

/// The one context that a built-in node's rarer steps are compiled for.
#[inline]
pub(crate) fn erased(cx: &mut impl Access) -> DynContext<'_, ()> {
    cx.as_dyn()
}

/// What an event is known to touch.
#[derive(Default)]
pub(crate) struct Footprint<'g, 'h> {
    /// If they are wanted.
    pub hints: Option<&'h mut Hints>,
    /// Once it touches anything, the one key if there is one.
    pub owner: Option<Option<Owner<'g>>>,
}

impl<'g> Footprint<'g, '_> {
    #[inline]
    pub fn touch(&mut self, owner: Option<Owner<'g>>, hint: impl FnOnce(&mut Hints)) {
        self.owner = Some(owner.filter(|_| self.owner.is_none_or(|known| known == owner)));
        self.hints.as_deref_mut().map(hint);
    }
}

/// What can be known of a step from its value alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Foresight {
    /// It keeps to its hints, and emits nothing.
    Silent,
    /// It keeps to its hints, and what it emits is known.
    Passes,
    /// It keeps to its hints, and emits what its state decides.
    Emits,
    /// It may touch anything.
    Barrier,
    /// Likewise, and the value misses something that has closed.
    Late,
}

/// What a built-in node has to do with time. It names no type of value.
pub(crate) trait Paced {
    /// Hints a write of each of its tables that is not in lanes.
    fn hint_clock(&self, _: &mut Hints) {}

    fn cadence(&self, _ports: &[Pace]) -> Option<Cadence> {
        None
    }

    /// The most that one event should move the time, and for how long a value goes on giving results.
    fn stride(&self) -> (i64, i64) {
        (i64::MAX, 0)
    }

    /// That of its output, given that of its inputs together.
    fn pace(&self, input: Pace) -> Pace {
        input
    }

    /// That of its output, given the least of its inputs.
    fn frontier(&self, input: i64) -> i64 {
        input
    }

    /// How many values came too late.
    fn late(&self, _: &State) -> u64 {
        0
    }
}

/// A built-in node. It never rejects a value, and sees time pass.
pub(crate) trait Timely: Paced + Send + Sync + 'static {
    type Left: StateValue;
    type Right: StateValue;
    type Output: StateValue;

    /// Whether, of two windows' results with one end, it takes the later port's first.
    const RIGHT_FIRST: bool = false;

    fn take(
        &self,
        value: Side<'_, Self::Left, Self::Right>,
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Emitter<'_, Self::Output>,
    );

    /// Takes values of the first port that share a turn, as it would one by one.
    #[inline]
    fn take_all(
        &self,
        values: &[Self::Left],
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Emitter<'_, Self::Output>,
    ) {
        (values.iter()).for_each(|value| self.take(Side::Left(value), turn, cx, out));
    }

    /// Follows the values of a tick, of the end, and of any event if an input is irregular.
    fn advance(
        &self,
        moment: &Moment<'_>,
        cx: &mut impl Access,
        out: &mut Emitter<'_, Self::Output>,
    );

    fn foresee<'s>(
        &'s self,
        value: Side<'_, Self::Left, Self::Right>,
        turn: Turn<'_>,
        footprint: &mut Footprint<'s, '_>,
    ) -> Foresight;

    /// A hash of a value's key and its time, if the value can contribute to a later step's outputs.
    fn filed_under(&self, value: Side<'_, Self::Left, Self::Right>) -> Option<(u64, i64)>;

    /// The values that contributed to an output.
    fn made_of(&self, output: &Self::Output) -> [Option<(u64, RangeInclusive<i64>)>; 2];
}
