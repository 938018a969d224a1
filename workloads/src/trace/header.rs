//! Finds a trace's format, delimiter and header in its first rows.

use super::cells::Cells;
use super::error::{TraceError, excerpt};
use super::layout::{Column, Format, Layout, NO_DELIMITER, same_name};
use super::row::Row;
use super::time::TimeSyntax;

pub(super) const DELIMITERS: &[u8] = b",;\t";

/// A field to read, and the column that it is mapped to.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub(crate) field: usize,
    pub(crate) name: &'static str,
    pub(crate) column: String,
    pub(crate) optional: bool,
}

impl Wanted {
    fn index(&self) -> Option<usize> {
        self.column.trim().parse::<usize>().ok()?.checked_sub(1)
    }

    fn places(&self, header: &[String]) -> Vec<usize> {
        if let Some(index) = self.index() {
            return Vec::from_iter((index < header.len()).then_some(index));
        }
        let matching = |matches: fn(&str, &str) -> bool| -> Vec<usize> {
            (0..header.len())
                .filter(|&at| matches(&header[at], self.column.trim()))
                .collect()
        };
        let ways: [fn(&str, &str) -> bool; 3] = [
            |a, b| a == b,
            same_name,
            |a, b| same_name(&a.replace([' ', '-'], "_"), &b.replace([' ', '-'], "_")),
        ];
        (ways
            .into_iter()
            .map(matching)
            .find(|places| !places.is_empty()))
        .unwrap_or_default()
    }
}

/// What the user said about a trace.
pub(crate) struct Expected<'a> {
    pub(crate) file: &'a str,
    pub(crate) wanted: &'a [Wanted],
    pub(crate) has_header: bool,
    pub(crate) delimiter: Option<u8>,
    pub(crate) times: &'a TimeSyntax,
    pub(crate) decimal_comma: bool,
    /// Whether a row is valid data, which tells it from a header.
    pub(crate) is_data: &'a dyn Fn(&Row<'_>) -> bool,
}

pub(super) enum Verdict {
    Header(Layout),
    FirstRow(Layout),
    /// The row may be a title. If no header follows, the closest miss is reported.
    Miss {
        closeness: (usize, usize),
        cause: String,
    },
}

