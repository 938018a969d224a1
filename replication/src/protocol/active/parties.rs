//! Active replication's messages and its two kinds of party, without I/O, threads or a clock.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use inorder_stm::Error;
use inorder_stm::drive::Chunk;

use super::differences::Differences;
use super::replica::Replica;
use super::vote::{Forecast, Shared, Vote};
use crate::protocol::batch::{Computed, Events};
use crate::protocol::link::{Ack, Batch, Inlet, Mark, Place, RETRY_NS, Segment};

/// The address of the sequencer and the voter. Replica `n` is at `n + 1`.
pub(crate) const HUB: usize = 0;
/// The replica whose speculative results go on. Each guesses its own order, so two would keep
/// revoking each other's.
const FORECASTER: usize = 0;

#[derive(Clone)]
pub(crate) enum Message<'j> {
    Guess(u64, Arc<Chunk<'j>>),
    Order(Segment<Events<'j>>),
    Progress(Incarnation, Ack),
    Votes(usize, Vec<Vote<'j>>),
    /// The results of all open transactions of [`FORECASTER`].
    Forecast(Vec<Vote<'j>>),
    /// The sink has the outputs before this position. If `stalled`, votes may have been lost.
    Released {
        position: u64,
        stalled: bool,
    },
    /// A replica has started with no state.
    Join(Incarnation),
    Donate(Incarnation),
    Transfer(Transfer<'j>),
}

/// A donor's state, for a joiner of this incarnation.
#[derive(Clone)]
pub(crate) struct Transfer<'j> {
    pub incarnation: u64,
    pub position: u64,
    pub state: Arc<[u8]>,
    pub votes: VecDeque<Vote<'j>>,
}

pub(crate) type Outbox<'j> = Vec<(usize, Message<'j>)>;

/// A replica, from one start to its next crash.
#[derive(Clone, Copy)]
pub(crate) struct Incarnation {
    pub replica: usize,
    pub number: u64,
}

/// A replica that has its state.
pub(crate) struct Member<'j> {
    pub replica: Replica<'j>,
    pub inlet: Inlet<Events<'j>>,
    incarnation: Incarnation,
    /// Kept until the sink has their outputs. The last of all is kept for good.
    votes: VecDeque<Vote<'j>>,
    forecast: Forecast<'j>,
    /// How many events it has applied, counted from the start of the stream.
    pub events: u64,
}

impl<'j> Member<'j> {
    pub fn new(incarnation: Incarnation, replica: Replica<'j>, votes: VecDeque<Vote<'j>>) -> Self {
        Self {
            inlet: Inlet::new(Place::of_source(replica.applied())),
            replica,
            incarnation,
            votes,
            forecast: Forecast::default(),
            events: 0,
        }
    }

    /// Sends the votes from this one on, if there are any.
    fn send_votes(&self, first: usize, out: &mut Outbox<'j>) {
        if first < self.votes.len() {
            let votes = self.votes.range(first..).cloned().collect();
            out.push((HUB, Message::Votes(self.incarnation.replica, votes)));
        }
    }

    pub fn has_ended(&self) -> bool {
        self.votes.back().is_some_and(Vote::is_last)
    }

    pub fn hear(&mut self, message: Message<'j>, out: &mut Outbox<'j>) -> Result<(), Error> {
        match message {
            Message::Guess(position, chunk) => self.replica.guess(position, 0, chunk),
            Message::Order(segment) => {
                self.inlet.accept(segment);
                while let Some(batch) = self.inlet.held.get(self.replica.ordered())
                    && batch.mark != Mark::End
                {
                    self.replica.order(0, Arc::clone(&batch.payload.chunk));
                }
            }
            Message::Released { position, stalled } => {
                self.votes
                    .retain(|vote| vote.position >= position || vote.is_last());
                if stalled {
                    self.send_votes(0, out);
                }
            }
            Message::Donate(joiner) if !self.replica.tentative.failed => {
                let transfer = Transfer {
                    incarnation: joiner.number,
                    position: self.replica.applied(),
                    state: self.replica.state().checkpoint()?.into(),
                    votes: self.votes.clone(),
                };
                out.push((joiner.replica + 1, Message::Transfer(transfer)));
            }
            _ => {}
        }
        Ok(())
    }

    /// Does a little work, and returns whether there was any.
    pub fn step(
        &mut self,
        shared: &Shared<'j>,
        now_ns: u64,
        out: &mut Outbox<'j>,
    ) -> Result<bool, Error> {
        let (known, next) = (self.votes.len(), self.replica.applied());
        let may_end = !self.has_ended() && !self.replica.tentative.failed;
        let last = (self.inlet.held.get(next)).filter(|batch| may_end && batch.mark == Mark::End);
        let worked = if let Some(Batch { payload, .. }) = last {
            let state = self.replica.state();
            let computed = Computed::of_the_end(shared.job, state, payload.clock_ns);
            let mut vote = shared.vote(next, Arc::clone(&payload.chunk), computed);
            vote.state_digest = Some(state.digest());
            self.votes.push_back(vote);
            true
        } else if let Some(done) = self.replica.advance()? {
            for (position, (unit, computed)) in (next..).zip(done) {
                (self.votes).push_back(shared.vote(position, unit.chunk, computed));
            }
            true
        } else {
            false
        };
        self.send_votes(known, out);
        if shared.forwards
            && self.incarnation.replica == FORECASTER
            && let Some(votes) = self.forecast.update(&self.replica, shared)
        {
            out.push((HUB, Message::Forecast(votes.to_vec())));
        }
        let applied = self.replica.applied();
        let last = (applied.checked_sub(1)).and_then(|last| self.inlet.held.get(last));
        self.events = last.map_or(self.events, |batch| batch.events.end);
        self.inlet.held.trim(applied);
        let ack = self.inlet.ack(now_ns, applied, applied);
        out.extend(ack.map(|ack| (HUB, Message::Progress(self.incarnation, ack))));
        Ok(worked)
    }
}

/// What the voter remembers of the votes for one batch.
struct Verdict {
    /// The first to vote, whom the others are compared with.
    replica: usize,
    fingerprint: u64,
    /// By replica, if divergence is counted.
    outputs: BTreeMap<usize, Arc<[u64]>>,
}

/// Releases the first vote for each batch, compares the rest with it, and knows how much input
/// the replicas may still need.
#[derive(Default)]
pub(crate) struct Voter<'j> {
    /// Each replica's incarnation, and the position from which it may need input.
    replicas: Vec<(u64, u64)>,
    /// Each replica's final state, as it has voted.
    endings: Vec<Option<u64>>,
    waiting: BTreeMap<u64, Vote<'j>>,
    verdicts: BTreeMap<u64, Verdict>,
    pub released: u64,
    pub retry_at_ns: u64,
    released_at_retry: u64,
    /// How often each replica has asked for a state. It tries its peers in turn.
    joins: Vec<usize>,
    pub duplicates: u64,
    pub divergent_batches: u64,
    /// For each pair of replicas that have differed, the lower number first.
    differences: BTreeMap<(usize, usize), Differences>,
    /// The first difference between replicas.
    pub divergence: Option<String>,
}

