use std::collections::HashMap;

use inorder_stm::Location;
use smallvec::SmallVec;

/// Finds the earlier events that each event must follow, from the keys that they touch.
#[derive(Debug, Default)]
pub struct Precedence(HashMap<Location, Users, foldhash::fast::FixedState>);

#[derive(Debug, Default)]
struct Users {
    last_writer: Option<u64>,
    readers_since: SmallVec<[u64; 2]>,
}

impl Precedence {
    /// Notes an access of `event`, and calls `follows` with those that must finish first. Events
    /// come in rising order, and name each location once.
    #[inline]
    pub fn add(
        &mut self,
        event: u64,
        (location, writes): (Location, bool),
        mut follows: impl FnMut(u64),
    ) {
        let users = self.0.entry(location).or_default();
        users.last_writer.into_iter().for_each(&mut follows);
        if writes {
            users.readers_since.iter().copied().for_each(follows);
            users.readers_since.clear();
            users.last_writer = Some(event);
        } else {
            users.readers_since.push(event);
        }
    }

    /// Forgets the events before `event`, so that memory does not grow with the stream.
    pub fn forget_before(&mut self, event: u64) {
        self.0.retain(|_, users| {
            if users
                .readers_since
                .first()
                .is_some_and(|&oldest| oldest < event)
            {
                users.readers_since.retain(|reader| *reader >= event);
            }
            users.last_writer >= Some(event) || !users.readers_since.is_empty()
        });
    }
}
