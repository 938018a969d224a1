//! Running one experiment: what its folder holds, what is still to run, and storing that.
//!
//! A plain run appends to the log. A redo leaves the record alone while it runs, and collects
//! its rows in a draft. Then it copies the outdated rows aside, and only then replaces the log, in
//! one rename. So wherever it is killed, every row is in the record, the draft or the copy.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Instant;

use super::redo::{Outdated, Redo};
use super::{Schedule, Shard, Sweeper, Timings};
use crate::analyse::summary::summarise;
use crate::error::{At, Conflict, Result};
use crate::row::Row;
use crate::runner::plan::Plan;
use crate::spec::Spec;
use crate::store::results::{Results, as_resolved_now};
use crate::store::{self, Folder, Keep, Manifest, RowWriter};
use crate::{Fields, Trial, report};

/// What becomes of earlier results.
#[derive(Clone, Debug)]
pub enum Policy {
    Resume(Keep),
    Redo(Redo),
    SetAside,
}

pub struct Experiment<'a> {
    pub spec: Spec,
    pub trial: &'a dyn Trial,
    pub plan: Plan,
    /// As it would be in an empty folder.
    pub manifest: Manifest,
    pub shard: Option<Shard>,
    pub policy: &'a Policy,
    pub timings: Option<Timings>,
}

