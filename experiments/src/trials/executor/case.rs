//! One workload's events, and the runs that executors make on them.

use inorder_stm::runtime::{self, Span};
use inorder_stm::{Error, Job, State};
use inorder_workloads::{Audit, Instance, TimedByHand};

use super::settings::Settings;
use super::{calibration, fields};
use crate::machine::{self, Usage};
use crate::row::is_simulated;
use crate::{BadSetting, Outcome, Run};

/// Kept from run to run, so that a repeat's executors share the events and the sequential reference.
pub struct Case {
    whole: Instance,
    /// The audited events, where they are fewer than all.
    prefix: Option<Instance>,
    /// An audit of these events, for the fields that no executor affects.
    audit: Option<Audit>,
    /// The run of the workload's hand-written loop, once made.
    by_hand: Option<TimedByHand>,
}

impl Case {
    pub fn generate(settings: &Settings, run: &Run) -> Result<Self, BadSetting> {
        let generate = |events| {
            settings.workload.generate(&settings.plan(
                events,
                run.seed,
                calibration::work(&run.calibration),
            )?)
        };
        let (events, audited) = (settings.events(), settings.count("audit_events"));
        Ok(Self {
            whole: generate(events)?,
            prefix: (audited < events).then(|| generate(audited)).transpose()?,
            audit: None,
            by_hand: None,
        })
    }

    pub fn run(&mut self, settings: &Settings, run: &Run) -> Result<Outcome, Error> {
        let setup = settings.setup().expect("the point was resolved");
        let mut execute =
            |job: &Job<'_>, state: &mut State| settings.executor.run(job, state, &setup);
        let simulated = is_simulated(&run.point);

        let round_trip = (!simulated)
            .then(machine::cache_line_round_trip_ns)
            .flatten();
        let mut usage = None;
        let timed = in_mode(settings, run, || {
            self.whole.timed(settings.sample(), &mut |job, state| {
                let report;
                (report, usage) = Usage::of(|| execute(job, state));
                report
            })
        })?;
        let mut outcome = fields::of_timed(&timed, settings.sample());
        if let Some(reading) = self.whole.reading() {
            fields::add_reading(&mut outcome.fields, reading);
        }
        fields::add_usage(&mut outcome.fields, usage.filter(|_| !simulated));
        if let Some(ns) = round_trip {
            outcome.fields.set("cache_line_round_trip_ns", ns);
        }
        outcome.fields.set(
            "extrapolated",
            simulated && settings.threads() > machine::cores(),
        );

        if run.recorded && !simulated && run.point.get("rate").is_none() {
            self.add_loop_speedup(settings, run, timed.seconds, &mut outcome)?;
        }

        let (audited, mut violations) = (self.prefix.as_ref().unwrap_or(&self.whole), 0);
        if run.recorded && settings.point.flag("audit") {
            let audit = in_mode(settings, run, || audited.audited(&mut execute))?;
            violations = audit.order_violations;
            outcome.fields.set("order_violations", violations);
            outcome
                .fields
                .set("violation_share", violations as f64 / audit.events as f64);
            self.audit = Some(audit);
        } else if run.recorded && self.audit.is_none() && run.point.get("rate").is_none() {
            self.audit = Some(in_mode(settings, run, || {
                audited.audited(&mut |job, state| job.run(state))
            })?);
        }
        if let Some(audit) = self.audit {
            outcome.fields.set("audited_events", audit.events);
            outcome
                .fields
                .set("observed_conflict_rate", audit.observed_conflict_rate);
            outcome
                .fields
                .set("speedup_bound", audit.speedup_bound(settings.threads()));
        }
        if settings.executor.preserves_order() && (!timed.comparison.is_exact() || violations > 0) {
            outcome.fail(
                "wrong",
                format!(
                    "it promises the sequential result, and had {} wrong outputs, {} reordered ones, {violations} order violations and {} state",
                    timed.comparison.wrong_outputs,
                    timed.comparison.reordered_outputs,
                    if timed.comparison.state_matches { "the right" } else { "a wrong" },
                ),
            );
        }
        Ok(outcome)
    }

    fn add_loop_speedup(
        &mut self,
        settings: &Settings,
        run: &Run,
        seconds: f64,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        if self.by_hand.is_none() {
            self.by_hand = in_mode(settings, run, || self.whole.timed_by_hand())?;
        }
        match self.by_hand {
            Some(by_hand) if by_hand.outputs_match => {
                outcome
                    .fields
                    .set("loop_speedup", by_hand.seconds / seconds);
            }
            Some(_) => outcome.fail(
                "error",
                "the workload's hand-written loop does not give its operator's outputs",
            ),
            None => {}
        }
        Ok(())
    }

    pub fn timeline(&self, settings: &Settings, run: &Run) -> Result<Vec<Span>, Error> {
        let setup = settings.setup().expect("the point was resolved");
        let mut spans = Vec::new();
        in_mode(settings, run, || {
            self.whole.timed(None, &mut |job, state| {
                let report;
                (report, spans) = runtime::record_timeline(crate::timeline::MOST_SPANS, || {
                    settings.executor.run(job, state, &setup)
                });
                report
            })
        })?;
        Ok(spans)
    }
}

/// Runs `body` simulated, pinned or plainly, as the point says.
fn in_mode<R: Send>(settings: &Settings, run: &Run, body: impl FnOnce() -> R + Send) -> R {
    if is_simulated(&run.point) {
        runtime::simulate(calibration::costs(&run.calibration), run.seed, body)
    } else if settings.point.flag("pin") {
        runtime::with_pinning(body)
    } else {
        body()
    }
}
