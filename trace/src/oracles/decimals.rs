//! Amounts, prices and sizes.

use super::digits::Digits;
use crate::{Decimal, Literal, write_fixed};

/// What always fits 128 bits.
const SURE_DIGITS: usize = 38;

/// Returns whether the text was read as a [`Decimal`].
pub fn check(text: &[u8]) -> bool {
    let literal = Literal::parse(text);
    let decimal = Decimal::parse(text);
    let Some(expected) = str::from_utf8(text).ok().and_then(Digits::parse) else {
        assert!(literal.is_err() && decimal.is_err(), "it is no number");
        return false;
    };
    let may_overflow = expected.written > SURE_DIGITS;
    for scale in [0, 2, 18, 38] {
        let wanted = expected.units(scale).filter(|_| !expected.negative);
        let Ok(units) = literal.and_then(|literal| literal.unsigned(scale)) else {
            assert!(wanted.is_none() || may_overflow, "at scale {scale}");
            continue;
        };
        assert_eq!(Some(units), wanted, "at scale {scale}");
        let mut printed = Vec::new();
        write_fixed(&mut printed, &units.to_string(), scale as usize);
        let printed = Digits::parse(str::from_utf8(&printed).unwrap()).unwrap();
        assert_eq!(printed.plain(), expected.plain());
    }
    let fits = expected.whole_digits() <= 28 && expected.places() <= 28;
    let Ok(decimal) = decimal else {
        assert!(!fits || may_overflow, "it is within the limits");
        return false;
    };
    assert!(fits);
    assert_eq!(Some(decimal.to_string()), expected.plain());
    let nearest = expected.plain().unwrap().parse::<f64>().unwrap();
    assert_eq!(decimal.divided_by(1), nearest);
    let size = decimal.max(-decimal);
    let tripled = (size + size + size).to_string();
    assert_eq!(Some(tripled), expected.times(3).plain());
    assert_eq!(decimal < Decimal::default(), expected.negative);
    true
}

#[test]
fn numbers_are_read_as_long_arithmetic_reads_them() {
    use super::inputs::{seeds, text_of};

    let pieces = "0 1 7 12 000000000 999999999 3402823669209384634 . . e E- - + , inf";
    let pieces = Vec::from_iter(pieces.split(' '));
    let read =
        Vec::from_iter(seeds(5000).map(|mut rng| check(text_of(&mut rng, &pieces, 6).as_bytes())));
    let accepted = read.iter().filter(|read| **read).count();
    assert!((read.len() / 10..read.len() * 9 / 10).contains(&accepted));
}
