//! Draws the data of one panel.

use super::canvas::{Align, Canvas, Frame, INK, MUTED, Point, WHITE};
use super::chart::{Cell, Marks, Panel, Sample, Series, Shading, Span, bars_a_group, stacked};
use super::scale::Scale;
use super::style::{BLUE, Colour, Dash, Marker, RED};
use crate::spec::Centre;
use crate::units::{Unit, WriteUnit};

/// The strip beneath bars that holds their markers, which tell them apart in grey.
pub const BAR_MARKER_STRIP: f64 = 7.0;

/// Of a point that is overloaded, and of one whose simulation is off.
pub const SIGNS: [&str; 2] = ["↑", "?"];

/// The share of a category's room that its bars take.
const GROUP: f64 = 0.84;
/// Markers nearer than this lie one around the other, each this much larger, up to this scale.
const MARKER_ROOM: f64 = 1.5;
const MARKER_GROWTH: f64 = 0.55;
const LARGEST_MARKER: f64 = 2.4;

/// Losses stay pale, so that in grey a dark cell is a gain.
const DEEPEST_LOSS: f64 = 0.36;

pub struct Plot<'a, 'c> {
    pub canvas: &'a Canvas<'c>,
    pub frame: Frame,
    pub x: &'a Scale,
    pub y: &'a Scale,
}

impl Plot<'_, '_> {
    pub fn draw(&self, marks: &Marks) {
        match marks {
            Marks::Lines(all) => self.lines(all),
            Marks::Curves(all) => {
                all.iter().for_each(|series| self.band(series));
                self.paths(all);
                for (index, series) in all.iter().enumerate() {
                    self.curve_markers(series, (index as f64 + 0.5) / all.len() as f64);
                }
            }
            Marks::Bars { series, bound } => self.bars(series, bound),
            Marks::Stacked(layers) => self.stacks(layers),
            Marks::Heat { cells, shading } => {
                cells.iter().for_each(|cell| self.cell(cell, shading))
            }
            Marks::Spans(spans) => spans.iter().for_each(|span| self.span(span)),
        }
    }

    pub fn rules(&self, panel: &Panel) {
        const SIZE: f64 = super::canvas::SMALL;
        let frame = self.frame;
        let mut marks: Vec<_> = (panel.samples().iter())
            .map(|sample| self.clamped(sample.x, sample.y))
            .collect();
        // A bar that crosses a rule would hide a label there.
        if matches!(panel.marks, Marks::Bars { .. }) {
            for bar in panel.samples() {
                for &y in panel.y.rules.values().filter(|&&y| y < bar.y) {
                    marks
                        .extend([-0.5, 0.0, 0.5].map(|side| self.clamped(bar.x + side * GROUP, y)));
                }
            }
        }
        // Of the places for a label's centre, the first of those with most room around it.
        let mut write = |label: &str, places: &[Point]| {
            let half = self.canvas.typeface.width(label, SIZE) / 2.0;
            let room = |(x, y): Point| {
                let gap = |mark: &Point| {
                    ((mark.0 - x).abs() - half)
                        .max((mark.1 - y).abs() * 2.0)
                        .min(20.0)
                };
                let fits =
                    x - half >= frame.left && x + half <= frame.right && y + 3.0 <= frame.bottom;
                if fits {
                    marks.iter().map(gap).fold(20.0, f64::min)
                } else {
                    -1.0
                }
            };
            let best = places
                .iter()
                .rev()
                .max_by(|a, b| room(**a).total_cmp(&room(**b)));
            let (x, y) = *best.expect("there are places");
            self.canvas.text(label, (x, y), SIZE, Align::Centre, MUTED);
            // Later labels keep clear of this one.
            marks.extend([-1.0, -0.5, 0.0, 0.5, 1.0].map(|along| (x + along * half, y)));
        };
        for (label, &value) in &panel.x.rules {
            let (x, aside) = (
                frame.at(self.x.share(value), 0.0).0,
                self.canvas.typeface.width(label, SIZE) / 2.0 + 2.0,
            );
            if (frame.left..=frame.right).contains(&x) {
                self.canvas
                    .line(&[(x, frame.top), (x, frame.bottom)], 0.5, MUTED);
                // A label names what starts at its rule, so it goes on the left only if it must.
                let fits_right = x + 2.0 * aside - 2.0 <= frame.right;
                let x = if fits_right { x + aside } else { x - aside };
                let heights = [frame.top + 2.5, frame.bottom - 5.0, frame.at(0.0, 0.5).1];
                write(label, &heights.map(|y| (x, y)));
            }
        }
        for (label, &value) in &panel.y.rules {
            let (y, aside) = (
                frame.at(0.0, self.y.share(value)).1,
                self.canvas.typeface.width(label, SIZE) / 2.0 + 2.0,
            );
            if (frame.top..=frame.bottom).contains(&y) {
                self.canvas
                    .line(&[(frame.left, y), (frame.right, y)], 0.5, MUTED);
                let across = [
                    frame.left + aside,
                    frame.right - aside,
                    frame.at(0.7, 0.0).0,
                    frame.at(0.3, 0.0).0,
                ];
                write(
                    label,
                    [y - 3.6, y + 4.2]
                        .map(|y| across.map(|x| (x, y)))
                        .as_flattened(),
                );
            }
        }
    }

