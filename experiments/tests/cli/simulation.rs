//! Timed simulations: their error, their repeats, and workers that they cannot run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use inorder::executors::toolkit::Protocol;
use inorder::executors::{Promise, Setup};
use inorder::stm::{Error, Job, Report, State, runtime};

use crate::sandbox::{Sandbox, column, number};

crate::tests![
    stored_rows_repeat_exactly_from_their_timings,
    a_row_that_is_off_is_marked_and_decides_no_claim,
    a_worker_that_spins_ends_the_suite_with_a_message,
];

fn stored_rows_repeat_exactly_from_their_timings() {
    let sandbox = Sandbox::new();
    let file = "format = 1\nworkload = 'transfers'\nexecutors = ['speculative', 'block-stm', 'fine-locks']\nrepeats = 2
        fixed = { mode = 'simulated', threads = 8, keys = 50, work = '20us', events = 300, costs = 'epyc-7742' }
        part = [{ name = 'free' }, { name = 'paced', executors = 'global-lock', fixed.rate = '50%' }]";
    sandbox.write("e.toml", file);
    let rows = |line: &str, out: &str| {
        sandbox.run(&format!("run e.toml {line} --out {out}"), 0);
        sandbox.csv(&format!("{out}/e/runs.csv"))
    };
    let first = rows("", "first");
    let mut free = first.iter().filter(|row| row["part"] == "free");
    assert!(free.all(|row| number(row, "simulation_error") > 0.0));
    assert_eq!(rows("--timings first", "again"), first);
    assert_ne!(
        column(&rows("", "fresh"), "seconds"),
        column(&first, "seconds")
    );

    let stored = sandbox.read("first/e/runs.jsonl");
    sandbox.write(
        "first/e/runs.jsonl",
        &stored.replace("\"slices\":\"", "\"slices\":\"AAAA"),
    );
    (sandbox.run("run e.toml --timings first --out damaged", 1))
        .says("the stored timings are damaged");
    sandbox.refuses("run e.toml --timings nowhere", "no results of `e`");
}

/// It takes a second longer in a simulation.
pub const TWO_FACED: Protocol =
    Protocol::new("two-faced", Promise::InputOrder, "", |job, state, _| {
        if runtime::is_simulated() {
            runtime::sleep_until(runtime::now() + 1_000_000_000);
        }
        job.run(state)
    });

fn a_row_that_is_off_is_marked_and_decides_no_claim() {
    let sandbox = Sandbox::outsider();
    let file = "format = 1\nworkload = 'transfers'\nexecutors = 'two-faced'\nrepeats = 1
        fixed = { mode = 'simulated', events = 20 }\nsweep.threads = [1, 8]
        figure = [{ name = 'f', x = 'threads', y = 'speedup', published.theirs = [[1, 1], [8, 0.5]] }]
        table = [{ name = 't', columns = 'threads', field = 'speedup' }]
        claim = [{ id = 'C', text = '', check = [{ field = 'speedup', is = '> 0', by = 'runs' }] }]";
    sandbox.write("e.toml", file);
    (sandbox.run("run e.toml --out r", 0)).says("2 of 2 points simulate over 25% off");
    assert_eq!(
        column(&sandbox.csv("r/e/runs.csv"), "simulation_off"),
        ["true"; 2]
    );
    assert_eq!(sandbox.csv("r/claims.csv")[0]["verdict"], "inconclusive");
    let marks = sandbox.csv("r/e/f.csv");
    assert_eq!(
        column(&marks, "simulation_off"),
        ["true", "true", "false", "false"]
    );
    assert_eq!(column(&marks, "y")[2..], ["1", "0.5"]);
    assert!(
        sandbox.read("r/e/f.svg").contains("\n?\n")
            && sandbox.read("r/e/t.tex").contains("ddagger")
    );
    assert!(sandbox.read("r/e/t.tex").contains("measured"));
}

pub const SPINNING: Protocol = Protocol::new(
    "spinning",
    Promise::InputOrder,
    "",
    spin_for_the_second_worker,
);

fn spin_for_the_second_worker(
    job: &Job<'_>,
    state: &mut State,
    _: &Setup,
) -> Result<Report, Error> {
    let has_started = AtomicBool::new(false);
    runtime::run_workers(
        2,
        || (),
        |worker| {
            has_started.fetch_or(worker == 1, Relaxed);
            while !has_started.load(Relaxed) {
                std::hint::spin_loop();
            }
            Ok(())
        },
    )?;
    job.run(state)
}

fn a_worker_that_spins_ends_the_suite_with_a_message() {
    (Sandbox::outsider().run("conform spinning", 1)).says("waits outside the runtime");
}
