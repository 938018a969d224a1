//! Open-ended rows as CSV.

use indexmap::IndexSet;

use crate::{Fields, Value};

/// A header of every name in `lines`, then the lines. An absent field is an empty cell.
pub fn csv(lines: &[Fields]) -> Vec<u8> {
    let columns: IndexSet<&str> = lines.iter().flat_map(Fields::names).collect();
    let header = (!columns.is_empty()).then(|| columns.iter().map(|name| as_text(name)).collect());
    encode(
        header.into_iter().chain(
            lines
                .iter()
                .map(|line| cells(line, columns.iter().copied())),
        ),
    )
}

pub fn cells<'a>(line: &Fields, columns: impl Iterator<Item = &'a str>) -> Vec<String> {
    let cell = |name| match line.get(name) {
        Some(Value::Text(text)) => as_text(text),
        value => value.map(Value::to_string).unwrap_or_default(),
    };
    columns.map(cell).collect()
}

pub fn encode(records: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    records
        .into_iter()
        .try_for_each(|record| writer.write_record(record))
        .expect("records are equally long");
    writer.into_inner().expect("writing to memory cannot fail")
}

/// A spreadsheet would run text that starts like a formula.
fn as_text(text: &str) -> String {
    let quote = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        "'"
    } else {
        ""
    };
    format!("{quote}{text}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_columns_are_kept_and_formulas_stay_text() {
        let lines = [
            Fields::new().with("a", -1.5),
            Fields::new().with("b", "=1,2"),
        ];
        assert_eq!(
            String::from_utf8(csv(&lines)).unwrap(),
            "a,b\n-1.5,\n,\"'=1,2\"\n"
        );
    }
}
