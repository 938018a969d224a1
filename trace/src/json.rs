//! Picks the mapped members out of one line of JSON Lines.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use crate::error::excerpt;
use crate::layout::{Column, same_name};
use crate::message::shell_word;
use crate::row::Cell;
use crate::signs::Signs;
use crate::{Key, Message, Remedy};

/// What a field takes from each object. One that joins several has them next to each other.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) field: usize,
    /// A name, or a path with points between its steps.
    path: String,
    has_steps: bool,
    /// The trace uses the name in two cases for two things, so one cannot stand in for the other.
    case_matters: bool,
}

/// How well a member fits a path, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    PathInOtherCase,
    Path,
    NameInOtherCase,
    Name,
}

impl Fit {
    fn is_exact(self) -> bool {
        matches!(self, Self::Path | Self::Name)
    }
}

/// The best fit in an object.
#[derive(Clone, Copy)]
struct Found<'a> {
    value: &'a RawValue,
    fit: Fit,
    /// Another member fits as well.
    tied: bool,
    /// Of two that fit, only one has the right case.
    both_cases: bool,
}

#[derive(Clone, Copy)]
struct Path<'p> {
    text: &'p str,
    has_steps: bool,
    case_matters: bool,
}

impl Member {
    pub(crate) fn new(field: usize, path: &str, first_line: &[u8]) -> Self {
        let found = Path::new(path).in_line(first_line);
        Self {
            field,
            path: path.to_owned(),
            has_steps: path.contains('.'),
            case_matters: found.is_some_and(|found| found.both_cases),
        }
    }

    pub(crate) fn is_in(path: &str, line: &[u8]) -> bool {
        Path::new(path).in_line(line).is_some()
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        same_name(&self.path, name)
    }

    fn path(&self) -> Path<'_> {
        Path {
            text: &self.path,
            has_steps: self.has_steps,
            case_matters: self.case_matters,
        }
    }
}

impl<'p> Path<'p> {
    fn new(text: &'p str) -> Self {
        Self {
            text,
            has_steps: text.contains('.'),
            case_matters: false,
        }
    }

    fn in_line(self, line: &[u8]) -> Option<Found<'_>> {
        self.within(serde_json::from_slice(line).ok()?)
    }

    /// In an array, a step is a position from 0.
    fn within(self, value: &RawValue) -> Option<Found<'_>> {
        let mut best = None;
        if value.get().starts_with('[') {
            let elements: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            let at: usize = self.text.split('.').next()?.parse().ok()?;
            self.offer(&at.to_string(), elements.get(at)?, &mut best);
        } else {
            let offer = |name: &str, value| self.offer(name, value, &mut best);
            each_member(value.get().as_bytes(), offer).ok()?;
        }
        best
    }

    /// Weighs one member against the best so far.
    #[inline]
    fn offer<'a>(self, name: &str, value: &'a RawValue, best: &mut Option<Found<'a>>) {
        let resembles = |step| !self.case_matters && same_name(step, name);
        let whole = |fit| Found {
            value,
            fit,
            tied: false,
            both_cases: false,
        };
        if name == self.text {
            return whole(Fit::Name).compete(best);
        } else if resembles(self.text) {
            return whole(Fit::NameInOtherCase).compete(best);
        } else if !self.has_steps {
            return;
        }
        // A name may have points of its own, so each is tried as the end of the first step.
        for (point, _) in self.text.match_indices('.') {
            let (step, rest) = (&self.text[..point], &self.text[point + 1..]);
            if (step == name || resembles(step))
                && let Some(inner) = (Path { text: rest, ..self }).within(value)
            {
                let fit = match step == name && inner.fit.is_exact() {
                    true => Fit::Path,
                    false => Fit::PathInOtherCase,
                };
                Found { fit, ..inner }.compete(best);
            }
        }
    }
}

impl Found<'_> {
    #[inline]
    fn compete(self, best: &mut Option<Self>) {
        *best = Some(match *best {
            None => self,
            Some(rival) if rival.fit == self.fit => Self {
                tied: true,
                ..rival
            },
            Some(rival) => {
                let winner = if rival.fit > self.fit { rival } else { self };
                Self {
                    both_cases: winner.both_cases || rival.fit.is_exact() != self.fit.is_exact(),
                    ..winner
                }
            }
        });
    }
}

/// Fills the cells. Numbers stay as written, so that they are read as exactly as those in CSV.
pub(crate) fn pick<'a>(
    line: &'a [u8],
    members: &[Member],
    cells: &mut [Cell<'a>],
) -> Result<Signs, String> {
    let unreadable = |error: serde_json::Error| {
        let cause = error.to_string().replace("line 1 column", "byte");
        format!("cannot be read as one JSON object on one line: {cause}")
    };
    let mut found: SmallVec<[Option<Found<'a>>; 8]> = smallvec![None; members.len()];
    let slots = found.as_mut_slice();
    each_member(line, |name, value| {
        for (member, best) in members.iter().zip(&mut *slots) {
            member.path().offer(name, value, best);
        }
    })
    .map_err(unreadable)?;

    let mut signs = Signs::NONE;
    let mut previous = None;
    for (member, found) in members.iter().zip(&*slots) {
        let cell = match found {
            Some(Found { tied: true, .. }) => {
                return Err(format!("two members are named {:?}", member.path));
            }
            Some(found) => {
                if found.both_cases {
                    signs = signs | Signs::BOTH_CASES;
                }
                if !found.fit.is_exact() {
                    signs = signs | Signs::OTHER_CASE;
                }
                cell_of(found.value.get()).map_err(unreadable)?
            }
            None => Cell::Absent,
        };
        let slot = &mut cells[member.field];
        *slot = match previous.replace(member.field) == Some(member.field) {
            true => std::mem::take(slot).joined(cell),
            false => cell,
        };
    }
    Ok(signs)
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[inline]
fn each_member<'a>(
    object: &'a [u8],
    visit: impl FnMut(&str, &'a RawValue),
) -> serde_json::Result<()> {
    struct Each<F>(F);

    impl<'a, F: FnMut(&str, &'a RawValue)> Visitor<'a> for Each<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(mut self, mut members: M) -> Result<(), M::Error> {
            while let Some((Text(name), value)) = members.next_entry::<Text<'a>, &'a RawValue>()? {
                (self.0)(&name, value);
            }
            Ok(())
        }
    }

    let mut json = serde_json::Deserializer::from_slice(object);
    json.deserialize_map(Each(visit)).and_then(|()| json.end())
}

