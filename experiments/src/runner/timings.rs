//! Finds the stored timings from which a simulated run is repeated.

use std::collections::HashMap;

use crate::row::{Row, StoredTimings};
use crate::{Fields, Trial};

/// By point and repeat.
pub struct Timings(HashMap<(String, u32), StoredTimings>);

impl Timings {
    /// A baseline that has no row may have run once for each sitting of a resumed sweep. The first counts.
    pub fn of(rows: Vec<Row>, trial: &dyn Trial) -> Self {
        let mut all = HashMap::new();
        for row in rows {
            let slot = row.slot();
            let Some(mut timings) = row.outcome.timings else {
                continue;
            };
            if let Some((point, theirs)) = trial.baseline(&row.point).zip(timings.baseline.take()) {
                all.entry((point.key(), row.repeat)).or_insert(*theirs);
            }
            all.insert(slot, *timings);
        }
        Self(all)
    }

    pub fn get(&self, point: &Fields, repeat: u32) -> Option<&StoredTimings> {
        self.0.get(&(point.key(), repeat))
    }
}
