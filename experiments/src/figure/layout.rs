//! Places legend, panels, axes and notes on a page of a given width.

use plotters::style::RGBColor;

use super::canvas::{self, Align, Canvas, Frame, INK, MUTED, shrunk, text_width, wrap};
use super::chart::{Chart, Marks, Panel};
use super::legend::Legend;
use super::marks::{BAR_MARKER_STRIP, Plot};
use super::scale::Scale;

const LABEL: f64 = 7.5;
const TICK: f64 = 6.5;
const NOTE: f64 = 6.0;
const LINE: f64 = 9.0;
const NARROWEST_BAR: f64 = 5.0;
const NARROWEST_PANEL: f64 = 112.0;
const GRID: RGBColor = RGBColor(0xe4, 0xe4, 0xe4);
const SHADE: RGBColor = RGBColor(0xf3, 0xf3, 0xf3);

/// The size asked of a figure, in points.
#[derive(Clone, Copy)]
pub struct Shape {
    pub width: f64,
    /// Of one panel's plotting area.
    pub height: Option<f64>,
    pub columns: Option<usize>,
}

/// Draws `chart` as SVG.
pub fn draw(
    chart: &Chart,
    Shape {
        width,
        height,
        columns,
    }: Shape,
) -> String {
    let count = chart.panels.len().max(1);
    let narrowest = (chart.panels.iter())
        .map(|panel| 25.0 + panel.bars() as f64 * NARROWEST_BAR)
        .fold(NARROWEST_PANEL, f64::max);
    let mut rows = count.div_ceil(columns.unwrap_or((width / narrowest) as usize).max(1));
    if count == 3 && rows == 2 && columns.is_none() {
        rows = 3;
    }
    let columns = count.div_ceil(rows);
    let cell_width = width / columns as f64;
    let height =
        height.unwrap_or((0.47 * cell_width).clamp(72.0, if rows > 1 { 84.0 } else { 140.0 }));

    let legend = Legend::fit(chart, width);
    let mut top = legend.height() + 2.0;
    let mut placed: Vec<_> = (chart.panels.iter().enumerate())
        .map(|(index, panel)| {
            let repeats_axis = index % columns > 0 && chart.panels[index - 1].y == panel.y;
            let beneath = chart.panels.get(index + columns);
            Placed {
                labels_y: !repeats_axis,
                titles_x: !panel.x.label.is_empty()
                    && beneath.is_none_or(|beneath| beneath.x != panel.x),
                ..Placed::fit(chart, panel, cell_width, height)
            }
        })
        .collect();
    // Margins are shared down a column so that frames line up, and all frames get one width.
    let margins: Vec<f64> = (0..columns)
        .map(|column| {
            placed
                .iter()
                .skip(column)
                .step_by(columns)
                .map(Placed::left_margin)
                .fold(0.0, f64::max)
        })
        .collect();
    let frame_width = ((width - margins.iter().sum::<f64>()) / columns as f64 - 7.0).max(10.0);
    for row in placed.chunks_mut(columns) {
        top += if row.iter().any(|placed| !placed.panel.title.is_empty()) {
            LINE + 3.0
        } else {
            4.0
        };
        let mut left = 0.0;
        for (placed, margin) in row.iter_mut().zip(&margins) {
            placed.label_x = left + 5.0;
            placed.frame = Frame {
                left: left + margin,
                top,
                right: left + margin + frame_width,
                bottom: top + height,
            };
            left = placed.frame.right + 7.0;
        }
        top += height + row.iter().map(Placed::bottom_margin).fold(0.0, f64::max);
    }
    let notes = wrap(&chart.notes.join(" "), NOTE, width - 4.0, &[' ']);
    canvas::svg(width, top + notes.len() as f64 * 7.5 + 1.0, |canvas| {
        legend.draw(canvas, chart, width);
        placed.iter().for_each(|placed| placed.draw(canvas));
        for (line, note) in notes.iter().enumerate() {
            canvas.text(
                note,
                (width - 2.0, top + 3.5 + line as f64 * 7.5),
                NOTE,
                Align::Right,
                MUTED,
            );
        }
    })
}

