//! The workload `union`, whose outputs cannot be recovered without the log.
//!
//! ```text
//! source ─┐
//!         ├► union ─► next ─► sink
//! source ─┘
//! ```
//! Each operator folds every value, with a reading of its own clock, into one digest, and adds both
//! to the value. The sources race, so no two runs agree, and there is no sequential run to compare
//! with. But the final outputs state their order and their readings, and a run with no failure that
//! made those decisions must give the same digests. A standby that decided anything differently
//! from an output that was already final would get every later digest wrong.

use std::sync::Arc;
use std::time::Duration;

use inorder_executors::dataflow::{Description, Event, Input, Output};
use inorder_executors::replication::run_racing;
use inorder_executors::{Executor, Setup};
use inorder_stm::params::Typed;
use inorder_stm::runtime::now;
use inorder_stm::stream::{self, Consecutive, Delivery, Emitted, Notice, Pull, Sink, Source};
use inorder_stm::{Array, BoxError, Context, Operator, Reject, Schema};

use crate::trials::executor::fields;
use crate::trials::executor::settings::THREADS;
use crate::trials::pacing::await_due;
use crate::{BadSetting, Fields, Outcome};

pub(super) const REVOKED_OUTPUTS: &str = "revoked_outputs";

const NAME: &str = "union";
const SOURCES: usize = 2;
const OPERATORS: usize = 2;
const EVENTS: Typed<u64> = Typed::integer("events", "2000", 2..=10_000_000, "of both sources");
const RATE: Typed<f64> = Typed::real("rate", "5000", 1.0..=1e10, "events a second, of both");

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
struct Value {
    source: usize,
    number: usize,
    clocks_ns: [u64; OPERATORS],
    digests: [u64; OPERATORS],
}

impl Value {
    fn new(source: usize, number: usize) -> Self {
        Self {
            source,
            number,
            ..Self::default()
        }
    }

    /// What the operator at `place` makes of it, if its digest so far is `digest`.
    fn folded(mut self, place: usize, digest: u64, clock_ns: u64) -> Self {
        let own = [self.source as u64, self.number as u64, clock_ns];
        let mix =
            |digest: u64, word: u64| (digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9);
        self.digests[place] = own.into_iter().chain(self.digests).fold(digest, mix);
        self.clocks_ns[place] = clock_ns;
        self
    }
}

struct Fold {
    place: usize,
    digest: Array<u64>,
}

impl Operator for Fold {
    type Event = Value;
    type Output = Value;

    fn process(&self, value: &Value, cx: &mut impl Context<Value>) -> Result<(), Reject> {
        let digest = *self.digest.get(cx, 0);
        let value = value.folded(self.place, digest, cx.clock_ns());
        self.digest.put(cx, 0, value.digests[self.place]);
        cx.emit(value);
        Ok(())
    }
}

/// Releases so many values on schedule. Both sources have the same one.
fn paced((source, input): (usize, Input<Value>), count: usize, gap_ns: f64) -> impl Source<Event> {
    let (mut next, mut origin_ns) = (0, None);
    stream::from_fn(move |batch: &mut Consecutive<Vec<Event>>, request| {
        if next == count {
            return Ok(Pull::End);
        }
        let origin_ns = *origin_ns.get_or_insert_with(now);
        let due_ns = |number| origin_ns + (number as f64 * gap_ns) as u64;
        let due = await_due((next..count).take(request.max), due_ns);
        batch.events =
            Vec::from_iter((next..next + due).map(|at| input.event(Value::new(source, at))));
        batch.first.event = next as u64;
        next += due;
        Ok(if due == 0 { Pull::Idle } else { Pull::Ready })
    })
}

#[derive(Default)]
struct Received {
    outputs: Vec<Value>,
    revoked: usize,
}

impl Sink<Output> for Received {
    fn deliver(&mut self, delivery: Delivery<'_, Output>) -> Result<(), BoxError> {
        let value = |output: Emitted<Output>| output.value.get::<Value>().copied();
        self.outputs.extend(delivery.outputs.filter_map(value));
        Ok(())
    }

    fn foresee(&mut self, notice: Notice<'_, Emitted<Output>>) {
        if let Notice::Revoked(count) = notice {
            self.revoked += count;
        }
    }
}

pub(super) fn is_named_by(point: &Fields) -> bool {
    point.text("workload") == Some(NAME)
}

pub(super) fn resolve(given: &Fields, passive: &dyn Executor) -> Result<Fields, BadSetting> {
    if given.text("executor") != Some(passive.name()) {
        let cause = "the workload `union` runs only under `passive`";
        return Err(BadSetting::new("executor", cause));
    }
    let mut point = Fields::new()
        .with("workload", NAME)
        .with("executor", passive.name());
    point.extend(&given.resolve(&[THREADS, EVENTS.param, RATE.param])?);
    point.extend(&given.resolve(passive.params())?);
    point.remove("operators");
    Ok(point)
}

