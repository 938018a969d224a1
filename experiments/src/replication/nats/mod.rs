//! `inorder replica`: replication across machines, on NATS JetStream.

mod checkpoint;
mod connect;
mod lease;
mod serve;
mod store;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use inorder_workloads::replay::{Options, Replay, ReplayError};
use inorder_workloads::trace::Trace;
use serde::{Deserialize, Serialize};

use super::Identity;
use crate::Registry;
use crate::cli::reading::{Reading, duration, report};
use crate::error::{Error, Result, print};
use connect::Connection;
use store::{Appended, Kind, Store, Update};

const FORMAT: u32 = 1;
const DEFINITION: &str = "definition";

#[derive(Args)]
pub(crate) struct Replica {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Creates a job and publishes a trace as its input; run again, it carries on where it stopped
    Feed(Box<Feed>),
    /// Runs one replica of a job until the job's input ends
    Run(serve::Serve),
    /// Prints a job's output as CSV, and follows it to its end
    Read(Connection),
    /// Deletes a job's input, output and state from the servers
    Remove(Connection),
}

#[derive(Args)]
struct Feed {
    /// CSV, TSV or JSON Lines, perhaps gzipped; - is standard input
    file: PathBuf,
    #[command(flatten)]
    reading: Reading,
    /// Orders events by time, and leaves out those more than this behind the latest
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    reorder: Option<Duration>,
    /// The most events in one message
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    batch: u32,
    /// On how many servers of a cluster the job's streams are kept
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=5))]
    copies: u8,
    #[command(flatten)]
    connection: Connection,
}

/// What a job is, as JSON on the server.
#[derive(Serialize, Deserialize)]
struct Definition {
    format: u32,
    identity: Identity,
    header: String,
    batch: u32,
}

impl Definition {
    fn parse(bytes: &[u8], store: &Store) -> Result<Self> {
        let refused = |cause| store.refusal(format!("its definition cannot be read: {cause}"));
        let json: serde_json::Value = serde_json::from_slice(bytes).map_err(refused)?;
        if json["format"] != FORMAT {
            return Err(store.refusal(format!(
                "its format version is {}, and this program reads version {FORMAT}",
                json["format"]
            )));
        }
        serde_json::from_value(json).map_err(refused)
    }

    /// Waits until a feed has defined the job.
    async fn wait_for(store: &Store) -> Result<Self> {
        let mut told = false;
        loop {
            if store.attach().await?
                && let Some((_, bytes)) = store.get(DEFINITION).await?
            {
                return Self::parse(&bytes, store);
            }
            if !std::mem::replace(&mut told, true) {
                eprintln!(
                    "waiting for `inorder replica feed` to create job `{}`",
                    store.job
                );
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn replay(&self, registry: &Registry, store: &Store) -> Result<Replay> {
        let name = &self.identity.operator;
        let operator = registry
            .operators
            .iter()
            .find(|operator| operator.name() == name);
        let operator = operator
            .ok_or_else(|| store.refusal(format!("this program has no operator `{name}`")))?;
        let mut options = Options::new(operator);
        for (name, value) in &self.identity.params {
            options
                .params
                .set(name, value)
                .map_err(|cause| store.refusal(cause))?;
        }
        Ok(Replay::new(operator, options)?)
    }
}

impl Replica {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        match &self.action {
            Action::Feed(feed) => feed.execute(registry),
            Action::Run(serve) => serve.execute(registry),
            Action::Read(connection) => {
                connection.open(|store| store.runtime.block_on(read(store)))
            }
            Action::Remove(connection) => {
                connection.open(|store| store.runtime.block_on(store.remove()))
            }
        }
    }
}

impl Feed {
    fn execute(&self, registry: &Registry) -> Result<()> {
        let (operator, mut options) = self.reading.options(registry, &[])?;
        options.reorder = self.reorder;
        let identity = Identity::new(&operator, &options, &self.file)?;
        let replay = Replay::new(&operator, options)?;
        let opened = replay.open(Trace::open(&self.file).map_err(ReplayError::from)?)?;
        let definition = Definition {
            format: FORMAT,
            identity,
            header: replay.header().to_owned(),
            batch: self.batch,
        };
        self.connection.open(|store| {
            let published = store.runtime.block_on(self.define(store, &definition))?;
            let (mut sequence, mut failure) = (0, None);
            let mut publish = |packet: Vec<u8>| {
                sequence += 1;
                if sequence >= published
                    && store
                        .runtime
                        .block_on(store.append(Kind::Input, sequence, &packet))?
                        == Appended::Other
                {
                    return Err(
                        store.refusal(format!("its input already has another message {sequence}"))
                    );
                }
                Ok(())
            };
            let packed = opened.pack(self.batch as usize, &mut |packet| {
                publish(packet).map_err(|error| io::Error::other(failure.insert(error).to_string()))
            });
            let packed = packed.map_err(|error| failure.unwrap_or_else(|| error.into()))?;
            publish(Vec::new())?;
            report(&packed);
            eprintln!(
                "fed {} events of {} rows, and skipped {}",
                packed.events, packed.rows, packed.skipped
            );
            Ok(())
        })
    }

    /// Returns how many messages an earlier feed of the same job has published.
    async fn define(&self, store: &Store, definition: &Definition) -> Result<u64> {
        store.create(self.copies.into()).await?;
        store
            .swap(
                DEFINITION,
                0,
                &serde_json::to_vec(definition).expect("text serialises"),
            )
            .await?;
        let stored = Definition::wait_for(store).await?;
        let other_batch = (stored.batch != self.batch)
            .then(|| format!("it was begun with --batch {}", stored.batch));
        match definition
            .identity
            .difference(&stored.identity)
            .or(other_batch)
        {
            Some(difference) => Err(store.refusal(format!(
                "{difference}; choose another --job, or delete it with `inorder replica remove`"
            ))),
            None => Ok(store.span(Kind::Input).await?.end - 1),
        }
    }
}

async fn read(store: &Store) -> Result<()> {
    print(format!("{}\n", Definition::wait_for(store).await?.header))?;
    let (sender, mut updates) = tokio::sync::mpsc::channel(16);
    let _following = store.spawn(store.clone().follow(Kind::Output, 1, sender));
    loop {
        match updates.recv().await {
            Some(Update::Next(lines)) if lines.is_empty() => return Ok(()),
            Some(Update::Next(lines)) => print(lines)?,
            Some(Update::Failed(error)) => return Err(error),
            _ => {
                return Err(Error::Failed(format!(
                    "job `{}`: some of its output has been deleted",
                    store.job
                )));
            }
        }
    }
}
