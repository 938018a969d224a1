//! The parsers against second implementations that share no code with them.
//!
//! Each `check` takes any bytes, and panics if the two differ. Seeded tests feed them here, and
//! `scripts/fuzz.sh` does so with coverage guidance. `INORDER_SEEDS` sets how many inputs a test makes.

pub mod cutter;
pub mod decimals;
mod digits;
pub mod durations;
pub mod times;

#[cfg(test)]
mod inputs {
    use rand::{RngExt, SeedableRng};
    pub(super) use rand_xoshiro::Xoshiro256PlusPlus as Rng;

    pub(super) fn seeds(by_default: u64) -> impl Iterator<Item = Rng> {
        let count =
            std::env::var("INORDER_SEEDS").map_or(by_default, |count| count.parse().unwrap());
        (0..count).map(Rng::seed_from_u64)
    }

    pub(super) fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
        choices[rng.random_range(0..choices.len())]
    }

    /// Up to `most` of the pieces, in any order.
    pub(super) fn text_of(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
        (0..rng.random_range(0..=most))
            .map(|_| one_of(rng, pieces))
            .collect()
    }
}
