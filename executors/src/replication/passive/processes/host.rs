//! One process of a group: a standby until the primary falls silent, and then the primary.

use std::sync::Arc;

use inorder_dataflow::dataflow::{Dataflow, Output};
use inorder_stm::Error;
use inorder_stm::runtime::{Lock, now, run_workers};
use inorder_stm::stream::Encoder;

use super::journal::Journal;
use super::wire::{self, Assembler, Link, Payload, RESEND_BYTES, Sender};
use super::{Log, Settings, Transport, input, nanoseconds, open, output, seal};
use crate::replication::engine::Engine;
use crate::replication::link::{Ack, Feed};
use crate::replication::network::Mailbox;
use crate::replication::passive::groups::GroupLogic;
use crate::replication::passive::node::Wiring;
use crate::replication::passive::primary::Primary;
use crate::replication::passive::records::{Durable, Record, Synced};

const HEARTBEATS_A_LEASE: u64 = 5;
/// Tells every process to look whether the job has ended.
const ENDED: &str = "ended";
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
    transport: &dyn Transport,
    (dataflow, group): (&Dataflow, usize),
    encoder: &Encoder<Output>,
    settings: &Settings,
    notify: &(dyn Fn(Notice<'_>) + Sync),
) -> Result<(), Error> {
    if group >= dataflow.groups().len() {
        return Err(Error::Unsupported(format!(
            "the graph has no group {group}"
        )));
    }
    let process = Process {
        transport,
        dataflow,
        group,
        encoder,
        settings,
        notify,
        engine: Arc::new(Engine::usual(settings.threads)?),
        lease_ns: nanoseconds(settings.lease).max(1_000_000),
        signs: Arc::default(),
    };
    let listen = |topic: &str, sign: fn(&[u8]) -> Sign| {
        let signs = Arc::clone(&process.signs);
        let listener = move |message: &[u8]| {
            if signs.len() < INBOX_PARTS {
                signs.post(0, sign(message));
            }
        };
        transport.subscribe(topic, Box::new(listener))
    };
    let _ended = listen(ENDED, |_| Sign::Ended)?;
    let _alive = listen(&heartbeats(group), |message| {
        Sign::Alive(open("a heartbeat", message).map_or(0, |(incarnation, _)| incarnation))
    })?;
    let mut waits = transport.last(Log::Journal(group))? > 0;
    while !output::has_ended(transport)? {
        // Without waiting it may claim only an empty log, or it would depose a twin that just began.
        let end = match std::mem::replace(&mut waits, true) {
            false => 0,
            true if process.await_silence() => transport.last(Log::Journal(group))?,
            true => continue,
        };
        if let Some(journal) = Journal::take_over(transport, group, end)?
            && !process.lead(journal)?
        {
            notify(Notice::Deposed);
        }
    }
    Ok(())
}

fn heartbeats(group: usize) -> String {
    format!("alive{group}")
}

enum Sign {
    /// A heartbeat of this incarnation.
    Alive(u64),
    Ended,
    /// This process's time as the primary is over.
    Closed,
}

struct Process<'p> {
    transport: &'p dyn Transport,
    dataflow: &'p Dataflow,
    group: usize,
    encoder: &'p Encoder<Output>,
    settings: &'p Settings,
    notify: &'p (dyn Fn(Notice<'_>) + Sync),
    engine: Arc<Engine>,
    lease_ns: u64,
    signs: Arc<Mailbox<Sign>>,
}

enum Message {
    /// A part of a message from another group.
    Remote(Vec<u8>),
    Source(Feed<Payload>),
    Sink(Ack),
    Synced(Synced),
}

/// The mailboxes of one time as the primary.
#[derive(Default)]
struct Term {
    primary: Arc<Mailbox<Message>>,
    log: Mailbox<Vec<Record>>,
    source: Mailbox<Ack>,
    sink: Mailbox<Feed<Payload>>,
    /// Set as it ends: whether the job has.
    ended: Lock<Option<bool>>,
}

