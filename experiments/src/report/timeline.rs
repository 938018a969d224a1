//! What each worker did in one run, as a trace for Perfetto or as a figure.

use std::path::Path;

use inorder_stm::runtime::Span;
use serde_json::json;

use crate::error::{At, Error, Result};
use crate::row::is_simulated;
use crate::store::write_atomically;
use crate::{Fields, figure};

/// A trace holds the first this many spans, which Perfetto opens with ease.
pub const MOST_SPANS: usize = 500_000;

pub struct TimelineFile<'a>(&'a Path);

impl<'a> TimelineFile<'a> {
    /// Checks that the file is new and can be written.
    pub fn check(path: &'a Path) -> Result<Self> {
        if path.exists() {
            return Err(Error::input(
                path.display(),
                "it already exists; remove it or choose another name",
            ));
        }
        std::fs::File::create_new(path)
            .and_then(|_| std::fs::remove_file(path))
            .at(path)?;
        Ok(Self(path))
    }

    pub fn write(&self, point: &Fields, spans: &[Span]) -> Result<()> {
        if spans.len() >= MOST_SPANS {
            eprintln!(
                "warning: the timeline holds only the first {MOST_SPANS} spans: lower `events` to see a whole run"
            );
        }
        match self.0.extension().and_then(|kind| kind.to_str()) {
            Some("svg" | "pdf" | "png") => {
                figure::save_timeline(spans, is_simulated(point), self.0)
            }
            _ => write_atomically(self.0, trace(point, spans)),
        }
    }
}

/// Chrome's trace event format, whose times are in microseconds.
fn trace(point: &Fields, spans: &[Span]) -> String {
    let title = point.describe(&["workload", "executor", "threads", "mode"]);
    let mut events =
        vec![json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": title}})];
    let workers = spans.iter().map(|span| span.worker + 1).max().unwrap_or(0);
    events.extend((0..workers).map(|worker| {
        json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": worker + 1, "args": {"name": format!("worker {worker}")}})
    }));
    let slices = spans.iter().map(|span| {
        json!({
            "ph": "X",
            "name": figure::activity_name(span.activity),
            "pid": 1,
            "tid": span.worker + 1,
            "ts": span.start_ns as f64 / 1e3,
            "dur": (span.end_ns - span.start_ns) as f64 / 1e3,
            "args": span.event.map_or(json!({}), |event| json!({"event": event})),
        })
    });
    let lines: Vec<_> = events
        .into_iter()
        .chain(slices)
        .map(|event| event.to_string())
        .collect();
    format!(
        "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n",
        lines.join(",\n")
    )
}
