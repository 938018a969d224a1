//! Fills a state's tables before its first event.

use super::Backend;
use crate::operator::Access;
use crate::state::{Address, Part, Ref, Slot, Stamped, State, Tokens};
use crate::sync::Ordering;
use crate::work::{Work, mix};

/// The `cx` of a load phase: see [`Schema::load`](crate::Schema::load).
///
/// Its event number and its clock are 0, and its random numbers are the same every time.
pub struct Loader<'a> {
    state: &'a mut State,
    tokens: Tokens,
    draws: u64,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(state: &'a mut State) -> Self {
        Self {
            state,
            tokens: Tokens::default(),
            draws: 0,
        }
    }

    fn part<P: Part>(&mut self, at: Address) -> &mut P {
        self.state.tables[at.table as usize].part_mut(at.hash)
    }
}

impl Backend for Loader<'_> {
    fn get_word(&mut self, at: Address) -> u64 {
        self.state.words[at.word as usize].load(Ordering::Relaxed)
    }

    fn put_word(&mut self, at: Address, bits: u64) {
        self.state.words[at.word as usize].store(bits, Ordering::Relaxed);
    }

    fn get<P: Part>(&mut self, slot: Slot<'_, P>) -> Option<Ref<P::Value>> {
        let at = slot.address;
        Some(self.part::<P>(at).get(at.hash, slot.key)?.value.clone())
    }

    fn put<P: Part>(&mut self, slot: Slot<'_, P>, value: Option<P::Value>) {
        let new = value.map(|value| Stamped {
            token: self.tokens.fresh(),
            value: Ref::new(value),
        });
        let at = slot.address;
        self.part::<P>(at).swap(at.hash, slot.key, new);
    }

    fn overflow(&mut self) {
        panic!("an add overflowed in the load phase");
    }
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
