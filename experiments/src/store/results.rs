use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use crate::analyse::claims::{Judgement, judge};
use crate::analyse::summary::{Summary, summarise};
use crate::analyse::warnings::{DEBUG_BUILD, warnings};
use crate::calibration::{COSTS, needs_host_costs};
use crate::error::{Conflict, first_few};
use crate::fields::{group_by, varying};
use crate::row::{OVERLOADED, REVISION, Row, SIMULATOR, spoil_overloaded_points};
use crate::spec::Spec;
use crate::store::Manifest;
use crate::{Fields, Trial};

/// A stored point, with any settings that `trial` has gained since, at their defaults. `None` if
/// `trial` would now read it otherwise.
pub fn as_resolved_now(point: &Fields, trial: &dyn Trial) -> Option<Fields> {
    let mut given = Fields::new();
    point
        .iter()
        .for_each(|(name, value)| given.set(name, value.to_string()));
    let mut whole = trial.resolve(&given).ok()?;
    if let Some(part) = point.get("part") {
        whole.set("part", part.clone());
    }
    let is_kept = (point.iter()).all(|(name, value)| whole.get(name) == Some(value));
    let is_alike = |name| whole.get(name) == point.get(name);
    (is_kept && is_alike(REVISION) && is_alike(SIMULATOR)).then_some(whole)
}

/// One experiment's stored runs.
#[derive(Clone, Debug)]
pub struct Results {
    pub spec: Spec,
    pub manifest: Manifest,
    pub rows: Vec<Row>,
    /// The points without the settings that the file tunes, by the key of each whole point.
    untuned: HashMap<String, Fields>,
}

impl Results {
    pub fn new(spec: Spec, manifest: Manifest, rows: Vec<Row>) -> Self {
        let mut results = Self {
            spec,
            manifest,
            rows,
            untuned: HashMap::new(),
        };
        results.derive();
        results
    }

    /// Takes figures, claims and derived fields from `spec`.
    pub fn redraw_with(&mut self, spec: Spec) {
        self.manifest.redrawn_spec = (spec.text != self.manifest.spec).then(|| spec.text.clone());
        self.spec = spec;
        self.derive();
    }

    fn derive(&mut self) {
        let points = (self.manifest.points.iter()).chain(self.rows.iter().map(|row| &row.point));
        self.untuned = (points.filter(|_| !self.spec.file.tune.0.is_empty()))
            .map(|point| (point.key(), self.spec.untuned(point)))
            .collect();
        let formulas = self.spec.formulas();
        for row in &mut self.rows {
            row.derived = Fields::new();
            if let Some(overloaded) = row
                .seems_overloaded()
                .filter(|_| row.get(OVERLOADED).is_none())
            {
                row.derived.set(OVERLOADED, overloaded);
            }
        }
        spoil_overloaded_points(&mut self.rows, self.spec.file.overload);
        for row in &mut self.rows {
            for (name, formula) in &formulas {
                // A recorded field wins, even if its name reads as a formula.
                if row.get(name).is_none()
                    && let Some(value) = formula.value(&|field| row.number(field))
                {
                    row.derived.set(name, value);
                }
            }
        }
    }

    pub fn name(&self) -> &str {
        &self.manifest.experiment
    }

    pub fn cores(&self) -> usize {
        self.manifest.provenance.machine.cores
    }

