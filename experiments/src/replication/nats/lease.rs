//! The lease that picks the passive primary. Only a compare-and-swap grants it, and each party
//! times it on its own clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::store::{Store, Task};
use crate::error::Result;

const LEASE: &str = "lease";
const DONE: &str = "done";
const RENEWALS_A_TERM: u32 = 4;

pub(super) struct Lease {
    /// Relaxed: it carries no data, and safety rests on fencing, not on it.
    lost: Arc<AtomicBool>,
    _renewing: Task,
}

impl Lease {
    /// Waits until no one has renewed the lease for its holder's term. `None` if the job ends first.
    pub async fn acquire(store: &Store, term: Duration) -> Result<Option<Self>> {
        let (mut seen, mut since) = (0, Instant::now());
        let own_term = (term.as_millis() as u64).to_string();
        while store.get(DONE).await?.is_none() {
            let (revision, text) = store.get(LEASE).await?.unwrap_or_default();
            if std::mem::replace(&mut seen, revision) != revision {
                since = Instant::now();
            }
            let holders_term =
                Duration::from_millis(String::from_utf8_lossy(&text).parse().unwrap_or(0));
            if since.elapsed() >= holders_term
                && let Some(mut revision) = store.swap(LEASE, revision, own_term.as_bytes()).await?
            {
                let (lost, own) = (Arc::new(AtomicBool::new(false)), store.clone());
                let flag = Arc::clone(&lost);
                let _renewing = store.spawn(async move {
                    while let Ok(Some(renewed)) =
                        own.swap(LEASE, revision, own_term.as_bytes()).await
                    {
                        revision = renewed;
                        sleep(term / RENEWALS_A_TERM).await;
                    }
                    flag.store(true, Ordering::Relaxed);
                });
                return Ok(Some(Self { lost, _renewing }));
            }
            sleep(term / (2 * RENEWALS_A_TERM)).await;
        }
        Ok(None)
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    /// Sends the standbys home.
    pub async fn end_job(store: &Store) -> Result<()> {
        store.put(DONE, &[]).await.map(drop)
    }
}
