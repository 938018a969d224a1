//! Cuts a failing input down.

/// Leaves out as many of `items` as it can while they still fail: long stretches first, and
/// single items last.
pub(super) fn thin_out<T: Clone>(mut items: Vec<T>, mut fails: impl FnMut(&[T]) -> bool) -> Vec<T> {
    let mut stretch = items.len().div_ceil(2);
    while !items.is_empty() {
        let (before, mut start) = (items.len(), 0);
        while start < items.len() {
            let end = items.len().min(start + stretch);
            let candidate = [&items[..start], &items[end..]].concat();
            match fails(&candidate) {
                true => items = candidate,
                false => start = end,
            }
        }
        if stretch == 1 && items.len() == before {
            break;
        }
        stretch = stretch.min(items.len()).div_ceil(2);
    }
    items
}

#[test]
fn only_what_the_failure_needs_is_left() {
    let needs = |items: &[u32]| [3, 500, 501].iter().all(|item| items.contains(item));
    assert_eq!(thin_out((0..1000).collect(), needs), [3, 500, 501]);
    assert!(thin_out(vec![1, 2, 3], |_| true).is_empty());
}
