//! Keys with their types erased.

use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};

use super::value::StateKey;
use crate::hints::Location;

pub trait AnyKey: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn AnyKey) -> bool;
    fn boxed(&self) -> Box<dyn AnyKey>;
}

impl<K: StateKey> AnyKey for K {
    fn equals(&self, other: &dyn AnyKey) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }

    fn boxed(&self) -> Box<dyn AnyKey> {
        Box::new(self.clone())
    }
}

/// A [`Location`], and the shortcut to it if it is in an array of words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) hash: u64,
    pub(crate) table: u32,
    pub(crate) word: u32,
}

impl Address {
    pub(crate) const NO_WORD: u32 = u32::MAX;

    #[inline]
    pub(crate) fn is_word(self) -> bool {
        self.word != Self::NO_WORD
    }

    #[inline]
    pub(crate) fn location(self) -> Location {
        Location {
            table: self.table,
            hash: self.hash,
        }
    }
}

/// A borrowed key of some table. Keys compare exactly, never by their hash alone.
#[derive(Clone, Copy, Debug)]
pub struct KeyRef<'a> {
    pub(crate) address: Address,
    /// An array's address says it all.
    pub(crate) exact: Option<&'a dyn AnyKey>,
}

impl KeyRef<'_> {
    /// Where the key lives.
    #[inline]
    pub fn location(self) -> Location {
        self.address.location()
    }

    /// An owned copy.
    #[inline]
    pub fn to_key(self) -> Key {
        Key {
            address: self.address,
            exact: self.exact.map(AnyKey::boxed),
        }
    }
}

impl PartialEq for KeyRef<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
            && (self.exact.zip(other.exact)).is_none_or(|(own, other)| own.equals(other))
    }
}

/// An owned key of some table.
#[derive(Debug)]
pub struct Key {
    pub(crate) address: Address,
    pub(crate) exact: Option<Box<dyn AnyKey>>,
}

impl Key {
    /// The key, borrowed.
    #[inline]
    pub fn as_ref(&self) -> KeyRef<'_> {
        KeyRef {
            address: self.address,
            exact: self.exact.as_deref(),
        }
    }
}

impl Clone for Key {
    fn clone(&self) -> Self {
        self.as_ref().to_key()
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.as_ref() == other.as_ref()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.address.location().hash(hasher);
    }
}
