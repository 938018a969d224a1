//! How a process that finds its job broken tells the others, who would wait for ever.
//!
//! A report stands until a process of the same role starts again, which then either meets the same
//! fault or has been mended. So a mistaken report stops processes, and never destroys a job.

use std::fmt::Display;
use std::time::Duration;

use super::session::Session;
use crate::storage::broker::{Read, Write};
use crate::storage::{Cause, RecoveryError, Result};

/// The feed's role. Only those who follow the input hear of its failure, once they have worked
/// through what it fed, and they tell the rest.
pub(crate) const FEED: &str = "its feed";
/// The servers may be what has failed.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_CAUSE_BYTES: usize = 512;

fn key(of_feed: bool) -> &'static str {
    if of_feed { "broken_input" } else { "broken" }
}

/// The revision of a key that holds the role, a line break and the cause, and those two.
fn standing(session: &Session, of_feed: bool) -> Result<Option<(u64, String, String)>> {
    let (revision, bytes) = session.read(Read::Key(key(of_feed)))?.unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    Ok((text.split_once('\n')).map(|(by, cause)| (revision, by.to_owned(), cause.to_owned())))
}

pub(crate) fn report(session: &Session, role: &str, cause: impl Display) {
    let text = format!("{role}\n{cause}");
    let text = &text[..text.floor_char_boundary(MAX_CAUSE_BYTES.min(session.part_bytes()))];
    // The caller has its own error to give, whatever becomes of this.
    let _ = session.request_within(
        PATIENCE.min(session.patience),
        "publish",
        |broker, limit| broker.write(Write::Put(key(role == FEED)), text.as_bytes(), limit),
    );
}

/// Reports an error, unless another process could get past it.
pub(crate) fn report_if_lasting(session: &Session, role: &str, error: &RecoveryError) {
    if error.cause.breaks_the_job() {
        report(session, role, &error.cause);
    }
}

pub(crate) fn withdraw(session: &Session, role: &str) -> Result<()> {
    if let Some((revision, by, _)) = standing(session, role == FEED)?
        && by == role
    {
        session.write(Write::Swap(key(role == FEED), revision), &[])?;
    }
    Ok(())
}

/// Fails if a report stands.
pub(crate) fn heed(session: &Session, has_used_up_input: bool) -> Result<()> {
    if has_used_up_input && let Some((_, _, cause)) = standing(session, true)? {
        return Err(session.error(Cause::Damaged(format!("its feed failed: {cause}"))));
    }
    standing(session, false)?.map_or(Ok(()), |(_, by, cause)| {
        Err(session.error(Cause::Broken { by, cause }))
    })
}
