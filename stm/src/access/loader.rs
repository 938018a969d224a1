//! Fills a state's tables before its first event.

use super::{Backend, Exclusive, InPlace, Isolation, Worker, backend_methods, forward};
use crate::operator::Access;
use crate::state::State;
use crate::work::{Work, mix};

/// The `cx` of a load phase: see [`Schema::load`](crate::Schema::load).
///
/// Its event number and its clock are 0, and its random numbers are the same every time. An add
/// that overflows is a panic.
pub struct Loader<'a> {
    backend: InPlace<'a, Exclusive<'a>>,
    draws: u64,
}

impl State {
    pub(crate) fn fill<R>(&mut self, fill: impl FnOnce(&mut Loader<'_>) -> R) -> R {
        let mut worker = Worker::default();
        let mut backend = InPlace::new(&self.words, Exclusive(&mut self.tables), &mut worker);
        backend.forgo_undo();
        let mut loader = Loader { backend, draws: 0 };
        let result = fill(&mut loader);
        assert!(
            !loader.backend.overflowed(),
            "an add overflowed in the load phase"
        );
        result
    }
}

impl Backend for Loader<'_> {
    backend_methods!(forward, backend);
}

impl Access for Loader<'_> {
    fn event(&self) -> u64 {
        0
    }

    fn clock_ns(&self) -> u64 {
        0
    }

    fn random(&mut self) -> u64 {
        self.draws += 1;
        mix(self.draws)
    }

    fn work(&mut self, work: Work, input: u64) -> u64 {
        work.run(input)
    }
}
