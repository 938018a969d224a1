//! Several feeds as one source.

use std::collections::VecDeque;
use std::time::Duration;

use inorder_stm::runtime::{now, sleep_until};
use inorder_stm::stream::{Batch, MAX_WAIT, Pull, Request, Source, Stamp};
use inorder_stm::{BoxError, StateValue};

use super::admission::Admission;
use super::folded::{Dataflow, Event, Input};
use crate::stage::Queue;

/// Events that are taken from an iterator or a queue at a time.
const STEP: usize = 256;
/// A feed may block although it was asked not to, so one that is passed over is asked only this often.
const RECHECK_NS: u64 = 200_000_000;
/// How often several silent feeds without times are asked.
const POLL_NS: u64 = 200_000;

type Fill<'a> =
    Box<dyn FnMut(&mut VecDeque<Event>, Duration) -> Result<bool, BoxError> + Send + 'a>;

/// The source of a graph whose inputs come apart, live or at hand. It numbers the events from 1.
///
/// Events of [timed inputs](super::Description::timed_input) take effect in order of time, and
/// then of input. So a silent one is waited for, and the order never depends on their speed.
/// Events of other inputs are taken as they come. That order is then part of the stream, which
/// replication keeps and repeats.
///
/// If a window is over 1,024 slides long, time does not leap: events without a value take it on in
/// steps of 256 slides, also after the last. So few results are held at a time.
///
/// ```
/// use inorder_stages::dataflow::{Description, Inputs};
/// use inorder_stages::stage::Queue;
/// use inorder_stm::Job;
///
/// let graph = Description::new();
/// let [stored, live] = ["stored", "live"].map(|name| graph.timed_input(name, |time: &i64| *time));
/// stored.union("both", [live]).output("times");
/// let dataflow = graph.build()?;
///
/// let queue = Queue::builder("live").build();
/// let inputs = Inputs::new(&dataflow)
///     .values(dataflow.input("stored")?, [1_i64, 3])
///     .queue(dataflow.input("live")?, &queue);
/// std::thread::spawn(move || (queue.send(2_i64), queue.close()));
/// let mut outputs = Vec::new();
/// Job::new(&dataflow, inputs, &mut outputs).run(&mut dataflow.schema().state())?;
/// assert!(outputs.iter().map(|output| output.value.get::<i64>()).eq([1, 2, 3].iter().map(Some)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Inputs<'a> {
    dataflow: &'a Dataflow,
    admission: Option<Admission>,
    feeds: Vec<Feed<'a>>,
    idle_ns: u64,
    stops_at_late: bool,
    has_clock: bool,
    has_steps: bool,
    taken: u64,
    steps: u64,
    overtaken: u64,
    late: Option<LateEvent>,
}

/// An event that would miss a window or a join which has closed: see [`Inputs::stop_at_late`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("an event of `{input}` comes too late for `{node}`")]
#[non_exhaustive]
pub struct LateEvent {
    /// Its input.
    pub input: String,
    /// How many events its feed had given after it.
    pub from_last: usize,
    /// The window or the join.
    pub node: String,
}

struct Feed<'a> {
    fill: Fill<'a>,
    is_timed: bool,
    events: VecDeque<Event>,
    /// What comes after `events`, if that is the end or a failure.
    ending: Option<Result<(), BoxError>>,
    silent_since_ns: Option<u64>,
    /// While it is passed over.
    ask_at_ns: Option<u64>,
    /// From then until it has caught up.
    is_behind: bool,
}

impl Feed<'_> {
    fn has_ended(&self) -> bool {
        self.events.is_empty() && matches!(self.ending, Some(Ok(())))
    }

    fn holds_back(&self) -> bool {
        let is_awaited = self.is_timed && self.ask_at_ns.is_none();
        self.events.is_empty() && self.ending.as_ref().map_or(is_awaited, Result::is_err)
    }
}

impl<'a> Inputs<'a> {
    /// With no feed yet. An event's clock is the time at which it is admitted.
    pub fn new(dataflow: &'a Dataflow) -> Self {
        let admission = dataflow.admission();
        Self {
            dataflow,
            has_steps: admission.has_steps(),
            steps: 0,
            admission: Some(admission),
            feeds: Vec::new(),
            idle_ns: u64::MAX,
            stops_at_late: false,
            has_clock: true,
            taken: 0,
            overtaken: 0,
            late: None,
        }
    }

