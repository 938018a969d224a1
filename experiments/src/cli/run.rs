use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Args;
use indexmap::IndexMap;
use indicatif::HumanDuration;

use super::options::Measuring;
use crate::analyse::warnings::DEBUG_BUILD;
use crate::error::{Error, Result, print, unknown};
use crate::measure::{Schedule, Shard, Sweeper};
use crate::measures::Measures;
use crate::plan::{Plan, Sweep};
use crate::results::Results;
use crate::row::Row;
use crate::spec::{Spec, check_figure_sizes, check_references};
use crate::store::{self, Log, Manifest, Provenance};
use crate::{Fields, Registry, Trial, report};

#[derive(Args)]
pub struct Run {
    /// A TOML file, a built-in's name, or a group such as `thesis` or `all`
    #[arg(required = true, value_name = "EXPERIMENT")]
    experiments: Vec<String>,
    /// Uses each experiment's shorter settings, and marks what they give
    #[arg(long)]
    quick: bool,
    /// Where results go
    #[arg(long, value_name = "DIR", default_value = super::DEFAULT_OUT)]
    out: PathBuf,
    /// Runs only share I of N; `plot` merges the shares
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Prints the points and a time estimate, and runs nothing
    #[arg(long)]
    dry_run: bool,
    /// Moves earlier results of these experiments to DIR/.replaced, and starts again
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    measuring: Measuring,
}

/// An experiment that has passed every check that needs no measuring.
struct Checked<'a> {
    spec: Spec,
    trial: &'a dyn Trial,
    plan: Plan,
    manifest: Manifest,
    stored: Vec<Row>,
    sets_aside: bool,
}

