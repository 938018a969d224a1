//! From a figure's description and the results to a chart.

use indexmap::{IndexMap, IndexSet};

use super::chart::{Cell, Chart, Marks, Panel, Sample, Series, Shading};
use super::grouping::Grouping;
use super::names::Names;
use super::scale::Axis;
use super::style::{self, BOUND, Style};
use super::{notes, samples};
use crate::Value;
use crate::analyse::summary::Summary;
use crate::fields::qualified;
use crate::measures::{Declared, Measures};
use crate::row::{SIMULATION_ERROR, share_of_highest_rate};
use crate::spec::{Centre, Figure, FigureKind, Rule, Ticks};
use crate::store::results::Results;
use crate::units::{self, Unit};

const BOUND_LABEL: &str = "bound";

/// `accepted` holds the points that the figure's `where` chooses.
pub fn chart(
    figure: &Figure,
    accepted: &[Summary],
    results: &Results,
    names: &Names,
) -> Result<Chart, String> {
    let chosen: Vec<_> = accepted
        .iter()
        .filter(|summary| !summary.is_unsupported())
        .collect();
    let is_one_number = |y: &&String| {
        let mut rows = chosen.iter().flat_map(|summary| summary.ok_rows());
        rows.any(|row| {
            row.outcome.fields.get(y).is_some() && !row.outcome.histograms.contains_key(*y)
        })
    };
    if let Some(y) = figure
        .y
        .0
        .iter()
        .find(is_one_number)
        .filter(|_| figure.kind == FigureKind::Cdf)
    {
        return Err(format!(
            "a `cdf` needs a histogram, such as `latency_us`, and `{y}` is one number a run"
        ));
    }
    let points: Vec<_> = chosen.iter().map(|summary| summary.point).collect();
    let mut builder = Builder {
        figure,
        names,
        grouping: Grouping::new(figure, &points)?,
        series: IndexMap::new(),
        bound: Series::new(String::new(), BOUND),
        chosen,
        measures: &results.manifest.measures,
        cores: results.cores(),
    };
    builder.style_series(accepted, results);

    let mut chart = Chart::default();
    let is_stacked = figure.kind == FigureKind::Stacked;
    for y in &figure.y.0[..if is_stacked { 1 } else { figure.y.0.len() }] {
        for (title, members) in builder.grouping.panels(&points) {
            let members: Vec<_> = members
                .into_iter()
                .map(|index| builder.chosen[index])
                .collect();
            chart.panels.push(builder.panel(&title, y, &members));
        }
    }
    chart.notes = builder.notes(&chart.panels, results);
    let named =
        (builder.series.iter().filter(|(label, _)| !label.is_empty())).map(|(_, series)| series);
    let published = builder.published();
    chart.legend = (named
        .chain(&published)
        .chain(figure.bound.then_some(&builder.bound)))
    .map(|series| (series.name.clone(), series.style))
    .collect();
    Ok(chart)
}

struct Builder<'a> {
    figure: &'a Figure,
    names: &'a Names<'a>,
    grouping: Grouping<'a>,
    /// By label, in the legend's order, with no samples yet. Those of stacked bars are fields.
    series: IndexMap<String, Series>,
    bound: Series,
    chosen: Vec<&'a Summary<'a>>,
    measures: &'a Measures,
    cores: usize,
}

/// Where points lie along x.
struct Places<'a> {
    field: &'a str,
    centre: Centre,
    /// Empty, if x is a number.
    categories: IndexSet<String>,
    /// Each place that some point has, if x is a setting.
    all: Vec<f64>,
}

impl Places<'_> {
    fn own(&self, summary: &Summary) -> Option<f64> {
        match (
            summary.point.setting(self.field),
            self.categories.is_empty(),
        ) {
            (Some(value), false) => Some(
                self.categories
                    .get_index_of(&units::show(self.field, value))? as f64,
            ),
            (Some(value), true) => value.number(),
            (None, true) => Some(Sample::new(0.0, summary.estimate(self.field)?, self.centre).y),
            (None, false) => None,
        }
    }

    /// A point that the setting doesn't apply to lies all along x.
    fn of(&self, summary: &Summary) -> Vec<f64> {
        self.own(summary)
            .map_or_else(|| self.all.clone(), |place| vec![place])
    }
}

