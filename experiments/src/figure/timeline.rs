//! The start of a run as a figure, with a row for each worker.

use std::path::Path;

use inorder_stm::runtime::{self, Activity};

use super::chart::{Chart, Marks, Panel, Span};
use super::layout::Shape;
use super::scale::Axis;
use super::style::{BLUE, Colour, GREEN, RED, SKY, Style};
use super::{COLUMN_INCHES, Drawing, POINTS_PER_INCH, export};
use crate::error::Result;
use crate::units::Unit;

/// More would be too narrow to read.
const SPANS_A_WORKER: usize = 60;
const MOST_WORKERS: usize = 32;
const POINTS_A_WORKER: f64 = 20.0;
/// Each activity's colour and share of a row. Later ones are drawn on top, and those that enclose them are taller.
const LOOKS: [(Activity, Colour, f64); 5] = [
    (Activity::Wait, Colour(0xdd, 0xdd, 0xdd), 0.5),
    (Activity::Commit, GREEN, 0.88),
    (Activity::Abort, RED, 0.72),
    (Activity::Run, BLUE, 0.5),
    (Activity::Speculate, SKY, 0.5),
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
    for (activity, colour, height) in LOOKS {
        let drawn = bars.len();
        let is_execution = matches!(activity, Activity::Run | Activity::Speculate);
        bars.extend(
            (shown.clone().filter(|span| span.activity == activity)).map(|span| Span {
                row: workers - 1 - span.worker,
                start: span.start_ns as f64,
                end: span.end_ns as f64,
                height,
                colour,
                label: (span.event.filter(|_| is_execution))
                    .map_or(String::new(), |event| event.to_string()),
            }),
        );
        if bars.len() > drawn {
            let style = Style::area(colour);
            chart
                .legend
                .push((activity_name(activity).to_owned(), style));
        }
    }
    chart
        .notes
        .push("Numbers are the first event of each span.".to_owned());
    chart
        .notes
        .extend(simulated.then(|| "Simulated.".to_owned()));
    chart.panels.push(Panel {
        field: String::new(),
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
        ..Shape::default()
    };
    let drawing = Drawing {
        chart,
        shape,
        ..Drawing::default()
    };
    export::save(&drawing.wide().text, None, &[path.to_owned()])
}

pub fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::Run => "run",
        Activity::Speculate => "speculate",
        Activity::Wait => "wait",
        Activity::Abort => "abort",
        Activity::Commit => "commit",
        _ => "other",
    }
}
