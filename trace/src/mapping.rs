//! From the column that a user names to the cells that it means.

use crate::field::usual_names;
use crate::layout::{Column, Layout, Pick, Unused, same_name};
use crate::reading::is_none;
use crate::{Field, Message, Order, Reading, Remedy};

/// An operator's fields, and the columns that a [`Reading`] gives them.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub(crate) wanted: Vec<Wanted>,
    pub(crate) slots: usize,
    /// The fields that order and pace the rows.
    pub(crate) time: Option<usize>,
    pub(crate) arrival: Option<usize>,
    /// Whether nothing is known to need the times but to put rows in order.
    pub(crate) time_only_orders: bool,
    pub(crate) partitions: Vec<usize>,
    /// The field that names instruments, unless the user has spoken of it.
    pub(crate) instruments: Option<(usize, &'static str)>,
}

impl Mapping {
    /// `needs` says whether an optional field is required after all. With `by_time`, rows are put
    /// in order by a column of times if there is one, although no field is named `time`.
    /// The error says why the reading's `map` doesn't fit.
    pub fn new(
        operator: &str,
        own: &[Field],
        needs: &dyn Fn(usize) -> bool,
        by_time: bool,
        reading: &Reading,
    ) -> Result<Self, String> {
        let mut fields = own.to_vec();
        let [time, arrival] = ["time", "arrival"].map(|name| {
            let place = fields.iter().position(|field| field.name == name);
            place.unwrap_or_else(|| {
                fields.push(Field::optional(name));
                fields.len() - 1
            })
        });
        check_map(operator, &fields, &reading.map)?;
        let mapped = |field: &str| {
            let mut map = reading.map.iter();
            map.find_map(|(name, column)| name.eq_ignore_ascii_case(field).then_some(&**column))
        };
        let has_arrival = mapped("arrival").is_some_and(|column| !is_none(column));
        let paced_by = (reading.pace).map(|_| if has_arrival { arrival } else { time });
        let is_measured = |place: usize| {
            !fields[place].optional
                || (place < own.len() && needs(place))
                || Some(place) == paced_by
                || (place == time && reading.reorder.is_some())
        };
        let is_taken = |name: &&str| {
            fields.iter().any(|field| field.name == *name)
                || (reading.map.iter()).any(|(_, column)| same_name(column, name))
        };
        let mut wanted = Vec::new();
        for (place, field) in fields.iter().enumerate() {
            let needed = is_measured(place) || (place == time && reading.asks_to_sort());
            let is_sought = place < own.len() || (place == time && by_time && !reading.literal);
            let (column, others) = match mapped(field.name) {
                Some(column) if is_none(column) && !needed => continue,
                None if !needed && !is_sought => continue,
                None if !reading.literal => (field.name, usual_names(field.name)),
                column => (column.unwrap_or(field.name), &[][..]),
            };
            let free = |names: &&[&'static str]| {
                Vec::from_iter(names.iter().copied().filter(|name| !is_taken(name)))
            };
            wanted.push(Wanted {
                field: place,
                name: field.name,
                column: column.to_owned(),
                usual_names: others.iter().map(free).collect(),
                is_sought: mapped(field.name).is_none() && !reading.literal,
                optional: !needed && mapped(field.name).is_none(),
                dispensable: place == time
                    && !needed
                    && reading.order == Some(Order::File)
                    && !reading.literal,
            });
        }
        let is_unspoken = |place: &usize| mapped(own[*place].name).is_none() && !reading.literal;
        let having = |has: fn(&Field) -> bool| (0..own.len()).filter(move |&at| has(&own[at]));
        Ok(Self {
            slots: fields.len(),
            time: Some(time).filter(|time| wanted.iter().any(|wanted| wanted.field == *time)),
            arrival: paced_by,
            time_only_orders: !is_measured(time) && !reading.literal,
            partitions: having(|field| field.partitions).collect(),
            instruments: (having(|field| field.names_instruments).find(is_unspoken))
                .map(|place| (place, own[place].name)),
            wanted,
        })
    }
}

fn check_map(operator: &str, fields: &[Field], map: &[(String, String)]) -> Result<(), String> {
    let names = Vec::from_iter(fields.iter().map(|field| field.name));
    for (at, (name, column)) in map.iter().enumerate() {
        if !names.iter().any(|field| field.eq_ignore_ascii_case(name)) {
            let names = names.join(", ");
            return Err(format!(
                "{operator} has no field `{name}`; write FIELD=COLUMN, with one of {names}"
            ));
        } else if (map[..at].iter()).any(|(earlier, _)| earlier.eq_ignore_ascii_case(name)) {
            return Err(format!("`{name}` is mapped twice"));
        } else if matches!(column.trim(), "" | "0") {
            return Err(format!(
                "`{name}` needs a column's name, or its number from 1"
            ));
        }
    }
    Ok(())
}

