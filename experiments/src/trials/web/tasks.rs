//! The trial `tasks`: many small tasks at once and no network. Each reads 8 KiB of a file that the
//! system has cached, and is followed at once by its client's next.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{OnceLock, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use inorder_stm::measure::Measure;
use inorder_stm::params::Param;

use super::statistics::{fairness, histogram, record};
use crate::machine::Usage;
use crate::trials::executor::fields::{add_speed, add_usage};
use crate::{BadSetting, Fields, Outcome, Run, Status, Trial, named_measures};

const TASK_BYTES: usize = 8 << 10;
const STACK_BYTES: usize = 128 << 10;

inorder_stm::params! { PARAMS = [
    MODEL = choice("model", &["threads", "yielding-threads", "event-loop"], "a thread for each client; the same, giving up the core after each task; or one thread and a queue"),
    TASKS = integer("tasks", "1", 1..=16_384, "tasks under way at once"),
    DURATION = duration("duration", "200ms", "1h", "how long to measure"),
    HAND_OFF = flag("hand_off", false, "each of the `threads` blocks after a task, until a dispatcher hands it the next"),
] }

pub struct Tasks;

/// What one thread did, for each of its clients.
struct Done {
    latency_ns: Histogram<u64>,
    counts: Vec<u64>,
}

impl Trial for Tasks {
    fn name(&self) -> &str {
        "tasks"
    }

    fn help(&self) -> &str {
        "cached 8 KiB reads, many at once, on threads or an event loop"
    }

    fn params(&self) -> Vec<Param> {
        PARAMS.to_vec()
    }

    fn resolve(&self, given: &Fields) -> Result<Fields, BadSetting> {
        let mut point = given.resolve(PARAMS)?;
        if MODEL.get(&given.params(PARAMS)?) != "threads" {
            point.remove(HAND_OFF.param.name);
        }
        Ok(point)
    }

    fn declared_measures(&self) -> Vec<Measure> {
        named_measures(&[
            "events",
            "seconds",
            "throughput",
            "latency_us",
            "latency_mean_us",
            "fairness",
            "cpu_seconds",
            "context_switches",
        ])
    }

    fn run(&self, run: &Run) -> Outcome {
        measure(&run.point).unwrap_or_else(|error| Outcome::failed(Status::Error.name(), error))
    }

    fn expected_time(&self, point: &Fields) -> Duration {
        let length = point.params(PARAMS).map(|params| DURATION.get(&params));
        length.unwrap_or_default() + Duration::from_millis(20)
    }
}

fn measure(point: &Fields) -> io::Result<Outcome> {
    let params = point.params(PARAMS).map_err(io::Error::other)?;
    let tasks = TASKS.get(&params) as usize;
    let length = DURATION.get(&params);
    let (threads, yields) = match MODEL.get(&params) {
        "event-loop" => (1, false),
        model => (tasks, model == "yielding-threads"),
    };
    let mut file = tempfile::tempfile()?;
    file.write_all(&[1; TASK_BYTES])?;
    let window = OnceLock::new();
    let mut usage_at_start = None;
    let usage_at_end = OnceLock::new();
    let hands_off = HAND_OFF.get(&params);
    let serve = |dispatcher: mpsc::Sender<Thread>| {
        let after_task = || {
            if yields {
                thread::yield_now();
            } else if hands_off && dispatcher.send(thread::current()).is_ok() {
                thread::park();
            }
        };
        let done = take_turns(&file, tasks / threads, *window.wait(), after_task);
        // By the first to stop, so that ending thousands of threads is not counted.
        usage_at_end.get_or_init(Usage::now);
        done
    };
    let done = thread::scope(|scope| {
        let (dispatcher, idle) = mpsc::channel();
        let spawn = move |_| {
            let dispatcher = dispatcher.clone();
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || serve(dispatcher))
        };
        let spawned: io::Result<Vec<_>> = (0..threads).map(spawn).collect();
        usage_at_start = Usage::now();
        // The threads watch the clock themselves: one that told them to stop would be starved.
        let now = Instant::now();
        window.get_or_init(|| (now, if spawned.is_ok() { now + length } else { now }));
        // This thread is the dispatcher, until the last of the others has dropped its sender.
        idle.into_iter().for_each(|thread| thread.unpark());
        let done = spawned?
            .into_iter()
            .map(|thread| thread.join().expect("it doesn't panic"));
        done.collect::<io::Result<Vec<_>>>()
    });
    let usage = Usage::between(usage_at_start, usage_at_end.into_inner().flatten());
    let mut latency_ns = histogram(2);
    let mut counts = Vec::new();
    for thread in done? {
        latency_ns += thread.latency_ns;
        counts.extend(thread.counts);
    }
    let mut outcome = Outcome::ok();
    add_speed(
        &mut outcome.fields,
        counts.iter().sum(),
        length.as_secs_f64(),
    );
    outcome.add_latency(&latency_ns);
    outcome
        .fields
        .set("latency_mean_us", latency_ns.mean() / 1e3);
    outcome.fields.set("fairness", fairness(&counts));
    add_usage(&mut outcome.fields, usage);
    Ok(outcome)
}

/// Serves `clients` in turn. A task's latency runs from the end of its client's previous one, so it
/// includes the wait for the queue or for a core. Tasks left at the end count at their age.
fn take_turns(
    file: &File,
    clients: usize,
    (start, end): (Instant, Instant),
    after_task: impl Fn(),
) -> io::Result<Done> {
    let mut latency_ns = histogram(2);
    let mut counts = vec![0; clients];
    let mut since = vec![start; clients];
    let mut buffer = [0; TASK_BYTES];
    for client in (0..clients).cycle() {
        #[cfg(unix)]
        std::os::unix::fs::FileExt::read_exact_at(file, &mut buffer, 0)?;
        #[cfg(windows)]
        std::os::windows::fs::FileExt::seek_read(file, &mut buffer, 0)?;
        let now = Instant::now();
        if now >= end {
            break;
        }
        record(
            &mut latency_ns,
            now - std::mem::replace(&mut since[client], now),
        );
        counts[client] += 1;
        after_task();
    }
    since
        .into_iter()
        .for_each(|time| record(&mut latency_ns, end - time));
    Ok(Done { latency_ns, counts })
}
