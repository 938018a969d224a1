use std::ops::Range;
use std::time::Duration;

use hdrhistogram::Histogram;
use inorder_executors::stage::{
    Backlog, LowestFirst, Queue, ResponseTime, Sample, Stages, WhenFull,
};
use inorder_stm::BoxError;
use inorder_stm::runtime::{Lock, now};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::load::{Arrivals, block};
use super::users::Users;
use super::{Bench, Declared, MODE, check_times, queued};
use crate::{BadSetting, Fields, Outcome};

inorder_stm::params! { PARAMS = [
    MODE,
    POLICY = choice("policy", &["backlog", "token-bucket", "shed-costly", "none"], "how the stage defends itself"),
    DURATION = duration("duration", "120s", "1h", "the spike runs from a sixth of this to two thirds"),
    TARGET = duration("target", "1s", "10s", "for the 90th percentile; service times scale with it"),
    SPIKE_LOAD = real("spike", "10", 0.1..=100.0, "the spike's load over capacity; otherwise it is 0.5"),
    URGENT_SHARE = real("urgent_share", "0", 0.0..=1.0, "the share of requests in a more important class"),
    USERS = integer("users", "0", 0..=100_000, "closed-loop users in the spike, of whom 3 are there throughout; with 0 the load is open-loop"),
    CLASSES = choice("classes", &["one", "priority", "cost"], "every second user is more important; with cost, those ask only what is cheap and the rest what is costly"),
    THINK = duration("think", "20ms", "1m", "a user's pause after an answer"),
    REFUSED_PAUSE = duration("refused_pause", "5s", "1m", "a user's pause after a refusal"),
] }

pub const TRIAL: Declared = Declared {
    name: "overload",
    help: "a spike of cheap and costly requests on a stage that can serve 100 in the target time",
    params: PARAMS,
    measures: &[
        "latency_us",
        "response_p90_ms",
        "throughput",
        "rejections",
        "queue_length",
        "p90_over_target",
        "onset_p90_over_target",
        "spike_p90_over_target",
        "goodput_share",
        "rejected_share",
        "cheap_p90_ms",
        "cheap_rejected_share",
        "costly_rejected_share",
        "urgent_rejected_share",
        "ordinary_rejected_share",
        "urgent_over_ordinary",
    ],
    refine,
    run,
    ..Declared::USUAL
};

fn refine(_: &Fields, point: &mut Fields) -> Result<(), BadSetting> {
    let params = point.params(PARAMS)?;
    let unused: &[_] = match (USERS.get(&params), POLICY.get(&params)) {
        (0, _) => &[CLASSES.param, THINK.param, REFUSED_PAUSE.param],
        (_, "shed-costly") => {
            let cause = "`shed-costly` drops requests without an answer, which `users` would wait for: use `classes = cost`";
            return Err(BadSetting::new(POLICY.param.name, cause));
        }
        _ => &[SPIKE_LOAD.param, URGENT_SHARE.param],
    };
    unused.iter().for_each(|param| point.remove(param.name));
    check_times(point, &[TARGET.param.name, REFUSED_PAUSE.param.name])
}

const THREADS: usize = 4;
/// Service times over the target. With a fifth costly, their mean is 0.04.
const CHEAP: f64 = 0.004;
const COSTLY: f64 = 0.184;
const COSTLY_SHARE: f64 = 0.2;
const SPIKE: Range<f64> = 1.0 / 6.0..2.0 / 3.0;
/// The spike's second half. Closed-loop fields describe it alone, without the onset.
const STEADY: Range<f64> = SPIKE.start.midpoint(SPIKE.end)..SPIKE.end;
const CALM_USERS: usize = 3;

#[derive(Clone, Copy)]
struct Request {
    due_ns: u64,
    costly: bool,
    urgent: bool,
    phase: Phase,
    user: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Calm,
    Onset,
    Measured,
}

impl Phase {
    fn at(progress: f64, measured: &Range<f64>) -> Self {
        if measured.contains(&progress) {
            Self::Measured
        } else if SPIKE.contains(&progress) {
            Self::Onset
        } else {
            Self::Calm
        }
    }
}

/// Requests that are counted together. All but the last two are of the measured phase.
#[derive(Clone, Copy)]
enum Group {
    All,
    Cheap,
    Costly,
    Urgent,
    Ordinary,
    Onset,
    Spike,
}

