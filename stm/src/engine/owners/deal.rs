//! How events fall on shards, and which lane gets which.

use crate::hash::shard_of;
use crate::owner::NO_OWNER;
use crate::state::SHARDS;

/// Older events count half after so many, so that the counts follow a drift.
const MEMORY: u32 = 1 << 16;

/// The lane of each shard.
pub(in crate::engine) type Deal = [u8; SHARDS];

/// Counts of some recent events.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) struct Routes {
    by_shard: [u32; SHARDS],
    events: u32,
    keyless: u32,
    /// Runs of keyless events.
    barriers: u32,
}

/// What the events' keys allow, each as a share of all events.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) struct Ownership {
    pub(in crate::engine) busiest_lane: f64,
    pub(in crate::engine) keyless: f64,
    pub(in crate::engine) barriers: f64,
}

impl Default for Routes {
    fn default() -> Self {
        Self {
            by_shard: [0; SHARDS],
            events: 0,
            keyless: 0,
            barriers: 0,
        }
    }
}

impl Routes {
    /// Takes in the keys of consecutive events.
    pub(in crate::engine) fn observe(&mut self, keys: &[u64]) {
        let mut before = 0;
        for &key in keys {
            match key {
                NO_OWNER => self.keyless += 1,
                key => self.by_shard[shard_of(key)] += 1,
            }
            self.barriers += u32::from(key == NO_OWNER && before != NO_OWNER);
            before = key;
        }
        self.events += keys.len() as u32;
        if self.events > MEMORY {
            let counts = [&mut self.events, &mut self.keyless, &mut self.barriers];
            (self.by_shard.iter_mut().chain(counts)).for_each(|count| *count /= 2);
        }
    }

    pub(in crate::engine) fn events(&self) -> u32 {
        self.events
    }

    /// The busiest shard first, each to the lane that has least so far.
    pub(in crate::engine) fn deal(&self, lanes: usize) -> Deal {
        let mut shards: [usize; SHARDS] = std::array::from_fn(|shard| shard);
        shards.sort_by_key(|&shard| std::cmp::Reverse(self.by_shard[shard]));
        let (mut deal, mut loads) = ([0; SHARDS], [0; SHARDS]);
        for shard in shards {
            let lane = (0..lanes.min(SHARDS))
                .min_by_key(|&lane| loads[lane])
                .unwrap_or(0);
            // A shard without an event so far may yet get some.
            loads[lane] += self.by_shard[shard] + 1;
            deal[shard] = lane as u8;
        }
        deal
    }

    /// The most events of any lane.
    fn busiest(&self, deal: &Deal) -> f64 {
        let mut loads = [0; SHARDS];
        (deal.iter().zip(self.by_shard))
            .for_each(|(&lane, count)| loads[usize::from(lane)] += count);
        loads.into_iter().max().unwrap_or(0).into()
    }

    /// Whether a new deal would be better, by more than chance makes it seem.
    pub(in crate::engine) fn have_outgrown(&self, deal: &Deal, lanes: usize) -> bool {
        let best = self.busiest(&self.deal(lanes));
        self.busiest(deal) > 1.04 * best + 3.0 * best.sqrt()
    }

    /// `None` unless most events have an owner. It is hopeful about few events.
    pub(in crate::engine) fn ownership(&self, lanes: usize) -> Option<Ownership> {
        let events = f64::from(self.events);
        (self.keyless * 2 < self.events).then(|| {
            let busiest = self.busiest(&self.deal(lanes));
            let keyless = f64::from(self.keyless) / events;
            let even = (1.0 - keyless) * SHARDS.div_ceil(lanes) as f64 / SHARDS as f64;
            Ownership {
                busiest_lane: even.max((busiest - 1.5 * busiest.sqrt()) / events),
                keyless,
                barriers: f64::from(self.barriers) / events,
            }
        })
    }
}
