use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use inorder_executors::built_in;
use inorder_replication::recovery::Settings;
use inorder_stm::stream::{self, Emitted, Sink};
use inorder_stm::{Array, Context, Job, Operator, Reject, Schema};
use rand::RngExt;

use crate::storms::{Rng, pick};

const CELLS: usize = 32;

/// Every output depends on all the earlier events of its cell, and the last on all of the state.
pub struct Chains(Array<u64>);

impl Chains {
    pub fn new() -> (Self, Schema) {
        let mut schema = Schema::new();
        (Self(schema.array("chains", CELLS, u64::MAX)), schema)
    }
}

impl Operator for Chains {
    type Event = u64;
    type Output = u64;

    fn process(&self, &number: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let cell = (number % 5) as usize;
        let chain = self.0.get(cx, cell).wrapping_mul(31) ^ number ^ cx.event();
        self.0.put(cx, cell, chain);
        if number % 3 > 0 {
            cx.emit(chain);
        }
        Ok(())
    }

    fn finish(&self, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let all = (0..CELLS).fold(0, |all, cell| all ^ *self.0.get(cx, cell));
        cx.emit(all);
        Ok(())
    }
}

pub fn lines(mut out: impl Write + Send) -> impl Sink<u64> {
    stream::for_each(move |output: Emitted<u64>| Ok(writeln!(out, "{}", output.value)?))
}

/// Random events, and the sequential run's output.
pub fn case(rng: &mut Rng) -> (Vec<u64>, Vec<u8>) {
    let events = Vec::from_iter((0..rng.random_range(0..40)).map(|_| rng.random::<u64>()));
    let ((chains, schema), mut expected) = (Chains::new(), Vec::new());
    Job::new(&chains, stream::slice(&events), lines(&mut expected))
        .run(&mut schema.state())
        .unwrap();
    (events, expected)
}

pub fn settings(rng: &mut Rng) -> Settings {
    let engine = pick(
        rng,
        &["sequential", "sequential", "speculative", "block-stm"],
    );
    let mut settings = Settings::on(Arc::from(built_in(engine).unwrap()), pick(rng, &[1, 1, 2]));
    settings.checkpoint_interval = Duration::from_millis(pick(rng, &[0, 0, 20, 1000]));
    settings.speculate = rng.random_ratio(3, 4);
    settings
}
