//! One colour, marker and dash for each executor, in every figure.

use plotters::style::RGBColor;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    None,
    Circle,
    Square,
    Diamond,
    Up,
    Down,
    Left,
    Right,
    Plus,
    Cross,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Style {
    pub colour: RGBColor,
    pub marker: Marker,
    pub filled: bool,
    /// Points drawn and skipped in turn; empty for a solid line.
    pub dash: &'static [f64],
}

// Hues that stay apart under the common kinds of colour blindness.
pub const BLUE: RGBColor = RGBColor(0x00, 0x5a, 0xa0);
pub const SKY: RGBColor = RGBColor(0x45, 0xa5, 0xdc);
pub const RED: RGBColor = RGBColor(0xd5, 0x4e, 0x00);
pub const AMBER: RGBColor = RGBColor(0xdc, 0x96, 0x00);
pub const GREEN: RGBColor = RGBColor(0x00, 0x94, 0x6c);
const PINK: RGBColor = RGBColor(0xc4, 0x68, 0x9e);
const VIOLET: RGBColor = RGBColor(0x5e, 0x3c, 0x99);
const BROWN: RGBColor = RGBColor(0x86, 0x54, 0x28);
const OLIVE: RGBColor = RGBColor(0x80, 0x8a, 0x20);
const CHARCOAL: RGBColor = RGBColor(0x30, 0x30, 0x30);

const COLOURS: [RGBColor; 9] = [BLUE, RED, GREEN, AMBER, VIOLET, SKY, PINK, BROWN, OLIVE];
const MARKERS: [Marker; 7] = [
    Marker::Circle,
    Marker::Square,
    Marker::Up,
    Marker::Diamond,
    Marker::Down,
    Marker::Left,
    Marker::Right,
];
/// The last is the bound's alone.
pub const DASHES: [&[f64]; 7] = [
    &[],
    &[4.0, 1.6],
    &[1.0, 1.4],
    &[5.0, 1.4, 1.0, 1.4],
    &[2.2, 1.6],
    &[4.0, 1.2, 1.0, 1.2, 1.0, 1.2],
    &[7.0, 2.0],
];

pub const BOUND: Style = Style {
    colour: RGBColor(0x8c, 0x8c, 0x8c),
    marker: Marker::None,
    filled: false,
    dash: DASHES[6],
};

impl Style {
    fn of_executor(name: &str) -> Self {
        let (colour, marker, filled, dash) = match name {
            "speculative" | "staged" => (BLUE, Marker::Circle, true, 0),
            "speculative-basic" => (SKY, Marker::Circle, false, 1),
            "sequential" => (CHARCOAL, Marker::Plus, false, 2),
            "global-lock" => (PINK, Marker::Cross, false, 4),
            "fine-locks" | "threads" => (RED, Marker::Up, false, 3),
            "ordered-locks" | "pool" => (AMBER, Marker::Down, false, 5),
            "partitioned" => (OLIVE, Marker::Left, false, 1),
            "block-stm" | "event-loop" => (GREEN, Marker::Square, false, 4),
            "unordered-stm" => (BROWN, Marker::Diamond, false, 2),
            "passive" => (VIOLET, Marker::Diamond, true, 1),
            "active" => (RED, Marker::Square, true, 0),
            _ => {
                let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as usize;
                return Self {
                    colour: COLOURS[1 + hash % 8],
                    ..Self::numbered(1 + hash % 41)
                };
            }
        };
        Self {
            colour,
            marker,
            filled,
            dash: DASHES[dash],
        }
    }

    /// The counts of markers and dashes share no factor, so 84 in a row all differ in grey.
    fn numbered(index: usize) -> Self {
        Self {
            colour: COLOURS[index % COLOURS.len()],
            marker: MARKERS[index % MARKERS.len()],
            filled: (index / 42 + index / MARKERS.len()).is_multiple_of(2),
            dash: DASHES[index % (DASHES.len() - 1)],
        }
    }

    fn looks_like(self, other: Self) -> bool {
        (self.marker, self.filled, self.dash) == (other.marker, other.filled, other.dash)
    }
}

/// A style for each series, given the executor behind it. No two look alike in grey.
///
/// An executor's first series has its fixed style. Its others keep the colour, unless the figure
/// shows no other executor, and change marker and dash.
pub fn assign(executors: &[Option<&str>]) -> Vec<Style> {
    let repeated = |index: usize| executors[..index].contains(&executors[index]);
    let several_vary = (0..executors.len())
        .any(|a| repeated(a) && (0..a).any(|b| repeated(b) && executors[a] != executors[b]));
    let fixed: Vec<_> = executors
        .iter()
        .flatten()
        .map(|name| Style::of_executor(name))
        .collect();
    let mut styles: Vec<Style> = Vec::new();
    for (index, executor) in executors.iter().enumerate() {
        let own = executor.map(Style::of_executor);
        let is_free = |style: &Style| !styles.iter().any(|taken| taken.looks_like(*style));
        let spare = || {
            let taken = || styles.iter().chain(&fixed);
            let unused = |style: &Style| {
                !taken().any(|other| (other.marker, other.filled) == (style.marker, style.filled))
            };
            let sibling = own
                .filter(|own| several_vary && !matches!(own.marker, Marker::Plus | Marker::Cross));
            let sibling = sibling.map(|own| Style {
                filled: !own.filled,
                dash: DASHES[2],
                ..own
            });
            let mut candidates = sibling
                .into_iter()
                .chain((index..index + 84).map(Style::numbered));
            let style = candidates
                .clone()
                .find(unused)
                .or_else(|| candidates.find(is_free));
            let new_colour = COLOURS
                .into_iter()
                .find(|&colour| taken().all(|other| other.colour != colour));
            let style = style.unwrap_or(Style::numbered(index));
            let colour = own
                .filter(|_| several_vary)
                .map(|own| own.colour)
                .or(new_colour);
            Style {
                colour: colour.unwrap_or(style.colour),
                ..style
            }
        };
        let style = own.filter(is_free).unwrap_or_else(spare);
        styles.push(style);
    }
    styles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_series_all_differ_in_grey() {
        let names: Vec<_> = (0..24).map(|number| format!("executor-{number}")).collect();
        let outside: Vec<_> = names.iter().map(|name| Some(name.as_str())).collect();
        let variants = [Some("speculative"), Some("block-stm")].repeat(12);
        for executors in [outside, variants, vec![None; 24]] {
            let styles = assign(&executors);
            for (index, style) in styles.iter().enumerate() {
                assert!(
                    !styles[..index].iter().any(|other| other.looks_like(*style)),
                    "{executors:?}"
                );
            }
        }
    }

    #[test]
    fn an_executor_keeps_its_style_in_any_company() {
        let alone = assign(&[Some("fine-locks")])[0];
        assert_eq!(
            assign(&[Some("sequential"), Some("sequential"), Some("fine-locks")])[2],
            alone
        );
    }
}
