//! Drawing in points, with the origin at the top left.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::style::{DASHES, Marker, Style};

pub const FONT: &str = "DejaVu Sans";
/// Viewers of an SVG that lack the font fall back on these.
const FONT_FAMILIES: &str = "DejaVu Sans, Verdana, sans-serif";
/// plotters rounds to whole pixels, so a point is many of them.
const PIXELS_PER_POINT: f64 = 20.0;
/// plotters divides font sizes by this.
const FONT_SCALE: f64 = 1.24;
/// ab_glyph measures a font by its line, which in DejaVu Sans is this many ems.
const LINE_EMS: f64 = 1.164;

/// plotters writes no dashes. A series' line gets a width from here up, which [`svg`] turns into its dash.
const DASHES_FROM: usize = 1000;
const SERIES_WIDTH: f64 = 0.9;
const OUTLINE: f64 = 0.65;

pub const INK: RGBColor = RGBColor(0x1a, 0x1a, 0x1a);
pub const MUTED: RGBColor = RGBColor(0x5c, 0x5c, 0x5c);

pub type Point = (f64, f64);

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Frame {
    pub fn width(self) -> f64 {
        self.right - self.left
    }

    pub fn height(self) -> f64 {
        self.bottom - self.top
    }

    /// The place at these shares of the way right and up.
    pub fn at(self, across: f64, up: f64) -> Point {
        (
            self.left + across * self.width(),
            self.bottom - up * self.height(),
        )
    }
}

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Centre,
    Right,
    /// Centred, and read from below.
    Upright,
}

pub struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