impl Process<'_> {
    /// Returns `true` after a lease without a heartbeat, or `false` if the job may have ended.
    fn await_silence(&self) -> bool {
        let mut deadline_ns = now() + self.lease_ns;
        loop {
            let signs = self.signs.receive(deadline_ns).unwrap_or_default();
            if signs.is_empty() {
                // A primary falls silent at the end of the job too.
                return !output::has_ended(self.transport).unwrap_or(true);
            }
            for sign in signs {
                match sign {
                    Sign::Alive(_) => deadline_ns = now() + self.lease_ns,
                    Sign::Ended => return false,
                    Sign::Closed => {}
                }
            }
        }
    }

    /// Acts as the primary. Returns `true` if the job has ended, and `false` if it is deposed.
    fn lead(&self, journal: Journal<'_>) -> Result<bool, Error> {
        let incarnation = journal.durable.incarnation;
        let start = journal.durable.checkpoint.place;
        let durable = journal.durable.clone();
        (self.notify)(Notice::Primary {
            incarnation,
            checkpoint: start.position,
        });
        let term = Term::default();
        let inbox = Arc::clone(&term.primary);
        let listener = move |part: &[u8]| {
            if inbox.len() < INBOX_PARTS {
                inbox.post(0, Message::Remote(part.to_vec()));
            }
        };
        let _inbox = (self.transport).subscribe(&wire::inbox(self.group), Box::new(listener))?;
        let close = |ended: bool| {
            term.ended.lock().get_or_insert(ended);
            term.primary.close();
            term.log.close();
            term.source.close();
            term.sink.close();
            self.signs.post(0, Sign::Closed);
        };
        let journal = Lock::new(journal);
        let post = |message| term.primary.post(0, message);
        let is_last = self.group + 1 == self.dataflow.groups().len();
        run_workers(
            5,
            || close(false),
            |worker| {
                match worker {
                    0 => self.run_primary(&term, &durable)?,
                    1 => {
                        write_log(&term, &mut journal.lock())?;
                        close(false);
                    }
                    2 => close(self.beat(&term, incarnation)?),
                    3 if self.group == 0 => {
                        let send = |feed| post(Message::Source(feed));
                        input::supply(
                            self.transport,
                            self.dataflow,
                            start.position,
                            &term.source,
                            send,
                        )?;
                    }
                    4 if is_last => {
                        let acknowledge = |ack| post(Message::Sink(ack));
                        if output::drain(
                            self.transport,
                            self.encoder,
                            start,
                            &term.sink,
                            acknowledge,
                        )? {
                            self.transport.publish(ENDED, Vec::new())?;
                            close(true);
                        }
                    }
                    _ => {}
                }
                Ok(())
            },
        )?;
        Ok(*term.ended.lock() == Some(true))
    }

    /// Sends heartbeats until a later primary's is heard, or until the job ends, which gives `true`.
    fn beat(&self, term: &Term, incarnation: u64) -> Result<bool, Error> {
        let mut beat_at_ns = 0;
        let mut beats = 0;
        while term.ended.lock().is_none() {
            let mut may_have_ended = false;
            if now() >= beat_at_ns {
                (self.transport).publish(&heartbeats(self.group), seal(&incarnation, &[]))?;
                beat_at_ns = now() + self.lease_ns / HEARTBEATS_A_LEASE;
                beats += 1;
                if beats % HEARTBEATS_A_LEASE == 0 {
                    may_have_ended = true;
                    // A successor may have come and gone unheard. With nothing to log, this primary
                    // would never learn of it, and its heartbeats would keep the standbys waiting.
                    term.log.post(0, Vec::new());
                }
            }
            for sign in self.signs.receive(beat_at_ns).unwrap_or_default() {
                match sign {
                    Sign::Alive(other) if other > incarnation => return Ok(false),
                    Sign::Ended => may_have_ended = true,
                    _ => {}
                }
            }
            if may_have_ended && output::has_ended(self.transport)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn run_primary(&self, term: &Term, durable: &Durable) -> Result<(), Error> {
        let groups = self.dataflow.groups();
        let feeds = |consumer: &usize| groups[*consumer].inputs().contains(&self.group);
        let mut links = Links {
            term,
            inputs: groups[self.group].inputs(),
            consumers: (0..groups.len()).filter(feeds).collect(),
            log_latency_ns: nanoseconds(self.settings.log_latency),
            sender: Sender {
                transport: self.transport,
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
        let mut primary = Primary::recover(&logic, &self.engine, durable, wiring)?;
        let mut assembler = Assembler::default();
        let mut resend_at_ns = vec![0; links.consumers.len()];
        let mut deadline_ns = 0;
        while let Some(messages) = term.primary.receive(deadline_ns) {
            for message in messages {
                let part = match message {
                    Message::Remote(part) => part,
                    Message::Source(feed) => {
                        primary.fed(0, feed, now());
                        continue;
                    }
                    Message::Sink(ack) => {
                        (primary.acknowledged(0, ack).into_iter())
                            .for_each(|feed| term.sink.post(0, feed));
                        continue;
                    }
                    Message::Synced(synced) => {
                        primary.synced(synced);
                        continue;
                    }
                };
                let Some((from, bytes)) = assembler.add(&part)? else {
                    continue;
                };
                let place_in = |groups: &[usize]| {
                    let place = groups.iter().position(|&group| group == from);
                    place.ok_or_else(|| super::unfit("a message", "its sender is no neighbour"))
                };
                match Link::decode(self.dataflow, &bytes)? {
                    Link::Feed(feed) => {
                        if let batches @ 1.. = primary.fed(place_in(links.inputs)?, feed, now()) {
                            let by = groups[from].name();
                            (self.notify)(Notice::Revoked { by, batches });
                        }
                    }
                    Link::Ack(mut ack) => {
                        let consumer = place_in(&links.consumers)?;
                        ack.resend_from.take_if(|_| now() < resend_at_ns[consumer]);
                        if let Some(feed) = primary.acknowledged(consumer, ack) {
                            (links.sender).send(from, &Link::Feed(feed).encode(RESEND_BYTES)?)?;
                            resend_at_ns[consumer] = now() + RESEND_PAUSE_NS;
                        }
                    }
                }
            }
            links.tell(&mut primary)?;
            deadline_ns = primary.retry_at_ns();
            if primary.work()?.is_some() {
                links.tell(&mut primary)?;
                deadline_ns = 0;
                let last_state = logic.take_last_state();
                if let Some(late @ 1..) = last_state.map(|state| self.dataflow.late(&state)) {
                    (self.notify)(Notice::Late(late));
                }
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
    fn tell(&mut self, primary: &mut Primary<'_, '_, Payload>) -> Result<(), Error> {
        match primary.news() {
            Some(feed) if self.consumers.is_empty() => self.term.sink.post(0, feed),
            Some(feed) => {
                let message = Link::Feed(feed).encode(usize::MAX)?;
                (self.consumers.iter()).try_for_each(|&to| self.sender.send(to, &message))?;
            }
            None => {}
        }
        let records = primary.records();
        if !records.is_empty() {
            self.term.log.post(self.log_latency_ns, records);
        }
        for port in 0..self.inputs.len().max(1) {
            match (primary.ack(port, now()), self.inputs.get(port)) {
                (Some(ack), Some(&to)) => self.sender.send(to, &Link::Ack(ack).encode(0)?)?,
                (Some(ack), None) => self.term.source.post(0, ack),
                (None, _) => {}
            }
        }
        Ok(())
    }
}

/// Group commit, until the term ends or the log refuses.
fn write_log(term: &Term, journal: &mut Journal<'_>) -> Result<(), Error> {
    while let Some(records) = term.log.receive(u64::MAX) {
        if !journal.write(records.into_iter().flatten().collect())? {
            break;
        }
        (term.primary).post(0, Message::Synced(journal.durable.as_synced()));
    }
    Ok(())
}
