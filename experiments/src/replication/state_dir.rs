//! `replay --state-dir`: a job that survives the death of its process.
//!
//! A file replays the same way every time, so there is no decision to log. The log holds the job's
//! identity and then checkpoints, each written only once the output before it is on the disk.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use inorder_executors::Setup;
use inorder_executors::replication::Log;
use inorder_stm::drive::ChunkSizer;
use inorder_stm::params::Params;
use inorder_stm::runtime::{Lock, now};
use inorder_stm::{Engine, Job, Report, State};
use inorder_workloads::replay::{Opened, Replayed};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::identity::{Identity, digest, is_rereadable};
use crate::error::{At, Error, Result};

const LOG: &str = "inorder-state.log";
/// What the output file held before the job began, kept until the job has succeeded.
const REPLACED: &str = "replaced-output";
/// The parameters of `passive` that mean something for one operator in a process that can die.
const HONOURED: [&str; 2] = ["checkpoint_interval", "speculate"];
/// Work between checkpoints lasts at least this many times as long as the last one took.
const WORK_PER_CHECKPOINT: u64 = 4;
/// The log is trimmed when it would hold more than so many checkpoints.
const KEPT_CHECKPOINTS: u64 = 4;

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    events: u64,
    output_len: u64,
    output_hash: u64,
}

pub(crate) struct StateDir {
    /// Locked for as long as it is open.
    _folder: File,
    log_path: PathBuf,
    log: Log,
    identity: Vec<u8>,
    resumed_events: u64,
    output: Lock<Output>,
}

struct Output {
    file: BufWriter<File>,
    len: u64,
    hash: Xxh3,
    /// Set while the header, which the file has already, is written again.
    muted: bool,
}

struct Writer<'a>(&'a Lock<Output>);

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut output = self.0.lock();
        if !output.muted {
            output.file.write_all(bytes)?;
            output.hash.update(bytes);
            output.len += bytes.len() as u64;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().file.flush()
    }
}

fn lock(file: File, path: &Path) -> Result<File> {
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err("another run is using it").at(path),
        Err(TryLockError::Error(cause)) => Err(cause).at(path),
    }
}

impl StateDir {
    /// Refuses a command line that cannot be resumed.
    pub fn check(
        executor: &dyn inorder_executors::Executor,
        setup: &Setup,
        input: &Path,
        output: &Path,
    ) -> Result<()> {
        let defaults = Params::new(executor.params());
        let changed = defaults.iter().find(|&(name, usual)| {
            !HONOURED.contains(&name) && setup.params.get(name) != Some(usual)
        });
        let cause = if executor.name() != "passive" {
            "it needs --executor passive".to_owned()
        } else if let Some((name, _)) = changed {
            format!("`{name}` is for runs within one process, and doesn't go with it")
        } else if !is_rereadable(input) {
            "the input must be a file, which can be read again after a crash".to_owned()
        } else if output == Path::new("-") || output.exists() && !output.is_file() {
            "--output must be a file, which can be cut back after a crash".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::input("--state-dir", cause))
    }

    /// The files that it writes.
    pub fn files(folder: &Path) -> [PathBuf; 3] {
        [
            folder.join(REPLACED),
            folder.join(LOG),
            folder.join(LOG).with_extension("new"),
        ]
    }

    /// Takes the folder, and brings `state` and the output to the last checkpoint. Every refusal
    /// comes before the first change.
    pub fn open(
        folder: &Path,
        identity: &Identity,
        output: &Path,
        state: &mut State,
    ) -> Result<Self> {
        let (held, log_path) = (
            lock(File::open(folder).at(folder)?, folder)?,
            folder.join(LOG),
        );
        let mut log = Log::at(&log_path);
        let frames = log.read().at(&log_path)?;
        if let Some(first) = frames.first() {
            identity
                .difference(&serde_json::from_slice(first).at(&log_path)?)
                .map_or(Ok(()), |other| {
                    Err(format!("{other}; remove it to start afresh"))
                })
                .at(folder)?;
        }
        let mut progress = Progress::default();
        if let [_, .., last] = &frames[..] {
            let checkpoint;
            (progress, checkpoint) = postcard::take_from_bytes(last).at(&log_path)?;
            *state = state.schema().restore(checkpoint).at(&log_path)?;
        }

        let resumes = progress.output_len > 0;
        let changed = format!(
            "it no longer starts with the {} bytes that this job wrote; remove {} to start again",
            progress.output_len,
            log_path.display()
        );
        if resumes && !output.exists() {
            return Err(changed).at(output);
        }
        let mut file = lock(
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(output)
                .at(output)?,
            output,
        )?;
        let (len, hash) = digest((&file).take(progress.output_len)).at(output)?;
        if resumes && (len, hash.digest()) != (progress.output_len, progress.output_hash) {
            return Err(changed).at(output);
        }

        let identity = serde_json::to_vec(identity).at(&log_path)?;
        if frames.is_empty() {
            if file.metadata().at(output)?.len() > 0 {
                let copy = folder.join(REPLACED);
                fs::copy(output, &copy).at(&copy)?;
                eprintln!(
                    "until this job succeeds, the earlier {} is kept as {}",
                    output.display(),
                    copy.display()
                );
            }
            log.rewrite(&[&identity])
                .map_err(|cause| Error::Failed(format!("{}: {cause}", log_path.display())))?;
        }
        let cut = file
            .set_len(len)
            .and_then(|()| file.seek(SeekFrom::Start(len)));
        cut.and_then(|_| sync_name(output)).at(output)?;
        let output = Lock::new(Output {
            file: BufWriter::with_capacity(1 << 16, file),
            len,
            hash,
            muted: resumes,
        });
        Ok(Self {
            _folder: held,
            log_path,
            log,
            identity,
            resumed_events: progress.events,
            output,
        })
    }

