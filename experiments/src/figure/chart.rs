//! What a figure shows, apart from its size.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::scale::Axis;
use super::style::{Colour, Style};
use crate::analyse::summary::Doubts;
use crate::spec::Centre;
use crate::units::Unit;

#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub panels: Vec<Panel>,
    pub legend: Vec<(String, Style)>,
    /// What a reader must know, such as that the figure is simulated.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Panel {
    /// What its marks show.
    pub field: String,
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub marks: Marks,
    /// The x beyond which results are extrapolated.
    pub extrapolated_above: Option<f64>,
}

#[derive(Clone, Debug)]
pub enum Marks {
    /// A marker and an error bar at each sample.
    Lines(Vec<Series>),
    /// Dense samples: a few markers, and a band for the interval.
    Curves(Vec<Series>),
    Bars {
        series: Vec<Series>,
        bound: Series,
    },
    /// Bars that stand on each other, the first lowest.
    Stacked(Vec<Series>),
    Heat {
        cells: Vec<Cell>,
        shading: Shading,
    },
    Spans(Vec<Span>),
}

#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub style: Style,
    pub samples: Vec<Sample>,
    /// The x of each point that is marked. It has no sample if overload leaves it no value.
    pub marked: Vec<(f64, Doubts)>,
}

impl Series {
    pub fn new(name: String, style: Style) -> Self {
        Self {
            name,
            style,
            samples: Vec::new(),
            marked: Vec::new(),
        }
    }

    /// The x of each sample, and of each marked point.
    pub fn places(&self) -> impl Iterator<Item = f64> {
        (self.samples.iter().map(|sample| sample.x)).chain(self.marked.iter().map(|(x, _)| *x))
    }

    pub fn doubts_at(&self, x: f64) -> Doubts {
        let found = self.marked.iter().find(|(at, _)| *at == x);
        found.map_or_else(Doubts::default, |(_, doubts)| *doubts)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub x: f64,
    pub y: f64,
    pub interval: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub column: usize,
    pub row: usize,
    /// Not a number, if overload leaves it none.
    pub value: f64,
    pub interval: Option<(f64, f64)>,
    pub doubts: Doubts,
}

#[derive(Clone, Copy, Debug)]
pub struct Shading {
    pub unit: Unit,
    pub greatest: f64,
    /// The value that is neither gain nor loss, if there is one.
    pub neutral: Option<f64>,
    pub centre: Centre,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub row: usize,
    pub start: f64,
    pub end: f64,
    /// As a share of its row.
    pub height: f64,
    pub colour: Colour,
    pub label: String,
}

/// Each series has its own place in a group, unless no two ever meet.
pub fn bars_a_group(all: &[Series]) -> usize {
    let mut places = HashSet::new();
    let apart = all.iter().all(|series| {
        let own = series.places();
        (HashSet::<u64>::from_iter(own.map(f64::to_bits)).into_iter()).all(|x| places.insert(x))
    });
    if apart { 1 } else { all.len() }
}

/// Each piece of each stack: its layer, the height that it starts at, and its top.
pub fn stacked(layers: &[Series]) -> impl Iterator<Item = (&Series, f64, Sample)> {
    // Negative pieces pile up downwards.
    let mut heights: HashMap<(u64, bool), f64> = HashMap::new();
    let pieces = layers
        .iter()
        .flat_map(|layer| layer.samples.iter().map(move |sample| (layer, sample)));
    pieces.map(move |(layer, sample)| {
        let height = heights
            .entry((sample.x.to_bits(), sample.y < 0.0))
            .or_default();
        let base = std::mem::replace(height, *height + sample.y);
        (
            layer,
            base,
            Sample {
                x: sample.x,
                y: *height,
                interval: None,
            },
        )
    })
}

impl Chart {
    /// The series that the axes' ranges cut off altogether.
    pub fn hidden_series(&self) -> Vec<&str> {
        let mut is_seen: IndexMap<&str, bool> = IndexMap::new();
        for panel in &self.panels {
            let (Marks::Lines(all) | Marks::Curves(all)) = &panel.marks else {
                continue;
            };
            let holds = |axis: &Axis, value| {
                axis.range
                    .is_none_or(|[low, high]| (low..=high).contains(&value))
            };
            for series in all {
                for sample in &series.samples {
                    *is_seen.entry(&series.name).or_default() |=
                        holds(&panel.x, sample.x) && holds(&panel.y, sample.y);
                }
            }
        }
        is_seen
            .into_iter()
            .filter(|(_, is_seen)| !is_seen)
            .map(|(name, _)| name)
            .collect()
    }
}

impl Panel {
    pub fn samples(&self) -> Vec<Sample> {
        let of = |series: &[Series]| {
            series
                .iter()
                .flat_map(|series| series.samples.clone())
                .collect::<Vec<_>>()
        };
        match &self.marks {
            Marks::Lines(series) | Marks::Curves(series) => of(series),
            Marks::Bars { series, bound } => [of(series), bound.samples.clone()].concat(),
            Marks::Stacked(layers) => stacked(layers).map(|(_, _, top)| top).collect(),
            Marks::Heat { .. } | Marks::Spans(_) => Vec::new(),
        }
    }

    /// How many bars stand side by side.
    pub fn bars(&self) -> usize {
        match &self.marks {
            Marks::Bars { series, .. } => bars_a_group(series) * self.x.categories.len(),
            Marks::Stacked(_) => self.x.categories.len(),
            _ => 0,
        }
    }

    pub fn x_values(&self) -> Vec<f64> {
        match &self.marks {
            Marks::Spans(spans) => spans
                .iter()
                .flat_map(|span| [span.start, span.end])
                .collect(),
            Marks::Lines(all) => all.iter().flat_map(Series::places).collect(),
            _ => self.samples().iter().map(|sample| sample.x).collect(),
        }
    }

    /// The values that the y axis must hold. One wild interval is cut off, lest it flatten every line.
    pub fn y_values(&self) -> Vec<f64> {
        const LEEWAY: f64 = 1.15;
        let samples = self.samples();
        let centres = || samples.iter().map(|sample| sample.y);
        let ceiling = centres().fold(0.0, f64::max) * LEEWAY;
        let floor = centres().fold(f64::INFINITY, f64::min) / LEEWAY;
        let ends = samples
            .iter()
            .filter_map(|sample| sample.interval)
            .flat_map(|(low, high)| [low.max(floor), high.min(ceiling)]);
        centres().chain(ends).collect()
    }
}
