//! One run. This process is the feed and the reader, so one clock times both ends.

use std::fs::File;
use std::io;
use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::time::Duration;

use hdrhistogram::Histogram;
use inorder_executors::dataflow::Event;
use inorder_executors::recovery::{Cause, InputWatch, RemoteJob};
use inorder_executors::replication::processes::{self, Settings};
use inorder_nats::Servers;
use inorder_stm::params::Params;
use inorder_stm::runtime::now;
use inorder_stm::stream::{self, Consecutive, Pull, Source};
use inorder_stm::{BoxError, Error, Job};
use inorder_workloads::graphs::{BoundGraph, applications};
use rand::SeedableRng;

use super::{
    CHECKPOINT_INTERVAL, EVENTS, KILL, LEASE, LOG_LATENCY, OPERATORS, RATE, SERVERS, SPECULATE,
};
use crate::deployment::{self, Guard, JobAddress};
use crate::trials::pacing::{add_series, await_due};
use crate::{Outcome, graph_jobs};

/// Events that go first and untimed. Once they are through, every primary is up.
const WARM_UP: usize = 16;
/// From then until the first timed event, for the standbys to start.
const SETTLING_NS: u64 = 150_000_000;
/// The run fails if no output comes for so long.
const PATIENCE: Duration = Duration::from_secs(30);
const SAMPLE: Duration = Duration::from_millis(50);

/// When the timed events are due.
struct Schedule {
    origin_ns: OnceLock<u64>,
    /// 0 without a rate.
    gap_ns: f64,
}

impl Schedule {
    /// After the origin, for the timed event of this number.
    fn due_ns(&self, event: usize) -> u64 {
        (event as f64 * self.gap_ns) as u64
    }
}

/// Releases events on schedule, however far the graph lags.
fn paced<'a>(events: &'a [Event], schedule: &'a Schedule) -> impl Source<Event> {
    let mut next = 0;
    stream::from_fn(move |batch: &mut Consecutive<&'a [Event]>, request| {
        let rest = (next..events.len()).take(request.max);
        let count = match (next.checked_sub(WARM_UP), schedule.origin_ns.get()) {
            _ if next == events.len() => return Ok(Pull::End),
            (None, _) => rest.len().min(WARM_UP - next),
            (Some(_), None) => {
                std::thread::sleep(Duration::from_millis(5));
                0
            }
            (Some(_), Some(origin_ns)) => {
                await_due(rest, |event| origin_ns + schedule.due_ns(event - WARM_UP))
            }
        };
        (batch.events, batch.first.event) = (&events[next..][..count], next as u64);
        next += count;
        Ok(if count == 0 { Pull::Idle } else { Pull::Ready })
    })
}

pub(super) fn measure(params: &Params, seed: u64) -> Result<Outcome, BoxError> {
    let micros = std::time::UNIX_EPOCH.elapsed()?.as_micros();
    let name = format!("cluster-{}-{micros}", std::process::id());
    let (own_server, urls) = match SERVERS.get(params) {
        "own" => {
            let Some(program) = deployment::server_program() else {
                return Ok(Outcome::unsupported(deployment::HOW_TO_GET_A_SERVER));
            };
            let (guard, address) = Guard::of_own_server(program)?;
            (Some(guard), address)
        }
        given => (None, given.replace(',', " ")),
    };
    let mut servers = Servers::new(urls.split_whitespace());
    servers.token = std::env::var(deployment::TOKEN).ok();
    let briefly = JobAddress::new(&servers, &name, Duration::from_secs(5))?;
    let _remover = own_server.is_none().then(|| briefly.guard()).transpose()?;
    let address = JobAddress::new(&servers, &name, deployment::PATIENCE)?;
    let remote = RemoteJob::new(servers.connect(&name)?, PATIENCE);
    // Removed from the folder at once, where the system allows, so that no kill leaves it behind.
    let mut messages = tempfile::tempfile()?;
    let ran = run_chain(params, seed, &remote, &address, &messages);
    io::Seek::rewind(&mut messages)?;
    let messages = io::read_to_string(messages)?;
    let mut outcome = ran.map_err(|cause| {
        let said = messages.lines().find(|line| line.starts_with("error"));
        let said = said.map(|said| format!("; a process said {said}"));
        format!("{cause}{}", said.unwrap_or_default())
    })?;
    let revoked = |line: &str| line.split_once("revoked batches: ")?.1.parse::<u64>().ok();
    let (revoked, fields) = (messages.lines().filter_map(revoked), &mut outcome.fields);
    fields.set("revocations", revoked.sum::<u64>());
    fields.set("failovers", messages.matches("took over").count());
    Ok(outcome)
}

