//! What another crate could add, written with the public API alone.

use std::fs;
use std::io::Write;
use std::path::Path;

use inorder::executors::toolkit::Protocol;
use inorder::executors::{Promise, Setup};
use inorder::stm::drive::Worker;
use inorder::stm::measure::{Better, Measure, Unit};
use inorder::stm::{Error, Job, Report, State, runtime};
use inorder::{BadSetting, Fields, Outcome, Registry, Run, Trial};

#[allow(dead_code, reason = "its `main` is not this program's")]
#[path = "../../examples/own_workload.rs"]
mod example;

pub fn registry() -> Registry {
    let picky = Protocol::new("picky", Promise::InputOrder, "refuses", |_, _, _| {
        Err(Error::Unsupported("not this one".into()))
    });
    example::registry()
        .trial(Scripted)
        .executor(picky)
        .graph(crate::graphs::Tangle)
        .executor(crate::graphs::Relay)
        .executor(BACKWARDS)
        .executor(STALLING)
        .executor(crate::simulation::SPINNING)
        .executor(crate::simulation::TWO_FACED)
}

/// Its throughput is `size` times 100, plus the seed, unless `style` makes it misbehave.
struct Scripted;

impl Trial for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    fn resolve(&self, given: &Fields) -> Result<Fields, BadSetting> {
        let size = given.text("size").unwrap_or("1").parse::<u64>();
        let size = size.map_err(|cause| BadSetting::new("size", cause))?;
        let style = given.text("style").unwrap_or("plain");
        Ok(Fields::new().with("style", style).with("size", size))
    }

    fn declared_measures(&self) -> Vec<Measure> {
        let mut measures = inorder::named_measures(&["throughput", "speedup", "delay_us", "queue"]);
        let backlog = Measure::new("backlog", Unit::Plain, Better::Lower, "events that wait");
        measures.push(backlog);
        measures
    }

    fn baseline(&self, point: &Fields) -> Option<Fields> {
        Some(point.clone().with("style", "plain"))
    }

    fn run(&self, run: &Run) -> Outcome {
        let mut throughput = run.point.number("size").unwrap() * 100.0 + run.seed as f64;
        match run.point.text("style").unwrap() {
            "double" => throughput *= 2.0,
            "panic" => panic!("as scripted"),
            "exit" => std::process::exit(7),
            "hang" => hang(),
            "noisy" => throughput *= [0.99, 1.01][run.seed as usize % 2],
            "fragile" if Path::new("broken").exists() => panic!("as scripted"),
            "uninstall" => {
                drop(fs::remove_file(std::env::current_exe().unwrap()));
                std::process::exit(7)
            }
            "chatty" => print!("no line end"),
            _ => {}
        }
        if run.recorded && Path::new("stop-after-3").exists() {
            let tally = fs::File::options().append(true).open("stop-after-3");
            let mut tally = tally.unwrap();
            tally.write_all(b".").unwrap();
            if tally.metadata().unwrap().len() > 3 {
                eprintln!("stopped");
                hang();
            }
        }
        if Path::new("by-process").exists() {
            throughput *= f64::from(std::process::id());
        }
        let pace = if Path::new("slow").exists() { 0.5 } else { 1.0 };
        let mut outcome = Outcome::ok();
        outcome.fields.set("throughput", throughput * pace);
        outcome.fields.set("goodput_share", 0.99 * pace);
        outcome.fields.set("backlog", 8.0 * pace);
        outcome.fields.set("undeclared", 8.0 * pace);
        outcome.add_histogram("delay_us", [(10.0, 90), (throughput, 10)]);
        outcome.add_series("queue", [(0.0, 0.0), (0.5, throughput)]);
        outcome
    }
}

fn hang() -> ! {
    loop {
        std::thread::park();
    }
}

/// Says that it keeps order, and runs each pair of events backwards.
const BACKWARDS: Protocol = Protocol::new("backwards", Promise::InputOrder, "", swap_pairs);

fn swap_pairs(job: &Job<'_>, state: &mut State, _: &Setup) -> Result<Report, Error> {
    let (mut chunk, mut outputs, mut worker) = (job.chunk(), job.outputs(), Worker::default());
    while chunk.fill(2) {
        let run = |at| chunk.run(at..at + 1, state, &mut worker, &mut outputs);
        let ran = (0..chunk.len()).rev().try_for_each(run);
        job.deliver(&chunk, &mut outputs, ran)?;
    }
    job.finish(state)?;
    Ok(worker.report)
}

const STALLING: Protocol = Protocol::new("stalling", Promise::InputOrder, "", stall_once);

/// Stalls for 200 ms before its 500th event.
fn stall_once(job: &Job<'_>, state: &mut State, _: &Setup) -> Result<Report, Error> {
    let (mut chunk, mut outputs, mut worker) = (job.chunk(), job.outputs(), Worker::default());
    let mut event = 0;
    while chunk.fill(1) {
        event += 1;
        if event == 500 {
            runtime::sleep_until(runtime::now() + 200_000_000);
        }
        let ran = chunk.run(0..chunk.len(), state, &mut worker, &mut outputs);
        job.deliver(&chunk, &mut outputs, ran)?;
    }
    job.finish(state)?;
    Ok(worker.report)
}
