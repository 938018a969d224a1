//! A boxed trait object that remembers its type, since every access to a map downcasts one.
//!
//! `dyn Any` asks the vtable for the type. That call returns through memory in a way that makes the
//! processor wait for all earlier instructions, so the cache misses of consecutive look-ups no
//! longer overlap.
#![allow(unsafe_code)]

use std::any::{Any, TypeId};
use std::ops::{Deref, DerefMut};

pub(crate) struct Tagged<T: ?Sized> {
    /// Of the value in the box. Neither field is ever assigned to, and safe code cannot give a
    /// value another type through a reference to it.
    tag: TypeId,
    value: Box<T>,
}

impl<T: Any + ?Sized> Tagged<T> {
    pub(crate) fn new(value: Box<T>) -> Self {
        // If `T` is a subtrait of `Any`, this asks the vtable. If it is any other unsized type, the
        // tag is that of `T` itself, which no sized `C` has.
        let tag = Any::type_id(&*value);
        Self { tag, value }
    }

    #[inline(always)]
    pub(crate) fn downcast_ref<C: Any>(&self) -> Option<&C> {
        let value = std::ptr::from_ref(&*self.value).cast::<C>();
        // SAFETY: the tag says that the box holds a `C`, and the result borrows from `self`.
        (self.tag == TypeId::of::<C>()).then(|| unsafe { &*value })
    }

    #[inline(always)]
    pub(crate) fn downcast_mut<C: Any>(&mut self) -> Option<&mut C> {
        let value = std::ptr::from_mut(&mut *self.value).cast::<C>();
        // SAFETY: as in `downcast_ref`, and the borrow of `self` is exclusive.
        (self.tag == TypeId::of::<C>()).then(|| unsafe { &mut *value })
    }
}

impl<T: ?Sized> Deref for Tagged<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: ?Sized> DerefMut for Tagged<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_type_in_the_box_comes_out() {
        let mut tagged = Tagged::<dyn Any>::new(Box::new(7_u32));
        *tagged.downcast_mut::<u32>().unwrap() += 1;
        assert_eq!(tagged.downcast_ref::<u32>(), Some(&8));
        assert!(tagged.downcast_ref::<i32>().is_none());
        assert!(tagged.downcast_mut::<Box<dyn Any>>().is_none());
    }
}
