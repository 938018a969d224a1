//! Finds two keys that differ only in letter case, or in a last point.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use parking_lot::Mutex;

use crate::error::excerpt;
use crate::key::folded;
use crate::{Key, Message, Remedy};

const RECENT_SLOTS: usize = 1 << 16;

/// The first spelling of every key. All inputs of a job share it.
pub(crate) struct Spellings {
    hasher: RandomState,
    /// Hashes of some spellings that are known, so that most rows take no lock. Only the tally
    /// writes here, and so a row never sees those of later rows. A stale slot costs only time.
    recent: Box<[AtomicU64; RECENT_SLOTS]>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The spellings, each ended by a byte that UTF-8 never has.
    text: Vec<u8>,
    starts: HashTable<usize>,
}

const END: u8 = 0xff;

impl Default for Spellings {
    fn default() -> Self {
        let slots = Vec::from_iter((0..RECENT_SLOTS).map(|_| AtomicU64::new(0)));
        Self {
            hasher: RandomState::default(),
            recent: slots.try_into().expect("there are just so many"),
            known: Mutex::default(),
        }
    }
}

impl Spellings {
    #[inline]
    fn slot(&self, spelling: &str) -> (&AtomicU64, u64) {
        let hash = self.hasher.hash_one(spelling);
        let at = (hash >> 32) as usize % RECENT_SLOTS;
        // Two slots to choose from keep two busy keys from driving each other out.
        let (own, other) = (&self.recent[at], &self.recent[at ^ 1]);
        let held = own.load(Relaxed);
        (
            if held == hash || held == 0 {
                own
            } else {
                other
            },
            hash,
        )
    }

    #[inline]
    pub(crate) fn may_be_new(&self, spelling: &str) -> bool {
        let (slot, hash) = self.slot(spelling);
        slot.load(Relaxed) != hash
    }

    /// Learns keys in the order of the file, up to the first that is another's in a new case.
    pub(crate) fn learn<'k, T>(&self, keys: &'k [(Key, T)]) -> Result<(), (&'k T, Message)> {
        let Known { text, starts } = &mut *self.known.lock();
        let hash = |spelling: &str| self.hasher.hash_one(likeness(spelling).as_str());
        for (key, place) in keys {
            let spelling = key.as_str();
            let at = |start: usize| {
                let length = memchr::memchr(END, &text[start..]).unwrap_or(0);
                str::from_utf8(&text[start..start + length]).unwrap_or_default()
            };
            let is_alike =
                |&start: &usize| at(start) == spelling || likeness(at(start)) == likeness(spelling);
            match starts.entry(hash(spelling), is_alike, |&start| hash(at(start))) {
                Entry::Occupied(first) if at(*first.get()) != spelling => {
                    return Err((place, clash(at(*first.get()), spelling)));
                }
                Entry::Occupied(_) => {}
                Entry::Vacant(vacant) => {
                    vacant.insert(text.len());
                    text.extend(spelling.bytes().chain([END]));
                }
            }
            let (slot, hash) = self.slot(spelling);
            slot.store(hash, Relaxed);
        }
        Ok(())
    }
}

fn likeness(spelling: &str) -> Key {
    folded(spelling.trim_end_matches('.'))
}

fn clash(first: &str, second: &str) -> Message {
    let if_one = match folded(first) == folded(second) {
        true => {
            Message::from("letter case: if they are one, give ") + Remedy::setting("keys", "fold")
        }
        false => "a last point: if they are one, mend the file".into(),
    };
    let [first, second] = [first, second].map(|key| excerpt(key.as_bytes()));
    Message::from(format!("the keys {first} and {second} differ only in "))
        + if_one
        + "; if they are two, give "
        + Remedy::setting("keys", "exact")
}
