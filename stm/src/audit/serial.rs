//! Finds a serial order of events that explains what each one saw.
//!
//! Every access names the write that it saw or replaced, which fixes the order of each key's
//! versions. An event must then follow the writer of each version that it saw, and precede the
//! event that replaced that version. A serial order exists exactly if these rules have no cycle.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::fmt::Write;

use super::auditor::{Record, Touch};
use crate::hints::Location;
use crate::state::State;
use crate::stream::Emitted;

/// A message spells out at most so many steps of a cycle.
const SHOWN_STEPS: usize = 8;

/// Why no serial order explains a run. It names the events and keys.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Anomaly(String);

/// The event at one place must come before the event at `then`.
#[derive(Clone, Copy)]
struct Dependency<'a> {
    then: usize,
    /// The access that shows it: the later event's if it saw the earlier, else the earlier's.
    touch: &'a Touch,
    seen: bool,
}

struct History<'a> {
    /// Each event's number and what it touched, in rising order of number.
    events: Vec<(u64, &'a [Touch])>,
    state: &'a State,
}

/// An order of `events` in which running them one at a time shows each what it saw in `records`,
/// the outputs of an [`Audited`](super::Audited) run. It is their own order if that fits. `events`
/// must rise. The run's final `state` serves to name keys.
///
/// This proves nothing about values: replay the order with a [`Selection`](super::Selection).
///
/// ```
/// use inorder_stm::audit::{Audited, Selection, serial_order};
/// use inorder_stm::{Array, Context, Job, Operator, Reject, Schema};
///
/// struct Count(Array<u64>);
/// impl Operator for Count {
///     type Event = ();
///     type Output = ();
///     fn process(&self, _: &(), cx: &mut impl Context<()>) -> Result<(), Reject> {
///         self.0.add(cx, 0, 1);
///         Ok(())
///     }
/// }
///
/// let mut schema = Schema::new();
/// let count = Count(schema.array("count", 1, 0));
/// let audited = Audited::new(&count, &mut schema);
/// let (mut state, mut records) = (schema.state(), Vec::new());
/// Job::new(&audited, Selection::new(&[(); 3], &[2, 0, 1]), &mut records).run(&mut state)?;
/// assert_eq!(serial_order(0..3, &records, &state)?, [2, 0, 1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn serial_order<T>(
    events: impl IntoIterator<Item = u64>,
    records: &[Emitted<Record<T>>],
    state: &State,
) -> Result<Vec<u64>, Anomaly> {
    let touches = records
        .iter()
        .map(|record| (record.event, &*record.value.touches));
    let history = History {
        events: touches.collect(),
        state,
    };
    history.serial_order(&mut events.into_iter())
}

fn require_each_once(
    events: impl Iterator<Item = u64>,
    sorted: &[(u64, &[Touch])],
) -> Result<(), Anomaly> {
    let fault = |event: u64, what: &str| match event {
        u64::MAX => Err(Anomaly(format!("the end-of-stream call {what}"))),
        _ => Err(Anomaly(format!("event {event} {what}"))),
    };
    let mut found = sorted.iter().map(|&(event, _)| event).peekable();
    for event in events.chain([u64::MAX]) {
        match found.next() {
            Some(other) if other < event => return fault(other, "is not in the stream"),
            Some(same) if same == event => {}
            _ => return fault(event, "was lost: its result never came"),
        }
        if found.peek() == Some(&event) {
            return fault(event, "was repeated: its result came more than once");
        }
    }
    Ok(())
}

fn writes(touch: &Touch) -> bool {
    touch.put || touch.added
}

fn version(touch: &Touch) -> String {
    (touch.previous_writer).map_or("the initial value".to_owned(), |writer| {
        format!("event {writer}'s write")
    })
}

impl<'a> History<'a> {
    fn serial_order(
        mut self,
        expected: &mut dyn Iterator<Item = u64>,
    ) -> Result<Vec<u64>, Anomaly> {
        self.events.sort_by_key(|&(event, _)| event);
        require_each_once(expected, &self.events)?;
        // The end-of-stream call is not placed: it is last in every serial order.
        self.events.pop();
        let followers = self.dependencies()?;
        let places = earliest_first(&followers)
            .map_err(|stuck| self.describe(&short_cycle(&followers, &stuck)))?;
        Ok(places.into_iter().map(|place| self.event(place)).collect())
    }

    fn event(&self, place: usize) -> u64 {
        self.events[place].0
    }

    fn touches(&self) -> impl Iterator<Item = (usize, &'a Touch)> {
        (self.events.iter().enumerate())
            .flat_map(|(place, &(_, touches))| touches.iter().map(move |touch| (place, touch)))
    }

    fn key(&self, touch: &Touch) -> String {
        self.state.describe(Location {
            hash: touch.stored_hash,
            ..touch.location
        })
    }

