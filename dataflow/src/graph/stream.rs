use std::sync::Arc;

use inorder_stm::BoxError;
use inorder_stm::runtime::{Lock, Signal, now};
use inorder_stm::stream::MAX_WAIT;

use super::node::{Node, Placement};
use super::parcel::{Done, Pairing, Parcel, Port};
use super::wiring::{Graph, Site};
use crate::channel::Publisher;
use crate::stage::{Reason, Worker};

/// The events that one node of a [`Graph`] emits. Each method adds a node that takes them.
#[must_use = "events that no node takes are dropped"]
pub struct Stream<'g, 'a, T> {
    pub(super) graph: &'g Graph<'a>,
    pub(super) port: Port<'a, T>,
    from: usize,
    next: Option<Node<'a>>,
}

impl<'g, 'a, T: Send + Sync + 'static> Stream<'g, 'a, T> {
    pub(super) fn new(graph: &'g Graph<'a>, from: usize) -> (Self, Port<'a, T>) {
        let (port, outlet) = Port::pair();
        (
            Self {
                graph,
                port,
                from,
                next: None,
            },
            outlet,
        )
    }

    /// Names and places the next node. Otherwise it is a stage on the shared pool, except that
    /// splits, taps and sinks are fused.
    pub fn on(self, node: Node<'a>) -> Self {
        Self {
            next: Some(node),
            ..self
        }
    }

    pub(crate) fn fused(self) -> Self {
        self.on(Node::default().fused())
    }

    /// What [`Stream::on`] said, for a node that comes after some helpers.
    pub(super) fn take_node(&mut self) -> Node<'a> {
        self.next.take().unwrap_or_default()
    }

    pub(super) fn site(&mut self, kind: &str, default: Node<'a>) -> Site<'a> {
        let node = self.next.take().unwrap_or(default);
        self.graph.0.borrow_mut().site(node, kind, &[self.from])
    }

    pub(super) fn attach(
        self,
        site: Site<'a>,
        parallel: bool,
        work: impl Fn(Parcel<T>, &Worker<'_>) -> Done + Send + Sync + 'a,
    ) {
        let way = (self.graph.0.borrow_mut()).place(site, parallel, Parcel::weight, Box::new(work));
        self.port.connect(way);
    }

    fn stateless<U: Send + Sync + 'static>(
        mut self,
        kind: &str,
        convert: impl Fn(Parcel<T>) -> Parcel<U> + Send + Sync + 'a,
    ) -> Stream<'g, 'a, U> {
        let site = self.site(kind, Node::default());
        let (stream, outlet) = Stream::new(self.graph, site.id);
        let turns = matches!(site.placement, Placement::Threads(2.., _)).then(Turns::default);
        self.attach(site, true, move |parcel, cx| {
            let parcel = convert(parcel);
            match &turns {
                Some(turns) => turns.take(parcel.label.ticket, cx, || outlet.push(parcel, cx)),
                None => outlet.push(parcel, cx),
            }
        });
        stream
    }

    /// Keeps the events that `keep` picks.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'a) -> Self {
        self.stateless("filter", move |mut parcel| {
            let (origins, mut from, mut to) = (&mut parcel.origins, 0, 0);
            parcel.values.retain(|value| {
                let kept = keep(value);
                origins[to] = origins[from];
                (from, to) = (from + 1, to + usize::from(kept));
                kept
            });
            origins.truncate(to);
            parcel
        })
    }

    /// Turns each event into one.
    pub fn map<U: Send + Sync + 'static>(
        self,
        convert: impl Fn(T) -> U + Send + Sync + 'a,
    ) -> Stream<'g, 'a, U> {
        self.stateless(
            "map",
            move |Parcel {
                      label,
                      origins,
                      values,
                  }| {
                Parcel {
                    label,
                    origins,
                    values: values.into_iter().map(&convert).collect(),
                }
            },
        )
    }

    /// Turns each event into any number.
    pub fn flat_map<I>(self, expand: impl Fn(T) -> I + Send + Sync + 'a) -> Stream<'g, 'a, I::Item>
    where
        I: IntoIterator<Item: Send + Sync + 'static>,
    {
        self.stateless("flat-map", move |parcel| {
            let mut expanded = Parcel::new(parcel.label, parcel.values.len());
            for (origin, value) in parcel.events() {
                (expand(value).into_iter()).for_each(|value| expanded.push(origin, value));
            }
            expanded
        })
    }

    fn branch(
        mut self,
        kind: &str,
        divide: impl Fn(Parcel<T>) -> [Parcel<T>; 2] + Send + Sync + 'a,
    ) -> (Self, Self) {
        let site = self.site(kind, Node::default().fused());
        let [(first, to_first), (second, to_second)] =
            [(); 2].map(|()| Self::new(self.graph, site.id));
        self.attach(site, false, move |parcel, cx| {
            let [first, second] = divide(parcel);
            to_first.push(first, cx)?;
            to_second.push(second, cx)
        });
        (first, second)
    }

    /// The events that `first` picks, and the rest.
    pub fn split(self, first: impl Fn(&T) -> bool + Send + Sync + 'a) -> (Self, Self) {
        self.branch("split", move |parcel| {
            let mut sides = [(); 2].map(|()| Parcel::new(parcel.label, 0));
            for (origin, value) in parcel.events() {
                sides[usize::from(!first(&value))].push(origin, value);
            }
            sides
        })
    }

    /// Two streams, each with every event.
    pub fn fork(self) -> (Self, Self)
    where
        T: Clone,
    {
        self.branch("fork", |parcel| [parcel.clone(), parcel])
    }

    /// The events of both streams, in the order of the input events that they came of.
    pub fn union(self, second: Self) -> Self {
        let mut wiring = self.graph.0.borrow_mut();
        if !std::ptr::eq(self.graph, second.graph) {
            wiring
                .stages
                .refuse("a union joins streams of two graphs".to_owned());
        }
        let node = self.next.or(second.next).unwrap_or_default();
        let site = wiring.site(node, "union", &[self.from, second.from]);
        let (stream, outlet) = Self::new(self.graph, site.id);
        let pairing = Lock::new(Pairing::new());
        let merge = move |(side, parcel), cx: &Worker<'_>| {
            // Held while pushing, or two fused inputs could overtake each other.
            let mut pairing = pairing.lock();
            (pairing.pair(side, parcel)).map_or(Ok(()), |merged| outlet.push(merged, cx))
        };
        let weight = |(_, parcel): &(bool, Parcel<T>)| parcel.weight();
        let way = Arc::new(wiring.place(site, false, weight, Box::new(merge)));
        for (side, port) in [(false, self.port), (true, second.port)] {
            let way = Arc::clone(&way);
            port.connect(Box::new(move |parcel, cx| way((side, parcel), cx)));
        }
        stream
    }

    fn watch(mut self, kind: &str, see: impl FnMut(&Parcel<T>) + Send + 'a) -> Self {
        let (site, see) = (self.site(kind, Node::default().fused()), Lock::new(see));
        let (stream, outlet) = Self::new(self.graph, site.id);
        self.attach(site, false, move |parcel, cx| {
            see.lock()(&parcel);
            outlet.push(parcel, cx)
        });
        stream
    }

    /// Shows `see` each event on its way to the next node's queue.
    pub fn tap(self, mut see: impl FnMut(&T) + Send + 'a) -> Self {
        self.watch("tap", move |parcel| parcel.values.iter().for_each(&mut see))
    }

    /// Tells `report` how many input events have come this far, whether or not anything came of them.
    pub fn progress(self, mut report: impl FnMut(u64) + Send + 'a) -> Self {
        self.watch("progress", move |parcel| report(parcel.label.admitted))
    }

    /// A sink whose error stops the graph.
    pub fn try_for_each(mut self, take: impl FnMut(T) -> Result<(), BoxError> + Send + 'a) {
        let (site, take) = (self.site("sink", Node::default().fused()), Lock::new(take));
        self.attach(site, false, move |parcel, _| {
            parcel.values.into_iter().try_for_each(&mut *take.lock())
        });
    }

    /// A sink.
    pub fn for_each(self, mut take: impl FnMut(T) + Send + 'a) {
        self.try_for_each(move |value| {
            take(value);
            Ok(())
        });
    }

    /// A sink that publishes on a [channel](crate::channel).
    pub fn publish(self, publisher: Publisher<T>)
    where
        T: Clone,
    {
        self.try_for_each(move |event| Ok(publisher.publish(event)?));
    }
}

/// Lets copies emit in order of ticket. The signal's epoch is the ticket whose turn it is.
#[derive(Default)]
struct Turns(Signal);

impl Turns {
    fn take(&self, ticket: u64, cx: &Worker<'_>, emit: impl FnOnce() -> Done) -> Done {
        loop {
            match self.0.epoch() {
                turn if turn == ticket => break,
                _ if cx.failed() => return Err(Reason::Closed.into()),
                turn => self.0.wait_until(turn, now() + MAX_WAIT.as_nanos() as u64),
            }
        }
        emit().inspect(|()| self.0.notify())
    }
}
