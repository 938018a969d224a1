//! The command line.

mod bench;
mod compare;
mod conform;
mod destination;
mod graph;
pub(crate) mod identity;
mod inputs;
#[cfg(not(all(feature = "nats", feature = "server")))]
mod lacking;
mod list;
#[cfg(feature = "nats")]
mod nats;
mod options;
mod plot;
mod reading;
mod remedy;
mod replay;
#[cfg(feature = "nats")]
mod replica;
mod run;
#[cfg(feature = "server")]
mod serve;
mod state_dir;

use std::collections::HashSet;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::Registry;
use crate::analyse::summary::Summary;
use crate::calibration;
use crate::error::{Error, Result, find_named, print};
use crate::fields::varying;
use crate::program;
use crate::row::Row;
use crate::runner::child;

const DEFAULT_OUT: &str = "results/latest";

/// Compares ways to run stateful stream operators in parallel, and draws the figures.
///
/// Exit status: 0 done, 1 a run failed or gave a wrong result, 2 bad usage or input.
#[derive(Parser)]
#[command(
    name = "inorder",
    version,
    after_help = "Start with: inorder run thesis --quick"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Lists executors, workloads, operators and experiments, with their parameters
    List(list::List),
    /// Measures every combination of the given settings, and prints the results
    Bench(bench::Bench),
    /// Runs experiments, stores their results, judges their claims and draws their figures
    Run(run::Run),
    /// Makes figures and the report again from stored runs, merging shards
    Plot(plot::Plot),
    /// Shows what changed between two sets of results, and exits with 1 on a regression
    Compare(compare::Compare),
    /// Streams a trace through an operator, and prints its outputs as CSV
    Replay(replay::Replay),
    /// Shows a graph, and runs it on stages or as processes on NATS
    Graph(Box<graph::Graph>),
    /// Serves a folder over HTTP, with one of four concurrency models
    #[cfg(feature = "server")]
    Serve(serve::Serve),
    #[cfg(not(feature = "server"))]
    Serve(lacking::Lacking),
    /// Runs one replica of an operator, on NATS JetStream
    #[cfg(feature = "nats")]
    Replica(replica::Replica),
    #[cfg(not(feature = "nats"))]
    Replica(lacking::Lacking),
    /// Prints a built-in experiment's file, as a start for your own
    Show {
        /// The experiment's name
        experiment: String,
    },
    /// Checks an executor or a workload's operator, and exits with 1 and a small example if it fails
    Conform(conform::Conform),
    /// Prints this machine's speed of work and simulation costs, for --calibration
    Calibrate,
    /// Prints a script that completes commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(name = child::COMMAND, hide = true)]
    ServeRuns { trial: String },
}

impl Registry {
    /// Carries out the process's command line.
    ///
    /// Runs are made in a second process of the same program, so `main` must reach this call with
    /// the same registry every time, whatever its arguments.
    pub fn main(self) -> ExitCode {
        let done = dispatch(Cli::parse().command, &self);
        program::clean_up();
        let Err(error) = done else {
            return ExitCode::SUCCESS;
        };
        if !matches!(error, Error::OutputClosed) {
            eprintln!("error: {}", remedy::worded(&error));
        }
        error.exit_status().into()
    }
}

fn dispatch(command: Command, registry: &Registry) -> Result<()> {
    match command {
        Command::List(list) => list.execute(registry),
        Command::Bench(bench) => bench.execute(registry),
        Command::Run(run) => run.execute(registry),
        Command::Plot(plot) => plot.execute(registry),
        Command::Compare(compare) => compare.execute(registry),
        Command::Graph(graph) => graph.execute(registry),
        Command::Replay(replay) => replay.execute(registry),
        #[cfg(feature = "server")]
        Command::Serve(serve) => serve.execute(),
        #[cfg(not(feature = "server"))]
        Command::Serve(lacking) => lacking.refuse("serve", "server"),
        #[cfg(feature = "nats")]
        Command::Replica(replica) => replica.execute(registry),
        #[cfg(not(feature = "nats"))]
        Command::Replica(lacking) => lacking.refuse("replica", "nats"),
        Command::Show { experiment } => {
            let all = &registry.experiments;
            let found = find_named("experiment", &experiment, all, |it| it.name);
            print(found.map_err(|cause| Error::input("show", cause))?.text)
        }
        Command::Conform(conform) => conform.execute(registry),
        Command::Calibrate => {
            let measured = calibration::full_calibration();
            if let Some(warning) = calibration::instability(&measured) {
                eprintln!("warning: {warning}");
            }
            print(options::calibration_file(&measured))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "inorder", &mut script);
            print(script)
        }
        Command::ServeRuns { trial } => child::serve(
            registry
                .find_trial(&trial)
                .map_err(|cause| Error::input(child::COMMAND, cause))?,
        ),
    }
}

/// Fails if any run did.
fn check_runs<'a>(rows: impl Iterator<Item = &'a Row>) -> Result<()> {
    match rows.filter(|row| row.outcome.is_failure()).count() {
        0 => Ok(()),
        1 => Err(Error::Failed("1 run failed".to_owned())),
        count => Err(Error::Failed(format!("{count} runs failed"))),
    }
}

/// Says why points did not run well, once for each kind of reason.
fn explain_statuses(summaries: &[Summary]) {
    let swept = varying(summaries.iter().map(|summary| summary.point));
    let mut said = HashSet::new();
    for row in summaries.iter().flat_map(|summary| &summary.rows) {
        let Some(reason) = row.outcome.fields.text("reason") else {
            continue;
        };
        let kind = reason.replace(char::is_numeric, "");
        if !row.outcome.is_ok() && said.insert((kind, row.point.text("executor"))) {
            let place = match row.point.describe(&swept).as_str() {
                "" => String::new(),
                settings => format!(" (first at {settings})"),
            };
            eprintln!("{}: {reason}{place}", row.outcome.status());
        }
    }
}
