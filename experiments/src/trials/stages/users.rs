//! Closed-loop users, real or simulated: each waits for its answer before it asks again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use inorder_stm::runtime::{Lock, Signal, now};

/// The users who are pausing, by the time of their next request. One thread plays them all.
#[derive(Default)]
pub struct Users {
    due: Lock<BinaryHeap<Reverse<(u64, usize)>>>,
    changed: Signal,
}

impl Users {
    pub fn ask_after(&self, user: usize, pause: Duration) {
        let due_ns = now() + pause.as_nanos() as u64;
        self.due.lock().push(Reverse((due_ns, user)));
        self.changed.notify();
    }

    /// Waits until a user is due, and gives that time and the user. `None` once `end_ns` has come.
    pub fn next(&self, end_ns: u64) -> Option<(u64, usize)> {
        while now() < end_ns {
            // Read before the look, so that a user who comes after it ends the wait.
            let seen = self.changed.epoch();
            let mut due = self.due.lock();
            let first_ns = due.peek().map_or(end_ns, |&Reverse((due_ns, _))| due_ns);
            if first_ns <= now() {
                return due.pop().map(|Reverse(first)| first);
            }
            drop(due);
            self.changed.wait_until(seen, first_ns.min(end_ns));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use inorder_stm::runtime::{Costs, simulate};

    use super::*;

    #[test]
    fn users_come_when_due_and_not_after_the_end() {
        simulate(Costs::default(), 1, || {
            let users = Users::default();
            for (user, seconds) in [2, 9, 1].into_iter().enumerate() {
                users.ask_after(user, Duration::from_secs(seconds));
            }
            let with_second = |(_, user)| (user, now() / 1_000_000_000);
            let next = || users.next(5_000_000_000).map(with_second);
            assert_eq!([next(), next(), next()], [Some((2, 1)), Some((0, 2)), None]);
        });
    }
}
