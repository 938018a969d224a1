//! Runs happen in a child process, so that one which hangs or crashes costs only its row.

use std::io::{self, BufRead, BufReader, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{self, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::error::{Error, Result, print};
use crate::{Outcome, Run, Status, Trial, Value};

/// The hidden subcommand that serves runs.
pub const COMMAND: &str = "serve-runs";
/// Tells an outcome from whatever an operator prints.
const REPLY: &str = "\u{1e}outcome ";

/// The parent's end. It starts a process when it needs one, and again after any failure.
pub struct Child<'a> {
    trial: &'a str,
    process: Option<Process>,
}

struct Process {
    handle: process::Child,
    requests: ChildStdin,
    replies: Receiver<String>,
}

impl<'a> Child<'a> {
    pub fn new(trial: &'a str) -> Self {
        Self {
            trial,
            process: None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn run(&mut self, run: &Run, limit: Duration) -> Result<Outcome> {
        let failed = |error: &dyn std::error::Error| {
            Error::Failed(format!("the process that makes runs: {error}"))
        };
        let mut process = match self.process.take() {
            Some(process) => process,
            None => Process::start(self.trial).map_err(|error| failed(&error))?,
        };
        let request = serde_json::to_string(run).map_err(|error| failed(&error))? + "\n";
        let sent = process.requests.write_all(request.as_bytes());
        let reply = sent
            .map_err(|_| RecvTimeoutError::Disconnected)
            .and_then(|()| process.replies.recv_timeout(limit));
        let outcome: Outcome = match reply {
            Ok(reply) => serde_json::from_str(&reply).map_err(|error| failed(&error))?,
            Err(RecvTimeoutError::Timeout) => Outcome::failed(
                Status::Timeout.name(),
                format!(
                    "no result in {}; raise `timeout` if it is only slow",
                    Value::from(limit)
                ),
            ),
            Err(RecvTimeoutError::Disconnected) => {
                let status = process.handle.wait().map_err(|error| failed(&error))?;
                Outcome::failed(
                    Status::Crashed.name(),
                    format!("the process ended with {status}"),
                )
            }
        };
        // A failed run may have left threads behind, which would slow the next.
        self.process = (!outcome.is_failure()).then_some(process);
        Ok(outcome)
    }
}

impl Process {
    fn start(trial: &str) -> io::Result<Self> {
        let mut command = crate::program::command()?;
        let mut handle = command
            .args([COMMAND, trial])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (requests, output) = handle
            .stdin
            .take()
            .zip(handle.stdout.take())
            .expect("both are piped");
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                match line.strip_prefix(REPLY) {
                    Some(reply) => drop(sender.send(reply.to_owned())),
                    None if line.is_empty() => {}
                    None => eprintln!("{line}"),
                }
            }
        });
        Ok(Self {
            handle,
            requests,
            replies,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process has already ended.
        let _ = self.handle.kill();
        let _ = self.handle.wait();
    }
}

/// The child's end: answers each request on standard input.
pub fn serve(trial: &dyn Trial) -> Result<()> {
    let (sender, requests) = mpsc::channel();
    // Input ends when the parent does, and a hung run must not outlive it.
    thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .for_each(|line| drop(sender.send(line)));
        process::exit(0);
    });
    for request in requests {
        let run: Run =
            serde_json::from_str(&request).map_err(|error| Error::input(COMMAND, error))?;
        let outcome = catch_unwind(AssertUnwindSafe(|| trial.run(&run))).unwrap_or_else(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            Outcome::failed(
                Status::Crashed.name(),
                format!("panicked: {}", message.unwrap_or("no message")),
            )
        });
        let reply =
            serde_json::to_string(&outcome).map_err(|error| Error::Failed(error.to_string()))?;
        print(format!("\n{REPLY}{reply}\n"))?;
    }
    Ok(())
}