    pub fn run(mut self, opened: Opened<'_>, state: &mut State, setup: &Setup) -> Result<Replayed> {
        if self.resumed_events > 0 {
            eprintln!("resuming after {} events", self.resumed_events);
        }
        let mut keeper = Keeper {
            log: &mut self.log,
            path: &self.log_path,
            identity: &self.identity,
            output: &self.output,
        };
        let mut execute = |job: &Job<'_>, state: &mut State| {
            keeper.execute(job, state, setup, self.resumed_events)
        };
        let mut replayed = opened.run(&mut Writer(&self.output), state, &mut execute)?;
        replayed.output_digest = self.output.lock().hash.digest();
        let replaced = self.log_path.with_file_name(REPLACED);
        if replaced.exists() {
            fs::remove_file(&replaced).at(&replaced)?;
        }
        Ok(replayed)
    }
}

fn sync_name(path: &Path) -> io::Result<()> {
    fs::canonicalize(path)?
        .parent()
        .map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

struct Keeper<'k> {
    log: &'k mut Log,
    path: &'k Path,
    identity: &'k [u8],
    output: &'k Lock<Output>,
}

impl Keeper<'_> {
    fn execute(
        &mut self,
        job: &Job<'_>,
        state: &mut State,
        setup: &Setup,
        resumed_events: u64,
    ) -> Result<Report, inorder_stm::Error> {
        // Reading the earlier events again rebuilds the reader's own state: its counts and its reordering.
        let (mut chunk, mut none, mut events) = (job.chunk(), job.outputs(), 0);
        while events < resumed_events
            && chunk.fill((resumed_events - events).min(ChunkSizer::MAX as u64) as usize)
        {
            events += chunk.len() as u64;
            job.deliver(&chunk, &mut none, Ok(()))?;
        }
        if events != resumed_events {
            return Err(inorder_stm::Error::Checkpoint(format!(
                "it is after {resumed_events} events, and the input gave {events}"
            )));
        }
        self.output.lock().muted = false;

        let interval_ns = setup.params.duration("checkpoint_interval").as_nanos() as u64;
        let (mut report, mut checkpoint_ns, mut ended) = (Report::default(), 0, false);
        report.counters.insert("resumed_events", resumed_events);
        while !ended {
            let until_ns = now() + interval_ns.max(WORK_PER_CHECKPOINT * checkpoint_ns);
            let stint = job.run_while(&|| now() < until_ns, |part| {
                Engine::new(setup.threads).run(part, state)
            })?;
            (events, ended) = (events + stint.events, stint.ended);
            report.merge(stint.report);
            let start_ns = now();
            self.checkpoint(events, state)?;
            checkpoint_ns = now() - start_ns;
            *report.counters.entry("checkpoints").or_default() += 1;
        }
        job.finish(state)?;
        self.sync_output()?;
        Ok(report)
    }

    fn sync_output(&self) -> Result<(u64, u64), inorder_stm::Error> {
        let Output {
            file, len, hash, ..
        } = &mut *self.output.lock();
        file.flush()
            .and_then(|()| file.get_ref().sync_data())
            .map_err(|cause| inorder_stm::Error::Sink(cause.into()))?;
        Ok((*len, hash.digest()))
    }

    fn checkpoint(&mut self, events: u64, state: &State) -> Result<(), inorder_stm::Error> {
        let (output_len, output_hash) = self.sync_output()?;
        let mut frame = postcard::to_stdvec(&Progress {
            events,
            output_len,
            output_hash,
        })
        .expect("numbers serialise");
        frame.extend(state.checkpoint()?);
        let written = match self.log.size()
            > self.identity.len() as u64 + (KEPT_CHECKPOINTS - 1) * (frame.len() as u64 + 32)
        {
            true => self.log.rewrite(&[self.identity, &frame]),
            false => self.log.append(&frame).and_then(|()| self.log.sync()),
        };
        written.map_err(|cause| {
            inorder_stm::Error::Sink(
                format!("cannot write {}: {cause}", self.path.display()).into(),
            )
        })
    }
}