/// An SVG of this many points, as `draw` paints it.
pub fn svg(width: f64, height: f64, draw: impl FnOnce(&Canvas)) -> String {
    let (across, down) = pixel((width, height));
    let mut text = String::new();
    {
        let canvas = Canvas(
            SVGBackend::with_string(&mut text, (across as u32, down as u32)).into_drawing_area(),
        );
        canvas.fill(
            Frame {
                left: 0.0,
                top: 0.0,
                right: width,
                bottom: height,
            },
            WHITE,
        );
        draw(&canvas);
    }
    for (index, dash) in DASHES.iter().enumerate() {
        let lengths: Vec<_> = dash
            .iter()
            .map(|length| (length * PIXELS_PER_POINT).to_string())
            .collect();
        let pattern = if dash.is_empty() {
            "none".to_owned()
        } else {
            lengths.join(" ")
        };
        text = text.replace(
            &format!(r#"stroke-width="{}""#, DASHES_FROM + index),
            &format!(
                r#"stroke-width="{}" stroke-dasharray="{pattern}""#,
                SERIES_WIDTH * PIXELS_PER_POINT
            ),
        );
    }
    // What every element would repeat is said once, at the root.
    let family = format!(r#" font-family="{FONT_FAMILIES}""#);
    let root =
        format!(r#"width="{width:.2}pt" height="{height:.2}pt" stroke-linejoin="round"{family}"#);
    (text.replace(&family, "").replace(r#" opacity="1""#, "")).replacen(
        &format!(r#"width="{across}" height="{down}""#),
        &root,
        1,
    )
}

fn pixel((x, y): Point) -> (i32, i32) {
    (
        (x * PIXELS_PER_POINT).round() as i32,
        (y * PIXELS_PER_POINT).round() as i32,
    )
}

fn font(pixels: f64) -> FontDesc<'static> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let loaded = plotters::style::register_font(
            FONT_FAMILIES,
            FontStyle::Normal,
            dejavu::sans::regular(),
        );
        assert!(loaded.is_ok(), "the embedded font is valid");
    });
    FontDesc::new(FontFamily::Name(FONT_FAMILIES), pixels, FontStyle::Normal)
}

pub fn text_width(text: &str, size: f64) -> f64 {
    let measured = font(size * PIXELS_PER_POINT * LINE_EMS).box_size(text);
    f64::from(measured.expect("the font is registered").0) / PIXELS_PER_POINT
}

/// The font size, at most `size`, at which `text` fits `room`.
pub fn shrunk(text: &str, size: f64, room: f64) -> f64 {
    (size * room / text_width(text, size)).clamp(1.0, size)
}

/// Lines that fit `room`, broken after any of `breaks`.
pub fn wrap(text: &str, size: f64, room: f64, breaks: &[char]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_inclusive(breaks) {
        match lines.last_mut() {
            Some(line) if text_width(format!("{line}{word}").trim_end(), size) <= room => {
                line.push_str(word)
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
        .iter()
        .map(|line| line.trim_end().to_owned())
        .collect()
}

impl Canvas<'_> {
    fn draw<E>(&self, element: E)
    where
        for<'e> &'e E: plotters::element::PointCollection<'e, (i32, i32)>,
        E: for<'b> plotters::element::Drawable<SVGBackend<'b>>,
    {
        self.0
            .draw(&element)
            .expect("drawing into a string cannot fail");
    }

    /// Writes one line of text, centred on `at` from top to bottom.
    pub fn text(&self, text: &str, at: Point, size: f64, align: Align, colour: RGBColor) {
        let (anchor, turn) = match align {
            Align::Left => (HPos::Left, FontTransform::None),
            Align::Centre => (HPos::Center, FontTransform::None),
            Align::Right => (HPos::Right, FontTransform::None),
            Align::Upright => (HPos::Center, FontTransform::Rotate270),
        };
        let style = font(size * PIXELS_PER_POINT * FONT_SCALE)
            .transform(turn)
            .color(&colour);
        // XML has no way to write these characters.
        let text = text.replace(
            |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'),
            " ",
        );
        self.draw(Text::new(
            text,
            pixel(at),
            style.pos(Pos::new(anchor, VPos::Center)),
        ));
    }

    pub fn line(&self, points: &[Point], width: f64, colour: RGBColor) {
        self.path(
            points,
            colour.stroke_width((width * PIXELS_PER_POINT) as u32),
        );
    }

    fn path(&self, points: &[Point], stroke: ShapeStyle) {
        self.draw(PathElement::new(
            points.iter().copied().map(pixel).collect::<Vec<_>>(),
            stroke,
        ));
    }

    pub fn fill(&self, frame: Frame, colour: RGBColor) {
        let corners = [
            pixel((frame.left, frame.top)),
            pixel((frame.right, frame.bottom)),
        ];
        self.draw(Rectangle::new(corners, colour.filled()));
    }

    pub fn polygon(&self, points: &[Point], colour: RGBAColor) {
        self.draw(Polygon::new(
            points.iter().copied().map(pixel).collect::<Vec<_>>(),
            colour.filled(),
        ));
    }

    /// A line in a series' colour and dash.
    pub fn stroke(&self, points: &[Point], style: Style) {
        let stand_in = DASHES_FROM
            + DASHES
                .iter()
                .position(|dash| *dash == style.dash)
                .expect("every dash is listed");
        self.path(points, style.colour.stroke_width(stand_in as u32));
    }

    pub fn marker(&self, at: Point, style: Style) {
        self.scaled_marker(at, style, 1.0);
    }

    pub fn scaled_marker(&self, (x, y): Point, style: Style, scale: f64) {
        let corners = |count: u32, radius: f64, turn: f64| -> Vec<Point> {
            let angle =
                |corner| std::f64::consts::TAU * (f64::from(corner) / f64::from(count) + turn);
            (0..count + 2)
                .map(angle)
                .map(|angle| {
                    (
                        x + scale * radius * angle.sin(),
                        y - scale * radius * angle.cos(),
                    )
                })
                .collect()
        };
        let outline = match style.marker {
            Marker::None => return,
            Marker::Plus | Marker::Cross => {
                let ends = corners(
                    4,
                    2.6,
                    if style.marker == Marker::Plus {
                        0.0
                    } else {
                        0.125
                    },
                );
                self.line(&[ends[0], ends[2]], 0.8, style.colour);
                return self.line(&[ends[1], ends[3]], 0.8, style.colour);
            }
            Marker::Circle => {
                let paint = ShapeStyle {
                    filled: style.filled,
                    ..style
                        .colour
                        .stroke_width((OUTLINE * PIXELS_PER_POINT) as u32)
                };
                return self.draw(Circle::new(
                    pixel((x, y)),
                    (2.1 * scale * PIXELS_PER_POINT) as u32,
                    paint,
                ));
            }
            Marker::Square => corners(4, 2.6, 0.125),
            Marker::Diamond => corners(4, 2.6, 0.0),
            Marker::Up => corners(3, 2.7, 0.0),
            Marker::Down => corners(3, 2.7, 0.5),
            Marker::Left => corners(3, 2.7, 0.75),
            Marker::Right => corners(3, 2.7, 0.25),
        };
        if style.filled {
            self.polygon(&outline, style.colour.into());
        }
        self.line(&outline, OUTLINE, style.colour);
    }
}
