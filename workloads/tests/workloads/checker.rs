//! The checker, on events that a scripted executor runs in a chosen order.

use inorder_stm::{Array, Context, Operator, Reject, Schema};
use inorder_workloads::Instance;

use crate::support::{in_order, plan, sequential, workload};

#[derive(Clone, Copy)]
enum Step {
    Read(usize),
    Put(usize),
    Update(usize),
    Add(usize),
    Rejected(usize),
}
use Step::*;

struct Steps(Array<u64>);

impl Operator for Steps {
    type Event = Step;
    type Output = u64;

    fn process(&self, &step: &Step, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let seen = match step {
            Read(key) | Update(key) => *self.0.get(cx, key),
            _ => 0,
        };
        match step {
            Put(key) | Update(key) | Rejected(key) => self.0.put(cx, key, seen + cx.event() + 1),
            Add(key) => self.0.add(cx, key, 1),
            Read(_) => {}
        }
        cx.emit(seen);
        match step {
            Rejected(_) => Err(Reject),
            _ => Ok(()),
        }
    }
}

fn instance(steps: &[Step]) -> Instance {
    let mut schema = Schema::new();
    let operator = Steps(schema.array("cells", 2000, 0));
    let plan = plan(workload("counter"), steps.len(), "");
    Instance::generate(&plan, schema, operator, |event, _| steps[event]).unwrap()
}

#[test]
fn faults_are_counted_from_what_happened() {
    // Violations, reordered outputs, wrong outputs, and whether the state matches.
    let chain = [Update(0), Update(0), Read(0)];
    let cases: [(&[Step], &[usize], _); 11] = [
        (&chain, &[0, 1, 2], (0, 0, 0, true)),
        (&[Update(0), Update(1)], &[1, 0], (0, 1, 0, true)),
        (&[Read(0), Read(0)], &[1, 0], (0, 1, 0, true)),
        (&[Add(0), Add(0), Read(0)], &[1, 0, 2], (0, 1, 0, true)),
        (&[Rejected(0), Read(0)], &[1, 0], (0, 0, 0, true)),
        (&[Put(0), Read(0)], &[1, 0], (1, 1, 1, true)),
        (&[Read(0), Add(0)], &[1, 0], (1, 1, 1, true)),
        (&[Put(0), Put(0)], &[1, 0], (1, 1, 0, false)),
        (&[Update(0); 3], &[2, 0, 1], (1, 2, 3, true)),
        (&[Update(0); 3], &[1, 2, 0], (2, 1, 3, true)),
        (&[Put(0), Put(1)], &[0], (0, 0, 1, false)),
    ];
    for (case, (steps, order, expected)) in cases.into_iter().enumerate() {
        let instance = instance(steps);
        let audit = instance.audited(&mut in_order(100, order)).unwrap();
        let timed = instance.timed(None, &mut in_order(100, order)).unwrap();
        let (violations, found) = (audit.order_violations, timed.comparison);
        let (reordered, wrong) = (found.reordered_outputs, found.wrong_outputs);
        let counts = (violations, reordered, wrong, found.state_matches);
        assert_eq!(counts, expected, "case {case}");
    }
}

#[test]
fn only_reads_after_writes_bound_the_speed_up() {
    let cases = [
        ([0, 1, 2, 3].map(Update), 4.0, 0.0),
        ([0, 0, 0, 1].map(Update), 4.0 / 3.0, 0.5),
        ([Put(0); 4], 4.0, 0.75),
        ([Read(0), Read(0), Read(0), Put(0)], 4.0, 0.25),
        ([Add(0); 4], 4.0, 0.0),
        ([Add(0), Add(0), Add(0), Read(0)], 2.0, 0.25),
    ];
    for (steps, bound, conflict_rate) in cases {
        // The events' own properties don't depend on the order in which an executor ran them.
        for order in [[0, 1, 2, 3], [3, 2, 1, 0]] {
            let audit = instance(&steps).audited(&mut in_order(4, &order)).unwrap();
            assert_eq!([8, 1].map(|of| audit.speedup_bound(of)), [bound, 1.0]);
            assert_eq!(audit.observed_conflict_rate, conflict_rate);
        }
    }
}

#[test]
fn a_conflict_is_observed_within_a_thousand_events() {
    for (distance, conflicts) in [(1000, 1.0), (1001, 0.0)] {
        let steps = Vec::from_iter((0..=distance).map(|event| Put(event % distance)));
        let audit = instance(&steps).audited(&mut sequential).unwrap();
        let observed = audit.observed_conflict_rate * steps.len() as f64;
        assert_eq!(observed.round(), conflicts);
    }
}