    /// Feeds an input with values that are at hand.
    pub fn values<T: StateValue>(
        self,
        input: Input<T>,
        values: impl IntoIterator<Item = T, IntoIter: Send + 'a>,
    ) -> Self {
        let mut values = values.into_iter();
        self.feed(input.is_timed(), move |events, _| {
            events.extend(values.by_ref().take(STEP).map(|value| input.event(value)));
            Ok(events.len() == STEP)
        })
    }

    /// Feeds an input with what is sent to `queue`, until that is closed. It may be a
    /// [subscription's](crate::channel::Subscription::queue), and its policy says what overload turns away.
    pub fn queue<T: StateValue>(self, input: Input<T>, queue: &Queue<T>) -> Self {
        let (queue, mut values) = (queue.clone(), Vec::new());
        self.feed(input.is_timed(), move |events, patience| {
            let is_open = queue.recv_into(&mut values, STEP, now() + patience.as_nanos() as u64);
            events.extend(values.drain(..).map(|value| input.event(value)));
            Ok(is_open)
        })
    }

    /// Calls `fill` whenever its events are used up, until it returns `false`. It adds those that
    /// are there, and with none may wait for the duration. Events that it adds before it fails count.
    pub fn feed(
        mut self,
        is_timed: bool,
        fill: impl FnMut(&mut VecDeque<Event>, Duration) -> Result<bool, BoxError> + Send + 'a,
    ) -> Self {
        self.feeds.push(Feed {
            fill: Box::new(fill),
            is_timed,
            events: VecDeque::new(),
            ending: None,
            silent_since_ns: None,
            ask_at_ns: None,
            is_behind: false,
        });
        self
    }

    /// Passes over a feed that has been silent for so long, until it speaks again. What it gives
    /// then may be late, so results depend on the feeds' speed.
    pub fn idle(self, idle: Duration) -> Self {
        let idle_ns = idle.as_nanos().try_into().unwrap_or(u64::MAX);
        Self { idle_ns, ..self }
    }

    /// Fails with a [`LateEvent`] before one takes effect. A value that is late only behind a
    /// stateful node cannot be foreseen, and shows in [`Dataflow::late`].
    pub fn stop_at_late(mut self) -> Self {
        self.stops_at_late = true;
        self
    }

    /// Leaves every event's clock at 0, so that runs are repeatable.
    pub fn without_clock(mut self) -> Self {
        self.has_clock = false;
        self
    }

    /// Puts the events in order, and doesn't [admit](Admission) them: for a state that was built so.
    pub fn without_watermarks(mut self) -> Self {
        self.admission = None;
        self.without_steps()
    }

    /// Lets time leap, so that each event has a value.
    pub fn without_steps(mut self) -> Self {
        self.has_steps = false;
        self
    }

    /// How many of its events were steps of time.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// How many events came after later ones, because their feed had been [passed over](Self::idle).
    pub fn overtaken(&self) -> u64 {
        self.overtaken
    }

    fn refill(&mut self) -> Result<(), BoxError> {
        let is_idle = self.feeds.iter().all(|feed| feed.events.is_empty());
        let is_alone = self
            .feeds
            .iter()
            .filter(|feed| feed.ending.is_none())
            .count()
            == 1;
        let mut has_waited = false;
        for feed in self.feeds.iter_mut().filter(|feed| feed.events.is_empty()) {
            if let Some(Err(failure)) = feed.ending.take_if(|ending| ending.is_err()) {
                return Err(failure);
            } else if feed.ending.is_some()
                || !is_idle && feed.ask_at_ns.is_some_and(|at| now() < at)
            {
                continue;
            }
            let waits = feed.holds_back() || is_alone && is_idle;
            has_waited |= waits;
            let more = (feed.fill)(
                &mut feed.events,
                if waits { MAX_WAIT } else { Duration::ZERO },
            );
            feed.ending = (!matches!(more, Ok(true))).then(|| more.map(drop));
            feed.silent_since_ns =
                (feed.events.is_empty()).then(|| feed.silent_since_ns.unwrap_or_else(now));
            let is_passed_over = feed
                .silent_since_ns
                .is_some_and(|since| now() - since >= self.idle_ns);
            feed.ask_at_ns = is_passed_over.then(|| now() + RECHECK_NS);
            feed.is_behind |= is_passed_over;
        }
        if !has_waited && self.feeds.iter().all(|feed| feed.events.is_empty()) {
            sleep_until(now() + POLL_NS);
        }
        Ok(())
    }

