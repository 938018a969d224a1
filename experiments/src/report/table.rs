//! A summary as a table for people: in the terminal, on the page and in LaTeX.

use crate::Status;
use crate::analyse::summary::Summary;
use crate::fields::varying;
use crate::figure::latex_text;
use crate::measures::{Measures, without_unit};
use crate::row::{SIMULATION_ERROR, is_simulated, untimed_method};
use crate::units::{self, WriteUnit};

pub struct SummaryTable {
    pub header: Vec<String>,
    pub lines: Vec<Vec<String>>,
    /// This many columns say what ran, and the rest hold numbers.
    pub settings: usize,
}

/// A column of measurements.
#[derive(Clone, Copy, PartialEq)]
pub enum Column<'a> {
    Mean(&'a str),
    WithInterval(&'a str),
    Median(&'a str),
}

impl<'a> Column<'a> {
    fn field(self) -> &'a str {
        let (Self::Mean(field) | Self::WithInterval(field) | Self::Median(field)) = self;
        field
    }

    fn heading(self) -> String {
        match self {
            Self::Median(_) => "median".to_owned(),
            _ => without_unit(self.field()).to_owned(),
        }
    }

    fn cell(self, summary: &Summary, measures: &Measures) -> Option<String> {
        let estimate = summary.estimate(self.field())?;
        let unit = measures.unit(
            self.field(),
            summary.rows.iter().find_map(|row| row.get(self.field())),
        );
        let write = |value: f64| {
            if self.field().starts_with("speedup") || self.field() == SIMULATION_ERROR {
                format!("{value:.2}")
            } else {
                unit.brief(value)
            }
        };
        Some(match (self, estimate.margin) {
            (Self::Median(_), _) => write(estimate.median),
            (Self::WithInterval(_), Some(margin)) if margin > 0.0 => {
                units::with_margin(unit, estimate.mean, margin)
            }
            _ => write(estimate.mean),
        })
    }
}

impl SummaryTable {
    /// A line for each point: the settings that vary, and those of `columns` that any point has.
    pub fn new(summaries: &[Summary], columns: &[Column], measures: &Measures) -> Self {
        let mut settings = varying(summaries.iter().map(|summary| summary.point));
        if !settings.contains(&"executor")
            && summaries
                .iter()
                .any(|summary| summary.point.get("executor").is_some())
        {
            settings.insert(0, "executor");
        }
        let has_values = |column: &&Column| {
            summaries
                .iter()
                .any(|summary| summary.estimate(column.field()).is_some())
        };
        let error = Column::Mean(SIMULATION_ERROR);
        let has_error = columns.iter().any(|it| it.field() == SIMULATION_ERROR);
        let columns: Vec<_> = (columns.iter().chain((!has_error).then_some(&error)))
            .filter(has_values)
            .filter(|column| !settings.contains(&column.field()))
            .collect();
        let has_notes = summaries.iter().any(|summary| !note(summary).is_empty());
        let line = |summary: &Summary| {
            let settings = settings
                .iter()
                .map(|name| summary.point.get(name).map(ToString::to_string));
            let cells = columns.iter().map(|column| column.cell(summary, measures));
            let note = has_notes.then(|| note(summary));
            settings
                .chain(cells)
                .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
                .chain(note)
                .collect()
        };
        let headings = columns
            .iter()
            .map(|column| column.heading())
            .chain(has_notes.then(|| "note".to_owned()));
        Self {
            header: settings
                .iter()
                .map(ToString::to_string)
                .chain(headings)
                .collect(),
            lines: summaries.iter().map(line).collect(),
            settings: settings.len(),
        }
    }

    pub fn text(&self) -> String {
        let all = || [&self.header].into_iter().chain(&self.lines);
        let width = |column: usize| {
            all()
                .map(|line| line[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.header.len()).map(width).collect();
        let padded =
            |(column, (cell, &width)): (usize, (&String, &usize))| match column < self.settings {
                true => format!("{cell:width$}"),
                false => format!("{cell:>width$}"),
            };
        let line = |line: &Vec<String>| {
            line.iter()
                .zip(&widths)
                .enumerate()
                .map(padded)
                .collect::<Vec<_>>()
                .join("  ")
        };
        all()
            .map(|cells| line(cells).trim_end().to_owned() + "\n")
            .collect()
    }

    /// A `tabular` for the booktabs package.
    pub fn latex(&self) -> String {
        let line = |cells: &Vec<String>| {
            cells
                .iter()
                .map(|cell| latex_text(cell))
                .collect::<Vec<_>>()
                .join(" & ")
                + " \\\\\n"
        };
        format!(
            "\\begin{{tabular}}{{{}{}}}\n\\toprule\n{}\\midrule\n{}\\bottomrule\n\\end{{tabular}}\n",
            "l".repeat(self.settings),
            "r".repeat(self.header.len() - self.settings),
            line(&self.header),
            self.lines.iter().map(line).collect::<String>(),
        )
    }
}

fn note(summary: &Summary) -> String {
    let notes = [
        match summary.status() {
            Some(Status::Ok) => None,
            other => Some(other.map_or("missing", Status::name)),
        },
        is_simulated(summary.point).then_some("simulated"),
        untimed_method(summary.point),
        summary.is_off().then_some("over 25% off"),
        summary.is_extrapolated().then_some("extrapolated"),
        summary.is_overloaded().then_some("overloaded"),
        (summary.precise == Some(false)).then_some("imprecise"),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