const GROUPS: usize = Group::Spike as usize + 1;

impl Request {
    fn groups(self) -> impl Iterator<Item = usize> {
        let cost = [Group::Cheap, Group::Costly][usize::from(self.costly)];
        let class = [Group::Ordinary, Group::Urgent][usize::from(self.urgent)];
        let groups = match self.phase {
            Phase::Calm => [None; 4],
            Phase::Onset => [Some(Group::Onset), Some(Group::Spike), None, None],
            Phase::Measured => [Group::All, Group::Spike, cost, class].map(Some),
        };
        groups.into_iter().flatten().map(|group| group as usize)
    }
}

struct Tally {
    offered: [u64; GROUPS],
    latencies_ns: [Histogram<u64>; GROUPS],
    /// The service time of those answered within 1.5 times the target, before the spike's end.
    good: Duration,
}

impl Tally {
    fn p90_seconds(&self, group: Group) -> f64 {
        match &self.latencies_ns[group as usize] {
            answered if answered.is_empty() => f64::NAN,
            answered => answered.value_at_quantile(0.9) as f64 / 1e9,
        }
    }

    fn rejected_share(&self, group: Group) -> f64 {
        1.0 - self.latencies_ns[group as usize].len() as f64 / self.offered[group as usize] as f64
    }
}

fn queue(policy: &str, classes: usize) -> Queue<Request> {
    let queue = Queue::builder("service")
        .batch(1)
        .born(|request: &Request| request.due_ns);
    let queue = queue.classes(classes, |request| usize::from(!request.urgent));
    match policy {
        "shed-costly" => (queue.capacity(100))
            .policy(LowestFirst::new(|request: &Request| request.costly))
            .when_full(WhenFull::shed(|request: &Request| request.costly, drop)),
        _ => queue.capacity(100_000).when_full(WhenFull::Reject),
    }
    .build()
}

/// Offers Poisson arrivals, whatever becomes of them.
fn open_loop(bench: &Bench<'_>, offer: impl Fn(Request) -> bool) {
    let params = &bench.params;
    let mean_cost = COSTLY * COSTLY_SHARE + CHEAP * (1.0 - COSTLY_SHARE);
    let capacity = THREADS as f64 / TARGET.get(params).as_secs_f64() / mean_cost;
    let (spike, urgent_share) = (SPIKE_LOAD.get(params), URGENT_SHARE.get(params));
    let rate = |progress| match SPIKE.contains(&progress) {
        true => capacity * spike,
        false => capacity * 0.5,
    };
    let mut arrivals = Arrivals::new(bench.run.seed, bench.duration(), rate);
    while arrivals.wait(|due_ns, arrivals| {
        offer(Request {
            due_ns,
            costly: arrivals.rng.random_bool(COSTLY_SHARE),
            urgent: arrivals.rng.random_bool(urgent_share),
            phase: Phase::at(arrivals.progress(), &SPIKE),
            user: None,
        });
    }) {}
}

/// Offers each user's next request once its last has been answered or refused.
fn closed_loop(bench: &Bench<'_>, users: &Users, offer: impl Fn(Request) -> bool) {
    let (classes, pause) = (CLASSES.get(&bench.params), REFUSED_PAUSE.get(&bench.params));
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(bench.run.seed);
    for user in 0..bench.count(USERS) {
        // Users who came all at once would be refused, and so come back, in waves for ever.
        let joins = match user < CALM_USERS {
            true => Duration::ZERO,
            false => bench.duration().mul_f64(SPIKE.start) + pause.mul_f64(rng.random()),
        };
        users.ask_after(user, joins);
    }
    let (start_ns, duration_ns) = (now(), bench.duration().as_nanos() as u64);
    while let Some((due_ns, user)) = users.next(start_ns + duration_ns) {
        let progress = due_ns.saturating_sub(start_ns) as f64 / duration_ns as f64;
        if user >= CALM_USERS && progress >= SPIKE.end {
            continue;
        }
        let urgent = classes != "one" && user % 2 == 0;
        let request = Request {
            due_ns,
            costly: match classes {
                "cost" => !urgent,
                _ => rng.random_bool(COSTLY_SHARE),
            },
            urgent,
            phase: Phase::at(progress, &STEADY),
            user: Some(user),
        };
        if !offer(request) {
            users.ask_after(user, pause);
        }
    }
}

