use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::{Cost, charge, charge_many};
use inorder_stm::{Error, Job};

/// Delivers outputs in input order, whoever ran the events and whenever. An event is known by its
/// *position*: how many were pulled before it.
pub struct ReorderBuffer<'j, 'a> {
    job: &'j Job<'a>,
    /// Those not yet delivered, each with the position that follows its last event.
    chunks: VecDeque<(Arc<Chunk<'j>>, u64)>,
    spare: Option<Chunk<'j>>,
    /// The position of the first of `events`. Outputs before it are delivered or in `merged`.
    front: u64,
    events: VecDeque<Option<Settled>>,
    /// The outputs of each [`Results`], until all are taken. They lie in order of position, and
    /// so are always taken from the front.
    queues: BTreeMap<u32, Outputs>,
    next_queue: u32,
    merged: Outputs,
    failure: Option<(u64, Error)>,
}

#[derive(Clone, Copy)]
struct Settled {
    queue: u32,
    outputs: u32,
}

/// What some events came to. Add them in rising order of position.
pub struct Results {
    outputs: Outputs,
    /// Each one's position, and how many outputs it has.
    events: Vec<(u64, u32)>,
    failure: Option<(u64, Error)>,
}

impl Results {
    /// No results yet.
    pub fn new(job: &Job<'_>) -> Self {
        Self {
            outputs: job.outputs(),
            events: Vec::new(),
            failure: None,
        }
    }

    /// Notes that an event took effect, and takes its outputs: the first `count` of `from`.
    #[inline]
    pub fn keep(&mut self, position: u64, count: usize, from: &mut Outputs) {
        from.move_front(count, &mut self.outputs);
        self.events.push((position, count as u32));
    }

    /// Notes that an event ends the run, once the outputs of all earlier ones are delivered.
    pub fn fail(&mut self, position: u64, error: Error) {
        self.failure.get_or_insert((position, error));
    }
}

impl<'j, 'a> ReorderBuffer<'j, 'a> {
    /// An empty buffer.
    pub fn new(job: &'j Job<'a>) -> Self {
        Self {
            job,
            chunks: VecDeque::new(),
            spare: None,
            front: 0,
            events: VecDeque::new(),
            queues: BTreeMap::new(),
            next_queue: 0,
            merged: job.outputs(),
            failure: None,
        }
    }

    /// Waits for up to `max` events, and returns them with the position of the first. `None`
    /// means the end of the stream.
    pub fn pull(&mut self, max: usize) -> Option<(Arc<Chunk<'j>>, u64)> {
        let mut chunk = self.spare.take().unwrap_or_else(|| self.job.chunk());
        if !chunk.fill(max) {
            return None;
        }
        let first = self.front + self.events.len() as u64;
        self.events.resize(self.events.len() + chunk.len(), None);
        let end = first + chunk.len() as u64;
        let chunk = Arc::new(chunk);
        self.chunks.push_back((Arc::clone(&chunk), end));
        Some((chunk, first))
    }

    /// Takes in results of events that were pulled, and have none yet.
    pub fn settle(&mut self, results: Results) {
        let queue = self.next_queue;
        self.next_queue = queue.wrapping_add(1);
        charge_many(Cost::Validation, results.events.len());
        for (position, outputs) in results.events {
            self.events[(position - self.front) as usize] = Some(Settled { queue, outputs });
        }
        if results.outputs.count() > 0 {
            self.queues.insert(queue, results.outputs);
        }
        let failures = self.failure.take().into_iter().chain(results.failure);
        self.failure = failures.min_by_key(|&(position, _)| position);
    }

    /// Delivers every chunk that is settled, along with all before it.
    pub fn deliver(&mut self) -> Result<(), Error> {
        while let Some(&(_, end)) = self.chunks.front() {
            self.merge_up_to(end);
            let at_fault = |&mut (position, _): &mut _| position == self.front && position < end;
            let ran = match self.failure.take_if(at_fault) {
                Some((_, error)) => Err(error),
                None if self.front == end => Ok(()),
                None => break,
            };
            let (chunk, _) = self.chunks.pop_front().expect("it was just looked at");
            self.job.deliver(&chunk, &mut self.merged, ran)?;
            self.spare = Arc::into_inner(chunk);
        }
        Ok(())
    }

    /// Moves outputs to `merged`, a run of one queue at a time, until an event is not settled.
    fn merge_up_to(&mut self, end: u64) {
        while let Some(&Some(Settled { queue, .. })) = self.events.front()
            && self.front < end
        {
            let mut count = 0;
            while let Some(&Some(settled)) = self.events.front()
                && settled.queue == queue
                && self.front < end
            {
                count += settled.outputs as usize;
                self.events.pop_front();
                self.front += 1;
            }
            if let Some(outputs) = self.queues.get_mut(&queue) {
                charge(Cost::Call);
                outputs.move_front(count, &mut self.merged);
                if outputs.count() == 0 {
                    self.queues.remove(&queue);
                }
            }
        }
    }
}
