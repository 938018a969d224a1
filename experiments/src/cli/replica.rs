//! `inorder replica`: replication across machines, on NATS JetStream.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use inorder_executors::recovery::{
    Cause, InputWatch, Milestone, Recovery, RecoveryError, Settings,
};
use inorder_stm::runtime::MAX_THREADS;
use inorder_stm::{Job, Report, State};
use inorder_workloads::replay::{Options, Replay};

use super::identity;
use super::inputs::{Inputs, report};
use super::nats::{Connection, Keeping, lease, stored_identity};
use super::options::duration;
use super::reading::Reading;
use crate::error::{Error, Result, unknown};
use crate::{Registry, machine};

#[derive(Args)]
pub struct Replica {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Creates a job and publishes a trace as its input; run again, it carries on where it stopped
    Feed(Box<Feed>),
    /// Runs one replica of a job until the job's input ends
    Run(Run),
    /// Prints a job's output as CSV, and follows it to its end
    Read(Connection),
    /// Deletes a job's input, output and state from the servers
    Remove(Connection),
}

#[derive(Args)]
struct Feed {
    /// A trace, as for `replay`; - is standard input
    file: PathBuf,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    keeping: Keeping,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// Every replica works, and their outputs are compared
    Active,
    /// The holder of a lease works, and the others stand by
    Passive,
}

#[derive(Args)]
struct Run {
    /// How the job's replicas share it
    #[arg(long, value_enum)]
    mode: Mode,
    /// This replica's engine: any executor that keeps order
    #[arg(long, value_name = "E", default_value = "speculative")]
    engine: String,
    /// Threads of this replica's engine [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64))]
    threads: Option<u16>,
    /// Whether to start on an input before the servers have agreed on its place
    #[arg(long, value_name = "true|false", default_value_t = true, action = clap::ArgAction::Set)]
    speculate: bool,
    /// The time from one checkpoint to the next
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration)]
    checkpoint_interval: Duration,
    /// How long a silent primary keeps its place
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = lease)]
    lease: Duration,
    #[command(flatten)]
    connection: Connection,
}

impl Replica {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        match &self.action {
            Action::Feed(feed) => feed.execute(registry),
            Action::Run(run) => run.execute(registry),
            Action::Read(connection) => connection.read("replica"),
            Action::Remove(connection) => Ok(connection.open()?.remove()?),
        }
    }
}

impl Feed {
    fn execute(&self, registry: &Registry) -> Result<()> {
        let (operator, files) = (&self.reading.operator, std::slice::from_ref(&self.file));
        if registry.find_graph(operator).is_some() {
            let cause = format!("`{operator}` is a graph; use `inorder graph`");
            return Err(Error::input("--operator", cause));
        }
        let inputs = Inputs::new(registry, files, &self.reading, &[], None)?;
        let watch = InputWatch::new(&[&self.file]);
        let inputs = inputs.for_job(|| stored_identity(&self.connection.open()?))?;
        let (identity, opened) = (inputs.identity()?, inputs.open()?);
        let remote = self.connection.open()?;
        let (batch, copies) = (self.keeping.batch, self.keeping.copies());
        let feed = remote.feed(&identity, inputs.replay.header(), batch, copies);
        let mut feed = feed.map_err(|error| match error.cause {
            Cause::AnotherJob { .. } => self.connection.refusal(format!(
                "{}; choose another --job, or delete it with `inorder replica remove`",
                error.cause
            )),
            _ => error.into(),
        })?;
        feed.watch(watch.clone());
        // A file goes event by event, so that the next run can carry on after any of them. What a
        // live stream has given leaves at once.
        let is_live = watch.is_live();
        let packet_events = if is_live { batch } else { 1 };
        let fed = remote.while_feeding(&watch, || {
            let mut failure = None;
            let packed = opened.pack(packet_events as usize, &mut |packet| {
                let pushed = (feed.push_packet(&packet))
                    .and_then(|()| if is_live { feed.flush() } else { Ok(()) });
                pushed.map_err(|error| io::Error::other(failure.insert(error).to_string()))
            });
            // The events before a bad row take effect, as in a replay.
            failure.map_or_else(|| feed.flush(), Err)?;
            match &packed {
                Ok(_) => feed.end()?,
                Err(bad_input) => remote.break_off_input(bad_input),
            }
            Ok(packed)
        });
        let packed = fed.map_err(|error| advise_on_size(error, is_live))??;
        report(&packed);
        eprintln!(
            "fed {} events of {} rows, and skipped {}",
            packed.events, packed.rows, packed.skipped
        );
        Ok(())
    }
}

