//! The code of a graph's real processes, on simulated servers that fail.

use std::time::Duration;

use inorder_replication::processes::{self, Notice, Settings};
use inorder_replication::recovery::broker::{Broker, Read, Stream, Write};
use inorder_replication::recovery::{
    Identity, InputWatch, RecoveryError, RemoteJob, SimulatedServers,
};
use inorder_stages::dataflow::Output;
use inorder_stm::Job;
use inorder_stm::runtime::{run_workers, sleep_until};
use inorder_stm::stream::Encoder;
use parking_lot::Mutex;
use rand::RngExt;

use crate::graphs::{Token, diamond, explained, tokens};
use crate::storms::processes::{PATIENCE, persist};
use crate::storms::{Counts, Rng, pick, simulated, storms};
use crate::support::paced;

const MS: u64 = 1_000_000;
const EVENTS: u64 = 100;

fn storm(seed: u64, rng: &mut Rng) -> Counts {
    let mut settings = Settings::default();
    settings.speculate = rng.random_ratio(3, 4);
    settings.lease = Duration::from_millis(pick(rng, &[200, 1000]));
    settings.log_latency = Duration::from_millis(pick(rng, &[0, 5, 50]));
    settings.checkpoint_interval = Duration::from_millis(pick(rng, &[0, 50, 1000]));
    let gap_ns = pick(rng, &[0, 3 * MS, 30 * MS]);
    let servers = SimulatedServers::new(seed, pick(rng, &[30, 100, 200]));
    let (dataflow, identity) = (diamond(), Identity::new("diamond", 1));
    let (events, groups) = (tokens(&dataflow, EVENTS), dataflow.group_names().len());
    let encoder: Encoder<Output> = Box::new(|outputs, bytes| {
        for output in outputs {
            postcard::to_io(output.value.get::<Token>().unwrap(), &mut *bytes).unwrap();
        }
    });
    let counts = Mutex::new(Counts::new());
    let notify = |notice: Notice<'_>| {
        let kind = match notice {
            Notice::Primary { checkpoint, .. } if checkpoint > 0 => "restored checkpoint",
            Notice::Deposed => "deposed primary",
            Notice::Revoked { .. } => "revocation",
            _ => "fresh primary",
        };
        *counts.lock().entry(kind).or_default() += 1;
    };
    let process = |worker: usize, remote: &RemoteJob| match worker {
        0 => {
            let mut output = Vec::new();
            processes::read(&remote.join_graph(&identity)?, &mut |lines| {
                output.extend_from_slice(lines.bytes);
                Ok::<_, RecoveryError>(())
            })?;
            let (mut bytes, mut outputs) = (&output[..], Vec::new());
            while !bytes.is_empty() {
                let (token, rest) = postcard::take_from_bytes(bytes).unwrap();
                outputs.push(token);
                bytes = rest;
            }
            let is_explained = explained(&outputs, EVENTS);
            assert!(is_explained, "an output is lost, repeated or wrong");
            Ok(())
        }
        1 | 2 => {
            let graph = remote.define_graph(&identity, "", groups, 0)?;
            let job = Job::new(&dataflow, paced(&events, gap_ns), Vec::new());
            let fed = processes::feed(&graph, &job, &settings, &InputWatch::default());
            fed.map(|fed| assert_eq!(fed, EVENTS))
        }
        _ => {
            let (graph, group) = (remote.join_graph(&identity)?, (&dataflow, worker % groups));
            processes::serve(&graph, group, &encoder, &settings, &notify)
        }
    };
    let deadline = Duration::from_secs(600);
    persist(&servers, (3 + 2 * groups, deadline), process);
    let mut counts = counts.into_inner();
    counts.extend(servers.faults());
    counts
}

#[test]
fn processes_end_with_each_output_once_in_any_storm() {
    let kinds = "lost message, kill, pause, stale read, refused append, deposed primary, \
        restored checkpoint, revocation";
    storms(20, kinds, storm);
}

#[test]
fn an_idle_primary_starts_again_after_another_has_written_its_journal() {
    let (servers, dataflow) = (SimulatedServers::new(0, 0), diamond());
    let (notices, encoder): (_, Encoder<Output>) = (Mutex::new(Vec::new()), Box::new(|_, _| ()));
    let notify = |notice: Notice<'_>| {
        notices.lock().push(match notice {
            Notice::Primary { incarnation, .. } => Some(incarnation),
            _ => None,
        })
    };
    let serve = || {
        let remote = RemoteJob::new(servers.connect(), PATIENCE);
        let groups = dataflow.group_names().len();
        let graph = remote.define_graph(&Identity::new("diamond", 1), "", groups, 0)?;
        processes::serve(
            &graph,
            (&dataflow, 1),
            &encoder,
            &Settings::default(),
            &notify,
        )
    };
    let write_without_the_lease = || {
        let (broker, journal) = (servers.connect(), Stream::Journal(1));
        sleep_until(5_000 * MS);
        let (_, began) = (broker.read(Read::Numbered(journal, 1), PATIENCE).unwrap()).unwrap();
        let written = broker.write(Write::After(journal, 1), &began, PATIENCE);
        assert_eq!(written.unwrap(), Some(2));
        sleep_until(20_000 * MS);
        servers.deny();
    };
    let work = |worker| {
        match worker {
            0 => drop(serve().unwrap_err()),
            _ => write_without_the_lease(),
        }
        Ok(())
    };
    simulated(|| run_workers(2, || servers.deny(), work)).unwrap();
    assert_eq!(notices.lock()[..3], [Some(1), None, Some(2)]);
}
