//! Judges one of a trace's first records: is it the header, a row of data, or a title?

use super::cells::{BLANKS, Dialect, NO_DELIMITER};
use super::cutter::Rules;
use super::error::excerpt;
use super::json::Member;
use super::layout::{Column, Format, Layout, Pick, Table};
use super::mapping::{Unplaced, Wanted, index_of};
use super::misfit::if_separated_by;
use super::row::Row;
use super::time::TimeSyntax;
use super::{Message, Remedy};

/// Those that are found without being told.
const DELIMITERS: &[u8] = b",;\t";
/// Titles hold pipes too, so this is found only in a header that names every field.
pub(super) const PIPE: u8 = b'|';
/// Those that a message may suggest.
const SUGGESTED: &[u8] = b",;\t|^~: ";

/// What the user said about a trace.
pub(crate) struct Expected<'a> {
    pub(crate) file: &'a str,
    pub(crate) wanted: &'a [Wanted],
    pub(crate) has_header: bool,
    pub(crate) delimiter: Option<u8>,
    pub(crate) quotes: bool,
    pub(crate) times: &'a TimeSyntax,
    pub(crate) decimal_comma: bool,
    pub(crate) skip_bad_rows: bool,
    /// Whether a row is valid data, which tells it from a header.
    pub(crate) is_data: &'a dyn Fn(&Row<'_>) -> bool,
}

/// A record that is not the header, and may be a title.
pub(super) struct Miss {
    /// The fields that it has, and its cells. If no header follows, the closest miss is reported.
    pub(super) closeness: (usize, usize),
    pub(super) cause: Message,
    /// Set if it lacks only columns that are given by number. It is the header after all if the
    /// next record reads this way.
    pub(super) if_rows_are_wider: Option<Box<Layout>>,
}