impl Expected<'_> {
    pub(super) fn delimiters(&self) -> &[u8] {
        self.delimiter
            .as_ref()
            .map_or(DELIMITERS, std::slice::from_ref)
    }

    pub(super) fn judge(&self, record: &[u8], line: u64) -> Result<Verdict, TraceError> {
        let opening: Vec<u8> = record
            .iter()
            .copied()
            .filter(|byte| !byte.is_ascii_whitespace())
            .take(2)
            .collect();
        let verdict = match opening[..] {
            _ if record.contains(&0) && record.iter().filter(|byte| **byte < 9).count() > 2 => {
                Err("is not text: save it as CSV, TSV or JSON Lines in UTF-8".to_owned())
            }
            [b'{'] | [b'{', b'"' | b'}'] => self.json_lines().map(Verdict::FirstRow),
            [b'['] | [b'[', b'{'] => {
                Err("is a JSON array: write one object a line instead".to_owned())
            }
            _ if !self.has_header => self.headless(record).map(Verdict::FirstRow),
            _ => self.header(record),
        };
        verdict.map_err(|cause| TraceError::new(self.file, Some(line), cause))
    }

    pub(super) fn layout(&self, format: Format, mut columns: Vec<Column>) -> Layout {
        columns.sort_by_key(|column| column.index);
        Layout {
            file: self.file.to_owned(),
            format,
            columns,
            times: self.times.clone(),
            decimal_comma: self.decimal_comma,
            comma_width: None,
            first_wide_line: std::sync::Arc::new(u64::MAX.into()),
        }
    }

    fn json_lines(&self) -> Result<Layout, String> {
        if let Some(wanted) = self.wanted.iter().find(|wanted| wanted.index().is_some()) {
            return Err(format!(
                "JSON Lines has no column numbers: use --map {}=NAME",
                wanted.name
            ));
        }
        let columns = self
            .wanted
            .iter()
            .map(|wanted| column(wanted, 0, wanted.column.clone()));
        Ok(self.layout(Format::JsonLines, columns.collect()))
    }

    fn headless(&self, record: &[u8]) -> Result<Layout, String> {
        let mut columns = Vec::new();
        for wanted in self.wanted.iter().filter(|wanted| !wanted.optional) {
            let index = wanted.index().ok_or_else(|| {
                format!(
                    "with --no-header columns have no names: use --map {}=NUMBER",
                    wanted.name
                )
            })?;
            columns.push(column(wanted, index, (index + 1).to_string()));
        }
        let with = |delimiter| self.layout(Format::Delimited(delimiter), columns.clone());
        let splitting = self.splitting(record);
        let readable: Vec<u8> = splitting
            .iter()
            .copied()
            .filter(|&delimiter| self.reads(&with(delimiter), record))
            .collect();
        match (&readable[..], &splitting[..]) {
            ([only], _) | ([], [only]) => Ok(with(*only)),
            _ => Err("more than one of comma, semicolon and tab could separate the cells: give --delimiter".to_owned()),
        }
    }

    fn header(&self, record: &[u8]) -> Result<Verdict, String> {
        let required = || self.wanted.iter().filter(|wanted| !wanted.optional);
        let closeness = |header: &[String]| {
            let found = required().filter(|wanted| !wanted.places(header).is_empty());
            (found.count(), header.len())
        };
        let (delimiter, header) = (self.splitting(record).into_iter())
            .map(|delimiter| (delimiter, names(record, delimiter)))
            .max_by_key(|(_, header)| closeness(header))
            .unwrap_or_default();
        let miss = |cause| {
            Ok(Verdict::Miss {
                closeness: closeness(&header),
                cause,
            })
        };
        if let Some(missing) = required().find(|wanted| wanted.places(&header).is_empty()) {
            return miss(no_such_column(missing, &header, record));
        }
        let mut columns = Vec::new();
        for wanted in self.wanted {
            match wanted.places(&header)[..] {
                [] => {}
                [at] => columns.push(column(
                    wanted,
                    at,
                    format!(
                        "{} ({})",
                        at + 1,
                        excerpt(header[at].as_bytes()).trim_matches('"')
                    ),
                )),
                [first, second, ..] => {
                    return Err(format!(
                        "columns {} and {} are both named {:?}: choose with --map {}=NUMBER",
                        first + 1,
                        second + 1,
                        wanted.column,
                        wanted.name
                    ));
                }
            }
        }
        let layout = self.layout(Format::Delimited(delimiter), columns);
        if required().all(|wanted| wanted.index().is_some()) {
            let numbered_from_zero = header.len() > 1
                && header
                    .iter()
                    .enumerate()
                    .all(|(at, name)| *name == at.to_string());
            if self.reads(&layout, record) && !numbered_from_zero {
                return Err("this row reads as data, not as a header: pass --no-header if the file has none".to_owned());
            }
            if layout
                .columns
                .iter()
                .all(|column| header[column.index].is_empty())
            {
                return miss("the mapped columns have no names in this header".to_owned());
            }
        }
        Ok(Verdict::Header(Layout {
            comma_width: (delimiter == b',').then_some(header.len()),
            ..layout
        }))
    }

    /// The delimiters that could be the record's. Never empty.
    fn splitting(&self, record: &[u8]) -> Vec<u8> {
        let splits =
            |delimiter: &u8| self.delimiter.is_some() || Cells::new(record, *delimiter).count() > 1;
        let found: Vec<u8> = self.delimiters().iter().copied().filter(splits).collect();
        if found.is_empty() {
            vec![NO_DELIMITER]
        } else {
            found
        }
    }

    fn reads(&self, layout: &Layout, record: &[u8]) -> bool {
        let mut row = Row::new(layout, 1, 1);
        row.split(record).is_ok() && (self.is_data)(&row)
    }
}

fn column(wanted: &Wanted, index: usize, label: String) -> Column {
    Column {
        field: wanted.field,
        index,
        label,
        optional: wanted.optional,
    }
}

fn names(record: &[u8], delimiter: u8) -> Vec<String> {
    Cells::new(record, delimiter)
        .map(|cell| String::from_utf8_lossy(&cell).into_owned())
        .collect()
}

fn no_such_column(missing: &Wanted, header: &[String], record: &[u8]) -> String {
    let Wanted { name, column, .. } = missing;
    if missing.index().is_some() {
        return format!(
            "{name} is mapped to column {column}, but the header has only {}",
            header.len()
        );
    }
    let likeness = |candidate: &String| {
        strsim::jaro_winkler(&candidate.to_lowercase(), &column.to_lowercase())
    };
    let nearest = (header.iter().filter(|candidate| candidate.len() < 100))
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|nearest| likeness(nearest) > 0.8);
    let remedy = match nearest {
        Some(nearest) => format!("did you mean --map {name}={}?", nearest.escape_debug()),
        None => format!("use --map {name}=COLUMN, with --no-header if the file has no header"),
    };
    format!(
        "no column is named {column:?} in {}; {remedy}",
        excerpt(record)
    )
}
