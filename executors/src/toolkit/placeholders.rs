use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use inorder_stm::Error;
use inorder_stm::runtime::{AtomicU64, Signal};

const FILLED: u64 = 1;
const AWAITED: u64 = 2;

/// A row of places that start empty. One worker fills each, once, and any may wait for it.
#[derive(Debug)]
pub struct Placeholders<T> {
    places: Vec<Place<T>>,
    stopped: AtomicU64,
    changed: Signal,
}

/// On lines of its own, as neighbours are filled by different workers.
#[derive(Debug)]
#[repr(align(64))]
struct Place<T> {
    /// Filler and waiter each set their bit and read the other's in one step. So either the waiter
    /// finds the value, or the filler finds the waiter; and the signal is left alone otherwise.
    flags: AtomicU64,
    value: OnceLock<T>,
}

impl<T> Placeholders<T> {
    /// `len` empty places.
    pub fn new(len: usize) -> Self {
        let empty = |_| Place {
            flags: AtomicU64::new(0),
            value: OnceLock::new(),
        };
        Self {
            places: (0..len).map(empty).collect(),
            stopped: AtomicU64::new(0),
            changed: Signal::default(),
        }
    }

    /// Fills a place. Whoever then gets its value also sees what this worker wrote before.
    ///
    /// # Panics
    /// If it is already filled.
    #[inline]
    pub fn fill(&self, index: usize, value: T) {
        let place = &self.places[index];
        assert!(place.value.set(value).is_ok(), "a place is filled once");
        if place.flags.fetch_or(FILLED, AcqRel) & AWAITED != 0 {
            self.changed.notify();
        }
    }

    /// Waits for a place's value, or until [`Placeholders::stop`].
    #[inline]
    pub fn wait(&self, index: usize) -> Result<&T, Error> {
        let place = &self.places[index];
        let value = |flags| place.value.get().filter(|_| flags & FILLED != 0).map(Ok);
        value(place.flags.load(Acquire)).unwrap_or_else(|| {
            self.changed.wait_for(|| match self.stopped.load(Relaxed) {
                0 => value(place.flags.fetch_or(AWAITED, AcqRel)),
                _ => Some(Err(Error::Cancelled)),
            })
        })
    }

    /// Ends every wait for an empty place, now and later, with [`Error::Cancelled`].
    pub fn stop(&self) {
        // Relaxed: the notification publishes it.
        self.stopped.store(1, Relaxed);
        self.changed.notify();
    }
}