    fn shares(&self, sample: &Sample) -> Point {
        (self.x.share(sample.x), self.y.share(sample.y))
    }

    /// The place of a value, or the nearest one inside the frame.
    fn clamped(&self, x: f64, y: f64) -> Point {
        self.frame.at(
            self.x.share(x).clamp(0.0, 1.0),
            self.y.share(y).clamp(0.0, 1.0),
        )
    }

    fn path(&self, series: &Series) {
        let mut piece: Vec<Point> = Vec::new();
        for pair in series.samples.windows(2) {
            let Some(ends) = clip(self.shares(&pair[0]), self.shares(&pair[1])) else {
                continue;
            };
            let [from, to] = ends.map(|(across, up)| self.frame.at(across, up));
            if piece
                .last()
                .is_none_or(|last| (last.0 - from.0).hypot(last.1 - from.1) > 0.01)
            {
                self.canvas.stroke(&piece, series.style);
                piece = vec![from];
            }
            piece.push(to);
        }
        self.canvas.stroke(&piece, series.style);
    }

    /// Solid lines go beneath, so that they show through the gaps of others that coincide with them.
    fn paths(&self, all: &[Series]) {
        let (solid, dashed): (Vec<_>, Vec<_>) = all
            .iter()
            .partition(|series| series.style.dash == Dash::SOLID);
        solid
            .into_iter()
            .chain(dashed)
            .for_each(|series| self.path(series));
    }

    fn lines(&self, all: &[Series]) {
        self.paths(all);
        let mut shown: Vec<_> = (all.iter())
            .flat_map(|series| series.samples.iter().map(|sample| (sample, series.style)))
            .filter(|(sample, _)| is_inside(self.shares(sample)))
            .collect();
        for (sample, style) in &shown {
            self.error_bar(sample, style.colour);
        }
        // Filled markers stay small, as a large one would cover its neighbours.
        shown.retain(|(_, style)| style.marker != Marker::None);
        shown.sort_by_key(|(_, style)| !style.filled);
        let places = Vec::from_iter(
            shown
                .iter()
                .map(|(sample, _)| self.clamped(sample.x, sample.y)),
        );
        for (((_, style), &place), scale) in shown.iter().zip(&places).zip(scales(&places)).rev() {
            self.canvas.scaled_marker(place, *style, scale);
        }
        (0..all.len()).for_each(|index| self.signs(&all[index], 0.0, &all[..index]));
    }

    /// Its signs over each marked point, or at the frame's top where it has no value, beneath any that
    /// the series `above` have there.
    fn signs(&self, series: &Series, aside: f64, above: &[Series]) {
        let is_shown = |(at, _): &&(f64, _)| is_inside((self.x.share(at + aside), 0.0));
        for &(at, doubts) in series.marked.iter().filter(is_shown) {
            let sample = series.samples.iter().find(|sample| sample.x == at);
            let others = above.iter().filter(|it| it.doubts_at(at).any());
            let top = self.frame.top + 2.5 + 6.0 * others.count() as f64;
            let y = sample.map_or(top, |sample| self.clamped(at, sample.y).1 - 6.0);
            let place = (self.clamped(at + aside, 0.0).0, y.max(self.frame.top));
            let (signs, colour) = (doubts.written(SIGNS), series.style.colour);
            (self.canvas).text(&signs, place, super::canvas::SMALL, Align::Centre, colour);
        }
    }

    /// An end that the frame cuts off gets no cap.
    fn error_bar(&self, sample: &Sample, colour: Colour) {
        let at = |y: f64| self.clamped(sample.x, y);
        let Some((low, high)) = sample.interval.filter(|(low, high)| low < high) else {
            return;
        };
        self.canvas.line(&[at(low), at(high)], 0.45, colour);
        for end in [low, high]
            .into_iter()
            .filter(|&end| (0.0..=1.0).contains(&self.y.share(end)))
        {
            let (x, y) = at(end);
            self.canvas
                .line(&[(x - 1.2, y), (x + 1.2, y)], 0.45, colour);
        }
    }