    /// The step of time that comes next, if any, and whether that is after the last event.
    fn step(&self) -> Option<(Event, bool)> {
        let admission = self.admission.as_ref().filter(|_| self.has_steps)?;
        let next = (self
            .feeds
            .iter()
            .filter_map(|feed| Some(feed.events.front()?.time)))
        .min();
        let has_ended = || self.feeds.iter().all(Feed::has_ended).then_some(i64::MAX);
        Some((
            admission.step_before(next.or_else(has_ended)?)?,
            next.is_none(),
        ))
    }

    /// The event at this place of a batch. Only the first may be a step.
    fn next(&mut self, place: u64) -> Option<Event> {
        if self.late.is_some() || self.feeds.iter().any(Feed::holds_back) {
            return None;
        }
        let number = if self.has_steps {
            self.taken + place + 1 - self.steps
        } else {
            0
        };
        if let Some((mut step, is_after_last)) = self.step() {
            self.admission
                .as_mut()
                .filter(|_| place == 0)?
                .admit(&mut step);
            step.timing.number = if is_after_last { u64::MAX } else { number };
            self.steps += 1;
            return Some(step);
        }
        let ready = self.feeds.iter_mut().filter(|feed| !feed.events.is_empty());
        let feed = ready.min_by_key(|feed| self.dataflow.place_of(&feed.events[0]))?;
        let mut event = feed.events.pop_front()?;
        self.admission
            .iter_mut()
            .for_each(|admission| admission.admit(&mut event));
        event.timing.number = number;
        feed.is_behind &= event.time < event.timing.since;
        self.overtaken += u64::from(feed.is_behind);
        if self.stops_at_late
            && let Some(node) = self.dataflow.misses(&event)
        {
            self.late = Some(LateEvent {
                input: self.dataflow.input_of(&event).to_owned(),
                from_last: feed.events.len(),
                node: node.to_owned(),
            });
            return None;
        }
        Some(event)
    }
}

/// A batch of [`Inputs`].
#[derive(Default)]
pub struct Admitted {
    events: Vec<Event>,
    first: Stamp,
}

impl Batch<Event> for Admitted {
    fn events(&self) -> &[Event] {
        &self.events
    }

    fn stamp(&self, index: usize) -> Stamp {
        Stamp::new(self.first.event + index as u64, self.first.clock_ns)
    }
}

impl Source<Event> for Inputs<'_> {
    type Batch = Admitted;

    fn pull(&mut self, batch: &mut Admitted, request: Request) -> Result<Pull, BoxError> {
        self.late.take().map_or(Ok(()), Err)?;
        self.refill()?;
        batch.events.clear();
        // A batch's results are all held at once, so it moves time no further than two steps would.
        let start = (self.admission.as_ref().filter(|_| self.has_steps)).map(Admission::watermark);
        (batch.events).extend((0..request.max as u64).map_while(|place| {
            let mut moved = self.admission.iter().zip(start);
            let is_full = place > 0 && moved.any(|(now, start)| now.has_stepped_from(start));
            if is_full { None } else { self.next(place) }
        }));
        // So that no feed without times crowds the others out.
        if self.feeds.len() > 1 && self.feeds.iter().all(|feed| !feed.is_timed) {
            self.feeds.rotate_left(1);
        }
        batch.first = Stamp::new(self.taken + 1, if self.has_clock { now() } else { 0 });
        self.taken += batch.events.len() as u64;
        Ok(match batch.events.is_empty() {
            false => Pull::Ready,
            true if self.late.is_none() && self.feeds.iter().all(Feed::has_ended) => Pull::End,
            true => Pull::Idle,
        })
    }
}
