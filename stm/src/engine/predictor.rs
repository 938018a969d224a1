use crate::hints::{Hint, Location};
use crate::sync::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Guesses which keys an event will write, so that later events wait for it and don't run in vain.
///
/// A wrong guess costs time and never changes a result. Calls to one predictor come one at a time
/// and hold up other workers, so keep them short.
///
/// ```
/// use inorder_stm::{Engine, Location, Predictor};
///
/// /// Expects every key that is read to be written too.
/// struct Pessimist;
/// impl Predictor for Pessimist {
///     fn will_write(&mut self, _: Location) -> bool {
///         true
///     }
/// }
///
/// let engine = Engine::new(8).predictor(Pessimist);
/// ```
pub trait Predictor: Send {
    /// Whether to ask the operator for hints and call [`Predictor::trusts`]. Asked once a phase.
    fn uses_hints(&self) -> bool {
        false
    }

    /// Whether an event that is about to run will really make this hinted access.
    fn trusts(&mut self, _hint: Hint) -> bool {
        true
    }

    /// Whether an event that is reading here will go on to write here.
    fn will_write(&mut self, _read: Location) -> bool {
        false
    }

    /// Learns that a write here has made a later event's read stale.
    fn saw_conflict(&mut self, _location: Location) {}

    /// Learns whether an event that read here did write here.
    fn saw_read(&mut self, _location: Location, _wrote: bool) {}

    /// A predictor for a share of the locations, if what it learns of one says nothing of another.
    /// The engine then asks those in its place, and workers don't wait for each other to ask.
    fn for_shard(&self) -> Option<Box<dyn Predictor>> {
        None
    }
}

/// Expects nothing: every event runs at once, and waits only behind one that is being redone.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoPrediction;

impl Predictor for NoPrediction {
    fn for_shard(&self) -> Option<Box<dyn Predictor>> {
        Some(Box::new(Self))
    }
}

/// Believes the operator's access hints.
#[derive(Clone, Copy, Debug, Default)]
pub struct FromHints;

impl Predictor for FromHints {
    fn uses_hints(&self) -> bool {
        true
    }

    fn for_shard(&self) -> Option<Box<dyn Predictor>> {
        Some(Box::new(Self))
    }
}

/// Learns hot keys from aborts, and expects their readers to write them for as long as most do.
#[derive(Clone, Debug, Default)]
pub struct HotKeys {
    /// By a key's fingerprint; 0 before a conflict there. Empty until the first conflict.
    heat: Vec<u8>,
}

impl HotKeys {
    /// Each shard of the engine has its own.
    const SLOTS: usize = 1 << 10;
    const MAX_HEAT: u8 = 16;
    /// A reader that is wrongly expected to write holds up all later readers, who could have run
    /// side by side. So a key is hot only while four in five of its readers write it, however many abort.
    const HOT: u8 = 12;
    const COOLING: u8 = 4;

    fn heat(&mut self, location: Location) -> Option<&mut u8> {
        (self.heat).get_mut(location.fingerprint() as usize % Self::SLOTS)
    }
}

impl Predictor for HotKeys {
    fn for_shard(&self) -> Option<Box<dyn Predictor>> {
        Some(Box::new(self.clone()))
    }

    fn will_write(&mut self, read: Location) -> bool {
        self.heat(read).is_some_and(|heat| *heat >= Self::HOT)
    }

    fn saw_conflict(&mut self, location: Location) {
        self.heat.resize(Self::SLOTS, 0);
        if let Some(heat @ 0) = self.heat(location) {
            *heat = Self::HOT;
        }
    }

    fn saw_read(&mut self, location: Location, wrote: bool) {
        if let Some(heat @ 1..) = self.heat(location) {
            *heat = match wrote {
                true => (*heat + 1).min(Self::MAX_HEAT),
                false => heat.saturating_sub(Self::COOLING).max(1),
            };
        }
    }
}

/// Whether events conflict often enough to pay for asking a predictor about each. Relaxed: it only
/// saves time.
#[derive(Default)]
pub(super) struct Need {
    /// Aborts and waits since the last review.
    conflicts: AtomicU64,
    is_idle: AtomicBool,
}

impl Need {
    const REVIEW_EVERY: u64 = 256;
    /// Of the events between two reviews: 3%.
    const FEWEST_CONFLICTS: u64 = 8;

    pub(super) fn is_felt(&self) -> bool {
        !self.is_idle.load(Relaxed)
    }

    pub(super) fn note_conflict(&self) {
        self.conflicts.fetch_add(1, Relaxed);
    }

    pub(super) fn note_commit(&self, ticket: u64, aborts: usize) {
        if aborts > 0 {
            self.note_conflict();
        }
        if (ticket + 1).is_multiple_of(Self::REVIEW_EVERY) {
            let is_idle = self.conflicts.swap(0, Relaxed) < Self::FEWEST_CONFLICTS;
            self.is_idle.store(is_idle, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflicts_make_a_key_hot_only_if_its_readers_write_it() {
        let location = Location { table: 0, hash: 7 };
        let share_predicted = |one_in: u32| {
            let mut predictor = HotKeys::default();
            let predicted = (1..=100).filter(|reader| {
                predictor.saw_conflict(location);
                predictor.saw_read(location, reader % one_in == 0);
                predictor.will_write(location)
            });
            predicted.count()
        };
        assert_eq!([1, 2, 5].map(share_predicted), [100, 0, 0]);
    }
}