    fn band(&self, series: &Series) {
        let edge = |pick: fn((f64, f64)) -> f64| {
            series
                .samples
                .iter()
                .filter_map(move |sample| Some(self.clamped(sample.x, pick(sample.interval?))))
        };
        let band: Vec<_> = edge(|interval| interval.0)
            .chain(edge(|interval| interval.1).rev())
            .collect();
        self.canvas.polygon(&band, series.style.colour, 0.14);
    }

    /// `stagger` shifts this curve's markers, so that curves which coincide don't hide each other's.
    fn curve_markers(&self, series: &Series, stagger: f64) {
        const MARKER_GAP: f64 = 42.0;
        let mut to_next = stagger * MARKER_GAP;
        let mut last: Option<Point> = None;
        for sample in series
            .samples
            .iter()
            .filter(|sample| is_inside(self.shares(sample)))
        {
            let place = self.clamped(sample.x, sample.y);
            to_next -= last.map_or(0.0, |last| {
                (place.0 - last.0).abs().max((place.1 - last.1).abs() / 2.0)
            });
            if to_next <= 0.0 || series.samples.len() == 1 {
                self.canvas.marker(place, series.style);
                to_next = MARKER_GAP;
            }
            last = Some(place);
        }
    }

    fn bars(&self, all: &[Series], bound: &Series) {
        let slots = bars_a_group(all);
        let width = GROUP / (slots as f64).max(1.3);
        for (index, series) in all.iter().enumerate() {
            let aside = ((index % slots) as f64 + 0.5 - slots as f64 / 2.0) * width;
            self.signs(series, aside, &[]);
            for sample in &series.samples {
                let x = sample.x + aside;
                let frame = self.bar(x, 0.88 * width, [0.0, sample.y]);
                let Frame { left, right, .. } = frame;
                // A log axis has no zero for a bar to rise from, so its length would mean nothing.
                if self.y.is_log() {
                    if is_inside(self.shares(sample)) {
                        self.error_bar(&Sample { x, ..*sample }, series.style.colour);
                        self.canvas.marker(self.clamped(x, sample.y), series.style);
                    }
                    continue;
                }
                self.canvas.fill(frame, series.style.colour);
                self.error_bar(&Sample { x, ..*sample }, INK);
                // The marker beneath a bar points to the legend, which lacks a series with no name.
                if series.name.is_empty() {
                    continue;
                }
                let beneath = (
                    (left + right) / 2.0,
                    self.frame.bottom + 0.6 * BAR_MARKER_STRIP,
                );
                self.canvas
                    .scaled_marker(beneath, series.style, ((right - left) / 4.8).min(1.0));
            }
        }
        for edge in (1..self.x.ticks.len()).filter(|_| self.y.is_log()) {
            let (x, _) = self.clamped(edge as f64 - 0.5, 0.0);
            self.canvas
                .line(&[(x, self.frame.top), (x, self.frame.bottom)], 0.25, MUTED);
        }
        for sample in bound
            .samples
            .iter()
            .filter(|sample| is_inside(self.shares(sample)))
        {
            self.canvas.stroke(
                &[-0.45, 0.45].map(|side| self.clamped(sample.x + side, sample.y)),
                bound.style,
            );
        }
    }

    fn bar(&self, x: f64, width: f64, [from, to]: [f64; 2]) -> Frame {
        let corner = self.clamped(x - width / 2.0, from.max(to));
        Frame::between(corner, self.clamped(x + width / 2.0, from.min(to)))
    }

    fn stacks(&self, layers: &[Series]) {
        for (layer, base, top) in stacked(layers) {
            self.canvas.fill(
                self.bar(top.x, 0.8 * GROUP, [base, top.y]),
                layer.style.colour,
            );
        }
    }

