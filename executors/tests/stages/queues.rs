use std::sync::{Arc, Mutex};

use inorder_executors::stage::{Counts, LowestFirst, Queue, Reason, Stages, WhenFull};
use proptest::prelude::*;

fn rest(queue: &Queue<u32>) -> Vec<u32> {
    queue.close();
    std::iter::from_fn(|| queue.recv()).collect()
}

pub fn balances(counts: Counts) -> bool {
    counts.accepted == counts.completed + counts.shed + counts.queued + counts.in_hand
}

#[test]
fn the_lowest_rank_goes_first_and_ties_keep_their_order() {
    let queue = Queue::builder("q")
        .policy(LowestFirst::new(|n: &u32| n / 10))
        .build();
    queue.send_all(&mut vec![25, 13, 21, 11, 5]).unwrap();
    assert_eq!(rest(&queue), [5, 13, 11, 25, 21]);
}

#[test]
fn refused_events_come_back() {
    let queue = Queue::builder("q")
        .capacity(2)
        .when_full(WhenFull::Reject)
        .build();
    let mut events = vec![1, 2, 3, 4];
    assert_eq!(
        (queue.send_all(&mut events), events),
        (Err(Reason::Full), vec![3, 4])
    );
    assert_eq!(rest(&queue), [1, 2]);
    let refused = queue.try_send(5).unwrap_err();
    assert_eq!(
        (refused.event, refused.reason, queue.counts().rejected),
        (5, Reason::Closed, 3)
    );
}

#[test]
fn try_send_does_not_wait_on_a_blocking_queue() {
    let queue = Queue::builder("q").capacity(1).build();
    queue.try_send(1).unwrap();
    assert_eq!(queue.try_send(2).unwrap_err().reason, Reason::Full);
}

#[test]
fn shedding_makes_room_for_the_events_that_matter() {
    let shed = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&shed);
    let costly = WhenFull::shed(|n: &u32| *n >= 100, move |n| log.lock().unwrap().push(n));
    let queue = Queue::builder("q").capacity(3).when_full(costly).build();
    let mut events = vec![100, 1, 101, 102, 2, 3, 4];
    assert_eq!(queue.send_all(&mut events), Err(Reason::Full));
    assert_eq!((events, rest(&queue)), (vec![102, 4], vec![1, 2, 3]));
    assert_eq!(*shed.lock().unwrap(), [101, 100]);
}

#[test]
fn a_tap_sees_what_is_accepted_while_it_is_on() {
    let (queue, seen) = (
        Queue::builder("q").capacity(2).build(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let log = Arc::clone(&seen);
    queue.send(1).unwrap();
    queue.tap(move |&n| log.lock().unwrap().push(n));
    queue.send(2).unwrap();
    queue.try_send(3).unwrap_err();
    queue.untap();
    queue.recv();
    queue.send(4).unwrap();
    assert_eq!(*seen.lock().unwrap(), [2]);
}

#[test]
fn more_classes_than_can_be_told_apart_are_refused() {
    let run = |classes| {
        let mut stages = Stages::new();
        let (queue, pool) = (Queue::builder("q").classes(classes, |n| *n), stages.pool(1));
        stages.add(&queue.build(), pool, |_, _| Ok(()));
        stages.run().map_err(|error| error.to_string())
    };
    assert!(run(256).is_ok() && run(0).is_err());
    assert!(
        run(257)
            .unwrap_err()
            .ends_with("1 to 256 classes, and `q` has 257")
    );
}

proptest! {
    #[test]
    fn the_books_balance_under_every_policy(
        (when_full, ranked, capacity) in (0..4usize, any::<bool>(), 1..6usize),
        steps in prop::collection::vec(prop::option::weighted(0.7, 0..10u32), 0..60),
    ) {
        let rules = [WhenFull::Block, WhenFull::Reject, WhenFull::DropOldest, WhenFull::shed(|n: &u32| *n > 4, drop)];
        let builder = Queue::builder("q").capacity(capacity).when_full(rules.into_iter().nth(when_full).unwrap());
        let queue = if ranked { builder.policy(LowestFirst::new(|n: &u32| *n)) } else { builder }.build();
        let (mut accepted, mut rejected, mut received) = (0, 0, Vec::new());
        for step in steps {
            match step.map(|event| queue.try_send(event)) {
                Some(Ok(())) => accepted += 1,
                Some(Err(_)) => rejected += 1,
                None => drop(queue.recv_into(&mut received, 2, 0)),
            }
            let counts = queue.counts();
            prop_assert!(balances(counts) && counts.queued <= capacity as u64);
            prop_assert_eq!((counts.accepted, counts.rejected, counts.completed), (accepted, rejected, received.len() as u64));
        }
        prop_assert_eq!(queue.counts().queued, rest(&queue).len() as u64);
    }
}
