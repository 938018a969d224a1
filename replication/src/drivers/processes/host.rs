//! One process of a group: a standby until the primary falls silent, and then the primary.

use std::sync::Arc;
use std::time::Duration;

use inorder_stages::dataflow::{Dataflow, Output};
use inorder_stm::runtime::{Lock, now, run_workers};
use inorder_stm::stream::Encoder;
use inorder_stm::{BoxError, Error, Speculative};

use super::settings::Settings;
use super::wire::{self, Assembler, Link, Payload, RESEND_BYTES, Sender};
use super::{input, output};
use crate::drivers::mailbox::Mailbox;
use crate::protocol::engine::Engine;
use crate::protocol::link::{Ack, Segment};
use crate::protocol::passive::group::GroupLogic;
use crate::protocol::passive::node::Wiring;
use crate::protocol::passive::primary::Primary;
use crate::protocol::passive::records::{Journaled, Record, Synced};
use crate::storage::journal::Journal;
use crate::storage::remote::breakage;
use crate::storage::remote::journal::JournalStream;
use crate::storage::remote::lease::{HeldLease, LOOK};
use crate::storage::remote::stall::{NOTICEABLE_NS, Stall};
use crate::storage::store::while_renewing;
use crate::storage::{Cause, GraphJob, Result, nanoseconds};

/// The most parts of messages that wait for a primary. More are lost, and asked for again.
const INBOX_PARTS: usize = 8192;
/// A consumer asks again whenever nothing has turned final for a while, so also while what it
/// lacks is on its way. The pause keeps the answers from crowding that out.
const RESEND_PAUSE_NS: u64 = 60_000_000;

/// Something that happened to a process of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// It has become the group's primary.
    Primary {
        /// How many the group has had, this one included.
        incarnation: u64,
        /// The batches that the checkpoint from which it starts covers.
        checkpoint: u64,
    },
    /// Another has taken its place, and it is a standby again.
    Deposed,
    /// The stream has ended, and so many values came too late for the group's windows and joins.
    Late(u64),
    /// Another group has taken back batches that it had sent.
    Revoked {
        /// That group.
        by: &'a str,
        /// How many batches.
        batches: u64,
    },
}

/// Serves the group of this number among [`Dataflow::group_names`] until the job has ended. The
/// last group writes what `encoder` makes of the outputs, one batch at a time.
pub fn serve(
    graph: &GraphJob,
    (dataflow, group): (&Dataflow, usize),
    encoder: &Encoder<Output>,
    settings: &Settings,
    notify: &(dyn Fn(Notice<'_>) + Sync),
) -> Result<()> {
    let failed = |error| graph.failed(error);
    let Some(name) = dataflow.group_names().get(group).copied() else {
        let cause = format!("the graph has no group {group}");
        return Err(failed(Error::Unsupported(cause)));
    };
    let engine = Engine::with_defaults(&(Arc::new(Speculative) as _), settings.threads);
    let process = Process {
        graph,
        dataflow,
        group,
        encoder,
        settings,
        notify,
        engine: Arc::new(engine.map_err(failed)?),
    };
    let session = &graph.session;
    let (role, key) = (format!("group `{name}`"), format!("lease{group}"));
    let span = settings.lease.max(Duration::from_millis(1));
    let stand_by = || {
        let mut tell_at_ns = Some(now() + NOTICEABLE_NS);
        HeldLease::acquire(session, &key, span, || {
            if tell_at_ns.take_if(|at_ns| now() >= *at_ns).is_some() {
                session.tell(format_args!("standing by for the primary of {role}"));
            }
            output::has_ended(graph)
        })
    };
    let serve = || {
        while let Some(mut lease) = stand_by()? {
            let term = Term::default();
            while_renewing((&mut lease, span), || term.close(), || process.lead(&term))
                .map_err(failed)??;
            if *term.has_ended_the_job.lock() {
                return Ok(());
            }
            notify(Notice::Deposed);
        }
        Ok(())
    };
    breakage::withdraw(session, &role)?;
    serve().inspect_err(|error| breakage::report_if_lasting(session, &role, error))
}

struct Process<'p> {
    graph: &'p GraphJob,
    dataflow: &'p Dataflow,
    group: usize,
    encoder: &'p Encoder<Output>,
    settings: &'p Settings,
    notify: &'p (dyn Fn(Notice<'_>) + Sync),
    engine: Arc<Engine>,
}

enum Message {
    /// A part of a message from another group.
    Remote(Vec<u8>),
    Source(Segment<Payload>),
    Sink(Ack),
    Synced(Synced),
}