impl Experiment<'_> {
    /// The manifest under which the sweep goes on, and the rows that it finds. It writes nothing.
    pub fn take_over(
        &mut self,
        folder: &Path,
        stored: Option<&mut Results>,
    ) -> Result<(Manifest, Vec<Row>)> {
        let mut manifest = self.manifest.clone();
        let (keep, stored) = match (self.policy, stored) {
            (Policy::SetAside, _) | (_, None) => return Ok((manifest, Vec::new())),
            (Policy::Resume(keep), Some(stored)) => (*keep, stored),
            (Policy::Redo(_), Some(stored)) => (
                Keep {
                    other_builds: true,
                    other_points: true,
                },
                stored,
            ),
        };
        store::resume(stored, &mut manifest, self.trial, keep)
            .map_err(|difference| Conflict::CannotResume(difference).at(folder))?;
        if matches!(self.policy, Policy::Redo(_)) {
            self.plan_for_redo(stored);
            manifest.repeats = self.plan.repeats;
        }
        Ok((manifest, std::mem::take(&mut stored.rows)))
    }

    /// Matching points run again as they were stored, also where earlier flags had added them, and
    /// with no fewer repeats.
    fn plan_for_redo(&mut self, stored: &Results) {
        let outdated = self.outdated(&stored.rows);
        let mut seen: HashSet<_> = self.plan.points.iter().map(Fields::key).collect();
        for row in stored.rows.iter().filter(|row| outdated.includes(row)) {
            if seen.insert(row.point.key())
                && as_resolved_now(&row.point, self.trial).as_ref() == Some(&row.point)
            {
                self.plan.points.push(row.point.clone());
            }
        }
        self.plan.repeats = self.plan.repeats.max(stored.manifest.repeats);
    }

    /// The runs to make, before any that a precision may add.
    pub fn schedule(&self, stored: &[Row]) -> Schedule {
        let outdated = self.outdated(stored);
        let current = stored.iter().filter(|row| !outdated.includes(row));
        Schedule::new(
            &self.plan,
            self.trial,
            &Vec::from_iter(current.cloned()),
            self.shard,
        )
    }

    fn outdated(&self, stored: &[Row]) -> Outdated {
        match self.policy {
            Policy::Redo(redo) => redo.outdated(stored, self.manifest.scope().cores),
            _ => Outdated::default(),
        }
    }

    /// Measures, stores and draws. `tell` hears how it went.
    pub fn run(mut self, root: &Path, tell: &dyn Fn(String)) -> Result<Results> {
        let start = Instant::now();
        let mut folder = Folder::lock(root, &self.spec.name)?;
        let path = folder.path();
        if matches!(self.policy, Policy::SetAside) && path.join(store::LOG).exists() {
            tell(format!(
                "moved earlier results to {}",
                folder.set_aside(&path)?.display()
            ));
        }
        // Read again, since another run may have come and gone before the lock was taken.
        let mut earlier = store::existing(&path)?;
        let (mut manifest, stored) = self.take_over(&path, earlier.as_mut())?;
        let (rows, made) = match (self.policy, earlier) {
            (Policy::Redo(redo), Some(earlier)) => self.redo(
                redo,
                &mut folder,
                &mut manifest,
                earlier.manifest,
                stored,
                tell,
            )?,
            _ => {
                if folder.draft_path().exists() {
                    tell("a redo was interrupted, and its runs are not in use: repeat its command to finish it".to_owned());
                }
                self.trial
                    .calibrate(&self.plan.points, &mut manifest.calibration);
                let log = folder.write(&manifest, stored.clone())?;
                self.sweep(&manifest, stored, log)?
            }
        };
        manifest.settle_builds(&rows);
        let rows = folder.write(&manifest, rows)?.close()?;
        let kept = match rows.len() - made {
            0 => String::new(),
            kept => format!(", {kept} kept from before"),
        };
        let results = Results::new(self.spec, manifest, rows);
        let warnings = report::write_experiment(&path, &results)?;
        tell(format!(
            "{made} runs in {:.1} s{kept}",
            start.elapsed().as_secs_f64()
        ));
        warnings
            .into_iter()
            .for_each(|warning| tell(format!("warning: {warning}")));
        Ok(results)
    }

    /// Appends the runs that `done` lacks to `log`. Gives all of its rows, and how many are new.
    fn sweep(
        &self,
        manifest: &Manifest,
        done: Vec<Row>,
        mut log: RowWriter,
    ) -> Result<(Vec<Row>, usize)> {
        let sweeper = Sweeper {
            name: &self.spec.name,
            trial: self.trial,
            plan: &self.plan,
            shard: self.shard,
            calibration: &manifest.calibration,
            build: &manifest.provenance.build.id,
            timings: self.timings.as_ref(),
        };
        let made = sweeper.run(done, |row| log.append(row.clone()))?.len();
        Ok((log.close()?, made))
    }

    fn redo(
        &self,
        redo: &Redo,
        folder: &mut Folder,
        manifest: &mut Manifest,
        mut earlier: Manifest,
        stored: Vec<Row>,
        tell: &dyn Fn(String),
    ) -> Result<(Vec<Row>, usize)> {
        let outdated = self.outdated(&stored);
        if outdated.is_empty() {
            tell(format!("no stored run has {redo}"));
        }
        let mut draft = manifest.clone();
        draft.command += &format!(" # again: {redo}");
        let drafted = self.resume_draft(folder, &mut draft, tell)?;
        self.trial
            .calibrate(&self.plan.points, &mut draft.calibration);
        manifest.calibration = draft.calibration.clone();
        let current = stored.iter().filter(|row| !outdated.includes(row));
        let done = current.chain(&drafted).cloned().collect();
        let (fresh, made) = self.sweep(&draft, done, folder.write_draft(&draft, drafted)?)?;

        let (mut replaced, mut rows) = outdated.split(stored, &fresh);
        if let left @ 1.. = rows.iter().filter(|row| outdated.includes(row)).count() {
            tell(format!(
                "warning: {left} matching runs stay as they were: they are another shard's, or this build cannot make them with their settings and trace"
            ));
        }
        rows.extend(fresh);
        if !replaced.is_empty() {
            let gone: HashSet<_> = replaced.iter().map(|row| row.point.key()).collect();
            earlier.points.retain(|point| gone.contains(&point.key()));
            earlier.settle_builds(&replaced);
            let order = summarise(&earlier.points, &replaced);
            replaced = (order.into_iter().flat_map(|summary| summary.rows).cloned()).collect();
            let count = replaced.len();
            tell(format!(
                "moved {count} replaced runs to {}",
                folder.set_rows_aside(&earlier, replaced)?.display()
            ));
        }
        let rows = folder.write(manifest, rows)?.close()?;
        let draft = folder.draft_path();
        // The log first: without it, what is left counts as no draft.
        (fs::remove_file(draft.join(store::LOG)).and_then(|()| fs::remove_dir_all(&draft)))
            .at(&draft)?;
        Ok((rows, made))
    }

    /// The rows that an interrupted redo of the same points by the same build has left.
    fn resume_draft(
        &self,
        folder: &Folder,
        draft: &mut Manifest,
        tell: &dyn Fn(String),
    ) -> Result<Vec<Row>> {
        let path = folder.draft_path();
        let Some(mut found) = store::existing(&path)? else {
            return Ok(Vec::new());
        };
        if found.manifest.command == draft.command
            && store::resume(&mut found, draft, self.trial, Keep::default()).is_ok()
        {
            return Ok(found.rows);
        }
        tell(format!(
            "moved the runs of another, unfinished redo to {}",
            folder.set_aside(&path)?.display()
        ));
        Ok(Vec::new())
    }
}