impl<'j> Voter<'j> {
    pub fn new(replicas: usize) -> Self {
        Self {
            replicas: vec![(0, 0); replicas],
            endings: vec![None; replicas],
            joins: vec![0; replicas],
            ..Self::default()
        }
    }

    /// No replica needs input before this position.
    pub fn covered(&self) -> u64 {
        let needs = self.replicas.iter().map(|&(_, needs)| needs);
        needs.min().unwrap_or(0)
    }

    pub fn progress(&mut self, incarnation: Incarnation, position: u64) {
        let (number, needs) = &mut self.replicas[incarnation.replica];
        if *number == incarnation.number {
            *needs = position.max(*needs);
        }
        self.verdicts = self.verdicts.split_off(&self.covered().min(self.released));
    }

    pub fn join(&mut self, incarnation: Incarnation, out: &mut Outbox<'j>) {
        // The donor may be the slowest replica, so input is kept from there.
        if self.replicas[incarnation.replica].0 < incarnation.number {
            self.replicas[incarnation.replica] = (incarnation.number, self.covered());
        }
        let (count, tries) = (self.replicas.len(), &mut self.joins[incarnation.replica]);
        let donor = (incarnation.replica + 1 + *tries % (count - 1)) % count;
        *tries += 1;
        out.push((donor + 1, Message::Donate(incarnation)));
    }

