use std::path::PathBuf;

use clap::Args;
use indexmap::IndexSet;

use super::options::{self, assignment};
use crate::analyse::summary::Summary;
use crate::error::{Error, Result, first_few, print, unknown};
use crate::fields::{qualified, varying};
use crate::report::SummaryTable;
use crate::report::changes::{Ambiguity, Change, Finding, Pairing, SIDES, circumstances};
use crate::spec::{Filter, check_setting};
use crate::store;
use crate::store::results::Results;
use crate::units::{Unit, WriteUnit};
use crate::{Fields, Registry};

const HEADER: [&str; 8] = [
    "experiment",
    "point",
    "field",
    "before",
    "after",
    "change",
    "95% interval",
    "finding",
];

#[derive(Args)]
pub struct Compare {
    /// The earlier results
    #[arg(value_name = "BEFORE")]
    first: PathBuf,
    /// The later results [default: the same folder, with --executors, or --before and --after]
    #[arg(value_name = "AFTER", required_unless_present_any = ["executors", "before", "after"])]
    second: Option<PathBuf>,
    /// What to compare [default: latency_p50_us for paced runs, and throughput for others]
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
    /// A change counts only if its whole 95% interval lies beyond this many per cent
    #[arg(long, value_name = "PERCENT", default_value_t = 2.0, value_parser = percentage)]
    threshold: f64,
    /// Pairs points even if they differ in these settings
    #[arg(long, value_name = "NAME[,NAME…]", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Takes only these points of the earlier side
    #[arg(long, value_name = "NAME=VALUE[,VALUE…]", value_parser = assignment)]
    before: Vec<(String, String)>,
    /// Takes only these points of the later side. A setting that both sides fix at one value may differ
    #[arg(long, value_name = "NAME=VALUE[,VALUE…]", value_parser = assignment)]
    after: Vec<(String, String)>,
    /// Compares two executors: short for --before executor=A --after executor=B
    #[arg(long, value_name = "A,B", value_parser = two_names)]
    executors: Option<[String; 2]>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    let number = number.filter(|number| (0.0..=1000.0).contains(number));
    number.ok_or("write a number from 0 to 1000")
}

fn two_names(text: &str) -> Result<[String; 2], &'static str> {
    let names = Vec::from_iter(text.split(',').map(|name| name.trim().to_owned()));
    <[String; 2]>::try_from(names).map_err(|_| "write two names, with a comma between them")
}

/// What the experiments' comparisons add up to.
#[derive(Default)]
struct Tally {
    lines: Vec<Vec<String>>,
    regressions: usize,
    points: usize,
    /// Why nothing paired up, if that can be told.
    hint: Option<String>,
}

