//! The code of a graph's real processes, on a simulated transport that kills them, pauses them past
//! their lease, and loses their messages.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use inorder_executors::dataflow::Output;
use inorder_executors::replication::processes::{
    self, Listener, Log, Notice, Settings, Subscription, Transport,
};
use inorder_stm::runtime::{Costs, now, run_workers, simulate, sleep_until};
use inorder_stm::stream::Encoder;
use inorder_stm::{Error, Job};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};

use crate::graphs::{Token, diamond, explained, tokens};
use crate::support::{Rng, paced, pick};

const MS: u64 = 1_000_000;
const STORM_NS: u64 = 400 * MS;
const LEASE_NS: u64 = 20 * MS;
const EVENTS: u64 = 100;

struct World {
    rng: Rng,
    /// The chances at each call of a lost message, a kill and a pause.
    chances: [f64; 3],
    logs: BTreeMap<Log, BTreeMap<u64, Vec<u8>>>,
    listeners: Vec<(String, Weak<Listener>)>,
    counts: BTreeMap<&'static str, u64>,
}

impl World {
    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn strikes(&mut self, kind: usize) -> bool {
        let strikes = now() < STORM_NS && self.rng.random_bool(self.chances[kind]);
        if strikes {
            self.count(["lost messages", "kills", "pauses"][kind]);
        }
        strikes
    }
}

/// One process's connection. No lock is held across a sleep.
struct Connection<'w> {
    world: &'w Mutex<World>,
    /// When it may go on, or `None` once it is dead.
    resumes_ns: Mutex<Option<u64>>,
}

impl Connection<'_> {
    fn wait(&self, latency_ns: u64) -> Result<(), Error> {
        let mut world = self.world.lock();
        let mut resumes_ns = self.resumes_ns.lock();
        if world.strikes(1) {
            *resumes_ns = None;
        } else if world.strikes(2) {
            *resumes_ns = resumes_ns.map(|_| now() + 3 * LEASE_NS);
        }
        let until_ns = resumes_ns.unwrap_or(0).max(now() + latency_ns);
        drop((world, resumes_ns));
        sleep_until(until_ns);
        (self.resumes_ns.lock().map(drop)).ok_or_else(|| Error::Storage("killed".into()))
    }

    /// A kill may come before the request takes effect, or before its answer.
    fn on_log<T>(
        &self,
        log: Log,
        act: impl FnOnce(&mut BTreeMap<u64, Vec<u8>>) -> T,
    ) -> Result<T, Error> {
        self.wait(MS / 10)?;
        let answer = act(self.world.lock().logs.entry(log).or_default());
        self.wait(MS / 10).map(|()| answer)
    }
}

fn last(log: &BTreeMap<u64, Vec<u8>>) -> u64 {
    log.keys().next_back().copied().unwrap_or(0)
}

impl Transport for Connection<'_> {
    fn max_bytes(&self) -> usize {
        1024
    }

    fn publish(&self, topic: &str, message: Vec<u8>) -> Result<(), Error> {
        assert!(message.len() <= self.max_bytes());
        self.wait(MS / 100)?;
        let mut world = self.world.lock();
        world
            .listeners
            .retain(|(_, listener)| listener.strong_count() > 0);
        let listeners = world.listeners.iter().filter(|(own, _)| own == topic);
        let mut listeners =
            Vec::from_iter(listeners.filter_map(|(_, listener)| listener.upgrade()));
        listeners.retain(|_| !world.strikes(0));
        drop(world);
        listeners.iter().for_each(|listener| listener(&message));
        Ok(())
    }

    fn subscribe(&self, topic: &str, listener: Listener) -> Result<Subscription, Error> {
        let listener = Arc::new(listener);
        (self.world.lock().listeners).push((topic.to_owned(), Arc::downgrade(&listener)));
        Ok(Box::new(listener))
    }

    fn append(&self, log: Log, number: u64, entry: &[u8]) -> Result<bool, Error> {
        assert!(entry.len() <= self.max_bytes());
        let appended = self.on_log(log, |log| {
            last(log) + 1 == number && log.insert(number, entry.to_vec()).is_none()
        })?;
        if !appended {
            self.world.lock().count("refused appends");
        }
        Ok(appended)
    }

    fn read(&self, log: Log, number: u64) -> Result<Option<Vec<u8>>, Error> {
        self.on_log(log, |log| log.get(&number).cloned())
    }

    fn last(&self, log: Log) -> Result<u64, Error> {
        self.on_log(log, |log| last(log))
    }

    fn trim(&self, log: Log, number: u64) -> Result<(), Error> {
        self.on_log(log, |log| *log = log.split_off(&number))
    }
}

