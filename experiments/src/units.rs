//! How fields are named and their numbers written, for people.

use crate::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Unit {
    #[default]
    Plain,
    /// A share of 1, shown in per cent.
    Share,
    Nanoseconds,
    Microseconds,
    Milliseconds,
}

impl Unit {
    pub fn of(field: &str, sample: Option<&Value>) -> Self {
        match field {
            _ if matches!(sample, Some(Value::Duration { .. })) => Self::Nanoseconds,
            "conflict_rate" | "observed_conflict_rate" | "wasted_work" | "disorder" => Self::Share,
            _ if field.ends_with("_share") => Self::Share,
            _ if field.ends_with("_ms") => Self::Milliseconds,
            _ if field.ends_with("_us") => Self::Microseconds,
            _ if field.ends_with("_ns") => Self::Nanoseconds,
            _ => Self::Plain,
        }
    }

    /// Writes a round number, such as an axis tick, with no digit lost.
    pub fn exact(self, value: f64) -> String {
        match self {
            // 1024 reads better than 1.024k.
            Self::Plain if value.abs() < 1e5 && value.round() % 100.0 != 0.0 => rounded(value, 9),
            _ => self.write(value, |number| rounded(number, 9)),
        }
    }

    /// Writes a measurement to three digits.
    pub fn brief(self, value: f64) -> String {
        self.write(value, |number| rounded(number, 3))
    }

    fn write(self, value: f64, digits: impl Fn(f64) -> String) -> String {
        let scaled = |value: f64, steps: &[(f64, &str)]| {
            let step = steps
                .iter()
                .find(|(size, _)| value.abs() >= size * (1.0 - 1e-9));
            let (size, suffix) = step.unwrap_or(&steps[steps.len() - 1]);
            format!("{}{suffix}", digits(value / size))
        };
        let times = [(1e9, " s"), (1e6, " ms"), (1e3, " µs"), (1.0, " ns")];
        match self {
            Self::Share => format!("{}%", digits(value * 100.0)),
            _ if value == 0.0 => "0".to_owned(),
            Self::Plain => scaled(value, &[(1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, "")]),
            Self::Nanoseconds => scaled(value, &times),
            Self::Microseconds => scaled(value * 1e3, &times),
            Self::Milliseconds => scaled(value * 1e6, &times),
        }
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

/// A setting's value, as a figure shows it.
pub fn show(field: &str, value: &Value) -> String {
    match (value, Unit::of(field, Some(value))) {
        (Value::Count(count), Unit::Plain) if count % 1000 != 0 => count.to_string(),
        (Value::Bool(_), _) => value.to_string(),
        (_, unit) => value
            .number()
            .map_or_else(|| value.to_string(), |number| unit.exact(number)),
    }
}

/// A field's name, for where its numbers carry their own unit.
pub fn without_unit(field: &str) -> &str {
    let stem = ["_ms", "_us", "_ns"]
        .iter()
        .find_map(|unit| field.strip_suffix(unit));
    stem.unwrap_or(field)
}

/// A field's name, as an axis shows it.
pub fn title(field: &str) -> String {
    let known = match field {
        "throughput" => "Throughput (events/s)",
        "speedup" => "Speed-up",
        "speedup_bound" => "Speed-up bound",
        "rate" => "Offered rate (events/s)",
        "work" => "Work per event",
        "disorder" => "Share of events delayed",
        "latency_p50_us" => "Median latency",
        "latency_p90_us" => "p90 latency",
        "latency_p99_us" => "p99 latency",
        "latency_p999_us" => "p99.9 latency",
        "latency_max_us" => "Highest latency",
        "abort_share" => "Aborts per event",
        "violation_share" => "Order violations",
        "speculated_share" => "Events run early",
        "cpu_seconds" => "CPU time (s)",
        _ => {
            let words = without_unit(field).replace('_', " ");
            let mut letters = words.chars();
            return letters
                .next()
                .into_iter()
                .flat_map(char::to_uppercase)
                .chain(letters)
                .collect();
        }
    };
    known.to_owned()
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
        assert_eq!(show("threads", &Value::Count(1024)), "1024");
    }
}
