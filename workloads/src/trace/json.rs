//! Picks the mapped members out of one line of JSON Lines.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Key;
use super::layout::{Column, same_name};
use super::row::Cell;

/// Numbers stay as written, so that they are read as exactly as those in CSV.
pub(super) fn pick<'a>(
    line: &'a [u8],
    columns: &[Column],
    cells: &mut [Cell<'a>],
) -> Result<(), String> {
    let mut json = serde_json::Deserializer::from_slice(line);
    json.deserialize_map(Picker { columns, cells })
        .and_then(|()| json.end())
        .map_err(|error| {
            let cause = error.to_string().replace("line 1 column", "byte");
            format!("cannot be read as one JSON object on one line: {cause}")
        })
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Picker<'p, 'a> {
    columns: &'p [Column],
    cells: &'p mut [Cell<'a>],
}

impl<'a> Visitor<'a> for Picker<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        while let Some((Text(name), value)) = members.next_entry::<Text<'a>, &'a RawValue>()? {
            for column in self
                .columns
                .iter()
                .filter(|column| same_name(&column.label, &name))
            {
                let cell = &mut self.cells[column.field];
                if !matches!(cell, Cell::Absent) {
                    return Err(M::Error::custom(format!("two members are named {name:?}")));
                }
                *cell = cell_of(value.get()).map_err(M::Error::custom)?;
            }
        }
        Ok(())
    }
}

/// The strings and numbers of an array.
pub(super) fn list(array: &[u8]) -> Option<Vec<Key>> {
    let key = |element: &RawValue| match cell_of(element.get()).ok()? {
        Cell::Text(text) if !text.is_empty() => str::from_utf8(&text).ok().map(Key::from),
        _ => None,
    };
    let elements: Vec<&RawValue> = serde_json::from_slice(array).ok()?;
    elements.into_iter().map(key).collect()
}

fn cell_of(value: &str) -> serde_json::Result<Cell<'_>> {
    Ok(match value.as_bytes() {
        b"null" => Cell::Text(Cow::default()),
        [b'{' | b'[', ..] => Cell::Nested(value),
        [b'"', ..] => Cell::Text(match serde_json::from_str::<Text>(value)?.0 {
            Cow::Borrowed(text) => text.as_bytes().trim_ascii().into(),
            Cow::Owned(text) => text.as_bytes().trim_ascii().to_vec().into(),
        }),
        plain => Cell::Text(plain.into()),
    })
}
