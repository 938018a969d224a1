//! Finds two keys that differ only in letter case, or in a last point.
//!
//! Whoever parses a row notes two hashes of each key. The tally then looks them up in one tight
//! loop, whose cache misses overlap, and reads a spelling only if it is new or differs.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::Mutex;

use crate::error::excerpt;
use crate::key::{folded, words};
use crate::records::Place;
use crate::{Key, Message, Remedy};

/// The bit of each byte that tells an ASCII letter's case.
const CASE_BITS: u64 = u64::from_le_bytes([0x20; 8]);
/// A byte that UTF-8 never has.
const END: u8 = 0xff;

/// The first spelling of every key. All inputs of a job share it.
#[derive(Default)]
pub(crate) struct Spellings {
    hasher: RandomState,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    text: Vec<u8>,
    spellings: HashTable<Spelling>,
}

#[derive(Clone, Copy)]
struct Spelling {
    /// The same for all spellings of a key.
    alike: u64,
    /// Another for each of them.
    own: u64,
    /// In a text in which each spelling is followed by [`END`].
    start: usize,
}

impl Spelling {
    fn within(self, text: &[u8]) -> &str {
        let bytes = text[self.start..].split(|byte| *byte == END).next();
        str::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    }
}

/// The keys of some rows, in their order.
#[derive(Default)]
pub(crate) struct Noted {
    text: Vec<u8>,
    keys: Vec<(Spelling, Place)>,
}

impl Noted {
    pub(crate) fn forget(&mut self, row: u64) {
        while self.keys.pop_if(|(_, place)| place.row == row).is_some() {}
    }
}

impl Spellings {
    /// `is_plain` says that the key is printable ASCII.
    #[inline]
    pub(crate) fn note(&self, key: &str, is_plain: bool, place: Place, noted: &mut Noted) {
        let (alike, own) = match is_plain && !key.ends_with('.') {
            true => self.hashes(key),
            false => (
                self.hashes(likeness(key).as_str()).0,
                self.hasher.hash_one(key),
            ),
        };
        let start = noted.text.len();
        noted.text.extend_from_slice(key.as_bytes());
        noted.text.push(END);
        noted.keys.push((Spelling { alike, own, start }, place));
    }

    #[inline(always)]
    fn hashes(&self, key: &str) -> (u64, u64) {
        let (mut alike, mut own) = (self.hasher.build_hasher(), 0_u64);
        alike.write_usize(key.len());
        words(key.as_bytes(), |word| {
            alike.write_u64(word | CASE_BITS);
            own = own.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(7) ^ (word & CASE_BITS);
        });
        (alike.finish(), own)
    }

    /// Learns keys in the order of the file, up to the first that is another's in a new spelling.
    pub(crate) fn learn<'n>(&self, noted: &'n Noted) -> Result<(), (&'n Place, Message)> {
        let Known { text, spellings } = &mut *self.known.lock();
        for (new, place) in &noted.keys {
            let is_known = |known: &Spelling| (known.alike, known.own) == (new.alike, new.own);
            if spellings.find(new.alike, is_known).is_some() {
                continue;
            }
            let spelling = new.within(&noted.text);
            let is_alike = |known: &Spelling| {
                known.alike == new.alike && likeness(known.within(text)) == likeness(spelling)
            };
            // One spelling has other hashes if its cell needed tidying.
            let first = spellings
                .find(new.alike, is_alike)
                .map(|it| it.within(text));
            if let Some(first) = first.filter(|first| *first != spelling) {
                return Err((place, clash(first, spelling)));
            }
            let start = text.len();
            text.extend(spelling.bytes().chain([END]));
            spellings.insert_unique(new.alike, Spelling { start, ..*new }, |known| known.alike);
        }
        Ok(())
    }
}

fn likeness(spelling: &str) -> Key {
    folded(spelling.trim_end_matches('.'))
}

fn clash(first: &str, second: &str) -> Message {
    let if_one = match folded(first) == folded(second) {
        true => "letter case: if they are one, give " + Remedy::setting("keys", "fold"),
        false => "a last point: if they are one, mend the file".into(),
    };
    let [first, second] = [first, second].map(|key| excerpt(key.as_bytes()));
    Message::from(format!("the keys {first} and {second} differ only in "))
        + if_one
        + "; if they are two, give "
        + Remedy::setting("keys", "exact")
}