pub(super) fn expected_time(point: &Fields) -> Duration {
    let number = |name| point.number(name).unwrap_or(1.0);
    Duration::from_secs_f64(number("events") / number("rate"))
}

pub(super) fn run(
    point: &Fields,
    passive: &dyn Executor,
    engine: Arc<dyn Executor>,
) -> Result<Outcome, BoxError> {
    let params = point.params(&[EVENTS.param, RATE.param])?;
    let events = EVENTS.get(&params) as usize;
    let counts = [events / SOURCES, events - events / SOURCES];
    let gap_ns = SOURCES as f64 * 1e9 / RATE.get(&params);
    let graph = Description::new();
    let names = ["first", "second"];
    let mut values = graph.input(names[0]).union("both", [graph.input(names[1])]);
    for (place, name) in ["union", "next"].into_iter().enumerate() {
        let fold = |schema: &mut Schema| Fold {
            place,
            digest: schema.array(name, 1, 0),
        };
        values = values.operator(name, fold).with_own_clock();
    }
    values.output("out");
    let dataflow = graph.build()?;
    let mut sources = Vec::new();
    for (source, name) in names.into_iter().enumerate() {
        let input = dataflow.input(name)?;
        sources.push((name, paced((source, input), counts[source], gap_ns)));
    }

    let threads = point.number("threads").unwrap_or(1.0) as usize;
    let setup = Setup::new(threads, point.params(passive.params())?);
    let mut received = Received::default();
    let start_ns = now();
    let report = run_racing(&dataflow, sources, &mut received, engine, &setup)?;
    let Received { outputs, revoked } = received;
    let seconds = (now() - start_ns) as f64 / 1e9;

    let mut outcome = Outcome::ok();
    let fields = &mut outcome.fields;
    fields::add_speed(fields, events as u64, seconds);
    fields::add_report(fields, &report, events as u64);
    fields.set(REVOKED_OUTPUTS, revoked);
    let flaws = Flaws::of(&outputs, counts);
    let is_exact = flaws == Flaws::default();
    fields.set("wrong_outputs", flaws.wrong);
    fields.set("lost_outputs", flaws.lost);
    fields.set("duplicate_outputs", flaws.duplicate);
    fields.set("reordered_outputs", flaws.reordered);
    fields.set("outputs_match", is_exact);
    if !is_exact {
        outcome.fail("wrong", "no run without a failure gives these outputs");
    }
    Ok(outcome)
}

/// How outputs differ from those of a run with no failure, in their order and with their clocks.
#[derive(Debug, Default, PartialEq)]
struct Flaws {
    wrong: usize,
    lost: usize,
    duplicate: usize,
    /// Those that came after a later one of their source.
    reordered: usize,
}

impl Flaws {
    fn of(outputs: &[Value], counts: [usize; SOURCES]) -> Self {
        let mut flaws = Self::default();
        let mut seen = counts.map(|count| vec![false; count]);
        let mut latest = [0; SOURCES];
        let mut digests = [0; OPERATORS];
        for output in outputs {
            let Value { source, number, .. } = *output;
            let expected = (0..OPERATORS).fold(Value::new(source, number), |value, place| {
                value.folded(place, digests[place], output.clocks_ns[place])
            });
            digests = expected.digests;
            flaws.wrong += usize::from(expected != *output);
            flaws.duplicate += usize::from(std::mem::replace(&mut seen[source][number], true));
            flaws.reordered += usize::from(number < latest[source]);
            latest[source] = latest[source].max(number);
        }
        flaws.lost = seen.iter().flatten().filter(|seen| !**seen).count();
        flaws
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The outputs of a run that decides on these sources, numbers and clocks.
    fn outputs(decisions: [(usize, usize, u64); 4]) -> [Value; 4] {
        let mut last = Value::default();
        decisions.map(|(source, number, clock_ns)| {
            let value = Value::new(source, number).folded(0, last.digests[0], clock_ns);
            last = value.folded(1, last.digests[1], clock_ns + 1);
            last
        })
    }

    #[test]
    fn a_standby_that_decides_anew_is_caught() {
        let primary = outputs([(0, 0, 10), (1, 0, 20), (0, 1, 30), (1, 1, 40)]);
        assert_eq!(Flaws::of(&primary, [2, 2]), Flaws::default());
        for standby in [
            outputs([(1, 0, 20), (0, 0, 10), (0, 1, 30), (1, 1, 40)]),
            outputs([(0, 0, 10), (1, 0, 21), (0, 1, 30), (1, 1, 40)]),
        ] {
            let spliced = [&primary[..2], &standby[2..]].concat();
            assert_eq!(Flaws::of(&spliced, [2, 2]).wrong, 2);
        }
        let repeated = outputs([(0, 0, 10), (0, 1, 20), (0, 0, 30), (1, 0, 40)]);
        let flaws = Flaws::of(&repeated, [2, 2]);
        assert_eq!((flaws.lost, flaws.duplicate, flaws.reordered), (1, 1, 1));
    }
}
