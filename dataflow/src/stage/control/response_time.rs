use std::time::Duration;

use super::{Controller, Knobs, Sample, smooth};
use crate::stage::sample::quantile;

/// SEDA's admission control (Welsh and Culler, USITS 2003): a token bucket for each class, whose
/// rate follows the 90th percentile of response time.
///
/// Over the target, a class's rate is divided by 1.2 and that of every less important class by 10.
/// Under half the target, it grows by up to 1.8 `unit`s. So it is slow to recover, and its
/// constants suit about 100 events a second: see [`ResponseTime::faster`] and
/// [`Backlog`](super::Backlog).
#[derive(Clone, Debug)]
pub struct ResponseTime {
    /// For the 90th percentile.
    pub target: Duration,
    /// A class is adjusted after 100 responses or this long: 1 s.
    pub timeout: Duration,
    /// The unit of rates, which start at 100 and stay within 0.05 to 5,000: one event a second.
    pub unit: f64,
    classes: Vec<Class>,
}

#[derive(Clone, Debug, Default)]
struct Class {
    responses: Vec<Duration>,
    waited: Duration,
    p90: Option<f64>,
    /// A more important class has suffered, so this one skips its next increase.
    held_back: bool,
}

impl ResponseTime {
    /// With the published constants.
    pub fn new(target: Duration) -> Self {
        Self {
            target,
            timeout: Duration::from_secs(1),
            unit: 1.0,
            classes: Vec::new(),
        }
    }

    /// Scales the timeout and the rates for a stage that is `times` faster than the paper's.
    ///
    /// # Panics
    /// If `times` is not positive.
    #[must_use]
    pub fn faster(mut self, times: f64) -> Self {
        (self.timeout, self.unit) = (self.timeout.div_f64(times), self.unit * times);
        self
    }
}

impl Controller for ResponseTime {
    fn period(&self) -> Duration {
        // Often enough to notice the hundredth response soon after it.
        self.timeout / 20
    }

    fn start(&mut self, knobs: &mut Knobs) {
        self.classes = vec![Class::default(); knobs.gates.len()];
        for gate in &mut knobs.gates {
            (gate.rate, gate.burst) = (100.0 * self.unit, 10.0);
        }
    }

    fn step(&mut self, sample: &Sample, knobs: &mut Knobs) {
        for index in 0..self.classes.len() {
            let class = &mut self.classes[index];
            class.responses.extend(sample.responses(index));
            class.waited += sample.elapsed;
            let due = class.responses.len() >= 100 || class.waited >= self.timeout;
            let Some(p90) = due.then(|| quantile(&mut class.responses, 0.9)).flatten() else {
                continue;
            };
            class.responses.clear();
            class.waited = Duration::ZERO;
            let error = smooth(&mut class.p90, p90.as_secs_f64()) / self.target.as_secs_f64() - 1.0;
            if error > 0.0 {
                knobs.gates[index].rate /= 1.2;
                for lesser in index + 1..self.classes.len() {
                    knobs.gates[lesser].rate /= 10.0;
                    self.classes[lesser].held_back = true;
                }
            } else if error < -0.5 && !std::mem::take(&mut class.held_back) {
                knobs.gates[index].rate -= 2.0 * (error + 0.1) * self.unit;
            }
        }
        for gate in &mut knobs.gates {
            gate.rate = gate.rate.max(0.05 * self.unit).min(5000.0 * self.unit);
        }
    }
}
