/// Sizes chunks so that each takes about a given time.
#[derive(Clone, Debug)]
pub struct ChunkSizer {
    size: usize,
    target_ns: u64,
}

/// 20 µs is long enough to hide the cost of pulling and delivering, and short enough that no
/// output waits long for the rest of its chunk.
impl Default for ChunkSizer {
    fn default() -> Self {
        Self::new(20_000)
    }
}

impl ChunkSizer {
    /// The most events in any chunk that sizes itself.
    pub const MAX: usize = 1024;

    /// Starts at one event a chunk.
    pub fn new(target_ns: u64) -> Self {
        Self { size: 1, target_ns }
    }

    /// How many events to ask for.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Learns from a chunk of `events` that took `elapsed_ns`.
    pub fn observe(&mut self, events: usize, elapsed_ns: u64) {
        if events > 0 {
            let fitting = (events as u64 * self.target_ns / elapsed_ns.max(1)) as usize;
            self.size = fitting.clamp(1, (self.size * 4).min(Self::MAX));
        }
    }
}
