use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use indexmap::IndexMap;
use indicatif::HumanDuration;

use super::options::{self, Measuring, assignment};
use crate::analyse::warnings::DEBUG_BUILD;
use crate::error::{Error, Result, print, unknown};
use crate::figure::check_figure_sizes;
use crate::measures::Measures;
use crate::row::Row;
use crate::runner::plan::Plan;
use crate::runner::{Experiment, Policy, Redo, Shard, Timings, unexpected_time};
use crate::spec::{Scope, Source, Spec, Sweep, check_references, overlay};
use crate::store::results::Results;
use crate::store::{self, Folder, Keep, Manifest, Provenance};
use crate::trial::measure_names;
use crate::{Fields, Registry, report};

#[derive(Args)]
pub struct Run {
    /// A TOML file, a built-in's name, or a collection such as `thesis` or `all`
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
    /// Prints the points and a time estimate from a few short runs, and stores nothing
    #[arg(long)]
    dry_run: bool,
    /// Moves earlier results of these experiments to DIR/.replaced, and starts again
    #[arg(long)]
    fresh: bool,
    /// Runs the matching points again and keeps the other rows, whichever build made them. NAME is a setting, `status` or `build`
    #[arg(long, value_name = "NAME=VALUE[,VALUE…]", value_parser = assignment, conflicts_with = "fresh")]
    redo: Vec<(String, String)>,
    /// Keeps the rows that another build made, and runs only what is missing
    #[arg(long, conflicts_with = "fresh")]
    mix_builds: bool,
    /// Keeps the stored points that this sweep lacks, beside its own
    #[arg(long, conflicts_with = "fresh")]
    widen: bool,
    /// Repeats the simulated runs that are stored in DIR exactly, from their timings and calibration
    #[arg(long, value_name = "DIR", conflicts_with = "calibration")]
    timings: Option<PathBuf>,
    #[command(flatten)]
    measuring: Measuring,
}

/// An experiment that has passed every check that needs no measuring.
struct Checked<'a> {
    experiment: Experiment<'a>,
    stored: Vec<Row>,
}

/// What all of a command's experiments share.
struct Shared<'a> {
    registry: &'a Registry,
    provenance: Provenance,
    flags: Sweep,
    calibration: Fields,
    policy: Policy,
}

