//! Drives a tree of nodes on workers, real or simulated: one for each source, operator and log,
//! and one for the sink.

use std::path::Path;
use std::sync::Arc;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::{self, Lock, now};
use inorder_stm::{Error, Job, Report, State};

use super::journal::Journal;
use super::node::{Decision, Node, Record, Work};
use super::{CHECKPOINT_INTERVAL, COUNTERS, LOG_DIR, LOG_LATENCY, RETAINED_BYTES};
use crate::Setup;
use crate::replication::SPECULATE;
use crate::replication::engine::{Engine, Engines};
use crate::replication::faults::{Faults, nanoseconds};
use crate::replication::link::{Ack, Feed, Inlet, Mark, Place};
use crate::replication::network::Network;
use crate::replication::tentative::{TentativeState, Unit, UnitId};
use crate::replication::upstream::{Retention, Tap, Upstream};

/// In a storm a sync takes up to this long, and a crash may come first.
const STORMY_SYNC_NS: u64 = 2_000_000;

/// What an operator makes of payloads of type `P`.
pub(super) trait Logic<'j, P>: Sync {
    fn job(&self) -> &'j Job<'j>;
    /// The state of a checkpoint, or the initial one.
    fn state(&self, checkpoint: Option<&[u8]>) -> Result<State, Error>;
    fn events(&self, decision: &Decision, input: &P) -> Arc<Chunk<'j>>;
    fn output(
        &self,
        decision: &Decision,
        input: &P,
        outputs: Outputs,
        ran: Result<(), Error>,
    ) -> Result<P, Error>;
    /// Makes the end-of-stream call, and adds what it gave to the last output.
    fn finish(&self, decision: &Decision, last: P, state: &mut State) -> Result<P, Error>;
}

/// A source or an operator, by its index.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Source(usize),
    Operator(usize),
}

