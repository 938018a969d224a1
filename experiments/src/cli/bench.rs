use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::options::{self, Measuring, add};
use crate::analyse::summary::{Summary, summarise};
use crate::analyse::warnings::{DEBUG_BUILD, warnings};
use crate::calibration;
use crate::error::{Error, Result, print};
use crate::fields::varying;
use crate::measures::Measures;
use crate::report::Column::{self, Mean, Median, WithInterval};
use crate::report::SummaryTable;
use crate::report::timeline::{MOST_SPANS, TimelineFile};
use crate::row::{Row, spoil_overloaded_points};
use crate::runner::Sweeper;
use crate::runner::plan::Plan;
use crate::spec::Sweep;
use crate::store::{Provenance, table::csv};
use crate::{Registry, Trial};

const COLUMNS: [Column; 12] = [
    WithInterval("max_rate"),
    WithInterval("throughput"),
    WithInterval("speedup"),
    Median("speedup"),
    Mean("speedup_bound"),
    WithInterval("latency_p50_us"),
    WithInterval("latency_p99_us"),
    Mean("speculated_share"),
    Mean("aborts"),
    Mean("wasted_work"),
    Mean("order_violations"),
    Mean("wrong_outputs"),
];

#[derive(Args)]
pub struct Bench {
    /// The workload; `list` names them
    #[arg(long, value_name = "W[,W…]")]
    workload: String,
    /// The executors
    #[arg(long, value_name = "E[,E…]")]
    executor: String,
    /// Threads in one engine; `cores` is all of them, and `1..cores` doubles up to that [default: cores]
    #[arg(long, value_name = "N[,N…]")]
    threads: Option<String>,
    /// Events in a run [default: as many as take about `duration` sequentially]
    #[arg(long, value_name = "N")]
    events: Option<String>,
    /// Offers events at this rate and measures latency; `max` is the highest that is sustained, and 50% half of that [default: as fast as they are taken]
    #[arg(long, value_name = "PER_SECOND|max|N%")]
    rate: Option<String>,
    #[command(flatten)]
    measuring: Measuring,
    /// A table of means, or every run
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Makes one more run and writes what each worker did: a trace for Perfetto, or a .svg, .pdf or .png
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

impl Bench {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        let (trial, provenance) = (&registry.executor_trial, Provenance::here()?);
        let (cores, sweep) = (provenance.machine.cores, self.sweep()?);
        let mut calibration = self.measuring.calibration()?;
        let plan = Plan::new(std::slice::from_ref(&sweep), trial, cores, "bench")?;
        options::warn_of_shared_names(&sweep, &plan, registry);
        options::warn_of_unused_costs(&calibration, &plan);
        if self.timeline.is_some() && plan.points.len() > 1 {
            let cause = "it records one run; give each setting one value";
            return Err(Error::input("--timeline", cause));
        }
        let timeline = self.timeline.as_deref().map(TimelineFile::check);
        let timeline = timeline.transpose()?;
        trial.calibrate(&plan.points, &mut calibration);

        // With no manifest to hold it, each row carries the calibration.
        let flat = |row: &&Row| {
            let mut fields = row.flat();
            fields.extend(&calibration::of_point(&row.point, &calibration));
            fields
        };
        let sweeper = Sweeper {
            name: "bench",
            trial,
            plan: &plan,
            shard: None,
            calibration: &calibration,
            build: &provenance.build.id,
            timings: None,
        };
        let mut rows = sweeper.run(Vec::new(), |_| Ok(()))?;
        spoil_overloaded_points(&mut rows, false);
        let mut summaries = summarise(&plan.points, &rows);
        if let Some(precision) = &plan.precision {
            precision.mark(&mut summaries);
        }
        let lines = Vec::from_iter(summaries.iter().flat_map(|it| &it.rows).map(flat));
        let table = || SummaryTable::new(&summaries, &COLUMNS, &Measures::of(trial));
        match self.format {
            Format::Table => print(table().text())?,
            Format::Csv => print(csv(&lines))?,
            Format::Json => print(String::from_iter(lines.iter().map(|it| it.json() + "\n")))?,
        }
        name_hot_keys(&summaries);
        super::explain_statuses(&summaries);
        let debug = provenance.build.debug.then(|| DEBUG_BUILD.to_owned());
        for warning in debug
            .into_iter()
            .chain(warnings(&summaries, cores, &calibration))
        {
            eprintln!("warning: {warning}");
        }
        super::check_runs(rows.iter())?;
        let Some(file) = timeline else { return Ok(()) };
        let spans = trial.timeline(&plan.points[0], plan.seed, &calibration, MOST_SPANS);
        file.write(&plan.points[0], &spans.map_err(Error::Failed)?)
    }

    fn sweep(&self) -> Result<Sweep> {
        let mut sweep = Sweep::new();
        add(&mut sweep, "workload", "--workload", &self.workload)?;
        self.measuring.add_to(&mut sweep)?;
        let flags = [
            ("events", &self.events),
            ("rate", &self.rate),
            ("threads", &self.threads),
        ];
        for (name, values) in flags {
            if let Some(values) = values {
                add(&mut sweep, name, &format!("--{name}"), values)?;
            }
        }
        add(&mut sweep, "executor", "--executor", &self.executor)?;
        Ok(sweep)
    }
}

/// Names the keys behind the aborts of the point with the most aborts per event.
fn name_hot_keys(summaries: &[Summary]) {
    let share = |row: &Row| row.number("abort_share").unwrap_or(0.0);
    let rows = summaries.iter().flat_map(Summary::ok_rows);
    let named = rows.filter_map(|row| Some((row, row.outcome.fields.text("abort_keys")?)));
    let Some((worst, keys)) = named.max_by(|a, b| share(a.0).total_cmp(&share(b.0))) else {
        return;
    };
    let swept = varying(summaries.iter().map(|summary| summary.point));
    let place = match swept.is_empty() {
        true => String::new(),
        false => format!(" at {}", worst.point.describe(&swept)),
    };
    eprintln!("Keys that caused most aborts{place}: {keys}");
}