/// The paths and texts of the members that are no arrays, down to a few objects deep.
pub(crate) fn plain_members(object: &[u8]) -> Vec<(String, Vec<u8>)> {
    fn collect(object: &[u8], prefix: &str, depth: usize, members: &mut Vec<(String, Vec<u8>)>) {
        drop(each_member(object, |name, value| {
            match cell_of(value.get()) {
                Ok(Cell::Text(text)) => {
                    members.push((format!("{prefix}{name}"), text.into_owned()))
                }
                Ok(Cell::Nested(inner)) if depth < 3 && name.len() < 100 => {
                    let prefix = format!("{prefix}{name}.");
                    collect(inner.as_bytes(), &prefix, depth + 1, members);
                }
                _ => {}
            }
        }));
    }
    let mut members = Vec::new();
    collect(object, "", 0, &mut members);
    members
}

/// An element of a trace that is one array: an array as a row of CSV, and else as a line of JSON.
pub(crate) fn as_line(element: &RawValue) -> serde_json::Result<String> {
    let line = element.get().replace(['\n', '\r'], " ");
    if !line.starts_with('[') {
        return Ok(line);
    }
    let quoted = |value: &RawValue| {
        let text = match cell_of(value.get())? {
            Cell::Text(text) => String::from_utf8_lossy(&text).into_owned(),
            _ => value.get().to_owned(),
        };
        Ok(format!("\"{}\"", text.replace('"', "\"\"")))
    };
    let cells = serde_json::from_str::<Vec<&RawValue>>(&line)?.into_iter();
    let cells = cells.map(quoted).collect::<serde_json::Result<Vec<_>>>()?;
    Ok(cells.join(","))
}

/// The strings and numbers of an array.
pub(crate) fn list(array: &[u8], key: impl Fn(&str) -> Key) -> Option<Vec<Key>> {
    let key = |element: &RawValue| match cell_of(element.get()).ok()? {
        Cell::Text(text) if !text.is_empty() => str::from_utf8(&text).ok().map(&key),
        _ => None,
    };
    let elements: Vec<&RawValue> = serde_json::from_slice(array).ok()?;
    elements.into_iter().map(key).collect()
}

#[inline]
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

/// Where else in this line a column may be that is absent, or is an array or an object.
pub(crate) fn whereabouts(line: &[u8], column: &Column) -> Option<Message> {
    let mut leaves = Vec::new();
    collect_leaves(&serde_json::from_slice(line).ok()?, "", &mut leaves);
    let map = |path: &str| Remedy::Map {
        field: column.field_name,
        column: path.to_owned(),
    };
    let name = column.label.rsplit('.').next()?;
    for Leaf { path, rows } in &leaves {
        let last = path.rsplit('.').next()?;
        if rows.iter().any(|member| same_name(member, name)) {
            let filter = shell_word(&format!(".{path}[]"));
            return Some(format!("if the rows are the elements of {path:?}, put each on a line, as `jq -c {filter}` does").into());
        } else if rows.is_empty() && same_name(last, name) && *path != column.label {
            return Some(Message::from("did you mean ") + map(path) + "?");
        }
    }
    let paths = Vec::from_iter(leaves.iter().map(|leaf| leaf.path.as_str())).join(" ");
    let paths = excerpt(paths.as_bytes());
    Some(Message::from("use ") + map("PATH") + format!(", where this row has {paths}"))
}

/// A member that is no object.
struct Leaf {
    path: String,
    /// If it is an array of objects, the first one's names.
    rows: Vec<String>,
}

/// `serde_json` has refused nesting beyond 128 levels, which bounds the recursion.
fn collect_leaves(object: &Value, prefix: &str, leaves: &mut Vec<Leaf>) {
    const MAX_LEAVES: usize = 1000;
    const MAX_PATH_BYTES: usize = 200;
    for (name, value) in object.as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        let is_showable = path.len() <= MAX_PATH_BYTES && !path.contains(char::is_control);
        if leaves.len() == MAX_LEAVES || !is_showable {
            continue;
        }
        match value {
            Value::Object(_) => collect_leaves(value, &format!("{path}."), leaves),
            _ => {
                let first = value.get(0).and_then(Value::as_object);
                let rows = first.into_iter().flat_map(|first| first.keys().cloned());
                let rows = rows.collect();
                leaves.push(Leaf { path, rows });
            }
        }
    }
}
