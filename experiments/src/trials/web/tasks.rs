//! The trial `tasks`: many small tasks at once and no network. Each reads 8 KiB of a file that the
//! system has cached, and is followed at once by its client's next.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use inorder_stm::params::Params;

use super::statistics::{fairness, histogram, record};
use crate::Outcome;
use crate::machine::Usage;
use crate::trials::declared::{Declared, duration, require};
use crate::trials::executor::fields::{add_speed, add_usage};

const TASK_BYTES: usize = 8 << 10;
/// A thread takes four memory maps, and Linux allows 65,530. Beyond that the process aborts.
const MOST_THREADS: f64 = 16_000.0;
const STACK_BYTES: usize = 128 << 10;

inorder_stm::params! { PARAMS = [
    MODEL = choice("model", &["threads", "yielding-threads", "event-loop"], "a thread for each client; the same, giving up the core after each task; or one thread and a queue"),
    TASKS = integer("tasks", "1", 1..=16_384, "tasks under way at once"),
    DURATION = duration("duration", "200ms", "1h", "how long to measure"),
    WORKING_SET = integer("working_set", "0", 0..=1 << 18, "bytes of its own that each client changes in every task"),
    HAND_OFF = flag("hand_off", false, "each of the `threads` blocks after a task, until a dispatcher hands it the next"),
] }

pub const TRIAL: Declared = Declared {
    name: "tasks",
    help: "cached 8 KiB reads, many at once, on threads or an event loop",
    params: PARAMS,
    measures: &[
        "events",
        "seconds",
        "throughput",
        "latency_us",
        "latency_mean_us",
        "fairness",
        "cpu_seconds",
        "context_switches",
    ],
    refine: |_, point| {
        if point.text("model") != Some("threads") {
            point.remove(HAND_OFF.param.name);
        }
        let is_threaded = point.text("model") != Some("event-loop");
        let fits = !is_threaded || point.number("tasks") <= Some(MOST_THREADS);
        require(
            fits,
            TASKS.param.name,
            "at most 16000 tasks can have a thread each",
        )
    },
    expected_time: |point| duration(point) + Duration::from_millis(20),
    run: |bench| Ok(measure(&bench.params)?),
    ..Declared::USUAL
};

/// What one thread did, for each of its clients.
struct Done {
    latency_ns: Histogram<u64>,
    counts: Vec<u64>,
}

fn measure(params: &Params) -> io::Result<Outcome> {
    let tasks = TASKS.get(params) as usize;
    let length = DURATION.get(params);
    let (threads, yields) = match MODEL.get(params) {
        "event-loop" => (1, false),
        model => (tasks, model == "yielding-threads"),
    };
    let mut file = tempfile::tempfile()?;
    file.write_all(&[1; TASK_BYTES])?;
    let window = OnceLock::new();
    let mut usage_at_start = None;
    let usage_at_end = OnceLock::new();
    let prepared = AtomicUsize::new(0);
    let hands_off = HAND_OFF.get(params);
    let serve = |dispatcher: mpsc::Sender<Thread>| {
        let after_task = || {
            if yields {
                thread::yield_now();
            } else if hands_off && dispatcher.send(thread::current()).is_ok() {
                thread::park();
            }
        };
        // Written now, so that no task meets a page for the first time.
        let sets = vec![vec![1; WORKING_SET.get(params) as usize]; tasks / threads];
        prepared.fetch_add(1, Relaxed);
        let done = take_turns(&file, sets, *window.wait(), after_task);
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
        while spawned.is_ok() && prepared.load(Relaxed) < threads {
            thread::sleep(Duration::from_millis(1));
        }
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
    let (events, seconds) = (counts.iter().sum(), length.as_secs_f64());
    add_speed(&mut outcome.fields, events, seconds);
    outcome.add_latency(&latency_ns);
    let fields = &mut outcome.fields;
    fields.set("latency_mean_us", latency_ns.mean() / 1e3);
    fields.set("fairness", fairness(&counts));
    add_usage(fields, usage);
    Ok(outcome)
}

/// Serves the clients with these working sets in turn. A task's latency runs from the end of its client's previous one, so it
/// includes the wait for the queue or for a core. Tasks left at the end count at their age.
fn take_turns(
    file: &File,
    mut sets: Vec<Vec<u8>>,
    (start, end): (Instant, Instant),
    after_task: impl Fn(),
) -> io::Result<Done> {
    let (clients, mut latency_ns) = (sets.len(), histogram(2));
    let mut counts = vec![0; clients];
    let mut since = vec![start; clients];
    let mut buffer = [0; TASK_BYTES];
    for client in (0..clients).cycle() {
        #[cfg(unix)]
        std::os::unix::fs::FileExt::read_exact_at(file, &mut buffer, 0)?;
        #[cfg(windows)]
        std::os::windows::fs::FileExt::seek_read(file, &mut buffer, 0)?;
        let lines = black_box(&mut sets[client]).iter_mut().step_by(64);
        lines.for_each(|byte| *byte ^= buffer[0]);
        let now = Instant::now();
        if now >= end {
            break;
        }
        record(&mut latency_ns, now - since[client]);
        since[client] = now;
        counts[client] += 1;
        after_task();
    }
    (since.into_iter()).for_each(|time| record(&mut latency_ns, end - time));
    Ok(Done { latency_ns, counts })
}