pub(super) enum Arrival<'a, P> {
    Speculative(&'a P),
    Revoked(&'a P),
    Final(&'a P),
}

pub(super) type Gate<'a, P> = &'a mut (dyn FnMut(Arrival<'_, P>) -> Result<(), Error> + Send);

#[derive(Clone)]
enum Message<P> {
    Feed {
        port: usize,
        feed: Feed<P>,
    },
    Ack {
        to: Origin,
        ack: Ack,
    },
    Write {
        incarnation: u64,
        records: Vec<Record>,
    },
    Synced {
        incarnation: u64,
        tag: u64,
        checkpoint: u64,
    },
}

/// The address of the sink, which also hears the sources' acknowledgements.
const EDGE: usize = 0;

fn address(origin: Origin) -> usize {
    match origin {
        Origin::Source(_) => EDGE,
        Origin::Operator(index) => 1 + 2 * index,
    }
}

pub(super) struct Member<'c, 'j, P> {
    pub logic: &'c dyn Logic<'j, P>,
    pub inputs: Vec<Origin>,
}

struct Cluster<'c, 'j, P> {
    /// The last feeds the sink.
    members: &'c [Member<'c, 'j, P>],
    upstreams: Vec<Upstream<'j, P>>,
    journals: Vec<Lock<Journal>>,
    engines: Vec<Arc<Engine>>,
    network: Network<'c, Message<P>>,
    speculate: bool,
    log_latency_ns: u64,
}

/// What a crash destroys.
struct Primary<'j, P> {
    incarnation: u64,
    node: Node<P>,
    tentative: TentativeState<'j, P>,
}

pub(super) fn run<'j, P: Clone + Send>(
    taps: Vec<Tap<'j, P>>,
    members: &[Member<'_, 'j, P>],
    gate: Gate<'_, P>,
    (setup, faults): (&Setup, &Faults),
    engines: &Engines,
) -> Result<Report, Error> {
    let params = &setup.params;
    let parent = match params.text(LOG_DIR.name) {
        "" => std::env::temp_dir(),
        given => given.into(),
    };
    let folder = (!runtime::is_simulated()).then(|| {
        tempfile::Builder::new()
            .prefix("inorder-log-")
            .tempdir_in(&parent)
    });
    let folder = folder.transpose().map_err(|cause| {
        Error::Storage(format!(
            "no log can be kept in {}: {cause}",
            parent.display()
        ))
    })?;
    let journal = |index| {
        Journal::create(
            folder
                .as_ref()
                .map(|folder| Path::join(folder.path(), format!("{index}.log")))
                .as_deref(),
        )
    };
    let cluster = Cluster {
        members,
        upstreams: taps.into_iter().map(Upstream::new).collect(),
        journals: (0..members.len())
            .map(|index| journal(index).map(Lock::new))
            .collect::<Result<_, _>>()?,
        engines: members
            .iter()
            .map(|_| {
                Engine::with_defaults(engines.chosen(params), setup.threads)?
                    .repeatable()
                    .map(Arc::new)
            })
            .collect::<Result<_, _>>()?,
        network: Network::new(1 + 2 * members.len(), faults),
        speculate: params.flag(SPECULATE.name),
        log_latency_ns: nanoseconds(params, LOG_LATENCY),
    };
    // Made before any event is admitted, so that starting is no event's latency.
    let primaries = (0..members.len())
        .map(|index| Ok(Lock::new(Some(cluster.primary(index)?))))
        .collect::<Result<Vec<_>, Error>>()?;
    let (gate, first_pump) = (Lock::new(gate), 1 + 2 * members.len());
    let reports = runtime::run_workers(
        first_pump + cluster.upstreams.len(),
        || cluster.close(),
        |worker| {
            let mut report = Report::default();
            match worker {
                EDGE => cluster.edge(*gate.lock(), &mut report)?,
                _ if worker >= first_pump => {
                    report = cluster.pump(
                        worker - first_pump,
                        Retention {
                            barrier_ns: nanoseconds(params, CHECKPOINT_INTERVAL),
                            bytes: RETAINED_BYTES.get(params),
                        },
                    )?
                }
                _ if worker % 2 == 0 => cluster.write_log(worker / 2 - 1, &mut report)?,
                _ => {
                    let primary = primaries[worker / 2].lock().take().expect("taken once");
                    cluster.host(worker / 2, primary, &mut report)?;
                }
            }
            Ok(report)
        },
    )?;
    Ok(faults.report(COUNTERS, reports))
}

fn count(report: &mut Report, counter: &'static str, more: u64) {
    *report.counters.entry(counter).or_default() += more;
}

impl<'j, P: Clone + Send> Cluster<'_, 'j, P> {
    fn close(&self) {
        self.network.close();
        self.upstreams.iter().for_each(Upstream::close);
    }

    /// The operator and port that an origin feeds, unless it feeds the sink.
    fn reader(&self, origin: Origin) -> Option<(usize, usize)> {
        (self.members.iter().enumerate()).find_map(|(index, member)| {
            Some((
                index,
                member.inputs.iter().position(|&input| input == origin)?,
            ))
        })
    }

    fn feed(&self, from: Origin, feed: Option<Feed<P>>) {
        let Some(feed) = feed else { return };
        let (to, port) = self.reader(from).map_or((EDGE, 0), |(index, port)| {
            (address(Origin::Operator(index)), port)
        });
        self.network
            .send((address(from), to), 0, Message::Feed { port, feed });
    }

    fn ack(&self, from: usize, to: Origin, ack: Option<Ack>) {
        if let Some(ack) = ack {
            self.network
                .send((from, address(to)), 0, Message::Ack { to, ack });
        }
    }

    fn pump(&self, source: usize, retention: Retention) -> Result<Report, Error> {
        let origin = Origin::Source(source);
        let (reader, _) = self.reader(origin).expect("every source feeds an operator");
        self.upstreams[source].pump(&self.engines[reader], retention, |_, _, feed| {
            self.feed(origin, Some(feed))
        })
    }

    fn edge(&self, gate: Gate<'_, P>, report: &mut Report) -> Result<(), Error> {
        let (mut inlet, mut announced, mut released_at_ns) =
            (Inlet::new(Place::default()), 0, now());
        while let Some(messages) = self.network.receive(EDGE, inlet.retry_at_ns) {
            for message in messages {
                match message {
                    Message::Ack {
                        to: to @ Origin::Source(source),
                        ack,
                    } => self.feed(to, self.upstreams[source].acknowledged(ack)),
                    Message::Feed { feed, .. } => {
                        for batch in inlet.accept(feed).iter().rev() {
                            gate(Arrival::Revoked(&batch.payload))?;
                            count(report, "revocations", 1);
                            announced -= 1;
                        }
                        while let Some(batch) = inlet.held.get(announced) {
                            gate(Arrival::Speculative(&batch.payload))?;
                            announced += 1;
                        }
                    }
                    _ => {}
                }
            }
            let settled = inlet.held.settled;
            for batch in
                (inlet.held.start()..settled).filter_map(|position| inlet.held.get(position))
            {
                gate(Arrival::Final(&batch.payload))?;
                released_at_ns = now();
                if batch.mark == Mark::End {
                    self.close();
                }
            }
            inlet.held.trim(settled);
            self.ack(
                EDGE,
                Origin::Operator(self.members.len() - 1),
                inlet.ack(now(), settled, settled),
            );
            self.network.faults.check_progress(released_at_ns)?;
        }
        Ok(())
    }

    /// Group commit: all the records that have arrived share one sync.
    fn write_log(&self, index: usize, report: &mut Report) -> Result<(), Error> {
        let host = address(Origin::Operator(index));
        while let Some(messages) = self.network.receive(host + 1, u64::MAX) {
            let mut journal = self.journals[index].lock();
            let incarnation = journal.durable.incarnation;
            let current = messages.into_iter().filter_map(|message| match message {
                Message::Write {
                    incarnation: writer,
                    records,
                } if writer == incarnation => Some(records),
                _ => None,
            });
            let records: Vec<_> = current.flatten().collect();
            if records.is_empty() {
                continue;
            }
            journal.write(records)?;
            if let slow_ns @ 1.. = self.network.faults.up_to(STORMY_SYNC_NS) {
                drop(journal);
                runtime::sleep_until(now() + slow_ns);
                journal = self.journals[index].lock();
            }
            if journal.durable.incarnation == incarnation {
                journal.sync()?;
                let checkpoint = journal.durable.checkpoint.place;
                let tag = journal
                    .durable
                    .decisions
                    .back()
                    .map_or(checkpoint.tag, |last| last.tag);
                self.network.post(
                    host,
                    0,
                    Message::Synced {
                        incarnation,
                        tag,
                        checkpoint: checkpoint.position,
                    },
                );
                count(report, "log_syncs", 1);
            }
        }
        Ok(())
    }

    fn primary(&self, index: usize) -> Result<Primary<'j, P>, Error> {
        let (Member { logic, inputs }, durable) =
            (&self.members[index], &self.journals[index].lock().durable);
        let state = logic.state(durable.checkpoint.state.as_deref())?;
        Ok(Primary {
            incarnation: durable.incarnation,
            node: Node::recover(durable, inputs.len(), self.speculate),
            tentative: TentativeState::new(
                logic.job(),
                Arc::clone(&self.engines[index]),
                state,
                durable.checkpoint.place.position,
            ),
        })
    }

    /// Runs an operator's primary and, after each crash, the standby that takes its place.
    fn host(
        &self,
        index: usize,
        mut primary: Primary<'j, P>,
        report: &mut Report,
    ) -> Result<(), Error> {
        let (me, faults) = (address(Origin::Operator(index)), self.network.faults);
        let mut crashes = faults.plan(index, self.members.len()).peekable();
        // When the primary crashed, and how far it had come.
        let (mut outage, mut deadline_ns) = (None, 0);
        while let Some(messages) = self.network.receive(me, deadline_ns) {
            self.hear(index, &mut primary, messages);
            let mut crashed = faults.strikes() || self.tell(index, &mut primary);
            let work = primary
                .node
                .work(|open| self.engines[index].budget(open))
                .filter(|_| !crashed && !primary.tentative.failed);
            deadline_ns = if work.is_some() {
                0
            } else {
                primary.node.retry_at_ns()
            };
            if let Some(work) = work {
                self.work(index, &mut primary, &work)?;
                let events = work.inputs.last().map_or(0, |(_, input)| input.events.end);
                crashed = faults.strikes()
                    || self.tell(index, &mut primary)
                    || crashes.next_if(|&due| due <= events).is_some();
            }
            let position = primary.node.open().end;
            if let Some((crashed_at_ns, _)) =
                outage.take_if(|&mut (_, reached)| position >= reached)
            {
                faults.recovered(crashed_at_ns);
            }
            if crashed {
                outage.get_or_insert((now(), position));
                let lost = self.journals[index]
                    .lock()
                    .crash(|unsynced| unsynced - faults.up_to(unsynced))?;
                count(report, "torn_writes", u64::from(lost > 0));
                if self
                    .network
                    .stay_down(me, faults.detection_ns + self.log_latency_ns)
                    .is_none()
                {
                    break;
                }
                self.journals[index].lock().take_over()?;
                primary.tentative.report_to(report);
                (primary, deadline_ns) = (self.primary(index)?, 0);
                count(report, "failovers", 1);
            }
        }
        primary.tentative.report_to(report);
        Ok(())
    }

    fn hear(
        &self,
        index: usize,
        Primary {
            incarnation: own,
            node,
            tentative,
        }: &mut Primary<'j, P>,
        messages: Vec<Message<P>>,
    ) {
        for message in messages {
            match message {
                Message::Feed { port, feed } => node.fed(port, feed, now()),
                Message::Ack { ack, .. } => {
                    self.feed(Origin::Operator(index), node.acknowledged(ack))
                }
                Message::Synced {
                    incarnation,
                    tag,
                    checkpoint,
                } if incarnation == *own => node.synced(tag, checkpoint),
                _ => {}
            }
        }
        tentative.keep_open(node.open());
        tentative.count("revocations", std::mem::take(&mut node.revocations));
    }

    /// Sends what the node has to say. Returns whether a storm crashed it halfway.
    fn tell(
        &self,
        index: usize,
        Primary {
            incarnation, node, ..
        }: &mut Primary<'j, P>,
    ) -> bool {
        let me = address(Origin::Operator(index));
        self.feed(Origin::Operator(index), node.outlet.news());
        if self.network.faults.strikes() {
            return true;
        }
        if !node.records.is_empty() {
            let write = Message::Write {
                incarnation: *incarnation,
                records: std::mem::take(&mut node.records),
            };
            self.network.post(me + 1, self.log_latency_ns, write);
        }
        for (port, &input) in self.members[index].inputs.iter().enumerate() {
            self.ack(me, input, node.ack(port, now()));
        }
        false
    }

    fn work(
        &self,
        index: usize,
        Primary {
            node, tentative, ..
        }: &mut Primary<'j, P>,
        work: &Work<P>,
    ) -> Result<(), Error> {
        let (logic, inputs) = (self.members[index].logic, &work.inputs);
        let units = inputs.iter().map(|(decision, input)| Unit {
            id: UnitId::Decided {
                port: decision.port,
                input_tag: decision.input_tag,
                clock_ns: decision.clock_ns,
            },
            chunk: logic.events(decision, &input.payload),
        });
        let units: Vec<_> = units.collect();
        let wrap = &mut |at: usize, outputs, ran| {
            logic.output(&inputs[at].0, &inputs[at].1.payload, outputs, ran)
        };
        let mut outputs = if work.open {
            tentative.speculate(&units, wrap)
        } else {
            tentative.run(&units, wrap)
        }?;
        let (last, mut state) = (&inputs[inputs.len() - 1].0, None);
        if outputs.len() == inputs.len() && !tentative.failed {
            if last.mark == Mark::Barrier {
                state = Some(tentative.state.checkpoint()?);
                tentative.count("checkpoints", 1);
            } else if last.mark == Mark::End {
                outputs[0] = logic.finish(last, outputs[0].clone(), &mut tentative.state)?;
            }
        }
        node.ran(work, outputs, state);
        tentative.keep_open(node.open());
        if node.is_caught_up() {
            tentative.discard(|_| true);
        }
        Ok(())
    }
}
