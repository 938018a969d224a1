//! Replaying a small trace, checking what it said, and following its advice.

use inorder_workloads::replay::{Options, Replay, ReplayError, ReplayOperator};
use inorder_workloads::trace::{Message, Remedy, Trace};

use crate::support::{below_header, options_of, run_traces, sequential};

/// A replay, and what it said.
pub struct Tried {
    operator: ReplayOperator,
    options: Options,
    trace: Vec<u8>,
    is_pipe: bool,
    pub lines: Vec<String>,
    pub messages: Vec<Message>,
    refused: bool,
}

/// The same through a pipe.
pub fn piped(line: &str, trace: impl AsRef<[u8]>) -> Tried {
    let (operator, options) = options_of(line).unwrap();
    Tried::new(operator, options, trace.as_ref().to_vec(), true)
}

pub fn tried(line: &str, trace: impl AsRef<[u8]>) -> Tried {
    let (operator, options) = options_of(line).unwrap();
    Tried::new(operator, options, trace.as_ref().to_vec(), false)
}

/// The operator that needs least of a trace.
pub fn averaged(trace: impl AsRef<[u8]>) -> Tried {
    tried("moving-average", trace)
}

impl Tried {
    fn new(operator: ReplayOperator, options: Options, trace: Vec<u8>, is_pipe: bool) -> Self {
        let replay = Replay::new(&operator, options.clone()).unwrap();
        let mut out = Vec::new();
        let input = match is_pipe {
            true => Trace::from_stream("t", std::io::Cursor::new(trace.clone())),
            false => Trace::from_bytes("t", &trace[..]),
        };
        let ended = run_traces(&replay, vec![input], &mut out, &mut sequential);
        Self {
            operator,
            options,
            trace,
            is_pipe,
            lines: below_header(&out),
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
        self.assert_said(text);
        self
    }

    #[track_caller]
    fn assert_said(&self, text: &str) {
        let said = self.said();
        assert!(said.contains(text), "expected {text:?} in {said:?}");
    }

    /// These lines, with a notice.
    #[track_caller]
    pub fn notes(&self, text: &str, lines: &[&str]) {
        assert!(!self.refused, "{}", self.said());
        self.assert_said(text);
        assert_eq!(self.lines, lines);
    }

    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        assert!(self.refused, "it gave {:?}", self.lines);
        self.says(text)
    }

    /// Runs again with flags that the message advises. A list of mappings is one piece of advice.
    #[track_caller]
    pub fn with(&self, advice: &str) -> Self {
        self.assert_said(advice);
        let mut options = self.options.clone();
        let is_advised = |remedy: &&Remedy| format!("{advice} ").contains(&format!("{remedy} "));
        let remedies = self.messages.iter().flat_map(Message::remedies);
        let reading = &mut options.reading;
        for remedy in remedies.filter(is_advised) {
            match (remedy, remedy.parameter().unwrap()) {
                (Remedy::Map { field, column }, _) => {
                    reading.map.retain(|(mapped, _)| mapped != field);
                    reading.map.push(((*field).to_owned(), column.clone()));
                }
                (_, (name, value)) => reading.set(&name, &value.unwrap()).unwrap(),
            }
        }
        Self::new(self.operator, options, self.trace.clone(), self.is_pipe)
    }

    /// These lines, and not a word.
    #[track_caller]
    pub fn gives(&self, lines: &[&str]) {
        assert_eq!(self.said(), "");
        assert_eq!(self.lines, lines);
    }
}
