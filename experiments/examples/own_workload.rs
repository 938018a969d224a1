//! The whole command line, with a workload and an executor of your own.
//!
//! ```sh
//! cargo run --release --example own_workload -- conform in-turn
//! cargo run --release --example own_workload -- bench --workload auction --executor in-turn,speculative
//! ```

use std::process::ExitCode;

use inorder::Registry;
use inorder::executors::{Executor, Setup};
use inorder::rand::RngExt;
use inorder::stm::drive::Worker;
use inorder::stm::params::{Param, ParamError};
use inorder::stm::{Array, Context, Error, Job, Operator, Reject, Report, Schema, State, Work};
use inorder::workloads::{Instance, Plan, Workload};

/// Takes a bid if it beats the highest on its lot, and emits the price that it beat.
struct Bids {
    highest: Array<u64>,
    vetting: Work,
}

impl Operator for Bids {
    type Event = (usize, u64);
    type Output = u64;

    fn process(
        &self,
        &(lot, price): &(usize, u64),
        cx: &mut impl Context<u64>,
    ) -> Result<(), Reject> {
        let highest = *self.highest.get(cx, lot);
        std::hint::black_box(cx.work(self.vetting, highest ^ price));
        if price > highest {
            self.highest.put(cx, lot, price);
            cx.emit(highest);
        }
        Ok(())
    }
}

struct Auction;

impl Workload for Auction {
    fn name(&self) -> &'static str {
        "auction"
    }

    fn help(&self) -> &'static str {
        "bids on lots, at rising prices"
    }

    fn own_params(&self) -> &'static [Param] {
        const {
            &[
                Param::integer("lots", "1000", 1..=1_000_000, "how many lots are on sale"),
                Param::duration("work", "2us", "1s", "the time that vetting a bid takes"),
            ]
        }
    }

    fn generate(&self, plan: &Plan) -> Result<Instance, ParamError> {
        let (lots, mut schema) = (plan.params.integer("lots") as usize, Schema::new());
        let bids = Bids {
            highest: schema.array("highest", lots, 0),
            vetting: plan.work("work"),
        };
        Instance::generate(plan, schema, bids, |event, random| {
            (
                random.random_range(0..lots),
                event as u64 + random.random_range(0..5_000),
            )
        })
    }
}

/// Runs one event at a time, and delivers its outputs before it takes the next.
struct InTurn;

impl Executor for InTurn {
    fn name(&self) -> &'static str {
        "in-turn"
    }

    fn help(&self) -> &'static str {
        "delivers after every event"
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, _: &Setup) -> Result<Report, Error> {
        let (mut chunk, mut outputs, mut worker) = (job.chunk(), job.outputs(), Worker::default());
        while chunk.fill(1) {
            let ran = chunk.run(0..chunk.len(), state, &mut worker, &mut outputs);
            job.deliver(&chunk, &mut outputs, ran)?;
        }
        job.finish(state)?;
        Ok(worker.report)
    }
}

/// The built-ins, and these two.
pub fn registry() -> Registry {
    Registry::builtin().workload(Auction).executor(InTurn)
}

fn main() -> ExitCode {
    registry().main()
}