/// Starts `process` again after each kill, until it ends.
fn persist(world: &Mutex<World>, mut process: impl FnMut(&Connection<'_>) -> Result<(), Error>) {
    loop {
        let resumes_ns = Mutex::new(Some(0));
        match process(&Connection { world, resumes_ns }) {
            Err(Error::Storage(cause)) if cause == "killed" => sleep_until(now() + 5 * MS),
            ended => return ended.unwrap(),
        }
    }
}

fn storm(seed: u64) -> BTreeMap<&'static str, u64> {
    let mut rng = Rng::seed_from_u64(seed);
    let mut settings = Settings::default();
    settings.speculate = rng.random_ratio(3, 4);
    settings.lease = Duration::from_nanos(LEASE_NS);
    settings.log_latency = Duration::from_millis(pick(&mut rng, &[0, 1, 5]));
    settings.checkpoint_interval = Duration::from_millis(pick(&mut rng, &[0, 20, 1000]));
    let gap_ns = pick(&mut rng, &[0, MS, 3 * MS]);
    let world = &Mutex::new(World {
        chances: [
            &[0.0, 0.02, 0.2],
            &[0.0, 0.001, 0.005],
            &[0.0, 0.001, 0.005],
        ]
        .map(|chances| pick(&mut rng, chances)),
        rng,
        logs: BTreeMap::new(),
        listeners: Vec::new(),
        counts: BTreeMap::new(),
    });
    let dataflow = diamond();
    let events = tokens(&dataflow, EVENTS);
    let encoder: Encoder<Output> = Box::new(|outputs, bytes| {
        for output in outputs {
            postcard::to_io(output.value.get::<Token>().unwrap(), &mut *bytes).unwrap();
        }
    });
    let notify = |notice: Notice<'_>| {
        world.lock().count(match notice {
            Notice::Primary {
                checkpoint: 1.., ..
            } => "restored checkpoints",
            Notice::Deposed => "deposed primaries",
            Notice::Revoked { .. } => "revocations",
            _ => "fresh primaries",
        })
    };
    let groups = dataflow.group_names().len();
    let output = Mutex::new(Vec::new());
    let body = |worker: usize| {
        persist(world, |connection| match worker {
            0 => {
                output.lock().clear();
                processes::read(connection, &mut |lines| {
                    assert!(now() < STORM_NS + 3000 * MS, "no progress after healing");
                    output.lock().extend_from_slice(lines.bytes);
                    Ok(())
                })
            }
            1 | 2 => {
                let job = Job::new(&dataflow, paced(&events, gap_ns), Vec::new());
                processes::feed(connection, &job, &settings).map(|fed| assert_eq!(fed, EVENTS))
            }
            _ => processes::serve(
                connection,
                (&dataflow, worker % groups),
                &encoder,
                &settings,
                &notify,
            ),
        });
        Ok(())
    };
    let give_up = || {
        // The others would wait for ever.
        eprintln!("INORDER_SEED={seed} repeats this");
        std::process::exit(101)
    };
    simulate(Costs::default(), seed, || {
        run_workers(3 + 2 * groups, give_up, body)
    })
    .unwrap();

    let output = output.into_inner();
    let mut bytes = &output[..];
    let mut outputs = Vec::new();
    while !bytes.is_empty() {
        let (token, rest) = postcard::take_from_bytes(bytes).unwrap();
        outputs.push(token);
        bytes = rest;
    }
    assert!(
        explained(&outputs, EVENTS),
        "INORDER_SEED={seed} loses, repeats or spoils an output"
    );
    std::mem::take(&mut world.lock().counts)
}

#[test]
fn processes_end_with_each_output_once_in_any_storm() {
    let number = |name| Some(std::env::var(name).ok()?.parse::<u64>().unwrap());
    let only = number("INORDER_SEED").map(|seed| seed..seed + 1);
    let mut total = BTreeMap::<_, u64>::new();
    for seed in only
        .clone()
        .unwrap_or(0..number("INORDER_SEEDS").unwrap_or(20))
    {
        (storm(seed).into_iter())
            .for_each(|(what, count)| *total.entry(what).or_default() += count);
    }
    println!("{total:?}");
    let kinds = [
        "lost messages",
        "kills",
        "pauses",
        "refused appends",
        "deposed primaries",
        "restored checkpoints",
        "revocations",
    ];
    assert!(
        only.is_some() || kinds.iter().all(|kind| total.contains_key(kind)),
        "{total:?}"
    );
}
