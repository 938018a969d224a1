//! Sorts a figure's points into panels and series.

use indexmap::IndexMap;

use super::names::SEPARATOR;
use crate::fields::{CONTENDERS, group_by, qualified, varying};
use crate::spec::{Figure, FigureKind, Spec};
use crate::{Fields, Value, units};

const MOST_PANELS: usize = 36;
const MOST_SERIES: usize = 40;
/// Settings whose value makes a label without their name.
const SELF_EXPLAINING: [&str; 8] = [
    "executor",
    "model",
    "workload",
    "mode",
    "part",
    "protocol",
    "policy",
    "controller",
];
/// The settings that tell a figure's panels and series apart.
pub struct Grouping<'a> {
    panel: Vec<&'a str>,
    series: Vec<&'a str>,
    /// The setting that orders a line against a measurement.
    pub along: Option<&'a str>,
}

impl<'a> Grouping<'a> {
    /// A swept setting that the figure doesn't mention splits series, so different points are never averaged.
    pub fn new(figure: &'a Figure, points: &[&'a Fields]) -> Result<Self, String> {
        let names = |levels: &'a crate::spec::Levels| {
            levels.0.iter().map(String::as_str).collect::<Vec<_>>()
        };
        let mut series = figure.series.as_ref().map_or(CONTENDERS.to_vec(), names);
        let mut panel = names(&figure.panel);
        series.retain(|name| !panel.contains(name) && figure.x.as_deref() != Some(name));
        let mut axes: Vec<&str> = figure.x.as_deref().into_iter().collect();
        if figure.kind == FigureKind::Heatmap {
            axes.extend(names(&figure.y));
            series.retain(|name| !axes.contains(name));
        }
        // A line against a measurement, such as throughput, joins points of one swept setting.
        let is_measured = |x: &&str| points.iter().all(|point| point.setting(x).is_none());
        if figure.along.is_some() && !axes.iter().all(is_measured) {
            return Err("`along` is for an `x` that is measured, and this one is a setting".into());
        }
        let along = figure.along.as_deref().or_else(|| {
            axes.first().copied().filter(is_measured)?;
            let swept = varying_within(points, &[&panel[..], &series].concat());
            (swept.iter().find(|&&name| name == "rate").or(swept.last())).copied()
        });
        axes.extend(along);
        loop {
            let used = [&axes[..], &panel, &series].concat();
            let Some(&name) = varying_within(points, &used).first() else {
                break;
            };
            series.push(name);
        }
        // Their colours already mean something else.
        if matches!(figure.kind, FigureKind::Heatmap | FigureKind::Stacked) {
            panel.append(&mut series);
        }
        let count = |names: &[&str]| group_by(points, |point| point.describe(names)).len();
        let (panels, series_count) = match figure.kind {
            FigureKind::Stacked => (count(&panel), figure.y.0.len()),
            _ => (count(&panel) * figure.y.0.len(), count(&series)),
        };
        if panels > MOST_PANELS || series_count > MOST_SERIES {
            return Err(format!(
                "it has more than {MOST_PANELS} panels or columns, or {MOST_SERIES} series or rows; narrow it with `where`"
            ));
        }
        series.retain(|name| points.iter().any(|point| point.setting(name).is_some()));
        Ok(Self {
            panel,
            series,
            along,
        })
    }

    /// The settings that tell series apart.
    pub fn series(&self) -> &[&'a str] {
        &self.series
    }

    pub fn series_label(&self, point: &Fields) -> String {
        self.label(&self.series, point)
    }

    /// The executor or server model whose style a series takes.
    pub fn executor<'p>(&self, point: &'p Fields) -> Option<&'p str> {
        CONTENDERS
            .iter()
            .filter(|name| self.series.contains(name))
            .find_map(|name| point.text(name))
    }

    /// Each panel's title and points. A point that lacks a panel's setting is a baseline, and is in them all.
    pub fn panels(&self, points: &[&Fields]) -> Vec<(String, Vec<usize>)> {
        let known = |point: &Fields| {
            self.panel
                .iter()
                .filter_map(|name| point.setting(name))
                .count()
        };
        let most = points.iter().map(|point| known(point)).max();
        let heads: IndexMap<_, _> = points
            .iter()
            .filter(|point| Some(known(point)) == most)
            .map(|point| (self.label(&self.panel, point), point))
            .collect();
        let belongs = |point: &Fields, head: &Fields| {
            self.panel.iter().all(|name| {
                point
                    .setting(name)
                    .is_none_or(|value| head.setting(name) == Some(value))
            })
        };
        let members = |head: &Fields| {
            (0..points.len())
                .filter(|&index| belongs(points[index], head))
                .collect()
        };
        heads
            .into_iter()
            .map(|(title, head)| (title, members(head)))
            .collect()
    }

    fn label(&self, names: &[&str], point: &Fields) -> String {
        let part = |name: &&str| {
            let bare = qualified(name)
                .filter(|_| point.get(name).is_none())
                .map_or(*name, |(_, bare)| bare);
            Some(match point.setting(name)? {
                Value::Text(text) if SELF_EXPLAINING.contains(name) => text.clone(),
                value => format!("{} = {}", bare.replace('_', " "), units::show(bare, value)),
            })
        };
        Vec::from_iter(names.iter().filter_map(part)).join(SEPARATOR)
    }
}

/// The settings that differ between points which agree in `names`.
fn varying_within<'a>(points: &[&'a Fields], names: &[&str]) -> Vec<&'a str> {
    let together = group_by(points.iter().copied(), |point| point.describe(names));
    together.into_values().flat_map(varying).collect()
}

/// Checks that no figure or table is too large to draw.
pub fn check_figure_sizes(
    spec: &Spec,
    points: &[Fields],
    cores: usize,
) -> crate::error::Result<()> {
    let points = spec.shown_points(points);
    spec.views().try_for_each(|(kind, span, view)| {
        let chosen = (points.iter()).filter(|point| view.filter.accepts(point, cores));
        let grouped = Grouping::new(view, &Vec::from_iter(chosen)).map(drop);
        grouped.map_err(|cause| spec.error(span, format!("{kind} `{}`: {cause}", view.name)))
    })
}