impl Run {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        let specs = self.specs(registry)?;
        let mut flags = Sweep::new();
        self.measuring.add_to(&mut flags)?;
        if specs.len() > 1 {
            for flag in flags.values_mut() {
                flag.source = Source::Shared;
            }
        }
        let shared = Shared {
            registry,
            provenance: Provenance::here()?,
            flags,
            calibration: self.measuring.calibration()?,
            policy: self.policy()?,
        };
        let checked = (specs.into_iter())
            .map(|(argument, spec)| self.check(&argument, spec, &shared))
            .collect::<Result<Vec<_>>>()?;
        check_flags_apply(&shared.flags, &checked)?;
        if let Policy::Redo(redo) = &shared.policy {
            let rows = Vec::from_iter(checked.iter().flat_map(|checked| &checked.stored));
            let known = redo.check(&points_of(&checked), &rows, shared.provenance.machine.cores);
            known.map_err(|cause| Error::input("--redo", cause))?;
        }
        if self.dry_run {
            return describe(&checked, registry);
        }
        report::prepare_root(&self.out)?;
        let mut all = Vec::new();
        for Checked { experiment, .. } in checked {
            let name = experiment.spec.name.clone();
            let results = experiment.run(&self.out, &|news| eprintln!("{name}: {news}"))?;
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
            for (argument, spec) in named_by(argument, registry)? {
                let entry = specs.entry(spec.name.to_lowercase());
                let (_, first) = entry.or_insert((argument, spec.clone()));
                if first.text != spec.text {
                    let cause =
                        format!("it would share a folder with {}; rename one", first.origin);
                    return Err(Error::input(&spec.origin, cause));
                }
            }
        }
        Ok(specs.into_values().collect())
    }

    fn policy(&self) -> Result<Policy> {
        Ok(if self.fresh {
            Policy::SetAside
        } else if self.redo.is_empty() {
            Policy::Resume(Keep {
                other_builds: self.mix_builds,
                other_points: self.widen,
            })
        } else {
            Policy::Redo(Redo::new(options::filter("--redo", &self.redo)?))
        })
    }

    fn check<'a>(&self, argument: &str, spec: Spec, shared: &'a Shared) -> Result<Checked<'a>> {
        let (registry, flags) = (shared.registry, &shared.flags);
        let trial = registry.trial_of(&spec)?;
        let repeated = (self.timings.as_ref()).map(|root| {
            let cause = format!("it holds no results of `{}`", spec.name);
            store::existing(&root.join(&spec.name))?
                .ok_or_else(|| Error::input(root.display(), cause))
        });
        let repeated = repeated.transpose()?;
        let cores = (repeated.as_ref()).map_or(shared.provenance.machine.cores, Results::cores);
        let folder = self.out.join(&spec.name);
        let mut earlier = match Folder::check(&self.out, &spec.name)? && !self.fresh {
            true => store::existing(&folder)?,
            false => None,
        };
        let mut sweeps = spec.sweeps(self.quick)?;
        for sweep in &mut sweeps {
            let mut flags = flags.clone();
            // A file that sets measured against simulated keeps both.
            if sweep.get("mode").is_some_and(|mode| mode.levels.len() > 1) {
                flags.shift_remove("mode");
            }
            overlay(sweep, flags);
            // Left unset, it would be this machine's cores and not those of the stored runs.
            if repeated.is_some() && trial.name() == "executor" && !sweep.contains_key("threads") {
                options::add(sweep, "threads", "--timings", "cores")?;
            }
        }
        let plan = Plan::new(&sweeps, trial, cores, &spec.origin)?;
        // A flag, `--quick` too, may remove points that a claim needs. That leaves it inconclusive, and is no fault of the file.
        let check = |plan: &Plan| {
            let scope = Scope {
                cores,
                per_executor: &plan.per_executor,
            };
            check_references(&spec, &plan.points, &measure_names(trial), scope)
        };
        check(&plan).or_else(|error| {
            let as_written = (spec.sweeps(false))
                .and_then(|sweeps| Plan::new(&sweeps, trial, cores, &spec.origin));
            as_written.map_or(Err(error), |plan| check(&plan))
        })?;
        // A built-in shares a name between executors only on purpose.
        let is_built_in = registry.experiments.iter().any(|it| it.text == spec.text);
        let doubtful = (sweeps.iter().flatten())
            .filter(|(_, setting)| !is_built_in || setting.source != Source::File);
        options::warn_of_shared_names(doubtful, &plan, registry);
        options::warn_of_unused_costs(&shared.calibration, &plan);

        let calibration =
            (repeated.as_ref()).map_or(&shared.calibration, |it| &it.manifest.calibration);
        let manifest = Manifest {
            format: store::FORMAT,
            experiment: spec.name.clone(),
            command: self.command(argument, flags, &plan),
            quick: self.quick,
            seed: plan.seed,
            repeats: plan.repeats,
            precision: plan.precision.clone(),
            provenance: shared.provenance.clone(),
            other_builds: Vec::new(),
            calibration: calibration.clone(),
            merged_calibrations: Vec::new(),
            spec: spec.text.clone(),
            redrawn_spec: None,
            measures: Measures::of(trial),
            per_executor: plan.per_executor.clone(),
            points: plan.points.clone(),
        };
        let mut experiment = Experiment {
            spec,
            trial,
            plan,
            manifest,
            shard: self.shard,
            policy: &shared.policy,
            timings: repeated.map(|stored| Timings::of(stored.rows, trial)),
        };
        let (manifest, stored) = match experiment.take_over(&folder, earlier.as_mut()) {
            Err(refusal) if self.dry_run => {
                eprintln!("warning: {}", super::remedy::worded(&refusal));
                experiment.take_over(&folder, None)?
            }
            taken => taken?,
        };
        check_figure_sizes(&experiment.spec, &manifest.points, cores)?;
        Ok(Checked { experiment, stored })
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
}