/// The mailboxes of one time as the primary.
#[derive(Default)]
struct Term {
    primary: Arc<Mailbox<Message>>,
    log: Mailbox<Vec<Record>>,
    source: Mailbox<Ack>,
    sink: Mailbox<Segment<Payload>>,
    /// Nothing is posted here, so waiting on it ends with the term.
    timer: Mailbox<()>,
    has_ended_the_job: Lock<bool>,
}

impl Term {
    fn close(&self) {
        self.primary.close();
        self.log.close();
        self.source.close();
        self.sink.close();
        self.timer.close();
    }

    /// Returns whether it outlasts so long a wait.
    fn lasts(&self, wait: Duration) -> bool {
        self.timer.receive(now() + nanoseconds(wait)).is_some()
    }
}

impl Process<'_> {
    /// Acts as the primary, until the job ends or another takes its place.
    fn lead(&self, term: &Term) -> Result<()> {
        let graph = self.graph;
        let mut journal = Journal::new(JournalStream::new(graph, self.group));
        // The last primary may write on until it finds its lease gone.
        while !journal.take_over()? {
            if !term.lasts(Duration::ZERO) {
                return Ok(());
            }
        }
        let durable = journal.durable.clone();
        let start = durable.checkpoint.place;
        (self.notify)(Notice::Primary {
            incarnation: durable.incarnation,
            checkpoint: start.position,
        });
        let inbox = Arc::clone(&term.primary);
        let listener = move |part: &[u8]| {
            if inbox.len() < INBOX_PARTS {
                inbox.post(0, Message::Remote(part.to_vec()));
            }
        };
        let _inbox = graph.listen(&wire::inbox(self.group), Box::new(listener))?;
        let journal = Lock::new(journal);
        let post = |message| term.primary.post(0, message);
        let is_last = self.group + 1 == self.dataflow.groups().len();
        let work = |worker| -> Result<()> {
            let has_ended = match worker {
                0 => self.run_primary(term, &durable).map(|()| false),
                1 => write_log(term, &mut journal.lock()).map(|()| false),
                2 => self.await_the_end(term),
                3 if self.group == 0 => {
                    let send = |segment| post(Message::Source(segment));
                    input::supply(graph, self.dataflow, start.position, &term.source, send)
                        .map(|()| false)
                }
                4 if is_last => {
                    let acknowledge = |ack| post(Message::Sink(ack));
                    output::drain(graph, self.encoder, start, &term.sink, acknowledge)
                }
                _ => return Ok(()),
            };
            term.close();
            let has_ended = has_ended?;
            *term.has_ended_the_job.lock() |= has_ended;
            Ok(())
        };
        let results = run_workers(5, || term.close(), |worker| Ok(work(worker)));
        let result: Result<()> = Result::from_iter(results.map_err(|error| graph.failed(error))?);
        // The input that this primary lacks is covered by its successor's checkpoint.
        let lacks_input = matches!(&result, Err(error) if matches!(error.cause, Cause::Lost(_)));
        if lacks_input && journal.lock().medium.has_a_later_writer()? {
            return Ok(());
        }
        result
    }

    /// Returns `true` once the job has ended, or `false` if the term does first.
    fn await_the_end(&self, term: &Term) -> Result<bool> {
        while term.lasts(LOOK) {
            if output::has_ended(self.graph)? {
                return Ok(true);
            }
            breakage::heed(&self.graph.session, false)?;
        }
        Ok(false)
    }

    fn run_primary(&self, term: &Term, durable: &Journaled) -> Result<()> {
        let failed = |error| self.graph.failed(error);
        let unfit = |cause: BoxError| self.graph.unfit("a message", cause);
        let groups = self.dataflow.groups();
        let feeds = |consumer: &usize| groups[*consumer].inputs().contains(&self.group);
        let mut links = Links {
            term,
            inputs: groups[self.group].inputs(),
            consumers: (0..groups.len()).filter(feeds).collect(),
            log_latency_ns: nanoseconds(self.settings.log_latency),
            sender: Sender {
                graph: self.graph,
                group: self.group,
                incarnation: durable.incarnation,
                sent: 0,
            },
        };
        // The source feeds the first group, and the last feeds the sink.
        let wiring = Wiring {
            ports: links.inputs.len().max(1),
            consumers: links.consumers.len().max(1),
            lockstep: true,
            speculate: self.settings.speculate,
        };
        let logic = &GroupLogic::new(self.dataflow, &groups[self.group], None);
        let mut primary =
            Primary::recover(&logic, &self.engine, durable, wiring).map_err(failed)?;
        let mut assembler = Assembler::default();
        let mut resend_at_ns = vec![0; links.consumers.len()];
        let (mut deadline_ns, mut stall) = (0, Stall::default());
        let awaited = format!("the groups before `{}`", groups[self.group].name());
        while let Some(messages) = term.primary.receive(deadline_ns) {
            for message in messages {
                let part = match message {
                    Message::Remote(part) => part,
                    Message::Source(segment) => {
                        primary.received(0, segment, now());
                        continue;
                    }
                    Message::Sink(ack) => {
                        (primary.node.acknowledged(0, ack).into_iter())
                            .for_each(|segment| term.sink.post(0, segment));
                        continue;
                    }
                    Message::Synced(synced) => {
                        primary.node.synced(synced);
                        continue;
                    }
                };
                let Some((from, bytes)) =
                    assembler.add(&part).map_err(|cause| unfit(cause.into()))?
                else {
                    continue;
                };
                let place_in = |groups: &[usize]| {
                    let place = groups.iter().position(|&group| group == from);
                    place.ok_or_else(|| unfit("its sender is no neighbour".into()))
                };
                match Link::decode(self.dataflow, &bytes).map_err(unfit)? {
                    Link::Segment(segment) => {
                        if let batches @ 1.. =
                            primary.received(place_in(links.inputs)?, segment, now())
                        {
                            let by = groups[from].name();
                            (self.notify)(Notice::Revoked { by, batches });
                        }
                    }
                    Link::Ack(mut ack) => {
                        let consumer = place_in(&links.consumers)?;
                        ack.resend_from.take_if(|_| now() < resend_at_ns[consumer]);
                        if let Some(segment) = primary.node.acknowledged(consumer, ack) {
                            let again = Link::Segment(segment);
                            links.sender.send(&[from], &again, RESEND_BYTES)?;
                            resend_at_ns[consumer] = now() + RESEND_PAUSE_NS;
                        }
                    }
                }
            }
            links.tell(&mut primary)?;
            deadline_ns = primary.node.retry_at_ns();
            if primary.work().map_err(failed)?.is_some() {
                // Before the end of the stream goes on, after which the job has succeeded.
                let last_state = logic.take_last_state();
                if let Some(late @ 1..) = last_state.map(|state| self.dataflow.late(&state)) {
                    if !self.settings.drops_late {
                        let cause = format!(
                            "{late} values came too late for their windows, and the job was not told to drop them"
                        );
                        return Err(self.graph.session.damaged(cause));
                    }
                    (self.notify)(Notice::Late(late));
                }
                links.tell(&mut primary)?;
                deadline_ns = 0;
                stall.end();
            } else if self.group > 0 {
                stall.goes_on(&self.graph.session, &awaited);
            }
        }
        Ok(())
    }
}

