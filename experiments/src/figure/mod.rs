//! Figures at a paper's column widths, as SVG, PDF and PNG.

mod build;
mod canvas;
mod chart;
mod export;
mod grouping;
mod layout;
mod legend;
mod marks;
mod samples;
mod scale;
mod style;
mod timeline;

use std::path::Path;

pub use grouping::Grouping;
pub use timeline::save_timeline;

use crate::analyse::summary::summarise;
use crate::error::{Error, Result};
use crate::results::Results;
use crate::spec::Figure;

const COLUMN_INCHES: f64 = 3.33;
const GUTTER_INCHES: f64 = 0.34;
const POINTS_PER_INCH: f64 = 72.0;
pub const WIDE_SUFFIX: &str = "-wide";

/// One figure, ready to lay out one column wide or two.
pub struct Drawing {
    chart: chart::Chart,
    /// For one column.
    shape: layout::Shape,
}

impl Drawing {
    pub fn new(figure: &Figure, results: &Results) -> Result<Self> {
        let (summaries, cores) = (results.summaries(), results.cores());
        let ratios =
            (figure.over.as_ref()).map(|over| samples::ratios(&summaries, figure, over, cores));
        let summaries = ratios
            .as_ref()
            .map_or(summaries, |rows| summarise(&[], rows));
        let mut chart = build::chart(figure, &summaries, &results.manifest.measures, cores)
            .map_err(|cause| Error::input(format!("figure `{}`", figure.name), cause))?;
        if results.manifest.provenance.build.debug {
            chart.notes.push("Debug build.".to_owned());
        }
        if results.manifest.quick {
            chart.notes.push("Quick run.".to_owned());
        }
        let shape = layout::Shape {
            width: figure.width.unwrap_or(COLUMN_INCHES) * POINTS_PER_INCH,
            height: figure.height.map(|inches| inches * POINTS_PER_INCH),
            columns: figure.columns.map(usize::from),
        };
        Ok(Self { chart, shape })
    }

    /// As SVG, one column wide.
    pub fn column(&self) -> String {
        layout::draw(&self.chart, self.shape)
    }

    fn wide(&self) -> String {
        let shape = layout::Shape {
            width: 2.0 * self.shape.width + GUTTER_INCHES * POINTS_PER_INCH,
            columns: self.shape.columns.map(|columns| columns.saturating_mul(2)),
            ..self.shape
        };
        layout::draw(&self.chart, shape)
    }

    pub fn save(&self, folder: &Path, name: &str) -> Result<()> {
        let save = |svg: String, suffix: &str| {
            export::save(
                &svg,
                &["svg", "pdf", "png"].map(|kind| folder.join(format!("{name}{suffix}.{kind}"))),
            )
        };
        let (column, wide) = rayon::join(
            || save(self.column(), ""),
            || save(self.wide(), WIDE_SUFFIX),
        );
        column.and(wide)
    }
}
