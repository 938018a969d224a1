//! What tables hold, and the forms in which values travel.

use std::any::{Any, TypeId};
use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A type that a table can hold. Equal values must serialise alike, which rules out `HashMap`.
pub trait StateValue: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

impl<V: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> StateValue for V {}

/// A type that can key a [`Map`](crate::Map).
pub trait StateKey: StateValue + Hash + Eq + Debug {}

impl<K: StateValue + Hash + Eq + Debug> StateKey for K {}

/// A value as it was when read. Plain values are copies; those on the heap are shared, not cloned.
#[derive(Clone, Debug)]
pub struct Ref<V>(Held<V>);

/// A table keeps a value inline until somebody needs to share it.
#[derive(Clone, Debug)]
enum Held<V> {
    Inline(V),
    Shared(Arc<V>),
}

impl<V: StateValue> Ref<V> {
    /// Whether a copy costs no more than moving a `Ref`, which is as large as the value.
    const PLAIN: bool = !std::mem::needs_drop::<V>();

    /// One that is cheap to clone.
    #[inline]
    pub(crate) fn new(value: V) -> Self {
        Self(match Self::PLAIN {
            true => Held::Inline(value),
            false => Held::Shared(Arc::new(value)),
        })
    }

    /// One that is cheap to make and to change.
    #[inline(always)]
    pub(crate) fn owned(value: V) -> Self {
        Self(Held::Inline(value))
    }

    /// The value itself, which is cloned only if it is still shared.
    #[inline]
    pub fn into_owned(this: Self) -> V {
        match this.0 {
            Held::Inline(value) => value,
            Held::Shared(value) => Arc::unwrap_or_clone(value),
        }
    }

    /// Like [`Ref::new`] of a clone, in the allocations of `spare` as far as `clone_from` reuses them.
    #[inline]
    pub(crate) fn copy_of(value: &V, spare: Option<Self>) -> Self {
        let Some(mut copy) = spare else {
            return Self::new(value.clone());
        };
        Self::make_mut(&mut copy).clone_from(value);
        copy
    }

    /// Whether it would serve as the spare of [`Ref::copy_of`].
    #[inline]
    pub(crate) fn is_reusable(this: &Self) -> bool {
        matches!(&this.0, Held::Shared(value) if Arc::strong_count(value) == 1)
    }

    /// The same value, now cheap to clone.
    #[inline]
    pub(crate) fn into_shared(this: Self) -> Self {
        match this.0 {
            Held::Inline(value) => Self::new(value),
            Held::Shared(_) => this,
        }
    }

    /// A clone that shares a value on the heap.
    #[inline(always)]
    pub(crate) fn share(this: &mut Self) -> Self {
        if !Self::PLAIN && matches!(this.0, Held::Inline(_)) {
            replace_with::replace_with_or_abort(this, Self::into_shared);
        }
        this.clone()
    }

    /// The value, copied first if another `Ref` shares it.
    #[inline(always)]
    pub(crate) fn make_mut(this: &mut Self) -> &mut V {
        match &mut this.0 {
            Held::Inline(value) => value,
            Held::Shared(_) if Self::PLAIN => unreachable!("plain values are never shared"),
            Held::Shared(value) => Arc::make_mut(value),
        }
    }
}

impl<V> Deref for Ref<V> {
    type Target = V;

    #[inline]
    fn deref(&self) -> &V {
        match &self.0 {
            Held::Inline(value) => value,
            Held::Shared(value) => value,
        }
    }
}

/// Types that fit an atomic word. Their arrays are read without a lock and validated by their
/// bits, so NaN and -0.0 need no care. The type tests fold away at compile time.
macro_rules! words {
    ($($ty:ty: $to_bits:expr, $from_bits:expr;)*) => {
        #[inline(always)]
        pub(crate) fn is_word<V: 'static>() -> bool {
            $(TypeId::of::<V>() == TypeId::of::<$ty>())||*
        }

        #[inline(always)]
        pub(crate) fn to_word<V: 'static>(value: &V) -> u64 {
            $(if let Some(&value) = (value as &dyn Any).downcast_ref::<$ty>() {
                return $to_bits(value);
            })*
            unreachable!("not a word")
        }

        #[inline(always)]
        pub(crate) fn from_word<V: Clone + 'static>(bits: u64) -> V {
            $(if let Some(value) = (&$from_bits(bits) as &dyn Any).downcast_ref::<V>() {
                return value.clone();
            })*
            unreachable!("not a word")
        }
    };
}

words! {
    u64: std::convert::identity, std::convert::identity::<u64>;
    i64: i64::cast_unsigned, u64::cast_signed;
    f64: f64::to_bits, f64::from_bits;
    u32: u64::from, |bits| bits as u32;
    usize: |value| value as u64, |bits| bits as usize;
}

/// A type whose cells take commutative adds: `u64` or `i64`.
pub trait Counter: StateValue + Signedness {}