impl Expected<'_> {
    pub(super) fn rules(&self) -> Rules<'_> {
        Rules {
            delimiters: self
                .delimiter
                .as_ref()
                .map_or(DELIMITERS, Rules::delimiters),
            quotes: self.quotes,
        }
    }

    pub(super) fn dialect(&self, delimiter: u8) -> Dialect {
        Dialect {
            delimiter,
            quotes: self.quotes,
        }
    }

    fn required(&self) -> impl Iterator<Item = &Wanted> {
        self.wanted.iter().filter(|wanted| !wanted.optional)
    }

    fn layout(&self, format: Format, columns: Vec<Column>) -> Layout {
        Layout {
            file: self.file.to_owned(),
            format,
            columns,
            times: self.times.clone(),
            decimal_comma: self.decimal_comma,
        }
    }

    /// The layout of cells under `names`, with each field's picks.
    pub(super) fn table(
        &self,
        delimiter: u8,
        names: &[String],
        fields: &[(&Wanted, Vec<Pick>)],
    ) -> Layout {
        let label = |pick: &Pick| match names.get(pick.index) {
            Some(name) => format!(
                "{} ({})",
                pick.index + 1,
                excerpt(name.as_bytes()).trim_matches('"')
            ),
            None => (pick.index + 1).to_string(),
        };
        let column = |(wanted, picks): &(&Wanted, Vec<Pick>)| {
            wanted.labelled(Vec::from_iter(picks.iter().map(label)).join(" + "))
        };
        let all = fields.iter().map(|(_, picks)| picks.clone());
        let (single, joins): (Vec<_>, _) = all.partition(|picks| picks.len() == 1);
        let mut table = Table {
            dialect: self.dialect(delimiter),
            names: names.to_vec(),
            picks: single.concat(),
            joins,
            width: None,
            // An empty cell between blanks vanishes, and a mark of comment names no column.
            fewer_may_shift: delimiter == BLANKS
                || names.first().is_some_and(|name| name.starts_with('#')),
        };
        table.picks.sort_by_key(|pick| pick.index);
        table.width = (!names.is_empty()).then(|| names.len().max(table.reach()));
        self.layout(
            Format::Delimited(table),
            fields.iter().map(column).collect(),
        )
    }

    pub(super) fn reads(&self, layout: &Layout, record: &[u8]) -> bool {
        Row::reads(layout, record, self.is_data)
    }

    /// The layout of JSON Lines whose first object is `first`.
    pub(super) fn json_lines(&self, first: &[u8]) -> Result<Layout, Message> {
        let mut members = Vec::new();
        for wanted in self.wanted {
            for part in wanted.parts(|name| Member::is_in(name, first)) {
                if index_of(part).is_some() && !Member::is_in(part, first) {
                    return Err(Message::from("JSON Lines has no column numbers: use ")
                        + wanted.mapped_to("NAME"));
                }
                members.push(Member::new(wanted.field, part, first));
            }
        }
        let columns = (self.wanted.iter()).map(|wanted| wanted.labelled(wanted.column.clone()));
        Ok(self.layout(Format::JsonLines(members), columns.collect()))
    }

    /// The layout of a file without a header, going by one of its rows.
    pub(super) fn headless(&self, record: &[u8]) -> Result<Layout, Message> {
        let mut fields = Vec::new();
        for wanted in self.required() {
            let picks = wanted.picks(&[]).map_err(|_| {
                Message::from("with ")
                    + Remedy::NoHeader
                    + " columns have no names: use "
                    + wanted.mapped_to("NUMBER")
            })?;
            fields.push((wanted, picks));
        }
        let with = |delimiter| self.table(delimiter, &[], &fields);
        let reads = |delimiter: &u8| self.reads(&with(*delimiter), record);
        let mut splitting = self.splitting(record);
        if self.decimal_comma && self.delimiter.is_none() {
            // Where the row reads with its commas inside numbers, that is where they are.
            let others = splitting
                .iter()
                .copied()
                .filter(|&delimiter| delimiter != b',');
            if let Some(other) = others.chain([NO_DELIMITER]).find(reads) {
                splitting = vec![other];
            }
        }
        let readable = Vec::from_iter(splitting.iter().copied().filter(reads));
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
            table.width = Some(table.dialect.cells(record).count());
        }
        Ok(layout)
    }

    /// The layout under this header, or why it is none. An error ends the search.
    pub(super) fn header(&self, record: &[u8]) -> Result<Result<Layout, Miss>, Message> {
        let piped = (self.delimiter.is_none() && record.contains(&PIPE)).then_some(PIPE);
        let split = |delimiter| (delimiter, self.dialect(delimiter).names(record));
        let usual = (self.splitting(record).into_iter().map(split))
            .max_by_key(|(_, header)| self.closeness(header))
            .expect("there is always a way to split");
        let (delimiter, header) = match piped.map(split) {
            Some(piped) if !self.has_all(&usual.1) && self.names_all(&piped.1) => piped,
            _ => usual,
        };
        let miss = |cause, if_rows_are_wider| Miss {
            // A header that only wants its delimiter is as close as one can be.
            closeness: match SUGGESTED
                .iter()
                .any(|&other| self.names_all(&split(other).1))
            {
                true => (usize::MAX, 0),
                false => self.closeness(&header),
            },
            cause,
            if_rows_are_wider,
        };
        let other_delimiter = || self.other_delimiter(record, &header);

        let placed = Vec::from_iter(
            self.wanted
                .iter()
                .map(|wanted| (wanted, wanted.picks(&header))),
        );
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
                Err(Unplaced::Twice(name, [first, second])) => {
                    let cause = format!(
                        "columns {} and {} are both named {name:?}: choose with ",
                        first + 1,
                        second + 1
                    );
                    return Err(Message::from(cause) + wanted.mapped_to("NUMBER"));
                }
            }
        }

        let layout = self.table(delimiter, &header, &fields);
        let picks = || {
            (fields.iter()).flat_map(|(wanted, picks)| picks.iter().map(move |pick| (wanted, pick)))
        };
        if let Some((wanted, pick)) = picks().find(|(_, pick)| pick.index >= header.len()) {
            let cause = format!(
                "{} is mapped to column {}, but the header has only {}",
                wanted.name,
                pick.index + 1,
                header.len()
            );
            let cause = Message::joined([cause.into()].into_iter().chain(other_delimiter()), "; ");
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
                return Ok(Err(miss(
                    "the mapped columns have no names in this header".into(),
                    None,
                )));
            }
        }
        Ok(Ok(layout))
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
        let candidates = SUGGESTED
            .iter()
            .map(|&delimiter| (delimiter, self.dialect(delimiter).names(record)));
        let (delimiter, _) = candidates
            .filter(|(_, names)| {
                self.has_all(names) || (header.len() == 1 && names.len() >= enough)
            })
            .min_by_key(|(_, names)| !self.has_all(names))?;
        Some(if_separated_by(delimiter))
    }

    /// The delimiters that could be the record's. Never empty.
    fn splitting(&self, record: &[u8]) -> Vec<u8> {
        let splits = |delimiter: &u8| self.dialect(*delimiter).cells(record).nth(1).is_some();
        let found = match self.delimiter {
            Some(given) => vec![given],
            None => DELIMITERS.iter().copied().filter(splits).collect(),
        };
        if found.is_empty() {
            vec![NO_DELIMITER]
        } else {
            found
        }
    }
}