    /// A summary for every planned point, in the plan's order, whether or not it has run.
    pub fn summaries(&self) -> Vec<Summary<'_>> {
        let mut summaries = summarise(&self.manifest.points, &self.rows);
        if let Some(precision) = &self.manifest.precision {
            precision.mark(&mut summaries);
        }
        summaries
    }

    /// The summaries, but of points that differ only in tuned settings just the fastest.
    pub fn best(&self) -> Vec<Summary<'_>> {
        let speed = |summary: &Summary| summary.estimate("throughput").map(|found| found.mean);
        let mut best: IndexMap<_, Summary> = IndexMap::new();
        for summary in self.summaries() {
            let key = summary.point.key();
            let key = self.untuned.get(&key).map_or(key, Fields::key);
            // A failure at any setting must show.
            let rank = |summary: &Summary| (summary.failures().next().is_some(), speed(summary));
            if best
                .get(&key)
                .is_none_or(|known| rank(&summary) > rank(known))
            {
                best.insert(key, summary);
            }
        }
        best.into_values().collect()
    }

    /// What figures, tables and claims see: the [best](Self::best), without the tuned settings.
    pub fn shown(&self) -> Vec<Summary<'_>> {
        let mut shown = self.best();
        for summary in &mut shown {
            summary.point = self
                .untuned
                .get(&summary.point.key())
                .unwrap_or(summary.point);
        }
        shown
    }

    pub fn judgements(&self) -> Vec<Judgement<'_>> {
        let summaries = self.shown();
        let repeats = self.manifest.repeats as usize;
        (self.spec.file.claims.iter())
            .map(|claim| judge(claim.get_ref(), &summaries, repeats, self.manifest.scope()))
            .collect()
    }

    /// Whether it lacks points that the file's figures may speak of.
    pub fn is_abridged(&self) -> bool {
        self.manifest.quick && self.spec.has_quick_settings()
    }

    pub fn warnings(&self) -> Vec<String> {
        let summaries = self.summaries();
        let mut found = Vec::from_iter(
            self.manifest
                .has_debug_build()
                .then(|| DEBUG_BUILD.to_owned()),
        );
        found.extend(warnings(
            &summaries,
            self.cores(),
            &self.manifest.calibration,
        ));
        found.extend(self.mixed_builds());
        if !self.manifest.merged_calibrations.is_empty()
            && self.manifest.points.iter().any(needs_host_costs)
        {
            found.push(format!(
                "its shards were calibrated apart, so simulated points differ in their costs: give them one calibration, or named `{COSTS}`"
            ));
        }
        let swept = varying(&self.manifest.points);
        let missing: Vec<_> = (summaries.iter())
            .filter(|summary| summary.rows.len() < self.manifest.repeats as usize)
            .map(|summary| summary.point.describe(&swept))
            .collect();
        if !missing.is_empty() {
            found.push(format!(
                "runs are missing at {} of {} points ({}): run it again, or merge in the other shards",
                missing.len(),
                summaries.len(),
                first_few(&missing, 5),
            ));
        }
        found
    }

    fn mixed_builds(&self) -> Option<String> {
        let builds = group_by(&self.rows, |&row| row.build());
        let share = |(id, rows): (&&str, &Vec<&Row>)| {
            let contenders: IndexSet<_> = rows
                .iter()
                .filter_map(|row| row.point.contender())
                .collect();
            let of = if contenders.is_empty() { "" } else { " of " };
            format!(
                "{id} made {} runs{of}{}",
                rows.len(),
                Vec::from_iter(contenders).join(", ")
            )
        };
        (builds.len() > 1).then(|| {
            format!(
                "these results mix {} builds ({}): a speed-up's two runs share a build, and other comparisons may not",
                builds.len(),
                Vec::from_iter(builds.iter().map(share)).join("; ")
            )
        })
    }

    /// The name of every recorded field, histogram and time series in the rows.
    pub fn measures(&self) -> Vec<&str> {
        let outcomes = || self.rows.iter().map(|row| &row.outcome);
        let curves =
            outcomes().flat_map(|outcome| outcome.histograms.keys().chain(outcome.series.keys()));
        let names: IndexSet<_> = outcomes()
            .flat_map(|outcome| outcome.fields.names())
            .chain([OVERLOADED])
            .chain(curves.map(String::as_str))
            .collect();
        names.into_iter().collect()
    }

    fn by_slot(&self) -> HashMap<(String, u32), &Row> {
        self.rows.iter().map(|row| (row.slot(), row)).collect()
    }

    pub fn holds_all(&self, rows: &[Row]) -> bool {
        let known = self.by_slot();
        (rows.iter()).all(|row| known.get(&row.slot()).is_some_and(|own| own.repeats(row)))
    }

    /// Brings the points of an older build [up to date](as_resolved_now), where that can be done.
    pub fn adopt_new_settings(&mut self, trial: &dyn Trial) {
        let mut taken: HashSet<_> = self.manifest.points.iter().map(Fields::key).collect();
        let mut changed = HashMap::new();
        for point in &mut self.manifest.points {
            if let Some(whole) =
                as_resolved_now(point, trial).filter(|whole| taken.insert(whole.key()))
            {
                changed.insert(point.key(), whole.clone());
                *point = whole;
            }
        }
        for row in &mut self.rows {
            if let Some(whole) = changed.get(&row.point.key()) {
                row.point = whole.clone();
            }
        }
        self.derive();
    }

    /// Adds another folder's points and rows.
    pub fn merge(&mut self, other: Self, mix_builds: bool) -> Result<(), Conflict> {
        let name = other.name().to_owned();
        if let Some(difference) = other.manifest.difference_from(&self.manifest, mix_builds) {
            return Err(Conflict::CannotMerge(name, difference));
        }
        let known = self.by_slot();
        let mut added = Vec::new();
        for row in other.rows {
            match known.get(&row.slot()) {
                None => added.push(row),
                Some(own) if own.repeats(&row) => {}
                Some(_) => {
                    let swept = varying(self.manifest.points.iter().chain(&other.manifest.points));
                    return Err(Conflict::Overlap(name, row.point.describe(&swept)));
                }
            }
        }
        self.rows.extend(added);
        let manifest = &mut self.manifest;
        manifest.repeats = manifest.repeats.max(other.manifest.repeats);
        manifest.absorb(&other.manifest, &other.manifest.points);
        self.derive();
        Ok(())
    }
}
