use std::collections::HashMap;

use indexmap::IndexSet;

use crate::analyse::claims::{Judgement, judge};
use crate::analyse::summary::{Summary, summarise};
use crate::analyse::warnings::warnings;
use crate::error::{Error, Result};
use crate::row::Row;
use crate::spec::Spec;
use crate::store::Manifest;
use crate::value::varying;

/// How many missing points a warning names.
const NAMED: usize = 5;

/// One experiment's stored runs.
#[derive(Clone, Debug)]
pub struct Results {
    pub spec: Spec,
    pub manifest: Manifest,
    pub rows: Vec<Row>,
}

impl Results {
    pub fn name(&self) -> &str {
        &self.manifest.experiment
    }

    pub fn cores(&self) -> usize {
        self.manifest.provenance.machine.cores
    }

    /// A summary for every planned point, in the plan's order, whether or not it has run.
    pub fn summaries(&self) -> Vec<Summary<'_>> {
        summarise(&self.manifest.points, &self.rows)
    }

    pub fn judgements(&self) -> Vec<Judgement<'_>> {
        let summaries = self.summaries();
        self.spec
            .file
            .claims
            .iter()
            .map(|claim| {
                judge(
                    claim.get_ref(),
                    &summaries,
                    self.manifest.repeats as usize,
                    self.cores(),
                )
            })
            .collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let summaries = self.summaries();
        let mut found = warnings(&summaries, &self.manifest.provenance);
        let swept = varying(&self.manifest.points);
        let unfinished = summaries
            .iter()
            .filter(|summary| summary.rows.len() < self.manifest.repeats as usize);
        let missing: Vec<_> = unfinished
            .map(|summary| summary.point.describe(&swept))
            .collect();
        if !missing.is_empty() {
            let more = if missing.len() > NAMED { "; …" } else { "" };
            found.push(format!(
                "runs are missing at {} of {} points ({}{more}): run it again, or merge in the other shards",
                missing.len(),
                summaries.len(),
                missing[..missing.len().min(NAMED)].join("; "),
            ));
        }
        found
    }

    /// The name of every field, histogram and time series in the rows.
    pub fn measures(&self) -> Vec<String> {
        let outcomes = || self.rows.iter().map(|row| &row.outcome);
        let curves =
            outcomes().flat_map(|outcome| outcome.histograms.keys().chain(outcome.series.keys()));
        let names: IndexSet<_> = outcomes()
            .flat_map(|outcome| outcome.fields.names())
            .chain(curves.map(String::as_str))
            .collect();
        names.into_iter().map(str::to_owned).collect()
    }

    fn by_run(&self) -> HashMap<(String, u32), &Row> {
        self.rows
            .iter()
            .map(|row| ((row.point.key(), row.repeat), row))
            .collect()
    }

    pub fn holds_all(&self, rows: &[Row]) -> bool {
        let known = self.by_run();
        rows.iter()
            .all(|row| known.get(&(row.point.key(), row.repeat)) == Some(&row))
    }

    /// Adds another shard's rows. `place` names where it is, for a refusal.
    pub fn merge(&mut self, other: Self, place: &str) -> Result<()> {
        let refuse = |cause: &str| {
            Err(Error::input(
                place,
                format!("`{}` cannot be merged: {cause}", other.name()),
            ))
        };
        if let Some(difference) = other.manifest.difference_from(&self.manifest) {
            return refuse(&format!("it has runs of {difference}"));
        }
        if other.manifest.points != self.manifest.points {
            return refuse("it swept other points");
        }
        let known = self.by_run();
        let mut added = Vec::new();
        for row in &other.rows {
            match known.get(&(row.point.key(), row.repeat)) {
                None => added.push(row.clone()),
                Some(&same) if same == row => {}
                Some(_) => {
                    return refuse(
                        "two folders hold different runs of one point; to set them side by side, use `compare`",
                    );
                }
            }
        }
        self.rows.extend(added);
        self.manifest.measures.fill_from(&other.manifest.measures);
        self.manifest.repeats = self.manifest.repeats.max(other.manifest.repeats);
        for calibration in [other.manifest.calibration]
            .into_iter()
            .chain(other.manifest.merged_calibrations)
        {
            if calibration != self.manifest.calibration
                && !self.manifest.merged_calibrations.contains(&calibration)
            {
                self.manifest.merged_calibrations.push(calibration);
            }
        }
        Ok(())
    }
}
