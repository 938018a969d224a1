//! Executing and validating the transactions of one block.

use inorder_stm::drive::{
    Chunk, Key, KeyRef, Outcome, Outputs, Overlay, Seen, Transaction, Worker,
};
use inorder_stm::runtime::{Activity, Lock, LockGuard};
use inorder_stm::{AbortCause, Error, Job, State};
use smallvec::SmallVec;

use super::memory::{Latest, Memory};
use super::scheduler::{Incarnation, Scheduler, Task};

/// Each key read, and whose write it saw; `None` for the state before the block.
type Reads = SmallVec<[(Key, Option<Incarnation>); 2]>;

/// What a transaction's latest finished execution did. It serves one block after another.
pub(super) struct Record {
    reads: Reads,
    written: SmallVec<[Key; 2]>,
    outputs: Outputs,
    panic: Option<String>,
    effort: u64,
    speculated: bool,
}

pub(super) struct Block<'j> {
    pub(super) scheduler: Scheduler,
    chunk: Chunk<'j>,
    records: Vec<Lock<Record>>,
}

/// What one worker brings to every block.
pub(super) struct Runner<'a> {
    pub(super) memory: &'a Memory,
    pub(super) state: &'a State,
    pub(super) worker: &'a mut Worker,
    pub(super) log: Transaction,
    pub(super) outputs: Outputs,
    pub(super) executions: u64,
    pub(super) validations: u64,
}

impl<'j> Block<'j> {
    /// Reads the next block, reusing the memory of the one before.
    pub(super) fn read(job: &'j Job<'_>, size: usize, before: Option<Self>) -> Option<Self> {
        let (mut chunk, mut records) =
            before.map_or_else(|| (job.chunk(), Vec::new()), |old| (old.chunk, old.records));
        if !chunk.fill(size) {
            return None;
        }
        records.resize_with(records.len().max(chunk.len()), || {
            Lock::new(Record {
                reads: Reads::new(),
                written: SmallVec::new(),
                outputs: job.outputs(),
                panic: None,
                effort: 0,
                speculated: false,
            })
        });
        Some(Self {
            scheduler: Scheduler::new(chunk.len()),
            chunk,
            records,
        })
    }

    pub(super) fn work(&self, runner: &mut Runner<'_>) {
        let mut follow_up = None;
        while let Some(task) = follow_up.or_else(|| self.scheduler.next_task()) {
            follow_up = match task {
                Task::Execute(incarnation) => self.execute(incarnation, runner),
                Task::Validate(incarnation) => self.validate(incarnation, runner),
            };
        }
    }

