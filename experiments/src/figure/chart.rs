//! What a figure shows, apart from its size.

use plotters::style::RGBColor;

use super::scale::Axis;
use super::style::Style;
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
        bound: Vec<Sample>,
    },
    Heat {
        cells: Vec<Cell>,
        shading: Shading,
    },
    Spans(Vec<Span>),
}

#[derive(Clone, Debug)]
pub struct Series {
    pub style: Style,
    pub samples: Vec<Sample>,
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
    pub value: f64,
    pub margin: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shading {
    pub unit: Unit,
    pub greatest: f64,
    /// The value that is neither gain nor loss, if there is one.
    pub neutral: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub row: usize,
    pub start: f64,
    pub end: f64,
    pub colour: RGBColor,
    pub label: String,
}

impl Panel {
    fn samples(&self) -> Vec<Sample> {
        let of = |series: &[Series]| {
            series
                .iter()
                .flat_map(|series| series.samples.clone())
                .collect::<Vec<_>>()
        };
        match &self.marks {
            Marks::Lines(series) | Marks::Curves(series) => of(series),
            Marks::Bars { series, bound } => [of(series), bound.clone()].concat(),
            Marks::Heat { .. } | Marks::Spans(_) => Vec::new(),
        }
    }

    pub fn x_values(&self) -> Vec<f64> {
        match &self.marks {
            Marks::Spans(spans) => spans
                .iter()
                .flat_map(|span| [span.start, span.end])
                .collect(),
            _ => self.samples().iter().map(|sample| sample.x).collect(),
        }
    }

    /// The values that the y axis must hold. One wild interval is cut off, lest it flatten every line.
    pub fn y_values(&self) -> Vec<f64> {
        let samples = self.samples();
        let ceiling = 1.15 * samples.iter().map(|sample| sample.y).fold(0.0, f64::max);
        let tops = samples
            .iter()
            .filter_map(|sample| Some(sample.interval?.1.min(ceiling)));
        samples.iter().map(|sample| sample.y).chain(tops).collect()
    }
}
