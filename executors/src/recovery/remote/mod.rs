//! A job on servers: its definition, its input and output, its checkpoint and its lease.
//!
//! Every message of the input and the output states the number that it must follow. So a retry, a
//! second replica or a deposed primary can never add one twice or out of place.

mod checkpoint;
mod feed;
mod follow;
mod graph;
mod lease;
mod requests;
mod store;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::broker::{Broker, Read, Stream, Write};
use super::{Cause, Identity, Input, Result, Store};
pub use feed::Feed;
use follow::Follower;
use requests::{Session, pause};

const FORMAT: u32 = 1;
const DEFINITION: &str = "definition";
/// Half of a server's usual limit for a message.
const PART_BYTES: usize = 512 << 10;

/// What a job is. It is stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Definition {
    format: u32,
    /// What decides its output.
    pub identity: Identity,
    /// The output's first line, which is not among its messages.
    pub header: String,
    /// The most events in a message of the input.
    pub batch: u32,
    /// Every replica must cut outputs into the same messages, whichever server it talks to.
    #[serde(default = "usual_part_bytes")]
    part_bytes: usize,
}

fn usual_part_bytes() -> usize {
    PART_BYTES
}

/// One process's view of a job that lives on servers. The servers may fail, lose requests and
/// answers, and change leaders: each request is tried again for as long as the patience lasts.
///
/// ```
/// use std::time::Duration;
/// use inorder_executors::recovery::{Identity, Recovery, RemoteJob, Settings, SimulatedServers};
/// use inorder_stm::runtime::{Costs, simulate};
/// use inorder_stm::stream::{self, Emitted, Stamp};
/// use inorder_stm::{BoxError, Context, Job, Operator, Reject, Schema};
///
/// struct Double;
/// impl Operator for Double {
///     type Event = u8;
///     type Output = u8;
///     fn process(&self, number: &u8, cx: &mut impl Context<u8>) -> Result<(), Reject> {
///         Ok(cx.emit(2 * number))
///     }
/// }
///
/// let output = simulate(Costs::default(), 0, || -> Result<Vec<u8>, BoxError> {
///     let servers = SimulatedServers::new(0, 0);
///     let remote = RemoteJob::new(servers.connect(), Duration::from_secs(60));
///     let identity = Identity::new("double", 1);
///     let mut feed = remote.feed(&identity, "", 100, 1)?;
///     feed.push(Stamp::new(0, 0), &21u8)?;
///     feed.end()?;
///
///     let recovery = Recovery::new(remote.join(&identity)?);
///     let mut out = recovery.output();
///     let sink = stream::for_each(|doubled: Emitted<u8>| Ok(std::io::Write::write_all(&mut out, &[doubled.value])?));
///     let job = Job::new(&Double, recovery.source(), sink);
///     recovery.run(&job, &mut Schema::new().state(), &Settings::new(2), &mut |_| ())?;
///     Ok(remote.output().collect::<Result<Vec<_>, _>>()?.concat())
/// })?;
/// assert_eq!(output, [42]);
/// # Ok::<(), BoxError>(())
/// ```
pub struct RemoteJob(Arc<Session>);

impl RemoteJob {
    /// It gives up when a request has failed for `patience`.
    pub fn new(broker: impl Broker + 'static, patience: Duration) -> Self {
        Self(Arc::new(Session::new(Box::new(broker), patience)))
    }

    /// Creates the job on so many servers, or finds it as an earlier feed left it. Either way, push
    /// all of its events from the first: those that are stored are passed over.
    pub fn feed(
        &self,
        identity: &Identity,
        header: &str,
        batch: u32,
        copies: usize,
    ) -> Result<Feed> {
        let session = &self.0;
        session.request("create its streams", |broker, limit| {
            broker.create(copies, limit)
        })?;
        let wanted = Definition {
            format: FORMAT,
            identity: identity.clone(),
            header: header.to_owned(),
            batch,
            part_bytes: session.part_bytes(),
        };
        let json = serde_json::to_vec(&wanted).expect("text serialises");
        // A refused swap doesn't show that there is a definition: only reading one does.
        let stored = loop {
            session.write(Write::Swap(DEFINITION, 0), &json)?;
            match self.stored_definition()? {
                Some(stored) => break stored,
                None => pause(),
            }
        };
        identity
            .check(&stored.identity)
            .map_err(|cause| session.error(cause))?;
        if stored.batch != batch {
            return Err(session.error(Cause::AnotherBatch(stored.batch)));
        }
        Feed::resume(Arc::clone(session), batch as usize)
    }

    /// Waits until a feed has defined the job. If it must wait, it calls `waiting` once.
    pub fn definition(&self, waiting: impl FnOnce()) -> Result<Definition> {
        let mut waiting = Some(waiting);
        loop {
            if let Some(definition) = self.stored_definition()? {
                return Ok(definition);
            }
            waiting.take().into_iter().for_each(|tell| tell());
            pause();
        }
    }

    fn stored_definition(&self) -> Result<Option<Definition>> {
        let session = &self.0;
        if !session.request("read its state", |broker, limit| broker.attach(limit))? {
            return Ok(None);
        }
        let Some((_, bytes)) = session.read(Read::Key(DEFINITION))? else {
            return Ok(None);
        };
        let unreadable = |cause| {
            session.error(Cause::unusable(format!(
                "its definition cannot be read: {cause}"
            )))
        };
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if json["format"] != FORMAT {
            let cause = format!(
                "its format version is {}, and this program reads version {FORMAT}",
                json["format"]
            );
            return Err(session.error(Cause::Unusable(cause)));
        }
        serde_json::from_value(json).map_err(unreadable)
    }

    /// The store for one replica, once the job is defined. Whatever `identity` states must be the
    /// job's: the operator and its version at least.
    pub fn join(&self, identity: &Identity) -> Result<impl Store + use<>> {
        let definition = self.definition(|| ())?;
        identity
            .check(&definition.identity)
            .map_err(|cause| self.0.error(cause))?;
        Ok(store::Replicated::new(
            Arc::clone(&self.0),
            definition.part_bytes,
        ))
    }

    /// The output's messages, followed to its end. Call [`RemoteJob::definition`] first.
    pub fn output(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        let mut follower = Some(Follower::new(Arc::clone(&self.0), Stream::Output, 1, false));
        std::iter::from_fn(move || {
            let last = loop {
                match follower.as_mut()?.next(Duration::from_secs(1)) {
                    Ok(Input::Next(bytes)) => return Some(Ok(bytes)),
                    Ok(Input::End) => break None,
                    Ok(Input::Trimmed) => {
                        break Some(Err(self
                            .0
                            .error(Cause::Lost("some of its output has been deleted"))));
                    }
                    Ok(Input::Idle | Input::Guess(..)) => {}
                    Err(error) => break Some(Err(error)),
                }
            };
            follower = None;
            last
        })
    }

    /// Deletes the job's input, output and state.
    pub fn remove(&self) -> Result<()> {
        let removed = self
            .0
            .request("delete its streams", |broker, limit| broker.remove(limit))?;
        removed
            .then_some(())
            .ok_or_else(|| self.0.error(Cause::NoSuchJob))
    }
}