/// Only a live feed's messages can be made smaller: a file's are cut to fit.
fn advise_on_size(error: RecoveryError, is_live: bool) -> Error {
    let advice = "raise max_payload, or remove the job and feed it with a lower --batch";
    match &error.cause {
        cause @ Cause::TooLarge { .. } if is_live => {
            Error::input(&error.place, format!("{cause}; {advice}"))
        }
        _ => error.into(),
    }
}

impl Run {
    fn settings(&self, registry: &Registry) -> Result<Settings> {
        let mut engines = registry.executors();
        engines.retain(|engine| {
            engine.preserves_order() && !["passive", "active"].contains(&engine.name())
        });
        let names = engines.iter().map(|engine| engine.name());
        let engine = (engines.iter().find(|engine| engine.name() == self.engine))
            .ok_or_else(|| Error::input("--engine", unknown("engine", &self.engine, names)))?;
        let threads = self.threads.map_or_else(machine::cores, usize::from);
        let mut settings = Settings::on(engine.clone(), threads);
        settings.checkpoint_interval = self.checkpoint_interval;
        settings.lease = (self.mode == Mode::Passive).then_some(self.lease);
        settings.speculate = self.speculate;
        Ok(settings)
    }

    fn execute(&self, registry: &Registry) -> Result<()> {
        let (settings, connection) = (self.settings(registry)?, &self.connection);
        let (remote, definition) = connection.definition("replica")?;
        let stored = definition.identity;
        let name = stored.operator();
        let operator = (registry.find_operator(name))
            .ok_or_else(|| connection.refusal(format!("this program has no operator `{name}`")))?;
        let mut options = Options::new(operator);
        for (name, value) in stored.params() {
            (options.params.set(name, value)).map_err(|cause| connection.refusal(cause))?;
        }
        let store = remote.join(&identity::of_operator(operator, &options.params))?;
        let replay = Replay::new(operator, options)?;
        let recovery = Recovery::new(store).accepting(|state| match replay.late(state) {
            late @ 1.. if !identity::drops_late(&stored) => Err(format!(
                "{late} events came too late; to leave them out, feed it anew with --late drop"
            )),
            _ => Ok(()),
        });

        let mut state = replay.schema().state();
        let mut ran = Ok(None);
        let mut execute = |job: &Job<'_>, state: &mut State| {
            ran = recovery.run(job, state, &settings, &mut tell);
            Ok(Report::default())
        };
        let (packets, out) = (&mut || recovery.take_packet(), &mut recovery.output());
        replay.run_packets(packets, out, &mut state, &mut execute)?;
        if let Some(report) = ran? {
            eprintln!(
                "finished: {} events started ahead of the final order, {} output messages were there already",
                report.speculated, report.counters["repeated_messages"]
            );
            if let late @ 1.. = replay.late(&state) {
                eprintln!("{late} events came late and were left out");
            }
        }
        Ok(())
    }
}

fn tell(milestone: Milestone) {
    match milestone {
        Milestone::StandingBy => eprintln!("standing by"),
        Milestone::Primary => eprintln!("became the primary"),
        Milestone::Deposed => eprintln!("lost the lease"),
        Milestone::Starting(inputs) => eprintln!("starting after input message {inputs}"),
        Milestone::Note(note) => eprintln!("{note}"),
        _ => {}
    }
}