    pub fn vote(&mut self, replica: usize, vote: Vote<'j>) {
        if let Some(digest) = vote.state_digest {
            if self.endings[replica].replace(digest).is_some() {
                return;
            }
            let differs = |ending: &Option<u64>| ending.is_some_and(|other| other != digest);
            if let Some(other) = self.endings.iter().position(differs) {
                self.divergence.get_or_insert(format!(
                    "replicas {other} and {replica} diverged: their final states differ"
                ));
            }
        }
        let position = vote.position;
        let each_output = vote.each_output.clone();
        match self.verdicts.get(&position) {
            Some(verdict) => {
                self.duplicates += 1;
                if verdict.fingerprint != vote.fingerprint {
                    self.divergent_batches += 1;
                    let first = verdict.replica;
                    let place = match vote.chunk.is_empty() {
                        true => "the end of the stream".into(),
                        false => format!("the batch from event {}", vote.chunk.event(0)),
                    };
                    self.divergence.get_or_insert(format!(
                        "replicas {first} and {replica} diverged: their outputs differ for {place}"
                    ));
                }
            }
            None if vote.position >= self.released => {
                let verdict = Verdict {
                    replica,
                    fingerprint: vote.fingerprint,
                    outputs: BTreeMap::new(),
                };
                self.verdicts.insert(vote.position, verdict);
                self.waiting.insert(vote.position, vote);
            }
            None => {}
        }
        if let Some(outputs) = each_output {
            self.compare_outputs(replica, position, outputs);
        }
    }

    /// With those of every other replica that has voted on the batch, and only once.
    fn compare_outputs(&mut self, replica: usize, position: u64, outputs: Arc<[u64]>) {
        let verdict = self.verdicts.get_mut(&position);
        let Some(verdict) = verdict.filter(|verdict| !verdict.outputs.contains_key(&replica))
        else {
            return;
        };
        let differing = (verdict.outputs.iter()).filter(|(_, theirs)| **theirs != outputs);
        for (&other, theirs) in differing {
            let (pair, first, second) = match other < replica {
                true => ((other, replica), theirs, &outputs),
                false => ((replica, other), &outputs, theirs),
            };
            self.differences.entry(pair).or_default().add(first, second);
        }
        verdict.outputs.insert(replica, outputs);
    }

    /// The most that any two replicas have of a kind of difference.
    pub fn most(&self, kind: fn(&Differences) -> u64) -> u64 {
        self.differences.values().map(kind).max().unwrap_or(0)
    }

    /// The next outputs for the sink. The last wait for every replica.
    pub fn release(&mut self) -> Option<Vote<'j>> {
        let last = self.waiting.get(&self.released)?.is_last();
        if last && self.endings.contains(&None) {
            return None;
        }
        self.released += 1;
        self.waiting.remove(&(self.released - 1))
    }

    pub fn states_differ(&self) -> bool {
        self.endings.windows(2).any(|pair| pair[0] != pair[1])
    }

    pub fn tick(&mut self, now_ns: u64, out: &mut Outbox<'j>) {
        if now_ns >= self.retry_at_ns {
            let position = self.released;
            let stalled = std::mem::replace(&mut self.released_at_retry, position) == position;
            let released = |to| (to, Message::Released { position, stalled });
            out.extend((1..=self.replicas.len()).map(released));
            self.retry_at_ns = now_ns + RETRY_NS;
        }
    }
}
