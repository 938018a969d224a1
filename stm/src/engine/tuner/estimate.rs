//! An event's cost, from samples that are noisy, and may hold only a few events of unlike cost.

/// A sample of so many events stands for all, and replaces what was known.
const ENOUGH_EVENTS: u32 = 32;

/// Noise only ever adds time, so a fall is believed at once and a rise by degrees.
pub(super) fn trend(old: f64, new: f64) -> f64 {
    new.min(old * 1.5 + 1.0)
}

/// How many events an estimate rests on.
#[derive(Default)]
pub(super) struct Evidence(u32);

impl Evidence {
    pub(super) fn is_enough(&self) -> bool {
        self.0 == ENOUGH_EVENTS
    }

    /// Takes in a sample of so many events, and returns how it revises an old cost by its own.
    pub(super) fn weigh(&mut self, events: u32) -> impl Fn(f64, f64) -> f64 + use<> {
        let is_first = self.0 == 0;
        self.0 = self.0.saturating_add(events).min(ENOUGH_EVENTS);
        let weight = (f64::from(events) / f64::from(self.0)).min(1.0);
        move |old, new| match is_first {
            true => new,
            false => trend(old, old + weight * (new - old)),
        }
    }
}