    fn record_of(&self, transaction: usize) -> LockGuard<'_, Record> {
        self.records[transaction].lock()
    }

    fn execute(&self, incarnation: Incarnation, runner: &mut Runner<'_>) -> Option<Task> {
        let index = incarnation.transaction;
        loop {
            // The paper's shortcut: don't start if the last execution's reads meet an estimate.
            let mut blocker = first_estimate(&self.record_of(index).reads, index, runner.memory);
            if blocker.is_none() {
                let mut view = View {
                    memory: runner.memory,
                    reader: index,
                    reads: Reads::new(),
                    blocker: None,
                };
                let overlaps = index > 0 && self.scheduler.has_other_tasks();
                runner.executions += 1;
                runner.log.clear();
                runner.outputs.clear();
                let (range, into) = (index..index + 1, (&mut runner.log, &mut runner.outputs));
                (self.chunk).speculate(range, runner.state, Some(&mut view), runner.worker, into);
                if runner.log.outcome(0) != Outcome::Interrupted {
                    let wrote_new_key = self.record(incarnation, view.reads, overlaps, runner);
                    return self.scheduler.finish_execution(incarnation, wrote_new_key);
                }
                (runner.worker.report).count_abort(AbortCause::Interrupted, runner.log.effort(0));
                blocker = view.blocker;
            }
            if blocker.is_some_and(|blocker| self.scheduler.suspend(index, blocker)) {
                return None;
            }
        }
    }

    /// Publishes an execution, and returns whether it wrote a key that the one before did not.
    fn record(
        &self,
        incarnation: Incarnation,
        reads: Reads,
        overlapped: bool,
        runner: &mut Runner<'_>,
    ) -> bool {
        let mut record = self.record_of(incarnation.transaction);
        let before = std::mem::take(&mut record.written);
        for (key, version) in runner.log.writes(0) {
            runner.memory.write(key, incarnation, version);
            record.written.push(key.to_key());
        }
        // Sorted by location, so that comparing the two sets is not quadratic.
        (record.written).sort_unstable_by_key(|key| key.as_ref().location());
        for dropped in before.iter().filter(|key| !contains(&record.written, key)) {
            (runner.memory).remove(dropped.as_ref(), incarnation.transaction);
        }
        // Each key is copied into its set. A written one is also sorted and searched for.
        record.reads = reads;
        record.effort = runner.log.effort(0);
        record.speculated |= overlapped;
        record.panic = (runner.log.outcome(0) == Outcome::Panicked)
            .then(|| runner.log.panic_message().to_owned());
        std::mem::swap(&mut record.outputs, &mut runner.outputs);
        record.written.iter().any(|key| !contains(&before, key))
    }

    fn validate(&self, incarnation: Incarnation, runner: &mut Runner<'_>) -> Option<Task> {
        let index = incarnation.transaction;
        let _span = self.chunk.span(Activity::Commit, &(index..index + 1));
        runner.validations += 1;
        let record = self.record_of(index);
        let aborted = !still_valid(&record.reads, index, runner.memory)
            && self.scheduler.try_abort(incarnation);
        if aborted {
            let _span = self.chunk.span(Activity::Abort, &(index..index + 1));
            (runner.worker.report).count_abort(AbortCause::StaleRead, record.effort);
            (record.written.iter())
                .for_each(|key| runner.memory.mark_estimate(key.as_ref(), index));
        }
        drop(record);
        self.scheduler.finish_validation(index, aborted)
    }

    /// Delivers the finished block, and clears its records.
    pub(super) fn deliver(&mut self, job: &Job<'_>, runner: &mut Runner<'_>) -> Result<(), Error> {
        runner.outputs.clear();
        let records = self.records[..self.chunk.len()]
            .iter_mut()
            .map(Lock::get_mut);
        let ran = records.enumerate().try_for_each(|(index, record)| {
            if let Some(message) = record.panic.take() {
                let event = self.chunk.event(index);
                return Err(Error::Panic { event, message });
            }
            runner.worker.report.speculated += u64::from(std::mem::take(&mut record.speculated));
            (record.outputs).move_front(record.outputs.count(), &mut runner.outputs);
            record.reads.clear();
            record.written.clear();
            Ok(())
        });
        job.deliver(&self.chunk, &mut runner.outputs, ran)
    }
}

fn contains(sorted: &[Key], key: &Key) -> bool {
    let location = key.as_ref().location();
    let first = sorted.partition_point(|other| other.as_ref().location() < location);
    (sorted[first..].iter())
        .take_while(|other| other.as_ref().location() == location)
        .any(|other| other == key)
}

fn first_estimate(reads: &Reads, reader: usize, memory: &Memory) -> Option<usize> {
    (reads.iter()).find_map(
        |(key, _)| match memory.latest(key.as_ref(), reader, |_| ()) {
            Latest::Estimate { writer } => Some(writer),
            _ => None,
        },
    )
}

fn still_valid(reads: &Reads, reader: usize, memory: &Memory) -> bool {
    (reads.iter()).all(
        |(key, seen)| match memory.latest(key.as_ref(), reader, |_| ()) {
            Latest::Storage => seen.is_none(),
            Latest::Written(writer, ()) => *seen == Some(writer),
            Latest::Estimate { .. } => false,
        },
    )
}

struct View<'a> {
    memory: &'a Memory,
    reader: usize,
    reads: Reads,
    blocker: Option<usize>,
}

impl Overlay for View<'_> {
    fn read(&mut self, key: KeyRef<'_>) -> Seen {
        let (writer, seen) = match self.memory.latest(key, self.reader, Clone::clone) {
            Latest::Storage => (None, Seen::State),
            Latest::Written(writer, version) => (Some(writer), Seen::Version(version)),
            Latest::Estimate { writer } => {
                self.blocker = Some(writer);
                return Seen::Interrupt;
            }
        };
        self.reads.push((key.to_key(), writer));
        seen
    }

    fn may_continue(&mut self) -> bool {
        still_valid(&self.reads, self.reader, self.memory)
    }
}