    /// For each event, those that must follow it.
    fn dependencies(&self) -> Result<Vec<Vec<Dependency<'a>>>, Anomaly> {
        let mut replacers = foldhash::HashMap::default();
        let mut writers = foldhash::HashMap::default();
        for (place, touch) in self.touches().filter(|(_, touch)| writes(touch)) {
            if touch.previous_writer == Some(self.event(place)) {
                return Err(self.impossible_read(place, touch, true));
            }
            writers.insert((touch.location, self.event(place)), place);
            if let Some(rival) = replacers.insert((touch.location, touch.previous_writer), place) {
                return Err(Anomaly(format!(
                    "an update was lost: events {} and {} both replaced {} of {}",
                    self.event(rival),
                    self.event(place),
                    version(touch),
                    self.key(touch),
                )));
            }
        }
        let mut followers = vec![Vec::new(); self.events.len()];
        for (place, touch) in self.touches() {
            let dependency = |then, seen| Dependency { then, touch, seen };
            if let Some(writer) = touch.previous_writer {
                match writers.get(&(touch.location, writer)) {
                    Some(&first) if first != place => {
                        followers[first].push(dependency(place, true))
                    }
                    found => return Err(self.impossible_read(place, touch, found.is_some())),
                }
            }
            match replacers.get(&(touch.location, touch.previous_writer)) {
                Some(&then) if then != place => followers[place].push(dependency(then, false)),
                _ => {}
            }
        }
        Ok(followers)
    }

    fn impossible_read(&self, place: usize, touch: &Touch, its_own: bool) -> Anomaly {
        let (event, key) = (self.event(place), self.key(touch));
        Anomaly(match its_own {
            true => format!("event {event} was repeated: it found its own write of {key}"),
            false => format!(
                "event {event} saw {} of {key}, from an execution that was not kept",
                version(touch)
            ),
        })
    }

    fn describe(&self, cycle: &[(usize, Dependency<'_>)]) -> Anomaly {
        let mut text = format!("{} events form a cycle", cycle.len());
        for (step, (place, dependency)) in cycle.iter().take(SHOWN_STEPS).enumerate() {
            let (first, then) = (self.event(*place), self.event(dependency.then));
            let key = self.key(dependency.touch);
            text += if step == 0 { ": " } else { "; " };
            let _infallible = match dependency.seen {
                true => write!(text, "event {first} wrote {key} before event {then} saw it"),
                false => write!(
                    text,
                    "event {first} read {key} before event {then} wrote it"
                ),
            };
        }
        if cycle.len() > SHOWN_STEPS {
            text += "; and so on";
        }
        Anomaly(text)
    }
}

/// Sorts topologically, always taking the earliest event that is free to go. If that fails, says
/// for each event whether it is in or behind a cycle.
fn earliest_first(followers: &[Vec<Dependency<'_>>]) -> Result<Vec<usize>, Vec<bool>> {
    let mut awaited = vec![0_usize; followers.len()];
    (followers.iter().flatten()).for_each(|dependency| awaited[dependency.then] += 1);
    let unbound = (0..followers.len()).filter(|&place| awaited[place] == 0);
    let mut free: BinaryHeap<_> = unbound.map(Reverse).collect();
    let mut order = Vec::with_capacity(followers.len());
    while let Some(Reverse(place)) = free.pop() {
        order.push(place);
        for &Dependency { then, .. } in &followers[place] {
            awaited[then] -= 1;
            free.extend((awaited[then] == 0).then_some(Reverse(then)));
        }
    }
    match order.len() == followers.len() {
        true => Ok(order),
        false => Err(awaited.into_iter().map(|count| count > 0).collect()),
    }
}

/// Finds an event on a cycle, and then the shortest cycle through it.
fn short_cycle<'a>(
    followers: &[Vec<Dependency<'a>>],
    stuck: &[bool],
) -> Vec<(usize, Dependency<'a>)> {
    const STUCK: &str = "a stuck event waits for a stuck one";
    let mut awaits = vec![None; followers.len()];
    for place in (0..followers.len()).filter(|&place| stuck[place]) {
        for dependency in &followers[place] {
            awaits[dependency.then].get_or_insert(place);
        }
    }
    // Walking back as many steps as there are events must end on a cycle.
    let any = stuck.iter().position(|&stuck| stuck).expect(STUCK);
    let start = (0..followers.len()).fold(any, |place, _| awaits[place].expect(STUCK));

    let mut reached_by = vec![None; followers.len()];
    let mut frontier = VecDeque::from([start]);
    while reached_by[start].is_none() {
        let place = frontier.pop_front().expect("the start is on a cycle");
        for &dependency in &followers[place] {
            if reached_by[dependency.then].is_none() {
                reached_by[dependency.then] = Some((place, dependency));
                frontier.push_back(dependency.then);
            }
        }
    }
    let back = |&(place, _): &(usize, _)| reached_by[place].filter(|_| place != start);
    let mut cycle: Vec<_> = std::iter::successors(reached_by[start], back).collect();
    cycle.reverse();
    cycle
}
