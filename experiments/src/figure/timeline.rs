//! The start of a run as a figure, with a row for each worker.

use std::path::Path;

use inorder_stm::runtime::{self, Activity};
use plotters::style::RGBColor;

use super::chart::{Chart, Marks, Panel, Span};
use super::layout::Shape;
use super::scale::Axis;
use super::style::{BLUE, GREEN, Marker, SKY, Style};
use super::{COLUMN_INCHES, Drawing, POINTS_PER_INCH, export};
use crate::error::Result;
use crate::units::Unit;

/// More would be too narrow to read.
const SPANS_A_WORKER: usize = 60;
const MOST_WORKERS: usize = 32;
const POINTS_A_WORKER: f64 = 17.0;
/// Later ones are drawn on top. They differ in lightness, for grey.
const COLOURS: [(Activity, RGBColor); 5] = [
    (Activity::Run, BLUE),
    (Activity::Speculate, SKY),
    (Activity::Wait, RGBColor(0xdd, 0xdd, 0xdd)),
    (Activity::Commit, GREEN),
    (Activity::Abort, RGBColor(0x7a, 0x16, 0x00)),
];

pub fn save_timeline(spans: &[runtime::Span], simulated: bool, path: &Path) -> Result<()> {
    let workers = spans
        .iter()
        .map(|span| span.worker + 1)
        .max()
        .unwrap_or(1)
        .min(MOST_WORKERS);
    let shown = spans
        .iter()
        .filter(|span| span.worker < workers)
        .take(workers * SPANS_A_WORKER);
    let mut chart = Chart::default();
    let mut bars = Vec::new();
    for span in shown {
        let Some(&(_, colour)) = COLOURS
            .iter()
            .find(|(activity, _)| *activity == span.activity)
        else {
            continue;
        };
        let label = span
            .event
            .map(|event| event.to_string())
            .unwrap_or_default();
        bars.push(Span {
            row: workers - 1 - span.worker,
            start: span.start_ns as f64,
            end: span.end_ns as f64,
            colour,
            label,
        });
    }
    for (activity, colour) in COLOURS
        .into_iter()
        .filter(|(_, colour)| bars.iter().any(|bar| bar.colour == *colour))
    {
        chart.legend.push((
            crate::timeline::name(activity).to_owned(),
            Style {
                colour,
                marker: Marker::None,
                filled: true,
                dash: &[],
            },
        ));
    }
    chart
        .notes
        .push("Numbers are the first event of each span.".to_owned());
    chart
        .notes
        .extend(simulated.then(|| "Simulated.".to_owned()));
    chart.panels.push(Panel {
        title: String::new(),
        x: Axis {
            label: "Time".to_owned(),
            unit: Unit::Nanoseconds,
            ..Axis::default()
        },
        y: Axis {
            categories: (0..workers)
                .rev()
                .map(|worker| format!("worker {worker}"))
                .collect(),
            ..Axis::default()
        },
        marks: Marks::Spans(bars),
        extrapolated_above: None,
    });
    let shape = Shape {
        width: COLUMN_INCHES * POINTS_PER_INCH,
        height: Some(workers as f64 * POINTS_A_WORKER),
        columns: None,
    };
    export::save(&Drawing { chart, shape }.wide(), &[path.to_owned()])
}