pub trait Signedness {
    const SIGNED: bool;
}

impl Counter for u64 {}
impl Counter for i64 {}

impl Signedness for u64 {
    const SIGNED: bool = false;
}

impl Signedness for i64 {
    const SIGNED: bool = true;
}

/// An amount to add to the bits of a [`Counter`].
#[derive(Clone, Copy, Debug)]
pub struct Delta {
    pub(crate) amount: i64,
    pub(crate) signed: bool,
}

impl Delta {
    /// The wrapped sum, and whether it overflowed.
    #[inline]
    pub(crate) fn apply(self, bits: u64) -> (u64, bool) {
        if self.signed {
            let (sum, overflowed) = bits.cast_signed().overflowing_add(self.amount);
            (sum.cast_unsigned(), overflowed)
        } else {
            bits.overflowing_add_signed(self.amount)
        }
    }
}

/// A stored value, with a token that no other write has had.
#[derive(Clone)]
pub struct Versioned<V> {
    pub(crate) token: u64,
    pub(crate) value: Ref<V>,
}

impl<V: StateValue> Versioned<V> {
    #[inline]
    pub(crate) fn share(&mut self) -> Self {
        Self {
            token: self.token,
            value: Ref::share(&mut self.value),
        }
    }
}

/// The token of a missing key.
pub(crate) const MISSING: u64 = 0;

/// One write's value, with its type erased. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Version {
    /// Equal tokens of one key mean equal values. In an array of words it is the value itself.
    pub(crate) token: u64,
    pub(crate) payload: Payload,
}

#[derive(Clone, Debug)]
pub(crate) enum Payload {
    Missing,
    Word(u64),
    Shared(Arc<dyn Any + Send + Sync>),
}

impl Version {
    pub(crate) const MISSING: Self = Self {
        token: MISSING,
        payload: Payload::Missing,
    };

    #[inline]
    pub(crate) fn word(token: u64, bits: u64) -> Self {
        Self {
            token,
            payload: Payload::Word(bits),
        }
    }

    #[inline]
    pub(crate) fn new<V: StateValue>(token: u64, value: V) -> Self {
        if is_word::<V>() {
            return Self::word(token, to_word(&value));
        }
        Self {
            token,
            payload: Payload::Shared(Arc::new(value)),
        }
    }

    /// A counter's bits; a missing counter is 0.
    #[inline]
    pub(crate) fn bits(&self) -> u64 {
        match self.payload {
            Payload::Word(bits) => bits,
            _ => 0,
        }
    }

    #[inline]
    pub(crate) fn typed<V: StateValue>(&self) -> Option<Versioned<V>> {
        const WRONG_TYPE: &str = "a version of another table";
        let held = match &self.payload {
            Payload::Missing => return None,
            Payload::Word(bits) => Held::Inline(from_word(*bits)),
            Payload::Shared(any) if Ref::<V>::PLAIN => {
                Held::Inline(any.downcast_ref::<V>().expect(WRONG_TYPE).clone())
            }
            Payload::Shared(any) => Held::Shared(Arc::clone(any).downcast().expect(WRONG_TYPE)),
        };
        Some(Versioned {
            token: self.token,
            value: Ref(held),
        })
    }
}

impl<V: StateValue> From<Versioned<V>> for Version {
    fn from(Versioned { token, value }: Versioned<V>) -> Self {
        match value.0 {
            Held::Inline(value) => Self::new(token, value),
            Held::Shared(value) => Self {
                token,
                payload: Payload::Shared(value),
            },
        }
    }
}

/// Hands out tokens from a block of its own, so that writers share no counter.
#[derive(Debug, Default)]
pub(crate) struct Tokens {
    /// The tokens from `mark` up to `next` are this one's, and drawn since [`Tokens::mark`].
    mark: u64,
    next: u64,
    end: u64,
}

impl Tokens {
    #[inline(always)]
    pub(crate) fn fresh(&mut self) -> u64 {
        if self.next == self.end {
            self.take_block();
        }
        self.next += 1;
        self.next - 1
    }

    #[cold]
    fn take_block(&mut self) {
        use std::sync::atomic::{AtomicU64, Ordering};
        const BLOCK: u64 = 1 << 16;
        static NEXT_BLOCK: AtomicU64 = AtomicU64::new(BLOCK);
        // Relaxed: only uniqueness matters.
        self.next = NEXT_BLOCK.fetch_add(BLOCK, Ordering::Relaxed);
        self.mark = self.next;
        self.end = self.next + BLOCK;
    }

    #[inline(always)]
    pub(crate) fn mark(&mut self) {
        self.mark = self.next;
    }

    /// Whether this handed out `token` since the mark. It may wrongly say no, never yes.
    #[inline(always)]
    pub(crate) fn drew_since_mark(&self, token: u64) -> bool {
        (self.mark..self.next).contains(&token)
    }
}
