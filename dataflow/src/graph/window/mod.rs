//! Keyed aggregates over windows. A window is cut into panes as long as the greatest common
//! divisor of its size and its slide, and an event touches only its own pane.

pub mod aggregate;
mod by_count;
mod by_time;
mod clock;
mod panes;
mod sessions;
mod spec;
mod timed;

use std::ops::RangeInclusive;

use inorder_stm::{
    Access, Context, Hints, Operator, Owner, Reject, Schema, State, StateKey, StateValue,
};

use super::time::{
    Cadence, Date, Emitter, Footprint, Foresight, Moment, Origin, Pace, Paced, Side, Timely,
    Timing, Turn, erased, hash_of,
};
pub use aggregate::Aggregate;
use by_count::ByCount;
use clock::Clock;
use sessions::PANES_IN_A_GAP;
pub use spec::Window;
use timed::Timed;

/// The most results that one event may give a key of a sliding window, as they are held together.
/// A window of more slides must go by the time of [`Inputs`](crate::dataflow::Inputs), which moves in steps.
pub const MAX_OVERLAP: u64 = 100_000;
/// Time moves in steps for a window of over so many slides, and a step is a quarter of that.
const STEPPED_OVERLAP: u64 = 1024;
/// The largest size, slide, lateness or idle time. With times within ±2⁶², no sum overflows.
const MAX_SPAN: u64 = 1 << 60;
const MAX_SOURCES: usize = 1024;

type Results<'c, K, V> = Emitter<'c, Windowed<K, V>>;

/// A [`Window`] that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad window: {0}")]
pub struct BadWindow(&'static str);

/// One key's result for one window.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Windowed<K, V> {
    /// The key.
    pub key: K,
    /// The window's first time or, counting the key's events from 0, its first event.
    pub start: i64,
    /// The first after it.
    pub end: i64,
    /// The aggregate.
    pub value: V,
}

/// An operator that aggregates each key's events over windows, at amortised O(1) an event
/// whatever their size. Time windows come out in order of end, then key.
///
/// An event is *late* if one of its windows has closed. It is counted, and goes into the others.
///
/// ```
/// use inorder_stages::graph::{Window, Windows, aggregate};
/// use inorder_stm::{Job, Schema, stream};
///
/// let mut schema = Schema::new();
/// let last_ten = Window::time(10, |time: &i64| *time).sliding(5);
/// let counts = Windows::new(&mut schema, "counts", last_ten, |_| (), aggregate::count())?;
/// let (mut state, mut outputs) = (schema.state(), Vec::new());
/// Job::new(&counts, stream::slice(&[1, 6, 7, 2]), &mut outputs).run(&mut state)?;
/// let windows = Vec::from_iter(outputs.iter().map(|output| (output.value.start, output.value.value)));
/// assert_eq!((windows, counts.late(&state)), (vec![(-5, 1), (0, 4), (5, 2)], 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Windows<T, K, F, A: Aggregate<T>> {
    key: F,
    aggregate: A,
    shape: Shape,
    kind: Kind<T, K, A::Partial>,
}

#[allow(clippy::large_enum_variant, reason = "a node has one")]
enum Kind<T, K, P: Clone> {
    Count(ByCount<K, P>),
    Timed(Timed<T, K, P>),
}

/// The length of a pane, and a window's size and slide in panes.
#[derive(Clone, Copy)]
struct Shape {
    pane: i64,
    size: i64,
    slide: i64,
}

impl Shape {
    fn tumbles(self) -> bool {
        self.size == self.slide
    }

    fn overlap(self) -> u64 {
        (self.size as u64).div_ceil(self.slide as u64)
    }

    #[inline]
    fn pane_at(self, time: i64) -> i64 {
        time.div_euclid(self.pane)
    }

    /// The first end of a window at or after this pane boundary.
    #[inline]
    fn next_end(self, boundary: i64) -> i64 {
        match self.slide {
            1 => boundary,
            slide => boundary + (self.size - boundary).rem_euclid(slide),
        }
    }

    fn result<K, V>(self, key: K, end: i64, value: V) -> Windowed<K, V> {
        let (start, end) = ((end - self.size) * self.pane, end * self.pane);
        Windowed {
            key,
            start,
            end,
            value,
        }
    }
}

