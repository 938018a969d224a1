use std::io::Write;

use inorder_stm::drive::Worker;
use inorder_stm::runtime::{Costs, simulate};
use inorder_stm::{Calibration, Engine, Error, Job, Report, State};
use inorder_workloads::replay::{
    Options, Replay, ReplayError, ReplayOperator, Replayed, operators,
};
use inorder_workloads::trace::{Reading, Trace};
use inorder_workloads::{Execute, Instance, Plan, Timed, Workload, workloads};

pub fn sequential(job: &Job<'_>, state: &mut State) -> Result<Report, Error> {
    job.run(state)
}

pub fn speculating(job: &Job<'_>, state: &mut State) -> Result<Report, Error> {
    let engine = Engine::new(3).always_speculate(true);
    engine.chunk(5).run(job, state)
}

/// Pulls up to so many events at a time, and runs those at the places in `order`, in that order.
pub fn in_order(
    events: usize,
    order: &[usize],
) -> impl FnMut(&Job<'_>, &mut State) -> Result<Report, Error> {
    move |job, state| {
        let (mut chunk, mut outputs, mut worker) = (job.chunk(), job.outputs(), Worker::default());
        while chunk.fill(events) {
            let run = |&at: &usize| chunk.run(at..at + 1, state, &mut worker, &mut outputs);
            let ran = order.iter().try_for_each(run);
            job.deliver(&chunk, &mut outputs, ran)?;
        }
        Ok(worker.report)
    }
}

/// In virtual time, where workers overlap and clocks are exact however busy the machine is.
pub fn simulated<R>(body: impl FnOnce() -> R) -> R {
    simulate(Costs::default(), 1, body)
}

fn pairs(settings: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = settings.split_whitespace();
    pairs.map(|pair| pair.split_once('=').unwrap())
}

/// `settings` are parameters, `seed` and `rate`, as `name=value` between spaces.
pub fn plan(workload: &dyn Workload, events: usize, settings: &str) -> Plan {
    let mut plan = Plan::new(workload, events);
    plan.calibration = Some(Calibration::from_steps_per_us(100.0));
    for (name, value) in pairs(settings) {
        match name {
            "seed" => plan.seed = value.parse().unwrap(),
            "rate" => plan.rate = value.parse().ok(),
            _ => plan.params.set(name, value).unwrap(),
        }
    }
    plan
}

pub fn workload(name: &str) -> &'static dyn Workload {
    *workloads().iter().find(|it| it.name() == name).unwrap()
}

pub fn instance(name: &str, events: usize, settings: &str) -> Instance {
    let plan = plan(workload(name), events, settings);
    workload(name).generate(&plan).unwrap()
}

pub fn timed_sequentially(instance: &Instance) -> Timed {
    instance.timed(None, &mut sequential).unwrap()
}

/// `line` is an operator and its settings. `:field=column` maps a field.
pub fn configured(line: &str) -> Result<Replay, ReplayError> {
    let (operator, options) = options_of(line)?;
    Replay::new(&operator, options)
}

/// In a time `format`, `_` stands for a space.
pub fn options_of(line: &str) -> Result<(ReplayOperator, Options), ReplayError> {
    let (name, settings) = line.split_once(' ').unwrap_or((line, ""));
    let operator = *operators().iter().find(|it| it.name() == name).unwrap();
    let mut options = Options::new(&operator);
    let reading = &mut options.reading;
    for (name, value) in pairs(settings) {
        match name {
            "skip" => reading.set("skip_bad_rows", value)?,
            "unit" => reading.set("time_unit", value)?,
            "format" => reading.set("time_format", &value.replace('_', " "))?,
            "pace" => reading.pace = value.parse().ok(),
            _ if Reading::SETTINGS.iter().any(|own| own.name == name) => {
                reading.set(name, value)?
            }
            _ if name.starts_with(':') => {
                reading.map.push((name[1..].to_owned(), value.to_owned()))
            }
            _ => options.params.set(name, value)?,
        }
    }
    Ok((operator, options))
}

pub fn file(bytes: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

pub fn run_traces(
    replay: &Replay,
    traces: Vec<Trace>,
    out: &mut (dyn Write + Send),
    execute: &mut Execute<'_>,
) -> Result<Replayed, ReplayError> {
    let opened = replay.open_all(traces)?;
    opened.run(out, &mut replay.schema().state(), execute)
}

pub fn below_header(csv: &[u8]) -> Vec<String> {
    let lines = str::from_utf8(csv).unwrap().lines();
    lines.skip(1).map(str::to_owned).collect()
}

/// A trace of a header, and a row for each item.
pub fn csv<T>(
    header: &str,
    items: impl IntoIterator<Item = T>,
    row: impl Fn(T) -> String,
) -> String {
    let rows = items.into_iter().map(|item| row(item) + "\n");
    format!("{header}\n{}", String::from_iter(rows))
}

/// The lines below the header, and how the replay ended.
pub fn replay_with(
    line: &str,
    trace: impl AsRef<[u8]>,
    execute: &mut Execute<'_>,
) -> (Vec<String>, Result<Replayed, ReplayError>) {
    let (file, mut out) = (file(trace), Vec::new());
    let traces = vec![Trace::open(file.path()).unwrap()];
    let ended = configured(line).and_then(|replay| run_traces(&replay, traces, &mut out, execute));
    (below_header(&out), ended)
}

#[track_caller]
pub fn lines(line: &str, trace: impl AsRef<[u8]>) -> Vec<String> {
    let (lines, ended) = replay_with(line, trace, &mut sequential);
    ended.unwrap();
    lines
}

#[track_caller]
pub fn assert_refused(line: &str, trace: impl AsRef<[u8]>, cause: &str) {
    let (_, ended) = replay_with(line, trace, &mut sequential);
    let message = ended.unwrap_err().to_string();
    assert!(message.contains(cause), "expected {cause:?} in {message:?}");
}
