//! Exact reading and writing of decimal numbers.

use std::fmt;

use ethnum::I256;
use serde::{Deserialize, Serialize};

use crate::Message;

/// Why a cell is not the number that its field needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says it")]
pub enum NumberError {
    #[error("is not a number")]
    NotANumber,
    #[error("is negative")]
    Negative,
    #[error("has more than {0} decimal places")]
    TooFine(u32),
    #[error("is too large or has too many digits")]
    TooLarge,
}

impl From<NumberError> for Message {
    fn from(error: NumberError) -> Self {
        error.to_string().into()
    }
}

/// A number as written: ±digits × 10^exponent.
#[derive(Clone, Copy, Debug)]
pub struct Literal {
    negative: bool,
    digits: u128,
    exponent: i64,
}

impl Literal {
    /// Reads digits with perhaps a sign, a decimal point and an exponent.
    #[inline]
    pub fn parse(text: &[u8]) -> Result<Self, NumberError> {
        // Most numbers are a few digits, perhaps with a point between them.
        let run = |from: usize, mut value: u64| {
            let mut at = from;
            while let Some(digit @ 0..=9) = text.get(at).map(|byte| byte.wrapping_sub(b'0')) {
                (at, value) = (at + 1, value * 10 + u64::from(digit));
            }
            (at, value)
        };
        if (1..=DIGITS_IN_64_BITS).contains(&text.len()) {
            let (point, whole) = run(0, 0);
            let (end, digits) = match text.get(point) {
                Some(b'.') if point > 0 => run(point + 1, whole),
                _ => (point, whole),
            };
            if end == text.len() {
                return Ok(Self {
                    negative: false,
                    digits: digits.into(),
                    exponent: -(end.saturating_sub(point + 1) as i64),
                });
            }
        }
        Self::parse_any(text)
    }

    fn parse_any(text: &[u8]) -> Result<Self, NumberError> {
        let (negative, rest) = match text {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] => (false, rest),
            _ => (false, text),
        };
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = match rest {
            [b'.', rest @ ..] => split_digits(rest),
            _ => (&[][..], rest),
        };
        if whole.is_empty() && fraction.is_empty() {
            return Err(NumberError::NotANumber);
        }
        let exponent: i32 = match rest {
            [] => 0,
            [b'e' | b'E', power @ ..] => std::str::from_utf8(power)
                .ok()
                .and_then(|power| power.parse().ok())
                .ok_or(NumberError::NotANumber)?,
            _ => return Err(NumberError::NotANumber),
        };
        let significant = fraction.iter().rposition(|&digit| digit != b'0');
        let fraction = &fraction[..significant.map_or(0, |last| last + 1)];
        let digits = append_digits(0, whole)
            .and_then(|digits| append_digits(digits, fraction))
            .ok_or(NumberError::TooLarge)?;
        Ok(Self {
            negative: negative && digits != 0,
            digits,
            exponent: i64::from(exponent) - fraction.len() as i64,
        })
    }

    /// The number in units of 10^-places, which must not be negative.
    #[inline]
    pub fn unsigned(self, places: u32) -> Result<u128, NumberError> {
        if self.negative {
            return Err(NumberError::Negative);
        }
        self.magnitude(places)
    }

    /// The number in units of 10^-places.
    #[inline]
    pub(crate) fn signed(self, places: u32) -> Result<i128, NumberError> {
        let units = i128::try_from(self.magnitude(places)?).map_err(|_| NumberError::TooLarge)?;
        Ok(if self.negative { -units } else { units })
    }

    #[inline]
    fn magnitude(self, places: u32) -> Result<u128, NumberError> {
        let shift = self.exponent + i64::from(places);
        if shift == 0 || self.digits == 0 {
            return Ok(self.digits);
        }
        let power = POWERS_OF_TEN.get(shift.unsigned_abs() as usize);
        if shift > 0 {
            power
                .and_then(|&power| self.digits.checked_mul(power))
                .ok_or(NumberError::TooLarge)
        } else {
            power
                .filter(|&&power| self.digits.is_multiple_of(power))
                .map(|power| self.digits / power)
                .ok_or(NumberError::TooFine(places))
        }
    }
}

/// So many always fit, and arithmetic is much cheaper there.
const DIGITS_IN_64_BITS: usize = 19;

const POWERS_OF_TEN: [u128; 39] = {
    let mut powers = [1; 39];
    let mut next = 1;
    while next < powers.len() {
        powers[next] = powers[next - 1] * 10;
        next += 1;
    }
    powers
};

/// How many digits the text starts with.
pub(crate) fn leading_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(leading_digits(text))
}

fn append_digits(mut value: u128, digits: &[u8]) -> Option<u128> {
    for run in digits.chunks(DIGITS_IN_64_BITS) {
        let low = run
            .iter()
            .fold(0u64, |low, digit| low * 10 + u64::from(digit - b'0'));
        value = value
            .checked_mul(POWERS_OF_TEN[run.len()])?
            .checked_add(low.into())?;
    }
    Some(value)
}

