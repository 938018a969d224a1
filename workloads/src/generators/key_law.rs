use rand::{Rng, RngExt};
use rand_distr::Zipf;

use crate::Plan;

/// Draws keys from 0 up, uniformly or by a Zipf law under which key 0 is the most frequent.
///
/// ```
/// use inorder_workloads::KeyLaw;
/// use rand::SeedableRng;
///
/// let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
/// assert!(KeyLaw::new(10, 0.99).draw(&mut rng) < 10);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct KeyLaw {
    keys: u32,
    zipf: Option<Zipf<f64>>,
}

impl KeyLaw {
    /// A law over `keys` keys (at least one), which is uniform unless `skew` is above 0.
    pub fn new(keys: u32, skew: f64) -> Self {
        let keys = keys.max(1);
        Self {
            keys,
            zipf: Zipf::new(keys.into(), skew).ok().filter(|_| skew > 0.0),
        }
    }

    /// The law of the parameters `keys` and `skew`.
    pub(super) fn of(plan: &Plan) -> Self {
        Self::new(plan.params.integer("keys") as u32, plan.params.real("skew"))
    }

    /// How many keys there are.
    pub fn keys(&self) -> usize {
        self.keys as usize
    }

    /// One key.
    pub fn draw(&self, rng: &mut impl Rng) -> u32 {
        match self.zipf {
            // Rounding can carry a draw just past the last rank.
            Some(zipf) => (rng.sample(zipf) as u32).clamp(1, self.keys) - 1,
            None => rng.random_range(0..self.keys),
        }
    }

    /// Two different keys, of a law that has at least two.
    pub(super) fn draw_pair(&self, rng: &mut impl Rng) -> (u32, u32) {
        let first = self.draw(rng);
        loop {
            let second = self.draw(rng);
            if second != first {
                return (first, second);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn frequencies_follow_the_law() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
        for skew in [0.0, 0.6, 0.99, 1.0, 2.0] {
            let law = KeyLaw::new(5, skew);
            let mut counts = [0.0; 5];
            (0..100_000).for_each(|_| counts[law.draw(&mut rng) as usize] += 1e-5);
            let weights = [1.0f64, 2.0, 3.0, 4.0, 5.0].map(|rank| rank.powf(-skew));
            for (share, weight) in counts.iter().zip(weights) {
                let expected = weight / weights.iter().sum::<f64>();
                assert!((share - expected).abs() < 0.006, "skew {skew}: {counts:?}");
            }
        }
    }
}
