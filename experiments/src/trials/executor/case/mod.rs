//! One workload's events, and the runs that executors make on them.

mod memory;
mod promise;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use inorder_stm::audit::Scenario;
use inorder_stm::runtime::{self, Span, Timings};
use inorder_stm::{Error, Job, Promise, Report, State};
use inorder_workloads::{Audit, Instance, Timed, TimedByHand};

use super::check::{BUSY, BUSY_HOST};
use super::fields;
use super::settings::Settings;
use crate::machine::{self, Usage};
use crate::row::{StoredTimings, is_simulated, is_timed};
use crate::{BadSetting, Fields, Outcome, Run, Status, calibration};
use promise::Evidence;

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
        let (timed, mut outcome, invariant) = self.time(settings, run, &mut execute)?;
        if run.recorded && !is_simulated(&run.point) && run.point.get("rate").is_none() {
            self.add_loop_speedup(settings, run, timed.seconds, &mut outcome)?;
        }

        let promise = settings.executor.promise();
        let is_audited = run.recorded && settings.point.flag("audit");
        let audited = self.prefix.as_ref().unwrap_or(&self.whole);
        let verify = || audited.verified(promise, &mut execute);
        let verdict = (is_audited.then(|| in_mode(settings, run, verify))).transpose()?;
        if let Some((audit, fault)) = &verdict {
            fields::add_audit(&mut outcome.fields, audit, fault.is_none());
            self.audit = Some(*audit);
        } else if run.recorded && self.audit.is_none() && run.point.get("rate").is_none() {
            self.audit = Some(in_mode(settings, run, || {
                audited.audited(&mut |job, state| job.run(state))
            })?);
        }
        if let Some(audit) = &self.audit {
            fields::add_dependencies(&mut outcome.fields, audit, settings.threads());
        }

        let repeat = || {
            let under_another_schedule = Run {
                seed: !run.seed,
                ..run.clone()
            };
            in_mode(settings, &under_another_schedule, || {
                self.whole.timed(None, &mut execute)
            })
        };
        let repeated = (is_audited && promise == Promise::Deterministic).then(repeat);
        let evidence = Evidence {
            timed: &timed.comparison,
            broken_invariant: invariant.as_ref().err().map(String::as_str),
            order_violations: verdict
                .as_ref()
                .map_or(0, |(audit, _)| audit.order_violations),
            serial_fault: verdict.and_then(|(_, fault)| fault),
            repeated: repeated.transpose()?.map(|again| again.comparison),
        };
        if let Some(breach) = evidence.breach(promise) {
            outcome.fail(Status::Wrong.name(), breach);
        } else if let Err(broken) = invariant {
            let reason = format!("the workload breaks its own invariant: {broken}");
            outcome.fail(Status::Error.name(), reason);
        }
        Ok(outcome)
    }

    pub fn events(&self) -> usize {
        self.whole.events()
    }

    /// How long one run takes.
    pub fn seconds(&self, settings: &Settings, run: &Run) -> Result<f64, Error> {
        let setup = settings.setup().expect("the point was resolved");
        let mut execute =
            |job: &Job<'_>, state: &mut State| settings.executor.run(job, state, &setup);
        Ok(self.time(settings, run, &mut execute)?.0.seconds)
    }

    /// The timed run, its fields, and whether its final state meets the workload's invariant.
    fn time(
        &self,
        settings: &Settings,
        run: &Run,
        execute: &mut (dyn FnMut(&Job<'_>, &mut State) -> Result<Report, Error> + Send),
    ) -> Result<(Timed, Outcome, Result<(), String>), Error> {
        let simulated = is_simulated(&run.point);
        in_mode(settings, run, || self.whole.prepare())?;
        let has_own_peak = memory::reset_peak() && !simulated;
        let round_trip = (!simulated)
            .then(runtime::cache_line_round_trip_ns)
            .flatten();
        let mut observed = None;
        let (timed, timings) = on_the_clock(settings, run, || {
            self.whole.timed(settings.sample(), &mut |job, state| {
                let ((report, profile), usage) =
                    Usage::of(|| runtime::profile(|| execute(job, state)));
                let report = report?;
                // The clock stopped at the last output.
                let peak_bytes = has_own_peak.then(machine::peak_memory_bytes).flatten();
                observed = Some((profile, usage, peak_bytes, self.whole.invariant(state)));
                Ok(report)
            })
        })?;
        let timed = timed?;
        let (profile, usage, peak_bytes, invariant) = observed.expect("the executor ran");

        let mut outcome = fields::of_timed(&timed, settings.sample());
        outcome.timings = timings.map(Box::new);
        let fields = &mut outcome.fields;
        if let Some(reading) = self.whole.reading() {
            fields::add_reading(fields, reading);
        }
        let shares = profile.shares(settings.threads(), &timed.report);
        fields::add_shares(fields, &shares);
        fields::add_usage(fields, usage.filter(|_| !simulated));
        if let Some(bytes) = peak_bytes {
            fields.set("peak_memory_bytes", bytes);
        }
        if let Some(ns) = round_trip {
            fields.set("cache_line_round_trip_ns", ns);
        }
        let extrapolated = simulated && settings.threads() > machine::cores();
        fields.set("extrapolated", extrapolated);
        Ok((timed, outcome, invariant))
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

    pub fn timeline(
        &self,
        settings: &Settings,
        run: &Run,
        most_spans: usize,
    ) -> Result<Vec<Span>, Error> {
        let setup = settings.setup().expect("the point was resolved");
        let mut spans = Vec::new();
        let (timed, _) = on_the_clock(settings, run, || {
            self.whole.timed(None, &mut |job, state| {
                let report;
                (report, spans) = runtime::record_timeline(most_spans, || {
                    settings.executor.run(job, state, &setup)
                });
                report
            })
        })?;
        timed.map(|_| spans)
    }
}

/// Like [`in_mode`], for a run whose times count. A timed simulation gives its timings.
fn on_the_clock<R: Send>(
    settings: &Settings,
    run: &Run,
    body: impl FnOnce() -> R + Send,
) -> Result<(R, Option<StoredTimings>), Error> {
    if !is_timed(&run.point) {
        return Ok((in_mode(settings, run, body), None));
    }
    let unfit =
        || Error::Worker("the stored timings are damaged, or of other code or events".into());
    let read =
        |stored: &StoredTimings| Timings::from_bytes(&BASE64_STANDARD.decode(&stored.slices).ok()?);
    let earlier = (run.timings.as_ref().map(|it| read(it).ok_or_else(unfit))).transpose()?;
    let costs = calibration::costs(&run.point, &run.calibration);
    let (result, recording) = runtime::simulate_timed(costs, run.seed, earlier.clone(), body);
    if earlier.is_some_and(|earlier| earlier != recording.timings) {
        return Err(unfit());
    }
    let timings = StoredTimings {
        slices: BASE64_STANDARD.encode(recording.timings.to_bytes()),
        taken: Fields::from_iter((recording.lost_share > BUSY).then_some(("warning", BUSY_HOST))),
        calibration: run.calibration.clone(),
        baseline: None,
    };
    Ok((result, Some(timings)))
}

/// Runs `body` on the fixed clock, pinned or plainly, as the point says.
fn in_mode<R: Send>(settings: &Settings, run: &Run, body: impl FnOnce() -> R + Send) -> R {
    if is_simulated(&run.point) {
        runtime::simulate(
            calibration::costs(&run.point, &run.calibration),
            run.seed,
            body,
        )
    } else if settings.point.flag("pin") {
        runtime::with_pinning(body)
    } else {
        body()
    }
}
