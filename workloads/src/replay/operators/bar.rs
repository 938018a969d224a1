//! One key's prices and volume in one window.

use serde::{Deserialize, Serialize};

use crate::trace::Decimal;

/// Open, high, low, close and volume. They take a quarter of the room for as long as each is a
/// whole number of billionths that fits 64 bits, as nearly all prices are.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "[Decimal; 5]", into = "[Decimal; 5]")]
pub(super) enum Bar {
    Narrow([i64; 5]),
    Wide(Box<[Decimal; 5]>),
}

/// A [`Decimal`] counts units of 10^-28.
const UNITS_IN_A_BILLIONTH: i128 = 10_i128.pow(19);

#[inline]
fn billionths(decimal: Decimal) -> Option<i64> {
    /// 5^19 times this is 1 modulo 2^64, so a multiple of 10^19 can be divided by multiplying.
    const INVERSE: i64 = 0xcccc_cccc_cccc_cccd_u64.wrapping_pow(19).cast_signed();
    let (_, low): (i128, i128) = decimal.into();
    let quotient = ((low >> 19) as i64).wrapping_mul(INVERSE);
    (of_billionths(quotient) == decimal).then_some(quotient)
}

#[inline]
fn of_billionths(billionths: i64) -> Decimal {
    let units = i128::from(billionths) * UNITS_IN_A_BILLIONTH;
    (units >> 127, units).into()
}

fn with_trade<N: Copy + Ord>([open, high, low, ..]: [N; 5], price: N, volume: N) -> [N; 5] {
    [open, high.max(price), low.min(price), price, volume]
}

impl Bar {
    /// A bar that is about to get its first trade, at this price.
    pub(super) fn opening_at(price: Decimal) -> Self {
        [price, price, price, price, Decimal::default()].into()
    }

    #[inline]
    pub(super) fn add(&mut self, price: Decimal, size: Decimal) {
        match self {
            Self::Wide(bar) => **bar = with_trade(**bar, price, bar[4] + size),
            Self::Narrow(bar) => {
                let volume = billionths(size).and_then(|size| bar[4].checked_add(size));
                if let Some((price, volume)) = billionths(price).zip(volume) {
                    *bar = with_trade(*bar, price, volume);
                } else {
                    *self = Self::Wide(Box::new(self.numbers()));
                    self.add(price, size);
                }
            }
        }
    }

    pub(super) fn numbers(&self) -> [Decimal; 5] {
        match self {
            Self::Narrow(bar) => bar.map(of_billionths),
            Self::Wide(bar) => **bar,
        }
    }
}

impl From<[Decimal; 5]> for Bar {
    fn from(numbers: [Decimal; 5]) -> Self {
        let narrow = numbers.map(billionths);
        match narrow.contains(&None) {
            true => Self::Wide(Box::new(numbers)),
            false => Self::Narrow(narrow.map(Option::unwrap_or_default)),
        }
    }
}

impl From<Bar> for [Decimal; 5] {
    fn from(bar: Bar) -> Self {
        bar.numbers()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(text: &str) -> Decimal {
        Decimal::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn only_whole_billionths_that_fit_are_narrow() {
        for (text, expected) in [
            ("0", Some(0)),
            ("-1.5", Some(-1_500_000_000)),
            ("9223372036.854775807", Some(i64::MAX)),
            ("-9223372036.854775808", Some(i64::MIN)),
            ("9223372036.854775808", None),
            ("0.0000000001", None),
            ("1e27", None),
        ] {
            assert_eq!(billionths(decimal(text)), expected, "{text}");
        }
    }

    #[test]
    fn a_bar_widens_without_loss() {
        for (price, size, expected) in [
            ("1e-12", "1", ["2", "2", "1e-12", "1e-12", "9000000001"]),
            ("3", "9e9", ["2", "3", "2", "3", "18e9"]),
        ] {
            let mut bar = Bar::opening_at(decimal("2"));
            bar.add(decimal("2"), decimal("9e9"));
            assert!(matches!(bar, Bar::Narrow(_)));
            bar.add(decimal(price), decimal(size));
            assert_eq!(bar.numbers(), expected.map(decimal));
        }
    }
}