/// Where a primary's words go.
struct Links<'l> {
    term: &'l Term,
    inputs: &'l [usize],
    consumers: Vec<usize>,
    log_latency_ns: u64,
    sender: Sender<'l>,
}

impl Links<'_> {
    fn tell(&mut self, primary: &mut Primary<'_, '_, Payload>) -> Result<()> {
        match primary.node.outlet.news() {
            Some(segment) if self.consumers.is_empty() => self.term.sink.post(0, segment),
            Some(segment) => {
                self.sender
                    .send(&self.consumers, &Link::Segment(segment), usize::MAX)?
            }
            None => {}
        }
        let records = std::mem::take(&mut primary.node.records);
        if !records.is_empty() {
            self.term.log.post(self.log_latency_ns, records);
        }
        for port in 0..self.inputs.len().max(1) {
            match (primary.node.ack(port, now()), self.inputs.get(port)) {
                (Some(ack), Some(&to)) => self.sender.send(&[to], &Link::Ack(ack), 0)?,
                (Some(ack), None) => self.term.source.post(0, ack),
                (None, _) => {}
            }
        }
        Ok(())
    }
}

/// Group commit, until the term ends or the log has a later writer.
fn write_log(term: &Term, journal: &mut Journal<JournalStream<'_>>) -> Result<()> {
    while let Some(records) = term.log.receive(now() + nanoseconds(LOOK)) {
        // One that had lost the lease may have written, and covered the input that this one awaits.
        // With nothing to append, this one would never find out.
        if records.is_empty() {
            match journal.medium.has_a_later_writer()? {
                true => break,
                false => continue,
            }
        }
        if !journal.write(records.into_iter().flatten().collect())? {
            break;
        }
        (term.primary).post(0, Message::Synced(journal.durable.as_synced()));
    }
    Ok(())
}
