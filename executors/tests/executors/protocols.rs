//! What is particular to Aria, Bohm, Block-STM and DORADD. The conformance suite covers the rest.

use inorder_executors::conformance::check_with;
use inorder_stm::{AbortCause, Array, Context, Error, Hints, Operator, Reject, Schema, Work};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::{configure, run, simulated};

/// Reads some cells, emits what they held, and writes its own number, from 1, to others.
#[derive(Clone)]
struct Touches {
    reads: Vec<usize>,
    writes: Vec<usize>,
}

fn touches(reads: &[usize], writes: &[usize]) -> Touches {
    let (reads, writes) = (reads.to_vec(), writes.to_vec());
    Touches { reads, writes }
}

struct Cells {
    cells: Array<u64>,
    /// A cell that the hints leave out.
    unhinted: usize,
}

impl Operator for Cells {
    type Event = Touches;
    type Output = Vec<u64>;

    fn process(&self, event: &Touches, cx: &mut impl Context<Vec<u64>>) -> Result<(), Reject> {
        let seen = Vec::from_iter(event.reads.iter().map(|&cell| *self.cells.get(cx, cell)));
        cx.work(Work::from_steps(10_000), 0);
        (event.writes.iter()).for_each(|&cell| self.cells.put(cx, cell, cx.event() + 1));
        cx.emit(seen);
        Ok(())
    }

    fn hints(&self, event: &Touches, hints: &mut Hints) -> bool {
        let hinted = |cell: &&usize| **cell != self.unhinted;
        (event.reads.iter().filter(hinted)).for_each(|&cell| self.cells.hint_read(hints, cell));
        (event.writes.iter().filter(hinted)).for_each(|&cell| self.cells.hint_write(hints, cell));
        true
    }
}

const CELLS: usize = 2_000;

fn cells() -> (Schema, Cells) {
    let mut schema = Schema::new();
    let cells = schema.array("cells", CELLS + 1, 0);
    let unhinted = CELLS;
    (schema, Cells { cells, unhinted })
}

#[test]
fn aria_commits_by_the_papers_rules() {
    let (a, b) = (0, 1);
    let stale_read = [
        touches(&[], &[a]),
        touches(&[a, b], &[2]),
        touches(&[], &[b]),
    ];
    let both_ways = [touches(&[b], &[a]), touches(&[a], &[b])];
    let two_writers = [touches(&[], &[a]), touches(&[a], &[a])];
    let reader = [touches(&[], &[a]), touches(&[a], &[])];
    let (plain, reordering) = ("reordering=false", "reordering=true");
    // What the second event sees, and why it loses.
    let [stale, overwritten] = [AbortCause::StaleRead, AbortCause::WriteConflict].map(Some);
    let cases: [(&[Touches], _, &[u64], _); 5] = [
        (&stale_read, plain, &[1, 3], stale),
        (&stale_read, reordering, &[0, 0], None),
        (&both_ways, reordering, &[1], stale),
        (&two_writers, reordering, &[1], overwritten),
        (&reader, plain, &[0], None),
    ];
    for (events, rule, seen, loss) in cases {
        for fallback in [false, true] {
            let line = format!("aria {rule} fallback={fallback}");
            let ran = run(&line, 2, &cells(), events);
            let (report, aborts) = (ran.report(), u64::from(loss.is_some()));
            assert_eq!(ran.values()[1], seen, "{rule}");
            assert_eq!(report.aborts, aborts);
            assert_eq!(loss.map_or(0, |cause| report.aborts_of(cause)), aborts);
            let fallen_back = report.counters["fallback_events"];
            assert_eq!(fallen_back, aborts * u64::from(fallback));
        }
    }
}

#[test]
fn in_aria_an_event_that_only_reads_makes_no_other_lose() {
    // The last has a stale read, and would lose if the second had reserved cell 1.
    let events = [touches(&[], &[0]), touches(&[1], &[]), touches(&[0], &[1])];
    assert_eq!(run("aria", 2, &cells(), &events).report().aborts, 0);
}

