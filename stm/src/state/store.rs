//! A table's parts behind their locks, and the same with its types erased.

use std::any::Any;

use super::key::KeyRef;
use super::part::Part;
use super::value::{Ref, Stamped, Tokens, Version};
use crate::sync::Mutex;

pub(crate) struct Store<P>(pub(crate) Box<[Mutex<P>]>);

impl<P: Part> Store<P> {
    pub(crate) fn new(len: usize, part: impl Fn() -> P) -> Self {
        Self((0..len).map(|_| Mutex::new(part())).collect())
    }

    #[inline]
    fn with_key<R>(&self, key: KeyRef<'_>, act: impl FnOnce(&mut P, u64, &P::Key) -> R) -> R {
        let hash = key.address.hash;
        let index = hash as usize;
        P::charge_lookup();
        let exact: &dyn Any = match key.exact {
            Some(exact) => exact,
            None => &index,
        };
        let exact = exact.downcast_ref().expect("a key of another table");
        act(&mut self.0[P::index(hash)].lock(), hash, exact)
    }
}

pub(crate) trait AnyStore: Any + Send + Sync {
    fn holds(&self, hash: u64, token: u64) -> bool;
    fn load(&self, key: KeyRef<'_>) -> Version;
    fn install(&self, key: KeyRef<'_>, version: &Version);
    fn describe(&self, hash: u64) -> Option<String>;
    /// Visits each entry's serialised key and value, in no set order.
    fn save(&self, visit: &mut dyn FnMut(&[u8])) -> postcard::Result<()>;
    /// Puts back one entry, and returns whether it fitted.
    fn restore(&mut self, entry: &[u8], tokens: &mut Tokens) -> bool;
}

impl<P: Part> AnyStore for Store<P> {
    fn holds(&self, hash: u64, token: u64) -> bool {
        P::charge_lookup();
        self.0[P::index(hash)].lock().holds(hash, token)
    }

    fn load(&self, key: KeyRef<'_>) -> Version {
        self.with_key(key, |part, hash, key| part.get(hash, key).cloned())
            .map_or(Version::MISSING, Version::from)
    }

    fn install(&self, key: KeyRef<'_>, version: &Version) {
        let new = version.typed();
        self.with_key(key, |part, hash, key| part.swap(hash, key, new));
    }

    fn describe(&self, hash: u64) -> Option<String> {
        let key = self.0[P::index(hash)].lock().key_with(hash)?;
        Some(format!("{key:?}"))
    }

    fn save(&self, visit: &mut dyn FnMut(&[u8])) -> postcard::Result<()> {
        let mut buffer = Ok(Vec::new());
        for (index, part) in self.0.iter().enumerate() {
            part.lock().for_each(index, |key, value| {
                if let Ok(bytes) = &mut buffer {
                    bytes.clear();
                    buffer = postcard::to_extend(&(key, value), std::mem::take(bytes))
                        .inspect(|bytes| visit(bytes));
                }
            });
        }
        buffer.map(drop)
    }

    fn restore(&mut self, entry: &[u8], tokens: &mut Tokens) -> bool {
        let Ok(((key, value), [])) = postcard::take_from_bytes::<(P::Key, P::Value)>(entry) else {
            return false;
        };
        let hash = P::hash(&key);
        let stamped = Stamped {
            token: tokens.fresh(),
            value: Ref::new(value),
        };
        (self.0.get_mut(P::index(hash)))
            .map(|part| part.get_mut().swap(hash, &key, Some(stamped)))
            .is_some()
    }
}
