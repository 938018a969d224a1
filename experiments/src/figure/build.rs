//! From a figure's description and the results to a chart.

use indexmap::{IndexMap, IndexSet};

use super::chart::{Cell, Chart, Marks, Panel, Sample, Series, Shading};
use super::grouping::Grouping;
use super::samples;
use super::scale::Axis;
use super::style::{self, BOUND, Style};
use crate::analyse::summary::Summary;
use crate::measures::Measures;
use crate::row::is_simulated;
use crate::spec::{Centre, Figure, FigureKind};
use crate::units::{self, Unit};

pub fn chart(
    figure: &Figure,
    summaries: &[Summary],
    measures: &Measures,
    cores: usize,
) -> Result<Chart, String> {
    let accepted =
        || (summaries.iter()).filter(|summary| figure.filter.accepts(summary.point, cores));
    let chosen: Vec<_> = accepted()
        .filter(|summary| !summary.is_unsupported())
        .collect();
    let points: Vec<_> = chosen.iter().map(|summary| summary.point).collect();
    let grouping = Grouping::new(figure, &points)?;
    // Series keep the file's order, also where one cannot run at the first points.
    let mut executors: IndexMap<_, _> = accepted()
        .map(|summary| {
            (
                grouping.series_label(summary.point),
                grouping.executor(summary.point),
            )
        })
        .collect();
    let present: IndexSet<_> = points
        .iter()
        .map(|point| grouping.series_label(point))
        .collect();
    executors.retain(|label, _| present.contains(label));
    let styles = style::assign(&executors.values().copied().collect::<Vec<_>>());
    let builder = Builder {
        figure,
        styles: executors.into_keys().zip(styles).collect(),
        grouping,
        chosen,
        measures,
        cores,
    };

    let mut chart = Chart::default();
    for y in &figure.y.0 {
        for (title, members) in builder.grouping.panels(&points) {
            let members: Vec<_> = members
                .into_iter()
                .map(|index| builder.chosen[index])
                .collect();
            chart.panels.push(builder.panel(&title, y, &members));
        }
    }
    chart.notes = builder.notes(&chart.panels);
    let named = builder.styles.iter().filter(|(label, _)| !label.is_empty());
    chart.legend = named
        .map(|(label, style)| (builder.grouping.rename(label), *style))
        .collect();
    if figure.bound {
        chart.legend.push((builder.grouping.rename("bound"), BOUND));
    }
    Ok(chart)
}

struct Builder<'a> {
    figure: &'a Figure,
    grouping: Grouping<'a>,
    styles: IndexMap<String, Style>,
    chosen: Vec<&'a Summary<'a>>,
    measures: &'a Measures,
    cores: usize,
}

