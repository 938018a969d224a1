//! Coroutines for the simulator, which take unsafe code to borrow their body and to find their
//! yielder. No real run uses them.
//!
//! Threads that pass a baton would need none, but a switch between them takes microseconds, and a
//! simulated event takes dozens of switches.
#![allow(unsafe_code)]

use std::cell::Cell;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

/// What a thread gets by default. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 2 << 20;

thread_local! {
    /// The running coroutine's yielder, and null whenever none runs.
    static YIELDER: Cell<*const Yielder<(), ()>> = const { Cell::new(std::ptr::null()) };
}

/// Runs `body` in `count` coroutines, resuming whichever `next` names until it names none.
pub(super) fn run(count: usize, body: &dyn Fn(usize), mut next: impl FnMut() -> Option<usize>) {
    let start = |index| {
        let stack = DefaultStack::new(STACK_BYTES).expect("no memory for a simulated worker");
        let enter = move |yielder: &Yielder<(), ()>, ()| {
            YIELDER.set(yielder);
            body(index);
        };
        // SAFETY: the closure borrows `body`, which outlives this call, and every coroutine is
        // dropped before this call returns or unwinds.
        unsafe { Coroutine::with_stack_unchecked(stack, enter) }
    };
    let mut coroutines: Vec<_> = (0..count).map(start).collect();
    while let Some(index) = next() {
        let _outside = Outside(YIELDER.get());
        coroutines[index].resume(());
    }
}

/// Restores [`YIELDER`] when control comes back from a coroutine, even by a panic.
struct Outside(*const Yielder<(), ()>);

impl Drop for Outside {
    fn drop(&mut self) {
        YIELDER.set(self.0);
    }
}

/// Hands control back to [`run`] until this coroutine is resumed.
pub(super) fn suspend() {
    // SAFETY: the pointer is set by a coroutine as it starts or resumes and restored as it stops.
    // So if it is not null, it is the yielder of the coroutine that is running this very call,
    // and that lives as long as the coroutine.
    let yielder = unsafe { YIELDER.get().as_ref() }.expect("only a simulated worker can wait");
    yielder.suspend(());
    YIELDER.set(yielder);
}
