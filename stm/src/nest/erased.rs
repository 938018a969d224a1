//! A context with its type erased, so that operators behind `dyn` can use it.
//!
//! Tables call generic methods, which no trait object has. But there are few kinds of backend, so
//! a context can show which one it stands on, and the call is then made on that.

use std::marker::PhantomData;

use super::Nest;
use crate::access::{
    Backend, Exclusive, Hold, InPlace, Isolation, Shared, Speculative, backend_methods,
};
use crate::audit::Auditing;
use crate::operator::{Access, Context};
use crate::work::Work;

/// The backend under a context. It cannot be named outside the crate.
pub struct Revealed<'r, 'a, 'b, 'h>(pub(crate) Kind<'r, 'a, 'b, 'h>);

pub(crate) enum Kind<'r, 'a, 'b, 'h> {
    Exclusive(&'r mut InPlace<'a, Exclusive<'h>>),
    Shared(&'r mut InPlace<'a, Shared<'h>>),
    Speculative(&'r mut Speculative<'a, 'b>),
    Audited(&'r mut Auditing<'a, Erased<'b>, ()>),
    Nested(&'r mut Nest<'a>),
}

pub(crate) type Visit<'v> = dyn FnMut(Revealed<'_, '_, '_, '_>) + 'v;

/// A backend that is one of the [`Kind`]s.
pub(crate) trait Reveal {
    fn reveal(&mut self, visit: &mut Visit<'_>);
}

impl<H: Hold> Reveal for InPlace<'_, H> {
    fn reveal(&mut self, visit: &mut Visit<'_>) {
        H::reveal(self, visit);
    }
}

impl Reveal for Speculative<'_, '_> {
    fn reveal(&mut self, visit: &mut Visit<'_>) {
        visit(Revealed(Kind::Speculative(self)));
    }
}

/// The part of [`Context`] that a trait object can have.
trait AnyContext: Reveal {
    fn event(&self) -> u64;
    fn clock_ns(&self) -> u64;
    fn random(&mut self) -> u64;
    fn work(&mut self, work: Work, input: u64) -> u64;
}

struct Typed<'c, C, T>(&'c mut C, PhantomData<fn(T)>);

impl<C: Context<T>, T> Reveal for Typed<'_, C, T> {
    fn reveal(&mut self, visit: &mut Visit<'_>) {
        self.0.reveal(visit);
    }
}

impl<C: Context<T>, T> AnyContext for Typed<'_, C, T> {
    fn event(&self) -> u64 {
        self.0.event()
    }

    fn clock_ns(&self) -> u64 {
        self.0.clock_ns()
    }

    fn random(&mut self) -> u64 {
        self.0.random()
    }

    fn work(&mut self, work: Work, input: u64) -> u64 {
        self.0.work(work, input)
    }
}

pub(crate) struct Erased<'c>(&'c mut dyn AnyContext);

pub(crate) fn erase<T, R>(cx: &mut impl Context<T>, with: impl FnOnce(Erased<'_>) -> R) -> R {
    with(Erased(&mut Typed(cx, PhantomData)))
}

/// Evaluates `$call` on whichever backend is revealed.
macro_rules! on_backend {
    ($erased:expr, ($backend:ident, $args:pat_param = $given:expr) => $call:expr) => {{
        let mut given = Some($given);
        let mut result = None;
        $erased.0.reveal(&mut |Revealed(kind)| {
            let $args = given.take().expect("a context has one backend");
            result = Some(match kind {
                Kind::Exclusive($backend) => $call,
                Kind::Shared($backend) => $call,
                Kind::Speculative($backend) => $call,
                Kind::Audited($backend) => $call,
                Kind::Nested($backend) => $call,
            });
        });
        result.expect("a context has a backend")
    }};
}

macro_rules! through_reveal {
    ($($name:ident$([$($generics:tt)*])?($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $name$(<$($generics)*>)?(&mut self, $($arg: $ty),*) -> $result {
            on_backend!(self, (backend, ($($arg,)*) = ($($arg,)*)) => backend.$name($($arg),*))
        }
    )*};
}

impl Backend for Erased<'_> {
    backend_methods!(through_reveal);
}

/// What [`Isolation`] offers, on the event as a whole.
impl Erased<'_> {
    pub(crate) fn can_undo(&mut self) -> bool {
        on_backend!(self, (backend, () = ()) => backend.can_undo())
    }

    pub(crate) fn has_written(&mut self) -> bool {
        on_backend!(self, (backend, () = ()) => backend.has_written())
    }

    pub(crate) fn overflowed(&mut self) -> bool {
        on_backend!(self, (backend, () = ()) => backend.overflowed())
    }

    pub(crate) fn roll_back(&mut self) {
        on_backend!(self, (backend, () = ()) => Isolation::roll_back(backend));
    }

    pub(crate) fn tick(&mut self) {
        on_backend!(self, (backend, () = ()) => backend.tick());
    }
}

impl Access for Erased<'_> {
    fn event(&self) -> u64 {
        self.0.event()
    }

    fn clock_ns(&self) -> u64 {
        self.0.clock_ns()
    }

    fn random(&mut self) -> u64 {
        self.0.random()
    }

    fn work(&mut self, work: Work, input: u64) -> u64 {
        self.0.work(work, input)
    }
}
