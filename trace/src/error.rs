//! What can be wrong with a trace, and where.

use std::{fmt, io};

use crate::Message;

/// A fault in a trace, with its place and cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct TraceError {
    /// The line on which the row starts, from 1.
    pub line: Option<u64>,
    /// The column's number and name, or a JSON member's name.
    pub column: Option<String>,
    /// Whether the trace could mean two things here. Skipping bad rows doesn't get past that.
    pub is_doubt: bool,
    origin: Origin,
    message: Message,
}

impl fmt::Display for TraceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.placed().fmt(f)
    }
}

impl TraceError {
    /// A fault that only the rows' consumer finds, and that has no one place.
    pub fn of_whole(traces: &str, message: Message) -> Self {
        Origin::new(traces, Counting::Lines).doubt(None, message)
    }

    /// The file, line and column, as a message gives them.
    pub fn place(&self) -> String {
        let line = self.line.map(|line| self.origin.line(line));
        let column = (self.column.as_ref()).map(|column| format!("column {column}"));
        let parts = [Some(self.origin.file.to_string()), line, column];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }

    /// What is wrong, and the remedy if there is one.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The place, and then the message.
    pub fn placed(&self) -> Message {
        Message::from(self.place()) + ": " + self.message.clone()
    }

    pub(crate) fn followed_by(self, more: impl Into<Message>) -> Self {
        let message = self.message + more;
        Self { message, ..self }
    }
}

/// What the lines of a trace's text are to its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counting {
    Lines,
    /// Of a JSON array.
    Elements,
    /// Of a table whose header has no place of its own.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    Rows,
}

/// How messages name a trace and the places in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) file: Box<str>,
    pub(crate) counting: Counting,
}

impl Origin {
    pub(crate) fn new(file: &str, counting: Counting) -> Self {
        let file = file.into();
        Self { file, counting }
    }

    pub(crate) fn line(&self, line: u64) -> String {
        match (self.counting, line) {
            (Counting::Lines, _) => format!("line {line}"),
            (Counting::Elements, _) => format!("element {line}"),
            (Counting::Rows, 1) => "schema".to_owned(),
            (Counting::Rows, _) => format!("row {}", line - 1),
        }
    }

    pub(crate) fn error(&self, line: Option<u64>, message: impl Into<Message>) -> TraceError {
        TraceError {
            line,
            column: None,
            is_doubt: false,
            origin: self.clone(),
            message: message.into(),
        }
    }

    pub(crate) fn doubt(&self, line: Option<u64>, message: impl Into<Message>) -> TraceError {
        TraceError {
            is_doubt: true,
            ..self.error(line, message)
        }
    }

    pub(crate) fn unreadable(&self, line: Option<u64>, error: &io::Error) -> TraceError {
        self.error(line, format!("cannot be read: {error}"))
    }
}

/// Text from a trace as a message shows it: quoted, escaped and cut short.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const SHOWN_BYTES: usize = 120;
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    let rest = if text.len() > SHOWN_BYTES { "…" } else { "" };
    format!("{shown:?}{rest}")
}
