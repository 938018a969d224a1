//! Rows and cells.

use crate::cells::{BLANKS, Dialect};
use crate::cutter::{Cut, Cutter, Rules};

const DELIMITERS: [u8; 5] = [b',', b';', b'\t', b'|', BLANKS];
/// Text up to this length is split at every byte, which takes time by its square.
const SHORT: usize = 96;

type Cells = Vec<Vec<u8>>;

#[derive(Debug, Default, PartialEq)]
struct Rows {
    /// Each with its line.
    rows: Vec<(u64, Cells)>,
    broken_at: Option<u64>,
}

/// Which oracles had a say.
#[derive(Clone, Copy, PartialEq)]
pub enum Checked {
    /// The text has a quote that is never closed.
    Broken,
    /// It has a quote that RFC 4180 does not allow, or cells between blanks.
    AgainstTheModel,
    /// The crate `csv` agreed too.
    AgainstCsv,
}

/// The first byte chooses the dialect.
pub fn check(input: &[u8]) -> Option<Checked> {
    let (&choice, text) = input.split_first()?;
    let dialect = Dialect {
        delimiter: DELIMITERS[usize::from(choice) % DELIMITERS.len()],
        quotes: choice % 4 != 3,
    };
    let mut model = Model::new(text, dialect);
    let expected = model.rows();
    for size in [1, 2, 7, usize::MAX] {
        assert_eq!(cut(text.chunks(size), dialect), expected, "reads of {size}");
    }
    for at in (1..text.len()).filter(|_| text.len() <= SHORT) {
        let reads = [&text[..at], &text[at..]];
        assert_eq!(cut(reads.into_iter(), dialect), expected, "split at {at}");
    }
    if expected.broken_at.is_some() {
        return Some(Checked::Broken);
    } else if !model.is_standard
        || dialect.delimiter == BLANKS
        || text.starts_with("\u{feff}".as_bytes())
    {
        return Some(Checked::AgainstTheModel);
    }
    let cells = expected.rows.into_iter().map(|(_, cells)| cells);
    assert_eq!(Vec::from_iter(cells), by_csv(text, dialect));
    Some(Checked::AgainstCsv)
}

fn cut<'a>(mut reads: impl Iterator<Item = &'a [u8]>, dialect: Dialect) -> Rows {
    let mut cutter = Cutter::default();
    let mut found = Rows::default();
    loop {
        match cutter.cut(Rules::of(&dialect)) {
            Cut::Record(record) => {
                let text = cutter.bytes(&record);
                let cells = Vec::from_iter(dialect.cells(text).map(Vec::from));
                assert_eq!(record.spans_lines, text.iter().any(is_line_end));
                // The two short cuts through a row must agree with the long way.
                let width = cells.len();
                for at in [0, width / 2, width.saturating_sub(1), width] {
                    let nth = dialect.cells(text).nth(at);
                    assert_eq!(nth.map(Vec::from).as_ref(), cells.get(at));
                    let mut rest = dialect.cells(text);
                    rest.pass(at);
                    let (count, filled) = rest.widths();
                    assert_eq!(count, cells.len());
                    assert!(cells[filled..].iter().all(|cell| cell.is_empty()));
                }
                found.rows.push((record.line, cells));
            }
            Cut::NeedsMore => cutter.feed(reads.next().unwrap_or_default()),
            Cut::End => return found,
            Cut::Broken { line, .. } => {
                found.broken_at = Some(line);
                return found;
            }
        }
    }
}

fn by_csv(text: &[u8], dialect: Dialect) -> Vec<Cells> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(dialect.delimiter)
        .quoting(dialect.quotes);
    let records = builder.from_reader(text).into_byte_records();
    let trim = |cell: &[u8]| cell.trim_ascii().to_vec();
    let trimmed = records.map(|record| record.unwrap().iter().map(trim).collect());
    trimmed.filter(has_text).collect()
}

fn has_text(cells: &Cells) -> bool {
    cells.iter().any(|cell| !cell.is_empty())
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The documented rules, a byte at a time, with all of the text at hand.
struct Model<'a> {
    rest: &'a [u8],
    dialect: Dialect,
    line: u64,
    is_standard: bool,
}

impl<'a> Model<'a> {
    fn new(text: &'a [u8], dialect: Dialect) -> Self {
        Self {
            rest: text,
            dialect,
            line: 1,
            is_standard: true,
        }
    }

    fn rows(&mut self) -> Rows {
        let mut found = Rows::default();
        while !self.rest.is_empty() {
            let line = self.line;
            let Some(cells) = self.row() else {
                found.broken_at = Some(line);
                break;
            };
            if has_text(&cells) {
                found.rows.push((line, cells));
            }
        }
        found
    }

