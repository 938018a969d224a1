use std::time::Duration;

use super::{Controller, Knobs, Sample, smooth};

/// Admission control that bounds the backlog instead of the rate. This project's own.
///
/// By Little's law, a stage that can complete c events a second meets a target t with c × t events
/// waiting. The bound is in place before a spike comes, and it turns nothing away while a thread
/// is idle. Until the first events complete it is 64, or 4 for each thread if that is more. The measured 90th percentile corrects it. Of n classes, class k is admitted up to
/// (n − k) ÷ n of the bound, so the less important are turned away first.
#[derive(Clone, Debug)]
pub struct Backlog {
    target: Duration,
    completed: Option<f64>,
    busy_seconds: Option<f64>,
    /// The share of Little's bound that is allowed.
    share: f64,
}

impl Backlog {
    /// Aims to keep the 90th percentile of response time just under `target`.
    pub fn new(target: Duration) -> Self {
        Self {
            target,
            completed: None,
            busy_seconds: None,
            share: 0.8,
        }
    }
}

impl Controller for Backlog {
    fn period(&self) -> Duration {
        self.target / 2
    }

    fn start(&mut self, knobs: &mut Knobs) {
        for gate in &mut knobs.gates {
            gate.backlog = (4 * knobs.max_threads as u64).max(64);
        }
    }

    fn step(&mut self, sample: &Sample, knobs: &mut Knobs) {
        let Some(p90) = sample.p90 else { return };
        let completed = smooth(&mut self.completed, sample.counts.completed as f64);
        let busy_seconds = smooth(&mut self.busy_seconds, sample.busy.as_secs_f64());
        let (threads, target) = (sample.threads as f64, self.target.as_secs_f64());
        let capacity = threads * completed / busy_seconds.max(1e-9);
        let room = 0.9 * target / p90.as_secs_f64().max(1e-9);
        if room < 1.0 || sample.counts.rejected > 0 {
            // Gently, since a change shows only when the events behind it complete.
            self.share = (self.share * room.clamp(0.5, 1.5).powf(0.25)).clamp(0.02, 1.0);
        }
        let classes = knobs.gates.len() as f64;
        for (class, gate) in knobs.gates.iter_mut().enumerate() {
            let bound = capacity * target * self.share * (classes - class as f64) / classes;
            gate.backlog = bound.max(threads) as u64;
        }
    }
}