struct Placed<'a> {
    panel: &'a Panel,
    x: Scale,
    y: Scale,
    /// An axis that the panel to the left has is not labelled again, nor titled if the one beneath has it.
    labels_y: bool,
    titles_x: bool,
    label_x: f64,
    frame: Frame,
}

impl<'a> Placed<'a> {
    /// Panels that show the same quantity share its scale.
    fn fit(chart: &Chart, panel: &'a Panel, width: f64, height: f64) -> Self {
        let xs: Vec<_> = chart
            .panels
            .iter()
            .filter(|other| other.x == panel.x)
            .flat_map(Panel::x_values)
            .collect();
        let ys: Vec<_> = chart
            .panels
            .iter()
            .filter(|other| other.y == panel.y)
            .flat_map(Panel::y_values)
            .collect();
        Self {
            panel,
            x: Scale::fit(&panel.x, &xs, ((width / 34.0) as usize).clamp(4, 9)),
            y: Scale::fit(&panel.y, &ys, ((height / 14.0) as usize).min(7)),
            labels_y: true,
            titles_x: true,
            label_x: 0.0,
            frame: Frame {
                left: 0.0,
                top: 0.0,
                right: width,
                bottom: height,
            },
        }
    }

    fn left_margin(&self) -> f64 {
        let widest = self
            .y
            .ticks
            .iter()
            .map(|(_, label)| text_width(label, TICK))
            .fold(0.0, f64::max);
        if self.labels_y {
            widest
                + 5.0
                + if self.panel.y.label.is_empty() {
                    1.0
                } else {
                    12.0
                }
        } else {
            6.0
        }
    }

    fn x_tick_lines(&self, label: &str) -> Vec<String> {
        match self.panel.x.categories.len() {
            0 => vec![label.to_owned()],
            count => wrap(
                label,
                TICK,
                self.frame.width() / count as f64 - 2.0,
                &[' ', '-'],
            ),
        }
    }

    fn marker_strip(&self) -> f64 {
        if matches!(self.panel.marks, Marks::Bars { .. }) {
            BAR_MARKER_STRIP - 2.0
        } else {
            0.0
        }
    }

    fn bottom_margin(&self) -> f64 {
        let lines = self
            .x
            .ticks
            .iter()
            .map(|(_, label)| self.x_tick_lines(label).len())
            .max()
            .unwrap_or(1);
        self.marker_strip() + 5.0 + lines as f64 * 7.5 + if self.titles_x { 11.0 } else { 0.0 }
    }

    fn draw(&self, canvas: &Canvas) {
        let (frame, panel) = (self.frame, self.panel);
        if let Some(limit) = panel.extrapolated_above {
            let shaded = Frame {
                left: frame.at(self.x.share(limit).clamp(0.0, 1.0), 0.0).0,
                ..frame
            };
            canvas.fill(shaded, SHADE);
        }
        self.draw_y_axis(canvas);
        self.draw_x_axis(canvas);
        let plot = Plot {
            canvas,
            frame,
            x: &self.x,
            y: &self.y,
        };
        plot.rules(panel);
        plot.draw(&panel.marks);
        let centre = frame.at(0.5, 0.0).0;
        let write = |text: &str, y| {
            canvas.text(
                text,
                (centre, y),
                shrunk(text, LABEL, frame.width() + 10.0),
                Align::Centre,
                INK,
            )
        };
        write(&panel.title, frame.top - 6.0);
        if self.titles_x {
            write(&panel.x.label, frame.bottom + self.bottom_margin() - 6.5);
        }
        if self.labels_y {
            let size = shrunk(&panel.y.label, LABEL, frame.height() + 12.0);
            canvas.text(
                &panel.y.label,
                (self.label_x, frame.at(0.0, 0.5).1),
                size,
                Align::Upright,
                INK,
            );
        }
    }