impl Builder<'_> {
    fn style_series(&mut self, accepted: &[Summary], results: &Results) {
        let (figure, names) = (self.figure, self.names);
        let styled = |label: &str, name: String, style: Style| {
            let known_as = names.of_series(label, &name);
            let looks = [&results.spec.file.styles, &figure.styles].into_iter();
            let looks = looks.flat_map(|looks| known_as.iter().filter_map(|name| looks.get(name)));
            let rank = (figure.legend_order.0.iter()).position(|name| known_as.contains(name));
            let series = Series::new(name, looks.fold(style, Style::with));
            (rank.unwrap_or(usize::MAX), label.to_owned(), series)
        };
        let mut all: Vec<_> = if figure.kind == FigureKind::Stacked {
            let layer = |(index, field): (usize, &String)| {
                styled(
                    field,
                    names.rename_field(field, &self.measures.get(field).title),
                    Style::of_layer(index),
                )
            };
            figure.y.0.iter().enumerate().map(layer).collect()
        } else {
            let label = |summary: &Summary| self.grouping.series_label(summary.point);
            // Series keep the file's order, also where one cannot run at the first points.
            let mut executors: IndexMap<_, _> = (accepted.iter())
                .map(|summary| (label(summary), self.grouping.executor(summary.point)))
                .collect();
            let present: IndexSet<_> = self.chosen.iter().map(|summary| label(summary)).collect();
            // To name a series that cannot run is no mistake.
            executors
                .keys()
                .for_each(|label| drop(names.of_series(label, &names.rename(label))));
            executors.retain(|label, _| present.contains(label));
            let styles = style::assign(&Vec::from_iter(executors.values().copied()));
            (executors.keys().zip(styles))
                .map(|(label, style)| styled(label, names.rename(label), style))
                .collect()
        };
        if figure.bound {
            self.bound = styled(BOUND_LABEL, names.rename(BOUND_LABEL), BOUND).2;
        }
        all.sort_by_key(|(rank, ..)| *rank);
        self.series = all
            .into_iter()
            .map(|(_, label, series)| (label, series))
            .collect();
    }

    fn panel(&self, title: &str, field: &str, members: &[&Summary]) -> Panel {
        let figure = self.figure;
        let places = self.places();
        let (mut x, mut y) = (self.axis(places.field), self.axis(field));
        x.categories = self.renamed(&places.categories);
        let means = |summary: &Summary, field: &str| -> Vec<Sample> {
            let possible = self.possible(field);
            let at = |estimate| {
                places
                    .of(summary)
                    .into_iter()
                    .map(move |x| Sample::new(x, estimate, figure.centre))
            };
            (summary.estimate(field).into_iter().flat_map(at))
                .map(|sample| sample.within(&possible))
                .collect()
        };
        let bound = || {
            let bounded = members
                .iter()
                .filter(|_| figure.bound && field == "speedup");
            let mut all: Vec<_> = bounded
                .flat_map(|summary| means(summary, "speedup_bound"))
                .collect();
            all.sort_by(|a, b| a.x.total_cmp(&b.x).then(b.y.total_cmp(&a.y)));
            all.dedup_by_key(|sample| sample.x);
            let samples = all.into_iter().map(|sample| Sample {
                interval: None,
                ..sample
            });
            Series {
                samples: samples.collect(),
                ..self.bound.clone()
            }
        };
        let of_means = || self.series(members, |summary| means(summary, field));
        let marks = match figure.kind {
            FigureKind::Lines => {
                Marks::Lines([vec![bound()], of_means(), self.published()].concat())
            }
            FigureKind::Bars => Marks::Bars {
                series: of_means(),
                bound: bound(),
            },
            FigureKind::Stacked => {
                y.label = self.names.rename(if y.unit == Unit::Share {
                    "Share"
                } else {
                    "Total"
                });
                let layer = |(field, series): (&String, &Series)| Series {
                    samples: members
                        .iter()
                        .flat_map(|summary| means(summary, field))
                        .collect(),
                    ..series.clone()
                };
                Marks::Stacked(self.series.iter().map(layer).collect())
            }
            FigureKind::Time => {
                x = Axis {
                    label: self.names.rename("Time (s)"),
                    unit: Unit::Seconds,
                    ..Axis::default()
                };
                let possible = self.possible(field);
                Marks::Curves(self.series(members, |summary| {
                    let samples = samples::over_time(summary, field, figure.centre);
                    samples
                        .into_iter()
                        .map(|sample| sample.within(&possible))
                        .collect()
                }))
            }
            FigureKind::Distribution => {
                x = Axis { log: true, ..y };
                y = Axis {
                    label: self.names.rename("Share at or above"),
                    unit: Unit::Share,
                    log: true,
                    ..Axis::default()
                };
                Marks::Curves(self.series(members, |summary| samples::distribution(summary, field)))
            }
            FigureKind::Cdf => {
                x = Axis { log: true, ..y };
                y = Axis {
                    label: self.names.rename("Share at or below"),
                    unit: Unit::Share,
                    range: Some([0.0, 1.0]),
                    ..Axis::default()
                };
                Marks::Curves(self.series(members, |summary| samples::cdf(summary, field)))
            }
            FigureKind::Heatmap => {
                let rows = Places {
                    field,
                    centre: figure.centre,
                    categories: self.categories(field),
                    all: Vec::new(),
                };
                y.categories = self.renamed(&rows.categories);
                self.heat(members, &places, &rows)
            }
        };
        let shaded = places.field == "threads"
            && x.categories.is_empty()
            && members.iter().any(|summary| summary.is_extrapolated());
        Panel {
            field: match figure.kind {
                FigureKind::Stacked => figure.y.0.join(" + "),
                _ => figure.value.as_deref().unwrap_or(field).to_owned(),
            },
            title: self.names.rename(title),
            x: Axis {
                label: figure.x_label.clone().unwrap_or(x.label),
                log: figure.x_log.unwrap_or(x.log),
                range: figure.x_range,
                rules: rules(&figure.x_rule, x.unit, members),
                ticks: ticks(figure.x_ticks.as_ref(), x.unit),
                ..x
            },
            y: Axis {
                label: figure.y_label.clone().unwrap_or(y.label),
                log: figure.y_log.unwrap_or(y.log),
                range: figure
                    .y_range
                    .or(y.range.filter(|_| figure.y_log != Some(true))),
                rules: rules(&figure.y_rule, y.unit, members),
                ticks: ticks(figure.y_ticks.as_ref(), y.unit),
                ..y
            },
            marks,
            extrapolated_above: shaded.then_some(self.cores as f64),
        }
    }

    fn published(&self) -> Vec<Series> {
        let line = |(index, (name, points)): (usize, (&String, &Vec<[f64; 2]>))| {
            let sample = |&[x, y]: &[f64; 2]| Sample {
                x,
                y,
                interval: None,
            };
            Series {
                samples: points.iter().map(sample).collect(),
                ..Series::new(name.clone(), Style::published(index))
            }
        };
        self.figure.published.iter().enumerate().map(line).collect()
    }

    fn is_ratio(&self, field: &str) -> bool {
        self.figure.over.is_some() && self.figure.drawn().iter().any(|drawn| drawn == field)
    }

    /// The values that what is drawn of `field` can take.
    fn possible(&self, field: &str) -> Declared {
        let declared = self.measures.get(field);
        match self.is_ratio(field) {
            true => Declared {
                least: declared.least.filter(|&least| least >= 0.0).map(|_| 0.0),
                most: None,
                ..declared
            },
            false => declared,
        }
    }

    fn axis(&self, field: &str) -> Axis {
        let setting = (self.chosen.iter()).find_map(|summary| summary.point.setting(field));
        let bare = qualified(field)
            .filter(|_| setting.is_some())
            .map_or(field, |(_, bare)| bare);
        let title = self.measures.get(bare).title;
        if self.is_ratio(field) {
            return Axis {
                label: self.names.rename(&format!("{} ratio", units::stem(&title))),
                swept: self.figure.kind == FigureKind::Lines,
                ..Axis::default()
            };
        }
        if bare == "rate" && matches!(setting, Some(Value::Text(_))) {
            return Axis {
                label: self.names.rename("Share of the sustained rate"),
                swept: true,
                ..Axis::default()
            };
        }
        let mut rows = self.chosen.iter().flat_map(|summary| &summary.rows);
        let sample = setting.or_else(|| rows.find_map(|row| row.get(field)));
        Axis {
            label: self.names.rename(&title),
            unit: self.measures.unit(bare, sample),
            swept: setting.is_some(),
            ..Axis::default()
        }
    }

    fn categories(&self, field: &str) -> IndexSet<String> {
        let mut points = Vec::from_iter(self.chosen.iter().map(|summary| summary.point));
        if field == "rate" {
            // Shares are names, but have an order.
            let share = |point| share_of_highest_rate(point).unwrap_or(0.0);
            points.sort_by(|a, b| share(a).total_cmp(&share(b)));
        }
        (points.iter())
            .filter_map(|point| Some(units::show(field, point.setting(field)?)))
            .collect()
    }

    fn renamed(&self, categories: &IndexSet<String>) -> Vec<String> {
        categories
            .iter()
            .map(|name| self.names.rename(name))
            .collect()
    }

    fn places(&self) -> Places<'_> {
        let field = self.figure.x.as_deref().unwrap_or_default();
        let values = || (self.chosen.iter()).filter_map(|summary| summary.point.setting(field));
        let has_names = matches!(
            self.figure.kind,
            FigureKind::Bars | FigureKind::Stacked | FigureKind::Heatmap
        ) || values().any(|value| matches!(value, Value::Text(_) | Value::Flag(_)));
        let categories = if has_names {
            self.categories(field)
        } else {
            IndexSet::new()
        };
        let mut all: Vec<_> = match has_names {
            true => (0..categories.len()).map(|index| index as f64).collect(),
            false => values().filter_map(Value::number).collect(),
        };
        all.sort_by(f64::total_cmp);
        all.dedup();
        Places {
            field,
            centre: self.figure.centre,
            categories,
            all,
        }
    }

    fn series(
        &self,
        members: &[&Summary],
        samples_of: impl Fn(&Summary) -> Vec<Sample>,
    ) -> Vec<Series> {
        let (mut all, mut members) = (self.series.clone(), members.to_vec());
        if let Some(along) = self.grouping.along {
            // Names keep the file's order.
            let place = |summary: &Summary| match summary.point.setting(along)? {
                Value::Text(_) if along == "rate" => Some(summary.estimate("offered_rate")?.mean),
                value => value.number(),
            };
            members.sort_by(|a, b| place(a).unwrap_or(0.0).total_cmp(&place(b).unwrap_or(0.0)));
        }
        let places = self.places();
        for summary in members {
            let series = &mut all[&self.grouping.series_label(summary.point)];
            series.samples.extend(samples_of(summary));
            let doubts = summary.doubts();
            let marked = places.of(summary).into_iter().filter(|_| doubts.any());
            series.marked.extend(marked.map(|x| (x, doubts)));
        }
        for series in all.values_mut() {
            if self.grouping.along.is_none() {
                series.samples.sort_by(|a, b| a.x.total_cmp(&b.x));
            }
            series.samples.dedup();
        }
        all.into_values().collect()
    }

    fn heat(&self, members: &[&Summary], columns: &Places, rows: &Places) -> Marks {
        let field = self.figure.value.as_deref().unwrap_or_default();
        let cell = |summary: &&Summary| {
            let sample =
                (summary.estimate(field)).map(|it| Sample::new(0.0, it, self.figure.centre));
            let doubts = summary.doubts();
            (sample.is_some() || doubts.any()).then_some(Cell {
                column: columns.own(summary)? as usize,
                row: rows.own(summary)? as usize,
                value: sample.map_or(f64::NAN, |sample| sample.y),
                interval: sample.and_then(|sample| sample.interval),
                doubts,
            })
        };
        let shading = Shading {
            unit: self.axis(field).unit,
            greatest: (self.chosen.iter().filter_map(cell))
                .map(|cell| cell.value)
                .fold(0.0, f64::max),
            neutral: (["speedup", SIMULATION_ERROR].contains(&field) || self.figure.over.is_some())
                .then_some(1.0),
            centre: self.figure.centre,
        };
        Marks::Heat {
            cells: members.iter().filter_map(cell).collect(),
            shading,
        }
    }

    fn notes(&self, panels: &[Panel], results: &Results) -> Vec<String> {
        let cells = (self.figure.value.as_deref()).map(|field| self.axis(field).label);
        let spread = match (cells, self.figure.centre) {
            (Some(title), Centre::Mean) => format!("{title}: mean, with 95% interval."),
            (Some(title), Centre::Median) => format!("{title}: median, with range of runs."),
            (None, Centre::Median) => "Median, with range of runs.".to_owned(),
            (None, Centre::Mean) => String::new(),
        };
        let is_shaded = panels
            .iter()
            .any(|panel| panel.extrapolated_above.is_some());
        let mut all = Vec::from_iter((!spread.is_empty()).then_some(spread));
        all.extend(notes::doubts(self.figure, &self.chosen));
        all.extend(notes::caveats(
            self.figure,
            &self.chosen,
            results,
            is_shaded,
        ));
        all
    }
}

/// A rule that names a field stands at its mean over the panel's runs.
fn rules(
    rules: &IndexMap<String, Rule>,
    unit: Unit,
    members: &[&Summary],
) -> IndexMap<String, f64> {
    let place = |rule: &Rule| match rule {
        Rule::At(place) => Some(*place),
        Rule::AtField(field) => {
            let rows = members.iter().flat_map(|summary| summary.ok_rows());
            let places: Vec<_> = rows
                .filter_map(|row| units::in_unit(row.get(field)?, unit))
                .collect();
            (!places.is_empty()).then(|| places.iter().sum::<f64>() / places.len() as f64)
        }
    };
    (rules.iter())
        .filter_map(|(label, rule)| Some((label.clone(), place(rule)?)))
        .collect()
}

fn ticks(ticks: Option<&Ticks>, unit: Unit) -> Vec<(f64, Option<String>)> {
    (ticks.iter().flat_map(|ticks| &ticks.0))
        .filter_map(|(at, label)| Some((units::in_unit(at, unit)?, label.clone())))
        .collect()
}