impl Compare {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        let second = self.second.as_ref().unwrap_or(&self.first);
        let all = [store::load_all(&self.first)?, store::load_all(second)?];
        let filters = [self.filter(0, &all[0])?, self.filter(1, &all[1])?];
        self.check_names(&all)?;
        let mut tally = Tally::default();
        for (side, filter) in all.iter().zip(&filters) {
            let counts = side.iter().map(|results| chosen(results, filter).len());
            tally.points += counts.sum::<usize>();
        }
        for new in &all[1] {
            if let Some(old) = all[0].iter().find(|old| old.name() == new.name()) {
                self.compare([old, new], &filters, registry, &mut tally)?;
            }
        }
        let compared = tally.lines.len();
        if compared == 0 {
            let (first, hint) = (self.first.display(), tally.hint.unwrap_or_default());
            let cause = format!("no point here has also run in {first}{hint}");
            return Err(Error::input(second.display(), cause));
        }
        let table = SummaryTable {
            header: HEADER.map(str::to_owned).into(),
            lines: tally.lines,
            settings: 3,
        };
        print(table.text())?;
        if let left_out @ 1.. = tally.points - 2 * compared {
            eprintln!("{left_out} points have no result on one side, and were not compared");
        }
        if let count @ 1.. = tally.regressions {
            let cause = format!("{count} of {compared} points regressed");
            return Err(Error::Failed(cause));
        }
        Ok(())
    }

    fn filter(&self, side: usize, all: &[Results]) -> Result<Filter> {
        let mut given = [&self.before, &self.after][side].clone();
        let flag = match given.is_empty() {
            true => "--executors".to_owned(),
            false => format!("--{}", SIDES[side]),
        };
        if let Some(names) = &self.executors {
            given.push(("executor".to_owned(), names[side].clone()));
        }
        let filter = options::filter(&flag, &given)?;
        let checked = filter.check_each_value(&points_of(all), all[0].cores());
        checked.map_err(|cause| Error::input(flag, cause))?;
        Ok(filter)
    }

    fn check_names(&self, all: &[Vec<Results>; 2]) -> Result<()> {
        let points = points_of(all.iter().flatten());
        for name in &self.ignore {
            check_setting(name, &points).map_err(|cause| Error::input("--ignore", cause))?;
        }
        let measures = all[1].iter().flat_map(Results::measures).map(str::to_owned);
        let formulas = all[1].iter().flat_map(|it| it.spec.formulas().into_keys());
        let fields = Vec::from_iter(measures.chain(formulas));
        if let Some(field) = self.field.as_ref().filter(|field| !fields.contains(field)) {
            let cause = unknown("field", field, fields.iter().map(String::as_str));
            return Err(Error::input("--field", cause));
        }
        Ok(())
    }

    /// The settings in which a pair may differ.
    fn ignored<'a>(
        &'a self,
        filters: &'a [Filter; 2],
        sides: &[Vec<Summary>; 2],
        registry: &Registry,
    ) -> Vec<&'a str> {
        let bare = |name: &'a str| qualified(name).map_or(name, |(_, bare)| bare);
        let [old, new] = filters.each_ref().map(|filter| {
            let fixed = filter.iter().filter(|(_, levels)| levels.len() == 1);
            fixed.map(|(name, _)| bare(name)).collect::<IndexSet<_>>()
        });
        let mut ignored = Vec::from_iter(self.ignore.iter().flat_map(|name| [name, bare(name)]));
        ignored.extend(old.intersection(&new));
        if ignored.contains(&"executor") {
            // Two executors' parameters only share a name, unless both were swept.
            let points = |side: usize| sides[side].iter().map(|summary| summary.point);
            let swept = [varying(points(0)), varying(points(1))];
            let both = points(0).chain(points(1));
            let executors: IndexSet<_> = both.filter_map(|point| point.text("executor")).collect();
            let own = (executors.into_iter())
                .filter_map(|name| registry.executor_trial.executor(name).ok())
                .flat_map(|executor| executor.params().iter().map(|param| param.name));
            ignored.extend(own.filter(|name| !swept.iter().all(|swept| swept.contains(name))));
        }
        ignored
    }

    fn compare(
        &self,
        results: [&Results; 2],
        filters: &[Filter; 2],
        registry: &Registry,
        tally: &mut Tally,
    ) -> Result<()> {
        let name = results[1].name();
        let sides = [0, 1].map(|side| chosen(results[side], &filters[side]));
        let ignored = self.ignored(filters, &sides, registry);
        let pairing = Pairing::new([&sides[0], &sides[1]], &ignored).map_err(|Ambiguity { side, points }| {
            let listed = first_few(&points, 3);
            let first = points.iter().find(|point| !point.is_empty());
            let choice = first.and_then(|point| point.split(' ').next()).unwrap_or("NAME=VALUE");
            Error::input(name, format!("the pairing is ambiguous: {} points {side} ({listed}) match one on the other side; choose, as with --{side} {choice}", points.len()))
        })?;
        if let (None, Some(setting)) = (&tally.hint, pairing.disjoint) {
            tally.hint = Some(format!(
                ": in {name}, `{setting}` differs; add --ignore {setting} to pair them all the same"
            ));
        }
        if pairing.pairs.is_empty() {
            return Ok(());
        }
        if !pairing.one_sided.is_empty() {
            let names = Vec::from_iter(pairing.one_sided).join(", ");
            eprintln!("warning: {name}: settings that only one side has are ignored: {names}");
        }
        for circumstance in circumstances(results, &pairing.pairs) {
            eprintln!("warning: {name}: {circumstance}");
        }
        let mut measures = results[1].manifest.measures.clone();
        measures.fill_from(&results[0].manifest.measures);
        let swept = varying(sides[1].iter().map(|summary| summary.point));
        for pair @ [old, new] in pairing.pairs {
            let field = self.field.as_deref().unwrap_or_else(|| old.headline());
            let declared = measures.get(field);
            let Some(change) = Change::of(pair, field, declared.better, self.threshold / 100.0)
            else {
                continue;
            };
            let is_worse = matches!(change.finding, Finding::Regression | Finding::NowFails(_));
            tally.regressions += usize::from(is_worse);
            let mut line = Vec::from([name, &new.point.describe(&swept), field].map(str::to_owned));
            line.extend(cells(&change, declared.unit));
            tally.lines.push(line);
        }
        Ok(())
    }
}

fn points_of<'r>(all: impl IntoIterator<Item = &'r Results>) -> Vec<&'r Fields> {
    Vec::from_iter(all.into_iter().flat_map(|it| &it.manifest.points))
}

/// The points that have run, of those that `filter` accepts.
fn chosen<'r>(results: &'r Results, filter: &Filter) -> Vec<Summary<'r>> {
    let mut summaries = results.summaries();
    summaries.retain(|summary| {
        !summary.rows.is_empty() && filter.accepts(summary.point, results.cores())
    });
    summaries
}

fn cells(change: &Change, unit: Unit) -> [String; 5] {
    let before = change.before.mean;
    let relative = |by: f64| match before == 0.0 {
        true => unit.brief(by),
        false => format!("{:+.1}%", 100.0 * by / before.abs()),
    };
    let finding = match change.finding {
        Finding::Unclear => String::new(),
        Finding::OneRun => "one run".to_owned(),
        Finding::Improvement => "improvement".to_owned(),
        Finding::Regression => "regression".to_owned(),
        Finding::Changed => "changed".to_owned(),
        Finding::NowFails(status) => format!("regression ({status})"),
    };
    [
        Some(unit.brief(before)),
        change.after.map(|after| unit.brief(after.mean)),
        change.after.map(|after| relative(after.mean - before)),
        (change.interval).map(|(low, high)| format!("{} to {}", relative(low), relative(high))),
        Some(finding),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}
