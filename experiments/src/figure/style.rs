//! One colour, marker and dash for each executor, in every figure.

pub use crate::spec::{Colour, Dash, Marker};
use crate::spec::{DASHES, Look};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Style {
    pub colour: Colour,
    pub marker: Marker,
    pub filled: bool,
    pub dash: Dash,
}

// Hues that stay apart under the common kinds of colour blindness.
pub const BLUE: Colour = Colour(0x00, 0x5a, 0xa0);
pub const SKY: Colour = Colour(0x45, 0xa5, 0xdc);
pub const RED: Colour = Colour(0xd5, 0x4e, 0x00);
pub const AMBER: Colour = Colour(0xdc, 0x96, 0x00);
pub const GREEN: Colour = Colour(0x00, 0x94, 0x6c);
const PINK: Colour = Colour(0xc4, 0x68, 0x9e);
const VIOLET: Colour = Colour(0x5e, 0x3c, 0x99);
const BROWN: Colour = Colour(0x86, 0x54, 0x28);
const OLIVE: Colour = Colour(0x80, 0x8a, 0x20);
const SILVER: Colour = Colour(0xc8, 0xc8, 0xc8);
const CHARCOAL: Colour = Colour(0x30, 0x30, 0x30);

const COLOURS: [Colour; 9] = [BLUE, RED, GREEN, AMBER, VIOLET, SKY, PINK, BROWN, OLIVE];
const MARKERS: [Marker; 7] = [
    Marker::Circle,
    Marker::Square,
    Marker::Up,
    Marker::Diamond,
    Marker::Down,
    Marker::Left,
    Marker::Right,
];
/// Dark and light in turn, so that neighbours in a stack differ in grey.
const LAYERS: [Colour; 10] = [
    BLUE, AMBER, VIOLET, SKY, BROWN, SILVER, GREEN, PINK, CHARCOAL, OLIVE,
];

pub const BOUND: Style = Style {
    colour: Colour(0x8c, 0x8c, 0x8c),
    marker: Marker::None,
    filled: false,
    dash: DASHES[6].1,
};

impl Style {
    /// Grey, like the bound, as it is no run of ours.
    pub fn published(index: usize) -> Self {
        Self {
            colour: BOUND.colour,
            filled: false,
            ..Self::numbered(index + 2)
        }
    }

    /// For an area, which has no line or marker.
    pub fn area(colour: Colour) -> Self {
        Self {
            colour,
            marker: Marker::None,
            filled: true,
            dash: Dash::SOLID,
        }
    }

    pub fn of_layer(index: usize) -> Self {
        Self::area(LAYERS[index % LAYERS.len()])
    }

    pub fn with(self, look: &Look) -> Self {
        Self {
            colour: look.colour.unwrap_or(self.colour),
            marker: look.marker.unwrap_or(self.marker),
            filled: look.filled.unwrap_or(self.filled),
            dash: look.dash.unwrap_or(self.dash),
        }
    }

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
            "aria" => (VIOLET, Marker::Right, true, 5),
            "bohm" => (OLIVE, Marker::Down, true, 0),
            "doradd" => (PINK, Marker::Square, true, 3),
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
            dash: DASHES[dash].1,
        }
    }

    /// The counts of markers and dashes share no factor, so 84 in a row all differ in grey.
    fn numbered(index: usize) -> Self {
        Self {
            colour: COLOURS[index % COLOURS.len()],
            marker: MARKERS[index % MARKERS.len()],
            filled: (index / 42 + index / MARKERS.len()).is_multiple_of(2),
            dash: DASHES[index % (DASHES.len() - 1)].1,
        }
    }

    fn looks_like(self, other: Self) -> bool {
        (self.marker, self.filled, self.dash) == (other.marker, other.filled, other.dash)
    }
}

/// A style for each series, given the executor behind it. No two look alike in grey, or share a colour.
///
/// An executor's first series has its fixed style. Its others keep the hue, unless the figure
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
                dash: DASHES[2].1,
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
        let mut style = own.filter(is_free).unwrap_or_else(spare);
        let is_unused = |colour: &Colour| styles.iter().all(|other| other.colour != *colour);
        if !is_unused(&style.colour) {
            let is_spare = |colour: &Colour| fixed.iter().all(|other| other.colour != *colour);
            let hues = COLOURS
                .into_iter()
                .filter(|colour| !repeated(index) && is_spare(colour));
            let mut others = hues.chain(shades(style.colour));
            style.colour = others.find(is_unused).unwrap_or(style.colour);
        }
        styles.push(style);
    }
    styles
}

/// Lighter and darker in turn, the most distinct first.
fn shades(colour: Colour) -> impl Iterator<Item = Colour> {
    let ends = [Colour(0xff, 0xff, 0xff), Colour(0, 0, 0)];
    [0.45, 0.25, 0.62]
        .into_iter()
        .flat_map(move |share| ends.map(|end| colour.towards(end, share)))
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
    fn no_two_series_share_a_colour() {
        let variants = [Some("speculative"), Some("block-stm")].repeat(4);
        for executors in [
            variants,
            vec![Some("active"), Some("fine-locks")],
            vec![None; 20],
        ] {
            let colours = assign(&executors)
                .into_iter()
                .map(|style| style.colour.to_string());
            assert_eq!(
                std::collections::HashSet::<_>::from_iter(colours).len(),
                executors.len()
            );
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
