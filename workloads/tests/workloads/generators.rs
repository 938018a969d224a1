use inorder_stm::Job;
use inorder_workloads::{Audit, MAX_EVENTS, workloads};

use crate::support::{
    instance, plan, sequential, simulated, speculating, timed_sequentially, workload,
};

fn digests(name: &str, events: usize, settings: &str) -> (u64, u64) {
    let found = timed_sequentially(&instance(name, events, settings)).comparison;
    (found.output_digest, found.state_digest)
}

fn audit(name: &str, settings: &str) -> Audit {
    let instance = instance(name, 10_000, settings);
    instance.audited(&mut sequential).unwrap()
}

#[test]
fn the_seed_alone_decides_the_events() {
    for name in workloads().iter().map(|workload| workload.name()) {
        let first = digests(name, 300, "keys=50 seed=1");
        let paced = "keys=50 seed=1 rate=1e9 arrivals=poisson disorder=0.5 delay=1us";
        assert_eq!(first, digests(name, 300, paced), "{name}");
        assert_ne!(first, digests(name, 300, "keys=50 seed=2"), "{name}");
    }
}

/// A change here makes stored results incomparable with new ones.
#[test]
fn a_seed_gives_the_same_results_on_every_platform() {
    let first = workloads().into_iter().take(9);
    let all = first.map(|workload| digests(workload.name(), 300, "seed=1"));
    let mix = |all: u64, (outputs, state)| all.rotate_left(7) ^ outputs ^ state;
    assert_eq!(all.fold(0, mix), 12766365132606676116);
}

#[test]
fn hand_written_loops_give_their_operators_outputs() {
    for (name, settings) in [
        ("transfers", "keys=20 work=50ns"),
        ("transfers", "keys=20 work=50ns key_type=string"),
        ("sessions", "keys=20 work=50ns"),
        ("rolling-median", "keys=5 window=8"),
        ("price-levels", "keys=3 depth=40"),
        ("price-levels", "keys=2 depth=300 layout=levels"),
        ("word-count", "keys=50"),
    ] {
        let by_hand = instance(name, 2000, settings).timed_by_hand().unwrap();
        assert!(by_hand.unwrap().outputs_match, "{name}");
    }
    assert_eq!(instance("counter", 10, "").timed_by_hand().unwrap(), None);
}

#[test]
fn a_loop_that_skips_an_event_is_caught() {
    use inorder_stm::{Context, Operator, Reject, Schema};
    use inorder_workloads::{HandLoop, Instance};

    struct Echo;
    impl Operator for Echo {
        type Event = usize;
        type Output = usize;
        fn process(&self, &event: &usize, cx: &mut impl Context<usize>) -> Result<(), Reject> {
            cx.emit(event);
            Ok(())
        }
    }
    impl HandLoop for Echo {
        type Tables = ();
        fn tables(&self) {}
        fn run_by_hand(&self, (): &mut (), events: &[usize], outputs: &mut Vec<usize>) {
            outputs.extend(&events[1..]);
        }
    }
    let plan = inorder_workloads::Plan::new(workload("counter"), 5);
    let instance = Instance::generate_with_loop(&plan, Schema::new(), Echo, |event, _| event);
    let by_hand = instance.unwrap().timed_by_hand().unwrap();
    assert!(!by_hand.unwrap().outputs_match);
}

#[test]
fn fewer_events_are_a_prefix() {
    for name in workloads().iter().map(|workload| workload.name()) {
        let mut first_hundred = |job: &Job<'_>, state: &mut _| {
            let (mut chunk, mut outputs, mut worker) =
                (job.chunk(), job.outputs(), Default::default());
            chunk.fill(100);
            let ran = chunk.run(0..100, state, &mut worker, &mut outputs);
            job.deliver(&chunk, &mut outputs, ran)
                .map(|()| Default::default())
        };
        let timed = instance(name, 300, "keys=50").timed(None, &mut first_hundred);
        let found = timed.unwrap().comparison;
        let found = (found.output_digest, found.state_digest);
        assert_eq!(found, digests(name, 100, "keys=50"), "{name}");
    }
}

#[test]
fn every_workload_conflicts_and_survives_speculation() {
    for name in workloads().iter().map(|workload| workload.name()) {
        let settings = match name {
            "ycsb" | "smallbank" | "tpcc" => "keys=8 work=5us",
            _ => "keys=8",
        };
        let instance = instance(name, 500, settings);
        let timed = simulated(|| instance.timed(None, &mut speculating)).unwrap();
        let audit = simulated(|| instance.audited(&mut speculating)).unwrap();
        assert!(timed.comparison.is_exact(), "{name}");
        assert_eq!(audit.order_violations, 0, "{name}");
        // Simulated events overlap only in their synthetic work, and these have none.
        let instant = ["sessions", "rolling-median", "price-levels", "word-count"];
        assert!(timed.report.aborts > 0 || instant.contains(&name), "{name}");
    }
}

#[test]
fn the_bound_falls_as_one_over_the_conflict_rate() {
    for (settings, bound) in [
        ("conflict_rate=0.1", 10.0),
        ("conflict_rate=0.5", 2.0),
        ("conflict_rate=1", 1.0),
        ("phase=1ms", 2.0),
    ] {
        let found = audit("synthetic", &format!("keys=1e6 {settings}")).speedup_bound(64);
        assert!((found / bound - 1.0).abs() < 0.1, "{settings}: {found}");
    }
    let bound = |name, settings| audit(name, settings).speedup_bound(64);
    assert_eq!(bound("counter", "commutative=false"), 1.0);
    assert_eq!(bound("counter", "commutative=true"), 64.0);
    assert_eq!(bound("transfers", "keys=2 key_type=string"), 1.0);
}

#[test]
fn uniform_keys_conflict_as_often_as_chance_says() {
    let found = audit("synthetic", "keys=10000 reads=1 writes=1").observed_conflict_rate;
    let chances = (0..10_000).map(|event| 1.0 - 0.9999_f64.powi(event.min(1000)));
    let chance = chances.sum::<f64>() / 1e4;
    assert!((found - chance).abs() < 0.01, "{found} against {chance}");
}

#[test]
fn spreading_work_keeps_its_mean() {
    let run = |settings| timed_sequentially(&instance("synthetic", 10_000, settings));
    let [even, spread] = ["", "work_spread=1"].map(|settings| run(settings).report.effort);
    assert_eq!(even, 10_000 * 101);
    assert!((1..even / 50).contains(&spread.abs_diff(even)), "{spread}");
}

#[test]
fn plans_that_make_no_sense_are_refused_at_once() {
    let synthetic = workload("synthetic");
    for (events, settings, name) in [
        (MAX_EVENTS + 1, "", "`events`"),
        (MAX_EVENTS, "reads=1000", "`reads`"),
        (MAX_EVENTS, "disorder=0.1", "`disorder`"),
        (MAX_EVENTS, "rate=0", "`rate`"),
        (1, "phase=1ms work=0", "`phase`"),
    ] {
        let refused = synthetic.generate(&plan(synthetic, events, settings));
        let refusal = refused.err().unwrap();
        assert!(refusal.to_string().contains(name), "{refusal}");
    }
}
