use std::num::NonZeroUsize;

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Filter, LegendPlace, Levels, Look, Rule, Ticks};

const FONT_SIZES: std::ops::RangeInclusive<f64> = 4.0..=24.0;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    pub name: String,
    #[serde(default)]
    pub caption: String,
    /// Printed on its face.
    pub note: Option<String>,
    #[serde(default)]
    pub kind: FigureKind,
    pub x: Option<String>,
    /// The setting in whose order a line joins its points, where `x` is a field.
    pub along: Option<String>,
    /// Several fields make a panel each, or the layers of stacked bars.
    pub y: Levels,
    /// What a heat map's cells show.
    pub value: Option<String>,
    /// The settings that tell lines or bars apart.
    pub series: Option<Levels>,
    /// The settings that tell panels apart.
    #[serde(default)]
    pub panel: Levels,
    #[serde(default, rename = "where")]
    pub filter: Filter,
    /// Divides what is drawn by the same field at the point that differs only in these settings.
    pub over: Option<Filter>,
    #[serde(default, rename = "by")]
    pub centre: Centre,
    /// Draws `speedup_bound` beside `speedup`.
    #[serde(default)]
    pub bound: bool,
    pub x_log: Option<bool>,
    pub y_log: Option<bool>,
    pub x_range: Option<[f64; 2]>,
    pub y_range: Option<[f64; 2]>,
    /// Labelled lines across the figure, at these values.
    #[serde(default)]
    pub x_rule: IndexMap<String, Rule>,
    #[serde(default)]
    pub y_rule: IndexMap<String, Rule>,
    /// Others' measurements to draw beside these: by name, the `[x, y]` of each point of a line.
    #[serde(default)]
    pub published: IndexMap<String, Vec<[f64; 2]>>,
    pub x_ticks: Option<Ticks>,
    pub y_ticks: Option<Ticks>,
    pub x_label: Option<String>,
    pub y_label: Option<String>,
    /// Replaces the names of series, panels, categories and axes.
    #[serde(default)]
    pub labels: IndexMap<String, String>,
    /// By a series' name, or a part of it.
    #[serde(default)]
    pub styles: IndexMap<String, Look>,
    #[serde(default)]
    pub legend: LegendPlace,
    /// The series that come first, in the legend and among bars.
    #[serde(default)]
    pub legend_order: Levels,
    /// The path of a font file.
    pub font: Option<String>,
    /// In points, of ticks, legend and notes.
    pub font_size: Option<f64>,
    /// Inches across one column.
    pub width: Option<f64>,
    /// Inches down one panel's plotting area.
    pub height: Option<f64>,
    /// Panels side by side in one column.
    pub columns: Option<NonZeroUsize>,
}

/// What stands for a point's repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Centre {
    /// With its 95% interval.
    #[default]
    Mean,
    /// With the least and greatest run.
    Median,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FigureKind {
    #[default]
    Lines,
    Bars,
    Stacked,
    Distribution,
    Cdf,
    Time,
    Heatmap,
}

impl Figure {
    /// Says what is wrong, of all that can be told without the sweep.
    pub fn check_shape(&self) -> Result<(), String> {
        use FigureKind::{Bars, Cdf, Distribution, Heatmap, Lines, Stacked};
        match (
            matches!(self.kind, Lines | Bars | Stacked | Heatmap),
            &self.x,
        ) {
            (true, None) => return Err("it needs an `x`".into()),
            (false, Some(_)) => {
                return Err("a distribution, cdf or time figure takes no `x`".into());
            }
            _ => {}
        }
        if (self.kind == Heatmap) != self.value.is_some()
            || (self.kind == Heatmap && self.y.0.len() > 1)
        {
            return Err(
                "a heat map takes one `y` and a `value`, and no other figure takes a `value`"
                    .into(),
            );
        }
        if (self.along.is_some() || !self.published.is_empty()) && self.kind != Lines {
            return Err("only lines take an `along` or `published` points".into());
        }
        let mut published = self.published.values().flatten().flatten();
        if published.any(|number| !number.is_finite()) {
            return Err("a `published` point must be two finite numbers".into());
        }
        if self.over.is_some() && (self.bound || self.x.is_none()) {
            return Err(
                "only lines, bars and heat maps take an `over`, and then no `bound`".into(),
            );
        }
        for (axis, range, log) in [
            ("x", self.x_range, self.x_log),
            ("y", self.y_range, self.y_log),
        ] {
            let Some([low, high]) = range else { continue };
            if !(low < high && (high - low).is_finite()) {
                return Err(format!(
                    "`{axis}_range` must be two finite numbers, the lower first"
                ));
            }
            let by_default = matches!((self.kind, axis), (Distribution, _) | (Cdf, "x"));
            if low <= 0.0 && log.unwrap_or(by_default) {
                return Err(format!("`{axis}_range` must start above 0 on a log axis"));
            }
        }
        if self.kind == Stacked
            && (self.y_log == Some(true)
                || self.over.is_some()
                || self.bound
                || self.series.is_some()
                || self.centre != Centre::Mean)
        {
            return Err("stacked bars add up means, so they take no `y_log`, `over`, `bound`, `series` or median".into());
        }
        if self
            .font_size
            .is_some_and(|size| !FONT_SIZES.contains(&size))
        {
            return Err(format!(
                "`font_size` must be from {} to {} points",
                FONT_SIZES.start(),
                FONT_SIZES.end()
            ));
        }
        if self
            .rules()
            .any(|rule| matches!(rule, Rule::At(value) if !value.is_finite()))
        {
            return Err("a rule must be at a finite number".into());
        }
        for (name, inches, least) in [("width", self.width, 1.25), ("height", self.height, 0.5)] {
            if inches.is_some_and(|inches| !(least..=12.0).contains(&inches)) {
                return Err(format!("`{name}` must be from {least} to 12 inches"));
            }
        }
        Ok(())
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.x_rule.values().chain(self.y_rule.values())
    }

    /// The settings and measurements at which rules stand.
    pub fn rule_fields(&self) -> impl Iterator<Item = &str> {
        self.rules().filter_map(|rule| match rule {
            Rule::At(_) => None,
            Rule::AtField(field) => Some(field.as_str()),
        })
    }

    /// The measurements that the marks show.
    pub fn drawn(&self) -> &[String] {
        self.value.as_ref().map_or(&self.y.0, std::slice::from_ref)
    }

    /// The names that must be settings of the sweep.
    pub fn settings(&self) -> impl Iterator<Item = &str> {
        let rows = (self.kind == FigureKind::Heatmap).then_some(&self.y);
        let lists = [self.series.as_ref(), Some(&self.panel), rows]
            .into_iter()
            .flatten();
        let columns = self.x.iter().filter(|_| self.kind != FigureKind::Lines);
        lists
            .flat_map(|levels| &levels.0)
            .chain(columns)
            .chain(&self.along)
            .map(String::as_str)
            .chain(self.filter.names())
    }

    /// The names that may be settings or measurements.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.x
            .iter()
            .chain(&self.y.0)
            .chain(&self.value)
            .map(String::as_str)
    }
}