impl<T, K: StateKey + Ord, F: Fn(&T) -> K, A: Aggregate<T>> Windows<T, K, F, A> {
    /// Declares the operator's tables under `name`.
    pub fn new(
        schema: &mut Schema,
        name: &str,
        window: Window<T>,
        key: F,
        aggregate: A,
    ) -> Result<Self, BadWindow> {
        let Window {
            size,
            slide,
            time,
            lateness,
            sources,
            is_session,
        } = window;
        let (count, idle) = sources
            .as_ref()
            .map_or((1, 0), |sources| (sources.count, sources.idle));
        if size.min(slide) == 0 {
            return Err(BadWindow("its size and slide must be at least 1"));
        } else if size.max(slide).max(lateness).max(idle) > MAX_SPAN {
            return Err(BadWindow(
                "its size, slide, lateness and idle time must be at most 2^60",
            ));
        } else if !(1..=MAX_SOURCES).contains(&count) {
            return Err(BadWindow("it takes 1 to 1,024 sources"));
        } else if time.is_none() && (lateness > 0 || sources.is_some()) {
            return Err(BadWindow("a count window has no lateness and no sources"));
        } else if is_session && size != slide {
            return Err(BadWindow("a session does not slide"));
        }
        let pane = match is_session {
            true => size.div_ceil(PANES_IN_A_GAP),
            false => greatest_common_divisor(size, slide),
        };
        let shape = Shape {
            pane: pane as i64,
            size: (size / pane) as i64,
            slide: (slide / pane) as i64,
        };
        let cadence = Cadence {
            period: shape.pane,
            lateness: lateness as i64,
        };
        let kind = match time.map(|time| Clock::new(schema, name, (time, sources), cadence)) {
            None => Kind::Count(ByCount::new(schema, name)),
            Some(clock) => {
                let gap = is_session.then_some(size as i64);
                Kind::Timed(Timed::new(schema, name, clock, shape, gap))
            }
        };
        Ok(Self {
            key,
            aggregate,
            shape,
            kind,
        })
    }

    /// How many events came too late.
    pub fn late(&self, state: &State) -> u64 {
        self.timed()
            .map_or(0, |timed| timed.clock.late.total(state))
    }

    fn timed(&self) -> Option<&Timed<T, K, A::Partial>> {
        match &self.kind {
            Kind::Count(_) => None,
            Kind::Timed(timed) => Some(timed),
        }
    }

    #[inline]
    fn add(
        &self,
        events: &[T],
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        match &self.kind {
            Kind::Timed(timed) => timed.add((&self.key, &self.aggregate), events, turn, cx, out),
            Kind::Count(by_count) => events.iter().for_each(|event| {
                by_count.add(
                    (self.shape, &self.aggregate),
                    ((self.key)(event), event),
                    cx,
                    out,
                );
            }),
        }
    }

    fn close(
        &self,
        moment: &Moment<'_>,
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        if let Some(timed) = self
            .timed()
            .filter(|_| moment.timing.is_tick || moment.is_end)
        {
            timed.advance(&self.aggregate, moment, cx, out);
        }
    }