/// The built-ins of this name or group, or else the file, each with the argument that would name it alone.
fn named_by(argument: &str, registry: &Registry) -> Result<Vec<(String, Spec)>> {
    let all = || registry.experiments.iter();
    let named = all().filter(|it| ["all", it.name, it.group].contains(&argument));
    let found = Vec::from_iter(named.map(|it| Ok((it.name.to_owned(), it.spec()?))));
    let path = Path::new(argument);
    if !found.is_empty() {
        return found.into_iter().collect();
    } else if path.extension().is_none() && !path.exists() {
        let file = format!("{argument}.toml");
        let names = all().flat_map(|it| [it.group, it.name]).chain(["all"]);
        let names = names.chain(Path::new(&file).exists().then_some(&*file));
        return Err(Error::input("run", unknown("experiment", argument, names)));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(vec![(name.into_owned(), Spec::read(path)?)])
}

fn points_of<'c>(all: &'c [Checked]) -> Vec<&'c Fields> {
    Vec::from_iter(all.iter().flat_map(|it| &it.experiment.plan.points))
}

fn describe(all: &[Checked], registry: &Registry) -> Result<()> {
    const PILOTS: Duration = Duration::from_secs(2);
    let (budget, deadline) = (PILOTS / all.len() as u32, Instant::now() + 2 * PILOTS);
    let mut total = Duration::ZERO;
    for Checked { experiment, stored } in all {
        let (plan, schedule) = (&experiment.plan, experiment.schedule(stored));
        let mut time = schedule.expected_time(experiment.trial);
        if experiment.trial.name() == "executor" {
            let more = unexpected_time(&schedule, &registry.executor_trial, budget, deadline);
            time = time.saturating_add(more);
        }
        total = total.saturating_add(time);
        let swept = crate::fields::varying(&plan.points);
        let to_run: HashSet<_> = (schedule.steps().filter(|step| step.recorded))
            .map(|step| step.point.key())
            .collect();
        let lines: String = (plan.points.iter())
            .filter(|point| to_run.contains(&point.key()))
            .map(|point| format!("  {}\n", point.describe(&swept)))
            .collect();
        let more = (plan.precision.as_ref()).map_or(String::new(), |precision| {
            let most = precision.max_repeats;
            format!(", and then up to {most} repeats of noisy points")
        });
        print(format!(
            "{}: {} points, {} runs to do, about {}{more}\n{lines}",
            experiment.spec.name,
            to_run.len(),
            schedule.recorded_runs(),
            HumanDuration(time)
        ))?;
    }
    print(format!("In all, about {}\n", HumanDuration(total)))
}

/// A flag must apply to some experiment. Those that it passes by are named.
fn check_flags_apply(flags: &Sweep, all: &[Checked]) -> Result<()> {
    for (name, flag) in flags {
        let experiments = all.iter().map(|checked| &checked.experiment);
        let unaffected = experiments.filter(|experiment| !experiment.plan.takes(name));
        let unaffected = Vec::from_iter(unaffected.map(|experiment| &*experiment.spec.name));
        if unaffected.len() == all.len() {
            let names = points_of(all).into_iter().flat_map(Fields::names);
            return Err(Error::input(&flag.place, unknown("parameter", name, names)));
        } else if !unaffected.is_empty() {
            let (place, unaffected) = (&flag.place, unaffected.join(", "));
            eprintln!("warning: {place}: `{name}` is no setting of {unaffected}");
        }
    }
    Ok(())
}