    fn row(&mut self) -> Option<Cells> {
        let blanks = self.dialect.delimiter == BLANKS;
        let mut cells = Vec::new();
        loop {
            let padding = self.take_while(|byte| byte == b' ' || (blanks && byte == b'\t'));
            if self.dialect.quotes && self.rest.starts_with(b"\"") {
                self.is_standard &= padding.is_empty();
                cells.push(self.quoted()?);
            } else if !blanks || self.rest.first().is_some_and(|byte| !is_line_end(byte)) {
                cells.push(self.rest_of_cell().trim_ascii().to_vec());
            }
            match self.step() {
                Some(b'\r') if self.rest.starts_with(b"\n") => _ = self.step(),
                Some(b'\r' | b'\n') | None => {}
                Some(_) => continue,
            }
            return Some(cells);
        }
    }

    fn quoted(&mut self) -> Option<Vec<u8>> {
        let start = self.rest;
        let first_line = self.line;
        let mut content = Vec::new();
        self.step();
        loop {
            match self.step()? {
                b'"' if self.rest.starts_with(b"\"") => content.push(self.step()?),
                b'"' => break,
                byte => content.push(byte),
            }
        }
        let after = self.rest_of_cell();
        if self.line > first_line && after.iter().any(|byte| *byte != b' ') {
            return None;
        }
        self.is_standard &= after.is_empty();
        let as_written = &start[..start.len() - self.rest.len()];
        let cell = match after.trim_ascii() {
            [] => &content,
            _ => as_written,
        };
        Some(cell.trim_ascii().to_vec())
    }

    fn rest_of_cell(&mut self) -> &'a [u8] {
        let delimiter = self.dialect.delimiter;
        self.take_while(|byte| {
            !is_line_end(&byte) && byte != delimiter && (delimiter, byte) != (BLANKS, b'\t')
        })
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take_while(|byte| wanted(**byte)).count();
        self.rest.split_off(..length).unwrap()
    }

    fn step(&mut self) -> Option<u8> {
        let byte = *self.rest.split_off_first()?;
        self.line += u64::from(byte == b'\n' || (byte == b'\r' && !self.rest.starts_with(b"\n")));
        Some(byte)
    }
}

#[cfg(test)]
mod tests {
    use csv::{QuoteStyle, Terminator};
    use rand::RngExt;

    use super::super::inputs::{one_of, seeds, text_of};
    use super::Checked::*;
    use super::*;

    const PIECES: &[&str] = &[
        "a", "é", "\"", "\"", "\"\"", ",", ",", ";", "|", "\t", " ", "\n", "\r", "\r\n",
    ];

    #[test]
    fn any_text_is_cut_as_the_oracles_cut_it_wherever_reads_end() {
        let checked = Vec::from_iter(seeds(600).map(|mut rng| {
            let text = text_of(&mut rng, PIECES, 16);
            check(&[&[rng.random()], text.as_bytes()].concat()).unwrap()
        }));
        for kind in [Broken, AgainstTheModel, AgainstCsv] {
            let count = checked.iter().filter(|checked| **checked == kind).count();
            assert!(count > checked.len() / 20);
        }
    }

    #[test]
    fn what_csv_writes_is_read_back() {
        for mut rng in seeds(60) {
            let choice = one_of(&mut rng, &[0, 1, 2, 8]);
            let delimiter = DELIMITERS[usize::from(choice) % DELIMITERS.len()];
            let quoting = one_of(&mut rng, &[QuoteStyle::Always, QuoteStyle::Necessary]);
            let ending = one_of(&mut rng, &[Terminator::CRLF, Terminator::Any(b'\n')]);
            let mut builder = csv::WriterBuilder::new();
            builder.flexible(true).delimiter(delimiter);
            builder.quote_style(quoting).terminator(ending);
            let mut writer = builder.from_writer(vec![choice]);
            for _ in 0..3 {
                let cells = (0..rng.random_range(1..4)).map(|_| text_of(&mut rng, PIECES, 4));
                writer.write_record(cells).unwrap();
            }
            assert!(check(&writer.into_inner().unwrap()) == Some(Checked::AgainstCsv));
        }
    }

    #[test]
    fn the_rules_by_example() {
        let read = |delimiter, text: &str| {
            let quotes = true;
            let Rows { rows, broken_at } =
                cut(text.as_bytes().chunks(1), Dialect { delimiter, quotes });
            let show = |(line, cells): (u64, Cells)| {
                format!("{line}:{}", String::from_utf8_lossy(&cells.join(&b'|')))
            };
            let shown = Vec::from_iter(rows.into_iter().map(show));
            (shown.join(" / "), broken_at)
        };
        let text =
            "a,b\r\n\r\n \"x\r\ny\" , \"say \"\"hi\"\"\"\r,\"\",\n5\" disk,\"a\" b\n\",\"\nlast";
        let expected = "1:a|b / 3:x\r\ny|say \"hi\" / 6:5\" disk|\"a\" b / 7:, / 8:last";
        assert_eq!(read(b',', text), (expected.into(), None));
        let between_blanks = read(BLANKS, "  a \t\"b c\"  \"\" d \n");
        assert_eq!(between_blanks, ("1:a|b c||d".into(), None));
        for stray in ["a\nb,\"c\nd,e\n", "a\nb,\"c\nd,\"e\nf\n"] {
            assert_eq!(read(b',', stray), ("1:a".into(), Some(2)));
        }
    }
}