    /// Each cell carries its number, so the colours need no key and the map reads in grey.
    fn cell(&self, cell: &Cell, shading: &Shading) {
        let (column, row) = (cell.column as f64, cell.row as f64);
        let whole = self.bar(column, 1.0, [row - 0.5, row + 0.5]);
        let neutral = shading.neutral.unwrap_or(0.0);
        let (hue, depth) = match cell.value - neutral {
            none if none.is_nan() => (BLUE, 0.0),
            gain if gain >= 0.0 => (
                BLUE,
                gain / (shading.greatest - neutral)
                    .max(neutral)
                    .max(f64::MIN_POSITIVE),
            ),
            loss => (RED, DEEPEST_LOSS * (-loss / neutral).min(1.0)),
        };
        let corner = (whole.left + 0.4, whole.top + 0.4);
        let frame = Frame::between(corner, (whole.right - 0.4, whole.bottom - 0.4));
        self.canvas
            .fill(frame, Colour(246, 246, 246).towards(hue, depth));

        let write = |value: f64| match shading.unit {
            Unit::Plain if shading.neutral.is_some() && cell.value < 100.0 => format!("{value:.2}"),
            unit => unit.brief(value),
        };
        let number = (!cell.value.is_nan()).then(|| write(cell.value));
        let text = number.unwrap_or_default() + &cell.doubts.written(SIGNS);
        let ink = if depth > 0.63 { WHITE } else { INK };
        let size =
            self.canvas
                .typeface
                .shrunk(&text, frame.height().clamp(1.0, 7.0), frame.width() - 2.0);
        let (x, y) = frame.at(0.5, 0.5);
        let spread = (cell.interval.filter(|_| frame.height() > 15.0)).map(|(low, high)| {
            match shading.centre {
                Centre::Mean => format!("±{}", write((high - low) / 2.0)),
                Centre::Median => format!("{}–{}", write(low), write(high)),
            }
        });
        self.canvas.text(
            &text,
            (x, y - spread.as_ref().map_or(0.0, |_| 2.4)),
            size,
            Align::Centre,
            ink,
        );
        if let Some(spread) = spread {
            let size = self
                .canvas
                .typeface
                .shrunk(&spread, 0.75 * size, frame.width() - 2.0);
            self.canvas
                .text(&spread, (x, y + 4.6), size, Align::Centre, ink);
        }
    }

    fn span(&self, span: &Span) {
        let row = span.row as f64;
        let (left, top) = self.clamped(span.start, row + span.height / 2.0);
        let (right, bottom) = self.clamped(span.end, row - span.height / 2.0);
        let frame = Frame::between((left, top), ((right - 0.4).max(left + 0.9), bottom));
        self.canvas.fill(frame, span.colour);
        if self.canvas.typeface.width(&span.label, 5.5) + 1.0 < frame.width() {
            self.canvas
                .text(&span.label, frame.at(0.5, 0.5), 5.5, Align::Centre, WHITE);
        }
    }
}

/// For each place, how large its marker is, so that those which coincide all show.
fn scales(places: &[Point]) -> Vec<f64> {
    let scale = |(index, (x, y)): (usize, &Point)| {
        let near = |others: &[Point]| {
            let is_near = |other: &&Point| (other.0 - x).hypot(other.1 - y) < MARKER_ROOM;
            others.iter().filter(is_near).count() as f64
        };
        let step = (LARGEST_MARKER - 1.0) / (near(places) - 1.0);
        1.0 + near(&places[..index]) * MARKER_GROWTH.min(step)
    };
    places.iter().enumerate().map(scale).collect()
}

fn is_inside((across, up): Point) -> bool {
    [across, up]
        .iter()
        .all(|share| (-1e-9..=1.0 + 1e-9).contains(share))
}

/// The part of a segment that lies in the unit square.
fn clip(from: Point, to: Point) -> Option<[Point; 2]> {
    let (mut enter, mut leave) = (0.0_f64, 1.0_f64);
    for (start, change) in [(from.0, to.0 - from.0), (from.1, to.1 - from.1)] {
        if change != 0.0 {
            let (at_low, at_high) = (-start / change, (1.0 - start) / change);
            enter = enter.max(at_low.min(at_high));
            leave = leave.min(at_low.max(at_high));
        }
    }
    let ends = [enter, leave].map(|t| (from.0 + t * (to.0 - from.0), from.1 + t * (to.1 - from.1)));
    (enter <= leave && ends.into_iter().all(is_inside)).then_some(ends)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_markers_that_coincide_grow() {
        let places = [(5.0, 10.0), (5.0, 30.0), (5.0, 10.2), (9.0, 10.0)];
        assert_eq!(super::scales(&places), [1.0, 1.0, 1.55, 1.0]);
    }

    #[test]
    fn a_line_is_cut_at_the_frame_and_not_bent() {
        assert_eq!(
            super::clip((0.0, 0.0), (1.0, 2.0)),
            Some([(0.0, 0.0), (0.5, 1.0)])
        );
        assert_eq!(super::clip((0.0, 2.0), (1.0, 2.0)), None);
    }
}
