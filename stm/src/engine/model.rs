//! What each way of running would cost. It only proposes: the tuner measures, and has the last word.

use super::owners::Ownership;
use crate::job::ChunkSizer;

/// A way of running, for one phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Strategy {
    /// The plain loop, on one thread.
    Solo,
    /// Workers decode and encode in parallel, and run the operator in turn.
    Pipeline,
    /// Each worker runs the events of its own keys, in place.
    Owners,
    /// Workers run events that only add, and keep the sums to themselves.
    Sums,
    /// Workers speculate on chunks against the committed state. The committer repairs.
    Chunks,
    /// Workers speculate on single events, see uncommitted writes, and repair in parallel.
    Forwarding,
}

/// Logging, validating and cache misses, for each event of a chunk: in itself, and for each access
/// to a word, or to any other key, which takes a lock and a look-up each time.
const EVENT_OVERHEAD_NS: f64 = 15.0;
const WORD_OVERHEAD_NS: f64 = 5.0;
const KEY_OVERHEAD_NS: f64 = 45.0;
/// A forwarded event visits the version table as well, which costs this many hand-overs in all.
const FORWARDING_IN_HAND_OVERS: f64 = 3.5;
/// Routing an event to its owner and merging its outputs, with the cache lines that this moves.
const ROUTING_NS: f64 = 16.0;
/// What a graph's event costs more when it is taken apart from its neighbours, even if only to find its key.
const APART_NS: f64 = 1_000.0;
/// Stopping all lanes and starting them again.
pub(super) const BARRIER_NS: f64 = 3_000.0;
/// A lane's share of a block should take this long, and a block have no more events than this.
const SHARE_NS: f64 = 60_000.0;
const LARGEST_BLOCK: f64 = 4096.0;
/// What a private add costs beyond one in place, and what folding its key in does later.
const PRIVATE_ADD_NS: f64 = 5.0;
pub(super) const FOLD_NS: f64 = 50.0;
/// An output waits for the rest of its chunk, so chunks take no longer than this.
const LONGEST_CHUNK_NS: f64 = 100_000.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Conflicts {
    /// The chance that an event reads what a given earlier one writes.
    pub(super) per_pair: f64,
    /// The share of events on the longest chain of such reads.
    pub(super) serial_share: f64,
}

impl Conflicts {
    /// Where each pair conflicts by chance, the longest chain holds up to e times that share.
    pub(super) fn at_random(per_pair: f64) -> Self {
        Self {
            per_pair,
            serial_share: (per_pair * std::f64::consts::E).min(per_pair.sqrt()),
        }
    }
}

/// Hopeful, so that a run starts in parallel.
impl Default for Conflicts {
    fn default() -> Self {
        Self::at_random(4e-4)
    }
}

/// What an event's transaction logs, on average. An add counts as a read and a write.
#[derive(Clone, Copy, Debug)]
pub(super) struct Accesses {
    pub(super) words: f64,
    pub(super) other_keys: f64,
    /// Whether they only add, and read no table that they add to.
    pub(super) are_summable: bool,
}

impl Default for Accesses {
    fn default() -> Self {
        Self {
            words: 4.0,
            other_keys: 0.0,
            are_summable: false,
        }
    }
}

/// What is known of the stream. Times are for one event.
#[derive(Clone, Copy, Debug)]
pub(super) struct Model {
    pub(super) workers: f64,
    pub(super) operator_ns: f64,
    /// Decoding and encoding.
    pub(super) stateless_ns: f64,
    /// Passing the source, the turn and the sink between cores, once a chunk.
    pub(super) hand_over_ns: f64,
    pub(super) conflicts: Conflicts,
    pub(super) accesses: Accesses,
    pub(super) ownership: Option<Ownership>,
    /// Finding its key.
    pub(super) key_ns: Option<f64>,
    /// Whether the plain loop takes many events in one call.
    pub(super) runs_at_once: bool,
}