impl Run {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        let provenance = Provenance::here()?;
        let (specs, mut flags) = (self.specs(registry)?, Sweep::new());
        self.measuring.add_to(&mut flags)?;
        flags
            .values_mut()
            .for_each(|flag| flag.optional = specs.len() > 1);
        let checked = (specs.into_iter())
            .map(|(argument, spec)| self.check(&argument, spec, &flags, registry, &provenance))
            .collect::<Result<Vec<_>>>()?;
        check_flags_apply(&flags, &checked)?;
        if self.dry_run {
            return self.describe(&checked);
        }
        report::prepare_root(&self.out)?;
        let mut all = Vec::new();
        for checked in checked {
            let results = self.measure(checked)?;
            super::explain_statuses(&results.summaries());
            for warning in results.warnings() {
                if all.is_empty() || warning != DEBUG_BUILD {
                    eprintln!("  warning: {warning}");
                }
            }
            all.push(results);
        }
        report::write_root(&self.out)?;
        print(report::verdict_lines(&all))?;
        super::check_runs(all.iter().flat_map(|results| &results.rows))
    }

    /// Each experiment once, with the argument that would name it alone.
    fn specs(&self, registry: &Registry) -> Result<Vec<(String, Spec)>> {
        let mut specs: IndexMap<String, (String, Spec)> = IndexMap::new();
        for argument in &self.experiments {
            let named = (registry.experiments.iter()).filter(|builtin| {
                ["all", builtin.name, builtin.group].contains(&argument.as_str())
            });
            let mut found = named
                .map(|builtin| Ok((builtin.name.to_owned(), builtin.spec()?)))
                .collect::<Result<Vec<_>>>()?;
            let path = Path::new(argument);
            if found.is_empty() {
                if path.extension().is_none() && !path.exists() {
                    let names = registry
                        .experiments
                        .iter()
                        .flat_map(|builtin| [builtin.group, builtin.name]);
                    let file = format!("{argument}.toml");
                    let names = names
                        .chain(["all"])
                        .chain(Path::new(&file).exists().then_some(&*file));
                    return Err(Error::input("run", unknown("experiment", argument, names)));
                }
                found.push((
                    path.file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into_owned(),
                    Spec::read(path)?,
                ));
            }
            for (argument, spec) in found {
                let (_, first) = specs
                    .entry(spec.name.to_lowercase())
                    .or_insert((argument, spec.clone()));
                if first.text != spec.text {
                    return Err(Error::input(
                        &spec.origin,
                        format!("it would share a folder with {}; rename one", first.origin),
                    ));
                }
            }
        }
        Ok(specs.into_values().collect())
    }

    fn check<'a>(
        &self,
        argument: &str,
        spec: Spec,
        flags: &Sweep,
        registry: &'a Registry,
        provenance: &Provenance,
    ) -> Result<Checked<'a>> {
        let trial = match &spec.file.trial {
            Some(name) => registry
                .find_trial(name.get_ref())
                .map_err(|cause| spec.error(name.span(), cause))?,
            None => &registry.executor_trial,
        };
        let mut sweeps = spec.sweeps(self.quick)?;
        for sweep in &mut sweeps {
            // A file that sets measured against simulated keeps both.
            let compares_modes = sweep.get("mode").is_some_and(|mode| mode.levels.len() > 1);
            sweep.extend(
                flags
                    .clone()
                    .into_iter()
                    .filter(|(name, _)| !(compares_modes && name == "mode")),
            );
        }
        let plan = Plan::new(&sweeps, trial, provenance.machine.cores, &spec.origin)?;
        // A flag, `--quick` too, may remove points that a claim needs. That leaves it inconclusive, and is no fault of the file.
        let cores = provenance.machine.cores;
        let check = |plan: &Plan| check_references(&spec, &plan.points, &trial.measures(), cores);
        check(&plan).or_else(|error| {
            let as_written = (spec.sweeps(false))
                .and_then(|sweeps| Plan::new(&sweeps, trial, cores, &spec.origin));
            as_written.map_or(Err(error), |plan| check(&plan))
        })?;
        check_figure_sizes(&spec, &plan.points, cores)?;

        let mut manifest = Manifest {
            format: store::FORMAT,
            experiment: spec.name.clone(),
            command: self.command(argument, flags, &plan),
            quick: self.quick,
            seed: plan.seed,
            repeats: plan.repeats,
            provenance: provenance.clone(),
            calibration: self.measuring.calibration()?,
            merged_calibrations: Vec::new(),
            spec: spec.text.clone(),
            redrawn_spec: None,
            measures: Measures::of(trial),
            points: plan.points.clone(),
        };
        let folder = self.out.join(&spec.name);
        let sets_aside = store::check_folder(&folder)? && self.fresh;
        let mut stored = Vec::new();
        if let Some(earlier) = (!sets_aside)
            .then(|| store::existing(&folder))
            .transpose()?
            .flatten()
            .filter(|earlier| !earlier.rows.is_empty())
        {
            match store::check_resumable(&folder, &earlier, &manifest) {
                Err(refusal) if self.dry_run => eprintln!("warning: {refusal}"),
                checked => {
                    checked?;
                    manifest.calibration.extend(&earlier.manifest.calibration);
                    manifest.merged_calibrations = earlier.manifest.merged_calibrations;
                    stored = earlier.rows;
                }
            }
        }
        Ok(Checked {
            spec,
            trial,
            plan,
            manifest,
            stored,
            sets_aside,
        })
    }

    /// The command that repeats one experiment, with no path in it.
    fn command(&self, argument: &str, flags: &Sweep, plan: &Plan) -> String {
        let settings: Vec<_> = flags
            .iter()
            .filter(|(name, _)| plan.takes(name))
            .map(|(name, setting)| format!("--set={name}={}", setting.levels.join(",")))
            .collect();
        let words = ["inorder", "run", argument]
            .into_iter()
            .chain(self.quick.then_some("--quick"));
        shell_words::join(words.chain(settings.iter().flat_map(|setting| setting.splitn(2, '='))))
    }

    fn describe(&self, all: &[Checked]) -> Result<()> {
        let mut total = Duration::ZERO;
        for Checked {
            spec,
            trial,
            plan,
            stored,
            ..
        } in all
        {
            let schedule = Schedule::new(plan, *trial, stored, self.shard);
            let (runs, time) = (schedule.recorded_runs(), schedule.expected_time(*trial));
            total = total.saturating_add(time);
            let swept = crate::value::varying(&plan.points);
            let to_run: HashSet<_> = schedule
                .steps()
                .filter(|step| step.recorded)
                .map(|step| step.point.key())
                .collect();
            let points = plan
                .points
                .iter()
                .filter(|point| to_run.contains(&point.key()));
            let lines: String = points
                .map(|point| format!("  {}\n", point.describe(&swept)))
                .collect();
            print(format!(
                "{}: {} points, {runs} runs to do, about {}\n{lines}",
                spec.name,
                to_run.len(),
                HumanDuration(time)
            ))?;
        }
        print(format!("In all, about {}\n", HumanDuration(total)))
    }

    fn measure(&self, checked: Checked) -> Result<Results> {
        let Checked {
            spec,
            trial,
            plan,
            mut manifest,
            sets_aside,
            ..
        } = checked;
        let (folder, start) = (self.out.join(&spec.name), Instant::now());
        if sets_aside {
            eprintln!(
                "{}: moved earlier results to {}",
                spec.name,
                store::set_aside(&self.out, &spec.name)?.display()
            );
        }
        trial.calibrate(&plan.points, &mut manifest.calibration);
        let log = Log::open(&folder, &manifest)?;
        let (schedule, kept) = (
            Schedule::new(&plan, trial, &log.rows, self.shard),
            log.rows.len(),
        );
        let log = Mutex::new(log);
        let sweeper = Sweeper {
            name: &spec.name,
            trial,
            plan: &plan,
            calibration: &manifest.calibration,
        };
        sweeper.run(&schedule, &|row| {
            log.lock().expect("appending doesn't panic").append(row)
        })?;

        let mut log = log.into_inner().expect("appending doesn't panic");
        let results = Results {
            spec,
            manifest,
            rows: std::mem::take(&mut log.rows),
        };
        report::write_experiment(&folder, &results)?;
        let resumed = if kept > 0 {
            format!(", {kept} kept from before")
        } else {
            String::new()
        };
        eprintln!(
            "{}: {} runs in {:.1} s{resumed}",
            results.name(),
            schedule.recorded_runs(),
            start.elapsed().as_secs_f64()
        );
        Ok(results)
    }
}

/// A flag must apply to some experiment. Those that it passes by are named.
fn check_flags_apply(flags: &Sweep, all: &[Checked]) -> Result<()> {
    for (name, flag) in flags {
        let unaffected = all.iter().filter(|checked| !checked.plan.takes(name));
        let unaffected: Vec<_> = unaffected
            .map(|checked| checked.spec.name.as_str())
            .collect();
        if unaffected.len() == all.len() {
            let points = all.iter().flat_map(|checked| &checked.plan.points);
            return Err(Error::input(
                &flag.place,
                unknown("parameter", name, points.flat_map(Fields::names)),
            ));
        }
        if !unaffected.is_empty() {
            eprintln!(
                "warning: {}: `{name}` is no setting of {}",
                flag.place,
                unaffected.join(", ")
            );
        }
    }
    Ok(())
}