    fn draw_y_axis(&self, canvas: &Canvas) {
        let (frame, numeric) = (self.frame, self.panel.y.categories.is_empty());
        for (tick, label) in &self.y.ticks {
            let (x, y) = frame.at(0.0, self.y.share(*tick));
            if numeric {
                canvas.line(&[(x, y), (frame.right, y)], 0.35, GRID);
                canvas.line(&[(x - 2.2, y), (x, y)], 0.5, INK);
            }
            if self.labels_y {
                canvas.text(label, (x - 3.6, y + 0.4), TICK, Align::Right, INK);
            }
        }
        for (x, y) in self
            .y
            .minor_ticks
            .iter()
            .map(|&tick| frame.at(0.0, self.y.share(tick)))
        {
            canvas.line(&[(x - 1.2, y), (x, y)], 0.35, INK);
        }
        if numeric {
            canvas.line(&[frame.at(0.0, 1.0), frame.at(0.0, 0.0)], 0.5, INK);
        }
        if let Some(share) = self.y.break_share() {
            draw_break(canvas, frame.at(0.0, share), (0.0, 0.9));
        }
    }

    fn draw_x_axis(&self, canvas: &Canvas) {
        let (frame, categories) = (self.frame, self.panel.x.categories.len());
        let centre = |tick: f64| frame.at(self.x.share(tick), 0.0).0;
        let collide = |stride: usize| {
            let shown: Vec<_> = self.x.ticks.iter().step_by(stride).collect();
            shown.windows(2).any(|pair| {
                centre(pair[1].0) - centre(pair[0].0)
                    < (text_width(&pair[0].1, TICK) + text_width(&pair[1].1, TICK)) / 2.0 + 2.0
            })
        };
        let stride = (1..)
            .find(|&stride| categories > 0 || !collide(stride))
            .unwrap_or(1);
        let lines = || {
            self.x
                .ticks
                .iter()
                .flat_map(|(_, label)| self.x_tick_lines(label))
        };
        let room = frame.width() / categories.max(1) as f64 - 1.0;
        let size = lines()
            .map(|line| shrunk(&line, TICK, room))
            .fold(TICK, f64::min);
        for (index, (tick, label)) in self.x.ticks.iter().enumerate() {
            let x = centre(*tick);
            if categories == 0 {
                canvas.line(&[(x, frame.bottom), (x, frame.bottom + 2.2)], 0.5, INK);
            }
            for (line, text) in self
                .x_tick_lines(label)
                .iter()
                .enumerate()
                .filter(|_| index % stride == 0)
            {
                let at = (
                    x.min(frame.right + 5.0 - text_width(text, size) / 2.0),
                    frame.bottom + self.marker_strip() + 7.2 + line as f64 * 7.5,
                );
                canvas.text(text, at, size, Align::Centre, INK);
            }
        }
        for x in self.x.minor_ticks.iter().map(|&tick| centre(tick)) {
            canvas.line(&[(x, frame.bottom), (x, frame.bottom + 1.2)], 0.35, INK);
        }
        if !matches!(self.panel.marks, Marks::Heat { .. }) {
            canvas.line(
                &[(frame.left - 0.25, frame.bottom), frame.at(1.0, 0.0)],
                0.5,
                INK,
            );
        }
        if let Some(share) = self.x.break_share() {
            draw_break(canvas, frame.at(share, 0.0), (0.9, 0.0));
        }
    }
}

fn draw_break(canvas: &Canvas, (x, y): (f64, f64), (along_x, along_y): (f64, f64)) {
    canvas.line(
        &[(x - along_x, y - along_y), (x + along_x, y + along_y)],
        1.0,
        plotters::style::WHITE,
    );
    let (slant_x, slant_y) = if along_y == 0.0 {
        (0.9, 2.0)
    } else {
        (2.0, 0.9)
    };
    for (x, y) in [(x - along_x, y - along_y), (x + along_x, y + along_y)] {
        canvas.line(
            &[(x - slant_x, y + slant_y), (x + slant_x, y - slant_y)],
            0.5,
            INK,
        );
    }
}
