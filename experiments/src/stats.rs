use std::cell::RefCell;
use std::collections::HashMap;

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

/// The quantile of Student's law that gives a 95% interval from a fixed number of runs.
const FIXED: f64 = 0.975;
/// The one that does where runs went on until the interval was narrow. It was found by simulation.
const STOPPED: f64 = 0.99;

/// What repeated runs say of one quantity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub count: usize,
    pub mean: f64,
    pub median: f64,
    /// Half the width of the mean's 95% interval. One sample gives none.
    pub margin: Option<f64>,
    /// The least and greatest sample.
    pub range: (f64, f64),
    variance: f64,
    quantile: f64,
}

impl Estimate {
    pub fn of(samples: &[f64]) -> Option<Self> {
        Self::at(FIXED, samples)
    }

    /// For samples whose number depended on their spread.
    pub fn stopped(samples: &[f64]) -> Option<Self> {
        Self::at(STOPPED, samples)
    }

    fn at(quantile: f64, samples: &[f64]) -> Option<Self> {
        let count = samples.len();
        let variance = samples.variance();
        (count > 0).then(|| Self {
            count,
            mean: samples.mean(),
            median: Data::new(samples.to_vec()).median(),
            margin: remembered_t(quantile, count - 1).map(|t| t * (variance / count as f64).sqrt()),
            range: (Statistics::min(samples), Statistics::max(samples)),
            variance,
            quantile,
        })
    }

    pub fn interval(&self) -> Option<(f64, f64)> {
        self.margin
            .map(|margin| (self.mean - margin, self.mean + margin))
    }

    /// Welch's 95% interval for this mean less that of independent runs.
    pub fn difference_from(&self, other: &Self) -> Option<(f64, f64)> {
        self.margin.and(other.margin)?;
        let [a, b] = [self, other].map(|side| side.variance / side.count as f64);
        let freedom =
            (a + b).powi(2) / (a * a / (self.count - 1) as f64 + b * b / (other.count - 1) as f64);
        let margin = if a + b == 0.0 {
            0.0
        } else {
            t(self.quantile.max(other.quantile), freedom)? * (a + b).sqrt()
        };
        let difference = self.mean - other.mean;
        Some((difference - margin, difference + margin))
    }
}

fn t(quantile: f64, freedom: f64) -> Option<f64> {
    Some(
        StudentsT::new(0.0, 1.0, freedom)
            .ok()?
            .inverse_cdf(quantile),
    )
}

/// Inverting the law takes far longer than the rest of an estimate.
fn remembered_t(quantile: f64, freedom: usize) -> Option<f64> {
    thread_local! {
        static KNOWN: RefCell<HashMap<(u64, usize), Option<f64>>> = RefCell::default();
    }
    KNOWN.with_borrow_mut(|known| {
        *(known.entry((quantile.to_bits(), freedom))).or_insert_with(|| t(quantile, freedom as f64))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        // t(0.975, 4) = 2.7764, and the standard error is the root of 2.5 / 5.
        let estimate = Estimate::of(&[5.0, 1.0, 2.0, 4.0, 3.0]).unwrap();
        assert_eq!((estimate.mean, estimate.median), (3.0, 3.0));
        assert!((estimate.margin.unwrap() - 1.9632).abs() < 1e-3);
    }

    #[test]
    fn one_sample_has_no_interval_and_none_has_no_estimate() {
        assert_eq!(Estimate::of(&[7.0]).unwrap().interval(), None);
        assert_eq!(Estimate::of(&[]), None);
    }

    #[test]
    fn a_difference_uses_both_variances() {
        // Equal variances give 8 degrees of freedom: t = 2.306, and the standard error is 1.
        let before = Estimate::of(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        let after = Estimate::of(&[11.0, 12.0, 13.0, 14.0, 15.0]).unwrap();
        let (low, high) = after.difference_from(&before).unwrap();
        assert!((low - 7.694).abs() < 1e-2 && (high - 12.306).abs() < 1e-2);
    }
}