/// Writes `digits` × 10^-places with exactly `places` decimal places.
pub fn write_fixed(out: &mut Vec<u8>, digits: &str, places: usize) {
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    out.extend_from_slice(if whole.is_empty() { "0" } else { whole }.as_bytes());
    if places > 0 {
        out.push(b'.');
        out.resize(out.len() + places - fraction.len(), b'0');
        out.extend_from_slice(fraction.as_bytes());
    }
}

/// An exact decimal, with up to 28 digits on each side of the point when read.
///
/// The 256 bits behind it hold the sum of 2^64 such numbers, so adding cannot overflow.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(from = "(i128, i128)", into = "(i128, i128)")]
pub struct Decimal(I256);

impl Decimal {
    const PLACES: u32 = 28;

    /// Reads a [`Literal`] exactly.
    #[inline]
    pub fn parse(text: &[u8]) -> Result<Self, NumberError> {
        let literal = Literal::parse(text)?;
        let places = (-literal.exponent).clamp(0, Self::PLACES.into()) as u32;
        let units = literal.signed(places)?;
        let limit = POWERS_OF_TEN.get((Self::PLACES + places) as usize);
        if limit.is_some_and(|&limit| units.unsigned_abs() >= limit) {
            return Err(NumberError::TooLarge);
        }
        let padding = POWERS_OF_TEN[(Self::PLACES - places) as usize];
        Ok(Self(I256::from(units) * I256::from(padding)))
    }

    /// The float nearest to `self` ÷ `divisor`.
    pub fn divided_by(self, divisor: u64) -> f64 {
        let units = self.0.unsigned_abs();
        let divisor = u128::from(divisor);
        let (whole, rest) = units.div_rem(divisor.into());
        let fraction = rest.as_u128() * POWERS_OF_TEN[19] / divisor;
        let sign = if self.0.is_negative() { "-" } else { "" };
        // Through text, because parsing rounds once and a float's arithmetic at every step.
        let quotient = format!("{sign}{whole}.{fraction:019}e-{}", Self::PLACES);
        quotient.parse().expect("digits are a float")
    }

    /// Whether `self` ≤ `other` × `numerator` ÷ `denominator`, with no rounding.
    pub fn at_most_share_of(self, other: Self, numerator: u64, denominator: u64) -> bool {
        self.0 * I256::from(denominator) <= other.0 * I256::from(numerator)
    }
}

impl std::ops::Add for Decimal {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl std::ops::Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl From<(i128, i128)> for Decimal {
    fn from((high, low): (i128, i128)) -> Self {
        Self(I256::from_words(high, low))
    }
}

impl From<Decimal> for (i128, i128) {
    fn from(decimal: Decimal) -> Self {
        decimal.0.into_words()
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = Self::PLACES as usize;
        let digits = format!("{:0>1$}", self.0.unsigned_abs(), places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let sign = if self.0.is_negative() { "-" } else { "" };
        match fraction.trim_end_matches('0') {
            "" => write!(f, "{sign}{whole}"),
            fraction => write!(f, "{sign}{whole}.{fraction}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units(text: &str, places: u32) -> Result<u128, NumberError> {
        Literal::parse(text.as_bytes())?.unsigned(places)
    }

    #[test]
    fn amounts_are_exact_in_every_spelling() {
        let padded = "012.5000000000000000000000000000000000000000";
        for text in ["12.5", "+12.50", "1.25e1", "1250E-2", padded] {
            assert_eq!(units(text, 2), Ok(1250), "{text}");
        }
        assert_eq!(units("-0.0", 0), Ok(0));
        assert_eq!(units(&u128::MAX.to_string(), 0), Ok(u128::MAX));
    }

    #[test]
    fn what_does_not_fit_is_refused_with_its_cause() {
        use NumberError::*;
        let refused = [
            ("340282366920938463463374607431768211456", TooLarge),
            ("1e2147483647", TooLarge),
            ("1e-2147483648", TooFine(0)),
            ("1.5", TooFine(0)),
            ("-1", Negative),
            ("1,234", NotANumber),
            ("1.234.567", NotANumber),
            ("NaN", NotANumber),
            (".", NotANumber),
            ("1e", NotANumber),
        ];
        for (text, cause) in refused {
            assert_eq!(units(text, 0), Err(cause), "{text}");
        }
    }

    #[test]
    fn decimals_add_exactly_and_print_without_padding() {
        let decimal = |text: &str| Decimal::parse(text.as_bytes());
        let sum = |a, b| (decimal(a).unwrap() + decimal(b).unwrap()).to_string();
        assert_eq!(sum("0.1", "0.2"), "0.3");
        assert_eq!(sum("-1.50", "1"), "-0.5");
        assert_eq!(sum("1e3", "0"), "1000");
        assert_eq!(sum("1e27", "1e-28").len(), 28 + 1 + 28);
        assert_eq!(decimal("1e28"), Err(NumberError::TooLarge));
        assert_eq!(decimal("1e-29"), Err(NumberError::TooFine(28)));
    }
}
