//! Where a graph's events get their order, and with it their watermark.

use super::folded::{Dataflow, Event};
use crate::graph::time::{Cadence, MAX_TIME, NO_TIME, Timing, period_at};

/// Gives each event the watermark of the events before it, so that no node has to keep one.
///
/// [`Inputs`](super::Inputs) does this itself. Events that are not admitted have no time, and then
/// each window, join and merge goes by the values that reach it.
///
/// ```
/// use inorder_stages::dataflow::Description;
/// use inorder_stages::graph::{Window, aggregate};
/// use inorder_stm::{Job, stream};
///
/// let graph = Description::new();
/// let odd = graph.timed_input("times", |time: &i64| *time).filter("odd", |time| time % 2 == 1);
/// odd.window("tens", Window::time(10, |time| *time), |_| (), aggregate::count()).output("counts");
/// let dataflow = graph.build()?;
///
/// let times = dataflow.input::<i64>("times")?;
/// let mut events = [12, 1, 21].map(|time| times.event(time));
/// dataflow.admit_in_order(&mut events);
/// let mut outputs = Vec::new();
/// Job::new(&dataflow, stream::slice(&events), &mut outputs).run(&mut dataflow.schema().state())?;
/// assert_eq!(outputs[0].event, 1, "12 closes the first window, although it is filtered out");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Admission {
    cadences: Vec<Cadence>,
    last: Timing,
    /// The least watermark at which some node enters a new period.
    next_tick: i64,
    /// The most that one event should move the time, and for how long a value can give results.
    stride: i64,
    span: i64,
    /// The time from which the events so far give none.
    quiet_from: i64,
}

impl Admission {
    /// Admits the next event of the stream.
    #[inline]
    pub fn admit(&mut self, event: &mut Event) {
        let is_tick = event.time >= self.next_tick;
        if is_tick {
            let boundary = |&Cadence { period, lateness }: &Cadence| {
                let next = period_at(event.time, lateness, period).saturating_add(1);
                next.saturating_mul(period).saturating_add(lateness)
            };
            self.next_tick = self.cadences.iter().map(boundary).min().unwrap_or(i64::MAX);
        }
        self.last = Timing {
            time: event.time,
            since: self.last.watermark(),
            is_tick,
            is_after_tick: is_tick && self.last.is_tick,
            half: self.last.half != is_tick,
            number: 0,
        };
        event.timing = self.last;
        if event.value.is_some() {
            self.quiet_from = self
                .last
                .watermark()
                .saturating_add(self.span)
                .min(MAX_TIME);
        }
    }

    pub(super) fn has_steps(&self) -> bool {
        self.stride < i64::MAX
    }

    /// Whether time has moved by a step's worth since it stood there.
    pub(super) fn has_stepped_from(&self, watermark: i64) -> bool {
        self.has_steps() && self.watermark() >= watermark.saturating_add(self.stride)
    }

    pub(super) fn watermark(&self) -> i64 {
        self.last.watermark()
    }

    /// An event that only moves the time, if a leap to `time` could close too many windows at once.
    pub(super) fn step_before(&self, time: i64) -> Option<Event> {
        let watermark =
            Some(self.last.watermark()).filter(|&now| now != NO_TIME && self.has_steps())?;
        let step = watermark.saturating_add(self.stride);
        (step < time.min(self.quiet_from)).then_some(Event {
            node: 0,
            value: None,
            time: step,
            timing: Timing::NONE,
        })
    }
}

impl Dataflow {
    /// For a new stream of its events.
    pub fn admission(&self) -> Admission {
        let nodes = self.topology.nodes.iter();
        let cadences =
            Vec::from_iter(nodes.filter_map(|node| node.role.timely()?.cadence(&node.ports)));
        let strides = self
            .topology
            .nodes
            .iter()
            .filter_map(|node| Some(node.role.timely()?.stride()));
        let (stride, span) = strides.fold((i64::MAX, 0_i64), |all, own| {
            (all.0.min(own.0), all.1.saturating_add(own.1))
        });
        Admission {
            stride,
            span,
            quiet_from: NO_TIME,
            next_tick: if cadences.is_empty() {
                i64::MAX
            } else {
                NO_TIME + 1
            },
            last: Timing::NONE,
            cadences,
        }
    }

    /// Sorts a whole stream by time, and then by input, and admits it.
    pub fn admit_in_order(&self, events: &mut [Event]) {
        events.sort_by_key(|event| self.place_of(event));
        let mut admission = self.admission();
        events.iter_mut().for_each(|event| admission.admit(event));
    }

    /// Events take effect in this order. Those without a time are not told apart.
    pub(super) fn place_of(&self, event: &Event) -> (i64, usize) {
        let rank = self.topology.nodes[event.node].rank;
        (event.time, if event.time == NO_TIME { 0 } else { rank })
    }
}
