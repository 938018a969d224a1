//! Repeats each point until its interval is narrow enough.
//!
//! Stopping at the first narrow interval favours samples whose spread happens to be small, so
//! Student's 95% interval would then cover the mean in as few as 90% of sweeps. Such points get
//! [`Estimate::stopped`], a wider interval, both to stop by and to show.

use serde::{Deserialize, Serialize};

use super::summary::Summary;
use crate::stats::Estimate;

/// Two runs agree by chance too often.
const FEWEST_RUNS: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Precision {
    /// The interval's half-width that is asked for, as a share of the mean.
    pub share: f64,
    pub max_repeats: u32,
    /// Without one, each point's [headline](Summary::headline).
    pub field: Option<String>,
}

impl Precision {
    fn accepts(&self, estimate: &Estimate) -> bool {
        let is_narrow = |margin| margin <= self.share * estimate.mean.abs();
        estimate.count >= FEWEST_RUNS && estimate.margin.is_some_and(is_narrow)
    }

    fn estimate(&self, summary: &Summary) -> Option<Estimate> {
        let field = self.field.as_deref().unwrap_or_else(|| summary.headline());
        Estimate::stopped(&summary.samples(field))
    }

    /// Notes of each point that has gone well whether it got there.
    pub fn mark(&self, summaries: &mut [Summary]) {
        for summary in summaries
            .iter_mut()
            .filter(|summary| summary.ok_rows().next().is_some())
        {
            summary.precise = Some(
                self.estimate(summary)
                    .is_some_and(|found| self.accepts(&found)),
            );
        }
    }

    /// A point that fails, or lacks the field, would gain nothing from another run.
    pub fn wants_more(&self, summary: &Summary) -> bool {
        self.estimate(summary).is_some_and(|estimate| {
            estimate.count == summary.rows.len()
                && estimate.count < self.max_repeats as usize
                && !self.accepts(&estimate)
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    /// The share of simulated points whose last interval holds the true mean, which is 1.
    fn coverage(noise: f64, least: usize, interval: fn(&[f64]) -> Option<Estimate>) -> f64 {
        let points =
            std::env::var("INORDER_COVERAGE_POINTS").map_or(2000, |text| text.parse().unwrap());
        let rule = Precision {
            share: 0.02,
            max_repeats: 30,
            field: None,
        };
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let covers = |_: &u32| {
            let mut samples = Vec::new();
            loop {
                samples.push(1.0 + noise * random.sample::<f64, _>(StandardNormal));
                let estimate = interval(&samples).unwrap();
                if samples.len() >= least
                    && (rule.accepts(&estimate) || samples.len() == rule.max_repeats as usize)
                {
                    return (estimate.mean - 1.0).abs() <= estimate.margin.unwrap();
                }
            }
        };
        (0..points).filter(covers).count() as f64 / f64::from(points)
    }

    #[test]
    fn intervals_that_stop_early_still_cover() {
        for least in [3, 5] {
            for noise in [0.005, 0.01, 0.02, 0.03, 0.05] {
                let [stopped, plain] = [Estimate::stopped, Estimate::of]
                    .map(|interval| coverage(noise, least, interval));
                println!(
                    "from {least} runs, noise {noise}: {stopped:.3}, and with the plain interval {plain:.3}"
                );
                assert!(stopped >= 0.94, "{least} {noise}: {stopped}");
                assert!(
                    noise != 0.03 || plain < 0.94,
                    "the rule has nothing to mend"
                );
            }
        }
    }
}
