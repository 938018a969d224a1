//! The key above a figure's panels.

use super::canvas::{Align, Canvas, Frame, INK, shrunk, text_width};
use super::chart::{Chart, Marks};
use super::style::BOUND;

const SIZE: f64 = 6.5;
const LINE: f64 = 9.0;
const SWATCH: f64 = 17.0;

pub struct Legend {
    rows: usize,
    column_widths: Vec<f64>,
}

impl Legend {
    /// The fewest rows that fit.
    pub fn fit(chart: &Chart, width: f64) -> Self {
        let entries: Vec<_> = chart
            .legend
            .iter()
            .map(|(label, _)| SWATCH + 9.0 + text_width(label, SIZE))
            .collect();
        let with_rows = |rows| Self {
            rows,
            column_widths: entries
                .chunks(rows)
                .map(|column| column.iter().copied().fold(0.0, f64::max))
                .collect(),
        };
        (1..=entries.len())
            .map(with_rows)
            .find(|legend| {
                legend.column_widths.len() == 1
                    || legend.column_widths.iter().sum::<f64>() <= width + 4.0
            })
            .unwrap_or(Self {
                rows: 0,
                column_widths: Vec::new(),
            })
    }

    pub fn height(&self) -> f64 {
        self.rows as f64 * LINE
    }

    pub fn draw(&self, canvas: &Canvas, chart: &Chart, width: f64) {
        let mut left = ((width + 6.0 - self.column_widths.iter().sum::<f64>()) / 2.0).max(1.0);
        let has_lines = chart
            .panels
            .iter()
            .any(|panel| matches!(panel.marks, Marks::Lines(_) | Marks::Curves(_)));
        for (entries, column_width) in chart
            .legend
            .chunks(self.rows.max(1))
            .zip(&self.column_widths)
        {
            for (row, (label, style)) in entries.iter().enumerate() {
                let y = (row as f64 + 0.6) * LINE;
                if has_lines || *style == BOUND {
                    canvas.stroke(&[(left, y), (left + SWATCH, y)], *style);
                    canvas.marker((left + SWATCH / 2.0, y), *style);
                } else {
                    canvas.marker((left + 4.0, y), *style);
                    canvas.fill(
                        Frame {
                            left: left + 9.0,
                            top: y - 2.6,
                            right: left + SWATCH,
                            bottom: y + 2.6,
                        },
                        style.colour,
                    );
                }
                let size = shrunk(label, SIZE, width - left - SWATCH - 3.0);
                canvas.text(label, (left + SWATCH + 3.0, y), size, Align::Left, INK);
            }
            left += column_width;
        }
    }
}
