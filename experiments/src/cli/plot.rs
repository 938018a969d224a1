use std::path::{Path, PathBuf};

use clap::Args;
use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::error::{Conflict, Error, Result, print, unknown};
use crate::figure::check_figure_sizes;
use crate::spec::{Spec, check_references};
use crate::store::results::Results;
use crate::store::{self, Folder};
use crate::{Registry, report};

#[derive(Args)]
pub struct Plot {
    /// A folder that `run` wrote, or one experiment's folder in it
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Where to write [default: in place for one DIR, and results/latest for several]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Takes figures and claims from this file, for the experiment of the same name
    #[arg(long, value_name = "FILE")]
    spec: Vec<PathBuf>,
    /// Merges folders even if different builds made them
    #[arg(long)]
    mix_builds: bool,
}

impl Plot {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        let mut all: IndexMap<String, Results> = IndexMap::new();
        for folder in &self.folders {
            for mut results in store::load_all(folder)? {
                self.bring_up_to_date(&mut results, registry);
                match all.entry(results.name().to_owned()) {
                    Entry::Vacant(entry) => drop(entry.insert(results)),
                    Entry::Occupied(mut entry) => (entry.get_mut().merge(results, self.mix_builds))
                        .map_err(|conflict| conflict.at(folder))?,
                }
            }
        }
        for path in &self.spec {
            let spec = Spec::read(path)?;
            let Some(results) = all.get_mut(&spec.name) else {
                let cause = unknown("experiment", &spec.name, all.keys().map(String::as_str));
                return Err(Error::input(path.display(), cause));
            };
            let (manifest, measures) = (&results.manifest, results.measures());
            check_references(&spec, &manifest.points, &measures, manifest.scope())?;
            results.redraw_with(spec);
        }
        let out = self.out();
        for results in all.values() {
            check_figure_sizes(&results.spec, &results.manifest.points, results.cores())?;
            Folder::check(&out, results.name())?;
            self.check_nothing_is_lost(&out, results, registry)?;
        }
        report::prepare_root(&out)?;
        for results in all.values() {
            let folder = Folder::lock(&out, results.name())?;
            // Again, since a run may have come and gone before the lock was taken.
            self.check_nothing_is_lost(&out, results, registry)?;
            let log = folder.write(&results.manifest, results.rows.clone())?;
            log.close()?;
            let of_figures = report::write_experiment(&folder.path(), results)?;
            for warning in results.warnings().iter().chain(&of_figures) {
                eprintln!("warning: {}: {warning}", results.name());
            }
        }
        report::write_root(&out)?;
        print(report::verdict_lines(&Vec::from_iter(all.into_values())))
    }

    /// Points of two builds coincide if they differ only in settings that the older lacked.
    fn bring_up_to_date(&self, results: &mut Results, registry: &Registry) {
        if let (true, Ok(trial)) = (self.mix_builds, registry.trial_of(&results.spec)) {
            results.adopt_new_settings(trial);
        }
    }

    fn check_nothing_is_lost(
        &self,
        out: &Path,
        results: &Results,
        registry: &Registry,
    ) -> Result<()> {
        let folder = out.join(results.name());
        let Some(mut there) = store::existing(&folder)? else {
            return Ok(());
        };
        self.bring_up_to_date(&mut there, registry);
        match results.holds_all(&there.rows) {
            true => Ok(()),
            false => Err(Conflict::OtherRuns.at(&folder)),
        }
    }

    fn out(&self) -> PathBuf {
        match (&self.out, &self.folders[..]) {
            (Some(out), _) => out.clone(),
            (None, [folder]) if folder.join(store::MANIFEST).is_file() => folder.join(".."),
            (None, [folder]) => folder.clone(),
            (None, _) => super::DEFAULT_OUT.into(),
        }
    }
}
