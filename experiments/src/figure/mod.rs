//! Figures at a paper's column widths, as SVG, PDF and PNG.

mod build;
mod canvas;
mod chart;
mod export;
mod grouping;
mod layout;
mod marks;
mod samples;
mod scale;
mod style;
mod timeline;

use std::path::Path;

pub use grouping::Grouping;
pub use timeline::save_timeline;

use crate::error::{Error, Result};
use crate::results::Results;
use crate::spec::Figure;

const COLUMN_INCHES: f64 = 3.33;
const GUTTER_INCHES: f64 = 0.34;
const POINTS_PER_INCH: f64 = 72.0;
pub const WIDE_SUFFIX: &str = "-wide";

/// One figure as SVG, one column wide and two.
pub struct Drawing {
    pub column: String,
    pub wide: String,
    pub panels: usize,
}

impl Drawing {
    pub fn new(figure: &Figure, results: &Results) -> Result<Self> {
        let chart = build::chart(figure, &results.summaries(), results.cores());
        let mut chart =
            chart.map_err(|cause| Error::input(format!("figure `{}`", figure.name), cause))?;
        if results.manifest.provenance.build.debug {
            chart.notes.push("Debug build.".to_owned());
        }
        if results.manifest.quick {
            chart.notes.push("Quick run.".to_owned());
        }
        Ok(Self::of_chart(&chart, figure.width, figure.height))
    }

    fn of_chart(chart: &chart::Chart, width: Option<f64>, height: Option<f64>) -> Self {
        let column = width.unwrap_or(COLUMN_INCHES);
        let draw = |inches: f64| {
            layout::draw(
                chart,
                inches * POINTS_PER_INCH,
                height.map(|inches| inches * POINTS_PER_INCH),
            )
        };
        Self {
            column: draw(column),
            wide: draw(2.0 * column + GUTTER_INCHES),
            panels: chart.panels.len(),
        }
    }

    pub fn save(&self, folder: &Path, name: &str) -> Result<()> {
        let paths = |suffix: &str| {
            ["svg", "pdf", "png"].map(|kind| folder.join(format!("{name}{suffix}.{kind}")))
        };
        export::save(&self.column, &paths(""))?;
        export::save(&self.wide, &paths(WIDE_SUFFIX))
    }
}
