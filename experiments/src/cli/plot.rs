use std::path::PathBuf;

use clap::Args;
use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::error::{Error, Result, print, unknown};
use crate::report;
use crate::results::Results;
use crate::spec::{Spec, check_figure_sizes, check_references};
use crate::store::{self, Log};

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
}

impl Plot {
    pub fn execute(&self) -> Result<()> {
        let mut all: IndexMap<String, Results> = IndexMap::new();
        for folder in &self.folders {
            for results in store::load_all(folder)? {
                match all.entry(results.name().to_owned()) {
                    Entry::Vacant(entry) => drop(entry.insert(results)),
                    Entry::Occupied(mut entry) => entry
                        .get_mut()
                        .merge(results, &folder.display().to_string())?,
                }
            }
        }
        for path in &self.spec {
            let spec = Spec::read(path)?;
            let Some(results) = all.get_mut(&spec.name) else {
                return Err(Error::input(
                    path.display(),
                    unknown("experiment", &spec.name, all.keys().map(String::as_str)),
                ));
            };
            check_references(
                &spec,
                &results.manifest.points,
                &results.measures(),
                results.cores(),
            )?;
            check_figure_sizes(&spec, &results.manifest.points, results.cores())?;
            results.manifest.redrawn_spec =
                (spec.text != results.manifest.spec).then(|| spec.text.clone());
            results.spec = spec;
        }
        let out = self.out();
        for results in all.values() {
            let folder = out.join(results.name());
            store::check_folder(&folder)?;
            let there = store::existing(&folder)?.map_or(Vec::new(), |there| there.rows);
            if !results.holds_all(&there) {
                return Err(Error::input(
                    folder.display(),
                    "it holds other runs; list it among the DIRs, or choose another --out",
                ));
            }
        }
        report::prepare_root(&out)?;
        for results in all.values() {
            let folder = out.join(results.name());
            Log::open(&folder, &results.manifest)?.replace(&results.rows)?;
            report::write_experiment(&folder, results)?;
            results
                .warnings()
                .iter()
                .for_each(|warning| eprintln!("warning: {}: {warning}", results.name()));
        }
        report::write_root(&out)?;
        print(report::verdict_lines(&Vec::from_iter(all.into_values())))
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
