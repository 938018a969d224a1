//! What each way of running would cost. It only proposes: the tuner measures, and has the last word.

use crate::job::ChunkSizer;

/// A way of running, for one phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plan {
    /// The plain loop, on one thread.
    Solo,
    /// Workers decode and encode in parallel, and run the operator in turn.
    Pipeline,
    /// Workers speculate on chunks against the committed state. The committer repairs.
    Chunks,
    /// Workers speculate on single events, see uncommitted writes, and repair in parallel.
    Forwarding,
}

/// Logging, validating and cache misses, for each event of a chunk.
const EVENT_OVERHEAD_NS: f64 = 35.0;
/// Passing the source, the turn and the sink between cores, for each chunk.
const CHUNK_OVERHEAD_NS: f64 = 600.0;
/// The same for a forwarded event, with its visits to the board. Half of it is serial.
const FORWARDING_OVERHEAD_NS: f64 = 1200.0;
/// An output waits for the rest of its chunk, so chunks take no longer than this.
const LONGEST_CHUNK_NS: f64 = 100_000.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Conflicts {
    /// The chance that an event reads what a given earlier one writes.
    pub(super) per_pair: f64,
    /// The share of events on the longest chain of such reads.
    pub(super) serial_share: f64,
}

/// Hopeful, so that a run starts in parallel.
impl Default for Conflicts {
    fn default() -> Self {
        Self {
            per_pair: 4e-4,
            serial_share: 0.0,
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
    pub(super) conflicts: Conflicts,
}

impl Model {
    /// The time between commits.
    pub(super) fn cost_ns(&self, plan: Plan) -> f64 {
        let work = self.operator_ns + self.stateless_ns;
        let size = self.chunk_size(plan) as f64;
        let hand_over = CHUNK_OVERHEAD_NS / size;
        match plan {
            Plan::Solo => work,
            Plan::Pipeline => ((work + hand_over) / self.workers).max(self.operator_ns + hand_over),
            Plan::Chunks => {
                let overhead = EVENT_OVERHEAD_NS + hand_over;
                let stale_share = 1.0 - (-self.conflicts.per_pair * self.exposure(size)).exp();
                // A repair holds up the other workers too, the more surely the more there are.
                let repair = stale_share * self.operator_ns * (1.0 - 1.0 / self.workers);
                let chain = self.conflicts.serial_share * self.operator_ns;
                ((work + overhead) / self.workers + repair).max(chain + overhead / 2.0)
            }
            Plan::Forwarding => {
                let each = work + FORWARDING_OVERHEAD_NS;
                // A short sample overstates the chain where it is a small share.
                let chain = self.conflicts.serial_share.powi(2) * each;
                (each / self.workers)
                    .max(chain)
                    .max(FORWARDING_OVERHEAD_NS / 2.0)
            }
        }
    }

    /// How many uncommitted events an event of a chunk may miss the writes of.
    pub(super) fn exposure(&self, chunk_size: f64) -> f64 {
        chunk_size * (self.workers - 1.0).max(1.0)
    }

    pub(super) fn chunk_size(&self, plan: Plan) -> usize {
        let longest = LONGEST_CHUNK_NS / (self.operator_ns + self.stateless_ns).max(1.0);
        let size = match plan {
            Plan::Solo | Plan::Pipeline => longest,
            Plan::Forwarding => 1.0,
            Plan::Chunks => {
                // Where repairs, which grow with the size, balance hand-overs, which shrink.
                let repair =
                    self.operator_ns * self.conflicts.per_pair * self.exposure(1.0).powi(2);
                (CHUNK_OVERHEAD_NS / repair).sqrt().min(longest)
            }
        };
        (size.round() as usize).clamp(1, ChunkSizer::MAX)
    }
}