fn run_chain(
    params: &Params,
    seed: u64,
    remote: &RemoteJob,
    address: &JobAddress,
    messages: &File,
) -> Result<Outcome, BoxError> {
    let operators = OPERATORS.get(params) as usize;
    let timed = EVENTS.get(params) as usize;
    let chain = applications().into_iter().find(|it| it.name() == "chain");
    let chain = chain.expect("it is built in");
    let mut chain_params = Params::new(chain.params());
    chain_params.set("length", &operators.to_string())?;
    let graph = BoundGraph::new(chain, &chain_params)?;
    let dataflow = graph.dataflow();
    let mut generator = chain.generator(dataflow, &chain_params)?;
    let mut rng = SeedableRng::seed_from_u64(seed);
    let events = Vec::from_iter((0..WARM_UP + timed).map(|number| generator(number, &mut rng)));
    let expected = sequential_output(&graph, &events)?;

    let mut settings = Settings::default();
    settings.speculate = SPECULATE.get(params);
    settings.log_latency = LOG_LATENCY.get(params);
    settings.lease = LEASE.get(params);
    settings.checkpoint_interval = CHECKPOINT_INTERVAL.get(params);
    let identity = graph_jobs::identity(chain, &chain_params, &graph);
    let stored = remote.define_graph(&identity, &graph.header(), operators, 1)?;
    let start_nodes = || -> io::Result<Vec<_>> {
        let start = |group| address.start_node(group, &settings, messages.try_clone()?.into());
        (0..operators).map(start).collect()
    };
    let mut primaries = start_nodes()?;
    let mut standbys = Vec::new();

    let rate = RATE.get(params);
    let schedule = Schedule {
        origin_ns: OnceLock::new(),
        gap_ns: if rate > 0.0 { 1e9 / rate } else { 0.0 },
    };
    let job = Job::new(dataflow, paced(&events, &schedule), Vec::new());
    let mut output = Vec::with_capacity(expected.len());
    // So many timed events had their final outputs by this time after the origin.
    let mut progress = Vec::new();
    let mut heard_ns = now();
    let mut victim = KILL.get(params).then(|| primaries.remove(operators / 2));
    let mut take = |lines: processes::Lines<'_>| {
        let now_ns = now();
        if lines.bytes.is_empty() {
            let is_stuck = now_ns - heard_ns > PATIENCE.as_nanos() as u64;
            return match is_stuck {
                true => Err(BoxError::from(format!("no output came for {PATIENCE:?}"))),
                false => Ok(()),
            };
        }
        heard_ns = now_ns;
        output.extend_from_slice(lines.bytes);
        let through = (lines.events as usize).checked_sub(WARM_UP);
        if let Some((origin_ns, events)) = schedule.origin_ns.get().zip(through) {
            let at_ns = now_ns.saturating_sub(*origin_ns);
            progress.push((at_ns, events));
            // Dropping it is a SIGKILL.
            victim.take_if(|_| events >= timed / 3);
        } else if through.is_some() {
            if victim.is_some() {
                standbys = start_nodes()?;
            }
            schedule.origin_ns.get_or_init(|| now() + SETTLING_NS);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let feed =
            scope.spawn(|| processes::feed(&stored, &job, &settings, &InputWatch::default()));
        let read = processes::read(&stored, &mut take);
        job.cancel();
        match feed.join().unwrap_or_else(|panic| resume_unwind(panic)) {
            Err(error) if !matches!(error.cause, Cause::Run(Error::Cancelled)) => Err(error.into()),
            _ => read,
        }
    })?;

    let mut outcome = Outcome::ok();
    let seconds = progress.last().map_or(0, |last| last.0) as f64 / 1e9;
    let fields = &mut outcome.fields;
    fields.set("seconds", seconds);
    fields.set("throughput", timed as f64 / seconds);
    // The operators', and this one. The server is not counted.
    fields.set("processes", operators + standbys.len() + 1);
    fields.set("outputs_match", output == expected);
    if rate > 0.0 {
        outcome.add_latency(&latencies_ns(&progress, &schedule)?);
        let deliveries =
            (progress.iter()).map(|&(at_ns, events)| (at_ns as f64 / 1e9, events as u64));
        add_series(&mut outcome, deliveries, (timed as u64, rate), SAMPLE);
    }
    if output != expected {
        outcome.fail("wrong", "the output differs from the sequential run's");
    }
    Ok(outcome)
}

fn sequential_output(graph: &BoundGraph, events: &[Event]) -> Result<Vec<u8>, Error> {
    let encoder = graph.encoder();
    let mut bytes = Vec::new();
    let sink = stream::for_each(|output| {
        encoder(&[output], &mut bytes);
        Ok(())
    });
    Job::new(graph.dataflow(), stream::slice(events), sink)
        .run(&mut graph.dataflow().schema().state())?;
    Ok(bytes)
}

/// Each event's, from when it was due.
fn latencies_ns(
    progress: &[(u64, usize)],
    schedule: &Schedule,
) -> Result<Histogram<u64>, BoxError> {
    let (mut histogram, mut before) = (Histogram::new(3)?, 0);
    for &(at_ns, events) in progress {
        for event in std::mem::replace(&mut before, events)..events {
            histogram.record(at_ns.saturating_sub(schedule.due_ns(event)))?;
        }
    }
    Ok(histogram)
}
