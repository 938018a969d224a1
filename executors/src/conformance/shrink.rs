//! Cuts a failing input down, by proptest's shrinking.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

/// Leaves out as many of `items` as it can while they still fail: long stretches first, and
/// single items last.
pub(super) fn thin_out<T: Clone>(mut items: Vec<T>, mut fails: impl FnMut(&[T]) -> bool) -> Vec<T> {
    let mut stretch = items.len().div_ceil(2);
    while !items.is_empty() {
        let fewer = drop_stretches(&items, stretch, &mut fails);
        if stretch == 1 && fewer.len() == items.len() {
            break;
        }
        items = fewer;
        stretch = stretch.min(items.len()).div_ceil(2);
    }
    items
}

fn drop_stretches<T: Clone>(
    items: &[T],
    stretch: usize,
    fails: &mut impl FnMut(&[T]) -> bool,
) -> Vec<T> {
    // A flag for each stretch, which starts true and shrinks to false.
    let flags = vec![proptest::bool::weighted(1.0); items.len().div_ceil(stretch)];
    let mut kept =
        (flags.new_tree(&mut TestRunner::deterministic())).expect("flags are never rejected");
    let mut fewest = items.to_vec();
    while kept.simplify() {
        let stretches = items.chunks(stretch).zip(kept.current());
        let candidate: Vec<_> = (stretches.filter(|&(_, keep)| keep))
            .flat_map(|(items, _)| items.iter().cloned())
            .collect();
        if fails(&candidate) {
            fewest = candidate;
        } else {
            kept.complicate();
        }
    }
    fewest
}

#[test]
fn only_what_the_failure_needs_is_left() {
    let needs = |items: &[u32]| [3, 500, 501].iter().all(|item| items.contains(item));
    assert_eq!(thin_out((0..1000).collect(), needs), [3, 500, 501]);
    assert!(thin_out(vec![1, 2, 3], |_| true).is_empty());
}
