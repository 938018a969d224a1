//! A running sum that never rounds, so a value that has left a window leaves no trace in it.

use serde::{Deserialize, Serialize};

use crate::trace::Decimal;

/// A number, as a float only if a [`Decimal`] cannot hold it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Term {
    Decimal(Decimal),
    Float(f64),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ExactSum {
    decimals: Decimal,
    /// Floats whose bits don't overlap, smallest first (Shewchuk's expansions).
    floats: Vec<f64>,
}

impl ExactSum {
    pub(super) fn add(&mut self, term: Term) {
        match term {
            Term::Decimal(value) => self.decimals = self.decimals + value,
            Term::Float(value) => self.add_float(value),
        }
    }

    pub(super) fn subtract(&mut self, term: Term) {
        self.add(match term {
            Term::Decimal(value) => Term::Decimal(-value),
            Term::Float(value) => Term::Float(-value),
        });
    }

    fn add_float(&mut self, mut carried: f64) {
        self.floats.retain_mut(|part| {
            let sum = carried + *part;
            let taken = sum - carried;
            (carried, *part) = (sum, (carried - (sum - taken)) + (*part - taken));
            *part != 0.0
        });
        self.floats.extend((carried != 0.0).then_some(carried));
    }

    pub(super) fn divided_by(&self, count: u64) -> f64 {
        self.decimals.divided_by(count) + self.floats.iter().sum::<f64>() / count as f64
    }
}
