use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Owner, Reject, Schema, Work};
use rand::RngExt;
use smallvec::SmallVec;

use super::{Generator, KeyLaw, MAX_KEYS, WORK, blend, skew};
use crate::{Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "10000", 1..=MAX_KEYS, "how many cells there are"),
    skew("0"),
    READS = integer("reads", "2", 0..=1_000, "how many of its keys an event reads"),
    WRITES = integer("writes", "2", 0..=1_000, "how many of its keys an event writes, starting with those it reads"),
    CONFLICT_RATE = real("conflict_rate", "0", 0.0..=1.0, "the share of events that also read and write a hot cell"),
    HOT_KEYS = integer("hot_keys", "1", 1..=MAX_KEYS, "how many hot cells there are"),
    WORK,
    WORK_SPREAD = real("work_spread", "0", 0.0..=1.0, "work varies uniformly by this share of itself, either way"),
    PHASE = duration("phase", "0", "1h", "flips between conflict_rate and total conflict this often; 0 never does"),
] }

/// Keys in all events together, which take 4 bytes each.
const MAX_DRAWS: usize = 1_000_000_000;

pub(super) const WORKLOAD: Generator = Generator {
    name: "synthetic",
    help: "reads and writes keys drawn from a Zipf law, and a shared hot cell at a chosen rate",
    params: PARAMS,
    event_cost: None,
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let params = &plan.params;
    let (law, hot_law) = (
        KeyLaw::of(plan),
        KeyLaw::new(HOT_KEYS.get(params) as u32, 0.0),
    );
    let (reads, writes) = (READS.get(params) as usize, WRITES.get(params) as usize);
    let (conflict_rate, spread) = (CONFLICT_RATE.get(params), WORK_SPREAD.get(params));
    let mean_steps = plan.work(WORK.param.name).steps() as f64;
    let phase_events = phase_events(plan)?;
    let touched = reads.max(writes);
    if touched > 10 && plan.events.saturating_mul(touched) > MAX_DRAWS {
        let most = format!("at most {} for this many events", MAX_DRAWS / plan.events);
        return Err(plan.invalid(if reads > writes { "reads" } else { "writes" }, &most));
    }
    let mut schema = Schema::new();
    let cells = schema.array("cells", law.keys(), 0);
    let hot = schema.array("hot", hot_law.keys(), 0);
    Instance::generate(
        plan,
        schema,
        Cells {
            cells,
            hot,
            reads,
            writes,
        },
        |event, rng| {
            // Every draw is made whatever the rates, so sweeping them leaves the keys alone.
            let (chance, stretch, hot) = (
                rng.random::<f64>(),
                rng.random_range(-1.0..1.0),
                hot_law.draw(rng),
            );
            let contended = event
                .checked_div(phase_events)
                .is_some_and(|phase| phase % 2 == 1);
            Event {
                keys: (0..touched).map(|_| law.draw(rng)).collect(),
                hot: (contended || chance < conflict_rate).then_some(hot),
                work: Work::from_steps((mean_steps * (1.0 + spread * stretch)).round() as u64),
            }
        },
    )
}

/// The events that arrive in one phase or, with no rate, that one thread works through in it.
fn phase_events(plan: &Plan) -> Result<usize, ParamError> {
    let (phase, work) = (PHASE.get(&plan.params), plan.params.duration("work"));
    let events = match plan.rate {
        _ if phase.is_zero() => return Ok(0),
        Some(rate) => phase.as_secs_f64() * rate,
        None if work.is_zero() => {
            return Err(plan.invalid("phase", "0 unless there is work or a rate to time it by"));
        }
        None => phase.div_duration_f64(work),
    };
    Ok((events.round() as usize).max(1))
}

struct Event {
    keys: SmallVec<[u32; 4]>,
    hot: Option<u32>,
    work: Work,
}

struct Cells {
    cells: Array<u64>,
    hot: Array<u64>,
    reads: usize,
    writes: usize,
}

impl Operator for Cells {
    type Event = Event;
    type Output = u64;

    #[inline]
    fn process(&self, event: &Event, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let mut input = blend(1, cx.event());
        for &key in &event.keys[..self.reads] {
            input = blend(input, *self.cells.get(cx, key as usize));
        }
        if let Some(hot) = event.hot {
            input = blend(input, *self.hot.get(cx, hot as usize));
        }
        let result = cx.work(event.work, input);
        for &key in &event.keys[..self.writes] {
            self.cells.put(cx, key as usize, result);
        }
        if let Some(hot) = event.hot {
            self.hot.put(cx, hot as usize, result);
        }
        cx.emit(result);
        Ok(())
    }

    #[inline]
    fn owner(&self, event: &Event) -> Option<Owner<'_>> {
        (event.keys.len() == 1 && event.hot.is_none())
            .then(|| self.cells.owner(event.keys[0] as usize))
    }

    #[inline]
    fn hints(&self, event: &Event, hints: &mut Hints) -> bool {
        let (written, only_read) = event.keys.split_at(self.writes);
        written
            .iter()
            .for_each(|&key| self.cells.hint_write(hints, key as usize));
        only_read
            .iter()
            .for_each(|&key| self.cells.hint_read(hints, key as usize));
        if let Some(hot) = event.hot {
            self.hot.hint_write(hints, hot as usize);
        }
        true
    }
}
