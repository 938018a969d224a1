//! What can be wrong with a trace, and where.

use std::fmt;

use super::Message;

/// A fault in a trace, with its place and cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct TraceError {
    /// The file's name.
    pub file: String,
    /// The line on which the row starts, from 1.
    pub line: Option<u64>,
    /// The column's number and name, or a JSON member's name.
    pub column: Option<String>,
    /// [`TraceError::message`], as it displays.
    pub cause: String,
    message: Message,
}

impl fmt::Display for TraceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place(), self.cause)
    }
}

impl TraceError {
    /// The file, line and column, as a message gives them.
    pub fn place(&self) -> String {
        let line = self.line.map(|line| format!(", line {line}"));
        let column = self
            .column
            .as_ref()
            .map(|column| format!(", column {column}"));
        self.file.clone() + &line.unwrap_or_default() + &column.unwrap_or_default()
    }

    /// What is wrong, and the remedy if there is one.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The place, and then the message.
    pub fn placed(&self) -> Message {
        Message::from(self.place()) + ": " + self.message.clone()
    }

    pub(crate) fn new(file: &str, line: Option<u64>, message: impl Into<Message>) -> Self {
        let message = message.into();
        Self {
            file: file.to_owned(),
            line,
            column: None,
            cause: message.to_string(),
            message,
        }
    }

    pub(super) fn in_column(self, column: Option<String>) -> Self {
        Self { column, ..self }
    }

    pub(super) fn followed_by(self, more: impl Into<Message>) -> Self {
        Self::new(&self.file, self.line, self.message + more).in_column(self.column)
    }
}

/// Text from a trace as a message shows it: quoted, escaped and cut short.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const SHOWN_BYTES: usize = 120;
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    let rest = if text.len() > SHOWN_BYTES { "…" } else { "" };
    format!("{shown:?}{rest}")
}
