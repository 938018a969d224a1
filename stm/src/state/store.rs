//! A table's parts behind their locks, and the same with its types erased.

use std::any::Any;

use super::fetch::touch;
use super::key::KeyRef;
use super::part::Part;
use super::value::{Ref, Tokens, Version, Versioned};
use super::{Lease, Locate, Saver, Slot};
use crate::hints::Location;
use crate::owner::Routed;
use crate::runtime;
use crate::sync::{Mutex, MutexGuard};

pub(crate) struct Store<P: Part> {
    parts: Box<[Locked<P>]>,
    locate: Option<Locate<P::Key>>,
}

struct Locked<P: Part> {
    part: Mutex<P>,
    _alignment: [P::Alignment; 0],
}

/// With what its keys point to and the events, a smaller table still fits a core's own cache.
const LARGE_BYTES: usize = 256 << 10;

const FOREIGN_KEY: &str = "a key of another table";

impl<P: Part> Store<P> {
    pub(crate) fn new(len: usize, locate: Option<Locate<P::Key>>, part: impl Fn() -> P) -> Self {
        let locked = |_| Locked {
            part: Mutex::new(part()),
            _alignment: [],
        };
        let parts = (0..len).map(locked).collect();
        Self { parts, locate }
    }

    /// A key of another table may lie beyond an array.
    #[inline(always)]
    pub(super) fn try_part(&self, hash: u64) -> Option<&Mutex<P>> {
        Some(&self.parts.get(P::index(hash))?.part)
    }

    #[inline(always)]
    pub(crate) fn part(&self, hash: u64) -> &Mutex<P> {
        &self.parts[P::index(hash)].part
    }

    /// Locks the part of a key, whose entry is then read or written.
    #[inline(always)]
    pub(crate) fn lock(&self, hash: u64, write: bool) -> MutexGuard<'_, P> {
        let lines = usize::from(!P::DENSE) + runtime::further_lines::<P::Value>();
        runtime::note_guarded(self.part(hash), hash, lines, write);
        self.part(hash).lock()
    }

    /// Visits each key and value, in no set order.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&P::Key, &P::Value)) {
        for (index, locked) in self.parts.iter().enumerate() {
            locked.part.lock().for_each(index, &mut visit);
        }
    }

    #[inline]
    fn with_key<R>(
        &self,
        key: KeyRef<'_>,
        write: bool,
        act: impl FnOnce(&mut P, u64, &P::Key) -> R,
    ) -> R {
        let hash = key.address.hash;
        let index = hash as usize;
        let exact: &dyn Any = match key.exact {
            Some(exact) => exact,
            None => &index,
        };
        let exact = exact.downcast_ref().expect(FOREIGN_KEY);
        act(&mut self.lock(hash, write), hash, exact)
    }
}

pub(crate) trait AnyStore: Any + Send + Sync {
    fn holds(&self, hash: u64, place: u32, token: u64) -> bool;
    fn load(&self, key: KeyRef<'_>) -> Version;
    fn install(&self, key: KeyRef<'_>, version: &Version);
    fn hinted_as(&self, key: KeyRef<'_>) -> Location;
    fn describe(&self, hash: u64) -> Option<String>;
    /// Whether it is worth fetching ahead from, by the shard of this key.
    fn is_large(&self, lease: &Lease<'_>, key: u64) -> bool;
    fn fetch_ahead(&self, lease: &Lease<'_>, events: &[Routed]);
    fn save(&self, saver: &mut Saver<'_>);
    /// Puts back one entry, and returns whether it fitted.
    fn restore(&mut self, entry: &[u8], tokens: &mut Tokens) -> bool;
}

impl<P: Part> AnyStore for Store<P> {
    fn holds(&self, hash: u64, place: u32, token: u64) -> bool {
        let mut part = self.lock(hash, false);
        // No other entry has this token, wherever the key has gone.
        (part.revisit(place as usize, hash)).is_some_and(|(_, found)| found.token == token)
            || part.holds(hash, token)
    }

    fn load(&self, key: KeyRef<'_>) -> Version {
        self.with_key(key, false, |part, hash, key| {
            part.get(hash, key).map(Versioned::share)
        })
        .map_or(Version::MISSING, Version::from)
    }

    fn install(&self, key: KeyRef<'_>, version: &Version) {
        let new = version.typed();
        self.with_key(key, true, |part, hash, key| part.replace(hash, key, new));
    }

    fn hinted_as(&self, key: KeyRef<'_>) -> Location {
        (self.locate.zip(key.exact)).map_or(key.location(), |(locate, exact)| {
            let exact = (exact as &dyn Any).downcast_ref().expect(FOREIGN_KEY);
            locate(key.address.table, exact).0
        })
    }

    fn describe(&self, hash: u64) -> Option<String> {
        let key = self.part(hash).lock().key_with(hash)?;
        Some(format!("{key:?}"))
    }

    fn is_large(&self, lease: &Lease<'_>, key: u64) -> bool {
        let is_large = |part: &P| part.bytes() * self.parts.len() > LARGE_BYTES;
        self.locate.is_none() && lease.look(self, key, is_large) == Some(true)
    }

    fn fetch_ahead(&self, lease: &Lease<'_>, events: &[Routed]) {
        let guess = |event: &Routed| lease.look(self, event.key, |part| part.guess(event.key))?;
        touch(events.iter().map(guess));
    }

    fn save(&self, saver: &mut Saver<'_>) {
        self.for_each(|key, value| saver.entry(0, key, value));
    }

    fn restore(&mut self, entry: &[u8], tokens: &mut Tokens) -> bool {
        let Ok(((key, value), [])) = postcard::take_from_bytes::<(P::Key, P::Value)>(entry) else {
            return false;
        };
        let hash = match (&key as &dyn Any).downcast_ref::<usize>() {
            Some(&index) if P::DENSE => index as u64,
            _ => Slot::<P, _>::hashed(0, &key, self.locate).address.hash,
        };
        let versioned = Versioned {
            token: tokens.fresh(),
            value: Ref::owned(value),
        };
        (self.parts.get_mut(P::index(hash)))
            .map(|locked| locked.part.get_mut().replace(hash, &key, Some(versioned)))
            .is_some()
    }
}
