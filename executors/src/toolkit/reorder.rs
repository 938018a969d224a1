use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::{Error, Job};

/// Delivers outputs in input order, whoever ran the events and whenever. An event is known by its
/// *position*: how many were pulled before it.
///
/// Where one worker runs all of a chunk, [`hand_in`](Self::hand_in) is enough. Otherwise the events are
/// [pulled](Self::pull), [settled](Self::settle) and [delivered](Self::deliver). A run does one or the other.
pub struct ReorderBuffer<'j, 'a> {
    job: &'j Job<'a>,
    /// The ticket of the next chunk to deliver, and the chunks that are done before their turn.
    next_ticket: u64,
    early: BTreeMap<u64, Done<'j>>,
    /// Delivered chunks, and their emptied outputs.
    spare: Vec<(Arc<Chunk<'j>>, Outputs)>,
    /// Those not yet settled, each with its merged outputs and the position that follows its last event.
    chunks: VecDeque<(Arc<Chunk<'j>>, Outputs, u64)>,
    /// The position of the first of `events`. Outputs before it are delivered or merged.
    front: u64,
    events: VecDeque<Option<Settled>>,
    /// The outputs of each [`Results`], until all are taken. They lie in order of position, and
    /// so are always taken from the front.
    queues: BTreeMap<u32, Outputs>,
    next_queue: u32,
    failure: Option<(u64, Error)>,
}

/// A chunk, its outputs, and how running it went.
type Done<'j> = (Arc<Chunk<'j>>, Outputs, Result<(), Error>);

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

    /// Runs an event straight into these results, and notes how it went.
    #[inline]
    pub fn run(&mut self, position: u64, event: impl FnOnce(&mut Outputs) -> Result<(), Error>) {
        let before = self.outputs.count();
        match event(&mut self.outputs) {
            Ok(()) => (self.events).push((position, (self.outputs.count() - before) as u32)),

            Err(error) => self.fail(position, error),
        }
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
            next_ticket: 0,
            early: BTreeMap::new(),
            spare: Vec::new(),
            chunks: VecDeque::new(),
            front: 0,
            events: VecDeque::new(),
            queues: BTreeMap::new(),
            next_queue: 0,
            failure: None,
        }
    }

    /// An empty chunk that nobody else holds, and empty outputs.
    pub fn spare(&mut self) -> (Arc<Chunk<'j>>, Outputs) {
        let unshared = (self.spare.pop()).filter(|(chunk, _)| Arc::strong_count(chunk) == 1);
        unshared.unwrap_or_else(|| (Arc::new(self.job.chunk()), self.job.outputs()))
    }

    /// How many chunks have been delivered, which is the [ticket](Chunk::ticket) of the next.
    pub fn delivered(&self) -> u64 {
        self.next_ticket
    }

    /// Delivers a chunk and those that waited for it, or leaves it for whoever hands in the one before.
    pub fn hand_in(
        &mut self,
        chunk: Arc<Chunk<'j>>,
        outputs: Outputs,
        ran: Result<(), Error>,
    ) -> Result<(), Error> {
        if chunk.ticket() != self.next_ticket {
            self.early.insert(chunk.ticket(), (chunk, outputs, ran));
            return Ok(());
        }
        let mut next = Some((chunk, outputs, ran));
        while let Some((chunk, outputs, ran)) = next {
            self.release(chunk, outputs, ran)?;
            next = self.early.remove(&self.next_ticket);
        }
        Ok(())
    }

    fn release(
        &mut self,
        chunk: Arc<Chunk<'j>>,
        mut outputs: Outputs,
        ran: Result<(), Error>,
    ) -> Result<(), Error> {
        self.job.deliver(&chunk, &mut outputs, ran)?;
        self.spare.push((chunk, outputs));
        self.next_ticket += 1;
        Ok(())
    }

    /// Waits for up to `max` events, and returns them with the position of the first. `None`
    /// means the end of the stream.
    pub fn pull(&mut self, max: usize) -> Option<(Arc<Chunk<'j>>, u64)> {
        let (mut chunk, outputs) = self.spare();
        let filled = Arc::get_mut(&mut chunk).is_some_and(|chunk| chunk.fill(max));
        filled.then(|| (Arc::clone(&chunk), self.push(chunk, outputs)))
    }

    /// Like [`pull`](Self::pull), for the stream's next chunk if it was filled elsewhere. `merged` is
    /// empty, and will hold its outputs.
    pub fn push(&mut self, chunk: Arc<Chunk<'j>>, merged: Outputs) -> u64 {
        let first = self.front + self.events.len() as u64;
        self.events.resize(self.events.len() + chunk.len(), None);
        let end = first + chunk.len() as u64;
        self.chunks.push_back((chunk, merged, end));
        first
    }

    /// Takes in results of events that were pulled, and have none yet.
    pub fn settle(&mut self, results: Results) {
        let queue = self.next_queue;
        self.next_queue = queue.wrapping_add(1);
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
        while let Some(&(_, _, end)) = self.chunks.front() {
            self.merge_up_to(end);
            let at_fault = |&mut (position, _): &mut _| position == self.front && position < end;
            let ran = match self.failure.take_if(at_fault) {
                Some((_, error)) => Err(error),
                None if self.front == end => Ok(()),
                None => break,
            };
            let (chunk, merged, _) = self.chunks.pop_front().expect("it was just looked at");
            self.release(chunk, merged, ran)?;
        }
        Ok(())
    }

    /// Moves outputs to the oldest chunk's, a run of one queue at a time, until an event is not settled.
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
                outputs.move_front(count, &mut self.chunks[0].1);
                if outputs.count() == 0 {
                    self.queues.remove(&queue);
                }
            }
        }
    }
}
