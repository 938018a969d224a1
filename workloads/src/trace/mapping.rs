//! From the column that a user names to the cells that it means.

use super::layout::{Column, Layout, Pick, same_name};
use super::{Message, Remedy};

/// A field to read, and the column that it is mapped to.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub(crate) field: usize,
    pub(crate) name: &'static str,
    /// A name or a number from 1, or several with `+` between them.
    pub(crate) column: String,
    pub(crate) optional: bool,
}

/// Why a header does not say where a field is.
pub(super) enum Unplaced<'a> {
    NoSuchName(&'a str),
    Twice(&'a str, [usize; 2]),
}

pub(super) fn index_of(column: &str) -> Option<usize> {
    column.trim().parse::<usize>().ok()?.checked_sub(1)
}

/// The columns of this name. The strictest way of comparing that finds any decides.
fn named(header: &[String], name: &str) -> Vec<usize> {
    let ways: [fn(&str, &str) -> bool; 3] = [
        |a, b| a == b,
        same_name,
        |a, b| same_name(&a.replace([' ', '-'], "_"), &b.replace([' ', '-'], "_")),
    ];
    let places = ways.into_iter().map(|matches| {
        Vec::from_iter((0..header.len()).filter(|&at| matches(&header[at], name.trim())))
    });
    places
        .into_iter()
        .find(|places| !places.is_empty())
        .unwrap_or_default()
}

impl Wanted {
    /// The columns to join, or else the one. `is_column` says whether the trace has such a name.
    pub(super) fn parts(&self, is_column: impl Fn(&str) -> bool) -> Vec<&str> {
        let whole = self.column.trim();
        let parts = Vec::from_iter(whole.split('+').map(str::trim));
        match parts.len() == 1 || parts.contains(&"") || is_column(whole) {
            true => vec![whole],
            false => parts,
        }
    }

    /// Its cells. One that is given by number may lie beyond the header.
    pub(super) fn picks(&self, header: &[String]) -> Result<Vec<Pick>, Unplaced<'_>> {
        let pick = |index, by_name| Pick {
            field: self.field,
            index,
            by_name,
        };
        let place = |part| match index_of(part) {
            Some(index) => Ok(pick(index, false)),
            None => match named(header, part)[..] {
                [] => Err(Unplaced::NoSuchName(part)),
                [index] => Ok(pick(index, true)),
                [first, second, ..] => Err(Unplaced::Twice(part, [first, second])),
            },
        };
        let parts = self.parts(|name| !named(header, name).is_empty());
        parts.into_iter().map(place).collect()
    }

    pub(super) fn labelled(&self, label: String) -> Column {
        Column {
            field: self.field,
            field_name: self.name,
            label,
            optional: self.optional,
        }
    }

    pub(super) fn mapped_to(&self, column: impl Into<String>) -> Remedy {
        Remedy::Map {
            field: self.name,
            column: column.into(),
        }
    }

    /// What to do about a name that the header lacks.
    pub(super) fn instead_of(&self, missing: &str, header: &[String]) -> Message {
        let likeness =
            |at: &usize| strsim::jaro_winkler(&header[*at].to_lowercase(), &missing.to_lowercase());
        let nearest = (0..header.len())
            .filter(|&at| header[at].len() < 100)
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
            .filter(|nearest| likeness(nearest) > 0.8);
        let Some(nearest) = nearest else {
            return self.any_column();
        };
        let nearest = spelled(header, nearest);
        let parts = self.parts(|name| name == missing).into_iter();
        let parts = Vec::from_iter(parts.map(|part| if part == missing { &nearest } else { part }));
        Message::from("did you mean ") + self.mapped_to(parts.join("+")) + "?"
    }

    pub(super) fn any_column(&self) -> Message {
        Message::from("use ")
            + self.mapped_to("COLUMN")
            + ", with "
            + Remedy::NoHeader
            + " if the file has no header"
    }
}

/// A column as a user can give it: by its name if that can mean nothing else, or else by number.
fn spelled(header: &[String], index: usize) -> String {
    let name = &header[index];
    let awkward = |letter: char| letter.is_control() || ",=+\u{fffd}".contains(letter);
    match name.contains(awkward) || index_of(name).is_some() || named(header, name) != [index] {
        true => (index + 1).to_string(),
        false => name.clone(),
    }
}

impl Layout {
    /// The mapping that puts a column of dates before this field, if the header has an unused one.
    pub(super) fn with_date(&self, field: usize) -> Option<Remedy> {
        let table = self.table()?;
        let time = table.picks.iter().find(|pick| pick.field == field)?;
        let is_date = |at: &usize| {
            let name = table.names[*at].to_lowercase();
            let mut words = name.split(|letter: char| !letter.is_alphabetic());
            words.any(|word| matches!(word, "date" | "day" | "tradedate"))
                && table.all_picks().all(|pick| pick.index != *at)
        };
        let date = (0..table.names.len()).find(is_date)?;
        table.names.get(time.index)?;
        Some(Remedy::Map {
            field: self.column(field)?.field_name,
            column: [date, time.index]
                .map(|at| spelled(&table.names, at))
                .join("+"),
        })
    }
}
