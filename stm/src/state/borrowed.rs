//! The forms in which an operator can name a key.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use super::value::StateKey;

/// A type that stands for keys of type `K` in look-ups, as `str` does for `String`. See
/// [`Map::borrowed`](crate::Map::borrowed).
///
/// It must hash exactly as the key that it stands for.
pub trait BorrowedKey<K: StateKey>: Hash {
    /// Whether it stands for `key`.
    fn is(&self, key: &K) -> bool;

    /// The key that it stands for.
    fn to_key(&self) -> Cow<'_, K>;

    /// Makes `key` the one that it stands for, in the same allocation if it can.
    fn assign_to(&self, key: &mut K) {
        *key = self.to_key().into_owned();
    }
}

impl<K: StateKey> BorrowedKey<K> for K {
    #[inline(always)]
    fn is(&self, key: &K) -> bool {
        self == key
    }

    #[inline(always)]
    fn to_key(&self) -> Cow<'_, K> {
        Cow::Borrowed(self)
    }

    #[inline]
    fn assign_to(&self, key: &mut K) {
        key.clone_from(self);
    }
}

impl BorrowedKey<String> for str {
    #[inline(always)]
    fn is(&self, key: &String) -> bool {
        self == key
    }

    fn to_key(&self) -> Cow<'_, String> {
        Cow::Owned(self.to_owned())
    }

    #[inline]
    fn assign_to(&self, key: &mut String) {
        self.clone_into(key);
    }
}

impl<T: StateKey> BorrowedKey<Vec<T>> for [T] {
    #[inline(always)]
    fn is(&self, key: &Vec<T>) -> bool {
        self == key
    }

    fn to_key(&self) -> Cow<'_, Vec<T>> {
        Cow::Owned(self.to_vec())
    }

    #[inline]
    fn assign_to(&self, key: &mut Vec<T>) {
        self.clone_into(key);
    }
}

/// Stands for a pair of a group and a key, without a copy of either.
pub(crate) struct Pair<'a, Q: ?Sized, K>(pub(crate) &'a Q, pub(crate) &'a K);

impl<Q: Hash + ?Sized, K: Hash> Hash for Pair<'_, Q, K> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.0, self.1).hash(hasher);
    }
}

impl<G: StateKey, Q: BorrowedKey<G> + ?Sized, K: StateKey> BorrowedKey<(G, K)> for Pair<'_, Q, K> {
    #[inline(always)]
    fn is(&self, (group, key): &(G, K)) -> bool {
        self.1 == key && self.0.is(group)
    }

    #[inline]
    fn to_key(&self) -> Cow<'_, (G, K)> {
        Cow::Owned((self.0.to_key().into_owned(), self.1.clone()))
    }

    #[inline]
    fn assign_to(&self, (group, key): &mut (G, K)) {
        self.0.assign_to(group);
        key.clone_from(self.1);
    }
}