#[test]
fn aria_gives_one_result_on_any_number_of_threads() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut cell = || [rng.random_range(0..40)];
    let events = Vec::from_iter((0..300).map(|_| touches(&cell(), &cell())));
    let in_order = run("sequential", 1, &cells(), &events).values();
    for line in [
        "aria",
        "aria batch=16 fallback=false",
        "aria batch=50 fallback=true",
    ] {
        let result = |threads| {
            let ran = run(line, threads, &cells(), &events);
            (ran.values(), ran.state.digest(), ran.report().aborts)
        };
        let alone = result(1);
        assert!(alone.0 != in_order && alone.2 > 0, "{line}");
        for threads in [2, 5] {
            assert_eq!(result(threads), alone, "{line}");
            assert_eq!(simulated(1, || result(threads * 4)), alone, "{line}");
        }
    }
}

#[test]
fn arias_fallback_keeps_a_hot_key_from_a_storm_of_reruns() {
    let events = vec![touches(&[0], &[0]); 200];
    let aborts = |line| simulated(1, || run(line, 4, &cells(), &events).report().aborts);
    assert_eq!(aborts("aria"), 199);
    assert_eq!(aborts("aria fallback=false"), 199 * 200 / 2);
}

#[test]
fn small_batches_conform_too() {
    for line in [
        "aria batch=7 fallback=false reordering=false",
        "aria batch=9 fallback=true",
        "bohm batch=5",
        "doradd batch=3 in_flight=7",
    ] {
        let (executor, params) = configure(line);
        let report =
            check_with(&*executor, &params).unwrap_or_else(|failure| panic!("{line}: {failure}"));
        assert_eq!(report.aborts > 0, executor.name() == "aria");
    }
}

#[test]
fn in_bohm_only_a_read_after_a_write_waits() {
    let speedup = |line, event: Touches| {
        let events = vec![event; 400];
        let elapsed = |line| simulated(1, || run(line, 8, &cells(), &events)).elapsed_ns as f64;
        elapsed("sequential") / elapsed(line)
    };
    assert!(speedup("bohm", touches(&[], &[0])) > 6.0);
    assert!(speedup("ordered-locks", touches(&[], &[0])) < 1.1);
    assert!(speedup("bohm", touches(&[0], &[0])) < 1.1);
}

#[test]
fn doradd_runs_past_a_chain_and_lets_readers_share_a_key() {
    // Chains of 20 on one cell, one after the other: a worker that waited in turn would gain nothing.
    let events = Vec::from_iter((0..800).map(|event| touches(&[CELLS - 1], &[event / 20])));
    let elapsed = |line| simulated(1, || run(line, 8, &cells(), &events)).elapsed_ns as f64;
    assert!(elapsed("sequential") / elapsed("doradd batch=16") > 6.0);
    assert!(elapsed("sequential") / elapsed("ordered-locks") < 2.0);
}

#[test]
fn bohm_reports_an_access_that_it_did_not_plan() {
    for (stray, kind) in [
        (touches(&[CELLS], &[]), "a read of"),
        (touches(&[], &[CELLS]), "a write to"),
    ] {
        let events = [touches(&[], &[0]), stray, touches(&[0], &[])];
        let ran = run("bohm", 3, &cells(), &events);
        let expected = format!("{kind} cells[{CELLS}]");
        assert!(
            matches!(&ran.result, Err(Error::FalseHint { event: 1, access }) if *access == expected)
        );
        assert_eq!(ran.outputs.len(), 1);
    }
}

#[test]
fn block_stm_validates_about_once_where_nothing_conflicts() {
    let events = Vec::from_iter((0..CELLS).map(|cell| touches(&[cell], &[cell])));
    let ran = simulated(1, || run("block-stm", 32, &cells(), &events));
    let counters = &ran.report().counters;
    assert_eq!(counters["executions"], CELLS as u64);
    assert!(
        (2_000..2_600).contains(&counters["validations"]),
        "{counters:?}"
    );
}
