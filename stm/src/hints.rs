use crate::work::mix;

/// Where a key lives, for locking and predicting. Two keys may share a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub(crate) table: u32,
    pub(crate) hash: u64,
}

impl Location {
    /// An array's index or the hash of a map's key. Equal keys of different tables agree on it.
    pub fn key_hash(self) -> u64 {
        self.hash
    }

    /// A well-mixed hash of table and key, for picking a lock or a shard.
    #[inline]
    pub fn fingerprint(self) -> u64 {
        mix(self.hash ^ u64::from(self.table).rotate_right(16))
    }
}

/// One access that an event may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hint {
    /// Where.
    pub location: Location,
    /// Whether it may put, remove or add as well as read.
    pub writes: bool,
}

/// The accesses that one event may make, each location once. Tables add to it with `hint_read`
/// and `hint_write`.
#[derive(Clone, Debug, Default)]
pub struct Hints(Vec<Hint>);

impl Hints {
    /// The hints, in order of location.
    pub fn as_slice(&self) -> &[Hint] {
        &self.0
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub(crate) fn push(&mut self, location: Location, writes: bool) {
        self.0.push(Hint { location, writes });
    }

    /// Sorts the hints, and keeps the strongest for each location.
    pub(crate) fn settle(&mut self) {
        (self.0).sort_unstable_by_key(|hint| (hint.location, !hint.writes));
        self.0.dedup_by_key(|hint| hint.location);
    }

    #[inline]
    pub(crate) fn allow(&self, location: Location, write: bool) -> bool {
        (self.0.binary_search_by_key(&location, |hint| hint.location))
            .is_ok_and(|found| self.0[found].writes || !write)
    }
}
