//! Judges one of a trace's first records: is it the header, a row of data, or a title?

use crate::cells::{BLANKS, Dialect, NO_DELIMITER};
use crate::cutter::Rules;
use crate::doubts::{Sums, if_separated_by};
use crate::error::{Origin, excerpt};
use crate::json::{Member, plain_members};
use crate::layout::{Column, Format, Layout, Pick, Table, Widths};
use crate::mapping::{Unplaced, Wanted, index_of};
use crate::row::Row;
use crate::time::TimeSyntax;
use crate::{Consumer, Mapping, Message, Reading, Remedy};

/// Those that are found without being told.
const DELIMITERS: &[u8] = b",;\t";
/// Titles hold pipes too, so this is found only in a header that names every field.
pub(crate) const PIPE: u8 = b'|';
/// Those that a message may suggest.
const SUGGESTED: &[u8] = b",;\t|^~: ";

/// What the user said about a trace.
pub(crate) struct Expected<'a> {
    pub(crate) origin: &'a Origin,
    pub(crate) mapping: &'a Mapping,
    pub(crate) reading: &'a Reading,
    /// It says whether a row is valid data, which tells it from a header.
    pub(crate) consumer: &'a dyn Consumer,
}

/// A record that is not the header, and may be a title.
pub(crate) struct Miss {
    /// The fields that it has, and its cells. If no header follows, the closest miss is reported.
    pub(crate) closeness: (usize, usize),
    pub(crate) cause: Message,
    /// Set if it lacks only columns that are given by number. It is the header after all if the
    /// next record reads this way.
    pub(crate) if_rows_are_wider: Option<Box<Layout>>,
}

