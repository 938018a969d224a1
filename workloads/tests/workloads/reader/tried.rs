//! Replaying a small trace, checking what it said, and following its advice.

use inorder_workloads::replay::{Options, Replay, ReplayError, ReplayOperator};
use inorder_workloads::trace::{Message, Remedy, Trace};

use crate::support::{options_of, sequential};

/// A replay, and what it said.
pub struct Tried {
    operator: ReplayOperator,
    options: Options,
    trace: Vec<u8>,
    pub lines: Vec<String>,
    pub messages: Vec<Message>,
    refused: bool,
}

pub fn tried(line: &str, trace: impl AsRef<[u8]>) -> Tried {
    let (operator, options) = options_of(line).unwrap();
    Tried::new(operator, options, trace.as_ref().to_vec())
}

impl Tried {
    fn new(operator: ReplayOperator, options: Options, trace: Vec<u8>) -> Self {
        let replay = Replay::new(&operator, options.clone()).unwrap();
        let mut out = Vec::new();
        let ended = (replay.open(Trace::from_bytes("t", &trace[..])))
            .and_then(|opened| opened.run(&mut out, &mut replay.schema().state(), &mut sequential));
        Self {
            operator,
            options,
            trace,
            lines: Vec::from_iter(
                str::from_utf8(&out)
                    .unwrap()
                    .lines()
                    .skip(1)
                    .map(str::to_owned),
            ),
            refused: ended.is_err(),
            messages: match ended {
                Ok(read) => Vec::from_iter(read.notices.into_iter().map(|notice| notice.message)),
                Err(ReplayError::Trace(fault)) => vec![fault.placed()],
                Err(other) => panic!("{other}"),
            },
        }
    }

    pub fn said(&self) -> String {
        Vec::from_iter(self.messages.iter().map(Message::to_string)).join("\n")
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.said().contains(text),
            "expected {text:?} in {:?}",
            self.said()
        );
        self
    }

    #[track_caller]
    pub fn warns(self, text: &str) -> Self {
        assert!(!self.refused, "{}", self.said());
        self.says(text)
    }

    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        assert!(self.refused, "it gave {:?}", self.lines);
        self.says(text)
    }

    /// Runs again as the first message advises: with its first kind of remedy, or all its mappings.
    pub fn followed(self) -> Self {
        let mut options = self.options;
        for remedy in self.messages[0].remedies().cloned() {
            match remedy {
                Remedy::Map { field, column } => {
                    options.map.retain(|(mapped, _)| mapped != field);
                    options.map.push((field.to_owned(), column));
                    continue;
                }
                Remedy::Delimiter(delimiter) => options.delimiter = delimiter,
                Remedy::NoQuotes => options.quotes = false,
                Remedy::TimeUnit(Some(unit)) => options.time_unit = unit,
                Remedy::TimeFormat(layout @ Some(_)) => options.time_format = layout,
                Remedy::Reorder(span) => options.reorder = span,
                _ => continue,
            }
            break;
        }
        Self::new(self.operator, options, self.trace)
    }

    /// These lines, and not a word.
    #[track_caller]
    pub fn gives(self, lines: &[&str]) {
        assert_eq!(self.said(), "");
        assert_eq!(self.lines, lines);
    }
}
