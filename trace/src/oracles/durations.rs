//! Durations, as parameters and flags take them.

use inorder_stm::params::{Value, parse_duration};

use super::digits::Digits;

/// With so few digits, no step of the parser's arithmetic can overflow.
const SURE_DIGITS: usize = 24;

fn expected_nanos(text: &str) -> Option<u128> {
    let text = text.trim();
    let unit = text.trim_start_matches(|letter| "0123456789.".contains(letter));
    let (number, unit) = (&text[..text.len() - unit.len()], unit.trim_start());
    let unit_ns = match unit.to_lowercase().as_str() {
        "" if number == "0" => 0,
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" | "min" | "mins" if unit != "M" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        "d" => 86_400_000_000_000,
        _ => return None,
    };
    (Digits::parse(number)?.times(unit_ns).units(0)).filter(|nanos| *nanos <= u128::from(u64::MAX))
}

/// Returns whether the text was read as a duration.
pub fn check(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    let expected = expected_nanos(&text);
    let Some(duration) = parse_duration(&text) else {
        let may_overflow = text.matches(char::is_numeric).count() > SURE_DIGITS;
        assert!(expected.is_none() || may_overflow, "{text:?}");
        return false;
    };
    assert_eq!(Some(duration.as_nanos()), expected, "{text:?}");
    let printed = Value::Duration(duration).to_string();
    assert_eq!(parse_duration(&printed), Some(duration));
    true
}

#[test]
fn durations_are_read_as_long_arithmetic_reads_them() {
    use super::inputs::{seeds, text_of};

    let numbers = Vec::from_iter("0|1|25|000|213503|18446744073|.|-| ".split('|'));
    let units = ["ns", "us", "µs", "ms", "s", "m", "M", "min", "H", "d", "e3"];
    assert!(check(b"5mins"));
    let text = |mut rng| text_of(&mut rng, &numbers, 4) + &text_of(&mut rng, &units, 2);
    let read = Vec::from_iter(seeds(5000).map(|rng| check(text(rng).as_bytes())));
    assert!(read.iter().filter(|read| **read).count() > read.len() / 20);
}
