//! Replaying a small trace, checking what it said, and following its advice.

use inorder_workloads::replay::{Options, Replay, ReplayError, ReplayOperator};
use inorder_workloads::trace::{Message, Remedy, Trace};

use crate::support::{options_of, sequential};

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

impl Tried {
    fn new(operator: ReplayOperator, options: Options, trace: Vec<u8>, is_pipe: bool) -> Self {
        let replay = Replay::new(&operator, options.clone()).unwrap();
        let mut out = Vec::new();
        let input = match is_pipe {
            true => Trace::from_stream("t", std::io::Cursor::new(trace.clone())),
            false => Trace::from_bytes("t", &trace[..]),
        };
        let ended = (replay.open(input))
            .and_then(|opened| opened.run(&mut out, &mut replay.schema().state(), &mut sequential));
        Self {
            operator,
            options,
            trace,
            is_pipe,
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

    /// These lines, with a notice.
    #[track_caller]
    pub fn notes(&self, text: &str, lines: &[&str]) {
        assert!(
            !self.refused && self.said().contains(text),
            "{}",
            self.said()
        );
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
        assert!(
            self.said().contains(advice),
            "expected {advice:?} in {:?}",
            self.said()
        );
        let mut options = self.options.clone();
        let is_advised = |remedy: &&Remedy| format!("{advice} ").contains(&format!("{remedy} "));
        for remedy in self
            .messages
            .iter()
            .flat_map(Message::remedies)
            .filter(is_advised)
        {
            match (remedy, remedy.parameter().unwrap()) {
                (Remedy::Map { field, column }, _) => {
                    options.reading.map.retain(|(mapped, _)| mapped != field);
                    options
                        .reading
                        .map
                        .push(((*field).to_owned(), column.clone()));
                }
                (_, (name, value)) => options.reading.set(&name, &value.unwrap()).unwrap(),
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