impl Builder<'_> {
    fn panel(&self, title: &str, field: &str, members: &[&Summary]) -> Panel {
        let figure = self.figure;
        let x_field = figure.x.as_deref().unwrap_or_default();
        let (mut x, mut y) = (self.axis(x_field), self.axis(field));
        let is_named = |summary: &&Summary| {
            summary
                .point
                .get(x_field)
                .is_some_and(|value| matches!(value, crate::Value::Text(_) | crate::Value::Bool(_)))
        };
        if matches!(figure.kind, FigureKind::Bars | FigureKind::Heatmap)
            || self.chosen.iter().any(is_named)
        {
            x.categories = self
                .categories(x_field)
                .iter()
                .map(|name| self.grouping.rename(name))
                .collect();
        }
        let means = |summary: &Summary, field: &str| -> Vec<Sample> {
            self.places(summary, &x)
                .into_iter()
                .filter_map(|x| Some(Sample::new(x, summary.estimate(field)?, figure.centre)))
                .collect()
        };
        let bound = || {
            let mut all: Vec<_> = members
                .iter()
                .flat_map(|summary| means(summary, "speedup_bound"))
                .collect();
            all.sort_by(|a, b| a.x.total_cmp(&b.x).then(b.y.total_cmp(&a.y)));
            all.dedup_by_key(|sample| sample.x);
            all.retain(|_| figure.bound && field == "speedup");
            all.into_iter()
                .map(|sample| Sample {
                    interval: None,
                    ..sample
                })
                .collect()
        };
        let marks = match figure.kind {
            FigureKind::Lines => {
                let mut series = self.series(members, |summary| means(summary, field));
                series.insert(
                    0,
                    Series {
                        style: BOUND,
                        samples: bound(),
                    },
                );
                Marks::Lines(series)
            }
            FigureKind::Bars => Marks::Bars {
                series: self.series(members, |summary| means(summary, field)),
                bound: bound(),
            },
            FigureKind::Time => {
                x = Axis {
                    label: self.grouping.rename("Time (s)"),
                    ..Axis::default()
                };
                Marks::Curves(self.series(members, |summary| {
                    samples::over_time(summary, field, figure.centre)
                }))
            }
            FigureKind::Distribution => {
                let label = self.grouping.rename("Share at or above");
                (x, y) = (
                    Axis { log: true, ..y },
                    Axis {
                        label,
                        unit: Unit::Share,
                        log: true,
                        ..Axis::default()
                    },
                );
                Marks::Curves(self.series(members, |summary| samples::distribution(summary, field)))
            }
            FigureKind::Heatmap => {
                y.categories = self
                    .categories(field)
                    .iter()
                    .map(|name| self.grouping.rename(name))
                    .collect();
                self.heat(members, x_field, field)
            }
        };
        let told = |axis: Axis,
                    label: &Option<String>,
                    log: Option<bool>,
                    range,
                    rules: &IndexMap<_, _>| Axis {
            rules: rules.clone(),
            label: label.clone().unwrap_or(axis.label.clone()),
            log: log.unwrap_or(axis.log),
            range,
            ..axis
        };
        let shaded = x_field == "threads"
            && x.categories.is_empty()
            && members.iter().any(|summary| summary.is_extrapolated());
        Panel {
            title: self.grouping.rename(title),
            x: told(
                x,
                &figure.x_label,
                figure.x_log,
                figure.x_range,
                &figure.x_rule,
            ),
            y: told(
                y,
                &figure.y_label,
                figure.y_log,
                figure.y_range,
                &figure.y_rule,
            ),
            marks,
            extrapolated_above: shaded.then_some(self.cores as f64),
        }
    }

    fn axis(&self, field: &str) -> Axis {
        if self.figure.over.is_some() && self.figure.drawn().iter().any(|drawn| drawn == field) {
            let name = self.measures.get(field).title;
            return Axis {
                label: self.grouping.rename(&format!(
                    "{} ratio",
                    name.split(" (").next().unwrap_or(&name)
                )),
                swept: self.figure.kind == FigureKind::Lines,
                ..Axis::default()
            };
        }
        let setting = self
            .chosen
            .iter()
            .find_map(|summary| summary.point.get(field));
        let sample = setting.or_else(|| {
            self.chosen
                .iter()
                .flat_map(|summary| &summary.rows)
                .find_map(|row| row.get(field))
        });
        let label = self.grouping.rename(&self.measures.get(field).title);
        Axis {
            label,
            unit: self.measures.unit(field, sample),
            swept: setting.is_some(),
            ..Axis::default()
        }
    }

    fn categories(&self, field: &str) -> IndexSet<String> {
        self.chosen
            .iter()
            .filter_map(|summary| Some(units::show(field, summary.point.get(field)?)))
            .collect()
    }

    fn category(&self, summary: &Summary, field: &str) -> Option<usize> {
        self.categories(field)
            .get_index_of(&units::show(field, summary.point.get(field)?))
    }

    /// Where a point lies along x. One that the setting doesn't apply to lies all along it.
    fn places(&self, summary: &Summary, axis: &Axis) -> Vec<f64> {
        let field = self.figure.x.as_deref().unwrap_or_default();
        let place = |summary: &Summary| match axis.categories.is_empty() {
            true => summary
                .point
                .number(field)
                .or_else(|| Some(summary.estimate(field)?.mean)),
            false => self.category(summary, field).map(|index| index as f64),
        };
        match place(summary) {
            None if axis.swept => self
                .chosen
                .iter()
                .filter_map(|other| place(other))
                .collect(),
            found => found.into_iter().collect(),
        }
    }

    fn series(
        &self,
        members: &[&Summary],
        samples_of: impl Fn(&Summary) -> Vec<Sample>,
    ) -> Vec<Series> {
        let mut all: Vec<_> = self
            .styles
            .values()
            .map(|&style| Series {
                style,
                samples: Vec::new(),
            })
            .collect();
        for summary in members {
            let index = self
                .styles
                .get_index_of(&self.grouping.series_label(summary.point));
            all[index.expect("every chosen point has a style")]
                .samples
                .extend(samples_of(summary));
        }
        for series in &mut all {
            series.samples.sort_by(|a, b| a.x.total_cmp(&b.x));
            series.samples.dedup();
        }
        all
    }

    fn heat(&self, members: &[&Summary], x: &str, y: &str) -> Marks {
        let field = self.figure.value.as_deref().unwrap_or_default();
        let cell = |summary: &&Summary| {
            let Sample {
                y: value, interval, ..
            } = Sample::new(0.0, summary.estimate(field)?, self.figure.centre);
            Some(Cell {
                column: self.category(summary, x)?,
                row: self.category(summary, y)?,
                value,
                interval,
            })
        };
        let greatest = self
            .chosen
            .iter()
            .filter_map(cell)
            .map(|cell| cell.value)
            .fold(0.0, f64::max);
        let shading = Shading {
            unit: self.axis(field).unit,
            greatest,
            neutral: (field == "speedup" || self.figure.over.is_some()).then_some(1.0),
            centre: self.figure.centre,
        };
        Marks::Heat {
            cells: members.iter().filter_map(cell).collect(),
            shading,
        }
    }

    fn notes(&self, panels: &[Panel]) -> Vec<String> {
        let count = |test: &dyn Fn(&Summary) -> bool| {
            self.chosen.iter().filter(|summary| test(summary)).count()
        };
        let simulated = count(&|summary| is_simulated(summary.point));
        let crowded = |summary: &Summary| {
            !is_simulated(summary.point)
                && summary.point.number("threads") > Some(self.cores as f64)
        };
        let failed: usize = self
            .chosen
            .iter()
            .map(|summary| summary.failures().count())
            .sum();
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
        let cores = self.cores;
        [
            (!spread.is_empty(), spread),
            (self.chosen.is_empty(), "No point can run.".to_owned()),
            (
                simulated > 0,
                if simulated == self.chosen.len() {
                    "Simulated."
                } else {
                    "Partly simulated."
                }
                .to_owned(),
            ),
            (
                count(&|summary| summary.is_extrapolated()) > 0,
                format!(
                    "Extrapolated beyond {cores} workers{}.",
                    if is_shaded { " (shaded)" } else { "" }
                ),
            ),
            (count(&crowded) > 0, format!("Measured on {cores} cores.")),
            (failed > 0, format!("Failed runs left out: {failed}.")),
            (
                count(&|summary| summary.rows.is_empty()) > 0,
                "Some points have not run.".to_owned(),
            ),
        ]
        .into_iter()
        .filter_map(|(applies, note)| applies.then_some(note))
        .collect()
    }
}
