//! The engine's read, write and commit paths, and every executor beside a loop written by hand.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use inorder_executors::{Setup, built_ins};
use inorder_stm::drive::{Transaction, Worker};
use inorder_stm::params::Params;
use inorder_stm::stream::{self, Emitted};
use inorder_stm::{Array, Calibration, Context, Hints, Job, Operator, Reject, Schema, Work};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const ACCOUNTS: usize = 10_000;
const OPENING_BALANCE: u64 = 1 << 40;

/// Without reads or without writes, it isolates the other path.
struct Transfer<const READS: bool, const WRITES: bool>(Array<u64>, Work);

fn amount(worked: u64) -> u64 {
    1 + (worked >> 54)
}

impl<const READS: bool, const WRITES: bool> Operator for Transfer<READS, WRITES> {
    type Event = [usize; 2];
    type Output = u64;

    #[inline]
    fn process(&self, &[from, to]: &[usize; 2], cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let [payer, payee] = match READS {
            true => [*self.0.get(cx, from), *self.0.get(cx, to)],
            false => [OPENING_BALANCE; 2],
        };
        let amount = amount(cx.work(self.1, payer ^ payee.rotate_right(10)));
        if WRITES {
            self.0.put(cx, from, payer - amount);
            self.0.put(cx, to, payee + amount);
        }
        cx.emit(payer - amount);
        Ok(())
    }

    fn hints(&self, accounts: &[usize; 2], hints: &mut Hints) -> bool {
        accounts
            .iter()
            .for_each(|&account| self.0.hint_write(hints, account));
        true
    }
}

fn transfer<const READS: bool, const WRITES: bool>(
    work: Work,
) -> (Schema, Transfer<READS, WRITES>) {
    let mut schema = Schema::new();
    let accounts = schema.array("accounts", ACCOUNTS, OPENING_BALANCE);
    (schema, Transfer(accounts, work))
}

fn events(count: usize) -> Vec<[usize; 2]> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let pair = |_| {
        let from = rng.random_range(0..ACCOUNTS);
        [from, (from + rng.random_range(1..ACCOUNTS)) % ACCOUNTS]
    };
    (0..count).map(pair).collect()
}

fn path<const READS: bool, const WRITES: bool>(
    criterion: &mut Criterion,
    name: &str,
    commits: bool,
) {
    const CHUNK: usize = 64;
    let ((schema, operator), events) = (transfer::<READS, WRITES>(Work::default()), events(CHUNK));
    let job = Job::new(&operator, stream::slice(&events), Vec::new());
    let (mut chunk, mut outputs, state) = (job.chunk(), job.outputs(), schema.state());
    let (mut worker, mut log) = (Worker::default(), Transaction::default());
    chunk.fill(CHUNK);
    let mut group = criterion.benchmark_group("path");
    group.throughput(Throughput::Elements(CHUNK as u64));
    group.bench_function(name, |bencher| {
        bencher.iter(|| {
            log.clear();
            outputs.clear();
            chunk.speculate(
                0..CHUNK,
                &state,
                None,
                &mut worker,
                (&mut log, &mut outputs),
            );
            if commits {
                assert!((0..CHUNK).all(|attempt| log.commit(attempt, &state, &mut worker).is_ok()));
            }
        });
    });
}

fn paths(criterion: &mut Criterion) {
    path::<true, false>(criterion, "read", false);
    path::<false, true>(criterion, "write", false);
    path::<true, true>(criterion, "read-write", false);
    path::<true, true>(criterion, "read-write-commit", true);
}

fn executors(criterion: &mut Criterion) {
    for (name, work_ns, count) in [("work=0", 0, 200_000), ("work=1us", 1000, 20_000)] {
        let work = Calibration::host().work(Duration::from_nanos(work_ns));
        let ((schema, operator), events) = (transfer::<true, true>(work), events(count));
        let mut outputs = Vec::with_capacity(count);
        let mut group = criterion.benchmark_group(name);
        group
            .throughput(Throughput::Elements(count as u64))
            .sample_size(20);

        let mut balances = vec![OPENING_BALANCE; ACCOUNTS];
        group.bench_function("by-hand", |bencher| {
            bencher.iter(|| {
                outputs.clear();
                for &[from, to] in black_box(&events) {
                    let (payer, payee) = (balances[from], balances[to]);
                    let amount = amount(work.run(payer ^ payee.rotate_right(10)));
                    (balances[from], balances[to]) = (payer - amount, payee + amount);
                    outputs.push(payer - amount);
                }
                black_box(&outputs);
            });
        });

        let (mut state, mut outputs) = (schema.state(), Vec::<Emitted<u64>>::with_capacity(count));
        // A transfer touches two keys, so it has no partition.
        for executor in built_ins()
            .iter()
            .filter(|executor| executor.name() != "partitioned")
        {
            let setup = Setup::new(2, Params::new(executor.params()));
            group.bench_function(executor.name(), |bencher| {
                bencher.iter(|| {
                    outputs.clear();
                    let job = Job::new(
                        &operator,
                        stream::slice(&events),
                        stream::compared(&mut outputs, |sum, bytes| {
                            bytes.extend(sum.to_le_bytes())
                        }),
                    );
                    executor.run(&job, &mut state, &setup).unwrap()
                });
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = paths, executors
}
criterion_main!(benches);