    /// Handles an event or the end outside a graph, where only its own events tell it the time.
    fn alone(&self, event: Option<&T>, cx: &mut impl Context<Windowed<K, A::Output>>) {
        let (mut values, runs) = (Vec::new(), &mut Vec::new());
        let (date, ports) = (Date::NONE, [Pace::default()]);
        let next = &mut Origin::new(date, 0);
        let out = &mut Emitter {
            values: &mut values,
            runs,
            next,
        };
        let moment = &Moment::new(
            (&Timing::NONE, event.is_none(), false),
            &ports,
            &|_, time| time,
        );
        let turn = Turn {
            moment,
            port: 0,
            date,
        };
        match event {
            Some(event) => self.add(std::slice::from_ref(event), turn, &mut erased(cx), out),
            None => self.close(moment, &mut erased(cx), out),
        }
        values.into_iter().for_each(|result| cx.emit(result));
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

impl<T, K, F, A> Operator for Windows<T, K, F, A>
where
    T: Send + Sync,
    K: StateKey + Ord,
    F: Fn(&T) -> K + Sync,
    A: Aggregate<T>,
{
    type Event = T;
    type Output = Windowed<K, A::Output>;

    #[inline]
    fn process(&self, event: &T, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        self.alone(Some(event), cx);
        Ok(())
    }

    fn owner(&self, event: &T) -> Option<Owner<'_>> {
        match &self.kind {
            Kind::Count(by_count) => Some(by_count.owner(&(self.key)(event))),
            Kind::Timed(_) => None,
        }
    }

    fn hints(&self, event: &T, hints: &mut Hints) -> bool {
        match &self.kind {
            Kind::Count(by_count) => by_count.hint(hints, &(self.key)(event)),
            Kind::Timed(timed) => {
                timed.clock.hint_write(hints);
                hints.write_all_lanes();
            }
        }
        true
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }

    fn finish(&self, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        self.alone(None, cx);
        Ok(())
    }
}

impl<T, K, F, A> Timely for Windows<T, K, F, A>
where
    T: StateValue,
    K: StateKey + Ord,
    F: Fn(&T) -> K + Send + Sync + 'static,
    A: Aggregate<T, Output: StateValue> + 'static,
{
    type Left = T;
    type Right = T;
    type Output = Windowed<K, A::Output>;

    fn take(
        &self,
        value: Side<'_, T, T>,
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        let (Side::Left(event) | Side::Right(event)) = value;
        self.take_all(std::slice::from_ref(event), turn, cx, out);
    }

    #[inline(never)]
    fn take_all(
        &self,
        events: &[T],
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        self.add(events, turn, cx, out);
    }

    fn advance(
        &self,
        moment: &Moment<'_>,
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        self.close(moment, cx, out);
    }

    fn foresee<'s>(
        &'s self,
        value: Side<'_, T, T>,
        turn: Turn<'_>,
        footprint: &mut Footprint<'s, '_>,
    ) -> Foresight {
        let (Side::Left(event) | Side::Right(event)) = value;
        let key = (self.key)(event);
        match &self.kind {
            Kind::Timed(timed) => timed.foresee((key, event), turn, footprint),
            Kind::Count(by_count) => {
                footprint.touch(Some(by_count.owner(&key)), |hints| {
                    by_count.hint(hints, &key)
                });
                Foresight::Emits
            }
        }
    }

    fn filed_under(&self, value: Side<'_, T, T>) -> Option<(u64, i64)> {
        let (Side::Left(event) | Side::Right(event)) = value;
        Some((
            hash_of(&(self.key)(event)),
            (self.timed()?.clock.time)(event),
        ))
    }

    fn made_of(&self, result: &Self::Output) -> [Option<(u64, RangeInclusive<i64>)>; 2] {
        [
            Some((hash_of(&result.key), result.start..=result.end - 1)),
            None,
        ]
    }
}

impl<T, K: StateKey + Ord, F: Fn(&T) -> K, A: Aggregate<T>> Paced for Windows<T, K, F, A> {
    fn hint_clock(&self, hints: &mut Hints) {
        self.timed().inspect(|timed| timed.clock.hint_write(hints));
    }

    fn cadence(&self, ports: &[Pace]) -> Option<Cadence> {
        self.timed()?.clock.cadence.unless_stepped(ports)
    }

    fn stride(&self) -> (i64, i64) {
        let (Shape { pane, size, slide }, Some(timed)) = (self.shape, self.timed()) else {
            return (i64::MAX, 0);
        };
        let stride = (self.shape.overlap() > STEPPED_OVERLAP)
            .then(|| STEPPED_OVERLAP as i64 / 4 * slide * pane);
        (
            stride.unwrap_or(i64::MAX),
            size * pane + timed.clock.cadence.lateness,
        )
    }

    fn pace(&self, input: Pace) -> Pace {
        let Some(timed) = self.timed() else {
            return input;
        };
        let (lateness, is_session) = (timed.clock.cadence.lateness, timed.is_session());
        // After a stepped input it closes as soon as nothing more can come.
        let may_lead = input.is_stepped;
        let size = if is_session {
            i64::MAX
        } else {
            self.shape.size * self.shape.pane
        };
        Pace {
            is_derived: true,
            is_stepped: true,
            is_irregular: is_session || lateness > 0 || input.is_irregular || may_lead,
            may_lead,
            has_ends: true,
            slack: 0,
            reach: input.reach.saturating_add(size),
        }
    }

    fn frontier(&self, input: i64) -> i64 {
        self.timed().map_or(input, |timed| {
            let mark = timed.clock.mark_at(input);
            self.shape.pane
                * if timed.is_session() {
                    mark
                } else {
                    self.shape.next_end(mark + 1)
                }
        })
    }

    fn late(&self, state: &State) -> u64 {
        Self::late(self, state)
    }
}
