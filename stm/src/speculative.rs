//! The engine as two executors.

use crate::engine::{Engine, FromHints, HotKeys, NoPrediction};
use crate::error::Error;
use crate::executor::{Executor, Setup};
use crate::job::Job;
use crate::measure::{Better, Measure, Unit};
use crate::params::{Param, Typed};
use crate::report::Report;
use crate::state::State;

const HORIZON: Typed<u64> = Typed::integer(
    "horizon",
    "0",
    0..=1 << 16,
    "the most chunks in flight; 0 adapts",
);
const PREVIEWS: Typed<bool> = Typed::flag(
    "previews",
    true,
    "run events that arrive out of order while waiting for the missing ones",
);
const CHUNK: Typed<u64> = Typed::integer(
    "chunk",
    "0",
    0..=1 << 16,
    "the most events that a worker takes at a time; 0 adapts",
);
const SPECULATION: Typed<&str> = Typed::choice(
    "speculation",
    &["adaptive", "always"],
    "whether to fall back to the plain loop where that is faster",
);
const FORWARDING: Typed<&str> = Typed::choice(
    "forwarding",
    &["adaptive", "on", "off"],
    "take events singly, read from uncommitted ones, and redo in parallel",
);
const PREDICTOR: Typed<&str> = Typed::choice(
    "predictor",
    &["learned", "none", "hints"],
    "how to foresee conflicts while forwarding",
);
const THROTTLE: Typed<&str> = Typed::choice(
    "throttle",
    &["none", "learned", "hints"],
    "the predictor that holds an event back until a likely writer of its keys has committed",
);

const HELD_BACK: Measure = Measure::new(
    "held_back",
    Unit::Plain,
    Better::Neither,
    "times that an event was made to wait for an earlier one's write",
);

fn with_common_params(engine: Engine, setup: &Setup) -> Engine {
    let engine = engine.previews(PREVIEWS.get(&setup.params));
    match HORIZON.get(&setup.params) {
        0 => engine,
        chunks => engine.horizon(chunks as usize),
    }
}

/// The executor `speculative`: the [`Engine`], set up by parameters.
pub struct Speculative;

impl Executor for Speculative {
    fn name(&self) -> &'static str {
        "speculative"
    }

    fn help(&self) -> &'static str {
        "runs events ahead of their turn, commits them in order, and tunes itself"
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn params(&self) -> &'static [Param] {
        &[
            SPECULATION.param,
            CHUNK.param,
            HORIZON.param,
            FORWARDING.param,
            PREDICTOR.param,
            PREVIEWS.param,
        ]
    }

    fn measures(&self) -> &'static [Measure] {
        &[HELD_BACK]
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        let params = &setup.params;
        let engine = with_common_params(Engine::new(setup.threads), setup)
            .always_speculate(SPECULATION.get(params) == "always");
        let engine = match CHUNK.get(params) {
            0 => engine,
            events => engine.chunk(events as usize),
        };
        let engine = match FORWARDING.get(params) {
            "adaptive" => engine,
            fixed => engine.forwarding(fixed == "on"),
        };
        let mut engine = match PREDICTOR.get(params) {
            "none" => engine.predictor(NoPrediction),
            "hints" => engine.predictor(FromHints),
            _ => engine,
        };
        engine.run(job, state)
    }
}

/// The executor `speculative-basic`: [`Engine::basic`], set up by parameters.
pub struct SpeculativeBasic;

impl Executor for SpeculativeBasic {
    fn name(&self) -> &'static str {
        "speculative-basic"
    }

    fn help(&self) -> &'static str {
        "the same engine with one transaction an event, always speculating"
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn params(&self) -> &'static [Param] {
        &[HORIZON.param, THROTTLE.param, PREVIEWS.param]
    }

    fn measures(&self) -> &'static [Measure] {
        &[HELD_BACK]
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        let engine = with_common_params(Engine::basic(setup.threads), setup);
        let mut engine = match THROTTLE.get(&setup.params) {
            "learned" => engine.predictor(HotKeys::default()),
            "hints" => engine.predictor(FromHints),
            _ => engine,
        };
        engine.run(job, state)
    }
}
