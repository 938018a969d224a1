//! What tables call.

use crate::state::{Address, BorrowedKey, Delta, Part, Ref, Slot, from_word, to_word};

/// What becomes of a key after a closure has seen its value, or that it has none.
pub enum Edit<V> {
    /// A value stays, as the closure left it, and counts as written. A missing key stays missing.
    Keep,
    /// Only for a missing key.
    Insert(V),
    /// Only for a key with a value.
    Remove,
}

impl<V> Edit<V> {
    /// The put or removal that it amounts to, if any, where the closure worked on `copy`.
    #[inline(always)]
    pub(super) fn into_write<T>(
        self,
        copy: Option<T>,
        hold: impl FnOnce(V) -> T,
    ) -> Option<Option<T>> {
        match self {
            Self::Keep => copy.map(Some),
            Self::Insert(value) => Some(Some(hold(value))),
            Self::Remove => Some(None),
        }
    }
}

/// It cannot be named outside the crate, which seals [`Access`](crate::Access).
///
/// The provided methods say what each call means in terms of `get` and `put`. A backend replaces
/// them only to be faster.
pub trait Backend {
    #[doc(hidden)]
    fn get_word(&mut self, at: Address) -> u64;

    #[doc(hidden)]
    fn put_word(&mut self, at: Address, bits: u64);

    #[doc(hidden)]
    fn get<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Option<Ref<P::Value>>;

    #[doc(hidden)]
    fn put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        value: Option<P::Value>,
    );

    /// Dooms the event to be rejected when it returns.
    #[doc(hidden)]
    fn overflow(&mut self);

    #[doc(hidden)]
    fn read<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        look: impl FnOnce(&P::Value) -> R,
    ) -> Option<R> {
        self.get(slot).map(|value| look(&value))
    }

    #[doc(hidden)]
    fn edit<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        edit: impl FnOnce(Option<&mut P::Value>) -> (Edit<P::Value>, R),
    ) -> R {
        let mut copy = self.read(slot, Clone::clone);
        let (outcome, result) = edit(copy.as_mut());
        if let Some(new) = outcome.into_write(copy, |value| value) {
            self.put(slot, new);
        }
        result
    }

    #[doc(hidden)]
    #[inline]
    fn take<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Option<Ref<P::Value>> {
        let value = self.get(slot)?;
        self.put(slot, None);
        Some(value)
    }

    #[doc(hidden)]
    #[inline]
    fn add_word(&mut self, at: Address, delta: Delta) {
        add_word_now(self, at, delta);
    }

    #[doc(hidden)]
    #[inline(always)]
    fn add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) {
        add_now(self, slot, delta);
    }
}

#[inline]
pub(super) fn add_word_now(backend: &mut (impl Backend + ?Sized), at: Address, delta: Delta) {
    let (sum, overflowed) = delta.apply(backend.get_word(at));
    backend.put_word(at, sum);
    if overflowed {
        backend.overflow();
    }
}

#[inline(always)]
pub(super) fn add_now<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
    backend: &mut (impl Backend + ?Sized),
    slot: Slot<'_, P, Q>,
    delta: Delta,
) {
    let overflowed = backend.edit(
        slot,
        #[inline(always)]
        |value| {
            let (sum, overflowed) = delta.apply(value.as_deref().map_or(0, to_word));
            let Some(value) = value else {
                return (Edit::Insert(from_word(sum)), overflowed);
            };
            *value = from_word(sum);
            (Edit::Keep, overflowed)
        },
    );
    if overflowed {
        backend.overflow();
    }
}

/// Gives the macro `$each` its arguments, and then the signature of every method of [`Backend`].
macro_rules! backend_methods {
    ($each:path $(, $argument:ident)?) => {
        $crate::access::backend_methods! { @list $each, [$($argument)?], [
            P: $crate::state::Part, Q: $crate::state::BorrowedKey<P::Key> + ?Sized
        ], $crate::state::Slot<'_, P, Q>, Option<$crate::Ref<P::Value>> }
    };
    (@list $each:path, [$($argument:ident)?], [$($keyed:tt)*], $slot:ty, $found:ty) => {
        $each! { $($argument:)?
            get_word(at: $crate::state::Address) -> u64;
            put_word(at: $crate::state::Address, bits: u64) -> ();
            add_word(at: $crate::state::Address, delta: $crate::state::Delta) -> ();
            overflow() -> ();
            get[$($keyed)*](slot: $slot) -> $found;
            put[$($keyed)*](slot: $slot, value: Option<P::Value>) -> ();
            take[$($keyed)*](slot: $slot) -> $found;
            add[$($keyed)*](slot: $slot, delta: $crate::state::Delta) -> ();
            read[$($keyed)*, R](slot: $slot, look: impl FnOnce(&P::Value) -> R) -> Option<R>;
            edit[$($keyed)*, R](
                slot: $slot,
                edit: impl FnOnce(Option<&mut P::Value>) -> ($crate::access::Edit<P::Value>, R)
            ) -> R;
        }
    };
}

/// Passes methods on to a field.
macro_rules! forward {
    ($field:ident: $($name:ident$([$($generics:tt)*])?($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $name$(<$($generics)*>)?(&mut self, $($arg: $ty),*) -> $result {
            self.$field.$name($($arg),*)
        }
    )*};
}

pub(crate) use {backend_methods, forward};
