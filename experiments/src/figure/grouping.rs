//! Sorts a figure's points into panels and series.

use indexmap::{IndexMap, IndexSet};

use super::names::SEPARATOR;
use crate::fields::{CONTENDERS, qualified, varying};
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
        if axes
            .first()
            .is_some_and(|x| points.iter().all(|point| point.setting(x).is_none()))
        {
            let swept = varying(points.iter().copied());
            axes.extend(
                swept
                    .into_iter()
                    .rfind(|name| !series.contains(name) && !panel.contains(name)),
            );
        }
        loop {
            let used = [&axes[..], &panel, &series].concat();
            let mut together: IndexMap<String, Vec<&Fields>> = IndexMap::new();
            for &point in points {
                together
                    .entry(point.describe(&used))
                    .or_default()
                    .push(point);
            }
            let Some(name) = together
                .into_values()
                .find_map(|points| varying(points).first().copied())
            else {
                break;
            };
            series.push(name);
        }
        // Their colours already mean something else.
        if matches!(figure.kind, FigureKind::Heatmap | FigureKind::Stacked) {
            panel.append(&mut series);
        }
        let count = |names: &[&str]| {
            points
                .iter()
                .map(|point| point.describe(names))
                .collect::<IndexSet<_>>()
                .len()
        };
        let (panels, series_count) = match figure.kind {
            FigureKind::Stacked => (count(&panel), figure.y.0.len()),
            _ => (count(&panel) * figure.y.0.len(), count(&series)),
        };
        if panels > MOST_PANELS || series_count > MOST_SERIES {
            return Err(format!(
                "it has more than {MOST_PANELS} panels or {MOST_SERIES} series; narrow it with `where`"
            ));
        }
        Ok(Self { panel, series })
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
                .filter(|name| point.setting(name).is_some())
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
        names
            .iter()
            .filter_map(part)
            .collect::<Vec<_>>()
            .join(SEPARATOR)
    }
}

/// Checks that no figure has too many panels or series to draw.
pub fn check_figure_sizes(
    spec: &Spec,
    points: &[Fields],
    cores: usize,
) -> crate::error::Result<()> {
    spec.file.figures.iter().try_for_each(|spanned| {
        let figure = spanned.get_ref();
        let chosen: Vec<_> = (points.iter())
            .filter(|point| figure.filter.accepts(point, cores))
            .collect();
        let grouped = Grouping::new(figure, &chosen).map(drop);
        grouped.map_err(|cause| {
            spec.error(spanned.span(), format!("figure `{}`: {cause}", figure.name))
        })
    })
}
