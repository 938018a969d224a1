//! How fields are named and their numbers written, for people.

pub use inorder_stm::measure::Unit;

use crate::Value;
use crate::measures::Measures;

/// Writes numbers with their unit.
pub trait WriteUnit {
    /// Writes a round number, such as an axis tick, with no digit lost.
    fn exact(self, value: f64) -> String;

    /// Writes a measurement to three digits.
    fn brief(self, value: f64) -> String;
}

impl WriteUnit for Unit {
    fn exact(self, value: f64) -> String {
        match self {
            // 1024 reads better than 1.024k.
            Self::Plain | Self::PerSecond | Self::Seconds
                if value.abs() < 1e5 && value.round() % 100.0 != 0.0 =>
            {
                rounded(value, 9)
            }
            _ => write(self, value, 9),
        }
    }

    fn brief(self, value: f64) -> String {
        write(self, value, 3)
    }
}

fn write(unit: Unit, value: f64, digits: i32) -> String {
    let scaled = |value: f64, steps: &[(f64, &str)]| {
        let step = steps
            .iter()
            .find(|(size, _)| value.abs() >= size * (1.0 - 1e-9));
        let (size, suffix) = step.unwrap_or(&steps[steps.len() - 1]);
        format!("{}{suffix}", rounded(value / size, digits))
    };
    let times = [(1e9, " s"), (1e6, " ms"), (1e3, " µs"), (1.0, " ns")];
    match unit {
        Unit::Share => format!("{}%", rounded(value * 100.0, digits)),
        _ if value == 0.0 => "0".to_owned(),
        Unit::Nanoseconds => scaled(value, &times),
        Unit::Microseconds => scaled(value * 1e3, &times),
        Unit::Milliseconds => scaled(value * 1e6, &times),
        Unit::Bytes => scaled(
            value,
            &[(1e9, " GB"), (1e6, " MB"), (1e3, " kB"), (1.0, " B")],
        ),
        _ => scaled(value, &[(1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, "")]),
    }
}

/// So many significant `digits`, or all of those before the point.
pub fn rounded(value: f64, digits: i32) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    let magnitude = value.abs().log10().floor() as i32;
    if !(-5..12).contains(&magnitude) {
        return format!("{value:.1e}");
    }
    let text = format!("{value:.*}", (digits - 1 - magnitude).max(0) as usize);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        text
    }
}

/// A value as a number of `unit`s. Only a duration needs converting.
pub fn in_unit(value: &Value, unit: Unit) -> Option<f64> {
    let nanoseconds = match (value, unit) {
        (Value::Duration(_), Unit::Seconds) => 1e9,
        (Value::Duration(_), Unit::Milliseconds) => 1e6,
        (Value::Duration(_), Unit::Microseconds) => 1e3,
        _ => 1.0,
    };
    Some(value.number()? / nanoseconds)
}

/// A setting's value, as a figure shows it.
pub fn show(field: &str, value: &Value) -> String {
    match (value, Measures::default().unit(field, Some(value))) {
        (Value::Integer(count), Unit::Plain | Unit::PerSecond) if count % 1000 != 0 => {
            count.to_string()
        }
        (Value::Flag(_), _) => value.to_string(),
        (_, unit) => value
            .number()
            .map_or_else(|| value.to_string(), |number| unit.exact(number)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_carry_their_unit() {
        assert_eq!(Unit::Plain.exact(2_500_000.0), "2.5M");
        assert_eq!(
            [1024.0, 1500.0].map(|tick| Unit::Plain.exact(tick)),
            ["1024", "1.5k"]
        );
        assert_eq!(Unit::Plain.exact(0.1 + 0.2), "0.3");
        assert_eq!(Unit::Plain.brief(123_456.0), "123k");
        assert_eq!(Unit::Share.exact(0.001), "0.1%");
        assert_eq!(Unit::Nanoseconds.exact(10_000.0), "10 µs");
        assert_eq!(Unit::Microseconds.brief(1234.0), "1.23 ms");
        assert_eq!(show("threads", &Value::Integer(1024)), "1024");
    }
}
