//! A job's checkpoint on the servers: the state in parts, and one key that names them.

use std::sync::Once;

use inorder_stm::{Schema, State};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::store::{PART_BYTES, Store};
use crate::error::Result;

const CHECKPOINT: &str = "checkpoint";

/// Where a replica is, and where the state that goes with that is stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub inputs: u64,
    pub outputs: u64,
    pub clock_ns: u64,
    /// Unique to one attempt to save, so that two writers never share a part.
    name: String,
    parts: usize,
    hash: u64,
}

impl Checkpoint {
    fn part_keys(&self) -> impl Iterator<Item = String> {
        (0..self.parts).map(|index| format!("part.{}.{index}", self.name))
    }

    /// With its revision, which is 0 before the first.
    async fn newest(store: &Store) -> Result<(u64, Self)> {
        let Some((revision, bytes)) = store.get(CHECKPOINT).await? else {
            return Ok(Default::default());
        };
        let corrupt = |cause| store.refusal(format!("its checkpoint is corrupt: {cause}"));
        Ok((revision, serde_json::from_slice(&bytes).map_err(corrupt)?))
    }

    /// The parts go first, and count only once a compare-and-swap has named them.
    pub async fn save(mut self, store: &Store, state: &State) -> Result<()> {
        let (revision, previous) = Self::newest(store).await?;
        if previous.inputs >= self.inputs {
            return Ok(());
        }
        let bytes = state.checkpoint().map_err(|cause| store.failure(cause))?;
        (self.name, self.parts, self.hash) = (
            store.unique_name(),
            bytes.len().div_ceil(PART_BYTES),
            xxh3_64(&bytes),
        );
        let mut first = u64::MAX;
        for (key, part) in self.part_keys().zip(bytes.chunks(PART_BYTES)) {
            first = first.min(store.put(&key, part).await?);
        }
        let json = serde_json::to_vec(&self).expect("numbers serialise");
        if !store.swap_exclusively(CHECKPOINT, revision, &json).await? {
            // A swap whose answer was lost may have succeeded.
            let (later, newest) = Self::newest(store).await?;
            if later > revision && newest.name != self.name {
                self.blank(store).await?;
            }
        } else if !store.trim(self.inputs, first).await? {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| eprintln!("the input is kept until the job is removed: a cluster before NATS 2.10 cannot trim it safely"));
            previous.blank(store).await?;
        }
        Ok(())
    }

    /// Frees the parts' space without a purge.
    async fn blank(&self, store: &Store) -> Result<()> {
        for key in self.part_keys() {
            store.put(&key, &[]).await?;
        }
        Ok(())
    }

    pub async fn load(store: &Store, schema: &Schema) -> Result<(Self, State)> {
        let mut failed_revision = None;
        loop {
            let (revision, at) = Self::newest(store).await?;
            if revision == 0 {
                return Ok((at, schema.state()));
            }
            let mut bytes = Vec::new();
            for key in at.part_keys() {
                bytes.extend(store.get(&key).await?.unwrap_or_default().1);
            }
            if xxh3_64(&bytes) == at.hash {
                return Ok((
                    at,
                    schema
                        .restore(&bytes)
                        .map_err(|cause| store.refusal(cause))?,
                ));
            }
            // A newer checkpoint may have displaced its parts meanwhile.
            if failed_revision.replace(revision) == Some(revision) {
                return Err(store.refusal("its checkpoint is corrupt"));
            }
        }
    }
}
