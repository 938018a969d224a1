use std::cmp::Ordering;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::state::{Ref, StateValue};

/// A user's value inside a piece of a container. Copying the piece shares it, however large it is.
#[derive(Clone, Debug)]
pub(super) struct Element<T>(pub(super) Ref<T>);

impl<T: StateValue> Element<T> {
    #[inline]
    pub(super) fn new(value: T) -> Self {
        Self(Ref::new(value))
    }
}

impl<T: Serialize> Serialize for Element<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(&self.0, serializer)
    }
}

impl<'de, T: StateValue> Deserialize<'de> for Element<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::new)
    }
}

impl<T: Ord> Ord for Element<T> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        T::cmp(&self.0, &other.0)
    }
}

impl<T: Ord> PartialOrd for Element<T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Ord> PartialEq for Element<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T: Ord> Eq for Element<T> {}