impl Model {
    /// The time between commits.
    pub(super) fn cost_ns(&self, strategy: Strategy) -> f64 {
        let work = self.operator_ns + self.stateless_ns;
        let size = self.chunk_size(strategy) as f64;
        let hand_over = self.hand_over_ns / size;
        match strategy {
            Strategy::Solo => work,
            Strategy::Pipeline => {
                ((work + hand_over) / self.workers).max(self.operator_ns + hand_over)
            }
            Strategy::Owners => self.ownership.map_or(f64::INFINITY, |shares| {
                let routing = self.key_ns.unwrap_or(0.0).max(ROUTING_NS + self.apart_ns());
                let even = (work + routing + hand_over * self.workers) / self.workers;
                // Between barriers, the lanes' shares differ by about the root of their size.
                let uneven = (shares.barriers / self.workers).sqrt();
                even.max(shares.busiest_lane * self.operator_ns)
                    + (shares.keyless + uneven) * self.operator_ns
                    + shares.barriers * BARRIER_NS
            }),
            Strategy::Sums if !self.accesses.are_summable => f64::INFINITY,
            Strategy::Sums => {
                ((work + self.summing_ns() + hand_over) / self.workers).max(hand_over)
            }
            Strategy::Chunks => {
                let overhead = self.logging_ns() + hand_over;
                let stale_share = 1.0 - (-self.conflicts.per_pair * self.exposure(size)).exp();
                // A repair holds up the other workers too, the more surely the more there are.
                let repair = stale_share * self.operator_ns * (1.0 - 1.0 / self.workers);
                let chain = self.conflicts.serial_share * self.operator_ns;
                ((work + overhead) / self.workers + repair).max(chain + overhead / 2.0)
            }
            Strategy::Forwarding => {
                let overhead = self.logging_ns() + FORWARDING_IN_HAND_OVERS * self.hand_over_ns;
                let each = work + overhead;
                let chain = self.conflicts.serial_share * each;
                (each / self.workers)
                    .max(chain)
                    .max(self.hand_over_ns / 2.0)
            }
        }
    }

    /// What an event costs with private sums beyond what it does in place.
    pub(super) fn summing_ns(&self) -> f64 {
        EVENT_OVERHEAD_NS + self.apart_ns() + self.adds() * PRIVATE_ADD_NS
    }

    /// Of an event that does nothing else.
    pub(super) fn adds(&self) -> f64 {
        (self.accesses.words + self.accesses.other_keys) / 2.0
    }

    fn apart_ns(&self) -> f64 {
        if self.runs_at_once { APART_NS } else { 0.0 }
    }

    fn logging_ns(&self) -> f64 {
        EVENT_OVERHEAD_NS
            + self.apart_ns()
            + self.accesses.words * WORD_OVERHEAD_NS
            + self.accesses.other_keys * KEY_OVERHEAD_NS
    }

    /// How many uncommitted events an event of a chunk may miss the writes of.
    fn exposure(&self, chunk_size: f64) -> f64 {
        chunk_size * (self.workers - 1.0).max(1.0)
    }

    pub(super) fn chunk_size(&self, strategy: Strategy) -> usize {
        let work = (self.operator_ns + self.stateless_ns).max(1.0);
        let longest = LONGEST_CHUNK_NS / work;
        let size = match strategy {
            Strategy::Solo | Strategy::Pipeline | Strategy::Sums => longest,
            // With fewer events a lane, chance would leave many lanes idle.
            Strategy::Owners => {
                return (self.workers * (SHARE_NS / work).max(4.0)).min(LARGEST_BLOCK) as usize;
            }
            Strategy::Forwarding => 1.0,
            Strategy::Chunks => {
                // Where repairs, which grow with the size, balance hand-overs, which shrink.
                let repair =
                    self.operator_ns * self.conflicts.per_pair * self.exposure(1.0).powi(2);
                (self.hand_over_ns / repair).sqrt().min(longest)
            }
        };
        (size.round() as usize).clamp(1, ChunkSizer::MAX)
    }
}
