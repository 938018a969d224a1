//! Finds the stored timings from which a simulated run is repeated.

use std::collections::HashMap;

use crate::row::{Row, StoredTimings};
use crate::{Fields, Outcome, Status, Trial};

/// By point and repeat. A run that could not be made has its reason instead.
pub struct Timings(HashMap<(String, u32), Result<StoredTimings, String>>);

impl Timings {
    /// A baseline that has no row may have run once for each sitting of a resumed sweep. The first counts.
    pub fn of(rows: Vec<Row>, trial: &dyn Trial) -> Self {
        let mut all = HashMap::new();
        for row in rows {
            let slot = row.slot();
            if row.outcome.status() == Status::Unsupported {
                let reason = row.outcome.fields.text("reason").unwrap_or_default();
                all.insert(slot, Err(reason.to_owned()));
                continue;
            }
            let Some(mut timings) = row.outcome.timings else {
                continue;
            };
            if let Some((point, theirs)) = trial.baseline(&row.point).zip(timings.baseline.take()) {
                all.entry((point.key(), row.repeat)).or_insert(Ok(*theirs));
            }
            all.insert(slot, Ok(*timings));
        }
        Self(all)
    }

    /// The timings of a run, or else what comes of it.
    pub fn get(&self, point: &Fields, repeat: u32) -> Result<&StoredTimings, Box<Outcome>> {
        match self.0.get(&(point.key(), repeat)) {
            Some(Ok(timings)) => Ok(timings),
            Some(Err(reason)) => Err(Outcome::unsupported(reason).into()),
            None => Err(
                Outcome::failed(Status::Error.name(), "no timings of this run are stored").into(),
            ),
        }
    }
}
