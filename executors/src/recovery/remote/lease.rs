//! The lease that picks the passive primary. Only a compare-and-swap grants it, and each party
//! times it on its own clock. Two primaries at once only repeat each other's outputs.

use std::sync::Arc;
use std::time::Duration;

use inorder_stm::runtime::now;

use super::requests::{Session, sleep};
use crate::recovery::broker::{Read, Write};
use crate::recovery::machine::RENEWALS_A_TERM;
use crate::recovery::{Lease, Result, nanoseconds};

/// Holds its holder's term, in milliseconds.
const LEASE: &str = "lease";
const DONE: &str = "done";

pub(super) struct HeldLease {
    session: Arc<Session>,
    term: String,
    revision: u64,
}

impl HeldLease {
    /// Waits until no one has renewed the lease for its holder's term. `None` if the job ends first.
    pub fn acquire(session: &Arc<Session>, term: Duration) -> Result<Option<Self>> {
        let own_term = term.as_millis().to_string();
        let (mut seen, mut since_ns) = (0, now());
        while session.read(Read::Key(DONE))?.is_none() {
            let (revision, text) = session.read(Read::Key(LEASE))?.unwrap_or_default();
            if std::mem::replace(&mut seen, revision) != revision {
                since_ns = now();
            }
            let holders_term =
                Duration::from_millis(String::from_utf8_lossy(&text).parse().unwrap_or(0));
            if now() - since_ns >= nanoseconds(holders_term)
                && let Some(revision) =
                    session.write(Write::Swap(LEASE, revision), own_term.as_bytes())?
            {
                return Ok(Some(Self {
                    session: Arc::clone(session),
                    term: own_term,
                    revision,
                }));
            }
            sleep(term / (2 * RENEWALS_A_TERM));
        }
        Ok(None)
    }
}

impl Lease for HeldLease {
    fn renew(&mut self) -> bool {
        let _no_checkpoint = self.session.swapping.lock();
        let renewed = self
            .session
            .write(Write::Swap(LEASE, self.revision), self.term.as_bytes());
        renewed
            .ok()
            .flatten()
            .map(|revision| self.revision = revision)
            .is_some()
    }
}

pub(super) fn send_standbys_home(session: &Session) -> Result<()> {
    session.write(Write::Put(DONE), &[]).map(drop)
}