impl Expected<'_> {
    pub(crate) fn rules(&self) -> Rules<'_> {
        Rules {
            delimiters: (self.reading.delimiter.as_ref()).map_or(DELIMITERS, Rules::delimiters),
            quotes: !self.reading.no_quotes,
            comment: self.reading.comment.flatten(),
        }
    }

    pub(crate) fn dialect(&self, delimiter: u8) -> Dialect {
        Dialect {
            delimiter,
            quotes: !self.reading.no_quotes,
        }
    }

    fn required(&self) -> impl Iterator<Item = &Wanted> {
        self.mapping.wanted.iter().filter(|wanted| !wanted.optional)
    }

    fn layout(&self, format: Format, columns: Vec<Column>) -> Layout {
        Layout {
            origin: self.origin.clone(),
            reading: self.reading.clone(),
            format,
            columns,
            slots: self.mapping.slots,
            times: TimeSyntax::of(self.reading),
            decimal_mark: self.reading.decimal_mark,
            surveying: !self.reading.literal,
            watches: Vec::new(),
            other_clocks: Vec::new(),
        }
    }

    /// The layout of cells under `names`, with each field's picks.
    pub(crate) fn table(
        &self,
        delimiter: u8,
        names: &[String],
        fields: &[(&Wanted, Vec<Pick>)],
    ) -> Layout {
        let all = fields.iter().map(|(_, picks)| picks.clone());
        let (single, joins): (Vec<_>, _) = all.partition(|picks| picks.len() == 1);
        let mut table = Table {
            dialect: self.dialect(delimiter),
            names: names.to_vec(),
            picks: single.concat(),
            joins,
            header: Vec::new(),
            comment: self.reading.comment.flatten(),
            widths: None,
            sums: Sums::default(),
        };
        table.picks.sort_by_key(|pick| pick.index);
        let unnamed = names.iter().rev().take_while(|name| name.is_empty());
        let full = (names.len() - unnamed.count()).max(table.reach());
        table.widths = (!names.is_empty()).then(|| Widths {
            most: names.len().max(full),
            ..Widths::all(full)
        });
        let column = |(wanted, picks): &(&Wanted, Vec<Pick>)| {
            let labels = Vec::from_iter(picks.iter().map(|pick| table.label(pick)));
            wanted.labelled(labels.join(" + "))
        };
        let columns = fields.iter().map(column).collect();
        self.layout(Format::Delimited(table), columns)
    }

    pub(crate) fn reads(&self, layout: &Layout, record: &[u8]) -> bool {
        Row::reads(layout, record, self.consumer)
    }

    /// The layout of JSON Lines whose first object is `first`.
    pub(crate) fn json_lines(&self, first: &[u8]) -> Result<Layout, Message> {
        let (mut members, mut columns) = (Vec::new(), Vec::new());
        let names = Vec::from_iter(plain_members(first).into_iter().map(|(name, _)| name));
        for wanted in &self.mapping.wanted {
            let mut parts = wanted.parts(|name| Member::is_in(name, first));
            if wanted.is_sought && !Member::is_in(wanted.name, first) {
                match wanted.usually_named(&names)[..] {
                    [] => {}
                    [only] => parts = vec![&names[only]],
                    _ if wanted.dispensable => {}
                    [one, other, ..] => return Err(either(wanted, [&names[one], &names[other]])),
                }
            }
            for part in &parts {
                if index_of(part).is_some() && !Member::is_in(part, first) {
                    return Err(Message::from("JSON has no column numbers: use ")
                        + wanted.mapped_to("NAME"));
                }
                members.push(Member::new(wanted.field, part, first));
            }
            columns.push(wanted.labelled(parts.join("+")));
        }
        Ok(self.layout(Format::JsonLines(members), columns))
    }

    /// The layout of a file without a header, going by one of its rows.
    pub(crate) fn headless(&self, record: &[u8]) -> Result<Layout, Message> {
        let mut fields = Vec::new();
        for wanted in self.required() {
            let Ok(picks) = wanted.picks(&[]) else {
                let cause = "with " + Remedy::NoHeader + " columns have no names: use ";
                return Err(cause + wanted.mapped_to("NUMBER"));
            };
            fields.push((wanted, picks));
        }
        let with = |delimiter| self.table(delimiter, &[], &fields);
        let reads = |delimiter: &u8| self.reads(&with(*delimiter), record);
        let mut splitting = self.splitting(record);
        if self.reading.decimal_mark == Some(b',') && self.reading.delimiter.is_none() {
            // Where the row reads with its commas inside numbers, that is where they are.
            let others = splitting.iter().copied().filter(|&it| it != b',');
            if let Some(other) = others.chain([NO_DELIMITER]).find(reads) {
                splitting = vec![other];
            }
        }
        let mut readable = Vec::from_iter(splitting.iter().copied().filter(reads));
        if readable.is_empty() && self.may_guess() && fields.len() > 1 {
            readable.extend([PIPE, BLANKS].into_iter().find(reads));
        }
        let (([delimiter], _) | ([], [delimiter])) = (&readable[..], &splitting[..]) else {
            let cause = "more than one of comma, semicolon and tab could separate the cells: give ";
            return Err(Message::from(cause) + Remedy::Delimiter(None));
        };
        let mut layout = with(*delimiter);
        // Lines of a log have as many blanks as they like, and an unreadable row is no measure.
        if let Format::Delimited(table) = &mut layout.format
            && *delimiter != BLANKS
            && !readable.is_empty()
        {
            table.widths = Some(Widths::all(table.dialect.cells(record).count()));
        }
        Ok(layout)
    }

    /// The layout under this header, or why it is none. An error ends the search.
    pub(crate) fn header(&self, record: &[u8]) -> Result<Result<Layout, Miss>, Message> {
        let split = |delimiter| (delimiter, self.names(delimiter, record));
        let usual = (self.splitting(record).into_iter().map(split))
            .max_by_key(|(_, header)| self.closeness(header))
            .expect("there is always a way to split");
        let pipe = self.reading.delimiter.is_none().then_some(PIPE);
        let blanks = self.may_guess().then_some(BLANKS);
        let mut others = pipe.into_iter().chain(blanks).map(split);
        // A title has blanks too, and may have one field's name among its words.
        let is_enough =
            |delimiter| delimiter == PIPE || self.required().count() > 1 || is_directive(record);
        let (delimiter, header) = match self.has_all(&usual.1) {
            true => usual,
            false => (others.find(|(other, names)| self.names_all(names) && is_enough(*other)))
                .unwrap_or(usual),
        };
        // A header that only wants its delimiter is as close as one can be.
        let wants_delimiter = || SUGGESTED.iter().any(|&it| self.names_all(&split(it).1));
        let miss = |cause, if_rows_are_wider| Miss {
            closeness: match wants_delimiter() {
                true => (usize::MAX, 0),
                false => self.closeness(&header),
            },
            cause,
            if_rows_are_wider,
        };
        let other_delimiter = || self.other_delimiter(record, &header);

        let wanted = self.mapping.wanted.iter();
        let placed = Vec::from_iter(wanted.map(|wanted| (wanted, wanted.picks(&header))));
        for (wanted, picks) in &placed {
            if let Err(Unplaced::NoSuchName(name)) = picks
                && !wanted.optional
            {
                let remedy = match other_delimiter() {
                    Some(other) => other + "; otherwise " + wanted.any_column(),
                    None => wanted.instead_of(name, &header),
                };
                let cause = format!("no column is named {name:?} in {}; ", excerpt(record));
                return Ok(Err(miss(Message::from(cause) + remedy, None)));
            }
        }
        let mut fields = Vec::new();
        for (wanted, picks) in placed {
            match picks {
                Ok(picks) => fields.push((wanted, picks)),
                Err(Unplaced::NoSuchName(_)) => {}
                Err(Unplaced::Twice(places)) => {
                    return Err(either(wanted, places.map(|at| (at + 1).to_string())));
                }
            }
        }

        let mut layout = self.table(delimiter, &header, &fields);
        if let Some(table) = layout.table_mut().filter(|_| !self.reading.literal) {
            table.header = record.to_vec();
            if is_directive(record) {
                table.comment = self.reading.comment.unwrap_or(Some(b'#'));
            }
        }
        let picks = || {
            (fields.iter()).flat_map(|(wanted, picks)| picks.iter().map(move |pick| (wanted, pick)))
        };
        if let Some((wanted, pick)) = picks().find(|(_, pick)| pick.index >= header.len()) {
            let (field, column, width) = (wanted.name, pick.index + 1, header.len());
            let cause =
                format!("{field} is mapped to column {column}, but the header has only {width}");
            let cause = Message::from(cause).and(other_delimiter());
            return Ok(Err(miss(cause, Some(Box::new(layout)))));
        }
        if picks().all(|(wanted, pick)| wanted.optional || !pick.by_name) {
            let numbered_from_zero = header.len() > 1
                && (header.iter().enumerate()).all(|(at, name)| *name == at.to_string());
            if self.reads(&layout, record) && !numbered_from_zero {
                let cause = Message::from("this row reads as data, not as a header: pass ");
                return Err(cause + Remedy::NoHeader + " if the file has none");
            }
            if picks().all(|(_, pick)| header[pick.index].is_empty()) {
                let cause = "the mapped columns have no names in this header";
                return Ok(Err(miss(cause.into(), None)));
            }
        }
        Ok(Ok(layout))
    }

    fn may_guess(&self) -> bool {
        self.reading.delimiter.is_none() && !self.reading.literal
    }

    /// A header's names, without a mark that only makes it a comment.
    fn names(&self, delimiter: u8, record: &[u8]) -> Vec<String> {
        let dialect = self.dialect(delimiter);
        match record {
            _ if self.reading.literal => dialect.names(record),
            // W3C's names are between blanks, whatever the cells below are between.
            _ if is_directive(record) && b" \t".contains(&delimiter) => {
                dialect.with(BLANKS).names(&record[DIRECTIVE.len() + 1..])
            }
            [b'#', b' ', rest @ ..] if delimiter == BLANKS => dialect.names(rest),
            _ => dialect.names(record),
        }
    }

    fn closeness(&self, header: &[String]) -> (usize, usize) {
        let is_there = |wanted: &&Wanted| match wanted.picks(header) {
            Ok(picks) => picks.iter().all(|pick| pick.index < header.len()),
            Err(unplaced) => matches!(unplaced, Unplaced::Twice(..)),
        };
        (self.required().filter(is_there).count(), header.len())
    }

    fn names_all(&self, header: &[String]) -> bool {
        let by_name = |picks: Vec<Pick>| picks.iter().all(|pick| pick.by_name);
        header.len() > 1 && (self.required()).all(|wanted| wanted.picks(header).is_ok_and(by_name))
    }

    fn has_all(&self, header: &[String]) -> bool {
        self.closeness(header).0 == self.required().count()
    }

    /// The advice to try a delimiter that finds every field in `record`, or that splits what is
    /// otherwise one cell.
    fn other_delimiter(&self, record: &[u8], header: &[String]) -> Option<Message> {
        let enough = self.required().count().max(2);
        let split = |&delimiter: &u8| (delimiter, self.dialect(delimiter).names(record));
        let fits = |(_, names): &(u8, Vec<String>)| {
            self.has_all(names) || (header.len() == 1 && names.len() >= enough)
        };
        let candidates = SUGGESTED.iter().map(split).filter(fits);
        let (delimiter, _) = candidates.min_by_key(|(_, names)| !self.has_all(names))?;
        Some(if_separated_by(delimiter))
    }

    /// The delimiters that could be the record's. Never empty.
    fn splitting(&self, record: &[u8]) -> Vec<u8> {
        let splits = |delimiter: &u8| self.dialect(*delimiter).cells(record).nth(1).is_some();
        let found = match self.reading.delimiter {
            Some(given) => vec![given],
            None if self.may_guess() && is_directive(record) && !splits(&b'\t') => vec![BLANKS],
            None => DELIMITERS.iter().copied().filter(splits).collect(),
        };
        match found.is_empty() {
            true => vec![NO_DELIMITER],
            false => found,
        }
    }
}

const DIRECTIVE: &[u8] = b"#fields";

/// Whether it names the columns of a log, as W3C's and Zeek's do.
pub(crate) fn is_directive(record: &[u8]) -> bool {
    let start = record.split_at_checked(DIRECTIVE.len());
    matches!(start, Some((start, [b':' | b'\t', ..])) if start.eq_ignore_ascii_case(DIRECTIVE))
}

fn either(wanted: &Wanted, columns: [impl AsRef<str>; 2]) -> Message {
    let [one, other] = columns.each_ref().map(AsRef::as_ref);
    let field = wanted.name;
    let cause = format!("columns {one} and {other} could both be `{field}`: give ");
    Message::from(cause) + wanted.mapped_to(one) + " or " + wanted.mapped_to(other)
}