fn run(bench: &Bench<'_>) -> Result<Outcome, BoxError> {
    let params = &bench.params;
    let (target, think) = (TARGET.get(params), THINK.get(params));
    let is_closed = USERS.get(params) > 0;
    let has_classes = URGENT_SHARE.get(params) > 0.0 || CLASSES.get(params) != "one";
    let queue = queue(POLICY.get(params), if has_classes { 2 } else { 1 });
    let empty = Histogram::new(3)?;
    let tally = Lock::new(Tally {
        offered: [0; GROUPS],
        latencies_ns: [(); GROUPS].map(|()| empty.clone()),
        good: Duration::ZERO,
    });
    let users = Users::default();
    let spike_end_ns = now() + bench.duration().mul_f64(SPIKE.end).as_nanos() as u64;

    let mut stages = Stages::new();
    let pool = stages.pool(THREADS);
    stages.add(&queue, pool, |requests, _| {
        let (request, start_ns) = (requests[0], now());
        block(target.mul_f64(if request.costly { COSTLY } else { CHEAP }));
        let end_ns = now();
        if let Some(user) = request.user {
            users.ask_after(user, think);
        }
        let latency = Duration::from_nanos(end_ns - request.due_ns);
        let mut tally = tally.lock();
        (request.groups())
            .try_for_each(|group| tally.latencies_ns[group].record(latency.as_nanos() as u64))?;
        let is_timely = latency <= target.mul_f64(1.5) && end_ns <= spike_end_ns;
        if request.phase == Phase::Measured && is_timely {
            tally.good += Duration::from_nanos(end_ns - start_ns);
        }
        Ok(())
    });
    stages.source("load", |_| {
        let offer = |request: Request| {
            let mut tally = tally.lock();
            request.groups().for_each(|group| tally.offered[group] += 1);
            drop(tally);
            queue.try_send(request).is_ok()
        };
        match is_closed {
            true => closed_loop(bench, &users, offer),
            false => open_loop(bench, offer),
        }
        Ok(())
    });
    let token_bucket = ResponseTime::new(target).faster(1.0 / target.as_secs_f64());
    match POLICY.get(params) {
        "backlog" => stages.control(&queue, Backlog::new(target)),
        "token-bucket" => stages.control(&queue, token_bucket),
        _ => {}
    }
    let samples = bench.sample(stages)?;

    let (mut outcome, tally) = (Outcome::ok(), tally.into_inner());
    let measured = if is_closed { STEADY } else { SPIKE };
    let seconds = bench.duration().as_secs_f64() * (measured.end - measured.start);
    let over_target = |group| tally.p90_seconds(group) / target.as_secs_f64();
    outcome.add_latency(&tally.latencies_ns[Group::All as usize]);
    let fields = &mut outcome.fields;
    fields.set("p90_over_target", over_target(Group::All));
    fields.set("onset_p90_over_target", over_target(Group::Onset));
    fields.set("spike_p90_over_target", over_target(Group::Spike));
    let good_seconds = tally.good.as_secs_f64();
    fields.set("goodput_share", good_seconds / (THREADS as f64 * seconds));
    fields.set("rejected_share", tally.rejected_share(Group::All));
    fields.set("cheap_p90_ms", tally.p90_seconds(Group::Cheap) * 1e3);
    fields.set("cheap_rejected_share", tally.rejected_share(Group::Cheap));
    fields.set("costly_rejected_share", tally.rejected_share(Group::Costly));
    let [urgent, ordinary] = [Group::Urgent, Group::Ordinary].map(|of| tally.rejected_share(of));
    if urgent.is_finite() && ordinary.is_finite() {
        fields.set("urgent_rejected_share", urgent);
        fields.set("ordinary_rejected_share", ordinary);
        fields.set("urgent_over_ordinary", urgent / ordinary);
    }
    let response = |sample: &Sample| sample.p90.map_or(f64::NAN, |p90| p90.as_secs_f64() * 1e3);
    bench.add_series(&mut outcome, "response_p90_ms", &samples, response);
    bench.add_series(&mut outcome, "throughput", &samples, Sample::throughput);
    let rejections = |sample: &Sample| sample.rate(sample.counts.rejected + sample.counts.shed);
    bench.add_series(&mut outcome, "rejections", &samples, rejections);
    bench.add_series(&mut outcome, "queue_length", &samples, queued);
    Ok(outcome)
}