/// A field to read, and the column that it is mapped to.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub(crate) field: usize,
    pub(crate) name: &'static str,
    /// A name or a number from 1, or several with `+` between them.
    pub(crate) column: String,
    /// What else it may be named. An earlier list wins.
    pub(crate) usual_names: Vec<Vec<&'static str>>,
    /// Whether its column is for the reader to find.
    pub(crate) is_sought: bool,
    pub(crate) optional: bool,
    /// It is a time that is only counted for the report, so any column or none will do.
    pub(crate) dispensable: bool,
}

/// Why a header does not say where a field is.
pub(crate) enum Unplaced<'a> {
    NoSuchName(&'a str),
    Twice([usize; 2]),
}

pub(crate) fn index_of(column: &str) -> Option<usize> {
    column.trim().parse::<usize>().ok()?.checked_sub(1)
}

/// The columns of this name. The strictest way of comparing that finds any decides.
fn named(header: &[String], name: &str) -> Vec<usize> {
    let ways: [fn(&str, &str) -> bool; 3] = [
        |a, b| a == b,
        same_name,
        |a, b| same_name(&a.replace([' ', '-'], "_"), &b.replace([' ', '-'], "_")),
    ];
    let mut places = ways.into_iter().map(|matches| {
        Vec::from_iter((0..header.len()).filter(|&at| matches(&header[at], name.trim())))
    });
    places.find(|at| !at.is_empty()).unwrap_or_default()
}

impl Wanted {
    /// The columns of its own name or else a usual one, which may be marked as in `#time` or `<DATE>`.
    pub(crate) fn usually_named(&self, header: &[String]) -> Vec<usize> {
        let bare = |name: &String| name.trim_matches(['#', '<', '>', ' ', '@']).to_owned();
        let header = Vec::from_iter(header.iter().map(bare));
        let own = [vec![self.name]];
        let lists = own.iter().chain(&self.usual_names);
        let mut places =
            lists.map(|names| Vec::from_iter(names.iter().flat_map(|name| named(&header, name))));
        places.find(|at| !at.is_empty()).unwrap_or_default()
    }

    /// The columns to join, or else the one. `is_column` says whether the trace has such a name.
    pub(crate) fn parts(&self, is_column: impl Fn(&str) -> bool) -> Vec<&str> {
        let whole = self.column.trim();
        let parts = Vec::from_iter(whole.split('+').map(str::trim));
        match parts.len() == 1 || parts.contains(&"") || is_column(whole) {
            true => vec![whole],
            false => parts,
        }
    }

    /// Its cells. One that is given by number may lie beyond the header.
    pub(crate) fn picks(&self, header: &[String]) -> Result<Vec<Pick>, Unplaced<'_>> {
        let pick = |index, by_name| Pick {
            field: self.field,
            index,
            by_name,
        };
        let places = |name| match named(header, name) {
            none if none.is_empty() && self.is_sought => self.usually_named(header),
            places => places,
        };
        let place = |part| match index_of(part) {
            Some(index) => Ok(pick(index, false)),
            None => match places(part)[..] {
                [] => Err(Unplaced::NoSuchName(part)),
                [index] => Ok(pick(index, true)),
                [index, ..] if self.dispensable => Ok(pick(index, true)),
                [first, second, ..] => Err(Unplaced::Twice([first, second])),
            },
        };
        let parts = self.parts(|name| !named(header, name).is_empty());
        parts.into_iter().map(place).collect()
    }

    pub(crate) fn labelled(&self, label: String) -> Column {
        Column {
            field: self.field,
            field_name: self.name,
            label,
            optional: self.optional,
        }
    }

    pub(crate) fn mapped_to(&self, column: impl Into<String>) -> Remedy {
        Remedy::Map {
            field: self.name,
            column: column.into(),
        }
    }

    /// What to do about a name that the header lacks.
    pub(crate) fn instead_of(&self, missing: &str, header: &[String]) -> Message {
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

    pub(crate) fn any_column(&self) -> Message {
        let mapping = "use " + self.mapped_to("COLUMN");
        mapping + ", with " + Remedy::NoHeader + " if the file has no header"
    }
}

/// A column as a user can give it: by its name if that can mean nothing else, or else by number.
fn spelled(header: &[String], index: usize) -> String {
    let Some(name) = header.get(index) else {
        return (index + 1).to_string();
    };
    let awkward = |letter: char| letter.is_control() || ",=+\u{fffd}".contains(letter);
    match name.contains(awkward) || index_of(name).is_some() || named(header, name) != [index] {
        true => (index + 1).to_string(),
        false => name.clone(),
    }
}

impl Layout {
    /// An unused column, as a user can give it.
    pub(crate) fn spelled(&self, column: &Unused) -> String {
        match self.table() {
            Some(table) => spelled(&table.names, column.index),
            None => column.name.clone(),
        }
    }

    /// The one column that a field takes, likewise.
    pub(crate) fn spelled_field(&self, field: usize) -> Option<String> {
        let Some(table) = self.table() else {
            return Some(self.column(field)?.label.clone());
        };
        let index = table.picks.iter().find(|pick| pick.field == field)?.index;
        Some(spelled(&table.names, index))
    }
}
